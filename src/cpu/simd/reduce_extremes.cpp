// Maxima, minima and their positions. Each element is turned into a *key*: a signed integer of its
// own size, which is higher the better the element is, and highest for NaN. So every extreme of
// every type is the same fold, an integer maximum, and the last step turns the key back.
//
// A float's bits become a key in three steps. For the maximum of f32:
//
//   element   bits       negatives reversed   minus 007FFFFF
//   -NaN      FFC00000   803FFFFF             7FC00000   (wraps round to the top)
//   -inf      FF800000   807FFFFF             80000000   (the lowest key)
//   -0        80000000   FFFFFFFF             FF800000
//   +0        00000000   00000000             FF800001
//   +inf      7F800000   7F800000             7F000001
//   +NaN      7FC00000   7FC00000             7F400001
//
// A minimum complements the bits before the subtraction.
#include "cpu/simd/fold.h"
#include "cpu/simd/reducers.h"
#include "cpu/simd/state_reducer.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

// What elements are compared by.
enum class Order : uint8_t {
  values,
  magnitudes,
  values_with_ties,  // -0 ties with 0, and NaNs with one another, so that the first of them wins
};

template <class T>
constexpr bool kIsFloat = tw::kIsReal<T> || tw::kIsNarrow<T>;

template <class T>
constexpr int kMantissaBits = tw::kSame<T, tw::f64>   ? 52
                              : tw::kSame<T, tw::f32> ? 23
                              : tw::kSame<T, tw::f16> ? 10
                                                      : 7;

template <class T, Direction Which, Order By>
struct KeyReader {
  using Element = T;
  using Bits = tw::BitsOf<T>;
  using Key = std::make_signed_t<Bits>;
  using Monoid = Max<Key>;
  static constexpr bool kIsHighest = Which == Direction::highest;
  static constexpr bool kIsPlain = tw::kSame<T, Key> && kIsHighest && By == Order::values;

  static constexpr Bits kSignBit = static_cast<Bits>(tw::kLowest<Key>);
  static constexpr bool kReversesNegatives = kIsFloat<T> && By != Order::magnitudes;
  // Flipping the top bit gives unsigned integers their order as signed ones, and flipping all the
  // bits reverses the order.
  static constexpr bool kIsUnsigned =
      !kIsFloat<T> && (!tw::kIsSigned<T> || By == Order::magnitudes);
  static constexpr auto kFlipped =
      static_cast<Bits>((kIsUnsigned ? kSignBit : 0) ^ (kIsHighest ? 0 : ~Bits{0}));
  // This many NaNs would have keys below every number's.
  static constexpr Bits kLowNans =
      kIsFloat<T> && !(kIsHighest && By == Order::magnitudes) ? (Bits{1} << kMantissaBits<T>)-1 : 0;

  template <int Count>
  TADWISE_INLINE static Vector<Key, Count> keys_of(Vector<Key, Count> elements) {
    if constexpr (By == Order::values_with_ties) {
      const auto values = as_lanes_of<T>(elements);
      const auto keys = KeyReader<T, Which, Order::values>::template keys_of<Count>(
          as_lanes_of<Key>(values + T{0}));
      return values != values ? tw::kHighest<Key> : keys;  // NOLINT(misc-redundant-expression)
    } else {
      auto bits = as_lanes_of<Bits>(elements);
      if constexpr (kReversesNegatives) bits = elements < 0 ? bits ^ Bits { kSignBit - 1 } : bits;
      if constexpr (By == Order::magnitudes)
        bits = kIsFloat<T> ? bits & Bits{kSignBit - 1} : elements < 0 ? -bits : bits;
      return as_lanes_of<Key>((bits ^ kFlipped) - kLowNans);
    }
  }

  TADWISE_INLINE static Key key_of(T element) {
    return keys_of<2>(splat<Key, 2>(tw::bit_cast<Key>(element)))[0];
  }

  TADWISE_INLINE static Vector<Key> load(const T* from) {
    return keys_of<kLanes<Key>>(TADWISE_ISA::load(reinterpret_cast<const Key*>(from)));
  }

