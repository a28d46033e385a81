// The two sources of segments: a caller's offsets, and the runs of equal keys in a scatter's sorted
// entries. Each says which element and which segment is at a *place* of the sequence to reduce, and
// stores a segment's results.
#pragma once

#include "collective/warp.cuh"
#include "index/scattered_output.cuh"
#include "rows/output_reducers.cuh"

namespace tw {

constexpr SegmentsConfig kSegments = kConfig;
using SegmentsParameters = ParametersOf<SegmentsGeometry>;

// The reducers of one vector of columns.
using ColumnTotals = StateArray<Reducers, kVector>;

struct PlaceRange {
  Index first;
  Index end;
};

// Segments between offsets. A place is a position along the axis. Whatever the offsets are, it
// names only positions and segments that exist.
class OffsetSegments {
 public:
  struct Segment {
    Index number;
    Index first;
    Index end;
    Index next_end;  // loaded ahead, so that moving on need not wait for it
  };
  // It loads nothing ahead of a step.
  struct Step {};

  TW_METHOD explicit OffsetSegments(const SegmentsParameters& p) : p_(p) {}

  TW_METHOD PlaceRange places() const { return {offset(0), max_of(offset(0), offset(count()))}; }

  // Moves to the segment that has the place. The whole warp calls it.
  TW_METHOD void start_at(Index place) {
    enter(first_that_holds(Index{0}, count() - 1,
                           [&](Index next) { return offset(next + 1) > place; }));
  }
  TW_METHOD const Segment& segment() const { return segment_; }
  TW_METHOD void set_segment(const Segment& segment) { segment_ = segment; }
  TW_METHOD bool began_before(Index place) const { return segment_.first < place; }
  TW_METHOD Index first_place_of(const Segment& segment, Index /*place*/) const {
    return segment.first;
  }

  TW_METHOD Step step_at(Index /*place*/) const { return {}; }
  TW_METHOD Index position_of(const Step& /*step*/, Index place) const { return place; }
  TW_METHOD void load_old(Step& /*step*/, const Cursor& /*columns*/) const {}
  // Whether the present segment goes on past the place.
  TW_METHOD bool continues_past(const Step& /*step*/, Index place) const {
    return place + 1 < segment_.end;
  }

  // Moves to the next segment, which may be empty.
  TW_METHOD void leave() {
    const Index next = segment_.number + 1;
    if (next < count()) segment_ = {next, segment_.end, segment_.next_end, end_after(next)};
  }

  // Moves on to the segment that has the place, in steps that double and then halve.
  TW_METHOD void advance(const Step& /*step*/, Index place) {
    if (place < segment_.end) return;
    Index before = segment_.number;
    Index distance = 1;
    const auto ends_earlier = [&] {
      return distance < count() - 1 - before && offset(before + distance + 1) <= place;
    };
    for (; ends_earlier(); distance *= 2) before += distance;
    while ((distance /= 2) > 0) before += ends_earlier() ? distance : 0;
    enter(min_of(before + 1, count() - 1));
  }

  // A reducer that has found nothing gives position 0, so positions count from the segment's start.
  TW_METHOD Index position_in_segment(Index place) const { return place - segment_.first; }

  TW_METHOD void store(const Step& /*step*/, const Cursor& columns,
                       const ColumnTotals& totals) const {
    static_for<0, kResults>([&](auto number) {
      constexpr int kNumber = TW_VALUE_OF(number);
      store_columns<kNumber>(columns, segment_.number,
                             [&](int i) { return result<kNumber>(segment_, totals.at[i]); });
    });
  }

  TW_METHOD void store_column(const Segment& segment, const Cursor& columns, int column,
                              const Reducers& totals) const {
    static_for<0, kResults>([&](auto number) {
      constexpr int kNumber = TW_VALUE_OF(number);
      store_value<kInputs + kNumber>(p_, at_segment<kNumber>(columns, segment.number),
                                     result<kNumber>(segment, totals), column);
    });
  }

  // Checks the offsets of every `stride`-th segment of a range, and stores the results of the empty
  // ones.
  TW_METHOD void check_and_fill(const PlaceRange& numbers, Index stride,
                                const Cursor& columns) const {
    const SegmentsGeometry& g = p_.geometry;
    TW_ROLLED
    for (Index segment = numbers.first; segment < numbers.end; segment += stride) {
      const i64 first = stored_offset(segment);
      const i64 end = stored_offset(segment + 1);
      const bool first_is_bad = first < 0 || first > g.length;
      if (first_is_bad || end < first || end > g.length)
        report_out_of_range(g.bad_offset, first_is_bad ? first : end, static_cast<u64>(g.length));
      if (end != first) continue;
      static_for<0, kResults>([&](auto number) {
        constexpr int kNumber = TW_VALUE_OF(number);
        store_columns<kNumber>(columns, segment,
                               [&](int /*i*/) { return g.outputs[kNumber].of_nothing; });
      });
    }
  }

 private:
  using Offset = IntegerOfSize<kSegments.offset_size, kSegments.offsets_are_signed>;

