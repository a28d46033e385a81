// Plans top-k and the sampler, whose kernels are described in kernels/select/ranks.cuh. A short row
// gets a part of a warp. A longer one gets a block, or a cluster if there are too few rows to fill
// the GPU.
#include <algorithm>
#include <bit>
#include <memory>

#include "core/rounding.h"
#include "cuda/plan/planners.h"
#include "cuda/plan/teams.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/select.h"
#include "ir/program_builder.h"

namespace tadwise::cuda {
namespace {

// A bound on the size of what the kernels merge: the sampler's Draw.
constexpr int kSelectStateBytes = 48;

// The choices that top-k and the sampler share.
class SelectPlanner {
 public:
  // `k` is how many elements are expected to be wanted, or 0 if that is not known. With more than
  // one of `grid_parts`, each part of a row is selected from by itself.
  SelectPlanner(const LoopNest& nest, int64_t k, int64_t grid_parts)
      : nest_(nest), k_(k), shape_(choose_shape(grid_parts)) {}

  [[nodiscard]] tw::TeamConfig team() const { return team_config(vectors_, shape_); }

  [[nodiscard]] tw::SelectConfig config(bool is_smallest) const {
    return {std::min(shape_.lanes, kWarpLanes), unroll_, wide_positions_, is_smallest};
  }

  [[nodiscard]] tw::SelectGeometry geometry() const {
    tw::SelectGeometry g{};
    static_cast<tw::TeamGeometry&>(g) = team_geometry(nest_, vectors_, shape_, steps_per_part_);
    g.capacity = capacity();
    g.merge_bytes = merging_bytes(vectors_, shape_, kSelectStateBytes);
    const int64_t groups = is_in_warp() ? shape_.lanes : tw::kMostBoundGroups;
    const int64_t list_bytes = round_up(g.capacity * rank_bytes_, kVectorBytes);
    g.own_list_byte = tw::kSelectHeaderBytes + round_up(groups * key_bytes_, kVectorBytes);
    g.list_byte = g.own_list_byte + (shape_.span == tw::Span::cluster ? list_bytes : 0);
    g.team_bytes = g.histogram_byte = g.list_byte + list_bytes;
    if (!is_in_warp()) add_row_memory(g);
    return g;
  }

  template <class Geometry>
  void add_launch(Plan& plan, const FamilyConfig& config, const Geometry& g,
                  bool is_dependent) const {
    // In a block, each kind of pass has a copy of the expression.
    const ThreadBudget budget{
        .evaluations = unroll_ * vectors_.length() * (is_in_warp() ? 1 : 4),
        .max_threads = is_in_warp() ? shape_.threads() : kSelectTuning.most_threads,
        .registers = is_in_warp() && unroll_ * vectors_.length() * key_bytes_ > 64 ? 128 : 64};
    LaunchShape launch = team_launch(
        vectors_, shape_, static_cast<int>(2 * g.merge_bytes + shape_.teams * g.team_bytes));
    launch.dependent = is_dependent;
    plan.add_launch(plan.add_kernel(make_kernel(nest_, vectors_.loader, config, budget)), launch,
                    nest_, g);
  }

 private:
  [[nodiscard]] bool is_in_warp() const { return shape_.kind == tw::Team::part_of_warp; }

