// The vectors in which the loops are written: the compiler's own. They have C++'s operators, lane
// by lane; a scalar operand is broadcast; and `mask ? a : b` selects. So one formula serves every
// type, width and instruction set. What has no operator is a function here, which calls Highway if
// Highway has the instruction set, and is a loop over the lanes otherwise.
#pragma once

#include <utility>

#include "cpu/simd/target.h"

namespace tadwise::cpu::TADWISE_ISA {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr int kVectorBytes = HWY_MAX_BYTES < 16 ? 16 : HWY_MAX_BYTES;
static_assert(kVectorBytes <= kLargestVectorBytes);

template <class T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int Count>
struct VectorType {
  // NOLINTNEXTLINE(modernize-use-using): an alias would drop the attribute
  typedef T Type __attribute__((vector_size(sizeof(T) * Count)));
};
template <class T, int Count = kLanes<T>>
using Vector = typename VectorType<T, Count>::Type;

template <class V>
using LaneOf = std::remove_cvref_t<decltype(std::declval<V>()[0])>;
template <class V>
inline constexpr int kLanesOf = sizeof(V) / sizeof(LaneOf<V>);

template <class T, int Count = kLanes<T>>
TADWISE_INLINE Vector<T, Count> splat(T value) {
  return value - Vector<T, Count>{};  // adding would turn -0 into 0
}

// Loads and stores need no alignment.
template <class T, int Count = kLanes<T>>
TADWISE_INLINE Vector<T, Count> load(const T* from) {
  Vector<T, Count> vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}
template <class V>
TADWISE_INLINE void store(void* to, V vector) {
  std::memcpy(to, &vector, sizeof vector);
}

// A vector of one integer, read from memory. GCC would instead build it again in each basic block
// that uses it, by three instructions.
template <auto Value>
TADWISE_INLINE auto splat_from_memory() {
  static constexpr auto kVector = Value - Vector<decltype(Value)>{};
  const auto* address = &kVector;
  asm("" : "+r"(address));
  return *address;
}

// Loads fewer elements than a vector has, with `padding` in the other lanes.
template <class T>
TADWISE_INLINE Vector<T> load_padded(const T* from, int count, T padding) {
  T lanes[kLanes<T>];
  for (int lane = 0; lane < kLanes<T>; ++lane) lanes[lane] = lane < count ? from[lane] : padding;
  return load(lanes);
}

// The vector's bits, as lanes of another type.
template <class To, class V>
TADWISE_INLINE auto as_lanes_of(V vector) {
  return __builtin_bit_cast(Vector<To, sizeof vector / sizeof(To)>, vector);
}

// The vector 0, 1, 2, ...
template <class T, int Count>
TADWISE_INLINE Vector<T, Count> lane_numbers() {
  return []<size_t... Lane>(std::index_sequence<Lane...>) {
    return Vector<T, Count>{static_cast<T>(Lane)...};
  }
  (std::make_index_sequence<Count>());
}

#if TADWISE_HAS_HIGHWAY
// Highway's description of the vector type V.
template <class V>
using TagOf = hn::FixedTag<LaneOf<V>, kLanesOf<V>>;

// Highway keeps a short vector in the low bytes of a whole register.
template <class V>
TADWISE_INLINE auto to_highway(V vector) {
  using Register = decltype(hn::Zero(TagOf<V>()).raw);
  if constexpr (sizeof(V) == sizeof(Register)) {
    return hn::Vec<TagOf<V>>{__builtin_bit_cast(Register, vector)};
  } else {
    LaneOf<V> lanes[kLanesOf<V>];
    store(lanes, vector);
    return hn::LoadU(TagOf<V>(), lanes);
  }
}
template <class V, class HighwayVector>
TADWISE_INLINE V from_highway(HighwayVector vector) {
  return __builtin_bit_cast(V, vector.raw);
}
#endif

// The vector that has the lanes of `low` and then those of `high`.
template <class V>
TADWISE_INLINE auto join_halves(V low, V high) {
  using Joined = Vector<LaneOf<V>, 2 * kLanesOf<V>>;
#if TADWISE_HAS_HIGHWAY
  return from_highway<Joined>(hn::Combine(TagOf<Joined>(), to_highway(high), to_highway(low)));
#else
  const V halves[] = {low, high};
  return __builtin_bit_cast(Joined, halves);
#endif
}

// Converts each lane as static_cast does. Highway does the conversions that GCC would split: on x86
// into halves or several steps, and on NEON into single lanes.
template <class To, class V>
TADWISE_INLINE auto convert_lanes(V vector) {
  using Converted = Vector<To, kLanesOf<V>>;
#if TADWISE_HAS_HIGHWAY
  using From = LaneOf<V>;
  constexpr bool kWidensFloats =
      tw::kSame<To, double> && tw::kSame<From, float> && sizeof(Converted) >= 16;
  constexpr bool kNarrowsFloats =
      HWY_ARCH_ARM && tw::kSame<From, double> && sizeof(To) == 4 && sizeof(V) == kVectorBytes;
  constexpr bool kWidensIntegers = std::is_integral_v<To> && std::is_integral_v<From> &&
                                   sizeof(Converted) == kVectorBytes && sizeof(To) > sizeof(From) &&
                                   (sizeof(To) < 8 || sizeof(From) == 4);
  if constexpr (kWidensFloats) {
    return from_highway<Converted>(hn::PromoteTo(TagOf<Converted>(), to_highway(vector)));
  } else if constexpr (kNarrowsFloats) {
    return from_highway<Converted>(hn::DemoteTo(TagOf<Converted>(), to_highway(vector)));
  } else if constexpr (kWidensIntegers) {
    // Highway widens only to a type that holds every value.
    using Wide = tw::Either<tw::kIsSigned<From>, hwy::SignedFromSize<sizeof(To)>,
                            hwy::UnsignedFromSize<sizeof(To)>>;
    return from_highway<Converted>(
        hn::PromoteTo(hn::FixedTag<Wide, kLanesOf<V>>(), to_highway(vector)));
  } else {
    return __builtin_convertvector(vector, Converted);
  }
#else
  return __builtin_convertvector(vector, Converted);
#endif
}

// Converts the lower and the upper half of a vector of floats.
TADWISE_INLINE void widen_halves(Vector<double> (&wide)[2], Vector<float> floats) {
  Vector<float, kLanes<double>> halves[2];
  store(halves, floats);
  wide[0] = convert_lanes<double>(halves[0]);
  wide[1] = convert_lanes<double>(halves[1]);
}

// For scalars and vectors. If either operand is NaN, the result is `b`.
template <class V>
TADWISE_INLINE V max(V a, V b) {
  return a > b ? a : b;
}
template <class V>
TADWISE_INLINE V min(V a, V b) {
  return a < b ? a : b;
}

// The language's min or max of floats. Comparing both ways round and joining the bits puts -0 below
// 0, and keeps a NaN from either side.
template <bool Largest, class V>
TADWISE_INLINE V extreme(V a, V b) {
  using T = LaneOf<V>;
  using Bits = tw::BitsOf<T>;
  const auto one = as_lanes_of<Bits>(Largest ? max(a, b) : min(a, b));
  const auto other = as_lanes_of<Bits>(Largest ? max(b, a) : min(b, a));
  constexpr Bits kSharedSign = Largest ? tw::real::kSignBit<T> : 0;
  return as_lanes_of<T>((one | other) ^ ((one ^ other) & kSharedSign));
}

// Clamps of floats, which pass a NaN on. With a constant limit, GCC would make `max` a comparison
// and a blend.
template <class V>
TADWISE_INLINE V at_least(V x, LaneOf<V> least) {
#if TADWISE_HAS_ORDERED_MAX
  return from_highway<V>(hn::Max(to_highway(splat(least)), to_highway(x)));
#else
  return max(splat(least), x);
#endif
}
template <class V>
TADWISE_INLINE V at_most(V x, LaneOf<V> most) {
#if TADWISE_HAS_ORDERED_MAX
  return from_highway<V>(hn::Min(to_highway(splat(most)), to_highway(x)));
#else
  return min(splat(most), x);
#endif
}

template <class V>
TADWISE_INLINE V abs(V x) {
  using T = LaneOf<V>;
  return as_lanes_of<T>(as_lanes_of<tw::BitsOf<T>>(x) & ~tw::real::kSignBit<T>);
}

template <class V>
TADWISE_INLINE V copy_sign(V magnitude, V sign) {
  using T = LaneOf<V>;
  return as_lanes_of<T>(as_lanes_of<tw::BitsOf<T>>(abs(magnitude)) |
                        (as_lanes_of<tw::BitsOf<T>>(sign) & tw::real::kSignBit<T>));
}

// a * b + c, rounded once where the instruction set can do that, and twice elsewhere.
template <class V>
TADWISE_INLINE V mul_add(V a, V b, V c) {
#if TADWISE_HAS_FMA
  return from_highway<V>(hn::MulAdd(to_highway(a), to_highway(b), to_highway(c)));
#else
  return a * b + c;
#endif
}

// a * b + c, rounded once on every instruction set.
#if TADWISE_HAS_FMA
template <class V>
TADWISE_INLINE V fused_mul_add(V a, V b, V c) {
  return mul_add(a, b, c);
}
#else
template <class V>
[[gnu::noinline]] V fused_mul_add(V a, V b, V c) {
  for (int lane = 0; lane < kLanesOf<V>; ++lane) {
    a[lane] = sizeof a[0] == 4 ? __builtin_fmaf(a[lane], b[lane], c[lane])
                               : __builtin_fma(a[lane], b[lane], c[lane]);
  }
  return a;
}
#endif

// The lower 32 bits of each lane, times `multiplier`.
TADWISE_INLINE Vector<uint64_t> multiply_words(Vector<uint64_t> words, uint32_t multiplier) {
#if TADWISE_HAS_HIGHWAY
  return from_highway<Vector<uint64_t>>(
      hn::MulEven(to_highway(as_lanes_of<uint32_t>(words)), to_highway(splat(multiplier))));
#else
  return (words & 0xFFFFFFFF) * multiplier;
#endif
}

// The upper half of each lane's product with `multiplier`.
template <class V>
TADWISE_INLINE V multiply_high(V lanes, uint16_t multiplier) {
#if TADWISE_HAS_HIGHWAY
  return from_highway<V>(
      hn::MulHigh(to_highway(lanes), to_highway(splat<uint16_t, kLanesOf<V>>(multiplier))));
#else
  return convert_lanes<uint16_t>(convert_lanes<uint32_t>(lanes) * uint32_t{multiplier} >> 16);
#endif
}

template <class V>
TADWISE_INLINE V square_root(V x) {
#if TADWISE_HAS_HIGHWAY
  return from_highway<V>(hn::Sqrt(to_highway(x)));
#else
  V roots;
  TADWISE_UNROLL
  for (int lane = 0; lane < kLanesOf<V>; ++lane)
    roots[lane] = sizeof x[0] == 4 ? __builtin_sqrtf(x[lane]) : __builtin_sqrt(x[lane]);
  return roots;
#endif
}

// The first lane in which a comparison held, or -1 if it held in none.
template <class Mask>
TADWISE_INLINE int first_true(Mask mask) {
#if TADWISE_HAS_HIGHWAY
  const auto lanes = as_lanes_of<hwy::SignedFromSize<sizeof mask[0]>>(mask);
  return static_cast<int>(hn::FindFirstTrue(TagOf<std::remove_const_t<decltype(lanes)>>(),
                                            hn::MaskFromVec(to_highway(lanes))));
#else
  const auto words = as_lanes_of<uint64_t>(mask);
  if ((words[0] | words[1]) == 0) return -1;
  int lane = 0;
  while (mask[lane] == 0) ++lane;
  return lane;
#endif
}
template <class Mask>
TADWISE_INLINE bool any_true(Mask mask) {
  return first_true(mask) >= 0;
}

// A bit for each lane in which a comparison held.
template <class Mask>
TADWISE_INLINE uint64_t bits_of_mask(Mask mask) {
  uint64_t bits = 0;
#if TADWISE_HAS_HIGHWAY
  const auto lanes = as_lanes_of<hwy::SignedFromSize<sizeof mask[0]>>(mask);
  hn::StoreMaskBits(TagOf<std::remove_const_t<decltype(lanes)>>(),
                    hn::MaskFromVec(to_highway(lanes)), reinterpret_cast<uint8_t*>(&bits));
#elif defined(__SSE2__)
  if constexpr (sizeof mask[0] == 4) bits = __builtin_ia32_movmskps(as_lanes_of<float>(mask));
  if constexpr (sizeof mask[0] == 8) bits = __builtin_ia32_movmskpd(as_lanes_of<double>(mask));
#else
  TADWISE_UNROLL
  for (int lane = 0; lane < kLanesOf<Mask>; ++lane) bits |= uint64_t{mask[lane] != 0} << lane;
#endif
  return bits;
}

// Lane i of the result is table[indices[i]]. It may read a whole vector of the table.
template <class T>
TADWISE_INLINE Vector<T> look_up(const T* table, const hwy::MakeSigned<T>* indices) {
#if TADWISE_HAS_HIGHWAY
  return from_highway<Vector<T>>(hn::TableLookupLanes(
      to_highway(load(table)), hn::SetTableIndices(TagOf<Vector<T>>(), indices)));
#else
  Vector<T> found;
  TADWISE_UNROLL
  for (int lane = 0; lane < kLanes<T>; ++lane) found[lane] = table[indices[lane]];
  return found;
#endif
}

// Calls `use(i, make(i))` for each multiple i of `step` below `count`. Four vectors are made before
// any is used, so that their arithmetic can be interleaved.
template <class Make, class Use>
TADWISE_INLINE void in_fours(int count, int step, const Make& make, const Use& use) {
  int i = 0;
  for (; i + 3 * step < count; i += 4 * step) {
    const decltype(make(0)) made[4] = {make(i), make(i + step), make(i + 2 * step),
                                       make(i + 3 * step)};
    TADWISE_UNROLL
    for (int k = 0; k < 4; ++k) use(i + k * step, made[k]);
  }
  TADWISE_NO_UNROLL
  for (; i < count; i += step) use(i, make(i));
}

// Stores a whole vector past the cache, to an address that is aligned to it. Where Highway lacks
// the instruction set, this is an ordinary store.
template <class V>
TADWISE_INLINE void store_non_temporal(void* to, V vector) {
#if TADWISE_HAS_HIGHWAY
  hn::Stream(to_highway(as_lanes_of<uint32_t>(vector)), TagOf<Vector<uint32_t>>(),
             static_cast<uint32_t*>(to));
#else
  store(to, vector);
#endif
}

}  // namespace tadwise::cpu::TADWISE_ISA
