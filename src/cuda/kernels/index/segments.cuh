// Reduces segments of an axis (index/segment_sources.cuh), for each of many columns. The places are
// cut into equal chunks, wherever the segments lie, so one long segment takes no longer than many
// short ones. A warp takes one chunk of a few adjacent vectors of columns. If there are fewer of
// those than lanes, the other lanes take consecutive places.
//
// A segment within one chunk is stored at once. One that spans chunks leaves a state in each, and
// the chunk in which it ends merges those in a last launch. For chunks of 4 places:
//
//   segment       a a b b | b b b b | b c c d | d d e e
//   stored        a       |         |   c     |     e
//   first state           | b       | b       | d
//   last state        b   |         |       d |
//
// So that no thread has many states to merge, a launch in between merges those of each span of
// kChunksPerSpan chunks that lies within one segment.
#pragma once

#include "index/segment_sources.cuh"

namespace tw {

// A warp's lanes form a grid: kWarpRows rows, which take consecutive places, by kColumnLanes
// adjacent vectors.
constexpr int kColumnLanes = kSegments.column_lanes;
constexpr int kWarpRows = 32 / kColumnLanes;

// What the later launches know of a chunk's first segment.
struct ChunkHead {
  Segments::Segment segment;
  Index first_chunk;  // where it began; or -1, if that is this chunk
  Index ends_here;    // 0 if it goes on past this chunk
};
static_assert(sizeof(ChunkHead) <= kChunkHeadBytes);

// The state of one column of one chunk or span, in one of the geometry's arrays.
TW_FN Reducers& saved_state(const SegmentsGeometry& g, u64 states, Index chunk, int column,
                            Index vector) {
  return global_pointer<Reducers>(
      states)[(chunk * kVector + column) * g.total_vectors.value + vector];
}

// One thread's share of a chunk.
class ChunkReducer {
 public:
  TW_METHOD ChunkReducer(const SegmentsParameters& p, Index chunk, Index vector)
      : p_(p),
        segments_(p),
        chunk_(chunk),
        is_active_(vector < static_cast<Index>(p.geometry.total_vectors.value)),
        vector_(is_active_ ? vector : static_cast<Index>(p.geometry.total_vectors.value) - 1),
        columns_(place_vector<0, kKeptRank>(p, {}, vector_).cursor) {}

  TW_METHOD void run() {
    const PlaceRange all = segments_.places();
    const PlaceRange own = share_of(all);
    const bool writes_head = p_.geometry.chunks > 1 && vector_ < kColumnLanes;
    ChunkHead head{{}, -1, 0};
    if (own.first < own.end) {
      segments_.start_at(own.first);
      head.segment = segments_.segment();
      is_in_first_ = segments_.began_before(own.first);
      first_number_ = head.segment.number;
      const bool began_before = is_in_first_;
      reduce(own);
      head.ends_here = !is_in_first_;
      if (began_before && writes_head) {
        const Index first_place =
            max_of(segments_.first_place_of(head.segment, own.first), all.first);
        head.first_chunk = min_of((first_place - all.first) / chunk_length(all), chunk_ - 1);
      }
    }
    if (writes_head && thread_index() % 32 == 0)
      global_pointer<ChunkHead>(p_.geometry.chunk_heads)[chunk_] = head;

    const PlaceRange numbers = share_of({0, static_cast<Index>(p_.geometry.segments)});
    if (is_active_)
      segments_.check_and_fill({numbers.first + warp_row(), numbers.end}, kWarpRows, columns_);
  }

 private:
  static constexpr int kUnroll = kSegments.unroll;

  struct Loaded {
    Segments::Step step;
    Fragment fragment;
  };

