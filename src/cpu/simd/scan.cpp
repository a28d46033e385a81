// Inclusive scans. A running prefix is carried in a wide type: f64 for sums and products of
// floats, and 64 bits for those of integers. A prefix is narrowed to the elements' type only as it
// is stored.
//
// Along a row, a vector is scanned as Sklansky's adder does it: in groups of 2, 4, ... lanes, the
// upper half takes in the last lane of the lower. Only the carry waits for the vectors before. For
// a sum:
//
//   elements      a   b     c       d
//   groups of 2   a   a+b   c       c+d
//   groups of 4   a   a+b   a+b+c   a+b+c+d
//
// A sum of f32 along a row does each batch in f32, which has twice the lanes, unless the batch has
// elements so large that this could overflow.
//
// Down columns, each column has a lane. A sum of f64 has no wider type, so its carry holds only a
// batch, which then goes into a total by Kahan's summation.
#include "core/accumulators.h"
#include "cpu/simd/monoids.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

// Adding to -0 changes nothing, so a prefix of one element is that element.
template <class T>
struct SignedZeroAdd : Add<T> {
  TADWISE_INLINE static T identity() { return -T{0}; }
};

// The language's max or min, which passes a NaN on.
template <class T, bool Largest>
struct Extreme {
  using Lane = T;

  TADWISE_INLINE static T identity() {
    if constexpr (tw::kIsReal<T>) {
      return Largest ? -tw::real::infinity<T>() : tw::real::infinity<T>();
    } else {
      return Largest ? tw::kLowest<T> : tw::kHighest<T>;
    }
  }
  TADWISE_INLINE static Vector<T> combine(Vector<T> a, Vector<T> b) {
    if constexpr (tw::kIsReal<T>) return extreme<Largest>(a, b);
    return Largest ? max(a, b) : min(a, b);
  }
};

// Each lane gets the lane at `Source::of(lane)`, or the identity if that is negative.
template <class Monoid, class Source, class V, size_t... Index>
TADWISE_INLINE V take_lanes(V x, std::index_sequence<Index...> /*lanes*/) {
  return __builtin_shufflevector(
      x, splat(Monoid::identity()),
      (Source::of(Index) < 0 ? sizeof...(Index) + Index : Source::of(Index))...);
}

template <int Width>
struct LastOfLowerHalf {
  static constexpr int of(int lane) {
    return lane % Width < Width / 2 ? -1 : lane / Width * Width + Width / 2 - 1;
  }
};

template <int Count>
struct LastLane {
  static constexpr int of(int /*lane*/) { return Count - 1; }
};

template <class Monoid, int Width = 2, class V>
TADWISE_INLINE V scan_lanes(V x) {
  if constexpr (Width > kLanesOf<V>) {
    return x;
  } else {
    const V earlier =
        take_lanes<Monoid, LastOfLowerHalf<Width>>(x, std::make_index_sequence<kLanesOf<V>>());
    return scan_lanes<Monoid, 2 * Width>(Monoid::combine(earlier, x));
  }
}

// Gives the prefixes of a vector that follows the elements in `carry`, and adds the whole vector to
// `carry`, which has the same value in every lane.
template <class Monoid, class V>
TADWISE_INLINE V scan_vector(V x, V& carry) {
  const V scanned = scan_lanes<Monoid>(x);
  const V prefixes = Monoid::combine(carry, scanned);
  carry = Monoid::combine(carry, take_lanes<Monoid, LastLane<kLanesOf<V>>>(
                                     scanned, std::make_index_sequence<kLanesOf<V>>()));
  return prefixes;
}

// Scans whole vectors of f32, and adds their sum to `carry`. If they may have overflowed, it leaves
// the carry as it was, and returns false.
TADWISE_INLINE bool scan_in_f32(float* to, const float* from, int count, Vector<double>& carry) {
  const auto earlier = static_cast<float>(carry[0]);
  Vector<float> batch = splat(-0.0F);
  Vector<float> largest = abs(splat(earlier));
  for (int i = 0; i < count; i += kLanes<float>) {
    const Vector<float> x = load(from + i);
    largest = max(abs(x), largest);
    store(to + i, scan_vector<SignedZeroAdd<float>>(x, batch) + earlier);
  }
  if (any_true(largest > 0x1p110F)) return false;
  carry += static_cast<double>(batch[0]);
  return true;
}

template <class T, class Monoid>
struct Scan {
  using Lane = typename Monoid::Lane;
  using V = Vector<Lane>;
  static constexpr int kStep = kLanes<Lane>;
  static constexpr bool kIsFloatSum = tw::kSame<Monoid, SignedZeroAdd<double>>;
  static constexpr bool kIsCompensated = tw::kSame<T, double> && kIsFloatSum;

