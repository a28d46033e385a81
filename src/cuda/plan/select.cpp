// Plans top-k and the sampler, whose kernels are described in kernels/select/ranks.cuh. A short row
// gets a part of a warp. A longer one gets a block, or a cluster if there are too few rows to fill
// the GPU.
#include <algorithm>
#include <bit>
#include <memory>
#include <optional>

#include "core/dispatch.h"
#include "core/rounding.h"
#include "cuda/plan/planners.h"
#include "cuda/plan/teams.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/select.h"
#include "ir/program_builder.h"

namespace tadwise::cuda {
namespace {

// A thread that skips the last span of its steps may count well past the row's end, so a row takes
// 64-bit offsets sooner than in other kernels.
LoopNest nest_to_select_from(const DeviceProperties& device, const Problem& problem) {
  const LoopNest nest(device, problem);
  return nest.with_wide_index(nest.wide_index() || nest.row_length() >= device.index_limit / 4);
}

// The choices that top-k and the sampler share.
class SelectPlanner {
 public:
  // `k` is how many elements are expected to be wanted, or 0 if that is not known. With more than
  // one of `grid_parts`, each part of a row is selected from by itself.
  SelectPlanner(const LoopNest& nest, int64_t k, int64_t grid_parts)
      : nest_(nest), k_(k), shape_(choose_shape(grid_parts)) {}

  [[nodiscard]] tw::TeamConfig team() const { return team_config(vectors_, shape_); }

  [[nodiscard]] tw::SelectConfig config(bool is_smallest) const {
    return {std::min(shape_.lanes, kWarpLanes), unroll_, later_unroll(), wide_positions_,
            is_smallest};
  }

  [[nodiscard]] tw::SelectGeometry geometry() const {
    tw::SelectGeometry g{};
    static_cast<tw::TeamGeometry&>(g) = team_geometry(nest_, vectors_, shape_, steps_per_part_);
    g.capacity = capacity();
    g.merge_bytes = merging_bytes(vectors_, shape_, tw::kSelectStateBytes);
    const int64_t groups = is_in_warp() ? shape_.lanes : tw::kMostBoundGroups;
    const int64_t list_bytes = round_up(g.capacity * rank_bytes_, kVectorBytes);
    g.own_list_byte = tw::kSelectHeaderBytes + round_up(groups * key_bytes_, kVectorBytes);
    g.list_byte = g.own_list_byte + (shape_.span == tw::Span::cluster ? list_bytes : 0);
    g.team_bytes = g.histogram_byte = g.list_byte + list_bytes;
    // An odd number of 16 bytes puts the teams of a warp in different banks.
    g.team_bytes |= kVectorBytes;
    if (!is_in_warp()) add_row_memory(g);
    return g;
  }

  template <class Geometry>
  void add_launch(Plan& plan, const FamilyConfig& config, const Geometry& g) const {
    // In a block, each kind of pass has a copy of the expression.
    const ThreadBudget budget{
        .evaluations = (unroll_ + (is_in_warp() ? 0 : 4 * later_unroll())) * vectors_.length(),
        .max_threads = is_in_warp() ? shape_.threads() : kSelectTuning.most_threads,
        .registers = is_in_warp() && unroll_ * vectors_.length() * key_bytes_ > 64 ? 128 : 64};
    const LaunchShape launch = team_launch(
        vectors_, shape_, static_cast<int>(2 * g.merge_bytes + shape_.teams * g.team_bytes));
    plan.add_launch(plan.add_kernel(make_kernel(nest_, vectors_.loader, config, budget)), launch,
                    nest_, g);
  }

 private:
  [[nodiscard]] bool is_in_warp() const { return shape_.kind == tw::Team::part_of_warp; }

