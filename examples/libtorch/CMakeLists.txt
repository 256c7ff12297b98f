# A project of its own, so that the main build never needs LibTorch. With PyTorch from pip:
#   cmake -S examples/libtorch -B build-libtorch && cmake --build build-libtorch && build-libtorch/libtorch_model
# For an unpacked LibTorch, add -DTORCH_ROOT=FOLDER.
cmake_minimum_required(VERSION 4.4)
project(libtorch_model LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
add_subdirectory(../.. chardiff)

if(NOT TORCH_ROOT)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import torch; print(torch.__path__[0])"
                  OUTPUT_VARIABLE TORCH_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT EXISTS "${TORCH_ROOT}/include/torch")
  message(FATAL_ERROR "LibTorch was not found. Run pip install torch, or set TORCH_ROOT to its folder.")
endif()

find_library(TORCH_CPU_LIBRARY torch_cpu HINTS ${TORCH_ROOT}/lib REQUIRED)
find_library(TORCH_C10_LIBRARY c10 HINTS ${TORCH_ROOT}/lib REQUIRED)

# CMake may warn that PyTorch's copy of libgomp hides the compiler's. Both libraries then share that copy.
add_executable(libtorch_model main.cpp)
# find_package(Torch) demands the CUDA toolkit of any CUDA build, such as pip's. The CPU libraries need none.
target_include_directories(libtorch_model SYSTEM PRIVATE ${TORCH_ROOT}/include
                                                         ${TORCH_ROOT}/include/torch/csrc/api/include)
target_link_libraries(libtorch_model PRIVATE chardiff::chardiff ${TORCH_CPU_LIBRARY} ${TORCH_C10_LIBRARY})
