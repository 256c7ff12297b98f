find_package(Catch2 REQUIRED)

# Each file in a folder of tests is picked up, so adding a test needs no change here.
file(GLOB sources CONFIGURE_DEPENDS library/*.cpp)
if(TARGET chardiff::onnx)
  file(GLOB onnx_sources CONFIGURE_DEPENDS onnx/*.cpp)
  list(APPEND sources ${onnx_sources})
endif()

chardiff_program(chardiff-tests SOURCES ${sources}
                 LINK chardiff-instances chardiff::data chardiff::fft Catch2::Catch2WithMain OPTIONAL chardiff::onnx)
target_include_directories(chardiff-tests PRIVATE .)
# The long jobs run in chardiff-instances, and the tests themselves take longer to optimise than to run.
target_compile_options(chardiff-tests PRIVATE $<$<CONFIG:Release>:-Og>)
chardiff_program(make-formats SOURCES data/formats/make.cpp LINK chardiff-instances chardiff::io)
target_include_directories(make-formats PRIVATE .)
set_target_properties(make-formats PROPERTIES EXCLUDE_FROM_ALL ON)

add_test(NAME library COMMAND chardiff-tests "~[quality]")
foreach(example quickstart own_loop)
  if(TARGET ${example})
    add_test(NAME ${example} COMMAND ${example})
  endif()
endforeach()
add_test(NAME quality COMMAND chardiff-tests "[quality]")

if(TARGET chardiff-cli)
  foreach(script use misuse)
    add_test(NAME command-${script} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/command/${script}.sh $<TARGET_FILE:chardiff-cli>)
    set_tests_properties(command-${script} PROPERTIES TIMEOUT 300)
  endforeach()
  if(TARGET chardiff::mpi)
    add_test(NAME command-mpi
             COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/command/mpi.sh $<TARGET_FILE:chardiff-cli> ${MPIEXEC_EXECUTABLE})
    set_tests_properties(command-mpi PROPERTIES TIMEOUT 300)
  endif()
endif()
