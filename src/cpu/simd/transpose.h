// Transposes of small matrices, in registers.
//
// A square of 16-byte vectors is transposed by interleaving the upper half of its rows with the
// lower half, once for each bit of its side. With four lanes:
//
//   a0 a1 a2 a3        a0 c0 a1 c1        a0 b0 c0 d0
//   b0 b1 b2 b3   ->   a2 c2 a3 c3   ->   a1 b1 c1 d1
//   c0 c1 c2 c3        b0 d0 b1 d1        a2 b2 c2 d2
//   d0 d1 d2 d3        b2 d2 b3 d3        a3 b3 c3 d3
//
// A wider vector holds the rows of two squares, one in each half, and no shuffle crosses between
// the halves. A side of 2 to 4, such as the channels of pixels, is too short for squares. It is
// split or joined by Highway's interleaved loads and stores.
#pragma once

#include "cpu/simd/vectors.h"

namespace tadwise::cpu::TADWISE_ISA {

template <class T>
inline constexpr int kSquareSide = kSquareBytes / sizeof(T);

// The lanes of `a` and `b` in turn, from lane First of each. If Side is given, each run of so many
// lanes is interleaved by itself.
template <int First, int Side = 0, class V>
TADWISE_INLINE V interleave(V a, V b) {
  constexpr size_t kSide = Side != 0 ? Side : kLanesOf<V>;
  return [&]<size_t... Lane>(std::index_sequence<Lane...>) {
    return __builtin_shufflevector(
        a, b, (Lane / kSide * kSide + First + Lane % kSide / 2 + Lane % 2 * kLanesOf<V>)...);
  }
  (std::make_index_sequence<kLanesOf<V>>());
}

// Transposes one square or two. `in(j)` and `out(i)` give the address of a row, and the second
// square's rows follow the first one's in the input.
template <class T, int Squares, class OutRow, class InRow>
TADWISE_INLINE void transpose_squares(const OutRow& out, const InRow& in) {
  constexpr int kSide = kSquareSide<T>;
  using Bits = Vector<T, Squares * kSide>;
  Bits rows[kSide];
  Bits mixed[kSide];
  TADWISE_UNROLL
  for (int j = 0; j < kSide; ++j) {
    if constexpr (Squares == 1) {
      rows[j] = load<T, kSide>(in(j));
    } else {
      rows[j] = join_halves(load<T, kSide>(in(j)), load<T, kSide>(in(j + kSide)));
    }
  }
  constexpr int kRounds = __builtin_ctz(kSide);
  TADWISE_UNROLL
  for (int round = 0; round < kRounds; ++round) {
    TADWISE_UNROLL
    for (int i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = interleave<0, kSide>(rows[i], rows[i + kSide / 2]);
      mixed[2 * i + 1] = interleave<kSide / 2, kSide>(rows[i], rows[i + kSide / 2]);
    }
    TADWISE_UNROLL
    for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
  TADWISE_UNROLL
  for (int i = 0; i < kSide; ++i) store(out(i), rows[i]);
}

// Sets out(i)[j] = in(j)[i], for i below `height` and j below `width`. Both must be at least a
// square's side. The last square of a row or of a column overlaps the one before it.
template <class T, int Squares = (kVectorBytes > kSquareBytes ? 2 : 1), class OutRow, class InRow>
TADWISE_INLINE void transpose_by_squares(const OutRow& out, const InRow& in, int64_t height,
                                         int64_t width) {
  constexpr int kSide = kSquareSide<T>;
  constexpr int kWidth = Squares * kSide;
  if constexpr (Squares > 1) {
    if (width < kWidth) return transpose_by_squares<T, 1>(out, in, height, width);
  }
  for (int64_t j = 0; j < width; j += kWidth) {
    const int64_t left = min(j, width - kWidth);
    for (int64_t i = 0; i < height; i += kSide) {
      const int64_t top = min(i, height - kSide);
      transpose_squares<T, Squares>([&](int row) { return out(top + row) + left; },
                                    [&](int row) { return in(left + row) + top; });
    }
  }
}

#if TADWISE_HAS_HIGHWAY
// Turns `count` pixels into a row for each channel. There must be at least a vector of pixels,
// since the last vector overlaps the one before it.
template <int Channels, class T>
[[gnu::noinline]] void split_channels(T* out, int64_t pitch, const T* in, int64_t count) {
  const hn::ScalableTag<T> tag;
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(tag));
  for (int64_t next = 0; next < count; next += kStep) {
    const int64_t at = min(next, count - kStep);
    hn::Vec<decltype(tag)> v[4];
    if constexpr (Channels == 2) hn::LoadInterleaved2(tag, in + 2 * at, v[0], v[1]);
    if constexpr (Channels == 3) hn::LoadInterleaved3(tag, in + 3 * at, v[0], v[1], v[2]);
    if constexpr (Channels == 4) hn::LoadInterleaved4(tag, in + 4 * at, v[0], v[1], v[2], v[3]);
    TADWISE_UNROLL
    for (int channel = 0; channel < Channels; ++channel)
      hn::StoreU(v[channel], tag, out + channel * pitch + at);
  }
}

// Turns a row for each channel into `count` pixels, which must be at least a vector of them.
template <int Channels, class T>
[[gnu::noinline]] TADWISE_FLATTEN void join_channels(T* out, const T* in, int64_t pitch,
                                                     int64_t count) {
  const hn::ScalableTag<T> tag;
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(tag));
  for (int64_t next = 0; next < count; next += kStep) {
    const int64_t at = min(next, count - kStep);
    const auto v = [&](int channel) { return hn::LoadU(tag, in + channel * pitch + at); };
    if constexpr (Channels == 2) hn::StoreInterleaved2(v(0), v(1), tag, out + 2 * at);
    if constexpr (Channels == 3) hn::StoreInterleaved3(v(0), v(1), v(2), tag, out + 3 * at);
    if constexpr (Channels == 4) hn::StoreInterleaved4(v(0), v(1), v(2), v(3), tag, out + 4 * at);
  }
}
#else
// Without Highway, the compiler finds shuffles for these plain loops.
template <int Channels, class T>
[[gnu::noinline]] void split_channels(T* out, int64_t pitch, const T* in, int64_t count) {
#pragma omp simd
  for (int64_t at = 0; at < count; ++at) {
    TADWISE_UNROLL
    for (int channel = 0; channel < Channels; ++channel)
      out[channel * pitch + at] = in[at * Channels + channel];
  }
}

template <int Channels, class T>
[[gnu::noinline]] void join_channels(T* __restrict out, const T* __restrict in, int64_t pitch,
                                     int64_t count) {
  for (int64_t at = 0; at < count; ++at) {
    TADWISE_UNROLL
    for (int channel = 0; channel < Channels; ++channel)
      out[at * Channels + channel] = in[channel * pitch + at];
  }
}
#endif

}  // namespace tadwise::cpu::TADWISE_ISA
