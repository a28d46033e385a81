// Moving elements without looking at them.
#include <cstring>

#include "cpu/simd/target.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

template <class Function>
TADWISE_INLINE auto with_size(int size, const Function& function) {
  if (size == 4) return function(uint32_t{});
  if (size == 8) return function(uint64_t{});
  return size == 2 ? function(uint16_t{}) : function(uint8_t{});
}

// Calls `function` with `value` as a constant if it is 2 to 4, which compilers turn into shuffles.
template <class Function>
TADWISE_INLINE bool with_small(int64_t value, const Function& function) {
  if (value == 2) function(std::integral_constant<int, 2>{});
  if (value == 3) function(std::integral_constant<int, 3>{});
  if (value == 4) function(std::integral_constant<int, 4>{});
  return value >= 2 && value <= 4;
}

// Writes `value` at least `count` times, and at most a chunk of the widest type past that.
template <class T>
TADWISE_INLINE void overfill(T* out, int64_t count, T value) {
  constexpr int kAtOnce = (HWY_MAX_BYTES > 32 && sizeof(T) >= 4 ? 64 : 32) / sizeof(T);
  const auto fill_from = [&](int64_t first) {
    for (int i = 0; i < kAtOnce; ++i) out[first + i] = value;
  };
  fill_from(0);
  if (count <= kAtOnce) [[likely]]
    return;
  for (int64_t done = kAtOnce; done < count; done += kAtOnce) fill_from(done);
}

// A square of 16-byte vectors is transposed by interleaving its halves, once for each bit of its
// side.
template <class T>
TADWISE_INLINE void transpose_square(T* out, int64_t out_pitch, const T* in, int64_t in_pitch) {
  constexpr int kSide = 16 / sizeof(T);
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < kSide * kSide; ++i)
    out[i / kSide * out_pitch + i % kSide] = in[i % kSide * in_pitch + i / kSide];
