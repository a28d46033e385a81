// What every file of this folder starts from. The files are compiled once for each instruction set,
// into the namespace TADWISE_ISA. They must not use an inline function or a template from elsewhere
// that may be left out of line, such as std::min, since the linker could then pick this copy for a
// CPU that cannot run it.
//
// They are compiled as one translation unit, so their private names must differ. The compiler
// unrolls only the loops that are marked TADWISE_UNROLL, which keeps the build short.
#pragma once

#include <hwy/highway.h>

#include <cstring>
#include <type_traits>

#include "core/dispatch.h"
#include "cpu/simd/interface/kernels.h"

// What the instruction set can do. The loops ask these, and not which processor they are for.

// Highway's vectors are the machine's. Its early versions only emulate them on SSE2.
#define TADWISE_HAS_HIGHWAY (HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128)
// Highway's MulAdd rounds once.
#define TADWISE_HAS_FMA (TADWISE_HAS_HIGHWAY && HWY_NATIVE_FMA)
// Instructions convert between f16 and f32. Loops that are specialised for 16-bit floats are built
// only where this holds, since they gain nothing elsewhere.
#if TADWISE_HAS_HIGHWAY && (HWY_ARCH_ARM_A64 || (defined(__F16C__) && HWY_TARGET <= HWY_AVX2))
#define TADWISE_HAS_HALF_CONVERSIONS 1
#else
#define TADWISE_HAS_HALF_CONVERSIONS 0
#endif
// Highway's Min and Max give their second operand if either is NaN.
#define TADWISE_HAS_ORDERED_MAX (TADWISE_HAS_HIGHWAY && HWY_ARCH_X86)
// AVX-512's own instructions, for which Highway has no operation, can be used.
#define TADWISE_HAS_AVX512 (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3)

// Under a sanitizer, instrumenting every inlined or unrolled copy would take minutes.
#ifdef TADWISE_SANITIZED
#define TADWISE_INLINE inline
#define TADWISE_FLATTEN
#define TADWISE_UNROLL
#define TADWISE_UNROLL_TWICE
#else
#define TADWISE_INLINE [[gnu::always_inline]] inline
// Inlines everything that a function calls, its lambdas included.
#define TADWISE_FLATTEN [[gnu::flatten]]
// Unrolls a loop completely. The loop must have a constant count of at most 16.
#define TADWISE_UNROLL _Pragma("GCC unroll 16")
// For a loop of any count whose body is only a few instructions.
#define TADWISE_UNROLL_TWICE _Pragma("GCC unroll 2")
#endif
// Stops clang from unrolling a loop that runs only a few times, or that is unrolled by hand.
#ifdef __clang__
#define TADWISE_NO_UNROLL _Pragma("nounroll")
#else
#define TADWISE_NO_UNROLL
#endif

namespace tadwise::cpu::TADWISE_ISA {

#define TADWISE_KERNEL(Result, name, parameters) Result name parameters;
#include "cpu/simd/interface/kernel_list.h"
#undef TADWISE_KERNEL

// Prefetches into the second-level cache, since a request for the first level holds one of its few
// buffers until memory answers. The address need not be valid.
TADWISE_INLINE void prefetch(const void* near, int64_t bytes_ahead) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(near) + bytes_ahead),
                     0, 2);
}

TADWISE_INLINE void prefetch_to_write(const void* near, int64_t bytes_ahead) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(near) + bytes_ahead),
                     1, 3);
}

// Prefetches the lines of `Count` elements, `bytes_ahead` past `near`.
template <int Count, class T>
TADWISE_INLINE void prefetch_elements(const T* near, int64_t bytes_ahead) {
  TADWISE_UNROLL
  for (int line = 0; line < Count * int{sizeof(T)}; line += kCacheLineBytes)
    prefetch(near, bytes_ahead + line);
}

// SSE code, such as the rest of the library, is slow while the upper halves of the AVX registers
// are in use. GCC clears them when a function returns, unless it has vector parameters, and it does
// not clear them in that function's caller. So call this after a function that takes vectors,
// returns none, and is not inlined.
TADWISE_INLINE void clear_upper_halves() {
#ifdef __AVX__
  _mm256_zeroupper();
#endif
}

// The DType of the values that the C++ type T holds.
template <class T>
constexpr DType kTypeOf = tw::kSame<T, tw::f32>   ? DType::f32
                          : tw::kSame<T, tw::f64> ? DType::f64
                          : tw::kSame<T, tw::u64> ? DType::u64
                          : sizeof(T) == 8        ? DType::i64
                                                  : DType::i32;

// Calls `function` with a zero of the C++ type that holds values of `type`.
template <class Function>
TADWISE_INLINE auto with_value_type(DType type, const Function& function) {
  if (type == DType::f32) return function(tw::f32{});
  if (type == DType::f64) return function(tw::f64{});
  if (type == DType::i64) return function(tw::i64{});
  return type == DType::u64 ? function(tw::u64{}) : function(tw::i32{});
}

// Calls `function` with a zero of the unsigned integer of `size` bytes.
template <class Function>
TADWISE_INLINE auto with_size(int size, const Function& function) {
  if (size == 4) return function(uint32_t{});
  if (size == 8) return function(uint64_t{});
  return size == 2 ? function(uint16_t{}) : function(uint8_t{});
}

}  // namespace tadwise::cpu::TADWISE_ISA
