// The tuning of elementwise kernels, with and without transposing tiles.
// common.h explains the measurements beside the numbers.
#pragma once

namespace tadwise::cuda {

struct MapTuning {
  // Long vectors are halved if one vector of each small input, which comes from the cache, would
  // take more than this many bytes in all.
  int cached_vector_bytes = 96;
  // The threads of a block.
  int threads = 128;  // halved 1.00, doubled 1.00
  // What a thread should have in flight, in its loads or its stores, to keep the memory busy.
  int bytes_in_flight = 32;  // halved 1.00, doubled 1.00
  // The most vectors that a thread takes to get there.
  int most_unroll = 4;  // halved 0.99

  // Up to this extent of the last axis, the cache serves a transposed input as well as a tile does.
  int untiled_extent = 4;  // halved 1.74, doubled 0.82
  // The two transposed axes make a plane. One of up to this many bytes is too small to fill a tile,
  // and is read through the cache.
  int small_plane_bytes = 2048;
  // A plane whose last axis is no longer than `short_plane_side` is read through the cache up to
  // this many bytes.
  int short_plane_bytes = 5120;  // halved 1.34, doubled 1.26
  int short_plane_side = 64;
};

inline constexpr MapTuning kMapTuning;

// The tiled inputs are consecutive along axis A, and the outputs along axis B.
struct TransposeTuning {
  // The threads of a block, unless its tile is misaligned and has room for twice as many.
  int threads = 256;  // halved 0.97, doubled 1.07
  // The vectors that a thread stages and stores.
  int unroll = 4;  // halved 0.96, doubled 1.08
  // The most that a block's tiles hold; and the most shared memory that they
  // take, with their padding.
  int tile_bytes = 32 * 1024;    // halved 0.96
  int shared_bytes = 46 * 1024;  // halved 1.06, doubled 0.95
  // An expression of no more instructions than this leaves registers for larger tiles.
  int light_cost = 8;  // halved 0.89, doubled 1.04

  // One tile spans axis A up to this extent.
  int spanned_a = 112;  // halved 1.00, doubled 0.99
  // One tile spans axis B up to this extent, if the outputs' rows are aligned.
  int spanned_aligned_b = 128;  // halved 0.99, doubled 1.00
  // One tile spans axis B up to this extent, if the outputs' rows are misaligned.
  int spanned_misaligned_b = 320;  // halved 0.93, doubled 1.05
  // One tile spans axis B up to this extent, if the outputs' rows are misaligned bytes.
  int spanned_misaligned_byte_b = 512;  // halved 0.99

  // A tile that does not span B has this many vectors along it, if all rows are aligned.
  int aligned_vectors = 8;  // halved 1.04, doubled 0.98
  // A misaligned tile stages more than it uses along its edges, so it has
  // this many vectors along B.
  int misaligned_vectors = 20;  // halved 1.00, doubled 1.01
  // A misaligned tile of bytes has this many vectors along B.
  int misaligned_byte_vectors = 14;  // halved 1.02, doubled 1.07
  // Output rows of bytes that are shorter than this end so often that narrow tiles suit them.
  int short_byte_row = 8192;

  // Consecutive blocks follow axis A if B is this many times as long, so that the lines which two
  // tiles share are still in the cache.
  int longer_axis_ratio = 32;
};

inline constexpr TransposeTuning kTransposeTuning;

}  // namespace tadwise::cuda
