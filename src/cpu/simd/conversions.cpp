// Conversions between stored dtypes and values. Each is tw::convert in a loop that the compiler
// vectorises. Pairs of types that give the same bits share one loop, and the rare conversions to
// narrow floats go by way of f32.
#include "cpu/simd/narrow_floats.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

template <class T>
[[maybe_unused]] constexpr bool kIsHalf = tw::kIsNarrow<T> && sizeof(T) == 2;

// Converts the whole vectors, for the pairs of types that compilers vectorise poorly. It returns
// how many elements it has done.
template <class To, class From>
TADWISE_INLINE size_t convert_vectors([[maybe_unused]] To* out, [[maybe_unused]] const From* in,
                                      [[maybe_unused]] size_t count) {
  size_t done = 0;
#if TADWISE_HAS_HALF_CONVERSIONS
  if constexpr (tw::kSame<To, float> && kIsHalf<From>) {
    for (; done + kLanes<float> <= count; done += kLanes<float>)
      store(out + done, load_widened<float>(in + done));
  } else if constexpr (kIsHalf<To> && tw::kSame<From, float>) {
    for (; done + kLanes<int16_t> <= count; done += kLanes<int16_t>)
      store(out + done, narrow_pair<To>(load(in + done), load(in + done + kLanes<float>)));
  }
#endif
  if constexpr (std::is_integral_v<To> && std::is_integral_v<From> && sizeof(To) > sizeof(From) &&
                TADWISE_HAS_HIGHWAY) {
    for (; done + kLanes<To> <= count; done += kLanes<To>)
      store(out + done, convert_lanes<To>(load<From, kLanes<To>>(in + done)));
  }
#if TADWISE_HAS_HIGHWAY
  // Floats hold the limits of an integer of up to 16 bits exactly, so they can be clamped first.
  if constexpr (std::is_integral_v<To> && sizeof(To) < 4 && tw::kIsReal<From>) {
    for (; done + kLanes<From> <= count; done += kLanes<From>) {
      prefetch(in + done, kPrefetchBytes);
      const Vector<From> x = load(in + done);
      const Vector<From> clamped = at_most(at_least(x, tw::kLowest<To>), tw::kHighest<To>);
      // NOLINTNEXTLINE(misc-redundant-expression)
      const auto whole = convert_lanes<int32_t>(x == x ? clamped : 0);
      const hn::FixedTag<To, kLanes<From>> tag;
      hn::StoreU(hn::DemoteTo(tag, to_highway(whole)), tag, out + done);
    }
  }
#endif
  return done;
}

// Narrow floats and bools are structs, whose copies compilers do not vectorise. So the loop moves
// them as integers of the same size.
template <class To, class From>
[[gnu::noinline]] TADWISE_FLATTEN void convert_run(void* out, const void* in, size_t count) {
  using Source = tw::Either<std::is_class_v<From>, tw::BitsOf<From>, From>;
  using Target = tw::Either<std::is_class_v<To>, tw::BitsOf<To>, To>;
  const size_t done = convert_vectors(static_cast<To*>(out), static_cast<const From*>(in), count);
#pragma omp simd
  for (size_t i = done; i < count; ++i) {
    const To converted = tw::convert<To>(From{static_cast<const Source*>(in)[i]});
    if constexpr (std::is_class_v<To>) {
      static_cast<Target*>(out)[i] = converted.bits;
    } else {
      static_cast<Target*>(out)[i] = converted;
    }
  }
}

// Before AVX-512, x86 has no instruction that converts a vector of floats to 64-bit integers. But
// the floats mostly fit i32, for which it has one.
template <class From>
void truncate_to_i64(void* out, const void* in, size_t count) {
  const auto* values = static_cast<const From*>(in);
  tw::BitsOf<From> any_large = 0;
#pragma omp simd reduction(| : any_large)
  for (size_t i = 0; i < count; ++i) any_large |= __builtin_fabs(values[i]) < 0x1p31 ? 0 : 1;
  if (any_large != 0) return convert_run<tw::i64, From>(out, in, count);
#pragma omp simd
  for (size_t i = 0; i < count; ++i)
    static_cast<tw::i64*>(out)[i] = static_cast<tw::i32>(values[i]);
}

