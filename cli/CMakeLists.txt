# The chardiff command.
find_package(CLI11 REQUIRED)

# Parsing is slow to optimise and never hot, so it is compiled once.
add_library(chardiff-arguments OBJECT arguments.cpp)
chardiff_own(chardiff-arguments LINK chardiff::io CLI11::CLI11)
set_target_properties(chardiff-arguments PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_compile_definitions(chardiff-arguments PRIVATE CHARDIFF_VERSION="${PROJECT_VERSION}")
target_compile_options(chardiff-arguments PRIVATE -O0)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(main|arguments)[.]cpp$")
if(CHARDIFF_INSTALL)
  set(installed lib/chardiff)
endif()
chardiff_levelled_library(chardiff-command ${PROJECT_BINARY_DIR}/lib/chardiff "${installed}" levels ${sources})
foreach(target IN LISTS levels)
  chardiff_own(${target} LINK chardiff::data chardiff::fft $<TARGET_OBJECTS:chardiff-arguments>
               OPTIONAL chardiff::onnx chardiff::mpi)
  add_dependencies(${target} chardiff-arguments)
  target_compile_definitions(${target} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
endforeach()
if(chardiff_level_is_chosen)
  # There is one level, and it is that of the other programs.
  target_link_libraries(chardiff-command PRIVATE chardiff-instances)
endif()

add_executable(chardiff-cli main.cpp)
target_link_libraries(chardiff-cli PRIVATE chardiff-command)
set_target_properties(chardiff-cli PROPERTIES OUTPUT_NAME chardiff RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
chardiff_search_beside(chardiff-cli ../lib/chardiff)
if(TARGET chardiff::onnx)
  # ONNX Runtime needs the C++ runtime that lies beside it, which must therefore be the one that is loaded.
  target_link_options(chardiff-cli PRIVATE "LINKER:-rpath,${chardiff_onnx_folder}"
                      $<$<NOT:$<PLATFORM_ID:Darwin>>:LINKER:--allow-shlib-undefined>)
endif()
if(CHARDIFF_INSTALL)
  install(TARGETS chardiff-cli)
endif()