  // Integers are compared as they are, so only the best of four vectors needs keys.
  TADWISE_INLINE static Vector<Key> load_four(const T* from) requires(!kIsFloat<T> &&
                                                                      By == Order::values) {
    const auto better = [](Vector<T> a, Vector<T> b) { return kIsHighest ? max(a, b) : min(a, b); };
    const auto at = [&](int k) { return TADWISE_ISA::load(from + k * kLanes<T>); };
    return keys_of<kLanes<Key>>(
        as_lanes_of<Key>(better(better(at(0), at(1)), better(at(2), at(3)))));
  }

#if TADWISE_HAS_AVX512
  // Making keys costs more than comparing floats, so four vectors are compared first. The
  // instruction orders the zeros but drops NaNs, which are therefore looked for separately.
  TADWISE_INLINE static Vector<Key> load_four(const T* from) requires(tw::kSame<T, float>&& By ==
                                                                      Order::values) {
    constexpr int kChoice = kIsHighest ? 5 : 4;
    const auto at = [&](int k) { return _mm512_loadu_ps(from + k * kLanes<T>); };
    const __m512 a = at(0), b = at(1), c = at(2), d = at(3);
    const __mmask16 are_numbers =
        _mm512_mask_cmp_ps_mask(_mm512_cmp_ps_mask(a, b, _CMP_ORD_Q), c, d, _CMP_ORD_Q);
    return keys_of<kLanes<Key>>(as_lanes_of<Key>(_mm512_mask_range_ps(
        _mm512_set1_ps(__builtin_nanf("")), are_numbers, _mm512_range_ps(a, b, kChoice),
        _mm512_range_ps(c, d, kChoice), kChoice)));
  }
#endif

  // The bits of the element, or of the magnitude, that has this key.
  TADWISE_INLINE static Bits bits_of(Key key, int64_t /*length*/) {
    auto bits = static_cast<Bits>(static_cast<Bits>(static_cast<Bits>(key) + kLowNans) ^ kFlipped);
    if (kReversesNegatives && bits >= kSignBit) bits ^= kSignBit - 1;
    return bits;
  }

  TADWISE_INLINE static auto value_of(Key key, int64_t length) {
    const Bits bits = bits_of(key, length);
    if constexpr (kIsFloat<T>) {
      return tw::convert<tw::Either<tw::kIsReal<T>, T, tw::f32>>(tw::bit_cast<T>(bits));
    } else if constexpr (By == Order::magnitudes) {
      return tw::u64{bits};
    } else {
      return tw::Either<(sizeof(T) < 4), tw::i32, T>{static_cast<T>(bits)};
    }
  }
};

// A total is a key, as a lane is, so `Finish` serves lanes too.
template <auto Finish>
bool finish_keys(void* results, const void* lanes, int count) {
  Finish(results, lanes, count, 0);
  return true;
}

template <class Reader, auto ResultOf>
constexpr Reducer key_reducer() {
  Reducer reducer = fold_reducer<Reader, PlainTotals<typename Reader::Monoid>, ResultOf>();
  reducer.finish_lanes = finish_keys<finish_totals<typename Reader::Key, ResultOf>>;
  return reducer;
}

template <class Reader, DType Stored>
constexpr Reducer kUnwidenedExtreme = [] {
  Reducer reducer = key_reducer<Reader, Reader::bits_of>();
  reducer.result_type = Stored;
  return reducer;
}();

template <class T, Direction Which, Order By>
constexpr Reducer kExtreme = [] {
  using Reader = KeyReader<T, Which, By>;
  constexpr DType kIfNarrow = tw::kSame<T, tw::f16>    ? DType::f16
                              : tw::kSame<T, tw::bf16> ? DType::bf16
                              : tw::kSame<T, tw::i16>  ? DType::i16
                              : tw::kSame<T, tw::i8>   ? DType::i8
                                                       : DType::u8;
  Reducer reducer = key_reducer<Reader, Reader::value_of>();
  if constexpr (sizeof(T) < 4) reducer.unwidened = &kUnwidenedExtreme<Reader, kIfNarrow>;
  return reducer;
}();