#else
  const hn::Full128<T> tag;
  hn::Vec<decltype(tag)> rows[kSide];
  hn::Vec<decltype(tag)> mixed[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) rows[i] = hn::LoadU(tag, in + i * in_pitch);
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(tag, rows[i], rows[i + kSide / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(tag, rows[i], rows[i + kSide / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) hn::StoreU(rows[i], tag, out + i * out_pitch);
#endif
}

// Calls `step` at each vector of at least one. The last overlaps the one before it.
template <class T, class Step>
TADWISE_INLINE void each_vector(int64_t count, const Step& step) {
  for (int64_t at = 0; at + kLanes<T> < count; at += kLanes<T>) step(at);
  step(count - kLanes<T>);
}

// From `count` pixels, at least a vector of them, to a row for each channel.
template <int Channels, class T>
void split_channels(T* out, int64_t pitch, const T* in, int64_t count) {
  each_vector<T>(count, [&](int64_t at) {
    Vector<T> v[4];
    if constexpr (Channels == 2) hn::LoadInterleaved2(Tag<T>(), in + 2 * at, v[0], v[1]);
    if constexpr (Channels == 3) hn::LoadInterleaved3(Tag<T>(), in + 3 * at, v[0], v[1], v[2]);
    if constexpr (Channels == 4)
      hn::LoadInterleaved4(Tag<T>(), in + 4 * at, v[0], v[1], v[2], v[3]);
    for (int channel = 0; channel < Channels; ++channel)
      store(out + channel * pitch + at, v[channel]);
  });
}

template <int Channels, class T>
void join_channels(T* out, const T* in, int64_t pitch, int64_t count) {
  each_vector<T>(count, [&](int64_t at) {
    const auto v = [&](int channel) { return load(in + channel * pitch + at); };
    if constexpr (Channels == 2) hn::StoreInterleaved2(v(0), v(1), Tag<T>(), out + 2 * at);
    if constexpr (Channels == 3) hn::StoreInterleaved3(v(0), v(1), v(2), Tag<T>(), out + 3 * at);
    if constexpr (Channels == 4)
      hn::StoreInterleaved4(v(0), v(1), v(2), v(3), Tag<T>(), out + 4 * at);
  });
}

// out[i][j] = in[j][i], for i below `height` and j below `width`. It touches nothing else.
template <class T>
void transpose(T* __restrict out, int64_t out_pitch, const T* __restrict in, int64_t in_pitch,
               int height, int width) {
  constexpr int kSide = 16 / sizeof(T);
  const auto split = [&](auto channels) { split_channels<channels>(out, out_pitch, in, width); };
  const auto join = [&](auto channels) { join_channels<channels>(out, in, in_pitch, height); };
  if (height == in_pitch && width >= kLanes<T> && with_small(height, split)) return;
  if (width == out_pitch && height >= kLanes<T> && with_small(width, join)) return;
  if (height >= kSide && width >= kSide) {
    // The last square of a row or a column overlaps the one before it.
    for (int64_t j = 0; j < width; j += kSide) {
      const int64_t left = j + kSide > width ? width - kSide : j;
      for (int64_t i = 0; i < height; i += kSide) {
        const int64_t top = i + kSide > height ? height - kSide : i;
        transpose_square(out + top * out_pitch + left, out_pitch, in + left * in_pitch + top,
                         in_pitch);
      }
    }
    return;
  }
  const auto by_rows = [&](auto pitch) {
    for (int64_t i = 0; i < height; ++i) {
      for (int64_t j = 0; j < width; ++j) out[i * out_pitch + j] = in[j * pitch + i];
    }
  };
  if (with_small(in_pitch, by_rows)) return;
  if (width >= height) return by_rows(in_pitch);
  for (int64_t j = 0; j < width; ++j) {
    for (int64_t i = 0; i < height; ++i) out[i * out_pitch + j] = in[j * in_pitch + i];
  }
}

template <class T>
void gather_as(void* target, const void* source, const Grid& grid) {
  T* __restrict out = static_cast<T*>(target);
  const T* __restrict in = static_cast<const T*>(source);
  const auto [rows, columns, row_stride, column_stride] = grid;
  if (column_stride == 0) {
    const auto repeat = [&, count = int64_t{rows}](auto copies) {
      // Compilers shuffle bytes poorly.
      if (sizeof(T) == 1 && count >= kLanes<T>) return join_channels<copies>(out, in, 0, count);
      for (int64_t row = 0; row < count; ++row) {
        for (int copy = 0; copy < copies; ++copy) out[row * copies + copy] = in[row];
      }
    };
    if (row_stride == 1 && with_small(columns, repeat)) return;
    for (int64_t row = 0; row < rows; ++row)
      overfill(out + row * columns, columns, in[row * row_stride]);
  } else if (row_stride == 1) {
    // The next block is most likely the next columns of these rows.
    if (column_stride >= 2 * rows && columns <= 512) {
      for (int64_t column = columns; column < 2 * columns; ++column) {
        const auto next = reinterpret_cast<uintptr_t>(in) + column * column_stride * sizeof(T);
        for (size_t line = 0; line < rows * sizeof(T); line += 64)
          __builtin_prefetch(reinterpret_cast<void*>(next + line), 0, 2);
      }
    }
    transpose(out, columns, in, column_stride, rows, columns);
  } else {
    const auto by_rows = [&, &grid = grid](auto stride) {
      for (int64_t row = 0; row < grid.rows; ++row) {
        for (int64_t column = 0; column < grid.columns; ++column) {
          out[row * grid.columns + column] = in[row * grid.row_stride + column * stride];
        }
      }
    };
    if (!with_small(column_stride, by_rows)) by_rows(column_stride);
  }
}

template <class T>
void scatter_as(void* target, const void* source, const Grid& grid) {
  T* __restrict out = static_cast<T*>(target);
  const T* __restrict in = static_cast<const T*>(source);
  const auto [rows, columns, row_stride, column_stride] = grid;
  if (row_stride == 1) return transpose(out, column_stride, in, columns, columns, rows);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column)
      out[row * row_stride + column * column_stride] = *in++;
  }
}

template <class T>
int expand_as(void* target, int room, const void* source, int64_t* counts, int count, int& used) {
  T* __restrict out = static_cast<T*>(target);
  const T* __restrict values = static_cast<const T*>(source);
  int64_t written = 0;
  int index = 0;
  for (; index < count && written + counts[index] <= room; written += counts[index++]) {
    overfill(out + written, counts[index], values[index]);
  }
  used = index;
  if (index == count) return static_cast<int>(written);
  overfill(out + written, room - written, values[index]);
  counts[index] -= room - written;
  return room;
}

}  // namespace

void write_indices(int64_t* out, int64_t first, const Grid& grid) {
  const auto [rows, columns, row_stride, column_stride] = grid;
  for (int row = 0; row < rows; ++row, out += columns, first += row_stride) {
    int64_t index = first;
    for (int column = 0; column < columns; ++column, index += column_stride) out[column] = index;
  }
}

Gather gather(int element_size) {
  return with_size(element_size, []<class T>(T) -> Gather { return gather_as<T>; });
}

Scatter scatter(int element_size) {
  return with_size(element_size, []<class T>(T) -> Scatter { return scatter_as<T>; });
}

Expand expand(int element_size) {
  return with_size(element_size, []<class T>(T) -> Expand { return expand_as<T>; });
}

}  // namespace tadwise::cpu::TADWISE_ISA
