# The extension module. pip runs this file through pyproject.toml.
cmake_minimum_required(VERSION 3.21)
project(chardiff-python LANGUAGES CXX)

function(require found name debian)
  if(NOT found)
    message(FATAL_ERROR "chardiff needs ${name}. On Debian or Ubuntu: apt-get install ${debian}")
  endif()
endfunction()

find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
require("${Python_FOUND}" "Python's headers" python3-dev)
find_package(Eigen3 QUIET NO_MODULE)
require("${Eigen3_FOUND}" "Eigen" libeigen3-dev)
find_path(CHARDIFF_XSIMD_INCLUDE xsimd/xsimd.hpp)
require("${CHARDIFF_XSIMD_INCLUDE}" "xsimd" libxsimd-dev)
find_package(OpenMP QUIET COMPONENTS CXX)
require("${OpenMP_CXX_FOUND}" "a compiler with OpenMP" "g++ (or, for Clang, libomp-dev)")

add_subdirectory(.. chardiff)
get_directory_property(io_found DIRECTORY .. DEFINITION chardiff_io_FOUND)
require("${io_found}" "RapidJSON" rapidjson-dev)
get_directory_property(fft_found DIRECTORY .. DEFINITION chardiff_fft_FOUND)
require("${fft_found}" "FFTW in single and double precision, with threads" libfftw3-dev)

# The level at which the rest of the project is tested and measured. NOMINSIZE keeps nanobind's -Os out.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS src/float32.cpp src/float64.cpp src/module.cpp)
target_link_libraries(_core PRIVATE chardiff::fft chardiff::io)
set_target_properties(_core PROPERTIES CXX_EXTENSIONS OFF)
install(TARGETS _core LIBRARY DESTINATION chardiff)