  static TW_METHOD Index warp_row() {
    return static_cast<Index>(thread_index() % 32 / kColumnLanes);
  }
  // The lane that has this one's columns in the given row of the warp.
  static TW_METHOD u32 lane_at(Index row) {
    return static_cast<u32>(row) * kColumnLanes + thread_index() % kColumnLanes;
  }
  static TW_METHOD bool in_any_lane(bool holds) {
    return kWarpRows == 1 ? holds : ballot(holds) != 0;
  }

  TW_METHOD Index chunk_length(const PlaceRange& all) const {
    const auto chunks = static_cast<Index>(p_.geometry.chunks);
    return (all.end - all.first + chunks - 1) / chunks;
  }
  TW_METHOD PlaceRange share_of(const PlaceRange& all) const {
    const Index length = chunk_length(all);
    return {min_of(all.first + chunk_ * length, all.end),
            min_of(all.first + (chunk_ + 1) * length, all.end)};
  }

  TW_METHOD void reduce(const PlaceRange& own) {
    TW_ROLLED
    for (Index start = own.first; start < own.end; start += kUnroll * kWarpRows) {
      const auto place = [&](int item) { return start + item * kWarpRows + warp_row(); };
      Loaded round[kUnroll];
      load(round, [&](int item) { return min_of(place(item), own.end - 1); });
      if constexpr (kSegments.unrolls_ends) {
        TW_UNROLL
        for (int item = 0; item < kUnroll; ++item) {
          if (start + item * kWarpRows >= own.end) continue;
          if (!add_unless_ending(round[item], place(item), own.end))
            take_ending_step(round[item], place(item), own.end);
        }
      } else {
        TW_ROLLED
        for (int item = 0; item < kUnroll && start + item * kWarpRows < own.end; ++item) {
          Loaded ending;
          item = add_until_end(round, item, place, own.end, ending);
          if (item < kUnroll) take_ending_step(ending, place(item), own.end);
        }
      }
      totals_.end_batch();
    }
    if (is_open_ && warp_row() == 0)
      save(is_in_first_ ? p_.geometry.first_states : p_.geometry.last_states, totals_);
  }

  // Adds a step and returns true, unless a segment or the chunk ends in it.
  TW_METHOD bool add_unless_ending(const Loaded& loaded, Index place, Index end) {
    if (in_any_lane(place + 1 >= end || !segments_.continues_past(loaded.step, place)))
      return false;
    add(totals_, loaded.fragment, place);
    has_lane_totals_ = true;
    return true;
  }

  // Adds the round's steps from `first` on, up to one in which a segment or the chunk ends. Returns
  // that step's number, and copies it to `ending`. If there is none, it returns the number of
  // steps.
  template <class PlaceOf>
  TW_METHOD int add_until_end(const Loaded* round, int first, const PlaceOf& place, Index end,
                              Loaded& ending) {
    // Returning from within the loop would have the compiler move the round to local memory.
    int found = kUnroll;
    TW_UNROLL
    for (int item = 0; item < kUnroll; ++item) {
      if (item < first || found < kUnroll) continue;
      if (add_unless_ending(round[item], place(item), end)) continue;
      ending = round[item];
      found = item;
    }
    return found;
  }

  // Past the chunk's end its last place is loaded again, which keeps branches from between the
  // loads.
  template <class PlaceOf>
  TW_METHOD void load(Loaded* round, const PlaceOf& place) const {
    const auto cursor = [&](int item) {
      return moved<kKeptRank, kRank>(p_, columns_,
                                     segments_.position_of(round[item].step, place(item)));
    };
    TW_UNROLL
    for (int item = 0; item < kUnroll; ++item) round[item].step = segments_.step_at(place(item));
    TW_UNROLL
    for (int item = 0; item < kUnroll; ++item)
      load_direct_inputs<kAllSlots>(p_, cursor(item), round[item].fragment);
    TW_UNROLL
    for (int item = 0; item < kUnroll; ++item) {
      if (is_active_) segments_.load_old(round[item].step, columns_);
    }
    TW_UNROLL
    for (int item = 0; item < kUnroll; ++item)
      load_tables<kAllSlots>(p_, cursor(item), round[item].fragment);
  }

