// Plans the reduction of segments (kernels/index/segments.cuh), which come from offsets or from a
// scatter's sorted keys.
#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/planners.h"
#include "cuda/plan/reducer_sizes.h"
#include "cuda/plan/teams.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/index.h"

namespace tadwise::cuda {
namespace {

static_assert(std::extent_v<decltype(tw::SegmentsGeometry::outputs)> == kMaxOperands - 1);

// An address for each launch's geometry, by its byte in that.
struct LateField {
  size_t byte;
  LateAddress address;
};

class SegmentsPlanner {
 public:
  // `segments` is their number if they come from offsets, and 0 for a scatter.
  SegmentsPlanner(const LoopNest& nest, const tw::ReducersConfig& reducers, int64_t segments)
      : nest_(nest), reducers_(reducers), segments_(segments) {}

  // A geometry with all but what concerns the segments' source.
  [[nodiscard]] tw::SegmentsGeometry geometry() const {
    tw::SegmentsGeometry g{};
    g.length = nest_.row_length();
    g.chunks = chunks_;
    g.total_vectors = nest_.divisor(vectors_.total_teams);
    g.vectors = nest_.divisor(vectors_.along_axis);
    g.column_groups = nest_.divisor(column_groups_);
    g.segments = segments_;
    for (int output = 0; output < reducers_.outputs.size; ++output)
      g.outputs[output].stride = nest_.operand(nest_.first_output() + output).table.stride;
    return g;
  }

  void add_to(Plan& plan, DType offset_dtype, tw::SegmentsGeometry g,
              SmallVector<LateField, 6> fields) const {
    tw::SegmentsConfig config{reducers_,
                              column_lanes_,
                              unroll_,
                              is_scatter() ? 0 : size_of(offset_dtype),
                              is_signed(offset_dtype),
                              column_lanes_ == kWarpLanes && reducers_.outputs.size == 1 &&
                                  reducers_.state_bytes <= kSegmentsTuning.unrolled_state_bytes};
    config.reducers.is_long = true;
    const int registers = kRegistersPerSm / threads_per_sm();
    const size_t kernel =
        plan.add_kernel(make_kernel(nest_, vectors_.loader, config,
                                    {.evaluations = (unroll_ + 1) * vectors_.length(),
                                     .max_threads = kSegmentsTuning.threads,
                                     .registers = registers}));

    // With this few chunks, no segment has many states to merge.
    const int64_t spans = chunks_ > 2 * tw::kChunksPerSpan ? chunks_ / tw::kChunksPerSpan : 0;
    const auto add_scratch = [&](size_t byte, int64_t bytes) {
      fields.push_back({byte, plan.add_scratch(bytes)});
    };
    if (chunks_ > 1) {
      add_scratch(offsetof(tw::SegmentsGeometry, chunk_heads), chunks_ * tw::kChunkHeadBytes);
      add_scratch(offsetof(tw::SegmentsGeometry, first_states), chunks_ * chunk_state_bytes());
      add_scratch(offsetof(tw::SegmentsGeometry, last_states), chunks_ * chunk_state_bytes());
    }
    if (spans > 0)
      add_scratch(offsetof(tw::SegmentsGeometry, span_states), spans * chunk_state_bytes());

    const auto add_phase = [&](tw::Phase phase, int64_t threads) {
      if (threads == 0) return;
      g.phase = phase;
      plan.add_launch(kernel,
                      {.blocks = divide_up(threads, kSegmentsTuning.threads),
                       .threads = kSegmentsTuning.threads,
                       .dependent = is_scatter() || phase != tw::Phase::partial},
                      nest_, g);
      for (const LateField& field : fields) plan.set_late_address(field.byte, field.address);
    };
    add_phase(tw::Phase::partial, chunks_ * column_groups_ * kWarpLanes);
    add_phase(tw::Phase::merge, spans * columns());
    add_phase(tw::Phase::finish, chunks_ > 1 ? chunks_ * columns() : 0);
  }

 private:
  [[nodiscard]] bool is_scatter() const { return segments_ == 0; }
  [[nodiscard]] int64_t columns() const { return vectors_.total_teams * vectors_.length(); }
  [[nodiscard]] int64_t chunk_state_bytes() const { return columns() * reducers_.state_bytes; }

  // Whether adjacent columns are closer in memory than the places of one.
  [[nodiscard]] bool goes_by_columns() const {
    const int input = nest_.widest_input();
    const bool has_input = input < nest_.input_count() && nest_.is_large(input);
    return rows_are_columns(nest_, has_input ? input : nest_.first_output());
  }

  [[nodiscard]] RowVectors choose_vectors() const {
    const int longest =
        std::min(nest_.natural_vector(nest_.input_count()),
                 power_of_two_below(kSegmentsTuning.thread_state_bytes / reducers_.state_bytes));
    return vectors_across_columns(nest_, nest_.widest_input(), goes_by_columns() ? longest : 1,
                                  {tw::Tail::striped, kCommonTuning.least_striped_vectors});
  }

