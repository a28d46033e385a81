// The table of reducers, and the rules of those whose state is one number.
#include "cpu/simd/fold.h"
#include "cpu/simd/reducer_states.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

template <class T>
using SignedBits = std::make_signed_t<tw::BitsOf<T>>;

template <class T>
constexpr bool kIsFloat = tw::kIsReal<T> || tw::kIsNarrow<T>;

template <class T>
constexpr int kMantissaOf = tw::kSame<T, tw::f64>   ? 52
                            : tw::kSame<T, tw::f32> ? 23
                            : tw::kSame<T, tw::f16> ? 10
                                                    : 7;

// As unsigned bits, which hold that of the lowest integer too.
template <class T, class Values>
TADWISE_INLINE auto magnitudes(Values values) {
  const auto bits = reinterpreted<tw::BitsOf<T>>(values);
  if constexpr (kIsFloat<T>) {
    return bits & static_cast<tw::BitsOf<T>>(tw::kHighest<SignedBits<T>>);
  } else if constexpr (tw::kIsSigned<T>) {
    return values < 0 ? -bits : bits;
  } else {
    return bits;
  }
}

// Sums, products and norms. Sums of f32 are taken in batches of f32 lanes, which go into a double.
// Those of f64 go into a compensated sum.
template <class T, ReduceOp Op, class Stored = T>
struct Arithmetic {
  static constexpr bool kIsSigned = tw::kIsSigned<T> && Op != ReduceOp::asum;
  static constexpr bool kIsCommon = Op == ReduceOp::sum && tw::kIsReal<T>;
  static constexpr bool kIsIdempotent = false;
  using Value = Stored;
  using Wide = tw::Either<tw::kIsReal<T>, double, tw::u64>;
  using Lane = tw::Either<tw::kIsReal<T> && Op != ReduceOp::prod && Op != ReduceOp::norm2, T, Wide>;
  using Total =
      tw::Either<tw::kSame<T, double> && Op != ReduceOp::prod,
                 tw::Either<Op == ReduceOp::norm2, tw::ScaledNorm, tw::CompensatedSum>, Wide>;
  // A sum of magnitudes that overflows on the way is out of range at the end too.
  static constexpr bool kMayOverflow = tw::kSame<T, float> && Op == ReduceOp::sum;

  static constexpr Lane identity() { return Op == ReduceOp::prod ? 1 : 0; }

  TADWISE_INLINE static Total total_of(Lane lane) {
    if constexpr (tw::kSame<Total, tw::ScaledNorm>) {
      return {{lane, 0}, 1};
    } else {
      return Total{lane};
    }
  }

  TADWISE_INLINE static Total with_lane(Total total, Lane lane) {
    if constexpr (tw::kSame<Total, tw::ScaledNorm>) {
      total.squares = total.squares.merged({lane, 0});  // only the fallback changes the scale
      return total;
    } else {
      return combine(total, total_of(lane));
    }
  }

  template <int Count>
  TADWISE_INLINE static auto lifted(const Stored* from) {
    const auto values = load_widened<T, Count>(from);
    if constexpr (Op == ReduceOp::asum) {
      return converted<Lane>(
          reinterpreted<tw::Either<tw::kIsReal<T>, T, tw::BitsOf<T>>>(magnitudes<T>(values)));
    } else if constexpr (Op == ReduceOp::norm2) {
      return converted<Lane>(values) * converted<Lane>(values);
    } else {
      return converted<Lane>(values);
    }
  }

  template <class U>
  TADWISE_INLINE static U combine(U a, U b) {
    if constexpr (std::is_class_v<U>) {
      return a.merged(b);
    } else {
      return Op == ReduceOp::prod ? a * b : a + b;
    }
  }

  TADWISE_INLINE static auto result(Total total, int64_t /*length*/) {
    if constexpr (std::is_class_v<Total>) {
      return total.result();
    } else if constexpr (Op == ReduceOp::norm2) {
      return __builtin_sqrt(total);
    } else {
      return static_cast<tw::Either<kIsSigned, tw::i64, Lane>>(total);
    }
  }
};

template <class T, class Stored = T>
struct Mean : Fold<Arithmetic<T, ReduceOp::sum, Stored>> {
  static constexpr bool kHasWhole = false;

  static void finish(void* results, const void* states, int count, int64_t length) {
    for (int i = 0; i < count; ++i) {
      double sum = 0;
      if constexpr (tw::kSame<T, double>) {
        sum = static_cast<const tw::CompensatedSum*>(states)[i].result();
      } else {
        sum = static_cast<const double*>(states)[i];
      }
      static_cast<T*>(results)[i] = static_cast<T>(sum / static_cast<double>(length));
    }
  }
};

