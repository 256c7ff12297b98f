cmake_minimum_required(VERSION 3.21)
project(chardiff VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Diffusion sampling, measured and corrected with characteristic functions")

include(GNUInstallDirs)

option(CHARDIFF_NATIVE "Compile code that uses chardiff for this machine's vector instructions" ON)
option(CHARDIFF_EXAMPLES "Build the chardiff command and the examples" ${PROJECT_IS_TOP_LEVEL})
option(CHARDIFF_TESTS "Build the tests" OFF)
option(CHARDIFF_BENCHMARKS "Build the benchmarks" OFF)
option(CHARDIFF_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

find_package(Eigen3 REQUIRED NO_MODULE)

add_library(chardiff INTERFACE)
add_library(chardiff::chardiff ALIAS chardiff)
target_compile_features(chardiff INTERFACE cxx_std_20)
target_include_directories(chardiff INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                              $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(chardiff INTERFACE Eigen3::Eigen chardiff::vectors)
include(cmake/components.cmake)

if(CHARDIFF_INSTALL)
  include(cmake/install.cmake)
endif()
include(cmake/programs.cmake)
if(CHARDIFF_EXAMPLES)
  add_subdirectory(examples)
endif()
if(CHARDIFF_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(CHARDIFF_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
