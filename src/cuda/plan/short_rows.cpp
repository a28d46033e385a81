#include "cuda/plan/short_rows.h"

#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/teams.h"
#include "cuda/plan/tuning/short_rows.h"

namespace tadwise::cuda {
namespace {

// The shared memory for each staged element of a result.
int staged_size(const Program& program) {
  int widest = 4;
  for (const uint16_t result : program.results)
    widest = std::max(widest, size_of(program.nodes[result].type));
  return widest;
}

// How many vectors a thread can stage.
int staged_vectors(const Program& program, int vector) {
  const int64_t bytes_for_one_each =
      std::ssize(program.results) * staged_size(program) * vector * kShortRowsTuning.threads;
  return static_cast<int>(std::min<int64_t>(kShortRowsTuning.shared_bytes / bytes_for_one_each,
                                            kShortRowsTuning.unroll));
}

// How many elements a block can stage.
int64_t staged_elements(const Program& program, int vector) {
  return int64_t{staged_vectors(program, vector)} * kShortRowsTuning.threads * vector;
}

// As many rows as a block can stage, unless fewer spread a small problem over more SMs.
int64_t rows_per_block(const LoopNest& nest, int vector, int lanes, int64_t rows_per_group) {
  const int64_t most_groups =
      staged_elements(nest.program(), vector) / (nest.row_length() * rows_per_group);
  // If a block has many groups, it costs little to start each block at the same place in a vector.
  const int64_t unit = most_groups >= int64_t{8} * vector ? vector : 1;
  const int64_t rows_per_sm = round_up(divide_up(nest.row_count(), nest.device().sm_count),
                                       kShortRowsTuning.threads / lanes);
  return rows_per_group * std::min(most_groups / unit * unit,
                                   round_up(divide_up(rows_per_sm, rows_per_group), unit));
}

}  // namespace

bool has_short_odd_rows(const LoopNest& nest, int vector, int limit) {
  return nest.extent(nest.last_axis()) % vector != 0 && nest.row_length() < limit &&
         (nest.row_count() > 1 || nest.is_batch_invariant());
}

int64_t interleaved_columns(const LoopNest& nest, int primary) {
  const int last = nest.last_axis();
  if (nest.kept_rank() != last || last < 2) return 0;
  const int64_t columns = nest.extent(last - 1);
  const bool is_dense =
      nest.stride(last - 1, primary) == 1 && nest.stride(last, primary) == columns;
  return is_dense && nest.extent(last) <= kShortRowsTuning.longest_column ? columns : 0;
}

int lanes_for_short_row(int64_t length, int64_t rows_per_group, int per_lane) {
  const int64_t group_length = length * rows_per_group;
  const int64_t groups_in_a_bank = std::min<int64_t>(group_length & -group_length, 32);
  return power_of_two_above(
      std::max(divide_up(length, per_lane), divide_up(groups_in_a_bank, 4 * rows_per_group)));
}

int elements_per_lane(int64_t length, int lanes) {
  const int64_t elements = divide_up(length, lanes);
  return static_cast<int>(elements <= 4 ? elements : round_up(elements, 4));
}

bool has_short_rows(const LoopNest& nest, int primary, int vector) {
  const int64_t room = staged_elements(nest.program(), vector);
  if (!rows_are_columns(nest, primary))
    return has_short_odd_rows(
               nest, vector,
               vector == 8 ? kShortRowsTuning.short_row_of_halves : kShortRowsTuning.short_row) &&
           nest.row_length() * vector <= room;
  // Staging costs as much for a narrow element as for a wide one.
  const int64_t columns = interleaved_columns(nest, primary);
  return columns > 0 && columns < kShortRowsTuning.few_columns &&
         2 * nest.row_length() * columns <= room &&
         (nest.element_size(primary) >= 4 || columns % 2 == 1);
}

void plan_short_reduce(Plan& plan, const LoopNest& of_rows, int primary, int vector,
                       const tw::ReducersConfig& reducers) {
  // The flat range follows memory, so the axis across interleaved rows becomes the last.
  const bool interleaved = rows_are_columns(of_rows, primary);
  const LoopNest nest =
      interleaved ? of_rows.with_axis_moved(of_rows.kept_rank() - 1, of_rows.last_axis()) : of_rows;
  const int64_t rows_per_group = interleaved ? nest.extent(nest.last_axis()) : 1;
  const int64_t length = nest.row_length();
  const Program& program = nest.program();

  const int lanes = lanes_for_short_row(length, rows_per_group, kShortRowsTuning.per_lane);
  const int64_t block_rows = rows_per_block(nest, vector, lanes, rows_per_group);
  const int64_t result_bytes = round_up((block_rows * length + vector) * staged_size(program), 16);

  auto [loader, flat, head] = flat_loader(nest, vector, primary);
  // A block that does not start on a whole vector peels its own range.
  flat.peeled |= block_rows * length % vector != 0;
  const int threads = kShortRowsTuning.threads;
  const int unroll = staged_vectors(program, vector);
  const tw::ShortReduceConfig config{
      {flat, threads, unroll, lanes, elements_per_lane(length, lanes), interleaved}, reducers};
  const ThreadBudget budget{
      .evaluations = unroll * vector,
      .max_threads = threads,
      .registers = nest.slot_count() > 3 || staged_size(program) > 4 ? 80 : 48};
  plan.add_launch(plan.add_kernel(make_kernel(nest, loader, config, budget)),
                  {.blocks = divide_up(nest.row_count(), block_rows),
                   .threads = threads,
                   .shared_bytes = static_cast<int>(result_bytes * std::ssize(program.results))},
                  nest,
                  tw::ShortRowsGeometry{.rows = nest.row_count(),
                                        .length = length,
                                        .rows_per_block = block_rows,
                                        .head = head,
                                        .result_bytes = result_bytes,
                                        .lanes = nest.divisor(lanes)});
}

}  // namespace tadwise::cuda
