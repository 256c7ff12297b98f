# A project of someone else's that uses chardiff. USE is installed, subdirectory or fetched.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES CXX)

get_filename_component(checkout ../.. ABSOLUTE)
if(USE STREQUAL "subdirectory")
  add_subdirectory(${checkout} chardiff)
elseif(USE STREQUAL "fetched")
  include(FetchContent)
  FetchContent_Declare(chardiff SOURCE_DIR ${checkout})
  FetchContent_MakeAvailable(chardiff)
else()
  find_package(chardiff REQUIRED COMPONENTS fft io)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE chardiff::chardiff chardiff::fft chardiff::io)