  TW_METHOD void add(ColumnTotals& totals, const Fragment& fragment, Index place) const {
    TW_UNROLL
    for (int i = 0; i < kVector; ++i)
      totals.at[i].add(evaluate_element(fragment, i), segments_.position_in_segment(place));
  }

  // Takes a step in which a segment or the chunk ends. It scans down the rows of the warp, stores
  // each finished segment, and carries the open one in the first row.
  TW_METHOD void take_ending_step(const Loaded& loaded, Index unclamped_place, Index end) {
    if (kWarpRows > 1 && has_lane_totals_) merge_warp_rows();
    has_lane_totals_ = false;
    const Index place = min_of(unclamped_place, end - 1);
    segments_.advance(loaded.step, place);
    if (unclamped_place < end) add(totals_, loaded.fragment, place);
    const bool is_last = !segments_.continues_past(loaded.step, place);
    totals_.end_batch();
    scan_warp_rows();

    const bool ends_first = is_in_first_ && is_last && segments_.segment().number == first_number_;
    if (is_last && unclamped_place < end && is_active_) {
      if (ends_first) {
        save(p_.geometry.first_states, totals_);
      } else {
        segments_.store(loaded.step, columns_, totals_);
      }
    }
    if (in_any_lane(ends_first)) is_in_first_ = false;
    is_open_ = !is_last;
    if constexpr (kWarpRows > 1) {
      // Every lane goes on from the last one's segment, and the first from its totals.
      const u32 last_lane = lane_at(kWarpRows - 1);
      is_open_ = shuffle_word(is_open_ ? 1 : 0, last_lane) != 0;
      totals_ = shuffle(totals_, last_lane);
      segments_.set_segment(shuffle(segments_.segment(), last_lane));
    }
    if (!is_open_ || warp_row() != 0) totals_ = {};
    if (!is_open_) segments_.leave();
  }

  // Gives each lane the totals of its segment up to its own place: a segmented scan (Hillis and
  // Steele).
  TW_METHOD void scan_warp_rows() {
    const auto number = segments_.segment().number;
    TW_UNROLL
    for (int distance = 1; distance < kWarpRows; distance *= 2) {
      const u32 source = lane_at(max_of(warp_row() - distance, Index{0}));
      const ColumnTotals earlier = shuffle(totals_, source);
      if ((shuffle(number, source) == number) & (warp_row() >= distance))
        totals_ = earlier.merged(totals_);
    }
  }

  // Moves the totals of all the rows of the warp to the first.
  TW_METHOD void merge_warp_rows() {
    totals_.end_batch();
    TW_UNROLL
    for (u32 mask = kColumnLanes; mask < 32; mask *= 2)
      totals_ = totals_.merged(shuffle_xor(totals_, mask));
    if (warp_row() != 0) totals_ = {};
  }

  // Only bad offsets can leave a segment open where there is no scratch memory.
  TW_METHOD void save(u64 states, const ColumnTotals& totals) const {
    if (!is_active_ || p_.geometry.chunks == 1) return;
    TW_UNROLL
    for (int i = 0; i < kVector; ++i)
      saved_state(p_.geometry, states, chunk_, i, vector_) = totals.at[i];
  }

  const SegmentsParameters& p_;
  Segments segments_;
  Index chunk_;
  bool is_active_;  // a lane past the last columns does those again, and stores nothing
  Index vector_;
  Cursor columns_;
  ColumnTotals totals_;
  bool has_lane_totals_ = false;  // the rows have added to totals of their own
  bool is_open_ = false;          // the last place that was taken does not end its segment
  bool is_in_first_ = false;      // a segment from an earlier chunk has not yet ended
  decltype(Segments::Segment::number) first_number_;
};

// A thread of the later launches, which has one column of one chunk or one span.
class SavedColumn {
 public:
  TW_METHOD explicit SavedColumn(const SegmentsParameters& p) : p_(p), g_(p.geometry) {
    const Division split = divide(
        static_cast<Index>(block_index() * thread_count() + thread_index()), g_.total_vectors);
    vector_ = split.remainder;
    column_ = static_cast<int>(split.quotient % kVector);
    number_ = split.quotient / kVector;
  }

