# Highway is used header-only, with one static target for each compilation of simd/.
find_path(HWY_INCLUDE_DIR hwy/highway.h)
if(NOT HWY_INCLUDE_DIR)
  message(FATAL_ERROR "tadwise needs Highway's headers: install libhwy-dev (Debian, Ubuntu) or "
                      "libhwy (conda-forge), or set HWY_INCLUDE_DIR")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp runtime/*.cpp interpreter/*.cpp rows/*.cpp index/*.cpp)
tadwise_add_layer(tadwise_cpu ${sources})

set(isas baseline)
# ThreadSanitizer does not see accesses of more than 16 bytes.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT TADWISE_SANITIZE STREQUAL "thread")
  list(APPEND isas avx2 avx512)
  target_compile_definitions(tadwise_cpu PRIVATE TADWISE_HAS_WIDE_ISAS)
  set(avx2_flags -march=haswell -mtune=skylake -maes)
  set(avx512_flags -march=skylake-avx512 -mprefer-vector-width=512 -maes)
endif()

file(GLOB simd_sources CONFIGURE_DEPENDS simd/*.cpp)
if(TADWISE_SANITIZE)
  set_source_files_properties(${simd_sources} PROPERTIES COMPILE_DEFINITIONS TADWISE_SANITIZED)
  # Optimising its many instrumented loops takes longer than the tests spend in them.
  set_source_files_properties(simd/reducers.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
endif()
foreach(isa ${isas})
  tadwise_add_layer(tadwise_${isa} ${simd_sources})
  target_include_directories(tadwise_${isa} SYSTEM PRIVATE ${HWY_INCLUDE_DIR})
  # Highway's assertions would need its library.
  target_compile_definitions(tadwise_${isa} PRIVATE TADWISE_ISA=${isa} HWY_COMPILE_ONLY_STATIC
                             HWY_IS_DEBUG_BUILD=0)
  # GCC would forget the pragmas with which Highway silences its warnings.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    target_precompile_headers(tadwise_${isa} PRIVATE <hwy/highway.h>)
  endif()
  # None of these changes a result: traps are masked during a call, and errno is not read.
  target_compile_options(tadwise_${isa} PRIVATE ${${isa}_flags} -fno-trapping-math -fno-math-errno
                         -fopenmp-simd -Wno-psabi)
  # Interleaving independent chains of arithmetic keeps them from waiting on their own latency.
  target_compile_options(tadwise_${isa} PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
  target_sources(tadwise_cpu INTERFACE $<TARGET_OBJECTS:tadwise_${isa}>)
  add_dependencies(tadwise_cpu tadwise_${isa})
endforeach()
