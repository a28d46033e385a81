# Tests of the CUDA layer's insides, which link its objects and need no GPU.
foreach(suite planners plan_record)
  add_executable(test_${suite} test_${suite}.cpp ${PROJECT_SOURCE_DIR}/bench/case.cpp)
  target_include_directories(test_${suite} PRIVATE ${PROJECT_SOURCE_DIR}/bench)
  target_compile_definitions(test_${suite} PRIVATE ROOT="${PROJECT_SOURCE_DIR}"
                             NEWEST_CUDA=${cuda_major}990)
endforeach()
add_executable(test_disk_cache test_disk_cache.cpp)
target_link_options(test_disk_cache PRIVATE LINKER:--wrap=write)
foreach(suite planners plan_record disk_cache)
  target_link_libraries(test_${suite} PRIVATE tadwise_front tadwise_cpu tadwise_cuda PkgConfig::CMOCKA
                        Threads::Threads ${CMAKE_DL_LIBS})
  target_include_directories(test_${suite} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  tadwise_add_test(cuda_layer.${suite} cuda_layer COMMAND test_${suite})
endforeach()

# The oldest NVRTC that the docs promise, where `./dev test` has put its wheel.
tadwise_add_test(cuda_layer.nvrtc_12_1 cuda_layer COMMAND test_planners --oldest-nvrtc
                 ENVIRONMENT TADWISE_NVRTC=${PROJECT_SOURCE_DIR}/build/nvrtc-12.1/nvidia/cuda_nvrtc/lib)