  TW_METHOD Index count() const { return static_cast<Index>(p_.geometry.segments); }
  TW_METHOD i64 stored_offset(Index number) const {
    const SegmentsGeometry& g = p_.geometry;
    return static_cast<i64>(global_pointer<const Offset>(g.offsets)[number * g.offset_stride]);
  }
  TW_METHOD Index offset(Index number) const {
    return static_cast<Index>(min_of(max_of(stored_offset(number), i64{0}), p_.geometry.length));
  }
  TW_METHOD Index end_after(Index number) const { return offset(min_of(number + 2, count())); }
  TW_METHOD void enter(Index number) {
    segment_ = {number, offset(number), offset(number + 1), end_after(number)};
  }

  template <int Number>
  static TW_METHOD auto result(const Segment& segment, const Reducers& totals) {
    constexpr ReduceOp kOp = kReducers.outputs.at[Number].op;
    const auto value = reduced_result<Number>(totals, segment.end - segment.first);
    if constexpr (kOp == ReduceOp::argmax || kOp == ReduceOp::argmin) {
      return segment.first + value;
    } else {
      return value;
    }
  }

  template <int Number>
  TW_METHOD Cursor at_segment(Cursor columns, Index segment) const {
    columns.offset[kInputs + Number] +=
        segment * static_cast<Index>(p_.geometry.outputs[Number].stride);
    return columns;
  }

  template <int Number, class ValueAt>
  TW_METHOD void store_columns(const Cursor& columns, Index segment,
                               const ValueAt& value_at) const {
    store_vector<kInputs + Number>(p_, at_segment<Number>(columns, segment),
                                   Converted<kInputs + Number>(value_at).words);
  }

  const SegmentsParameters& p_;
  Segment segment_;
};

// The runs of equal keys. A place is an entry's number. Bad indices make up the last run, whose
// results are dropped. It is a template so that it is compiled only for a scatter.
template <ReduceOp Op>
class SortedSegments {
 public:
  struct Segment {
    Unsigned number;  // its key
    Index position;   // of one of its elements
  };
  struct Step {
    SortedEntry entry;
    bool is_last;  // of its run
    OldVector old;
  };

  TW_METHOD explicit SortedSegments(const SegmentsParameters& p) : p_(p) {}

  TW_METHOD PlaceRange places() const { return {0, static_cast<Index>(p_.geometry.length)}; }

  TW_METHOD void start_at(Index place) { segment_ = {entry(place).key, entry(place).position}; }
  TW_METHOD const Segment& segment() const { return segment_; }
  TW_METHOD void set_segment(const Segment& segment) { segment_ = segment; }
  TW_METHOD bool began_before(Index place) const {
    return place > 0 && entry(place - 1).key == segment_.number;
  }
  // The whole warp calls it, with a place in the segment.
  TW_METHOD Index first_place_of(const Segment& segment, Index place) const {
    return first_that_holds(Index{0}, place,
                            [&](Index at) { return entry(at).key >= segment.number; });
  }

  TW_METHOD Step step_at(Index place) const {
    const Index last = static_cast<Index>(p_.geometry.length) - 1;
    Step step;
    step.entry = entry(place);
    step.is_last = (entry(min_of(place + 1, last)).key != step.entry.key) | (place == last);
    return step;
  }
  TW_METHOD Index position_of(const Step& step, Index /*place*/) const {
    return step.entry.position;
  }
  TW_METHOD void load_old(Step& step, const Cursor& columns) const {
    const Segment segment{step.entry.key, step.entry.position};
    if (step.is_last && is_in_range(segment)) step.old.load(p_, target(segment, columns));
  }
  TW_METHOD bool continues_past(const Step& step, Index /*place*/) const { return !step.is_last; }
  TW_METHOD void advance(const Step& step, Index /*place*/) {
    segment_ = {step.entry.key, step.entry.position};
  }
  TW_METHOD void leave() {}
  TW_METHOD Index position_in_segment(Index /*place*/) const { return 0; }

  TW_METHOD void store(const Step& step, const Cursor& columns, const ColumnTotals& totals) const {
    if (!is_in_range(segment_)) return;
    step.old.template update<Op>(p_, target(segment_, columns),
                                 [&](int i) { return reducer_in<0>(totals.at[i]).result(1); });
  }

  TW_METHOD void store_column(const Segment& segment, const Cursor& columns, int column,
                              const Reducers& totals) const {
    if (!is_in_range(segment)) return;
    update_element<Op>(p_, offset_of<kOutSlot>(p_, target(segment, columns), column),
                       reducer_in<0>(totals).result(1));
  }

  // The sort has checked the indices, and an element that none names stays as it is.
  TW_METHOD void check_and_fill(const PlaceRange& /*numbers*/, Index /*stride*/,
                                const Cursor& /*columns*/) const {}

 private:
  TW_METHOD const SortedEntry& entry(Index place) const {
    return global_pointer<const SortedEntry>(p_.geometry.entries)[place];
  }
  TW_METHOD bool is_in_range(const Segment& segment) const {
    return segment.number != static_cast<Unsigned>(p_.geometry.key_count);
  }
  TW_METHOD Cursor target(const Segment& segment, const Cursor& columns) const {
    const auto key = static_cast<Index>(segment.number);
    const Index index = kRank - kKeptRank > 1 ? divide(key, p_.geometry.extent).remainder : key;
    return at_index(moved<kKeptRank, kRank>(p_, columns, segment.position), index,
                    p_.geometry.outputs[0].stride);
  }

  const SegmentsParameters& p_;
  Segment segment_;
};

using Segments =
    Either<kSegments.offset_size == 0, SortedSegments<kReducers.outputs.at[0].op>, OffsetSegments>;

}  // namespace tw
