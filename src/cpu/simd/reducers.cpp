#include "cpu/simd/fold.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

template <class T>
constexpr DType kTypeOf = tw::kSame<T, tw::f32>   ? DType::f32
                          : tw::kSame<T, tw::f64> ? DType::f64
                          : tw::kSame<T, tw::u64> ? DType::u64
                          : sizeof(T) == 8        ? DType::i64
                                                  : DType::i32;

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

// Sums, products and norms.
template <class T, ReduceOp Op, class Stored = T>
struct Arithmetic {
  static constexpr bool kIsSigned = tw::kIsSigned<T> && Op != ReduceOp::asum;
  static constexpr bool kIsCommon = Op == ReduceOp::sum && tw::kIsReal<T>;
  static constexpr bool kIsIdempotent = false;
  using Value = Stored;
  using Total = tw::Either<tw::kIsReal<T>, double, tw::u64>;
  using Lane =
      tw::Either<tw::kIsReal<T> && Op != ReduceOp::prod && Op != ReduceOp::norm2, T, Total>;

  static constexpr Lane identity() { return Op == ReduceOp::prod ? 1 : 0; }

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
    return Op == ReduceOp::prod ? a * b : a + b;
  }

  TADWISE_INLINE static auto result(Total total, int64_t /*length*/) {
    if constexpr (Op == ReduceOp::norm2) {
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
      static_cast<T*>(results)[i] =
          static_cast<T>(static_cast<const double*>(states)[i] / static_cast<double>(length));
    }
  }
};

// Every extreme is the highest of integer keys that are in the wanted order, with NaN above all.
// With ZerosTie, which serves the search for a position, all NaNs tie too.
template <class T, bool Largest, bool OfMagnitudes, bool ZerosTie = false>
struct Extreme {
  static constexpr bool kIsCommon = kIsFloat<T> && !ZerosTie && (Largest || !OfMagnitudes);
  static constexpr bool kIsIdempotent = true;
  using Value = T;
  using Lane = tw::Either<kIsFloat<T>, SignedBits<T>, tw::Either<OfMagnitudes, tw::BitsOf<T>, T>>;
  using Total = Lane;
  using Bits = tw::BitsOf<T>;
  // So many NaNs have keys below an infinity's. Taking that off wraps them round to the top.
  static constexpr Bits kLowNans =
      kIsFloat<T> && !(Largest && OfMagnitudes) ? (Bits{1} << kMantissaOf<T>)-1 : 0;

  static constexpr Lane identity() { return tw::kLowest<Lane>; }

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

// A reducer whose State starts empty, and has `add_row`, `add`, `merge` and `result`.
template <class T, class State>
struct ByState {
  static constexpr bool kHasWhole = false;
  using Total = State;
  using Result = decltype(State{}.result(0));

  static void reset(void* states, int count) {
    for (int i = 0; i < count; ++i) static_cast<State*>(states)[i] = State{};
  }
  static void add_rows(void* states, const Block& x, int64_t position) {
    for (int64_t row = 0; row < x.rows; ++row) {
      static_cast<State*>(states)[row].add_row(static_cast<const T*>(x.data) + row * x.pitch,
                                               x.columns, position);
    }
  }
  static void add_columns(void* states, const Block& x, int64_t position) {
    for (int64_t row = 0; row < x.rows; ++row) {
      const T* values = static_cast<const T*>(x.data) + row * x.pitch;
      for (int column = 0; column < x.columns; ++column)
        static_cast<State*>(states)[column].add(values[column], position + row);
    }
  }
  static void merge(void* states, const void* later, int count) {
    for (int i = 0; i < count; ++i)
      static_cast<State*>(states)[i].merge(static_cast<const State*>(later)[i]);
  }
  static void finish(void* results, const void* states, int count, int64_t length) {
    for (int i = 0; i < count; ++i)
      static_cast<Result*>(results)[i] = static_cast<const State*>(states)[i].result(length);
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
  void merge(const Winner& later) {
    if (later.best > best) *this = later;
  }
  [[nodiscard]] tw::i64 result(int64_t /*length*/) const { return position; }
};

// Sums of distances from the first element, which is near enough to the mean that little cancels.
template <class T>
struct Variance {
  double origin = 0;
  double sum = 0;
  double squares = 0;
  double count = 0;

