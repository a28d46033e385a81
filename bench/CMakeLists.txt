find_package(benchmark REQUIRED)
add_executable(tadwise_bench main.cpp case.cpp check.cpp cpu_ratios.cpp device.cpp)
target_compile_options(tadwise_bench PRIVATE -Wall -Wextra -ffp-contract=off)
target_compile_definitions(tadwise_bench PRIVATE CASES_PATH="${CMAKE_CURRENT_SOURCE_DIR}/cases.tsv")
target_link_libraries(tadwise_bench PRIVATE tadwise benchmark::benchmark Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(tadwise_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
                      BUILD_RPATH_USE_ORIGIN ON)