// The state of an argmax or an argmin. If nothing beats the lowest key, the first element wins.
template <class Key>
struct BestKey {
  Key key = tw::kLowest<Key>;
  int64_t position = 0;

  TADWISE_INLINE void merge(const BestKey& later) {
    if (later.key > key) *this = later;
  }
  [[nodiscard]] tw::i64 result(int64_t /*length*/) const { return position; }
};

// A fold finds the best key of each row or column of a block. Only where that key beats the state
// is it looked for, which soon becomes rare. But a vector or more of columns is read only once,
// with each lane's best row kept beside its best key.
template <class Reader>
struct PositionLoops {
  using Element = typename Reader::Element;
  using Key = typename Reader::Key;
  static constexpr int kStep = kLanes<Key>;

  // The first place of a row's best key.
  TADWISE_INLINE static int find_in_row(const Element* x, int count, Key key) {
    if (count < kStep) {
      int found = 0;
      for (int i = count - 1; i >= 0; --i) found = Reader::key_of(x[i]) == key ? i : found;
      return found;
    }
    int next = 0;
    // Four vectors at a time are passed over with one comparison.
    while (next + 4 * kStep < count && !any_true(ElementLoops<Reader>::load_four(x + next) == key))
      next += 4 * kStep;
    for (; next < count; next += kStep) {
      const int start = min(next, count - kStep);
      if (const int lane = first_true(Reader::load(x + start) == key); lane >= 0)
        return start + lane;
    }
    return 0;
  }

  // The first place of a column's best key.
  TADWISE_INLINE static int find_in_column(const Element* x, int count, int64_t pitch, Key key) {
    int row = 0;
    while (row + 1 < count && Reader::key_of(x[row * pitch]) != key) ++row;
    return row;
  }

  // Calls `take(first column, keys, rows)` for each vector of columns. The last overlaps the one
  // before it.
  template <class Take>
  TADWISE_INLINE static void best_of_columns(const Block x, const Take& take) {
    for (int next = 0; next < x.columns; next += kStep) {
      const int column = min(next, x.columns - kStep);
      const Element* from = static_cast<const Element*>(x.data) + column;
      Vector<Key> best = splat(tw::kLowest<Key>);
      Vector<Key> best_rows = {};
      Vector<Key> rows = {};
      for (int row = 0; row < x.rows; ++row, from += x.pitch, rows += 1) {
        prefetch(from, 4 * kCacheLineBytes);
        const Vector<Key> keys = Reader::load(from);
        best_rows = keys > best ? rows : best_rows;
        best = max(keys, best);
      }
      take(column, best, best_rows);
    }
  }

  TADWISE_FLATTEN static void add_columns(void* states, const Block& x, int64_t position) {
    best_of_columns(x, [&](int column, Vector<Key> keys, Vector<Key> rows) {
      auto* best = static_cast<BestKey<Key>*>(states) + column;
      Key lanes[2][kStep];
      store(lanes[0], keys);
      store(lanes[1], rows);
      for (int lane = 0; lane < kStep; ++lane) {
        // Early on, a branch here would often be mispredicted.
        const int64_t wins = lanes[0][lane] > best[lane].key ? -1 : 0;
        best[lane].position += wins & (position + lanes[1][lane] - best[lane].position);
        best[lane].key = max(lanes[0][lane], best[lane].key);
      }
    });
  }

  TADWISE_FLATTEN static bool of_columns(void* results, const Block& x) {
    best_of_columns(x, [&](int column, Vector<Key> /*keys*/, Vector<Key> rows) {
      Vector<Key, kLanes<tw::i64>> parts[sizeof(tw::i64) / sizeof(Key)];
      store(parts, rows);
      for (const auto& part : parts) {
        store(static_cast<tw::i64*>(results) + column, convert_lanes<tw::i64>(part));
        column += kLanes<tw::i64>;
      }
    });
    return true;
  }

