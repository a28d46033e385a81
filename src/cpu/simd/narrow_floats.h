// Vectors of f32 from f16, bf16 and u8 in memory, and back to f16 and bf16. Each conversion gives
// what tw::convert gives for a single element.
#pragma once

#include "cpu/simd/vectors.h"

namespace tadwise::cpu::TADWISE_ISA {

// Loads a vector's worth of elements, as floats of type T that hold them exactly.
template <class T>
TADWISE_INLINE Vector<T> load_widened(const T* from) {
  return load(from);
}

#if TADWISE_HAS_HALF_CONVERSIONS
// These go through Highway because GCC would widen half a vector at a time.
template <class Narrow>
TADWISE_INLINE auto load_for_floats(const void* from) {
  return hn::LoadU(hn::FixedTag<Narrow, kLanes<float>>(), static_cast<const Narrow*>(from));
}

template <class T>
TADWISE_INLINE Vector<T> load_widened(const tw::f16* from) {
  return from_highway<Vector<T>>(
      hn::PromoteTo(TagOf<Vector<T>>(), load_for_floats<hwy::float16_t>(from)));
}

template <class T>
TADWISE_INLINE Vector<T> load_widened(const tw::bf16* from) {
#if TADWISE_HAS_AVX512
  const auto halves = load_for_floats<uint16_t>(from);
  // One shuffle puts each element in the upper half of its lane.
  const auto sources = lane_numbers<int32_t, kLanes<T>>() << 16;
  return _mm512_castsi512_ps(_mm512_maskz_permutexvar_epi16(0xAAAAAAAA, to_highway(sources).raw,
                                                            _mm512_castsi256_si512(halves.raw)));
#elif HWY_MAX_BYTES == 16
  return from_highway<Vector<T>>(
      hn::PromoteTo(TagOf<Vector<T>>(), load_for_floats<hwy::bfloat16_t>(from)));
#else
  // Both halves of the vector get all the elements, so that a shuffle within halves is enough. A
  // source with its top bit set gives a zero.
  const Vector<uint32_t> sources = lane_numbers<uint32_t, kLanes<T>>() * 0x02020000U + 0x01008080U;
  const auto both =
      hn::LoadDup128(TagOf<Vector<uint8_t>>(), reinterpret_cast<const uint8_t*>(from));
  return from_highway<Vector<T>>(
      hn::TableLookupBytesOr0(both, to_highway(as_lanes_of<uint8_t>(sources))));
#endif
}

template <class T>
TADWISE_INLINE Vector<T> load_widened(const tw::u8* from) {
  return convert_lanes<T>(from_highway<Vector<int32_t>>(
      hn::PromoteTo(TagOf<Vector<int32_t>>(), load_for_floats<uint8_t>(from))));
}
#else
// Widening f16 takes a dozen instructions here, which is too many to repeat at every load.
[[gnu::noinline]] inline Vector<float> widen_f16(Vector<int32_t> bits) {
  constexpr int32_t kRebias = (127 - 15) << 23;
  constexpr int32_t kSmallestNormal = kRebias + (1 << 23);
  const Vector<int32_t> magnitude = bits & 0x7FFF;
  const Vector<int32_t> shifted = magnitude << 13;
  // A subnormal is given a leading 1, which is then subtracted.
  const Vector<float> subnormal =
      as_lanes_of<float>(shifted + kSmallestNormal) - tw::bit_cast<float>(kSmallestNormal);
  Vector<int32_t> wide = magnitude < 0x400 ? as_lanes_of<int32_t>(subnormal) : shifted + kRebias;
  wide |= (magnitude >= 0x7C00) & 0x7F800000;
  return as_lanes_of<float>(wide | ((bits != magnitude) & INT32_MIN));
}

// Interleaving with zeros widens the lanes of the lower half of a 16-byte vector.
TADWISE_INLINE Vector<int32_t> widen_16_bit_lanes(Vector<uint16_t> lanes) {
  return as_lanes_of<int32_t>(
      __builtin_shufflevector(lanes, Vector<uint16_t>{}, 0, 8, 1, 9, 2, 10, 3, 11));
}

template <class T, class Half>
requires(tw::kIsNarrow<Half> &&
         sizeof(Half) == 2) TADWISE_INLINE Vector<T> load_widened(const Half* from) {
  uint64_t four;
  std::memcpy(&four, from, sizeof four);
  const Vector<int32_t> bits = widen_16_bit_lanes(as_lanes_of<uint16_t>(Vector<uint64_t>{four, 0}));
  if constexpr (tw::kSame<Half, tw::f16>) return widen_f16(bits);
  return as_lanes_of<T>(as_lanes_of<uint32_t>(bits) << 16);
}

template <class T>
TADWISE_INLINE Vector<T> load_widened(const tw::u8* from) {
  uint32_t four;
  std::memcpy(&four, from, sizeof four);
  const auto bytes = as_lanes_of<uint8_t>(Vector<uint32_t>{four, 0, 0, 0});
  const auto pairs = __builtin_shufflevector(bytes, Vector<uint8_t>{}, 0, 16, 1, 17, 2, 18, 3, 19,
                                             4, 20, 5, 21, 6, 22, 7, 23);
  return convert_lanes<T>(widen_16_bit_lanes(as_lanes_of<uint16_t>(pairs)));
}
#endif

#if !TADWISE_HAS_HALF_CONVERSIONS
[[gnu::noinline]] inline Vector<float> round_to_f16(Vector<float> x) {
  float lanes[kLanes<float>];
  store(lanes, x);
#pragma omp simd
  for (int lane = 0; lane < kLanes<float>; ++lane)
    lanes[lane] = tw::widen(tw::narrow<tw::f16>(lanes[lane]));
  return load(lanes);
}
#endif

// The floats that are nearest among those that f16 or bf16 holds.
template <class Half>
TADWISE_INLINE Vector<float> round_to(Vector<float> x) {
  if constexpr (tw::kSame<Half, tw::bf16>) {
    const auto bits = as_lanes_of<uint32_t>(x);
    const Vector<uint32_t> rounded = bits + (((bits >> 16) & 1) + 0x7FFF);
    // Setting all of a NaN's bits keeps it a NaN, whatever the addition has done.
    const auto nans = as_lanes_of<uint32_t>(x != x);  // NOLINT(misc-redundant-expression)
    return as_lanes_of<float>((rounded | nans) & 0xFFFF0000U);
  }
#if TADWISE_HAS_HALF_CONVERSIONS
  const auto halves = hn::DemoteTo(hn::FixedTag<hwy::float16_t, kLanes<float>>(), to_highway(x));
  return from_highway<Vector<float>>(hn::PromoteTo(TagOf<Vector<float>>(), halves));
#else
  return round_to_f16(x);
#endif
}

#if TADWISE_HAS_HALF_CONVERSIONS
// Stands for bf16 in loops that round with the CPU's own instruction.
struct HardwareBf16 {
  tw::bf16 stored;
};

TADWISE_INLINE bool has_hardware_bf16() {
#if TADWISE_HAS_AVX512
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

TADWISE_INLINE bool any_unordered(Vector<float> a, Vector<float> b) {
#if TADWISE_HAS_AVX512
  return _mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q) != 0;
#elif HWY_TARGET == HWY_AVX2
  return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_UNORD_Q)) != 0;
