if(TARGET chardiff::onnx)
  chardiff_program(inverse_problems SOURCES inverse_problems.cpp LINK chardiff-instances chardiff::io chardiff::png chardiff::onnx)
endif()

chardiff_program(demo SOURCES demo.cpp LINK chardiff-instances chardiff::io chardiff::png)
chardiff_program(quickstart SOURCES quickstart.cpp LINK chardiff::chardiff)
chardiff_program(own_loop SOURCES own_loop.cpp LINK chardiff-instances)

add_executable(c_loop c_loop.c)
target_link_libraries(c_loop PRIVATE chardiff-c m)
set_target_properties(c_loop PROPERTIES C_STANDARD 23 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF
                                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
