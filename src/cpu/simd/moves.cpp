// Loops that move elements without looking at them, and so depend only on their size. They pack a
// strided grid into a dense block, unpack a block again, and expand elements by repeat counts.
//
// Packing picks its method by the strides. A column stride of 0 repeats each row's one element. A
// row stride of 1 is a transpose. Anything else is copied an element at a time.
#include "cpu/simd/transpose.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

// If `value` is 2, 3 or 4, calls `function` with it as a constant, and returns true. Compilers turn
// loops with such a stride into shuffles.
template <class Function>
TADWISE_INLINE bool with_small_constant(int64_t value, const Function& function) {
  if (value == 2) function(std::integral_constant<int, 2>{});
  if (value == 3) function(std::integral_constant<int, 3>{});
  if (value == 4) function(std::integral_constant<int, 4>{});
  return value >= 2 && value <= 4;
}

// Writes `value` `count` times, in whole vectors, and so up to 64 bytes too far.
template <class T>
TADWISE_INLINE void overfill(T* out, int64_t count, T value) {
  // Most counts are small, and are covered by one step with no branch to mispredict.
  constexpr int kStep = (kVectorBytes > 32 && sizeof(T) >= 4 ? 64 : 32) / sizeof(T);
  constexpr int kCount = kStep < kLanes<T> ? kStep : kLanes<T>;
  const auto fill_from = [&](int64_t first) {
    TADWISE_UNROLL
    for (int i = 0; i < kStep; i += kCount) store(out + first + i, splat<T, kCount>(value));
  };
  fill_from(0);
  if (count <= kStep) [[likely]]
    return;
  for (int64_t done = kStep; done < count; done += kStep) fill_from(done);
}

// Copies a grid to rows of consecutive elements. The stride may be a number or a constant.
template <class T, class Stride>
TADWISE_INLINE void copy_rows(T* __restrict out, int64_t out_pitch, const T* __restrict in,
                              const Grid& grid, Stride column_stride) {
  for (int64_t row = 0; row < grid.rows; ++row) {
    for (int64_t column = 0; column < grid.columns; ++column)
      out[row * out_pitch + column] = in[row * grid.row_stride + column * column_stride];
  }
}

// Copies a grid whose column stride is 2, 3 or 4, and returns false for any other.
template <class T>
[[gnu::noinline]] TADWISE_FLATTEN bool copy_by_shuffles(T* out, int64_t out_pitch, const T* in,
                                                        int rows, int columns, int64_t row_stride,
                                                        int64_t column_stride) {
  return with_small_constant(column_stride, [&](auto stride) {
    copy_rows(out, out_pitch, in, {rows, columns, row_stride, stride}, stride);
  });
}

template <class T>
TADWISE_FLATTEN void transpose_matrix_of_lines(void* out, Lines out_rows, const void* in,
                                               Lines in_rows) {
  transpose_by_squares<T>([=](int64_t i) { return static_cast<T*>(out) + out_rows.offsets[i]; },
                          [=](int64_t j) { return static_cast<const T*>(in) + in_rows.offsets[j]; },
                          out_rows.count, in_rows.count);
}

// Transposes a matrix that has one side of 5 or more, but shorter than a square's, if its short
// rows are dense. Squares then reach into the three rows before or after, and the surplus that they
// write is overwritten in turn. So three rows at one end are left to a plain loop.
template <class T>
[[gnu::noinline]] TADWISE_FLATTEN bool transpose_short_rows(T* out, int64_t out_pitch, const T* in,
                                                            int64_t in_pitch, int height,
                                                            int width) {
  constexpr int kSide = kSquareSide<T>;
  constexpr int kPlainRows = 3;
  const bool reads_short = height < kSide && height == in_pitch && width >= kSide + kPlainRows;
  const bool writes_short = width < kSide && width == out_pitch && height >= kSide + kPlainRows;
  if (min(height, width) < 5 || !(reads_short || writes_short)) return false;
  const int64_t early = reads_short ? kSide - height : 0;
  const int64_t skipped = reads_short ? kPlainRows : 0;
  transpose_by_squares<T>(
      [=](int64_t i) { return out + max<int64_t>(i - early, 0) * out_pitch + skipped; },
      [=](int64_t j) { return in + min<int64_t>(j + skipped, width - 1) * in_pitch - early; },
      reads_short ? kSide : height - kPlainRows, reads_short ? width - kPlainRows : kSide);
  const int64_t first = reads_short ? 0 : height - kPlainRows;
  copy_rows(out + first * out_pitch, out_pitch, in + first,
            {reads_short ? height : kPlainRows, reads_short ? kPlainRows : width, 1, in_pitch},
            in_pitch);
  return true;
}

template <class T>
[[gnu::noinline]] TADWISE_FLATTEN void transpose_matrix(void* target, int64_t out_pitch,
                                                        const void* source, int64_t in_pitch,
                                                        int height, int width) {
  T* __restrict out = static_cast<T*>(target);
  const T* __restrict in = static_cast<const T*>(source);
  const auto split = [&](auto channels) { split_channels<channels>(out, out_pitch, in, width); };
  const auto join = [&](auto channels) { join_channels<channels>(out, in, in_pitch, height); };
  if (height == in_pitch && width >= kLanes<T> && with_small_constant(height, split)) return;
  if (width == out_pitch && height >= kLanes<T> && with_small_constant(width, join)) return;
  if (height >= kSquareSide<T> && width >= kSquareSide<T>) {
    return transpose_by_squares<T>([=](int64_t i) { return out + i * out_pitch; },
                                   [=](int64_t j) { return in + j * in_pitch; }, height, width);
  }
  if constexpr (sizeof(T) <= 2) {
    if (transpose_short_rows(out, out_pitch, in, in_pitch, height, width)) return;
  }
  if (width >= kSquareSide<T> && copy_by_shuffles(out, out_pitch, in, height, width, 1, in_pitch))
    return;
  // The inner loop should be the longer one.
  if (width >= height) return copy_rows(out, out_pitch, in, {height, width, 1, in_pitch}, in_pitch);
  for (int64_t j = 0; j < width; ++j) {
    for (int64_t i = 0; i < height; ++i) out[i * out_pitch + j] = in[j * in_pitch + i];
  }
}