  // The states are an array of `count` carries, padded to whole chunks. For a compensated sum, an
  // array of as many totals follows it.
  TADWISE_INLINE static Lane* totals_of(void* states, int count) {
    return static_cast<Lane*>(states) + (count + kChunk - 1) / kChunk * kChunk;
  }

  static void start(void* states, const void* earlier, int count) {
    Lane* carries = static_cast<Lane*>(states);
    Lane* totals = totals_of(states, count);
    const int64_t filled = (totals - carries) * (kIsCompensated ? 2 : 1);
    for (int64_t i = 0; i < filled; i += kStep) store(carries + i, splat(Monoid::identity()));
    if (earlier != nullptr)
      std::memcpy(kIsCompensated ? totals : carries, earlier, count * sizeof(Lane));
  }

  TADWISE_INLINE static V widened(const T* from) {
    return convert_lanes<Lane>(load<T, kStep>(from));
  }

  TADWISE_INLINE static void put(T* to, V prefixes, V total) {
    store(to, convert_lanes<T>(kIsCompensated ? total + prefixes : prefixes));
  }

  // A row's last vector may run on into the next row of `prefixes`, which then overwrites it.
  static void along_rows(void* prefixes, void* states, const Block& block) {
    constexpr int kBatch = kIsFloatSum ? tw::kBatchLength * kLanes<T> : INT32_MAX / 2;
    const Block x = block;
    Lane* carries = static_cast<Lane*>(states);
    Lane* totals = kIsCompensated ? totals_of(states, x.rows) : carries;
    for (int64_t row = 0; row < x.rows; ++row) {
      const T* from = static_cast<const T*>(x.data) + row * x.pitch;
      T* to = static_cast<T*>(prefixes) + row * x.columns;
      V carry = splat(carries[row]);
      V total = splat(totals[row]);
      for (int i = 0; i < x.columns;) {
        const int end = min(x.columns, i + kBatch);
        if constexpr (kIsFloatSum && !kIsCompensated) {
          const int whole = (end - i) / kLanes<T> * kLanes<T>;
          if (whole > 0 && scan_in_f32(to + i, from + i, whole, carry)) i += whole;
        }
        for (; i < end; i += kStep)
          put(to + i, scan_vector<Monoid>(widened(from + i), carry), total);
        if constexpr (kIsCompensated) end_batch(total, carry);
      }
      totals[row] = total[0];
      carries[row] = carry[0];
    }
  }

  // The last vector of columns may run on into the start of the next row of `prefixes`. So the
  // vectors are done from right to left, and the first columns then overwrite what ran on.
  static void down_columns(void* prefixes, void* states, const Block& block) {
    constexpr int kBatch = kIsCompensated ? tw::kBatchLength : INT32_MAX / 2;
    const Block x = block;
    Lane* carries = static_cast<Lane*>(states);
    Lane* totals = kIsCompensated ? totals_of(states, x.columns) : carries;
    for (int column = (x.columns - 1) / kStep * kStep; column >= 0; column -= kStep) {
      const T* from = static_cast<const T*>(x.data) + column;
      T* to = static_cast<T*>(prefixes) + column;
      V carry = load(carries + column);
      V total = load(totals + column);
      for (int row = 0; row < x.rows;) {
        for (const int end = min(x.rows, row + kBatch); row < end; ++row) {
          carry = Monoid::combine(carry, widened(from + row * x.pitch));
          put(to + int64_t{row} * x.columns, carry, total);
        }
        if constexpr (kIsCompensated) end_batch(total, carry);
      }
      store(totals + column, total);
      store(carries + column, carry);
    }
  }

  static constexpr ScanLoops kLoops = {kTypeOf<Lane>, start, along_rows, down_columns};
};

template <class T>
const ScanLoops* scan_of(ReduceOp op) {
  // Integer arithmetic wraps, so its sign makes no difference.
  using Operand = tw::Either<tw::kIsReal<T>, T, tw::BitsOf<T>>;
  using Wide = tw::Either<tw::kIsReal<T>, double, tw::u64>;
  using Sum = tw::Either<tw::kIsReal<T>, SignedZeroAdd<double>, Add<Wide>>;
  switch (op) {
    case ReduceOp::sum: return &Scan<Operand, Sum>::kLoops;
    case ReduceOp::prod: return &Scan<Operand, Multiply<Wide>>::kLoops;
    case ReduceOp::max: return &Scan<T, Extreme<T, true>>::kLoops;
    case ReduceOp::min: return &Scan<T, Extreme<T, false>>::kLoops;
    default: return nullptr;
  }
}

}  // namespace

const ScanLoops* scan(ReduceOp op, DType type) {
  return with_value_type(type, [op]<class T>(T) { return scan_of<T>(op); });
}

}  // namespace tadwise::cpu::TADWISE_ISA
