#include "cpu/rows/fold.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "core/accumulators.h"

namespace tadwise::cpu {
namespace {

struct FoldTuning {
  // How many times a lane is added to before it goes into its total.
  static constexpr int kBatch = tw::kBatchLength;
  // A row is cut into streams if each of them gets this many bytes.
  static constexpr int kLeastStreamBytes = 4096;
  // For batch invariance, runs of rows cannot be the streams, so shorter rows are cut too.
  static constexpr int kLeastInvariantStreamBytes = 2048;
  // Runs of rows are read as streams if a row has this many vectors.
  static constexpr int kLeastStreamVectors = 16;
  static constexpr int kStreamPrefetchBytes = 2048;
  // The streams of a row of up to this many bytes end too soon to prefetch within them, so each
  // prefetches its place in the next row.
  static constexpr int kLongestRowPrefetchedWhole = 128 << 10;
  // Down columns, rows of this many bytes act as streams, so a batch has only kReadStreams of them.
  static constexpr int kLeastWideRowBytes = 1024;
  // A row that is longer than a page prefetches within itself, as does one that the next block
  // continues. Any other prefetches in the next batch.
  static constexpr int kPageBytes = 4096;
  static constexpr int kColumnPrefetchBytes = 512;
  // Narrow columns are taken several rows at a time, if that still leaves this many rows.
  static constexpr int kLeastJoinedRows = 8;
  // How much is folded before it is passed on. Both keep the lanes in the first-level cache.
  static constexpr int kOutputsAtOnce = 512;
  static constexpr int kVectorsAtOnce = 32;
};

// Uninitialised room for so many vectors.
template <int Vectors>
struct alignas(kLargestVectorBytes) VectorBuffer {
  std::byte bytes[Vectors * kLargestVectorBytes];
};
// Room for a lane of any type for each of kOutputsAtOnce rows or columns.
using OutputLanes =
    VectorBuffer<FoldTuning::kOutputsAtOnce * sizeof(uint64_t) / kLargestVectorBytes>;

// Room for short rows that have been loaded as lanes.
using ShortRowBuffer = VectorBuffer<128>;

class Fold {
 public:
  explicit Fold(const FoldLoops& loops) : loops_(loops), lanes_(loops.lanes) {}

  [[nodiscard]] const std::byte* element_at(const Block& x, int64_t row, int64_t column) const {
    return static_cast<const std::byte*>(x.data) + (row * x.pitch + column) * loops_.element_size;
  }
  // At most `most` rows of a block, from `row` on.
  [[nodiscard]] Block rows_of(const Block& x, int row, int most) const {
    Block rows = x;
    rows.data = element_at(x, row, 0);
    rows.rows = std::min(x.rows - row, most);
    return rows;
  }

  [[nodiscard]] Block columns_of(const Block& x, int column, int count) const {
    Block columns = x;
    columns.data = element_at(x, 0, column);
    columns.columns = count;
    return columns;
  }

  // Whether each row is folded to one lane, with no total on the way.
  [[nodiscard]] bool rows_fit_in_lanes(const Block& x) const {
    return x.columns < 2 * FoldTuning::kBatch * lanes_ && !has_streams_of_rows(x);
  }
  [[nodiscard]] bool columns_fit_in_lanes(const Block& x) const {
    return x.columns >= lanes_ && x.rows <= std::min(2 * rows_in_batch(x), FoldTuning::kBatch);
  }

  // Folds each row to a lane, and calls `take(first row, lanes, count)` for some at a time.
  template <class Take>
  void rows_to_lanes(const Block& x, const Take& take) const {
    OutputLanes lanes;
    for (int row = 0; row < x.rows; row += FoldTuning::kOutputsAtOnce) {
      const Block rows = rows_of(x, row, FoldTuning::kOutputsAtOnce);
      fold_rows(lanes.bytes, rows);
      take(row, lanes.bytes, rows.rows);
    }
  }