  // Lanes follow the axis only where adjacent columns are too few for a warp, and never past its
  // end.
  [[nodiscard]] int choose_column_lanes() const {
    const int adjacent = goes_by_columns() ? power_of_two_above(vectors_.along_axis) : 1;
    return std::clamp(std::max(adjacent, kWarpLanes / power_of_two_above(nest_.row_length())), 1,
                      kWarpLanes);
  }

  [[nodiscard]] int choose_unroll() const {
    const int old_bytes = is_scatter() ? nest_.element_size(nest_.first_output()) : 0;
    // An operand that is not consecutive takes a register for each element.
    const int vector = vectors_.length();
    const bool is_packed = vector > 1 && vectors_.loader.tail == tw::Tail::none;
    int step_bytes = vector * std::max(old_bytes, is_packed || old_bytes == 0 ? 0 : 4);
    for (int slot = 0; slot < nest_.input_count(); ++slot) {
      if (nest_.in_memory(slot) && nest_.stride(nest_.last_axis(), slot) != 0)
        step_bytes += vector * std::max(nest_.element_size(slot), is_packed ? 1 : 4);
    }
    const int round_bytes =
        (is_scatter() ? kSegmentsTuning.scatter_round_bytes : kSegmentsTuning.round_bytes) *
        kSegmentsTuning.threads_per_sm / threads_per_sm();
    // A scatter's step also has an entry, and single columns have fewer registers.
    const int most =
        is_scatter() || vector == 1 ? kSegmentsTuning.most_unroll / 2 : kSegmentsTuning.most_unroll;
    return std::min(power_of_two_below(round_bytes / std::max(step_bytes, 1)), most);
  }

  [[nodiscard]] int threads_per_sm() const {
    const bool is_narrow = vectors_.length() == 1 && reducers_.state_bytes <= 16 && !is_scatter();
    return is_narrow ? kSegmentsTuning.narrow_threads_per_sm : kSegmentsTuning.threads_per_sm;
  }

  // Checking a segment counts as much as taking a place.
  [[nodiscard]] int64_t choose_chunks() const {
    const int64_t warps = int64_t{nest_.device().sm_count} * threads_per_sm() / kWarpLanes;
    const int64_t least_length =
        int64_t{kSegmentsTuning.least_chunk_rounds} * unroll_ * (kWarpLanes / column_lanes_);
    return std::max<int64_t>(
        std::min({warps / column_groups_, (nest_.row_length() + segments_) / least_length,
                  kSegmentsTuning.most_state_bytes / (2 * chunk_state_bytes())}),
        1);
  }

  const LoopNest& nest_;
  const tw::ReducersConfig reducers_;
  const int64_t segments_;
  const RowVectors vectors_ = choose_vectors();
  const int column_lanes_ = choose_column_lanes();
  const int64_t column_groups_ = divide_up(vectors_.total_teams, column_lanes_);
  const int unroll_ = choose_unroll();
  const int64_t chunks_ = choose_chunks();
};

}  // namespace

void plan_segments(Plan& plan, const DeviceProperties& device, const SegmentsProblem& problem) {
  const LoopNest nest(device, problem);
  const DeviceIntegers offsets = plan.on_device(problem.offsets);
  const SegmentsPlanner planner(
      nest, reducers_of(*problem.program, {problem.ops, problem.ops + problem.output_count}),
      offsets.length - 1);
  tw::SegmentsGeometry g = planner.geometry();
  g.length = problem.length;
  g.offsets = reinterpret_cast<uintptr_t>(offsets.data);
  g.offset_stride = offsets.stride;
  for (int output = 0; output < problem.output_count; ++output)
    g.outputs[output].of_nothing = problem.of_nothing[output];
  SmallVector<LateField, 6> fields;
  fields.push_back({offsetof(tw::SegmentsGeometry, bad_offset),
                    {LateAddress::Base::faults, offsetof(tw::Faults, offset)}});
  if (offsets.uploaded)
    fields.push_back({offsetof(tw::SegmentsGeometry, offsets), *offsets.uploaded});
  planner.add_to(plan, offsets.dtype, g, fields);
}

void plan_sorted_scatter(Plan& plan, const LoopNest& nest, const ScatterProblem& problem,
                         LateAddress entries) {
  const ReduceOp op = problem.op.value_or(ReduceOp::sum);
  const SegmentsPlanner planner(nest, reducers_of(*problem.program, {&op, 1}), 0);
  const int64_t extent = problem.output(0).table.extent;
  tw::SegmentsGeometry g = planner.geometry();
  g.key_count = problem.layout.count(nest.kept_rank(), nest.last_axis()) * extent;
  g.extent = nest.divisor(extent);
  SmallVector<LateField, 6> fields;
  fields.push_back({offsetof(tw::SegmentsGeometry, entries), entries});
  planner.add_to(plan, DType::i64, g, fields);
}

}  // namespace tadwise::cuda
