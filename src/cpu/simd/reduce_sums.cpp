// Sums, means, norms and products, as folds. A batch of elements goes into a vector's lanes, and
// the lanes then go into a total that rounds far less:
//
//   reduction                       lane   total
//   sum, mean, asum of f32 or less  f32    f64
//   sum, mean, asum of f64          f64    a compensated sum
//   norm of f16 or bf16             f32    f64
//   norm of f32                     f64    f64
//   norm of f64                     f64    a compensated sum, with a scale
//   product of floats               f64    f64
//   sum of 8-bit or 16-bit integers i32    u64
//   any other of integers           u64    u64, which wraps
//
// An f32 lane can overflow although the sum is in range, and the square of a bf16 or an f64 can
// overflow or underflow although the norm is in range. Those reducers have a slower fallback.
#include "cpu/simd/fold.h"
#include "cpu/simd/narrow_floats.h"
#include "cpu/simd/reducers.h"
#include "cpu/simd/state_reducer.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

// What is taken of each element.
enum class Term : uint8_t { itself, magnitude, square };

template <class T, class LaneMonoid, Term Which = Term::itself>
struct TermReader {
  using Element = T;
  using Monoid = LaneMonoid;
  using Lane = typename Monoid::Lane;
  static constexpr bool kIsPlain = tw::kSame<T, Lane> && Which == Term::itself;

  TADWISE_INLINE static Vector<Lane> load(const T* from) {
    if constexpr (tw::kIsNarrow<T>) {
      const Vector<Lane> lanes = load_widened<Lane>(from);
      return Which == Term::square ? lanes * lanes : lanes;
    } else {
      const auto values = TADWISE_ISA::load<T, kLanes<Lane>>(from);
      if constexpr (Which == Term::magnitude && tw::kIsReal<T>) {
        return abs(values);
      } else if constexpr (Which == Term::magnitude) {
        // Only unsigned lanes hold the magnitude of the lowest integer.
        const auto bits = as_lanes_of<tw::BitsOf<T>>(values);
        return convert_lanes<Lane>(values < 0 ? -bits : bits);
      } else {
        const Vector<Lane> lanes = convert_lanes<Lane>(values);
        return Which == Term::square ? lanes * lanes : lanes;
      }
    }
  }
};

struct CompensatedTotals {
  using Monoid = Add<double>;
  using Total = tw::CompensatedSum;

  TADWISE_INLINE static Total start() { return {}; }
  TADWISE_INLINE static void add(Total& total, double lane) { total = total.merged({lane, 0}); }
  TADWISE_INLINE static void merge(Total& total, Total later) { total = total.merged(later); }
};

// The scale stays 1, unless the fallback has made the total.
struct NormTotals {
  using Monoid = Add<double>;
  using Total = tw::ScaledNorm;

  TADWISE_INLINE static Total start() { return {{}, 1}; }
  TADWISE_INLINE static void add(Total& total, double lane) {
    CompensatedTotals::add(total.squares, lane);
  }
  TADWISE_INLINE static void merge(Total& total, Total later) { total = total.merged(later); }
};

// For sums that are computed in the float type T.
template <class T>
using SumTotals =
    tw::Either<tw::kSame<T, float>, PlainTotals<Add<float>, double>, CompensatedTotals>;

template <class Result, class Total>
TADWISE_INLINE Result total_as(Total total, int64_t /*length*/) {
  if constexpr (std::is_class_v<Total>) {
    return total.result();
  } else {
    return static_cast<Result>(total);
  }
}

template <class Result, class Total>
TADWISE_INLINE Result mean_as(Total total, int64_t length) {
  return static_cast<Result>(total_as<double>(total, length) / static_cast<double>(length));
}

TADWISE_INLINE double root_of(double total, int64_t /*length*/) { return __builtin_sqrt(total); }

// A lane that has taken all of its elements is the sum itself.
template <class Lane>
bool copy_finished_lanes(void* __restrict results, const void* __restrict lanes, int count) {
  int overflows = 0;
  for (int i = 0; i < count; ++i) {
    const Lane lane = static_cast<const Lane*>(lanes)[i];
    static_cast<Lane*>(results)[i] = lane;
    if constexpr (tw::kSame<Lane, float>) overflows |= tw::real::isfinite(lane) ? 0 : 1;
  }
  return overflows == 0;
}