  static void find_keys(void* states, const void* keys, const Block& block, bool by_column,
                        int64_t position) {
    const Block x = block;
    const auto* elements = static_cast<const Element*>(x.data);
    for (int i = 0, count = by_column ? x.columns : x.rows; i < count; ++i) {
      BestKey<Key>& best = static_cast<BestKey<Key>*>(states)[i];
      const Key key = static_cast<const Key*>(keys)[i];
      if (key <= best.key) continue;
      best = {key, position + (by_column ? find_in_column(elements + i, x.rows, x.pitch, key)
                                         : find_in_row(elements + i * x.pitch, x.columns, key))};
    }
  }
};

template <class T, Direction Which>
constexpr Reducer kPosition = [] {
  using Reader = KeyReader<T, Which, kIsFloat<T> ? Order::values_with_ties : Order::values>;
  using Key = typename Reader::Key;
  using States = StateLoops<Key, BestKey<Key>>;
  return Reducer{.state_size = sizeof(BestKey<Key>),
                 .result_type = DType::i64,
                 .reset = States::reset,
                 .merge = States::merge,
                 .finish = States::finish,
                 .add_columns = PositionLoops<Reader>::add_columns,
                 .of_columns = PositionLoops<Reader>::of_columns,
                 .longest_transposed_row = kTallestWholeColumn,
                 .fold = &kFoldLoops<Reader, PlainTotals<Max<Key>>>,
                 .find_keys = PositionLoops<Reader>::find_keys};
}();

template <class T, Order By = Order::values>
const Reducer* extreme_of(Direction direction) {
  return direction == Direction::highest ? &kExtreme<T, Direction::highest, By>
                                         : &kExtreme<T, Direction::lowest, By>;
}

template <class T>
const Reducer* position_of(Direction direction) {
  return direction == Direction::highest ? &kPosition<T, Direction::highest>
                                         : &kPosition<T, Direction::lowest>;
}

}  // namespace

const Reducer* extreme_reducer(Direction direction, DType type) {
  switch (type) {
    case DType::i8: return extreme_of<tw::i8>(direction);
    case DType::u8: return extreme_of<tw::u8>(direction);
    case DType::i16: return extreme_of<tw::i16>(direction);
    case DType::i32: return extreme_of<tw::i32>(direction);
    case DType::i64: return extreme_of<tw::i64>(direction);
    case DType::u64: return extreme_of<tw::u64>(direction);
    case DType::f16: return extreme_of<tw::f16>(direction);
    case DType::bf16: return extreme_of<tw::bf16>(direction);
    case DType::f32: return extreme_of<tw::f32>(direction);
    case DType::f64: return extreme_of<tw::f64>(direction);
    default: return nullptr;
  }
}

const Reducer* magnitude_reducer(Direction direction, DType type) {
  // The largest magnitude of halves is how they are scaled for quantisation. The smallest is rare.
  if (direction == Direction::highest && type == DType::f16)
    return &kExtreme<tw::f16, Direction::highest, Order::magnitudes>;
  if (direction == Direction::highest && type == DType::bf16)
    return &kExtreme<tw::bf16, Direction::highest, Order::magnitudes>;
  switch (type) {
    case DType::i32: return extreme_of<tw::i32, Order::magnitudes>(direction);
    case DType::i64: return extreme_of<tw::i64, Order::magnitudes>(direction);
    case DType::u64: return extreme_of<tw::u64>(direction);
    case DType::f32: return extreme_of<tw::f32, Order::magnitudes>(direction);
    case DType::f64: return extreme_of<tw::f64, Order::magnitudes>(direction);
    default: return nullptr;
  }
}

const Reducer* position_reducer(Direction direction, DType type) {
  switch (type) {
    case DType::i32: return position_of<tw::i32>(direction);
    case DType::i64: return position_of<tw::i64>(direction);
    case DType::u64: return position_of<tw::u64>(direction);
    case DType::f32: return position_of<tw::f32>(direction);
    case DType::f64: return position_of<tw::f64>(direction);
    default: return nullptr;
  }
}

}  // namespace tadwise::cpu::TADWISE_ISA
