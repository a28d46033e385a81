// The tuning of elementwise kernels.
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
  // An input of more bytes than this, which is read again for each index along an outer axis, would
  // have left the cache by then. The blocks then take those indices in turn.
  int streamed_bytes = 4 << 20;
};

inline constexpr MapTuning kMapTuning;

}  // namespace tadwise::cuda
