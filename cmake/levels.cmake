# chardiff_levelled_library(NAME FOLDER DESTINATION OUT source...)
# Builds a shared library in FOLDER once for each of CHARDIFF_LEVELS, installs them in DESTINATION unless that is empty,
# and lists the targets in OUT. A program links the target NAME, which runs on any machine of its architecture. glibc's
# loader then takes the widest copy that the processor supports, from the glibc-hwcaps folders beside it.

include(CheckCXXCompilerFlag)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND NOT CHARDIFF_NATIVE
   AND NOT CMAKE_CXX_FLAGS MATCHES "-march")
  check_cxx_compiler_flag(-march=x86-64-v4 CHARDIFF_HAS_LEVELS)
  if(CHARDIFF_HAS_LEVELS)
    set(CHARDIFF_LEVELS x86-64-v3 x86-64-v4 CACHE STRING "What the command and the Python package are also built for")
  endif()
else()
  set(CHARDIFF_LEVELS "")
endif()

function(chardiff_levelled_library name folder destination out)
  set(targets "")
  foreach(level IN ITEMS base ${CHARDIFF_LEVELS})
    if(level STREQUAL "base")
      set(target ${name})
      set(below "")
      add_library(${target} SHARED ${ARGN})
    else()
      set(target ${name}-${level})
      set(below /glibc-hwcaps/${level})
      add_library(${target} SHARED ${ARGN})
      target_compile_options(${target} PRIVATE -march=${level})
      add_dependencies(${name} ${target})
    endif()
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${folder}${below}
                                               CXX_VISIBILITY_PRESET hidden CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF)
    if(destination)
      install(TARGETS ${target} LIBRARY DESTINATION ${destination}${below})
    endif()
    list(APPEND targets ${target})
  endforeach()
  set(${out} ${targets} PARENT_SCOPE)
endfunction()

# Where a program finds a library that lies at a path from its own folder.
function(chardiff_search_beside target path)
  set(origin "$ORIGIN")
  if(APPLE)
    set(origin "@loader_path")
  endif()
  # CMake pads a build's search path for later editing, and an empty entry there means the current folder.
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${origin}/${path}")
endfunction()
