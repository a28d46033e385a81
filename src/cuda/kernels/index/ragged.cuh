// A repeat with a count for each index of the last axis, in three launches:
//   partial: each block sums one chunk of the counts.
//   merge:   one block scans those sums, which gives each chunk's first output position.
//   finish:  each block scans its chunk's counts in shared memory. Its threads then take vectors of
//            output positions, and find each position's source by a search in that scan.
// Work is shared out by output position, so that the threads stay evenly loaded even if there is
// one huge count or a long run of zeros.
//
// With counts 2 0 5 1, the scan is 2 2 7 8. A position's source is the first index whose entry is
// above it. With vectors of 4:
//
//   position   0 1 2 3 | 4 5 6 7
//   source     0 0 2 2 | 2 2 2 3
//   thread        0    |    1
//
// A thread finds its vector's first source by bisection, and walks on from there for the others.
#pragma once

#include "access/evaluate.cuh"
#include "collective/warp.cuh"

namespace tw {

constexpr RaggedConfig kRagged = kConfig;
using RaggedParameters = ParametersOf<RaggedGeometry>;

using Count = IntegerOfSize<kRagged.count_size, kRagged.counts_are_signed>;

// A chunk of numbers in shared memory. Sums stop at one past the total, so none overflows.
class Chunk {
 public:
  TW_METHOD explicit Chunk(const RaggedGeometry& g)
      : g_(g), entries_(reinterpret_cast<Unsigned*>(shared_memory())) {}

  TW_METHOD Unsigned& operator[](int index) const {
    return entries_[index + index / kCountsPerThread];
  }
  TW_METHOD Unsigned too_many() const { return static_cast<Unsigned>(g_.total) + 1; }
  TW_METHOD Unsigned add(Unsigned a, Unsigned b) const { return min_of(a + b, too_many()); }

  // Count `index` of a chunk. A negative one reads as too many.
  TW_METHOD Unsigned count(Index chunk, int index) const {
    const i64 at = i64{chunk} * kCountsPerChunk + index;
    if (at >= g_.length) return 0;
    const auto value =
        static_cast<u64>(global_pointer<const Count>(g_.counts)[at * g_.count_stride]);
    return static_cast<Unsigned>(min_of<u64>(value, too_many()));
  }

  // Sets entry i to `start` plus numbers 0 to i.
  template <class NumberAt>
  TW_METHOD void scan(Unsigned start, const NumberAt& number_at) const {
    const int thread = static_cast<int>(thread_index());
    Unsigned own[kCountsPerThread];
    TW_UNROLL
    for (int i = 0; i < kCountsPerThread; ++i) own[i] = number_at(thread + i * kRaggedThreads);
    TW_UNROLL
    for (int i = 0; i < kCountsPerThread; ++i) (*this)[thread + i * kRaggedThreads] = own[i];
    sync_block();
    TW_UNROLL
    for (int i = 0; i < kCountsPerThread; ++i) {
      own[i] = add(i == 0 ? 0 : own[i - 1], (*this)[thread * kCountsPerThread + i]);
    }
    const Unsigned before = add(start, sum_before(own[kCountsPerThread - 1]));
    TW_UNROLL
    for (int i = 0; i < kCountsPerThread; ++i)
      (*this)[thread * kCountsPerThread + i] = add(before, own[i]);
    sync_block();
  }

  // The sum of `own` over the block's earlier threads.
  TW_METHOD Unsigned sum_before(Unsigned own) const {
    const u32 lane = thread_index() % 32;
    const u32 warp = thread_index() / 32;
    Unsigned before = 0;
    TW_UNROLL
    for (u32 mask = 1; mask < 32; mask *= 2) {
      const Unsigned other_half = shuffle_xor(own, mask);
      if ((lane & mask) != 0) before = add(before, other_half);
      own = add(own, other_half);
    }
    Unsigned* of_warps = entries_ + kRaggedSharedEntries - 32;
    if (lane == 0) of_warps[warp] = own;
    sync_block();
    for (u32 earlier = 0; earlier < warp; ++earlier) before = add(before, of_warps[earlier]);
    return before;
  }

