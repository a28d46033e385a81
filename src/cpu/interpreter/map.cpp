#include "cpu/interpreter/map.h"

#include <cstdlib>
#include <functional>
#include <numeric>

#include "cpu/interpreter/compact_block.h"

namespace tadwise::cpu {
namespace {

BlockExtents row_extents(int capacity, int64_t height, int64_t width) {
  // A row that is a little too long is not worth a second block, and the number of long rows is
  // rounded to the nearest.
  const int columns = 2 * width <= 3 * capacity ? static_cast<int>(width) : capacity;
  return {rows_that_fit(capacity + (columns > capacity / 4 ? columns / 2 : 0), columns, height),
          columns};
}

// Whether a long map is one copy or one chain, whose operands are all runs of the same dtype.
bool is_unbuffered(const Computation& computation) {
  const Problem& problem = computation.problem;
  const std::vector<Bytecode::Step>& steps = computation.code.steps;
  if (problem.layout.rank != 1 || problem.layout.extent[0] < MapTuning::kLeastUnbufferedElements ||
      steps.size() > 1 || (!steps.empty() && steps[0].kind != Bytecode::Step::Kind::chain)) {
    return false;
  }
  for (int slot = 0; slot < problem.layout.slot_count; ++slot) {
    const Operand& operand = problem.operands[slot];
    const int64_t stride = problem.layout.stride[0][slot];
    const bool is_run =
        stride == 1 && operand.source == Source::memory && operand.dtype == problem.output(0).dtype;
    if (stride != 0 && !is_run) return false;
  }
  return true;
}

// How many elements a block may have, given how many 4-byte values are wanted.
int capacity_for(const Computation& computation, const ConsumerNeeds& needs, int wanted) {
  const int size = size_of(computation.problem.output(0).dtype);
  const bool keeps_size = needs.keeps_stored_dtype || computation.code.has_narrow_lanes;
  if (needs.keeps_stored_dtype && !computation.code.has_gather) wanted *= MapTuning::kScaleOfCopies;
  if (is_unbuffered(computation)) wanted *= MapTuning::kScaleOfUnbufferedBlocks;
  return computation.code.block_capacity(wanted * (keeps_size ? std::max(4 / size, 1) : 1));
}

// The operand whose order of axes a block should have, and whether any other has it transposed.
struct BlockOrder {
  int slot;
  bool is_transposed;
};

// It is the first output's order, unless more full operands are densest along one other axis.
BlockOrder choose_order(const Problem& problem, const BlockCounts& counts) {
  const auto sharing = [&](int slot) {
    int total = 0;
    for (int other = 0; other < problem.layout.slot_count; ++other) {
      if (counts.densest_axis(other) == counts.densest_axis(slot) && counts.share_of(other) == 1)
        ++total;
    }
    return total;
  };
  BlockOrder order{problem.input_count, false};
  for (int slot = 0; slot < problem.input_count; ++slot) {
    if (counts.share_of(slot) < 1) continue;
    order.is_transposed |= counts.densest_axis(slot) != problem.layout.rank - 1;
    if (sharing(slot) > sharing(order.slot)) order.slot = slot;
  }
  return order;
}

MapBlocks cut_into_compact_blocks(const Computation& computation, const ConsumerNeeds& needs,
                                  int first_axis) {
  const Layout& layout = computation.problem.layout;
  BlockCounts counts(computation.problem, first_axis);
  const BlockOrder order = choose_order(computation.problem, counts);
  counts.make_compact(
      capacity_for(computation, needs,
                   order.is_transposed ? MapTuning::kTileElements : MapTuning::kBlockElements));
  int all_axes[kMaxAxes];
  const std::span axes(all_axes, layout.rank - first_axis);
  std::iota(axes.begin(), axes.end(), first_axis);
  std::ranges::sort(axes, std::greater(), [&](int axis) {
    return std::pair(std::abs(layout.stride[axis][order.slot]), -axis);
  });

  // The columns are the last axis, and as many before it as it takes to fill a chunk.
  LoopNest nest(layout);
  SpannedAxes spanned;
  int inner = counts.count(first_axis, layout.rank);
  for (const int axis : axes) {
    nest.add(axis, counts[axis]);
    inner /= counts[axis];
    if (counts[axis] == 1) continue;
    inner >= kChunk || (spanned.empty() && inner > 1) ? spanned.add_to_rows(axis, counts[axis])
                                                      : spanned.add_to_columns(axis, counts[axis]);
  }
  BlockShape shape = shape_spanning(spanned);
  const int width = counts[shape.column_axis];
  if (width < layout.extent[shape.column_axis]) shape.continued_rows = shape.capacity / width;
  shape.may_go_by_rows = spanned.all().size() <= 2;
  if (shape.may_go_by_rows && shape.column_axis == axes.back()) shape.spanned = {};
  return {shape, nest, order.is_transposed};
}

// Whether each operand of a block is one run, or is the same for every block and so is loaded only
// once. Evaluating such blocks by rows would spare no copying.
bool is_flat(const Computation& computation, const BlockShape& shape) {
  const Layout& layout = computation.problem.layout;
  if (shape.row_axis == kNoAxis || shape.row_axis > shape.column_axis ||
      computation.code.has_gather)
    return false;
  for (int slot = 0; slot < layout.slot_count; ++slot) {
    const bool is_run = layout.stride[shape.column_axis][slot] == 1 &&
                        layout.stride[shape.row_axis][slot] == layout.extent[shape.column_axis];
    for (int axis = 0; !is_run && axis < shape.column_axis; ++axis) {
      if (layout.stride[axis][slot] != 0) return false;
    }
  }
  return true;
}

// A bit for each input that is broadcast along an axis.
uint64_t broadcast_along(const Computation& computation, int axis) {
  uint64_t slots = 0;
  for (int slot = 0; slot < computation.problem.input_count; ++slot)
    slots |= computation.stride(axis, slot) == 0 ? uint64_t{1} << slot : 0;
  return slots;
}

// In a * cos(b), the cosine is hoisted out of the innermost loop if b is broadcast along that. So
// this makes such a loop the innermost, if it saves enough to pay for jumping about in memory.
void order_loops_for_hoisting(const Computation& computation, LoopNest& nest) {
  const auto saved_along = [&](int axis) {
    return cost_of_broadcast_operators(*computation.problem.program,
                                       {.across_blocks = broadcast_along(computation, axis)});
  };
  int wanted = saved_along(nest.fastest_axis()) + MapTuning::kLeastCostForReordering;
  for (int axis = 0; axis < computation.problem.layout.rank; ++axis) {
    const int saved = nest.steps_along(axis) ? saved_along(axis) : 0;
    if (saved < wanted) continue;
    nest.move_inwards(axis);
    wanted = saved;
  }
}

// The bytecode that suits the inputs which these blocks broadcast.
const Bytecode& bytecode_for(const Computation& computation, const MapBlocks& blocks) {
  const BlockShape& shape = blocks.shape;
  Broadcasts broadcasts{.across_blocks = broadcast_along(computation, blocks.nest.fastest_axis())};
  if (shape.spanned.empty()) {
    // In a block of one row, only the columns can differ.
    const bool has_one_row =
        shape.capacity <= computation.problem.layout.extent[shape.column_axis] && !blocks.is_tiled;
    broadcasts.across_columns = broadcast_along(computation, shape.column_axis);
    broadcasts.across_rows =
        broadcast_along(computation, has_one_row ? shape.column_axis : shape.row_axis);
  }
  return bytecode_of(*computation.problem.program, broadcasts);
}

// The bytecode in narrow lanes, if every output can be stored straight from such lanes. Otherwise
// the plain one.
const Bytecode& narrowest_bytecode(const Problem& problem) {
  const Program& program = *problem.program;
  const Bytecode* narrow = narrow_bytecode_of(program);
  for (int output = 0; narrow != nullptr && output < problem.output_count; ++output) {
    const DType lanes = narrow->results[output].type;
    const DType dtype = problem.output(output).dtype;
    const bool takes_bools =
        dtype == DType::boolean && program.result(output).type == dtype && size_of(lanes) == 1;
    if (dtype != lanes && !takes_bools) narrow = nullptr;
  }
  return narrow != nullptr ? *narrow : bytecode_of(program);
}

class MapWorker {
 public:
  MapWorker(const MapPlan& plan, Arena& arena) : plan_(plan), evaluator_(plan.evaluator, arena) {}
  void start() { evaluator_.start(); }
  void run(int64_t task) { map_blocks(evaluator_, plan_.blocks, plan_.tasks[task], nullptr); }
  void finish() { evaluator_.finish(); }