  TW_METHOD void merge_span() const {
    const Index first = number_ * kChunksPerSpan;
    const Index end = first + kChunksPerSpan;
    if (end > g_.chunks) return;
    const Index first_chunk = head_of(end - 1).first_chunk;
    if (first_chunk >= 0 && first_chunk < first)
      saved_state(g_, g_.span_states, number_, column_, vector_) =
          merged({}, g_.first_states, first, end);
  }

  TW_METHOD void finish_chunk() const {
    if (number_ >= g_.chunks) return;
    const ChunkHead head = head_of(number_);
    if (head.first_chunk < 0 || head.ends_here == 0) return;
    const Index first = head.first_chunk + 1;
    const Index end = number_ + 1;
    const Index first_span = (first + kChunksPerSpan - 1) / kChunksPerSpan;
    const Index end_span = g_.span_states == 0 ? 0 : end / kChunksPerSpan;
    Reducers totals = saved_state(g_, g_.last_states, head.first_chunk, column_, vector_);
    if (first_span < end_span) {
      totals = merged(totals, g_.first_states, first, first_span * kChunksPerSpan);
      totals = merged(totals, g_.span_states, first_span, end_span);
    }
    totals = merged(totals, g_.first_states,
                    first_span < end_span ? end_span * kChunksPerSpan : first, end);

    const Cursor columns = place_vector<0, kKeptRank>(p_, {}, vector_).cursor;
    const bool is_past_end =
        kLoader.tail == Tail::striped &&
        columns.along + column_ * g_.vectors.value >= p_.axes[kVectorAxis].extent.value;
    if (!is_past_end) Segments(p_).store_column(head.segment, columns, column_, totals);
  }

 private:
  TW_METHOD const ChunkHead& head_of(Index chunk) const {
    return global_pointer<const ChunkHead>(g_.chunk_heads)[chunk];
  }

  // Merges states `first` to `end` - 1 into `totals`. Small states are loaded several at a time.
  TW_METHOD Reducers merged(Reducers totals, u64 states, Index first, Index end) const {
    constexpr int kAtOnce = sizeof(Reducers) <= 16 ? 8 : 1;
    TW_ROLLED
    for (; first < end; first += kAtOnce) {
      Reducers loaded[kAtOnce];
      TW_UNROLL
      for (int item = 0; item < kAtOnce; ++item)
        loaded[item] = saved_state(g_, states, min_of(first + item, end - 1), column_, vector_);
      TW_UNROLL
      for (int item = 0; item < kAtOnce; ++item) {
        if (first + item < end) totals = totals.merged(loaded[item]);
      }
    }
    return totals;
  }

  const SegmentsParameters& p_;
  const SegmentsGeometry& g_;
  Index vector_;
  int column_;
  Index number_;
};

TW_FN void run(const SegmentsParameters& p) {
  const SegmentsGeometry& g = p.geometry;
  wait_for_previous_kernel();
  if (g.phase == Phase::finish) return SavedColumn(p).finish_chunk();
  if (g.phase == Phase::merge) {
    let_next_kernel_start();
    return SavedColumn(p).merge_span();
  }
  const Index warp = static_cast<Index>(block_index()) * static_cast<Index>(thread_count() / 32) +
                     static_cast<Index>(thread_index() / 32);
  const Division split = divide(warp, g.column_groups);
  if (split.quotient >= g.chunks) return;
  ChunkReducer(p, split.quotient,
               split.remainder * kColumnLanes + static_cast<Index>(thread_index() % kColumnLanes))
      .run();
}

}  // namespace tw