  // Folds each column to a lane, and calls `take(first column, lanes, count)` for some at a time.
  // There must be at least a vector of columns.
  template <class Take>
  void columns_to_lanes(const Block& x, const Take& take) const {
    const int64_t row_bytes = int64_t{x.columns} * loops_.element_size;
    const bool prefetches_in_row =
        row_bytes > FoldTuning::kPageBytes ||
        (!x.has_rows_below && x.pitch * loops_.element_size > FoldTuning::kPageBytes);
    const int64_t prefetch_bytes = prefetches_in_row ? FoldTuning::kColumnPrefetchBytes
                                                     : x.rows * x.pitch * loops_.element_size;
    VectorBuffer<FoldTuning::kVectorsAtOnce + 1> lanes;
    const int at_once = FoldTuning::kVectorsAtOnce * lanes_;
    for (int column = 0, count = 0; column < x.columns; column += count) {
      // The last piece is stretched, so that no piece has less than a vector.
      count = x.columns - column < at_once + lanes_ ? x.columns - column : at_once;
      loops_.down_columns(lanes.bytes, element_at(x, 0, column), x.rows, count, x.pitch,
                          prefetch_bytes);
      take(column, lanes.bytes, count);
    }
  }

  void add_rows(void* totals, const Block& x) const {
    if (rows_fit_in_lanes(x)) {
      return rows_to_lanes(x, [&](int row, const void* lanes, int count) {
        loops_.add_lanes(total_at(totals, row), lanes, count);
      });
    }
    const int64_t row_bytes = int64_t{x.columns} * loops_.element_size;
    const bool has_streams =
        x.is_batch_invariant
            ? row_bytes >= kReadStreams * FoldTuning::kLeastInvariantStreamBytes
            : x.is_large && row_bytes >= kReadStreams * FoldTuning::kLeastStreamBytes;
    const bool prefetches_next_row =
        x.rows > 1 && row_bytes <= FoldTuning::kLongestRowPrefetchedWhole;
    for (int row = has_streams_of_rows(x) ? add_streams_of_rows(totals, x) : 0; row < x.rows;
         ++row) {
      if (has_streams) {
        add_row_in_streams(
            total_at(totals, row), rows_of(x, row, 1),
            prefetches_next_row ? x.pitch * loops_.element_size : FoldTuning::kStreamPrefetchBytes);
      } else {
        add_rest_of_row(total_at(totals, row), rows_of(x, row, 1), 0, prefetch_distance(x));
      }
    }
  }

  void add_columns(void* totals, const Block& x) const {
    const int done = add_joined_rows(totals, x);
    const Block rest = rows_of(x, done, x.rows);
    x.columns >= lanes_ ? add_wide_columns(totals, rest) : add_padded_columns(totals, rest);
  }

 private:
  [[nodiscard]] std::byte* total_at(void* totals, int64_t index) const {
    return static_cast<std::byte*>(totals) + index * loops_.total_size;
  }
  // The largest multiple of `unit`, a power of two, that is at most `count`.
  static int round_down(int count, int unit) { return count & -unit; }
  [[nodiscard]] int whole_vectors_in(int count) const { return count >> __builtin_ctz(lanes_); }
  // The hardware's own prefetching stops at the end of each page.
  static int64_t prefetch_distance(const Block& x) { return x.from_memory ? kPrefetchBytes : 0; }

  // Folds each of at most kOutputsAtOnce rows to a lane.
  void fold_rows(std::byte* lanes, const Block& x) const {
    if (x.columns > loops_.longest_short_row) return fold_rows_by_vectors(lanes, x);
    if (loops_.load_lanes == nullptr)
      return loops_.fold_short_rows(lanes, x.data, x.rows, x.columns, x.pitch, prefetch_distance(x),
                                    !x.is_batch_invariant);
    // A row's lanes fill at most one vector. Short rows are folded in groups of up to kChunk.
    ShortRowBuffer buffer;
    const int row_bytes = x.columns * loops_.lane_size;
    const int at_once = x.rows * row_bytes <= int{sizeof buffer}
                            ? x.rows
                            : round_down(int{sizeof buffer} / row_bytes, kChunk);
    for (int row = 0; row < x.rows; row += at_once) {
      const Block rows = rows_of(x, row, at_once);
      load_lanes(buffer.bytes, rows);
      loops_.fold_short_rows(lanes + row * loops_.lane_size, buffer.bytes, rows.rows, x.columns,
                             x.columns, 0, !x.is_batch_invariant);
    }
  }