#else
  return any_true((a != a) | (b != b));  // NOLINT(misc-redundant-expression)
#endif
}

// A bf16 is the upper half of a float. Adding 0x8000 to the float's bits rounds that half, with
// ties away from zero. A tie leaves the lower half 0, and clearing the last bit of the upper
// half then rounds it to even. Before that, shuffles within each 16 bytes collect the upper
// halves of both vectors in one vector and the lower halves in another, so that the ties are
// mended all at once.
template <size_t... Half, size_t... Quad>
TADWISE_INLINE Vector<int16_t> narrow_to_bf16(Vector<float> low, Vector<float> high,
                                              std::index_sequence<Half...> /*halves*/,
                                              std::index_sequence<Quad...> /*quads*/) {
  constexpr size_t kQuads = sizeof...(Quad);
  if (any_unordered(low, high)) [[unlikely]] {
    low = round_to<tw::bf16>(low);
    high = round_to<tw::bf16>(high);
  }
  const auto part = [](Vector<float> x) {
    const auto halves =
        as_lanes_of<uint16_t>(as_lanes_of<uint32_t>(x) + splat_from_memory<0x8000U>());
    return as_lanes_of<uint64_t>(
        __builtin_shufflevector(halves, halves, (Half / 8 * 8 + Half % 4 * 2 + Half / 4 % 2)...));
  };
  const Vector<uint64_t> a = part(low);
  const Vector<uint64_t> b = part(high);
  const Vector<uint64_t> lower =
      __builtin_shufflevector(a, b, (Quad / 2 * 2 + Quad % 2 * kQuads)...);
  const Vector<uint64_t> upper =
      __builtin_shufflevector(a, b, (Quad / 2 * 2 + Quad % 2 * kQuads + 1)...);
  const auto ties = from_highway<Vector<uint64_t>>(hn::SaturatedSub(
      to_highway(splat_from_memory<uint16_t{1}>()), to_highway(as_lanes_of<uint16_t>(lower))));
  const Vector<uint64_t> rounded = upper & ~ties;
  return as_lanes_of<int16_t>(
      __builtin_shufflevector(rounded, rounded, (Quad * 2 % kQuads + Quad * 2 / kQuads)...));
}

// Rounds two vectors of floats to one of f16, bf16 or HardwareBf16.
template <class Half>
TADWISE_INLINE Vector<int16_t> narrow_pair(Vector<float> low, Vector<float> high) {
  const TagOf<Vector<int16_t>> halves;
  if constexpr (tw::kSame<Half, tw::f16>) {
    const auto narrow = [&](Vector<float> x) {
      return hn::BitCast(
          hn::FixedTag<int16_t, kLanes<float>>(),
          hn::DemoteTo(hn::FixedTag<hwy::float16_t, kLanes<float>>(), to_highway(x)));
    };
    return from_highway<Vector<int16_t>>(hn::Combine(halves, narrow(high), narrow(low)));
  } else {
#if TADWISE_HAS_AVX512
    if constexpr (tw::kSame<Half, HardwareBf16>) {
      // The instruction flushes subnormals to zero, so vectors that hold one go on below.
      constexpr int kSubnormal = 0x20;
      if (_kortestz_mask16_u8(_mm512_fpclass_ps_mask(low, kSubnormal),
                              _mm512_fpclass_ps_mask(high, kSubnormal)) != 0) [[likely]] {
        Vector<int16_t> both;
        asm("vcvtne2ps2bf16 %2, %1, %0" : "=v"(both) : "v"(high), "v"(low));
        return both;
      }
    }
#endif
    return narrow_to_bf16(low, high, std::make_index_sequence<kLanes<int16_t>>(),
                          std::make_index_sequence<kLanes<int64_t>>());
  }
}
#endif

}  // namespace tadwise::cpu::TADWISE_ISA