// Every extreme is the highest of integer keys that are in the wanted order, with NaN above all.
// With ZerosTie, which serves the search for a position, all NaNs tie too.
template <class T, bool Largest, bool OfMagnitudes, bool ZerosTie = false>
struct Extreme {
  static constexpr bool kIsCommon = kIsFloat<T> && !ZerosTie && (Largest || !OfMagnitudes);
  static constexpr bool kIsIdempotent = true;
  static constexpr bool kMayOverflow = false;
  using Value = T;
  using Lane = tw::Either<kIsFloat<T>, SignedBits<T>, tw::Either<OfMagnitudes, tw::BitsOf<T>, T>>;
  using Total = Lane;
  using Bits = tw::BitsOf<T>;
  // So many NaNs have keys below an infinity's. Taking that off wraps them round to the top.
  static constexpr Bits kLowNans =
      kIsFloat<T> && !(Largest && OfMagnitudes) ? (Bits{1} << kMantissaOf<T>)-1 : 0;

  static constexpr Lane identity() { return tw::kLowest<Lane>; }
  TADWISE_INLINE static Total total_of(Lane lane) { return lane; }
  TADWISE_INLINE static Total with_lane(Total total, Lane lane) { return combine(total, lane); }

  // Its own inverse: it reverses the order of the negative floats' bits.
  template <class Keys>
  TADWISE_INLINE static Keys ordered(Keys bits) {
    return kIsFloat<T> && !OfMagnitudes
               ? static_cast<Keys>(bits < 0 ? bits ^ tw::kHighest<Lane> : bits)
               : bits;
  }

  template <int Count>
  TADWISE_INLINE static auto lifted(const T* from) {
    using Element = tw::Either<tw::kIsNarrow<T>, Lane, T>;
    return keys_of(load_pack<Element, Count>(reinterpret_cast<const Element*>(from)));
  }

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // Making keys costs more than comparing floats. The instruction orders the zeros, but drops NaNs.
  template <int Count>
  requires(tw::kSame<T, float>&& Count == 16 && !OfMagnitudes && !ZerosTie) TADWISE_INLINE
      static auto lifted_four(const T* from) {
    constexpr int kChoice = Largest ? 5 : 4;
    __m512 x[4];
    for (int k = 0; k < 4; ++k) x[k] = _mm512_loadu_ps(from + k * Count);
    const __mmask16 are_numbers =
        _mm512_mask_cmp_ps_mask(_mm512_cmp_ps_mask(x[0], x[1], _CMP_ORD_Q), x[2], x[3], _CMP_ORD_Q);
    return keys_of(Pack<T, Count>(_mm512_mask_range_ps(
        _mm512_set1_ps(__builtin_nanf("")), are_numbers, _mm512_range_ps(x[0], x[1], kChoice),
        _mm512_range_ps(x[2], x[3], kChoice), kChoice)));
  }
#endif

  template <class Values>
  TADWISE_INLINE static auto keys_of(Values values) {
    if constexpr (ZerosTie && tw::kIsReal<T>) values += T{0};
    auto keys = ordered(reinterpreted<Lane>(values));
    if constexpr (OfMagnitudes) keys = reinterpreted<Lane>(magnitudes<T>(values));
    if constexpr (!Largest) keys = ~keys;
    keys = reinterpreted<Lane>(reinterpreted<Bits>(keys) - kLowNans);
    // NOLINTNEXTLINE(misc-redundant-expression)
    if constexpr (ZerosTie && tw::kIsReal<T>) keys = values != values ? tw::kHighest<Lane> : keys;
    return keys;
  }

  template <class U>
  TADWISE_INLINE static U combine(U a, U b) {
    return a > b ? a : b;
  }

  TADWISE_INLINE static auto result(Total key, int64_t /*length*/) {
    key = static_cast<Lane>(static_cast<Bits>(key) + kLowNans);
    const Lane bits = ordered(static_cast<Lane>(Largest ? key : ~key));
    if constexpr (kIsFloat<T>) {
      return tw::convert<tw::Either<tw::kIsReal<T>, T, tw::f32>>(tw::bit_cast<T>(bits));
    } else {
      return static_cast<tw::Either<OfMagnitudes, tw::u64, tw::Either<sizeof(T) == 1, tw::i32, T>>>(
          bits);
    }
  }
};

// If nothing beats the lowest key, the first element is the winner.
template <class T, bool Largest>
struct Winner {
  using Rule = Extreme<T, Largest, false, true>;
  using Key = typename Rule::Lane;
  Key best = Rule::identity();
  int64_t position = 0;

  TADWISE_INLINE static Key key_of(T x) { return ShortRows<Rule>::of_one(&x); }

  void add_row(const T* x, int count, int64_t first) {
    const Key key = Fold<Rule>::of_row(Rule::identity(), x, count);
    if (key <= best) return;
    int index = 0;
    for (int piece = 32 * kChunk; piece >= kChunk; piece /= 32) {
      while (index + piece < count && Fold<Rule>::of_row(Rule::identity(), x + index, piece) != key)
        index += piece;
    }
    while (index + 1 < count && key_of(x[index]) != key) ++index;
    *this = {key, first + index};
  }
  void add(T x, int64_t at) { merge({key_of(x), at}); }
  void end_batch() {}
  void merge(const Winner& later) {
    if (later.best > best) *this = later;
  }
  [[nodiscard]] tw::i64 result(int64_t /*length*/) const { return position; }
};