// Before AVX-512, x86 has no instruction that converts a vector of 64-bit integers to floats. But
// the integers mostly fit i32, for which it has one.
template <class To>
void convert_from_i64(void* out, const void* in, size_t count) {
  const auto* values = static_cast<const tw::u64*>(in);
  tw::u64 bits_used = 0;
#pragma omp simd reduction(| : bits_used)
  for (size_t i = 0; i < count; ++i) bits_used |= values[i] + (tw::u64{1} << 31);
  if (bits_used >> 32 != 0) return convert_run<To, tw::i64>(out, in, count);
#pragma omp simd
  for (size_t i = 0; i < count; ++i)
    static_cast<To*>(out)[i] = static_cast<To>(static_cast<tw::i32>(values[i]));
}

// This gives what tw::narrow does, in fewer instructions. Adding a power of two whose last place is
// the result's lets the hardware round, for normal and subnormal results alike. The sum's low bits
// are then the mantissa, with a leading 1 that carries into the exponent.
template <class Narrow>
void narrow_to_bytes(void* out, const void* in, size_t count) {
  constexpr int kDropped = 23 - Narrow::kMantissa;
  constexpr tw::i32 kSmallestNormal = (128 - Narrow::kBias) << 23;
  constexpr tw::i32 kInfinity = 0x7F800000;
  constexpr tw::i32 kLargest =
      (tw::i32{Narrow::kLargest} << kDropped) + kSmallestNormal - (1 << 23);
#pragma omp simd
  for (size_t i = 0; i < count; ++i) {
    const auto bits = tw::bit_cast<tw::i32>(static_cast<const float*>(in)[i]);
    const tw::i32 magnitude = bits & INT32_MAX;
    const tw::i32 clamped = min(magnitude, kLargest);
    const tw::i32 exponent = max(clamped & kInfinity, kSmallestNormal);
    const float sum =
        tw::bit_cast<float>(clamped) + tw::bit_cast<float>(exponent + (kDropped << 23));
    tw::i32 code = tw::bit_cast<tw::i32>(sum) + ((exponent - kSmallestNormal) >> kDropped);
    if (Narrow::kHasInfinity) code += magnitude == kInfinity ? 1 : 0;
    code |= magnitude > kInfinity ? tw::i32{Narrow::kNan} : 0;
    static_cast<tw::u8*>(out)[i] = static_cast<tw::u8>(code | ((bits >> 24) & 0x80));
  }
}

// Converts to f32 in such a way that narrowing the result rounds only once in all.
template <class From>
[[gnu::noinline]] void round_run_to_odd(void* out, const void* in, size_t count) {
  // Integers are mostly small enough for f32 to hold them exactly. The bias makes small negative
  // ones positive, so that one test of the high bits serves both signs.
  if constexpr (std::is_integral_v<From>) {
    using Bits = tw::BitsOf<From>;
    constexpr Bits kBias = tw::kIsSigned<From> ? 1 << 23 : 0;
    Bits bits_used = 0;
#pragma omp simd reduction(| : bits_used)
    for (size_t i = 0; i < count; ++i) {
      const From x = static_cast<const From*>(in)[i];
      bits_used |= static_cast<Bits>(x) + kBias;
      static_cast<float*>(out)[i] = static_cast<float>(static_cast<tw::i32>(x));
    }
    if (bits_used >> 24 == 0) return;
  }
#pragma omp simd
  for (size_t i = 0; i < count; ++i)
    static_cast<float*>(out)[i] = tw::round_to_odd(static_cast<const From*>(in)[i]);
}

