// Elementwise expressions, copies and uniform repeats.
#include "cpu/interpreter/map.h"

#include <cstdlib>

namespace tadwise::cpu {
namespace {

// The axis along which an input is consecutive while it is far apart along the last; or kNoAxis.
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

struct MapPlan {
  MapBlocks blocks;
  int64_t blocks_per_task;
};

class MapWorker {
 public:
  MapWorker(const MapPlan& plan, Arena& arena)
      : plan_(plan), evaluator_(plan.blocks.blocking, arena) {}
  void start() { evaluator_.start(); }
  void finish() { evaluator_.finish(); }

  void run(int64_t task) {
    const int64_t first = task * plan_.blocks_per_task;
    Walker walker(plan_.blocks.steps, first);
    map_blocks(evaluator_, walker,
               std::min(plan_.blocks_per_task, plan_.blocks.steps.count() - first));
  }

 private:
  const MapPlan& plan_;
  Evaluator evaluator_;
};

}  // namespace

MapBlocks::MapBlocks(const Runner& runner, const Problem& problem, int first_axis)
    : blocking(runner, problem), steps(problem.layout) {
  const Layout& layout = problem.layout;
  const int last = layout.rank - 1;
  const int64_t inner = layout.extent[last];
  const int transposed = transposed_axis(problem, first_axis);
  const DType dtype = problem.output(0).dtype;
  if (blocking.only_loads() && problem.output_count == 1 && blocking.code.loads[0].dtype == dtype &&
      is_integer(dtype)) {
    blocking.keep_stored_dtype();
  }
  blocking.column_axis = last;
  blocking.row_axis = transposed != kNoAxis ? transposed : last > first_axis ? last - 1 : kNoAxis;

  const bool has_rows =
      transposed != kNoAxis || (blocking.row_axis != kNoAxis && inner <= kBlockElements / 4);
  const int copy_scale = blocking.is_native ? std::max(4 >> (size_of(dtype) / 2), 1) : 1;
  blocking.want_capacity((transposed == kNoAxis ? kBlockElements
                          : blocking.is_native  ? kTransposedElements
                                                : kTileElements) *
                         copy_scale);
  // A row that is a little too long is not worth a second block.
  int64_t columns = 2 * inner <= 3 * blocking.capacity && !has_rows
                        ? inner
                        : std::min<int64_t>(inner, blocking.capacity);
  int64_t rows = 1;
  if (has_rows) {
    const int64_t outer = layout.extent[blocking.row_axis];
    const int side = kTileSide * std::min(copy_scale, 2);
    if (transposed != kNoAxis && inner * std::min<int64_t>(outer, side / 2) > blocking.capacity) {
      columns = std::clamp<int64_t>(
          blocking.capacity / std::min<int64_t>(outer, side) / kTileSide * kTileSide, kChunk,
          inner);
    }
    rows = rows_that_fit(blocking.capacity, columns, outer);
  }
  blocking.capacity = static_cast<int>(rows * columns);
  if (columns < inner) blocking.continued_rows = static_cast<int>(rows);
  steps.add_each(first_axis, last, blocking.row_axis);
  if (blocking.row_axis != kNoAxis) steps.add(blocking.row_axis, rows);
  steps.add(last, columns);
}

void map_blocks(Evaluator& evaluator, Walker& walker, int64_t count) {
  while (true) {
    evaluator.evaluate_and_store(walker.offsets(), walker.extent(1), walker.extent());
    if (--count == 0) return;
    walker.advance();
  }
}

void run_map(const Runner& runner, const Problem& problem) {
  MapPlan plan{{runner, problem, 0}, 0};
  plan.blocks.blocking.consider_caches();
  const int64_t count = plan.blocks.steps.count();
  plan.blocks_per_task = units_per_task(count, plan.blocks.blocking.work);
  runner.run<MapWorker>(plan, divide_up(count, plan.blocks_per_task), plan.blocks.blocking.work);
}

}  // namespace tadwise::cpu