  void fold_rows_by_vectors(std::byte* lanes, const Block& x) const {
    VectorBuffer<FoldTuning::kVectorsAtOnce> vectors;
    for (int row = 0; row < x.rows; row += FoldTuning::kVectorsAtOnce) {
      const int rows = std::min(x.rows - row, FoldTuning::kVectorsAtOnce);
      loops_.along_rows(vectors.bytes, element_at(x, row, 0), rows, x.columns, x.pitch,
                        round_down(x.columns - 1, lanes_), prefetch_distance(x));
      loops_.fold_vectors(lanes + row * loops_.lane_size, vectors.bytes, rows);
    }
  }

  // Converts short rows to a dense block of lanes.
  void load_lanes(std::byte* lanes, const Block& x) const {
    const int count = x.rows * x.columns;
    if ((x.pitch == x.columns || x.rows == 1) && count >= lanes_)
      return loops_.load_lanes(lanes, x.data, count, prefetch_distance(x));
    if (x.columns >= lanes_) {
      for (int row = 0; row < x.rows; ++row) {
        loops_.load_lanes(lanes + row * x.columns * loops_.lane_size, element_at(x, row, 0),
                          x.columns, prefetch_distance(x));
      }
      return;
    }
    // The loop needs a whole vector, so the elements are first copied together, and padded.
    ShortRowBuffer elements;
    std::memset(elements.bytes, 0, kLargestVectorBytes);
    copy_rows(elements.bytes, x);
    loops_.load_lanes(lanes, elements.bytes, std::max(count, lanes_), 0);
  }

  // Makes a dense copy of a block.
  void copy_rows(std::byte* to, const Block& x) const {
    const size_t row_bytes = static_cast<size_t>(x.columns) * loops_.element_size;
    const int runs = x.pitch == x.columns ? 1 : x.rows;
    for (int run = 0; run < runs; ++run)
      std::memcpy(to + run * row_bytes, element_at(x, run, 0), row_bytes * (x.rows / runs));
  }

  // Adds the columns from `first` on, of a row that has at least a vector. A batch has kBatch steps
  // of four vectors, and what remains after the last whole step is a batch of its own.
  void add_rest_of_row(void* total, const Block& row, int first, int64_t prefetch_bytes) const {
    const int step = 4 * lanes_;
    VectorBuffer<1> vector;
    while (first < row.columns) {
      const int left = row.columns - first;
      const int count =
          left < step ? left : std::min(round_down(left, step), FoldTuning::kBatch * step);
      loops_.along_rows(vector.bytes, element_at(row, 0, first), 1, count, 0,
                        round_down(count, lanes_), prefetch_bytes);
      loops_.add_vectors(total, 0, vector.bytes, 1);
      first += count;
    }
  }

  // Memory serves several streams at once faster than one, though a cache does not. Each stream has
  // `steps` vectors. After each batch, this calls `take(vectors)` with a vector for each stream.
  template <class Take>
  void in_streams(const void* elements, int64_t apart, int steps, int64_t prefetch_bytes,
                  const Take& take) const {
    VectorBuffer<kReadStreams> vectors;
    for (int64_t step = 0; step < steps; step += FoldTuning::kBatch) {
      loops_.along_streams(
          vectors.bytes,
          static_cast<const std::byte*>(elements) + step * lanes_ * loops_.element_size, apart,
          std::min(steps - static_cast<int>(step), FoldTuning::kBatch), prefetch_bytes);
      take(vectors.bytes);
    }
  }