// The fallback of a sum of f32 or bf16, or of their squares. It adds in f64, which cannot overflow.
template <class Element, Term Which = Term::itself>
struct WideSum {
  double total = 0;

  TADWISE_INLINE static double term(Element x) {
    const auto wide = tw::convert<double>(x);
    return Which == Term::square ? wide * wide : wide;
  }
  void add_row(const Element* x, int count, int64_t /*position*/) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; ++i) sum += term(x[i]);
    total += sum;
  }
  void add(Element x, int64_t /*position*/) { total += term(x); }
  void end_batch() {}
  void merge(const WideSum& later) { total += later.total; }
  [[nodiscard]] double result(int64_t /*length*/) const { return total; }
};

template <class T>
bool are_finite(const void* values, int count) {
  int overflows = 0;
  for (int i = 0; i < count; ++i)
    overflows |= tw::real::isfinite(static_cast<const T*>(values)[i]) ? 0 : 1;
  return overflows == 0;
}

bool has_overflowed_sum(const void* totals, int count) {
  return !are_finite<double>(totals, count);
}

// Above this limit, no square that counts has underflowed in an f32 lane.
bool has_squares_out_of_range(const void* totals, int count) {
  int64_t any = 0;
  for (int i = 0; i < count; ++i) {
    const double squares = static_cast<const double*>(totals)[i];
    any |= (squares < 0x1p-80 ? 1 : 0) | (squares > tw::real::largest<double>() ? 1 : 0);
  }
  return any != 0;
}

// Inside these limits, no square that counts has underflowed, and merging cannot overflow.
bool has_norm_out_of_range(const void* totals, int count) {
  for (int i = 0; i < count; ++i) {
    const double squares = static_cast<const tw::ScaledNorm*>(totals)[i].squares.total;
    if (squares < 0x1p-900 || squares > 0x1p1000) return true;
  }
  return false;
}

// The sum or the mean of elements that are computed as the float type T.
template <class T, class Element, bool IsMean>
constexpr Reducer kFloatSum = [] {
  using Total = typename SumTotals<T>::Total;
  constexpr auto kResultOf = IsMean ? mean_as<T, Total> : total_as<T, Total>;
  Reducer reducer = fold_reducer<TermReader<Element, Add<T>>, SumTotals<T>, kResultOf>();
  if (!IsMean) reducer.finish_lanes = copy_finished_lanes<T>;
  if (!IsMean && tw::kSame<T, float>)
    reducer.finish_wide = finish_totals<Total, total_as<double, Total>>;
  // There is nothing wider than f64 to fall back on, and no batch of f16 can overflow an f32.
  if constexpr (tw::kSame<Element, float> || tw::kSame<Element, tw::bf16>) {
    reducer.is_out_of_range = has_overflowed_sum;
    reducer.are_lanes_in_range = are_finite<float>;
    reducer.fallback = &kStateReducer<Element, WideSum<Element>>;
  }
  return reducer;
}();

// It needs no fallback: a sum of magnitudes that overflows on the way is out of range at the end.
template <class T>
constexpr Reducer kFloatMagnitudeSum =
    fold_reducer<TermReader<T, Add<T>, Term::magnitude>, SumTotals<T>,
                 total_as<T, typename SumTotals<T>::Total>>();

template <class T>
constexpr Reducer kNorm = [] {
  using Squares = TermReader<T, Add<double>, Term::square>;
  if constexpr (tw::kSame<T, float>) {
    return fold_reducer<Squares, PlainTotals<Add<double>>, root_of>();
  } else {
    Reducer reducer = fold_reducer<Squares, NormTotals, total_as<double, tw::ScaledNorm>>();
    reducer.is_out_of_range = has_norm_out_of_range;
    reducer.fallback = &kStateReducer<double, AccumulatorState<tw::ScaledNorm>>;
    return reducer;
  }
}();

