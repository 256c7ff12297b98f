# chardiff_program(NAME SOURCES file... LINK target... [OPTIONAL target...])
# One of this project's own programs, with its warnings. OPTIONAL targets are linked where they exist.
function(chardiff_program name)
  cmake_parse_arguments(PARSE_ARGV 1 the "" "" "SOURCES;LINK;OPTIONAL")
  add_executable(${name} ${the_SOURCES})
  target_link_libraries(${name} PRIVATE ${the_LINK})
  foreach(target IN LISTS the_OPTIONAL)
    target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:${target}>)
  endforeach()
  target_compile_definitions(${name} PRIVATE CHARDIFF_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin CXX_EXTENSIONS OFF
                                           CXX_SCAN_FOR_MODULES OFF)
  # A program's files share their template instances, so together they compile several times faster.
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  # GCC 12 reports its own AVX-512 headers as uninitialised, and Eigen's unused wide loads as out of bounds.
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-Wall -Wextra -Wpedantic>
                                         $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized -Wno-maybe-uninitialized -Wno-array-bounds>)
endfunction()