  [[nodiscard]] TeamShape choose_shape(int64_t grid_parts) const {
    const int64_t length = nest_.row_length();
    if (length * rank_bytes_ <= kSelectTuning.warp_list_bytes) {
      // With two lanes for each wanted element, the lanes' first elements give a close bound.
      const int64_t wanted =
          std::max(divide_up(length, kSelectTuning.lane_elements), std::min(2 * k_, length / 2));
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
    const int64_t wanted = divide_up(length / shape.parts, kSelectTuning.thread_elements);
    // Where there are many rows, several small blocks on an SM load while others select.
    const bool shares_sm = is_bounded() && nest_.row_count() * shape.parts > nest_.device().sm_count;
    const int most = shares_sm ? std::max(kSelectTuning.shared_sm_threads, power_of_two_above(2 * k_))
                               : kSelectTuning.most_threads;
    // A round's keys must fit shared memory beside the lists.
    const int fitting = power_of_two_below(nest_.device().shared_per_block / 3 / kSelectTuning.round_bytes);
    shape.lanes = std::clamp(power_of_two_above(wanted), kSelectTuning.fewest_threads, std::min(most, fitting));
    return shape;
  }

  // Whether the threads' first elements are expected to bound the wanted ones, so that only one pass
  // reads the whole row.
  [[nodiscard]] bool is_bounded() const { return k_ > 0 && 2 * k_ <= tw::kMostBoundGroups; }

  // Vectors are short enough for every lane to have one, and for a lane to have few edges.
  [[nodiscard]] RowVectors choose_vectors() const {
    const int longest = std::min({nest_.natural_vector(nest_.input_count()), 2 * shape_.lanes,
                                  kVectorBytes * 2 / key_bytes_,
                                  power_of_two_below(nest_.row_length() / shape_.lanes)});
    return vectors_along_rows(nest_, nest_.widest_input(), longest);
  }

  [[nodiscard]] int choose_unroll() const {
    if (is_in_warp()) return power_of_two_above(divide_up(steps_per_part_, shape_.lanes));
    return std::max(kSelectTuning.round_bytes / key_bytes_ / vectors_.length(), 1);
  }

  // A block's share of an SM's shared memory: all of it if no SM gets two blocks.
  [[nodiscard]] int64_t shared_share() const {
    const DeviceProperties& device = nest_.device();
    const int64_t blocks = std::min<int64_t>(kMostBlockThreads / shape_.threads(),
                                             divide_up(nest_.row_count() * shape_.parts, device.sm_count));
    return (device.shared_per_block + kReservedSharedBytes) / blocks - kReservedSharedBytes;
  }

  // Gives a block its histogram, and what it keeps of the row. That takes at least the one round which is
  // being read.
  void add_row_memory(tw::SelectGeometry& g) const {
    const int64_t rounds = divide_up(steps_per_part_, int64_t{unroll_} * shape_.lanes);
    const int64_t summary_bytes = int64_t{key_bytes_} * shape_.lanes;
    const int64_t round_bytes = summary_bytes * unroll_ * vectors_.length();
    g.summary_byte = g.histogram_byte + tw::kHistogramBytes;
    const int64_t room = shared_share() - 2 * g.merge_bytes - g.summary_byte - round_bytes;
    g.summarized_rounds = std::clamp<int64_t>(room / summary_bytes, 0, rounds);
    g.held_byte = g.summary_byte + g.summarized_rounds * summary_bytes;
    const int64_t places = 1 + std::max<int64_t>((room - g.summarized_rounds * summary_bytes) / round_bytes, 0);
    // A row that does not fit is not worth holding for a pass that skips nearly all of it.
    g.held_rounds = places >= rounds ? rounds : is_bounded() ? 0 : places - 1;
    g.team_bytes = g.held_byte + std::min<int64_t>(g.held_rounds + 1, rounds) * round_bytes;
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
  const LoopNest nest(device, problem);
  const SelectPlanner planner(nest, problem.k, grid_parts);
  const auto stride_of = [&](int slot) {
    return slot == kNoSlot ? 0 : problem.operands[slot].table.stride;
  };
  planner.add_launch(plan,
                     tw::TopKConfig{planner.team(), planner.config(problem.is_smallest),
                                    problem.values, problem.indices, positions},
                     tw::TopKGeometry{planner.geometry(), problem.k, stride_of(problem.values),
                                      stride_of(problem.indices)},
                     positions != kNoSlot);
}

// Makes the slot a dense array with `length` elements in each row, whose address is left to be set.
// As an output, it is placed along its row by rank.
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
  plan.set_late_operand(plan.launches.size() - 1, 0, values);
  plan.set_late_operand(plan.launches.size() - 1, positions_slot, positions);
}

// The sampler's top_k if it is one number from the host, and otherwise 0.
int64_t known_top_k(const SampleProblem& problem) {
  if (problem.top_k == kNoSlot) return 0;
  const Operand& top_k = problem.operands[problem.top_k];
  const bool is_small = top_k.source == Source::value && top_k.bits <= kLargestTopK;
  return is_small ? static_cast<int64_t>(top_k.bits) : 0;
}

}  // namespace

void plan_top_k(Plan& plan, const DeviceProperties& device, const TopKProblem& problem) {
  const int64_t parts = grid_parts_of(LoopNest(device, problem), problem.k);
  if (parts > 1) return add_top_k_in_parts(plan, device, problem, parts);
  add_top_k(plan, device, problem, 1, kNoSlot);
}

void plan_sample(Plan& plan, const DeviceProperties& device, const SampleProblem& problem) {
  const LoopNest nest(device, problem);
  const SelectPlanner planner(nest, known_top_k(problem), 1);
  // A row's total must fit 63 bits. For f32 logits 40 bits are finer than their own rounding, and
  // most weights then fit the one word that an atomic addition takes.
  const int free_bits = 63 - std::bit_width(static_cast<uint64_t>(nest.row_length()));
  const bool is_f32 = nest.program().result(0).type == DType::f32;
  planner.add_launch(
      plan,
      tw::SampleConfig{planner.team(), planner.config(false), problem.tokens, problem.logprobs,
                       problem.top_k, problem.top_p, problem.min_p, problem.seed, problem.counter, nest.stride(nest.last_axis(), problem.counter) == 1},
      tw::SampleGeometry{planner.geometry(), is_f32 ? std::min(free_bits, 40) : free_bits}, false);
}

}  // namespace tadwise::cuda