// The square of every f16 is a normal f32.
template <class Half>
constexpr Reducer kNormOfHalves = [] {
  Reducer reducer =
      fold_reducer<TermReader<Half, Add<float>, Term::square>, SumTotals<float>, root_of>();
  if constexpr (tw::kSame<Half, tw::bf16>) {
    reducer.is_out_of_range = has_squares_out_of_range;
    reducer.fallback = &kStateReducer<Half, WideSum<Half, Term::square>>;
  }
  return reducer;
}();

template <class T>
constexpr Reducer kFloatProduct = fold_reducer<
    TermReader<T, Multiply<double>>, PlainTotals<Multiply<double>>, total_as<double, double>>();

// Integer arithmetic wraps, so only the result's type tells i64 from u64.
template <class T, class Monoid, Term Which = Term::itself>
constexpr Reducer kIntegerFold = [] {
  using Element = tw::Either<sizeof(T) == 8 && Which == Term::itself, tw::u64, T>;
  Reducer reducer = fold_reducer<TermReader<Element, Monoid, Which>, PlainTotals<Monoid>,
                                 total_as<tw::u64, tw::u64>>();
  if (tw::kIsSigned<T> && Which == Term::itself) reducer.result_type = DType::i64;
  reducer.finish_lanes = copy_finished_lanes<tw::u64>;
  return reducer;
}();

struct NarrowIntegerTotals {
  using Monoid = Add<tw::i32>;
  using Total = tw::i64;

  TADWISE_INLINE static Total start() { return 0; }
  TADWISE_INLINE static void add(Total& total, tw::i64 lane) {
    total = tw::integer::add(total, lane);
  }
  TADWISE_INLINE static void merge(Total& total, Total later) { add(total, later); }
};

// A lane, or all the lanes of a vector, take fewer than 2^15 elements, and so cannot overflow.
template <class T>
constexpr Reducer kNarrowIntegerSum =
    fold_reducer<TermReader<T, Add<tw::i32>>, NarrowIntegerTotals, total_as<tw::i64, tw::i64>>();

template <class T, class Element>
const Reducer* sum_or_mean(ReduceOp op) {
  if (op == ReduceOp::sum) return &kFloatSum<T, Element, false>;
  return op == ReduceOp::mean ? &kFloatSum<T, Element, true> : nullptr;
}

template <class T>
const Reducer* of_floats(ReduceOp op) {
  if (op == ReduceOp::asum) return &kFloatMagnitudeSum<T>;
  if (op == ReduceOp::norm2) return &kNorm<T>;
  return op == ReduceOp::prod ? &kFloatProduct<T> : sum_or_mean<T, T>(op);
}

template <class Half>
const Reducer* of_halves(ReduceOp op) {
  return op == ReduceOp::norm2 ? &kNormOfHalves<Half> : sum_or_mean<float, Half>(op);
}

template <class T>
const Reducer* of_integers(ReduceOp op) {
  constexpr Term kMagnitude = tw::kIsSigned<T> ? Term::magnitude : Term::itself;
  if (op == ReduceOp::sum) return &kIntegerFold<T, Add<tw::u64>>;
  if (op == ReduceOp::asum) return &kIntegerFold<T, Add<tw::u64>, kMagnitude>;
  return op == ReduceOp::prod ? &kIntegerFold<T, Multiply<tw::u64>> : nullptr;
}

}  // namespace

const Reducer* arithmetic_reducer(ReduceOp op, DType type) {
  switch (type) {
    case DType::f16: return of_halves<tw::f16>(op);
    case DType::bf16: return of_halves<tw::bf16>(op);
    case DType::i8: return op == ReduceOp::sum ? &kNarrowIntegerSum<tw::i8> : nullptr;
    case DType::u8: return op == ReduceOp::sum ? &kNarrowIntegerSum<tw::u8> : nullptr;
    case DType::i16: return op == ReduceOp::sum ? &kNarrowIntegerSum<tw::i16> : nullptr;
    case DType::f32: return of_floats<float>(op);
    case DType::f64: return of_floats<double>(op);
    case DType::i32: return of_integers<tw::i32>(op);
    case DType::i64: return of_integers<tw::i64>(op);
    case DType::u64: return of_integers<tw::u64>(op);
    default: return nullptr;
  }
}

}  // namespace tadwise::cpu::TADWISE_ISA
