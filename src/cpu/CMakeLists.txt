# Highway is used header-only, with one static target for each compilation of simd/.
find_path(HWY_INCLUDE_DIR hwy/highway.h)
if(NOT HWY_INCLUDE_DIR)
  message(FATAL_ERROR "tadwise needs Highway's headers: install libhwy-dev (Debian, Ubuntu) or "
                      "libhwy (conda-forge), or set HWY_INCLUDE_DIR")
endif()

set(isas baseline)
# ThreadSanitizer does not see accesses of more than 16 bytes.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT TADWISE_SANITIZE STREQUAL "thread")
  list(APPEND isas avx2 avx512)
  add_compile_definitions(TADWISE_HAS_WIDE_ISAS)
  set(avx2_flags -march=haswell -mtune=skylake -maes)
  set(avx512_flags -march=skylake-avx512 -mprefer-vector-width=512 -maes)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Every aarch64 CPU has NEON, so it is the baseline. Highway compiles its functions for the AES
  # instructions too, and they can be inlined only into code that allows the same. None is used.
  set(baseline_flags -march=armv8-a+crypto)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp runtime/*.cpp interpreter/*.cpp rows/*.cpp softmax/*.cpp
     index/*.cpp scatter/*.cpp select/*.cpp)
tadwise_add_layer(tadwise_cpu ${sources})
tadwise_compile_as_one_unit(tadwise_cpu)

# None of these changes a result: traps are masked during a call, errno is not read, and no loop throws.
set(simd_flags -fno-trapping-math -fno-math-errno -fno-exceptions -fopenmp-simd -Wno-psabi)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Interleaving independent chains of arithmetic keeps them from waiting on their own latency.
  list(APPEND simd_flags -fschedule-insns -fsched-pressure)
  # The loops are unrolled by hand. -O3 would also peel every tail, and copy each loop for each of
  # its branches, which doubles the time to compile. So take only its vectoriser.
  list(APPEND simd_flags $<$<CONFIG:Release>:-O2> -fvect-cost-model=dynamic)
  # A loop of a few instructions takes up to 1.4 times as long if it straddles a 32-byte boundary.
  list(APPEND simd_flags -falign-loops=32)
else()
  # Some operators have no vector form on some instruction sets.
  list(APPEND simd_flags -Wno-pass-failed)
endif()

file(GLOB simd_sources CONFIGURE_DEPENDS simd/*.cpp)
foreach(isa ${isas})
  tadwise_add_layer(tadwise_${isa} ${simd_sources})
  target_include_directories(tadwise_${isa} SYSTEM PRIVATE ${HWY_INCLUDE_DIR})
  # Highway's assertions would need its library.
  target_compile_definitions(tadwise_${isa} PRIVATE TADWISE_ISA=${isa} HWY_COMPILE_ONLY_STATIC
                             HWY_IS_DEBUG_BUILD=0)
  target_compile_options(tadwise_${isa} PRIVATE ${${isa}_flags} ${simd_flags})
  # Highway's headers take a second to parse, so that is done once for each instruction set.
  if(TADWISE_SANITIZE)
    target_compile_definitions(tadwise_${isa} PRIVATE TADWISE_SANITIZED)
    # GCC would forget the pragmas with which Highway silences its warnings.
    if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
      target_precompile_headers(tadwise_${isa} PRIVATE <hwy/highway.h>)
    endif()
  else()
    set_target_properties(tadwise_${isa} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  target_sources(tadwise_cpu INTERFACE $<TARGET_OBJECTS:tadwise_${isa}>)
  add_dependencies(tadwise_cpu tadwise_${isa})
endforeach()