  [[nodiscard]] TeamShape choose_shape(int64_t grid_parts) const {
    const int64_t length = nest_.row_length();
    if (length * rank_bytes_ <= kSelectTuning.warp_list_bytes) {
      // With two lanes for each wanted element, the lanes' best elements give a close bound.
      const int64_t wanted =
          std::max(divide_up(length, kSelectTuning.lane_elements),
                   length > kSelectTuning.sorted_length ? std::min(2 * k_, length / 2) : 1);
      const int lanes = std::min(power_of_two_above(wanted), kWarpLanes);
      return {.kind = tw::Team::part_of_warp,
              .lanes = lanes,
              .teams = kCommonTuning.small_team_block / lanes};
    }
    TeamShape shape{.kind = tw::Team::block, .span = tw::Span::grid, .parts = grid_parts};
    if (grid_parts == 1) {
      shape.parts = power_of_two_below(std::min({int64_t{nest_.device().max_cluster},
                                                 nest_.device().sm_count / nest_.row_count(),
                                                 length / kSelectTuning.least_cluster_part}));
      shape.span = shape.parts > 1 ? tw::Span::cluster : tw::Span::block;
    }
    // A bound takes two threads for each wanted element.
    const int64_t for_bound =
        !expects_bound() ? 0 : 2 * k_ / (shape.span == tw::Span::cluster ? shape.parts : 1);
    const int64_t wanted =
        std::max(divide_up(length / shape.parts, kSelectTuning.thread_elements), for_bound);
    const int most = expects_bound() && shares_sm(shape) ? kSelectTuning.shared_sm_threads
                                                         : kSelectTuning.most_threads;
    shape.lanes = std::clamp(power_of_two_above(wanted), kSelectTuning.fewest_threads, most);
    return shape;
  }

  // Whether the threads' best elements are expected to bound the wanted ones, so that only one
  // pass reads the whole row.
  [[nodiscard]] bool expects_bound() const { return k_ > 0 && 2 * k_ <= tw::kMostBoundGroups; }

  [[nodiscard]] bool shares_sm(const TeamShape& shape) const {
    return nest_.row_count() * shape.parts > nest_.device().sm_count;
  }

  // Vectors are short enough for every lane to have one, and for a lane to have few edges.
  [[nodiscard]] RowVectors choose_vectors() const {
    const int longest = std::min({nest_.natural_vector(nest_.input_count()), 2 * shape_.lanes,
                                  kVectorBytes * 2 / key_bytes_,
                                  power_of_two_below(nest_.row_length() / shape_.lanes)});
    return vectors_along_rows(nest_, nest_.widest_input(), longest);
  }

  [[nodiscard]] int choose_unroll() const {
    if (is_in_warp()) return power_of_two_above(divide_up(steps_per_part_, shape_.lanes));
    return std::max(kSelectTuning.first_key_bytes / key_bytes_ / vectors_.length(), later_unroll());
  }

  [[nodiscard]] int later_unroll() const {
    return std::max(kSelectTuning.later_key_bytes / key_bytes_ / vectors_.length(), 1);
  }

  // A block's share of an SM's shared memory: all of it if no SM gets two blocks.
  [[nodiscard]] int64_t shared_share() const {
    const DeviceProperties& device = nest_.device();
    const int64_t blocks =
        std::min<int64_t>(kMostBlockThreads / shape_.threads(),
                          divide_up(nest_.row_count() * shape_.parts, device.sm_count));
    return (device.shared_per_block + kReservedSharedBytes) / blocks - kReservedSharedBytes;
  }

  // Gives a block its histogram, and what it keeps of the row. Where a bound is expected, a summary
  // lets the second pass skip nearly all of the row, and keys are held only if they are few.
  void add_row_memory(tw::SelectGeometry& g) const {
    const int64_t steps = round_up(divide_up(steps_per_part_, shape_.lanes), unroll_);
    const int64_t span_bytes = int64_t{key_bytes_} * shape_.lanes;
    const int64_t step_bytes = span_bytes * vectors_.length();
    g.held_byte = g.histogram_byte + tw::kHistogramBytes;
    const auto room = [&] {
      return std::max<int64_t>(shared_share() - 2 * g.merge_bytes - g.held_byte, 0);
    };
    if (expects_bound()) {
      const int64_t spans = std::clamp<int64_t>(room() / span_bytes, 1, kSelectTuning.most_spans);
      g.span_bits = std::bit_width(
          static_cast<uint64_t>(std::max<int64_t>(divide_up(steps, spans), unroll_) - 1));
      g.summary_byte = g.held_byte;
      g.held_byte += divide_up(steps, int64_t{1} << g.span_bits) * span_bytes;
    }
    g.held_steps = std::min<int64_t>(room() / step_bytes / unroll_ * unroll_, steps);
    if (expects_bound() && (g.held_steps < steps || shares_sm(shape_))) g.held_steps = 0;
    g.team_bytes = g.held_byte + g.held_steps * step_bytes;
  }

