# Each layer is an object library, which tests of internals and the fuzzers link directly.
function(tadwise_add_layer name)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${name} PRIVATE -Wall -Wextra -ffp-contract=off)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON
                        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

# Compiles a layer's sources as one translation unit. The standard headers are then parsed once, which
# is most of the time that such code takes; and a small call, which passes through many short functions,
# is inlined across files. Private names must differ between the files. The sanitizers' builds keep the
# files apart, so a missing #include still shows.
function(tadwise_compile_as_one_unit name)
  if(NOT TADWISE_SANITIZE)
    set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  # This code gains more from inlining than from -O3. Its only hot loops, which read a repeat's
  # counts, need just the vectoriser.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_BUILD_TYPE STREQUAL "Release")
    target_compile_options(${name} PRIVATE -O2 --param=max-inline-insns-auto=100
                           --param=inline-unit-growth=100 -fvect-cost-model=dynamic)
    # GCC would clear and copy a plan's structs with `rep stos` and `rep movs`, which are slow to start.
    if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
      target_compile_options(${name} PRIVATE -mstringop-strategy=libcall)
    endif()
  endif()
endfunction()

file(GLOB front_sources CONFIGURE_DEPENDS core/*.cpp lang/*.cpp ir/*.cpp ops/*.cpp abi/*.cpp)
list(FILTER front_sources EXCLUDE REGEX "/no_cuda.cpp$")
tadwise_add_layer(tadwise_front ${front_sources})
tadwise_compile_as_one_unit(tadwise_front)

math(EXPR version_number "${PROJECT_VERSION_MAJOR} * 1000000 + ${PROJECT_VERSION_MINOR} * 1000
                          + ${PROJECT_VERSION_PATCH}")
target_compile_definitions(tadwise_front PRIVATE TADWISE_VERSION_NUMBER=${version_number})

# NVTX is one of CUDA's headers, and needs no library.
find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${TADWISE_CUDA_INCLUDE_DIR})
if(NVTX_INCLUDE_DIR)
  target_include_directories(tadwise_front SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
  target_compile_definitions(tadwise_front PRIVATE TADWISE_HAS_NVTX)
else()
  message(STATUS "tadwise: no NVTX headers found: profilers will not see the library's calls")
endif()

add_subdirectory(cpu)
if(TADWISE_CUDA)
  add_subdirectory(cuda)
else()
  tadwise_add_layer(tadwise_cuda abi/no_cuda.cpp)
endif()

add_library(tadwise SHARED)
add_library(tadwise::tadwise ALIAS tadwise)
target_link_libraries(tadwise PRIVATE tadwise_front tadwise_cpu tadwise_cuda Threads::Threads
                      ${CMAKE_DL_LIBS})
target_include_directories(tadwise PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set(export_map ${CMAKE_CURRENT_SOURCE_DIR}/abi/exports.map)
set_target_properties(tadwise PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1
                      LINKER_LANGUAGE CXX LINK_DEPENDS ${export_map}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# Pool threads outlive dlclose, hence nodelete.
target_link_options(tadwise PRIVATE LINKER:--version-script=${export_map} LINKER:-z,nodelete
                    LINKER:--as-needed LINKER:--gc-sections)
# A private C++ runtime cannot clash with the host's. The sanitizers need the shared one.
if(NOT TADWISE_SANITIZE)
  target_link_options(tadwise PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL
                      LINKER:-z,defs)
endif()
