// The tuning of top-k and of the sampler. The times beside the numbers are from an H100.
#pragma once

namespace tadwise::cuda {

struct SelectTuning {
  // A lane of a team within a warp should have this many elements, and may have twice as many.
  int lane_elements = 16;
  // A row up to this long is sorted whole, by one thread.
  int sorted_length = 16;
  // The shared memory that the lists of one warp's teams may take.
  int warp_list_bytes = 8 << 10;
  // A thread of a block should have this many elements. With twice as many, the first 50 of one row
  // of 128,256 take 1.07 times as long.
  int thread_elements = 32;
  // The bytes of the keys that it takes at once, in the first pass and in a later one. Halving
  // either changes the benchmarks' rows by 5% at most.
  int first_key_bytes = 64;
  int later_key_bytes = 32;
  // The most spans in a thread's summary.
  int most_spans = 16;
  int fewest_threads = 128;
  int most_threads = 1024;
  // The threads of a block that shares its SM, and reads its row once. With half as many, 2,048
  // rows of 128,256 take 1.3 times as long.
  int shared_sm_threads = 512;
  // A row is shared by a cluster only if each block gets this many elements.
  int least_cluster_part = 4096;
  // A row is cut into parts for a second launch only if each has this many elements, and this many
  // times k.
  int least_grid_part = 16384;
  int least_part_per_k = 8;
  // What a cluster must leave to each of its blocks for that second launch to pay.
  int most_cluster_part = 65536;
  // The fewest candidates that a block has room for. Ties and bad luck make more than k.
  int least_capacity = 1024;
};

inline constexpr SelectTuning kSelectTuning;

}  // namespace tadwise::cuda
