#include "cuda/plan/scatter_keys.h"

#include <algorithm>
#include <bit>
#include <memory>

#include "core/rounding.h"
#include "cuda/plan/loader.h"
#include "cuda/plan/tuning/index.h"
#include "ir/program_builder.h"

namespace tadwise::cuda {
namespace {

// The index as a problem of its own, so that its kernels do not depend on the expression.
std::unique_ptr<Problem> state_index(const ScatterProblem& problem) {
  auto index = std::make_unique_for_overwrite<Problem>();
  index->operands[0] = problem.operands[problem.index];
  index->program = &identity_program(index->operands[0].dtype);
  index->input_count = 1;
  index->output_count = 0;
  index->is_batch_invariant = false;
  Layout& layout = index->layout;
  layout.slot_count = 1;
  layout.rank = layout.kept_rank = problem.layout.rank - problem.layout.kept_rank;
  for (int axis = 0; axis < layout.rank; ++axis) {
    layout.extent[axis] = problem.layout.extent[problem.layout.kept_rank + axis];
    layout.stride[axis][0] = problem.layout.stride[problem.layout.kept_rank + axis][problem.index];
  }
  return index;
}

class KeysPlanner {
 public:
  // Keys and positions are as wide as the offsets of `nest`, whose kernel is to read them.
  KeysPlanner(Plan& plan, const LoopNest& nest, const ScatterProblem& problem,
              tw::KeysConfig config, int threads)
      : plan_(plan),
        problem_(problem),
        threads_(threads),
        index_(state_index(problem)),
        nest_(LoopNest(nest.device(), *index_).with_wide_index(nest.wide_index())) {
    kernel_ = plan.add_kernel(
        make_kernel(nest_, strided_loader(nest_, {.axis = nest_.last_axis(), .length = 1}), config,
                    {.evaluations = 1, .max_threads = threads, .registers = 64}));
  }

  [[nodiscard]] int64_t number_bytes() const { return nest_.wide_index() ? 8 : 4; }

  [[nodiscard]] tw::KeysGeometry geometry() const {
    const tw::ScatteredAxis target = scattered_axis_of(problem_);
    const int64_t key_count = nest_.count() / nest_.extent(nest_.last_axis()) * target.extent;
    return {target, tw::Phase::partial, nest_.count(), key_count,
            static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(key_count)))};
  }

  template <class Geometry>
  void add_launch(const Geometry& g, int64_t blocks, int shared_bytes) {
    plan_.add_launch(kernel_,
                     {.blocks = blocks,
                      .threads = threads_,
                      .shared_bytes = shared_bytes,
                      .dependent = has_launched_},
                     nest_, g);
    set_bad_index_address(plan_, problem_);
    has_launched_ = true;
  }

 private:
  Plan& plan_;
  const ScatterProblem& problem_;
  int threads_;
  std::unique_ptr<Problem> index_;
  LoopNest nest_;
  size_t kernel_;
  bool has_launched_ = false;
};

}  // namespace

tw::ScatteredAxis scattered_axis_of(const ScatterProblem& problem) {
  return {problem.output(0).table.extent, problem.output(0).table.stride, 0};
}

void set_bad_index_address(Plan& plan, const ScatterProblem& problem) {
  if (!problem.output(0).table.is_checked) return;
  plan.set_late_address(offsetof(tw::ScatteredAxis, bad_index),
                        {LateAddress::Base::faults, offsetof(tw::Faults, scatter_index)});
}

LateAddress plan_marks(Plan& plan, const LoopNest& nest, const ScatterProblem& problem) {
  constexpr int kThreads = 256;
  KeysPlanner planner(plan, nest, problem, {.sorts = false}, kThreads);
  tw::MarkGeometry g{planner.geometry(), 0, 0, 0, 0};
  const int64_t places = std::min(g.keys.key_count, g.keys.count * kScatterTuning.places_per_index);
  g.table_bits = std::bit_width(static_cast<uint64_t>(std::max<int64_t>(places, kVectorBytes) - 1));
  const int64_t table_bytes = planner.number_bytes() << g.table_bits;
  g.cleared_vectors = divide_up(table_bytes + g.keys.count, kVectorBytes);
  const LateAddress table = plan.add_scratch(g.cleared_vectors * kVectorBytes);
  const LateAddress marks{table.base, table.offset + table_bytes};

  for (const tw::Phase phase : {tw::Phase::partial, tw::Phase::finish}) {
    g.keys.phase = phase;
    planner.add_launch(
        g, divide_up(phase == tw::Phase::partial ? g.cleared_vectors : g.keys.count, kThreads), 0);
    plan.set_late_address(offsetof(tw::MarkGeometry, table), table);
    plan.set_late_address(offsetof(tw::MarkGeometry, marks), marks);
  }
  return marks;
}

LateAddress plan_sort(Plan& plan, const LoopNest& nest, const ScatterProblem& problem) {
  KeysPlanner planner(plan, nest, problem, {.sorts = true}, tw::kSortThreads);
  tw::SortGeometry g{planner.geometry(), 0, 0, 0, 0, 0, {}};
  const int64_t passes = divide_up(g.keys.key_bits, tw::kSortDigitBits);
  const int64_t tiles = divide_up(g.keys.count, tw::kSortTileLength);
  const int64_t most_blocks = int64_t{nest.device().sm_count} * kScatterTuning.sort_blocks_per_sm;
  g.digit_bits = divide_up(g.keys.key_bits, passes);
  g.block_length = divide_up(tiles, most_blocks) * tw::kSortTileLength;
  const int64_t blocks = divide_up(g.keys.count, g.block_length);

  const LateAddress counts = plan.add_scratch(blocks * tw::kSortThreads * planner.number_bytes());
  const int64_t entry_bytes = g.keys.count * 2 * planner.number_bytes();
  const LateAddress entries[] = {plan.add_scratch(entry_bytes),
                                 plan.add_scratch(passes > 1 ? entry_bytes : 0)};
  const auto add_phase = [&](tw::Phase phase, int64_t first_pass, int64_t end_pass) {
    g.keys.phase = phase;
    g.first_pass = first_pass;
    g.end_pass = end_pass;
    planner.add_launch(g, blocks, tw::kSortSharedBytes);
    plan.set_late_address(offsetof(tw::SortGeometry, counts), counts);
    plan.set_late_address(offsetof(tw::SortGeometry, entries[0]), entries[0]);
    plan.set_late_address(offsetof(tw::SortGeometry, entries[1]), entries[1]);
  };
  if (blocks == 1) add_phase(tw::Phase::finish, 0, passes);
  for (int64_t pass = 0; blocks > 1 && pass < passes; ++pass) {
    add_phase(tw::Phase::partial, pass, pass + 1);
    add_phase(tw::Phase::finish, pass, pass + 1);
  }
  return entries[(passes - 1) % 2];
}

}  // namespace tadwise::cuda