template <class T>
TADWISE_FLATTEN void repeat_along_rows(T* __restrict out, const T* __restrict in,
                                       const Grid& grid) {
  const int64_t rows = grid.rows;
  const int64_t columns = grid.columns;
  const int64_t row_stride = grid.row_stride;
  const auto by_shuffles = [&](auto copies) {
    // Compilers shuffle bytes poorly.
    if constexpr (sizeof(T) == 1) return join_channels<copies>(out, in, 0, rows);
    for (int64_t row = 0; row < rows; ++row) {
      TADWISE_UNROLL
      for (int copy = 0; copy < copies.value; ++copy) out[row * copies + copy] = in[row];
    }
  };
  if (row_stride == 1 && rows >= kLanes<T> && with_small_constant(columns, by_shuffles)) return;
  for (int64_t row = 0; row < rows; ++row)
    overfill(out + row * columns, columns, in[row * row_stride]);
}

template <class T>
void pack_grid(void* dense, const void* strided, const Grid& grid) {
  T* out = static_cast<T*>(dense);
  const T* in = static_cast<const T*>(strided);
  const auto [rows, columns, row_stride, column_stride] = grid;
  if (column_stride == 0) return repeat_along_rows(out, in, grid);
  if (row_stride == 0) {
    // The copies of the one row double at each step.
    copy_rows(out, 0, in, {1, columns, 0, column_stride}, column_stride);
    for (int done = columns; done < rows * columns; done *= 2)
      std::memcpy(out + done, out, min(done, rows * columns - done) * sizeof(T));
    return;
  }
  if (row_stride != 1) {
    if (copy_by_shuffles(out, columns, in, rows, columns, row_stride, column_stride)) return;
    return copy_rows(out, columns, in, {rows, columns, row_stride, column_stride}, column_stride);
  }
  // The next block is most likely the next columns of these rows.
  if (column_stride >= 2 * rows && columns <= 512) {
    constexpr auto kSize = static_cast<int64_t>(sizeof(T));
    for (int64_t column = columns; column < 2 * columns; ++column) {
      for (int64_t line = 0; line < rows * kSize; line += kCacheLineBytes)
        prefetch(in, column * column_stride * kSize + line);
    }
  }
  transpose_matrix<T>(out, columns, in, column_stride, rows, columns);
}

template <class T>
void unpack_grid(void* strided, const void* dense, const Grid& grid) {
  T* __restrict out = static_cast<T*>(strided);
  const T* __restrict in = static_cast<const T*>(dense);
  const auto [rows, columns, row_stride, column_stride] = grid;
  if (row_stride == 1) return transpose_matrix<T>(out, column_stride, in, columns, columns, rows);
  for (int64_t row = 0; row < rows; ++row) {
    TADWISE_UNROLL_TWICE
    for (int64_t column = 0; column < columns; ++column)
      out[row * row_stride + column * column_stride] = *in++;
  }
}

template <class T>
TADWISE_FLATTEN int expand_counts(void* target, int room, const void* source, int64_t* counts,
                                  int count, int& finished) {
  T* __restrict out = static_cast<T*>(target);
  const T* __restrict values = static_cast<const T*>(source);
  int64_t written = 0;
  int index = 0;
  for (; index < count && written + counts[index] <= room; ++index) {
    const int64_t copies = counts[index];
    overfill(out + written, copies, values[index]);
    written += copies;
  }
  finished = index;
  if (index == count) return static_cast<int>(written);
  overfill(out + written, room - written, values[index]);
  counts[index] -= room - written;
  return room;
}

}  // namespace

void write_indices(int64_t* out, int64_t first, const Grid& grid) {
  constexpr int kStep = kLanes<uint64_t>;
  const auto [rows, columns, row_stride, column_stride] = grid;
  for (int row = 0; row < rows; ++row, out += columns, first += row_stride) {
    // A row's last vector runs on into the next row, which then overwrites it.
    Vector<uint64_t> indices =
        lane_numbers<uint64_t, kStep>() * static_cast<uint64_t>(column_stride) +
        static_cast<uint64_t>(first);
    for (int column = 0; column < columns; column += kStep) {
      store(out + column, indices);
      indices += static_cast<uint64_t>(column_stride) * kStep;
    }
  }
}

Pack pack(int element_size) {
  return with_size(element_size, []<class T>(T) -> Pack { return pack_grid<T>; });
}

Unpack unpack(int element_size) {
  return with_size(element_size, []<class T>(T) -> Unpack { return unpack_grid<T>; });
}

Transpose transpose(int element_size) {
  return with_size(element_size, []<class T>(T) -> Transpose { return transpose_matrix<T>; });
}

TransposeLines transpose_lines(int element_size) {
  return with_size(element_size,
                   []<class T>(T) -> TransposeLines { return transpose_matrix_of_lines<T>; });
}

Expand expand(int element_size) {
  return with_size(element_size, []<class T>(T) -> Expand { return expand_counts<T>; });
}

}  // namespace tadwise::cpu::TADWISE_ISA