// An f64 keeps only 12 bits of its mantissa, of which the last says whether any was dropped. That
// is two more than f16 has, and so few that f32 holds them even where it is subnormal. A finite
// value past f32's range may become infinite, so this does not suit an fp8, which saturates.
[[gnu::noinline]] void round_f64_for_halves(void* out, const void* in, size_t count) {
  constexpr tw::u64 kDropped = (tw::u64{1} << 40) - 1;
  size_t i = 0;
  for (; i + kLanes<double> <= count; i += kLanes<double>) {
    prefetch(static_cast<const double*>(in) + i, kPrefetchBytes);
    const auto bits = load(static_cast<const tw::u64*>(in) + i);
    const auto odd = (bits | ((bits & kDropped) + kDropped)) & ~kDropped;
    store(static_cast<float*>(out) + i, convert_lanes<float>(as_lanes_of<double>(odd)));
  }
  for (; i < count; ++i)
    static_cast<float*>(out)[i] = tw::round_to_odd(static_cast<const double*>(in)[i]);
}

// Converts to f32 by `first`, and from there by `second`, a piece at a time.
[[gnu::noinline]] void convert_through_f32(void* out, size_t out_size, const void* in,
                                           size_t in_size, size_t count, Conversion first,
                                           Conversion second) {
  constexpr size_t kPiece = 512;
  alignas(kCacheLineBytes) float floats[kPiece];
  for (size_t done = 0; done < count; done += kPiece) {
    const size_t length = min(count - done, kPiece);
    first(floats, static_cast<const std::byte*>(in) + done * in_size, length);
    second(static_cast<std::byte*>(out) + done * out_size, floats, length);
  }
}

template <class To, class From>
constexpr Conversion conversion() {
  if constexpr (tw::kSame<To, From> && !std::is_class_v<To>) {
    return convert_run<tw::BitsOf<To>, tw::BitsOf<To>>;
  } else if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
    // Integers wrap, so the only sign that matters is that of a source which is widened.
    using Source = tw::Either<(sizeof(To) > sizeof(From)), From, tw::BitsOf<From>>;
    return convert_run<tw::BitsOf<To>, Source>;
  } else if constexpr (tw::kIsNarrow<To> && sizeof(To) == 1 && tw::kSame<From, float>) {
    return narrow_to_bytes<To>;
  } else if constexpr (tw::kIsNarrow<To> && !tw::kSame<From, float>) {
    return [](void* out, const void* in, size_t count) {
      convert_through_f32(
          out, sizeof(To), in, sizeof(From), count,
          tw::kSame<From, double> && kIsHalf<To> ? round_f64_for_halves : round_run_to_odd<From>,
          conversion<To, float>());
    };
  } else if constexpr (tw::kIsNarrow<From> && !tw::kSame<To, float>) {
    return [](void* out, const void* in, size_t count) {
      convert_through_f32(out, sizeof(To), in, sizeof(From), count, convert_run<float, From>,
                          conversion<To, float>());
    };
  } else if constexpr (tw::kSame<To, tw::i64> && tw::kIsReal<From> && !TADWISE_HAS_AVX512) {
    return truncate_to_i64<From>;
  } else if constexpr (tw::kIsReal<To> && tw::kSame<From, tw::i64> && !TADWISE_HAS_AVX512) {
    return convert_from_i64<To>;
  } else {
    return convert_run<To, From>;
  }
}

}  // namespace

Conversion to_stored(DType type, DType dtype) {
  return with_value_type(type, [dtype]<class From>(From) {
    return with_stored_type(dtype, []<class To>(To) { return conversion<To, From>(); });
  });
}

Conversion to_values(DType dtype, DType type) {
  return with_stored_type(dtype, [type]<class From>(From) {
    return with_value_type(type, []<class To>(To) -> Conversion {
      // A load keeps floats as floats and the rest as integers, except that bytes may become f32,
      // and that a count of elements may become a float.
      if constexpr (tw::kIsReal<To> == (tw::kIsReal<From> || tw::kIsNarrow<From>) ||
                    (tw::kSame<From, tw::u8> && tw::kSame<To, tw::f32>) || tw::kSame<From, tw::i64>)
        return conversion<To, From>();
      return nullptr;
    });
  });
}

}  // namespace tadwise::cpu::TADWISE_ISA