  void add_row_in_streams(void* total, const Block& row, int64_t prefetch_bytes) const {
    const int steps = whole_vectors_in(row.columns) / kReadStreams;
    in_streams(row.data, int64_t{steps} * lanes_, steps, prefetch_bytes, [&](void* vectors) {
      loops_.join_streams(vectors);
      loops_.add_vectors(total, 0, vectors, 1);
    });
    add_rest_of_row(total, row, steps * kReadStreams * lanes_, prefetch_bytes);
  }

  [[nodiscard]] bool has_streams_of_rows(const Block& x) const {
    return x.is_large && !x.is_batch_invariant && x.rows >= kReadStreams &&
           x.columns >= FoldTuning::kLeastStreamVectors * lanes_;
  }

  // Each stream is a run of rows, and the streams take their rows side by side. Returns how many
  // rows it did.
  int add_streams_of_rows(void* totals, const Block& x) const {
    const int run = x.rows / kReadStreams;
    const int whole = round_down(x.columns, lanes_);
    for (int row = 0; row < run; ++row) {
      const auto add = [&](const void* vectors) {
        loops_.add_vectors(total_at(totals, row), run, vectors, kReadStreams);
      };
      in_streams(element_at(x, row, 0), run * x.pitch, whole_vectors_in(whole),
                 FoldTuning::kStreamPrefetchBytes, add);
      if (whole == x.columns) continue;

      VectorBuffer<kReadStreams> vectors;
      loops_.along_rows(vectors.bytes, element_at(x, row, whole), kReadStreams, x.columns - whole,
                        run * x.pitch, 0, 0);
      add(vectors.bytes);
    }
    return run * kReadStreams;
  }

  [[nodiscard]] int rows_in_batch(const Block& x) const {
    const bool is_wide = x.columns * loops_.element_size >= FoldTuning::kLeastWideRowBytes;
    return is_wide ? kReadStreams : FoldTuning::kBatch;
  }

  // For at least a vector of columns.
  [[gnu::noinline]] void add_wide_columns(void* totals, const Block& x) const {
    for (int row = 0, batch = rows_in_batch(x); row < x.rows; row += batch) {
      columns_to_lanes(rows_of(x, row, batch), [&](int column, const void* lanes, int count) {
        loops_.add_lanes(total_at(totals, column), lanes, count);
      });
    }
  }

  // A few dense columns would leave lanes idle. So several rows are joined into one wide row, with
  // totals of its own, which are merged at the end. Returns how many rows it did.
  int add_joined_rows(void* totals, const Block& x) const {
    if (x.pitch != x.columns || x.columns >= 4 * lanes_) return 0;
    const int joined = x.columns < lanes_ ? lanes_ : 4;
    if (x.rows < FoldTuning::kLeastJoinedRows * joined) return 0;
    const Block wide{x.data, x.rows / joined, x.columns * joined, int64_t{x.columns} * joined};
    // The most is a vector of bytes for each of its lanes.
    VectorBuffer<kLargestVectorBytes> wide_totals;
    loops_.reset(wide_totals.bytes, wide.columns);
    add_wide_columns(wide_totals.bytes, wide);
    for (int half = wide.columns / 2; half >= x.columns; half /= 2)
      loops_.merge(wide_totals.bytes, total_at(wide_totals.bytes, half), half);
    loops_.merge(totals, wide_totals.bytes, x.columns);
    return wide.rows * joined;
  }

  // For less than a vector of columns. The rows are copied together, so that a whole vector can be
  // read at each. Its surplus lanes have the next rows' elements, and are dropped.
  void add_padded_columns(void* totals, const Block& x) const {
    for (int row = 0; row < x.rows; row += FoldTuning::kBatch) {
      const Block batch = rows_of(x, row, FoldTuning::kBatch);
      VectorBuffer<FoldTuning::kBatch + 1> padded;
      copy_rows(padded.bytes, batch);
      std::memset(padded.bytes + batch.rows * x.columns * loops_.element_size, 0,
                  kLargestVectorBytes);
      VectorBuffer<1> lanes;
      loops_.down_columns(lanes.bytes, padded.bytes, batch.rows, lanes_, x.columns, 0);
      loops_.add_lanes(totals, lanes.bytes, x.columns);
    }
  }