template <class Loops>
constexpr decltype(Reducer::whole) whole_of() {
  if constexpr (Loops::kHasWhole) return Loops::whole;
  return nullptr;
}

template <class Loops>
constexpr Reducer kReducer = {sizeof(typename Loops::Total),
                              kTypeOf<typename Loops::Result>,
                              Loops::reset,
                              Loops::add_rows,
                              Loops::add_columns,
                              Loops::merge,
                              Loops::finish,
                              whole_of<Loops>(),
                              nullptr,
                              nullptr};

template <class Loops, class Fallback>
constexpr Reducer with_fallback() {
  static_assert(sizeof(Fallback) == sizeof(typename Loops::Total));
  Reducer reducer = kReducer<Loops>;
  reducer.is_out_of_range = Fallback::is_needed;
  reducer.fallback = &kReducer<ByState<typename Loops::Value, Fallback>>;
  return reducer;
}

// `Fallback` is a state of reducer_states.h that is laid out as the Total of `Loops` is.
template <class Loops, class Fallback>
constexpr Reducer kCheckedReducer = with_fallback<Loops, Fallback>();

// The sum or the mean of floats of type T, which are stored as `Stored`.
template <class T, class Stored>
const Reducer* sum_of_floats(ReduceOp op) {
  using Sum = Fold<Arithmetic<T, ReduceOp::sum, Stored>>;
  // There is nothing wider than f64 to fall back on, and no batch of f16 can overflow an f32.
  if constexpr (tw::kSame<T, double> || tw::kSame<Stored, tw::f16>) {
    return op == ReduceOp::sum ? &kReducer<Sum> : &kReducer<Mean<T, Stored>>;
  } else {
    return op == ReduceOp::sum ? &kCheckedReducer<Sum, WideSum<Stored>>
                               : &kCheckedReducer<Mean<T, Stored>, WideSum<Stored>>;
  }
}

template <class T>
const Reducer* norm_of() {
  using Norm = Fold<Arithmetic<T, ReduceOp::norm2>>;
  if constexpr (tw::kSame<T, double>) {
    return &kCheckedReducer<Norm, NormOfAnyRange>;
  } else {
    return &kReducer<Norm>;
  }
}

template <class T>
const Reducer* extreme_of(ReduceOp op) {
  if (op == ReduceOp::max) return &kReducer<Fold<Extreme<T, true, false>>>;
  return op == ReduceOp::min ? &kReducer<Fold<Extreme<T, false, false>>> : nullptr;
}

template <class Half>
const Reducer* reducer_of_halves(ReduceOp op) {
  if (op == ReduceOp::sum || op == ReduceOp::mean) return sum_of_floats<tw::f32, Half>(op);
  return op == ReduceOp::amax ? &kReducer<Fold<Extreme<Half, true, true>>> : extreme_of<Half>(op);
}

template <class T>
const Reducer* reducer_of(ReduceOp op) {
  if constexpr (tw::kIsReal<T>) {
    if (op == ReduceOp::sum || op == ReduceOp::mean) return sum_of_floats<T, T>(op);
    if (op == ReduceOp::norm2) return norm_of<T>();
    if (op == ReduceOp::variance) return &kReducer<VarianceLoops<T>>;
    if (op == ReduceOp::logsumexp) return &kReducer<ByState<T, LogSumExp<T>>>;
  } else {
    if (op == ReduceOp::sum) return &kReducer<Fold<Arithmetic<T, ReduceOp::sum>>>;
  }
  if (op == ReduceOp::asum) return &kReducer<Fold<Arithmetic<T, ReduceOp::asum>>>;
  if (op == ReduceOp::prod) return &kReducer<Fold<Arithmetic<T, ReduceOp::prod>>>;
  if (op == ReduceOp::amax) return &kReducer<Fold<Extreme<T, true, true>>>;
  if (op == ReduceOp::amin) return &kReducer<Fold<Extreme<T, false, true>>>;
  if (op == ReduceOp::argmax) return &kReducer<ByState<T, Winner<T, true>>>;
  if (op == ReduceOp::argmin) return &kReducer<ByState<T, Winner<T, false>>>;
  return extreme_of<T>(op);
}

}  // namespace

const Reducer* reducer(ReduceOp op, DType type) {
  if (type == DType::i8) return extreme_of<tw::i8>(op);
  if (type == DType::u8) return extreme_of<tw::u8>(op);
  if (type == DType::f16) return reducer_of_halves<tw::f16>(op);
  if (type == DType::bf16) return reducer_of_halves<tw::bf16>(op);
  if (size_of(type) < 4 || type == DType::u32) return nullptr;
  return with_value_type(type, [op]<class T>(T) { return reducer_of<T>(op); });
}

}  // namespace tadwise::cpu::TADWISE_ISA
