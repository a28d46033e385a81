// Runs a repeat's plan. repeat.h describes the method.
#include "cpu/index/repeat.h"

#include <bit>
#include <numeric>
#include <vector>

#include "core/counts.h"

namespace tadwise::cpu {
namespace {

struct RepeatRun {
  const RepeatPlan& plan;
  // The output position at which each segment of the counts ends, except the last. The first launch
  // leaves each segment's own sum here.
  std::span<int64_t> segment_ends;
};

// Lowers the counts so that only the copies in `kept` remain. Its positions are counted from the
// first count's first copy.
void clip_counts(std::span<int64_t> counts, Range kept) {
  int64_t position = 0;
  for (int64_t& count : counts) {
    const int64_t first = std::max(position, kept.first);
    position += count;
    count = std::max<int64_t>(std::min(position, kept.end) - first, 0);
  }
}

class RepeatWorker {
 public:
  RepeatWorker(const RepeatRun& run, Arena& arena)
      : plan_(run.plan),
        segment_ends_(run.segment_ends),
        evaluator_(plan_.evaluator, arena),
        buffer_(arena.take(plan_.method == RepeatMethod::sub_tensors
                               ? 0
                               : static_cast<size_t>(plan_.evaluator.shape.capacity) *
                                     value_size(plan_.evaluator.result_type(0)))),
        columns_(plan_.method == RepeatMethod::short_rows
                     ? static_cast<int>(plan_.problem.layout.extent[plan_.problem.axis + 1])
                     : 1),
        room_(plan_.evaluator.shape.capacity / columns_),
        input_stride_(plan_.problem.layout.stride[plan_.problem.axis][kInput]),
        output_stride_(plan_.problem.layout.stride[plan_.problem.axis][kOutput]) {}
  void start() { evaluator_.start(); }
  void finish() { evaluator_.finish(); }

  void run(int64_t task) {
    const int64_t pieces = plan_.pieces.count();
    const Range positions = plan_.pieces[task % pieces];
    for_each_step(plan_.others, plan_.other_ranges[task / pieces], nullptr,
                  [&](const Walker& other) { repeat(other.offsets(), positions); });
  }

 private:
  static constexpr int kInput = 0;
  static constexpr int kOutput = 1;

  // Writes a range of output positions, at one step of the other axes.
  void repeat(const int64_t* origin, Range positions) {
    const Counts& all_counts = plan_.problem.counts;
    const int64_t segment =
        std::ranges::upper_bound(segment_ends_, positions.first) - segment_ends_.begin();
    int64_t end = segment == 0 ? 0 : segment_ends_[segment - 1];
    position_ = positions.first;
    end_position_ = positions.end;
    int64_t buffer[RepeatTuning::kCountsAtOnce];
    for (int64_t index = segment * RepeatTuning::kSegmentCounts;
         end < positions.end && index < all_counts.length; index += std::ssize(buffer)) {
      const std::span<int64_t> counts(buffer,
                                      std::min(std::ssize(buffer), all_counts.length - index));
      read_counts(all_counts, index, index + std::ssize(counts), buffer);
      const int64_t first = end;
      end = std::accumulate(counts.begin(), counts.end(), first);
      if (end <= positions.first) continue;
      if (first < positions.first || end > positions.end)
        clip_counts(counts, {positions.first - first, positions.end - first});
      plan_.method == RepeatMethod::sub_tensors ? map_each_copy(origin, index, counts)
                                                : expand(origin, index, counts);
    }
    store_expanded(origin);
  }

  void map_each_copy(const int64_t* origin, int64_t index, std::span<const int64_t> counts) {
    const auto [rows, columns] = enter_block(evaluator_, Walker(plan_.blocks, 0));
    for (const int64_t count : counts) {
      const void* values = nullptr;
      for (int64_t copy = 0; copy < count; ++copy) {
        const int64_t offsets[] = {origin[kInput] + index * input_stride_,
                                   origin[kOutput] + position_++ * output_stride_};
        if (plan_.blocks.steps() > 1) {
          map_blocks(evaluator_, plan_.blocks, {0, plan_.blocks.steps()}, offsets);
          continue;
        }
        // One block is evaluated once for all its copies.
        if (copy == 0) {
          evaluator_.evaluate(offsets, rows, columns);
          values = evaluator_.result(0);
        }
        evaluator_.store_block(kOutput, offsets, rows, columns, values,
                               plan_.evaluator.result_type(0));
      }
      ++index;
    }
  }

