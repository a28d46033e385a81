#include "cpu/interpreter/map.h"

#include <cstdlib>

namespace tadwise::cpu {
namespace {

// An axis along which an input is consecutive, while it is strided along the last; or kNoAxis.
int transposed_axis(const Problem& problem, int first_axis) {
  const Layout& layout = problem.layout;
  const int last = layout.rank - 1;
  for (int slot = 0; slot < problem.input_count; ++slot) {
    if (std::abs(layout.stride[last][slot]) <= 1) continue;
    for (int axis = first_axis; axis < last; ++axis) {
      if (layout.stride[axis][slot] == 1) return axis;
    }
  }
  return kNoAxis;
}

struct MapExtents {
  int64_t rows;
  int64_t columns;
};

// For a plane of `height` rows and `width` columns. `scale` says how many elements stand for one
// 4-byte value.
MapExtents tile_extents(int capacity, int scale, int64_t height, int64_t width) {
  const int wanted_rows = MapTuning::kTileRows * std::min(scale, 2);
  int64_t columns = std::min<int64_t>(width, capacity);
  // Rows are cut only if whole ones would leave a tile less than half as high as wanted.
  if (width * std::min<int64_t>(height, wanted_rows / 2) > capacity) {
    const int64_t fitting = capacity / std::min<int64_t>(height, wanted_rows);
    columns =
        std::clamp<int64_t>(fitting / MapTuning::kTileRows * MapTuning::kTileRows, kChunk, width);
  }
  return {rows_that_fit(capacity, columns, height), columns};
}

MapExtents row_extents(int capacity, bool has_row_axis, int64_t height, int64_t width) {
  if (has_row_axis && width <= MapTuning::kLongestShortRow) {
    const int64_t columns = std::min<int64_t>(width, capacity);
    return {rows_that_fit(capacity, columns, height), columns};
  }
  // A row that is a little too long is not worth a second block.
  return {1, 2 * width <= 3 * capacity ? width : capacity};
}

// If the blocks are small because their axes are short, this gives the outer axis along which their
// rows should run instead. Their columns then span all the axes after it. Otherwise it gives
// kNoAxis.
int outer_row_axis(const Computation& computation, const MapBlocks& blocks) {
  const Layout& layout = computation.problem.layout;
  if (blocks.shape.capacity >= MapTuning::kSmallBlockElements ||
      blocks.nest.steps() < MapTuning::kManySmallBlocks || computation.code.has_gather)
    return kNoAxis;
  const int longest = computation.code.block_capacity(MapTuning::kBlockElements) / 2;
  int axis = layout.rank - 1;
  while (axis > 0 && layout.count(axis, layout.rank) <= longest) --axis;
  return axis < layout.rank - 2 ? axis : kNoAxis;
}

// A map whose blocks have their rows along that outer axis.
MapPlan plan_spanning_blocks(const Target& target, const Computation& computation,
                             const ConsumerNeeds& needs, int row_axis) {
  const Problem& problem = computation.problem;
  const Layout& layout = problem.layout;
  const int64_t columns = layout.count(row_axis + 1, layout.rank);
  const int rows = rows_that_fit(computation.code.block_capacity(MapTuning::kBlockElements),
                                 columns, layout.extent[row_axis]);
  LoopNest nest(layout);
  nest.add_each(0, row_axis);
  nest.add(row_axis, rows);
  std::vector<ColumnRuns> column_runs;
  column_runs.reserve(layout.slot_count);
  for (int slot = 0; slot < layout.slot_count; ++slot) {
    const bool is_index = problem.operands[slot].source == Source::index;
    column_runs.emplace_back(layout, row_axis + 1, slot,
                             is_index ? 1 : size_of(problem.operands[slot].dtype), !is_index);
  }
  const BlockShape shape{.row_axis = row_axis,
                         .column_axis = layout.rank - 1,
                         .capacity = static_cast<int>(rows * columns),
                         .may_go_by_rows = false};
  const Partition tasks = cut_into_tasks(nest.steps(), computation.work);
  return {.evaluator = {computation, shape, needs,
                        choose_cache_policy(target, computation, {computation.work}),
                        std::move(column_runs)},
          .blocks = nest,
          .is_tiled = false,
          .tasks = tasks,
          .launch = plan_launch(target, tasks.count(), computation.work)};
}

// Whether each operand of a block is one run, or is the same for every block and so is loaded only
// once. Evaluating such blocks by rows would spare no copying.
bool is_flat(const Computation& computation, const BlockShape& shape) {
  const Layout& layout = computation.problem.layout;
  if (shape.row_axis == kNoAxis || computation.code.has_gather) return false;
  for (int slot = 0; slot < layout.slot_count; ++slot) {
    const bool is_run = layout.stride[shape.column_axis][slot] == 1 &&
                        layout.stride[shape.row_axis][slot] == layout.extent[shape.column_axis];
    for (int axis = 0; !is_run && axis < shape.column_axis; ++axis) {
      if (layout.stride[axis][slot] != 0) return false;
    }
  }
  return true;
}

// The bytecode that suits the inputs which these blocks broadcast. A small call takes the plain
// bytecode, and is spared the search.
const Bytecode& bytecode_for(const Computation& computation, const MapBlocks& blocks) {
  if (computation.work < ThreadTuning::kWorkPerThread || computation.code.has_narrow_lanes)
    return computation.code;
  const bool has_one_row =
      blocks.shape.capacity <= computation.problem.layout.extent[blocks.shape.column_axis] &&
      !blocks.is_tiled;
  Broadcasts broadcasts;
  for (int slot = 0; slot < computation.problem.input_count; ++slot) {
    const auto bit_if = [slot](bool holds) { return holds ? uint64_t{1} << slot : 0; };
    broadcasts.across_rows |= bit_if(computation.stride(blocks.shape.row_axis, slot) == 0);
    broadcasts.across_columns |= bit_if(computation.stride(blocks.shape.column_axis, slot) == 0);
  }
  // In a block of one row, only the columns can differ.
  if (has_one_row) broadcasts.across_rows = broadcasts.across_columns;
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
  void run(int64_t task) {
    if (plan_.evaluator.column_runs.empty())
      return map_blocks(evaluator_, plan_.blocks, plan_.tasks[task], nullptr);
    const Layout& layout = plan_.evaluator.computation.problem.layout;
    const auto columns =
        static_cast<int>(layout.count(plan_.evaluator.shape.row_axis + 1, layout.rank));
    for_each_step(plan_.blocks, plan_.tasks[task], nullptr, [&](const Walker& block) {
      evaluator_.evaluate_and_store(block.offsets(), block.extent(), columns);
    });
  }
  void finish() { evaluator_.finish(); }

 private:
  const MapPlan& plan_;
  Evaluator evaluator_;
};

}  // namespace

ConsumerNeeds needs_of_map(const Computation& computation) {
  const Problem& problem = computation.problem;
  const DType dtype = problem.output(0).dtype;
  const bool only_moves = problem.program->result(0).op == Op::gather
                              ? dtype != DType::boolean
                              : computation.code.only_loads() && is_integer(dtype);
  return {.keeps_stored_dtype = only_moves && problem.output_count == 1 &&
                                computation.code.results[0].stored_as == dtype};
}

MapBlocks cut_into_blocks(const Computation& computation, const ConsumerNeeds& needs,
                          int first_axis) {
  const Layout& layout = computation.problem.layout;
  const int last = layout.rank - 1;
  const int transposed = transposed_axis(computation.problem, first_axis);
  const bool is_tiled = transposed != kNoAxis;
  const int row_axis = is_tiled ? transposed : last > first_axis ? last - 1 : kNoAxis;
  const int64_t height = row_axis == kNoAxis ? 1 : layout.extent[row_axis];
  const int64_t width = layout.extent[last];

  const bool is_copy = needs.keeps_stored_dtype;
  const int size = size_of(computation.problem.output(0).dtype);
  const bool keeps_size = is_copy || computation.code.has_narrow_lanes;
  const int scale = keeps_size ? std::max(4 / size, 1) : 1;
  const int wanted = !is_tiled ? MapTuning::kBlockElements
                     : is_copy ? MapTuning::kCopiedTileElements
                               : MapTuning::kTileElements;
  const int capacity = computation.code.block_capacity(wanted * scale);
  const auto [rows, columns] = is_tiled ? tile_extents(capacity, scale, height, width)
                                        : row_extents(capacity, row_axis != kNoAxis, height, width);

  LoopNest nest(layout);
  nest.add_each(first_axis, last, row_axis);
  if (row_axis != kNoAxis) nest.add(row_axis, rows);
  nest.add(last, columns);
  const BlockShape shape{.row_axis = row_axis,
                         .column_axis = last,
                         .capacity = static_cast<int>(rows * columns),
                         .continued_rows = columns < width ? static_cast<int>(rows) : 1};
  return {shape, nest, is_tiled};
}

void map_blocks(Evaluator& evaluator, const LoopNest& blocks, Range range, const int64_t* origin) {
  for_each_step(blocks, range, origin, [&](const Walker& block) {
    evaluator.evaluate_and_store(block.offsets(), block.extent(1), block.extent());
  });
}

MapPlan plan_map(const Target& target, const Problem& problem) {
  const Computation computation(target, problem, narrowest_bytecode(problem));
  const ConsumerNeeds needs = needs_of_map(computation);
  MapBlocks blocks = cut_into_blocks(computation, needs, 0);
  if (const int row_axis = outer_row_axis(computation, blocks); row_axis != kNoAxis)
    return plan_spanning_blocks(target, computation, needs, row_axis);
  const Bytecode& code = bytecode_for(computation, blocks);
  blocks.shape.may_go_by_rows = &code != &computation.code || !is_flat(computation, blocks.shape);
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
