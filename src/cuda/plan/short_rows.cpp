// A block stages whole groups of rows. A group is the shortest run of memory that holds whole rows:
// one row, or all those that the last axis interleaves.
#include "cuda/plan/short_rows.h"

#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/teams.h"
#include "cuda/plan/tuning/short_rows.h"
#include "cuda/plan/tuning/softmax.h"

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

// Whether the rows are short columns over a narrow last axis, in dense groups.
bool has_short_columns(const LoopNest& nest, int primary, int vector, RowUse use) {
  const int last = nest.last_axis();
  if (nest.kept_rank() != last || last < 2) return false;
  const int64_t length = nest.extent(last);
  const int64_t columns = nest.extent(last - 1);
  if (nest.stride(last - 1, primary) != 1 || nest.stride(last, primary) != columns ||
      length > kShortRowsTuning.longest_column ||
      2 * length * columns > staged_elements(nest.program(), vector)) {
    return false;
  }
  const int size = nest.element_size(primary);
  const bool are_few = columns < kShortRowsTuning.few_columns;
  // A reduction stores little, so it gains less; and staging costs as much for a narrow element.
  if (use == RowUse::reduce) return are_few && (size >= 4 || columns % 2 == 1);
  const bool are_awkward = columns % vector != 0 || columns * size < kSectorBytes;
  return are_few || (length <= kSoftmaxTuning.short_column && are_awkward);
}

// Enough lanes to hold a row, and to keep a warp's reads of shared memory in different banks.
int lanes_for_short_row(int64_t length, int64_t rows_per_group, bool holds_two_values) {
  const int64_t per_lane =
      holds_two_values ? kShortRowsTuning.per_lane_with_two_values : kShortRowsTuning.per_lane;
  const int64_t group_length = length * rows_per_group;
  const int64_t groups_in_a_bank = std::min<int64_t>(group_length & -group_length, 32);
  return power_of_two_above(
      std::max(divide_up(length, per_lane), divide_up(groups_in_a_bank, 4 * rows_per_group)));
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

int registers_for_short_rows(const LoopNest& nest, RowUse use, int per_lane) {
  if (nest.slot_count() > 3 || staged_size(nest.program()) > 4) return 80;
  return use == RowUse::softmax_gradient && per_lane > 8 ? 64 : 48;
}

}  // namespace

bool has_short_rows(const LoopNest& nest, int primary, int vector, RowUse use) {
  if (rows_are_columns(nest, primary)) return has_short_columns(nest, primary, vector, use);
  if (nest.extent(nest.last_axis()) % vector == 0) return false;
  const int limit = vector == 8 ? kShortRowsTuning.short_row_of_halves : kShortRowsTuning.short_row;
  return nest.row_length() < limit && nest.row_count() > 1 &&
         nest.row_length() * vector <= staged_elements(nest.program(), vector);
}

ShortRows stage_short_rows(const LoopNest& of_rows, int primary, int vector, RowUse use,
                           bool zero_masked) {
  // The flat range follows memory, so the axis across interleaved rows becomes the last.
  const bool interleaved = rows_are_columns(of_rows, primary);
  const LoopNest nest =
      interleaved ? of_rows.with_axis_moved(of_rows.kept_rank() - 1, of_rows.last_axis()) : of_rows;
  const int64_t rows_per_group = interleaved ? nest.extent(nest.last_axis()) : 1;
  const int64_t length = nest.row_length();
  const Program& program = nest.program();

  const bool holds_two_values =
      use == RowUse::softmax_gradient || (use == RowUse::softmax && interleaved);
  const int lanes = lanes_for_short_row(length, rows_per_group, holds_two_values);
  // Few different counts are used, so that a new length seldom compiles.
  const int64_t elements = divide_up(length, lanes);
  const auto per_lane = static_cast<int>(elements <= 4 ? elements : round_up(elements, 4));
  const int64_t block_rows = rows_per_block(nest, vector, lanes, rows_per_group);
  const int64_t result_bytes = round_up((block_rows * length + vector) * staged_size(program), 16);

  auto [loader, flat, head] = flat_loader(nest, vector, primary);
  // A block that does not start on a whole vector peels its own range.
  flat.peeled |= block_rows * length % vector != 0;
  const int threads = kShortRowsTuning.threads;
  const int unroll = staged_vectors(program, vector);
  return {.nest = nest,
          .loader = loader,
          .config = {flat, threads, unroll, lanes, per_lane, interleaved},
          .budget = {.evaluations = unroll * vector,
                     .max_threads = threads,
                     .registers = registers_for_short_rows(nest, use, per_lane)},
          .shape = {.blocks = divide_up(nest.row_count(), block_rows),
                    .threads = threads,
                    .shared_bytes = static_cast<int>(result_bytes * std::ssize(program.results))},
          .geometry = {.rows = nest.row_count(),
                       .length = length,
                       .rows_per_block = block_rows,
                       .head = head,
                       .result_bytes = result_bytes,
                       .lanes = nest.divisor(lanes),
                       .zero_masked = zero_masked ? 1 : 0}};
}

}  // namespace tadwise::cuda