 private:
  const MapPlan& plan_;
  Evaluator evaluator_;
};

}  // namespace

ConsumerNeeds needs_of_map(const Computation& computation) {
  const Problem& problem = computation.problem;
  const DType dtype = problem.output(0).dtype;
  const DType stored = computation.code.results[0].stored_as;
  const bool only_moves = problem.program->result(0).op == Op::gather
                              ? dtype != DType::boolean && dtype == stored
                              : computation.code.only_loads() && have_same_bits(stored, dtype);
  return {.keeps_stored_dtype = only_moves && problem.output_count == 1};
}

MapBlocks cut_into_blocks(const Computation& computation, const ConsumerNeeds& needs,
                          int first_axis) {
  const Layout& layout = computation.problem.layout;
  const int last = layout.rank - 1;
  const int row_axis = last > first_axis ? last - 1 : kNoAxis;
  const int64_t height = row_axis == kNoAxis ? 1 : layout.extent[row_axis];
  const int64_t width = layout.extent[last];
  const auto [rows, columns] =
      row_extents(capacity_for(computation, needs, MapTuning::kBlockElements), height, width);
  if (row_axis != kNoAxis &&
      BlockCounts::should_replace(computation.problem, row_axis, rows, last, columns, first_axis))
    return cut_into_compact_blocks(computation, needs, first_axis);

  LoopNest nest(layout);
  nest.add_each(first_axis, last, row_axis);
  if (row_axis != kNoAxis) nest.add(row_axis, rows);
  nest.add(last, columns);
  const BlockShape shape{.row_axis = row_axis,
                         .column_axis = last,
                         .capacity = rows * columns,
                         .continued_rows = columns < width ? rows : 1};
  return {shape, nest, false};
}

BlockExtents enter_block(Evaluator& evaluator, const Walker& block) {
  const BlockShape& shape = evaluator.shape();
  if (shape.spanned.empty())
    return {shape.row_axis == kNoAxis ? 1 : block.extent_along(shape.row_axis),
            block.extent_along(shape.column_axis)};
  evaluator.enter(block);
  return {evaluator.spanned_counts().rows(), evaluator.spanned_counts().columns()};
}

void map_blocks(Evaluator& evaluator, const LoopNest& blocks, Range range, const int64_t* origin) {
  for_each_step(blocks, range, origin, [&](const Walker& block) {
    const auto [rows, columns] = enter_block(evaluator, block);
    evaluator.evaluate_and_store(block.offsets(), rows, columns);
  });
}

MapPlan plan_map(const Target& target, const Problem& problem) {
  const Computation computation(target, problem, narrowest_bytecode(problem));
  const ConsumerNeeds needs = needs_of_map(computation);
  MapBlocks blocks = cut_into_blocks(computation, needs, 0);
  // A small call takes the plain bytecode, and is spared the search.
  const bool may_gain =
      computation.work >= ThreadTuning::kWorkPerThread && !computation.code.has_narrow_lanes;
  if (may_gain) order_loops_for_hoisting(computation, blocks.nest);
  const Bytecode& code = may_gain ? bytecode_for(computation, blocks) : computation.code;
  blocks.shape.may_go_by_rows &= !is_flat(computation, blocks.shape) || &code != &computation.code;
  const Partition tasks = cut_into_tasks(blocks.nest.steps(), computation.work);
  return {.evaluator = {{computation, code},
                        blocks.shape,
                        needs,
                        choose_cache_policy(target, computation, {computation.work})},
          .blocks = blocks.nest,
          .is_tiled = blocks.is_tiled,
          .tasks = tasks,
          .launch = plan_launch(target, tasks.count(), computation.work)};
}

void run_plan(const Runner& runner, const MapPlan& plan) {
  runner.run<MapWorker>(plan, plan.launch);
}

std::string_view method_of(const MapPlan& plan) {
  if (plan.evaluator.needs.keeps_stored_dtype) return plan.is_tiled ? "copy in tiles" : "copy";
  return plan.is_tiled ? "map in tiles" : "map";
}

}  // namespace tadwise::cpu
