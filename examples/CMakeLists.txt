find_package(CLI11 REQUIRED)
foreach(component io png fft)
  if(NOT chardiff_${component}_FOUND)
    message(FATAL_ERROR "The examples need RapidJSON, libpng and FFTW (chardiff::${component} is missing). "
                        "Run scripts/install, or set CHARDIFF_EXAMPLES=OFF.")
  endif()
endforeach()

file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
chardiff_program(chardiff-cli SOURCES ${sources} LINK chardiff::io chardiff::png chardiff::fft CLI11::CLI11
                 OPTIONAL chardiff::onnx chardiff::mpi)
set_target_properties(chardiff-cli PROPERTIES OUTPUT_NAME chardiff)
# CMake pads a build's search path for later editing, and an empty entry there means the current folder.
set_target_properties(chardiff-cli PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
target_compile_definitions(chardiff-cli PRIVATE CHARDIFF_VERSION="${PROJECT_VERSION}")
# Parsing is slow to optimise and never hot.
set_source_files_properties(cli/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)
if(CHARDIFF_INSTALL)
  install(TARGETS chardiff-cli)
endif()

if(TARGET chardiff::onnx)
  chardiff_program(inverse_problems SOURCES inverse_problems.cpp LINK chardiff::io chardiff::png chardiff::fft chardiff::onnx)
endif()

chardiff_program(demo SOURCES demo.cpp LINK chardiff::io chardiff::png)
chardiff_program(quickstart SOURCES quickstart.cpp LINK chardiff::chardiff)
chardiff_program(own_loop SOURCES own_loop.cpp LINK chardiff::precompiled)
