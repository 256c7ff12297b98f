# The extension module. pip runs this file through pyproject.toml.
cmake_minimum_required(VERSION 4.4)
project(chardiff-python LANGUAGES CXX)

function(require found name debian)
  if(NOT found)
    message(FATAL_ERROR "chardiff needs ${name}. On Debian or Ubuntu: apt-get install ${debian}")
  endif()
endfunction()

find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
require("${Python_FOUND}" "Python's headers" python3-dev)
find_package(Eigen3 QUIET NO_MODULE)
require("${Eigen3_FOUND}" "Eigen" libeigen3-dev)
find_path(CHARDIFF_XSIMD_INCLUDE xsimd/xsimd.hpp)
require("${CHARDIFF_XSIMD_INCLUDE}" "xsimd" libxsimd-dev)
find_package(OpenMP QUIET COMPONENTS CXX)
require("${OpenMP_CXX_FOUND}" "a compiler with OpenMP" "g++ (or, for Clang, libomp-dev)")

# MKL, which NumPy may have loaded, has stubs with FFTW's names. So the module holds a private copy of FFTW.
# It holds json-c too, which few machines have.
foreach(library fftw3 fftw3f fftw3_threads fftw3f_threads json-c)
  find_library(CHARDIFF_${library} NAMES lib${library}.a ${library})
endforeach()

add_subdirectory(.. chardiff)
include(../cmake/levels.cmake)
get_directory_property(io_found DIRECTORY .. DEFINITION chardiff_io_FOUND)
require("${io_found}" "json-c" libjson-c-dev)
get_directory_property(data_found DIRECTORY .. DEFINITION chardiff_data_FOUND)
require("${data_found}" "libpng, stb, GraphicsMagick and libzip"
        "libpng-dev libstb-dev libgraphicsmagick1-dev libzip-dev")
find_package(PNG REQUIRED)
get_directory_property(fft_found DIRECTORY .. DEFINITION chardiff_fft_FOUND)
require("${fft_found}" "FFTW in single and double precision, with threads" libfftw3-dev)

# The level at which the rest of the project is tested and measured.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(nanobind CONFIG REQUIRED)
# The module is empty. Python finds its entry point in the library that it depends on.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${PROJECT_BINARY_DIR}/empty.cpp)
chardiff_levelled_library(chardiff-python ${PROJECT_BINARY_DIR}/lib chardiff/lib levels
                          src/float32.cpp src/float64.cpp src/module.cpp)
foreach(target IN LISTS levels)
  target_link_libraries(${target} PRIVATE chardiff::fft chardiff::data nanobind-static)
  if(NOT APPLE)
    target_link_options(${target} PRIVATE "LINKER:--exclude-libs,ALL" "LINKER:--gc-sections" "LINKER:-s")
    # Python may have loaded an older C++ runtime already, as conda's does, so this one is private too.
    target_link_options(${target} PRIVATE -static-libstdc++)
  endif()
endforeach()
target_link_options(_core PRIVATE $<$<NOT:$<PLATFORM_ID:Darwin>>:LINKER:--no-as-needed>)
target_link_libraries(_core PRIVATE chardiff-python)
chardiff_search_beside(_core lib)
install(TARGETS _core LIBRARY DESTINATION chardiff)
