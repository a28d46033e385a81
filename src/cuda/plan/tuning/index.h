// The tuning of scatters and of reductions of segments. The times beside the numbers are from an
// H100.
#pragma once

namespace tadwise::cuda {

struct ScatterTuning {
  int threads = 128;  // in a block of a direct scatter
  // The vectors that each of its threads takes, if the scatter fills the GPU. From 1 to 4, the time
  // moves by 0.5%.
  int unroll = 2;
  // Along an axis up to this long, each element reads the other indices to find its duplicates.
  int longest_searched_axis = 16;
  // The hash table that marks replaced values has at least this many places for each index, unless
  // there are fewer keys than that.
  int places_per_index = 4;
  // The blocks of a sort, for each SM. Each of them reads the counts of all the others.
  int sort_blocks_per_sm = 2;
};

struct BinsTuning {
  // An SM must have room for the bins of this many warps.
  int fewest_warps = 4;
  // A warp takes at least this many elements for each of its bins, which it must clear and merge,
  // and this many in all.
  int elements_per_bin = 1;
  int least_warp_elements = 256;
  // Columns that lie side by side are each a row of their own, and read the index again. So there
  // may be only this many.
  int most_columns = 4;
  int unroll = 8;
};

struct SegmentsTuning {
  int threads = 128;  // in a block
  // A thread's vector of columns is as long as gives it this many bytes of states. Longer vectors
  // need more scratch memory for the same number of threads.
  int thread_state_bytes = 64;
  // The bytes that a thread loads in one round, and the most steps that it takes for them.
  int round_bytes = 128;
  int most_unroll = 16;
  // Reducers of up to this many bytes take so little code that each step of a round can end a
  // segment.
  int unrolled_state_bytes = 16;
  // Resident threads for each SM. The chunks are sized so that all run in one wave. The second
  // number is for single columns.
  int threads_per_sm = 512;
  int narrow_threads_per_sm = 1024;
  // The most scratch memory for the chunks' states.
  int most_state_bytes = 8 << 20;
  // A chunk has at least this many rounds.
  int least_chunk_rounds = 2;
  // A scatter's round also holds the output's old values, so it may load this many bytes.
  int scatter_round_bytes = 192;
};

inline constexpr ScatterTuning kScatterTuning;
inline constexpr BinsTuning kBinsTuning;
inline constexpr SegmentsTuning kSegmentsTuning;

}  // namespace tadwise::cuda
