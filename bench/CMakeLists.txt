find_package(benchmark REQUIRED)
# Steps are checked by the tests' interpreter of formulas.
file(GLOB reference_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/support/formula/*.c)
add_executable(tadwise_bench lists.cpp main.cpp case.cpp check.cpp cpu_ratios.cpp device.cpp index_steps.cpp
               step_inputs.cpp steps.cpp sweep.cpp
               ${reference_sources} ${PROJECT_SOURCE_DIR}/tests/support/number.c)
target_include_directories(tadwise_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(tadwise_bench PRIVATE -Wall -Wextra -ffp-contract=off)
target_compile_definitions(tadwise_bench PRIVATE TABLES_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(tadwise_bench PRIVATE tadwise benchmark::benchmark Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(tadwise_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
                      BUILD_RPATH_USE_ORIGIN ON)
