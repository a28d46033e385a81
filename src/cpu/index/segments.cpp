// Runs the plan of a reduction of segments: checks the offsets, and shares out the work.
#include <numeric>

#include "core/counts.h"
#include "cpu/index/cut_groups.h"
#include "cpu/index/segment_reducer.h"

namespace tadwise::cpu {
namespace {

// Where a part begins: at a segment's start, or at a later position of that segment.
struct SegmentCut {
  int64_t segment;
  int64_t position;
};

Range positions_of_segment(const IntegerList& offsets, int64_t segment) {
  return {count_at(offsets, segment), count_at(offsets, segment + 1)};
}

SegmentCut start_of_part(const SegmentsPlan& plan, int64_t part) {
  const IntegerList& offsets = plan.problem.offsets;
  const int64_t wanted = count_at(offsets, 0) + part * plan.part_length;
  const auto length_before = [&](int64_t segment) {
    return count_at(offsets, segment) + segment * SegmentsTuning::kElementsPerSegment;
  };
  int64_t segment = 0;
  for (int64_t end = offsets.length; end - segment > 1;) {
    const int64_t middle = std::midpoint(segment, end);
    (length_before(middle) <= wanted ? segment : end) = middle;
  }
  if (segment + 1 == offsets.length) return {segment, count_at(offsets, segment)};
  // Only a long segment is worth cutting.
  const auto [first, end] = positions_of_segment(offsets, segment);
  if (4 * (end - first) < plan.part_length) return {segment, first};
  const int64_t position = first + wanted - length_before(segment);
  return position < end ? SegmentCut{segment, position} : SegmentCut{segment + 1, end};
}

struct SegmentsPass {
  enum class Kind : uint8_t {
    whole_strips,  // a task takes a range of strips
    parts,         // a task takes one part of one strip
    merge,         // a task finishes the segments of one strip that were cut
  };

  const SegmentsPlan& plan;
  Kind kind;
  const CutGroups* cut;
};

class SegmentsWorker {
 public:
  SegmentsWorker(const SegmentsPass& pass, Arena& arena)
      : pass_(pass), plan_(pass.plan), offsets_(plan_.problem.offsets), reducer_(plan_, arena) {}
  void start() { reducer_.start(); }
  void finish() { reducer_.finish(); }

  void run(int64_t task) {
    if (pass_.kind == SegmentsPass::Kind::parts)
      return reduce_part(task / plan_.parts, task % plan_.parts);
    if (pass_.kind == SegmentsPass::Kind::merge) return merge(task);
    for_each_step(plan_.strips.kept, plan_.strip_tasks[task], nullptr, [&](const Walker& strip) {
      reducer_.set_strip(strip);
      reducer_.reduce_whole({0, offsets_.length - 1});
    });
  }

 private:
  void reduce_part(int64_t strip_number, int64_t part) {
    const Walker strip(plan_.strips.kept, strip_number);
    reducer_.set_strip(strip);
    const auto save = [&](CutGroups::Piece piece, int64_t segment, Range positions) {
      reducer_.reduce_piece(positions, count_at(offsets_, segment),
                            pass_.cut->save(strip_number, part, piece, segment));
    };
    const SegmentCut first = start_of_part(plan_, part);
    const SegmentCut end = start_of_part(plan_, part + 1);
    int64_t next = first.segment;
    if (first.position > count_at(offsets_, next)) {
      save(CutGroups::Piece::head, next,
           {first.position, std::min(end.position, count_at(offsets_, next + 1))});
      if (next++ == end.segment) return;
    }
    reducer_.reduce_whole({next, end.segment});
    if (const int64_t start = count_at(offsets_, end.segment); end.position > start)
      save(CutGroups::Piece::tail, end.segment, {start, end.position});
  }

  void merge(int64_t strip_number) {
    const Walker strip(plan_.strips.kept, strip_number);
    reducer_.set_strip(strip);
    pass_.cut->merge(strip_number, strip.extent(), [&](int64_t segment, std::byte* states) {
      reducer_.store_states(segment, positions_of_segment(offsets_, segment), states);
    });
  }

  const SegmentsPass& pass_;
  const SegmentsPlan& plan_;
  const IntegerList& offsets_;
  SegmentReducer reducer_;
};

}  // namespace

void run_plan(const Runner& runner, const SegmentsPlan& plan) {
  using Kind = SegmentsPass::Kind;
  check_offsets(plan.problem.offsets, plan.problem.length);
  if (plan.parts == 1)
    return runner.run<SegmentsWorker>(SegmentsPass{plan, Kind::whole_strips, nullptr}, plan.launch);
  const CutGroups cut(runner, plan.reductions, plan.strips.kept.steps(), plan.parts);
  runner.run<SegmentsWorker>(SegmentsPass{plan, Kind::parts, &cut}, plan.launch);
  runner.run<SegmentsWorker>(SegmentsPass{plan, Kind::merge, &cut}, plan.merge_launch);
}

}  // namespace tadwise::cpu
