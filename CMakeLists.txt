cmake_minimum_required(VERSION 3.22)
project(tadwise VERSION 1.0.0 LANGUAGES C CXX
        DESCRIPTION "Fused softmax, elementwise expressions, repeats and reductions")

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
option(TADWISE_CUDA "Build the CUDA back end if a CUDA Toolkit is found" ON)
set(TADWISE_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize= takes them: address,undefined")

if(TADWISE_SANITIZE)
  add_compile_options(-fsanitize=${TADWISE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TADWISE_SANITIZE})
endif()

find_package(Threads REQUIRED)
if(TADWISE_CUDA)
  find_package(CUDAToolkit 12 QUIET)
  if(CUDAToolkit_FOUND)
    message(STATUS "tadwise: building for CPUs and GPUs, with CUDA ${CUDAToolkit_VERSION}'s headers")
  else()
    message(STATUS "tadwise: no CUDA Toolkit (12 or later) found: "
                   "building a CPU-only library with the same ABI")
    set(TADWISE_CUDA OFF)
  endif()
endif()

add_subdirectory(src)

if(BUILD_TESTING AND EXISTS ${PROJECT_SOURCE_DIR}/tests/CMakeLists.txt)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TADWISE_BENCH)
  add_subdirectory(bench)
endif()
if(TADWISE_JAVA)
  add_subdirectory(bindings/java)
endif()
