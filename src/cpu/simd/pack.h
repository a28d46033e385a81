// The compiler's own vectors. One formula in them serves every integer and float type, at any
// width, and they are vectors on targets where Highway's are not.
#pragma once

#include <cstring>

#include "cpu/simd/target.h"

namespace tadwise::cpu::TADWISE_ISA {

template <class T, int Count>
struct PackOf {
  // NOLINTNEXTLINE(modernize-use-using): an alias would drop the attribute
  typedef T Type __attribute__((vector_size(sizeof(T) * Count)));
};
template <class T, int Count>
using Pack = typename PackOf<T, Count>::Type;

template <class To, class From>
TADWISE_INLINE auto converted(From pack) {
  constexpr int kCount = sizeof(pack) / sizeof(pack[0]);
#if TADWISE_WIDE_X86
  // GCC widens its own vectors a half at a time.
  if constexpr (tw::kSame<To, double> && tw::kSame<From, Pack<float, kLanes<double>>>) {
    using Floats = hn::Vec<hn::Rebind<float, Tag<double>>>;
    return Pack<To, kCount>(hn::PromoteTo(Tag<double>(), Floats{pack}).raw);
  }
#endif
  return __builtin_convertvector(pack, Pack<To, kCount>);
}
template <class To, class From>
TADWISE_INLINE auto reinterpreted(From pack) {
  return __builtin_bit_cast(Pack<To, sizeof(pack) / sizeof(To)>, pack);
}

template <class T, int Count>
TADWISE_INLINE Pack<T, Count> load_pack(const T* from) {
  Pack<T, Count> pack;
  std::memcpy(&pack, from, sizeof pack);
  return pack;
}

inline constexpr int kPackBytes = HWY_MAX_BYTES < 16 ? 16 : HWY_MAX_BYTES;

// Loads elements as floats that hold them exactly.
template <class T, int Count, class Stored>
TADWISE_INLINE Pack<T, Count> load_widened(const Stored* from) {
  if constexpr (tw::kSame<T, Stored>) {
    return load_pack<T, Count>(from);
#if TADWISE_WIDE_X86
    // As in `converted`, GCC's own code would be slower.
  } else if constexpr (tw::kSame<T, float> && Count >= 4) {
    const hn::FixedTag<float, Count> floats;
    const hn::FixedTag<int32_t, Count> words;
    using Narrow = tw::Either<tw::kSame<Stored, tw::f16>, hwy::float16_t, tw::BitsOf<Stored>>;
    const auto narrow =
        hn::LoadU(hn::FixedTag<Narrow, Count>(), reinterpret_cast<const Narrow*>(from));
    if constexpr (tw::kSame<Stored, tw::f16>) {
      return hn::PromoteTo(floats, narrow).raw;
#if HWY_TARGET <= HWY_AVX3
    } else if constexpr (tw::kSame<Stored, tw::bf16> && Count == 16) {
      // One shuffle puts each in the upper half of its lane.
      const auto sources = hn::ShiftLeft<16>(hn::Iota(words, 0));
      return _mm512_castsi512_ps(_mm512_maskz_permutexvar_epi16(
          0xAAAAAAAA, sources.raw, _mm512_castsi256_si512(narrow.raw)));
#endif
    } else if constexpr (tw::kSame<Stored, tw::bf16>) {
      return hn::BitCast(floats, hn::ShiftLeft<16>(hn::PromoteTo(words, narrow))).raw;
    } else {
      return hn::ConvertTo(floats, hn::PromoteTo(words, narrow)).raw;
    }
#endif
  } else {
    T lanes[Count];
    for (int lane = 0; lane < Count; ++lane) lanes[lane] = tw::convert<T>(from[lane]);
    return load_pack<T, Count>(lanes);
  }
}

#if TADWISE_WIDE_X86
// Two vectors of floats as one of f16 or bf16. The instruction for f16 rounds as we do; Highway's
// conversion to bf16 does not, hence the arithmetic.
template <class Half>
TADWISE_INLINE Vector<int16_t> narrowed(Vector<float> low, Vector<float> high) {
  const Tag<int16_t> halves;
  if constexpr (tw::kSame<Half, tw::f16>) {
    const auto demoted = [&](Vector<float> x) {
      return hn::BitCast(hn::Half<Tag<int16_t>>(),
                         hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag<float>>(), x));
    };
    return hn::Combine(halves, demoted(high), demoted(low));
  } else {
    const auto rounded = [&](Vector<float> x) {
      const Tag<int32_t> words;
      const auto bits = hn::BitCast(words, x);
      const auto to_even =
          hn::Add(hn::And(hn::ShiftRight<16>(bits), all(int32_t{1})), all(int32_t{0x7FFF}));
      const auto is_number = hn::RebindMask(words, hn::Eq(x, x));
      return hn::BitCast(
          halves, hn::IfThenElse(is_number, hn::Add(bits, to_even), all(int32_t{0x7FFF0000})));
    };
    return hn::ConcatOdd(halves, rounded(high), rounded(low));
  }
}

// Stands for bf16 where the CPU has an instruction that rounds to it.
struct NativeBf16 {
  tw::bf16 stored;
};

TADWISE_INLINE bool has_native_bf16() {
  return HWY_TARGET <= HWY_AVX3 && __builtin_cpu_supports("avx512bf16");
}

template <class Half>
TADWISE_INLINE Vector<int16_t> narrowed_to(Vector<float> low, Vector<float> high) {
  if constexpr (!tw::kSame<Half, NativeBf16>) {
    return narrowed<Half>(low, high);
  } else {
#if HWY_TARGET <= HWY_AVX3
    // The instruction flushes subnormals.
    constexpr int kSubnormal = 0x20;
    if (_kortestz_mask16_u8(_mm512_fpclass_ps_mask(low.raw, kSubnormal),
                            _mm512_fpclass_ps_mask(high.raw, kSubnormal)) != 0) [[likely]] {
      Vector<int16_t> both;
      asm("vcvtne2ps2bf16 %2, %1, %0" : "=v"(both.raw) : "v"(high.raw), "v"(low.raw));
      return both;
    }
#endif
    return narrowed<tw::bf16>(low, high);
  }
}
#endif

// Applies a function of Highway's vectors.
template <class T, class Packed, class Function>
TADWISE_INLINE Packed by_vectors(Packed pack, const Function& function) {
#if TADWISE_WIDE_X86
  return function(Vector<T>{pack}).raw;
#else
  T lanes[sizeof pack / sizeof(T)];
  std::memcpy(lanes, &pack, sizeof pack);
#pragma GCC unroll 1
  for (size_t lane = 0; lane < sizeof pack / sizeof(T); lane += kLanes<T>)
    store(lanes + lane, function(load(lanes + lane)));
  std::memcpy(&pack, lanes, sizeof pack);
  return pack;
#endif
}

}  // namespace tadwise::cpu::TADWISE_ISA