  // A team within a warp has room for its row. A block's lists take at most a third of what it may
  // have.
  [[nodiscard]] int64_t capacity() const {
    if (is_in_warp()) return nest_.row_length();
    const int lists = shape_.span == tw::Span::cluster ? 2 : 1;
    const int most = power_of_two_below(nest_.device().shared_per_block / 3 / lists / rank_bytes_);
    return std::min(std::max(power_of_two_above(std::min<int64_t>(2 * k_, kLargestTopK)),
                             kSelectTuning.least_capacity),
                    most);
  }

  const LoopNest& nest_;
  const int64_t k_;
  const bool wide_positions_ = nest_.row_length() >= nest_.device().index_limit;
  const int key_bytes_ = size_of(nest_.program().result(0).type);
  const int rank_bytes_ = key_bytes_ == 4 && !wide_positions_ ? 8 : 16;
  const TeamShape shape_;
  const RowVectors vectors_ = choose_vectors();
  const int64_t steps_per_part_ = divide_up(vectors_.steps, shape_.parts);
  const int unroll_ = choose_unroll();
};

// Into how many parts each row of a top-k is cut for a second launch, or 1. The parts are so long
// that the last has k elements too, however the row's length is rounded.
int64_t grid_parts_of(const LoopNest& nest, int k) {
  const DeviceProperties& device = nest.device();
  const int64_t least_part =
      std::max(kSelectTuning.least_grid_part, kSelectTuning.least_part_per_k * k);
  const int64_t parts =
      std::min(device.sm_count / nest.row_count(), nest.row_length() / least_part);
  const bool cluster_will_do = parts <= device.max_cluster ||
                               (device.max_cluster > 1 && nest.row_length() / device.max_cluster <=
                                                              kSelectTuning.most_cluster_part);
  return cluster_will_do ? 1 : parts;
}

void add_top_k(Plan& plan, const DeviceProperties& device, const TopKProblem& problem,
               int64_t grid_parts, int positions) {
  const LoopNest nest = nest_to_select_from(device, problem);
  const SelectPlanner planner(nest, problem.k, grid_parts);
  const auto stride_of = [&](int slot) {
    return slot == kNoSlot ? 0 : problem.operands[slot].table.stride;
  };
  planner.add_launch(plan,
                     tw::TopKConfig{planner.team(), planner.config(problem.is_smallest),
                                    problem.values, problem.indices, positions},
                     tw::TopKGeometry{planner.geometry(), problem.k, stride_of(problem.values),
                                      stride_of(problem.indices)});
}

// Makes the slot a dense array with `length` elements in each row, whose address is left to be set.
// As an output, it is placed along its row by its place in the order.
void state_scratch_rows(Problem& problem, int slot, DType dtype, int64_t length, bool is_output) {
  Layout& layout = problem.layout;
  problem.operands[slot] = {Source::memory, dtype, nullptr, 0, {}};
  if (is_output) problem.operands[slot].table = {length, 1, false};
  layout.stride[layout.kept_rank][slot] = is_output ? 0 : 1;
  for (int axis = 0; axis < layout.kept_rank; ++axis)
    layout.stride[axis][slot] = length * layout.count(axis + 1, layout.kept_rank);
}

// The two launches that kernels/select/top_k.cuh describes.
void add_top_k_in_parts(Plan& plan, const DeviceProperties& device, const TopKProblem& problem,
                        int64_t parts) {
  const DType type = problem.program->result(0).type;
  const int64_t length = parts * problem.k;
  const int64_t count = length * problem.layout.kept_count();
  const LateAddress values = plan.add_scratch(count * size_of(type));
  const LateAddress positions = plan.add_scratch(count * sizeof(int64_t));

  const auto stage = std::make_unique<TopKProblem>(problem);
  stage->values = problem.input_count;
  stage->indices = problem.input_count + 1;
  stage->output_count = 2;
  stage->layout.slot_count = problem.input_count + 2;
  state_scratch_rows(*stage, stage->values, type, length, true);
  state_scratch_rows(*stage, stage->indices, DType::i64, length, true);
  add_top_k(plan, device, *stage, parts, kNoSlot);
  plan.set_late_operand(plan.launches.size() - 1, stage->values, values);
  plan.set_late_operand(plan.launches.size() - 1, stage->indices, positions);

  // The slots are now the parts' values, the problem's outputs, and the parts' positions.
  const int positions_slot = 1 + problem.output_count;
  const auto moved = [&](int slot) {
    return slot == kNoSlot ? slot : slot - problem.input_count + 1;
  };
  stage->program = &identity_program(type);
  stage->input_count = 1;
  stage->output_count = problem.output_count;
  stage->values = moved(problem.values);
  stage->indices = moved(problem.indices);
  stage->layout.slot_count = positions_slot + 1;
  stage->layout.extent[problem.layout.kept_rank] = length;
  for (int slot = problem.input_count; slot < problem.layout.slot_count; ++slot) {
    stage->operands[moved(slot)] = problem.operands[slot];
    for (int axis = 0; axis < problem.layout.rank; ++axis)
      stage->layout.stride[axis][moved(slot)] = problem.layout.stride[axis][slot];
  }
  state_scratch_rows(*stage, 0, type, length, false);
  state_scratch_rows(*stage, positions_slot, DType::i64, length, false);
  add_top_k(plan, device, *stage, 1, positions_slot);
  plan.launches[plan.launches.size() - 1].shape.dependent = true;
  plan.set_late_operand(plan.launches.size() - 1, 0, values);
  plan.set_late_operand(plan.launches.size() - 1, positions_slot, positions);
}

// A filter's value, if that is one number from the host.
std::optional<double> known_value(const SampleProblem& problem, int slot) {
  if (slot == kNoSlot || problem.operands[slot].source != Source::value) return std::nullopt;
  const Operand& operand = problem.operands[slot];
  return with_stored_type(operand.dtype, [&]<class T>(T) {
    return tw::convert<double>(std::bit_cast<T>(static_cast<tw::BitsOf<T>>(operand.bits)));
  });
}

// The filter's slot; or kNoSlot, if it has a known value that `filters` says has no effect.
int slot_if_needed(const SampleProblem& problem, int slot, const auto& filters) {
  const std::optional<double> value = known_value(problem, slot);
  return value && !filters(*value) ? kNoSlot : slot;
}

}  // namespace

void plan_top_k(Plan& plan, const DeviceProperties& device, const TopKProblem& problem) {
  const int64_t parts = grid_parts_of(LoopNest(device, problem), problem.k);
  if (parts > 1) return add_top_k_in_parts(plan, device, problem, parts);
  add_top_k(plan, device, problem, 1, kNoSlot);
}

void plan_sample(Plan& plan, const DeviceProperties& device, const SampleProblem& problem) {
  const LoopNest nest = nest_to_select_from(device, problem);
  const auto length = static_cast<double>(nest.row_length());
  const int top_k =
      slot_if_needed(problem, problem.top_k, [&](double k) { return k > 0 && k < length; });
  const int top_p = slot_if_needed(problem, problem.top_p, [](double p) { return p < 1; });
  const int min_p = slot_if_needed(problem, problem.min_p, [](double p) { return p > 0; });
  const auto known_k = static_cast<int64_t>(known_value(problem, top_k).value_or(0));
  const SelectPlanner planner(nest, known_k, 1);

  // A row's total must fit 63 bits. For f32 logits 40 bits are finer than their own rounding, and
  // most masses then fit the one word that an atomic addition takes.
  const int free_bits =
      63 - static_cast<int>(std::bit_width(static_cast<uint64_t>(nest.row_length())));
  const bool is_f32 = nest.program().result(0).type == DType::f32;
  const tw::SampleGeometry g{planner.geometry(), is_f32 ? std::min(free_bits, 40) : free_bits};
  const bool has_filter = top_k != kNoSlot || top_p != kNoSlot || min_p != kNoSlot;
  const tw::SampleConfig config{
      .team = planner.team(),
      .select = planner.config(false),
      .tokens = problem.tokens,
      .logprobs = problem.logprobs,
      .top_k = top_k,
      .top_p = top_p,
      .min_p = min_p,
      .seed = problem.seed,
      .counter = problem.counter,
      .counts_by_1 = nest.stride(nest.last_axis(), problem.counter) == 1,
      .always_lists = has_filter && (known_k > 0 ? known_k : nest.row_length()) <= g.capacity};
  planner.add_launch(plan, config, g);
}

}  // namespace tadwise::cuda