  // The first entry above `position`. There must be one.
  TW_METHOD int find(Unsigned position) const {
    int below = 0;
    TW_UNROLL
    for (int step = kCountsPerChunk / 2; step > 0; step /= 2) {
      if ((*this)[below + step - 1] <= position) below += step;
    }
    return below;
  }

 private:
  const RaggedGeometry& g_;
  Unsigned* entries_;
};

TW_FN void sum_chunk(const RaggedGeometry& g, const Chunk& chunk) {
  Unsigned own = 0;
  TW_UNROLL
  for (int i = 0; i < kCountsPerThread; ++i) {
    own = chunk.add(
        own, chunk.count(block_index(), static_cast<int>(thread_index()) + i * kRaggedThreads));
  }
  own = chunk.add(own, chunk.sum_before(own));
  if (thread_index() + 1 == kRaggedThreads)
    global_pointer<Unsigned>(g.starts)[block_index() + 1] = own;
}

// Up to where a chunk's own block writes, if its positions begin at `start`: a multiple of `piece`
// that is at least a piece further on.
TW_FN Index own_end(const RaggedGeometry& g, Index start) {
  const auto piece = static_cast<Index>(g.piece);
  return (start + 2 * piece - 1) & -piece;
}

// One block turns the chunks' sums into their starts. The entry after those says whether any chunk
// has more positions than its own block writes.
TW_FN void scan_chunks(const RaggedGeometry& g, const Chunk& chunk) {
  Unsigned* ends = global_pointer<Unsigned>(g.starts) + 1;
  Unsigned total = 0;
  if (thread_index() == 0) ends[g.chunks] = 0;
  for (i64 first = 0; first < g.chunks; first += kCountsPerChunk) {
    const i64 left = g.chunks - first;
    chunk.scan(total, [&](int i) { return i < left ? ends[first + i] : 0; });
    for (int i = static_cast<int>(thread_index()); i < kCountsPerChunk && i < left;
         i += kRaggedThreads) {
      ends[first + i] = chunk[i];
      if (chunk[i] >
          static_cast<Unsigned>(own_end(g, static_cast<Index>(i == 0 ? total : chunk[i - 1]))))
        ends[g.chunks] = 1;
    }
    total = chunk[kCountsPerChunk - 1];
    sync_block();
  }
  if (thread_index() != 0) return;
  ends[-1] = 0;
  if (total != static_cast<Unsigned>(g.total)) *global_pointer<i64>(g.bad_counts) = 1;
}

TW_FN Result<0> copy_of(const RaggedParameters& p, const Cursor& row, Index source) {
  const Elements<1> input{{load_element<0>(p, offset_of<0>(p, row, source))}};
  return result_of<0>(evaluate(input));
}

// Writes output positions `begin` to `end` where each has a few elements along axis 0, and the
// output is one run of them all. `source_of` is described at `write_positions`.
template <class SourceOf>
TW_FN void write_interleaved(const RaggedParameters& p, Index begin, Index end,
                             const SourceOf& source_of) {
  const auto thread = static_cast<Index>(thread_index());
  const auto width = static_cast<Index>(p.axes[0].extent.value);
  const PeeledRange run((end - begin) * width, head_length<1>(p, begin * width));
  Index source = 0;
  const auto element = [&](Index offset, bool follows) {
    const Division place = divide(offset, p.axes[0].extent);
    source = source_of(place.quotient, source, follows);
    return copy_of(p, moved<0, 1>(p, {}, place.remainder), source);
  };
  for (Index vector = thread; vector < run.vectors; vector += kRaggedThreads) {
    const Index offset = begin * width + run.vector_position(vector);
    Result<0> values[kVector];
    TW_UNROLL
    for (int i = 0; i < kVector; ++i) values[i] = element(offset + i, i > 0);
    store_consecutive<1>(p, offset, Converted<1>([&](int i) { return values[i]; }).words);
  }
  if (thread < run.edges) {
    const Index offset = begin * width + run.edge_position(thread);
    source = 0;
    store_value<1>(p, {}, element(offset, false), offset);
  }
}

// Writes output positions `begin` to `end`. It calls `source_of(position, earlier, follows)`, where
// `earlier` is the source that this thread found last, and `follows` says that it was found for
// position - 1.
template <class SourceOf>
TW_FN void write_positions(const RaggedParameters& p, Index begin, Index end,
                           const SourceOf& source_of) {
  const auto thread = static_cast<Index>(thread_index());
  if constexpr (kRagged.interleaved) return write_interleaved(p, begin, end, source_of);
  const PeeledRange run(end - begin, kVector > 1 ? head_length<1>(p, begin) : 0);
  Index source = 0;
  for (Index vector = thread; vector < run.vectors; vector += kRaggedThreads) {
    const Index position = begin + run.vector_position(vector);
    Index sources[kVector];
    TW_UNROLL
    for (int i = 0; i < kVector; ++i) sources[i] = source = source_of(position + i, source, i > 0);
    for (Index other = 0; other < (kRank == 1 ? 1 : p.geometry.others); ++other) {
      Cursor row = moved<0, kRank - 1>(p, {}, other);
      const Converted<1> values([&](int i) { return copy_of(p, row, sources[i]); });
      row.along = position;
      store_vector<1>(p, row, values.words);
    }
  }
  if (kVector > 1 && thread < run.edges) {
    const Index position = begin + run.edge_position(thread);
    store_value<1>(p, {}, copy_of(p, {}, source_of(position, 0, false)), position);
  }
}

// The grid has an extra block for each piece of the output, and then a block for each chunk of
// counts. Those take the last chunks first, which the cache still has. Only a chunk with large
// counts has more positions than its own block writes, and the extra blocks write those.
TW_FN void expand(const RaggedParameters& p, const Chunk& chunk) {
  const RaggedGeometry& g = p.geometry;
  const Index* starts = global_pointer<const Index>(g.starts);
  const auto chunks = static_cast<Index>(g.chunks);
  const auto piece = static_cast<Index>(g.piece);
  const auto total = static_cast<Index>(g.total);
  const Index pieces = static_cast<Index>(block_count()) - chunks;

  const bool is_extra = static_cast<Index>(block_index()) < pieces;
  Index number = static_cast<Index>(block_count() - 1 - block_index());
  Index begin = is_extra ? static_cast<Index>(block_index()) * piece : starts[number];
  if (starts[chunks] != total) {
    // Bad counts: a table of sources must still hold indices that exist.
    if (is_extra)
      write_positions(p, begin, min_of(begin + piece, total), [](Index, Index, bool) { return 0; });
    return;
  }
  if (is_extra) {
    if (starts[chunks + 1] == 0) return;
    number = 0;
    for (Index left = chunks; left > 1; left -= left / 2) {
      if (starts[number + left / 2] <= begin) number += left / 2;
    }
    if (begin < own_end(g, starts[number])) return;
  }
  const Index end =
      min_of(is_extra ? begin + piece : own_end(g, starts[number]), starts[number + 1]);
  if (begin >= end) return;

  const Index first_source = number * kCountsPerChunk;
  // The sources are on their way while the counts are scanned.
  const Index own_source = first_source + static_cast<Index>(thread_index()) * kCountsPerThread;
  if (kAccessOf<0> != Access::index && own_source < g.length)
    prefetch_global(address_of<0>(p, offset_of<0>(p, {}, own_source)));
  chunk.scan(starts[number], [&](int i) { return chunk.count(number, i); });
  write_positions(p, begin, end, [&](Index position, Index earlier, bool follows) {
    const auto wanted = static_cast<Unsigned>(position);
    int index = earlier < first_source ? 0 : static_cast<int>(earlier - first_source);
    if (!follows && chunk[index] <= wanted) index = chunk.find(wanted);
    while (follows && chunk[index] <= wanted) ++index;
    return first_source + index;
  });
}

TW_FN void run(const RaggedParameters& p) {
  const RaggedGeometry& g = p.geometry;
  if (g.phase != Phase::partial) wait_for_previous_kernel();
  let_next_kernel_start();
  const Chunk chunk(g);
  if (g.phase == Phase::partial) return sum_chunk(g, chunk);
  if (g.phase == Phase::merge) return scan_chunks(g, chunk);
  expand(p, chunk);
}

}  // namespace tw