  // Evaluates the elements or the short rows behind some indices, and collects their copies.
  void expand(const int64_t* origin, int64_t index, std::span<int64_t> counts) {
    const Kernels& kernels = plan_.evaluator.computation.kernels;
    const ptrdiff_t row_bytes = ptrdiff_t{columns_} * value_size(plan_.evaluator.result_type(0));
    // A row that has the size of some integer is expanded as one element.
    const Expand expand_elements = row_bytes <= 8 && std::has_single_bit<size_t>(row_bytes)
                                       ? kernels.expand(static_cast<int>(row_bytes))
                                       : nullptr;
    for (int first = 0; first < std::ssize(counts); first += room_) {
      const int count = std::min(static_cast<int>(counts.size()) - first, room_);
      const int64_t offsets[] = {origin[kInput] + (index + first) * input_stride_, 0};
      columns_ == 1 ? evaluator_.evaluate(offsets, 1, count)
                    : evaluator_.evaluate(offsets, count, columns_);
      const auto* values = static_cast<const std::byte*>(evaluator_.result(0));
      for (int at = 0, finished = 0; at < count; at += finished) {
        if (waiting_ == 0) collected_ = place_to_collect(origin, row_bytes);
        std::byte* to = collected_ + waiting_ * row_bytes;
        const std::byte* from = values + at * row_bytes;
        int64_t* copies = &counts[first + at];
        waiting_ +=
            expand_elements != nullptr
                ? expand_elements(to, room_ - waiting_, from, copies, count - at, finished)
                : kernels.expand_runs(to, room_ - waiting_, from, static_cast<int>(row_bytes),
                                      copies, count - at, finished);
        if (waiting_ == room_) store_expanded(origin);
      }
    }
  }

  // Where so many of the next copies lie in the output.
  [[nodiscard]] Box box_of(int copies) const {
    Box box;
    box.add(copies, output_stride_);
    box.add(columns_, plan_.problem.layout.stride[plan_.evaluator.shape.column_axis][kOutput]);
    return box;
  }

  // The next copies are collected in the output itself, if they may simply be written there, and if
  // what the loops write past them still belongs to this task.
  [[nodiscard]] std::byte* place_to_collect(const int64_t* origin, int64_t row_bytes) const {
    if ((end_position_ - position_ - room_) * row_bytes < kChunk * int{sizeof(uint64_t)})
      return buffer_;
    std::byte* place = evaluator_.storer().place_for_values(
        kOutput, origin[kOutput] + position_ * output_stride_, box_of(room_).as_grid(),
        plan_.evaluator.result_type(0));
    return place != nullptr ? place : buffer_;
  }

  void store_expanded(const int64_t* origin) {
    if (waiting_ > 0 && collected_ == buffer_) {
      evaluator_.storer().store(kOutput, origin[kOutput] + position_ * output_stride_,
                                box_of(waiting_), buffer_, plan_.evaluator.result_type(0));
    }
    position_ += waiting_;
    waiting_ = 0;
  }

  const RepeatPlan& plan_;
  std::span<const int64_t> segment_ends_;
  Evaluator evaluator_;
  std::byte* buffer_;
  int columns_;                     // of a short row, or 1
  int room_;                        // for copies in `buffer_`
  int64_t input_stride_;            // along the repeated axis
  int64_t output_stride_;           // along the repeated axis
  int64_t position_ = 0;            // the next output position to store
  int64_t end_position_ = 0;        // of the task
  int waiting_ = 0;                 // the copies that have been collected, and not yet stored
  std::byte* collected_ = nullptr;  // where those are
};

}  // namespace

void run_plan(const Runner& runner, const RepeatPlan& plan) {
  if (plan.method == RepeatMethod::short_axis) return run_short_axis(runner, plan);
  std::vector<int64_t> segment_ends(plan.summing_launch.tasks);
  const RepeatRun run{plan, segment_ends};
  if (!segment_ends.empty()) {
    runner.run_tasks(plan.summing_launch, [&](int64_t segment) {
      const int64_t first = segment * RepeatTuning::kSegmentCounts;
      segment_ends[segment] =
          summarize(plan.problem.counts, first, first + RepeatTuning::kSegmentCounts).total;
    });
    std::partial_sum(segment_ends.begin(), segment_ends.end(), segment_ends.begin());
  }
  runner.run<RepeatWorker>(run, plan.launch);
}

}  // namespace tadwise::cpu
