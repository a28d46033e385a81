cmake_minimum_required(VERSION 3.22)
project(tadwise VERSION 1.1.0 LANGUAGES C CXX
        DESCRIPTION "NumPy-style formulas as fused kernels, on NVIDIA GPUs and CPUs")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

option(BUILD_TESTING "Build the tests (needs CMocka)" ${PROJECT_IS_TOP_LEVEL})
option(TADWISE_BENCH "Build the benchmarks (needs Google Benchmark)" OFF)
option(TADWISE_JAVA "Build the Java binding (needs a JDK, 17 or later)" OFF)
option(TADWISE_CUDA "Build the CUDA back end if CUDA's headers are found" ON)
set(TADWISE_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize= takes them: address,undefined")

if(TADWISE_SANITIZE)
  add_compile_options(-fsanitize=${TADWISE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TADWISE_SANITIZE})
endif()

find_package(Threads REQUIRED)
if(TADWISE_CUDA)
  include(cmake/cuda_headers.cmake)
endif()

include(GNUInstallDirs)
add_subdirectory(src)
add_subdirectory(pkgconfig)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TADWISE_BENCH)
  add_subdirectory(bench)
endif()
if(TADWISE_JAVA)
  add_subdirectory(bindings/java)
endif()
