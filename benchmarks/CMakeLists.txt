find_package(benchmark REQUIRED)

chardiff_program(bench-mixtures SOURCES mixtures.cpp LINK chardiff-instances chardiff::io)
chardiff_program(bench-posterior SOURCES posterior.cpp LINK chardiff-instances chardiff::io)
chardiff_program(bench-speed SOURCES speed/kernels.cpp speed/jobs.cpp
                 LINK chardiff-instances chardiff::io benchmark::benchmark OPTIONAL chardiff::onnx)
if(TARGET chardiff::onnx)
  chardiff_program(bench-images SOURCES images.cpp LINK chardiff-instances chardiff::io chardiff::onnx)
  file(GLOB sources CONFIGURE_DEPENDS calibration/*.cpp)
  chardiff_program(bench-calibration SOURCES ${sources} LINK chardiff-instances chardiff::io chardiff::onnx)
  target_include_directories(bench-calibration PRIVATE ${PROJECT_SOURCE_DIR}/tests)
endif()