  const FoldLoops& loops_;
  int lanes_;  // in a vector
};

// For argmax and argmin. It folds each row or column to its best key, and the reducer then looks
// for the position of that key.
void search(const Reducer& reducer, void* states, const Block& x, bool by_column,
            int64_t position) {
  const Fold fold(*reducer.fold);
  OutputLanes keys;
  const int outputs = by_column ? x.columns : x.rows;
  for (int first = 0; first < outputs; first += FoldTuning::kOutputsAtOnce) {
    const int count = std::min(outputs - first, FoldTuning::kOutputsAtOnce);
    const Block piece =
        by_column ? fold.columns_of(x, first, count) : fold.rows_of(x, first, count);
    reducer.fold->reset(keys.bytes, count);
    by_column ? fold.add_columns(keys.bytes, piece) : fold.add_rows(keys.bytes, piece);
    reducer.find_keys(static_cast<std::byte*>(states) + first * reducer.state_size, keys.bytes,
                      piece, by_column, position);
  }
}

// Turns lanes into results, and remembers whether all of them were in range.
struct LaneFinisher {
  const Reducer& reducer;
  void* results;
  bool& succeeded;

  void operator()(int first, const void* lanes, int count) const {
    std::byte* to = static_cast<std::byte*>(results) + first * size_of(reducer.result_type);
    succeeded &= reducer.finish_lanes(to, lanes, count);
  }
};

}  // namespace

void add_rows(const Reducer& reducer, void* states, const Block& x, int64_t position) {
  if (reducer.add_rows != nullptr) return reducer.add_rows(states, x, position);
  if (reducer.find_keys != nullptr) return search(reducer, states, x, false, position);
  Fold(*reducer.fold).add_rows(states, x);
}

void add_columns(const Reducer& reducer, void* states, const Block& x, int64_t position) {
  if (reducer.find_keys != nullptr && x.columns < reducer.fold->lanes)
    return search(reducer, states, x, true, position);
  if (reducer.add_columns != nullptr) return reducer.add_columns(states, x, position);
  Fold(*reducer.fold).add_columns(states, x);
}

void add_columns_in_range(const Reducer& reducer, void* states, const Block& x) {
  const FoldLoops& loops = *reducer.fold;
  const Fold fold(loops);
  if (reducer.fallback == nullptr) return fold.add_columns(states, x);
  if (x.columns < loops.lanes) return reducer.fallback->add_columns(states, x, 0);
  for (int row = 0; row < x.rows; row += FoldTuning::kBatch) {
    const Block batch = fold.rows_of(x, row, FoldTuning::kBatch);
    fold.columns_to_lanes(batch, [&](int column, const void* lanes, int count) {
      void* totals = static_cast<std::byte*>(states) + column * loops.total_size;
      reducer.are_lanes_in_range(lanes, count)
          ? loops.add_lanes(totals, lanes, count)
          : reducer.fallback->add_columns(totals, fold.columns_of(batch, column, count), 0);
    });
  }
}

bool reduce_whole_rows(const Reducer& reducer, void* results, const Block& x) {
  if (reducer.finish_lanes == nullptr) return false;
  const Fold fold(*reducer.fold);
  bool succeeded = fold.rows_fit_in_lanes(x);
  if (succeeded) fold.rows_to_lanes(x, LaneFinisher{reducer, results, succeeded});
  return succeeded;
}

bool reduce_whole_columns(const Reducer& reducer, void* results, const Block& x) {
  if (reducer.of_columns != nullptr)
    return x.columns >= kChunk && x.rows <= kTallestWholeColumn && reducer.of_columns(results, x);
  if (reducer.finish_lanes == nullptr) return false;
  const Fold fold(*reducer.fold);
  bool succeeded = fold.columns_fit_in_lanes(x);
  if (succeeded) fold.columns_to_lanes(x, LaneFinisher{reducer, results, succeeded});
  return succeeded;
}

}  // namespace tadwise::cpu
