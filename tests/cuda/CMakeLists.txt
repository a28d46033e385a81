# Tests of the CUDA layer's insides, which link its objects and need no GPU.
add_executable(test_planners test_planners.cpp ${PROJECT_SOURCE_DIR}/bench/case.cpp)
target_include_directories(test_planners PRIVATE ${PROJECT_SOURCE_DIR}/bench)
target_compile_definitions(test_planners PRIVATE CASES_PATH="${PROJECT_SOURCE_DIR}/bench/cases.tsv"
                           CUDA_MAJOR=${CUDAToolkit_VERSION_MAJOR})
add_executable(test_disk_cache test_disk_cache.cpp)
target_link_options(test_disk_cache PRIVATE LINKER:--wrap=write)
foreach(suite planners disk_cache)
  target_link_libraries(test_${suite} PRIVATE tadwise_front tadwise_cpu tadwise_cuda PkgConfig::CMOCKA
                        Threads::Threads ${CMAKE_DL_LIBS})
  tadwise_add_test(cuda_layer.${suite} cuda_layer COMMAND test_${suite})
endforeach()
