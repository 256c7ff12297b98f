find_package(Catch2 REQUIRED)

# Each file in a folder of tests is picked up, so adding a test needs no change here.
file(GLOB sources CONFIGURE_DEPENDS library/*.cpp)
if(TARGET chardiff::onnx)
  file(GLOB onnx_sources CONFIGURE_DEPENDS onnx/*.cpp)
  list(APPEND sources ${onnx_sources})
endif()
if(Catch2_VERSION VERSION_LESS 3)
  list(APPEND sources support/main.cpp)
  set_source_files_properties(support/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)
  set(catch Catch2::Catch2)
else()
  set(catch Catch2::Catch2WithMain)
endif()

chardiff_program(chardiff-tests SOURCES ${sources} LINK chardiff::io chardiff::png chardiff::fft ${catch}
                 OPTIONAL chardiff::onnx)
target_include_directories(chardiff-tests PRIVATE .)
add_test(NAME library COMMAND chardiff-tests "~[quality]")
add_test(NAME quality COMMAND chardiff-tests "[quality]")
