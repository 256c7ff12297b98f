include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-march=native CHARDIFF_HAS_MARCH_NATIVE)

# chardiff_own(TARGET LINK target... [OPTIONAL target...])
# Gives one of this project's own targets its warnings. OPTIONAL targets are linked where they exist.
function(chardiff_own name)
  cmake_parse_arguments(PARSE_ARGV 1 the "" "" "LINK;OPTIONAL")
  target_link_libraries(${name} PRIVATE ${the_LINK})
  foreach(target IN LISTS the_OPTIONAL)
    target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:${target}>)
  endforeach()
  set_target_properties(${name} PROPERTIES CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF)
  # A program's files share their template instances, so together they compile several times faster.
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  # GCC reports its own AVX-512 headers as uninitialised, and Eigen's unused wide loads as out of bounds.
  # Clang reports __COUNTER__ in the macros of Catch2 and Google Benchmark.
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-Wall -Wextra -Wpedantic>
                                         $<$<CXX_COMPILER_ID:Clang>:-Wno-c2y-extensions>
                                         $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized -Wno-maybe-uninitialized -Wno-array-bounds>)
endfunction()

# Nothing that is built with this is installed, so it is built for this machine.
function(chardiff_for_this_machine name)
  if(CHARDIFF_HAS_MARCH_NATIVE AND NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_CXX_FLAGS MATCHES "-march|-mcpu")
    target_compile_options(${name} PRIVATE -march=native)
  endif()
endfunction()

# chardiff_program(NAME SOURCES file... LINK target... [OPTIONAL target...])
# A test, an example or a benchmark.
function(chardiff_program name)
  cmake_parse_arguments(PARSE_ARGV 1 the "" "" "SOURCES;LINK;OPTIONAL")
  add_executable(${name} ${the_SOURCES})
  chardiff_own(${name} LINK ${the_LINK} OPTIONAL ${the_OPTIONAL})
  chardiff_for_this_machine(${name})
  target_compile_definitions(${name} PRIVATE CHARDIFF_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()

# The slowest templates, compiled once for all the programs that link this. As objects they are linked first, so a
# program that is optimised less still gets these copies of all that it shares with them.
add_library(chardiff-instances OBJECT EXCLUDE_FROM_ALL)
chardiff_own(chardiff-instances LINK chardiff::precompiled)
target_compile_options(chardiff-instances PRIVATE $<$<CONFIG:Release>:-O2>)
chardiff_for_this_machine(chardiff-instances)
set_target_properties(chardiff-instances PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_link_libraries(chardiff-instances PUBLIC $<TARGET_NAME_IF_EXISTS:chardiff::fft> chardiff::chardiff)
target_compile_definitions(chardiff-instances INTERFACE CHARDIFF_PRECOMPILED=extern)
