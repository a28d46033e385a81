cmake_minimum_required(VERSION 3.22)
project(tadwise VERSION 1.0.0 LANGUAGES C CXX
        DESCRIPTION "Fused softmax, elementwise expressions, repeats and reductions")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
include(CTest)

add_subdirectory(src)