  void add_row(const T* x, int length, int64_t /*position*/) {
    constexpr int kWidth = kPackBytes / 8;
    if (count == 0) origin = x[0];
    Pack<double, kWidth> sums[2] = {};
    Pack<double, kWidth> sums_of_squares[2] = {};
    int i = 0;
    for (; i + 2 * kWidth <= length; i += 2 * kWidth) {
      for (int k = 0; k < 2; ++k) {
        const auto distances = converted<double>(load_pack<T, kWidth>(x + i + k * kWidth)) - origin;
        sums[k] += distances;
        sums_of_squares[k] += distances * distances;
      }
    }
    for (int k = 0; k < kWidth; ++k) {
      sum += sums[0][k] + sums[1][k];
      squares += sums_of_squares[0][k] + sums_of_squares[1][k];
    }
    for (count += i; i < length; ++i) add(x[i], 0);
  }
  void add(double x, int64_t /*position*/) {
    if (count++ == 0) origin = x;
    sum += x - origin;
    squares += (x - origin) * (x - origin);
  }
  void merge(const Variance& later) {
    const double gap = later.origin - origin;
    const double moved_sum = later.sum + later.count * gap;
    *this = {origin, sum + moved_sum, squares + later.squares + gap * (later.sum + moved_sum),
             count + later.count};
  }
  [[nodiscard]] double result(int64_t /*length*/) const {
    return tw::real::max((squares - sum * (sum / count)) / count, 0.0);
  }
};

// The sum of exp(x - peak), with the softmax's own loop along a row.
template <class T>
struct LogSumExp {
  double peak = -tw::real::largest<double>();
  double sum = 0;

  void add_row(const T* x, int count, int64_t /*position*/) {
    for (int first = 0; first < count; first += kStepElements) {
      const int length = count - first < kStepElements ? count - first : kStepElements;
      const Block piece{x + first, 1, length, length};
      const Upcoming next{reinterpret_cast<uintptr_t>(x + first + length), sizeof(T), 0};
      T piece_peak;
      T piece_sum;
      softmax_peaks(kTypeOf<T>)(&piece_peak, piece);
      softmax_rows(kTypeOf<T>, SoftmaxForm::log)
          .sum(nullptr, &piece_sum, piece, nullptr, &piece_peak, next);
      merge({piece_peak, piece_sum});
    }
  }
  void add(double x, int64_t /*position*/) { merge({x, 1}); }
  void merge(const LogSumExp& later) {
    const double both = tw::real::max(peak, later.peak);
    const double shrunk = __builtin_exp(-__builtin_fabs(peak - later.peak));
    *this = {both, peak < later.peak ? sum * shrunk + later.sum : sum + later.sum * shrunk};
  }
  [[nodiscard]] double result(int64_t /*length*/) const {
    return peak == tw::real::infinity<double>() ? peak : peak + __builtin_log(sum);
  }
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
                              whole_of<Loops>()};

template <class T>
const Reducer* extreme_of(ReduceOp op) {
  if (op == ReduceOp::max) return &kReducer<Fold<Extreme<T, true, false>>>;
  return op == ReduceOp::min ? &kReducer<Fold<Extreme<T, false, false>>> : nullptr;
}

template <class Half>
const Reducer* reducer_of_halves(ReduceOp op) {
  if (op == ReduceOp::sum) return &kReducer<Fold<Arithmetic<tw::f32, ReduceOp::sum, Half>>>;
  if (op == ReduceOp::mean) return &kReducer<Mean<tw::f32, Half>>;
  return op == ReduceOp::amax ? &kReducer<Fold<Extreme<Half, true, true>>> : extreme_of<Half>(op);
}

template <class T>
const Reducer* reducer_of(ReduceOp op) {
  if constexpr (tw::kIsReal<T>) {
    if (op == ReduceOp::mean) return &kReducer<Mean<T>>;
    if (op == ReduceOp::norm2) return &kReducer<Fold<Arithmetic<T, ReduceOp::norm2>>>;
    if (op == ReduceOp::variance) return &kReducer<ByState<T, Variance<T>>>;
    if (op == ReduceOp::logsumexp) return &kReducer<ByState<T, LogSumExp<T>>>;
  }
  if (op == ReduceOp::sum) return &kReducer<Fold<Arithmetic<T, ReduceOp::sum>>>;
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
