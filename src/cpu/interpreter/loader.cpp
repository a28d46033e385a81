#include "cpu/interpreter/loader.h"

#include "cpu/interpreter/access.h"

namespace tadwise::cpu {
namespace {

// A block of fewer elements is not worth prefetching for.
constexpr int kLeastPrefetchedElements = 128;

}  // namespace

Loader::Loader(const EvaluatorPlan& plan, const BlockRuns& runs, const SpannedCounts& counts,
               std::byte* staging)
    : plan_(plan),
      problem_(plan.computation.problem),
      kernels_(plan.computation.kernels),
      runs_(runs),
      counts_(counts),
      staging_(staging) {}

void Loader::finish() const {
  if (lowest_bad_index_) plan_.computation.bad_indices.note(*lowest_bad_index_);
}

void Loader::load(Argument& value, std::byte* target, const Bytecode::Load& load,
                  int64_t offset) const {
  const Operand& operand = problem_.operands[load.slot];
  Grid grid = grid_of(load.slot);
  if (!plan_.shape.spanned.empty()) {
    const BlockPlace place = counts_.place_in(load.slot);
    if (!place.is_grid()) return load_box(value, target, load, offset, place);
    grid = place.as_grid();
  }
  if (operand.source == Source::value)
    return read(value, target, load, reinterpret_cast<const std::byte*>(&operand.bits), grid, 0);
  if (operand.source == Source::memory) {
    return read(value, target, load, operand.data + offset * size_of(load.dtype), grid,
                prefetch_distance(load, grid));
  }
  lay_out(value, target, grid, grid.row_stride != 0, grid.column_stride != 0);
  kernels_.write_indices(reinterpret_cast<int64_t*>(target),
                         static_cast<int64_t>(operand.bits) + offset, grid);
}

void Loader::load_box(Argument& value, std::byte* target, const Bytecode::Load& load,
                      int64_t offset, const BlockPlace& place) const {
  Grid written{runs_.rows, runs_.columns, 0, 0};
  lay_out(value, target, written, place.rows.varies(), place.columns.varies());
  Box box = written.rows == runs_.rows ? place.rows : Box();
  place.columns.varies() ? box.add(place.columns) : box.add(written.columns, 0);

  const Operand& operand = problem_.operands[load.slot];
  if (operand.source == Source::index) {
    return write_box_indices(kernels_, reinterpret_cast<int64_t*>(target),
                             static_cast<int64_t>(operand.bits) + offset, box);
  }
  const int size = size_of(load.dtype);
  pack_box(kernels_, converts(load) ? staging_ : target, operand.data + offset * size, box, size);
  if (converts(load)) copy(load, target, staging_, written.rows * written.columns);
}

void Loader::load_kept(Argument& value, std::byte* target, const Bytecode::Load& load,
                       const KeptValues& kept, int64_t block_number) const {
  const int number = load.slot - kFirstKeptSlot;
  const int axis = kept.places[number].axis;
  if (axis == kNoAxis) {
    value = {kept.data(number, block_number), kEveryChunk, runs_.length};
    return;
  }
  Grid grid{runs_.rows, runs_.columns, plan_.shape.row_axis == axis ? 1 : 0,
            plan_.shape.column_axis == axis ? 1 : 0};
  read(value, target, load, kept.data(number), grid, 0);
}

void Loader::lay_out(Argument& value, std::byte* target, Grid& grid, bool varies_by_row,
                     bool varies_by_column) const {
  varies_by_row &= grid.rows > 1;
  varies_by_column &= grid.columns > 1;
  if (!varies_by_row && !varies_by_column) {
    grid = {1, kChunk, 0, 0};
    value = {target, 0, 0};
  } else if (runs_.count == 1 || (varies_by_row && varies_by_column)) {
    value = {target, kEveryChunk, runs_.length};
  } else if (varies_by_row) {
    grid.columns = kChunk;
    value = {target, 0, kChunk};
  } else {
    grid.rows = 1;
    value = {target, kEveryChunk, 0};
  }
}

void Loader::read(Argument& value, std::byte* target, const Bytecode::Load& load,
                  const std::byte* source, Grid& grid, int64_t ahead) const {
  lay_out(value, target, grid, grid.row_stride != 0, grid.column_stride != 0);
  if (value.mask == 0 && value.pitch == 0) {
    copy(load, target, source, 1);
    return repeat_first(target, static_cast<int>(loaded_size(load)));
  }
  const int64_t size = size_of(load.dtype);
  const bool is_dense = is_one_run(grid);
  const bool in_place =
      (is_dense || (runs_.count > 1 && has_long_runs(grid))) && can_read_in_place(load);
  const bool has_short_rows = has_short_runs(grid, size);
  if (!is_dense && !in_place && (has_short_rows || !has_long_runs(grid))) {
    std::byte* packed = converts(load) ? staging_ : target;
    has_short_rows ? kernels_.copy_runs(packed, source,
                                        table_of_rows(grid, grid.columns, grid.row_stride, size))
                   : kernels_.pack(static_cast<int>(size))(packed, source, grid);
    if (converts(load)) copy(load, target, staging_, grid.rows * grid.columns);
    return;
  }

  const bool prefetches = ahead != 0 && plan_.cache.prefetches_in_bursts;
  if (in_place) {
    value.data = source;
    if (!is_dense) value.pitch = grid.row_stride;
    // A chain prefetches as it goes, which is smoother than a burst here.
    if (load.feeds_chain) value.prefetch_bytes = ahead * size;
    if (load.feeds_chain || !prefetches) return;
  }
  const int length = is_dense ? grid.rows * grid.columns : grid.columns;
  if (!in_place && !is_dense && grid.row_stride == 0) {
    copy(load, target, source, length);
    return repeat_row(kernels_, target, length * loaded_size(load), grid.rows);
  }
  for (int64_t run = 0; run < (is_dense ? 1 : grid.rows); ++run) {
    const std::byte* from = source + run * grid.row_stride * size;
    if (prefetches) prefetch_run(from, ahead * size, length * size);
    if (!in_place) copy(load, target + run * length * loaded_size(load), from, length);
  }
}

void Loader::copy(const Bytecode::Load& load, std::byte* to, const void* from, int count) const {
  if (converts(load)) return load.convert[plan_.computation.isa](to, from, count);
  kernels_.copy(to, from, static_cast<size_t>(count) * size_of(load.dtype));
}

// An input can be read where it lies only if it needs no conversion, and none of its readers runs
// past its end. A chain reads at least a group of each run, a primitive at least a chunk, and the
// consumer says how far it reads.
bool Loader::can_read_in_place(const Bytecode::Load& load) const {
  const Computation& computation = plan_.computation;
  if (converts(load)) return false;
  // Storing one output in place would change an input that a later result is a copy of.
  if (load.is_result && computation.is_in_place && computation.code.results.size() > 1)
    return false;
  if (load.feeds_chain && runs_.length < computation.code.largest_group[computation.isa])
    return false;
  const Overread overread = load.is_result ? plan_.needs.overread : Overread::none;
  if (overread == Overread::rows) return runs_.columns % kChunk == 0;
  if (overread == Overread::block) return runs_.length % kChunk == 0;
  return !load.feeds_primitive || runs_.length >= kChunk;
}

int64_t Loader::prefetch_distance(const Bytecode::Load& load, const Grid& grid) const {
  const ConsumerNeeds& needs = plan_.needs;
  const int count = grid.rows * grid.columns;
  if ((needs.prefetched_slots >> load.slot & 1) == 0 || count < kLeastPrefetchedElements) return 0;
  if (needs.prefetch_distance != 0)
    return needs.prefetch_distance *
           problem_.layout.stride[problem_.layout.kept_rank - 1][load.slot];
  return is_one_run(grid) ? std::max(kPrefetchBytes / size_of(load.dtype), count)
                          : plan_.to_next_block(grid);
}

int64_t Loader::checked(int64_t index, const TableAxis& axis) {
  if (index >= 0 && index < axis.extent) return index;
  if (axis.is_checked) keep_lower(lowest_bad_index_, {index, axis.extent});
  return 0;
}

// Gathered rows may lie anywhere, so all of them are prefetched before any is read. If a chain
// reads them in place and they are longer than the block, only the start of each is prefetched
// here, and the chain prefetches each row's next block as it goes.
void Loader::read_rows(Argument& value, std::byte* target, const Bytecode::Load& load,
                       const void* const* rows, bool in_place) const {
  const int64_t row_bytes = int64_t{runs_.columns} * size_of(load.dtype);
  const bool is_continued =
      in_place && runs_.columns < problem_.layout.extent[plan_.shape.column_axis];
  for (int row = 0; row < runs_.rows; ++row)
    prefetch_run(static_cast<const std::byte*>(rows[row]), 0,
                 is_continued ? 4 * kCacheLineBytes : row_bytes);
  if (in_place) {
    value.data = rows[0];
    value.prefetch_bytes = is_continued ? row_bytes : 0;
    value.rows = rows;
  }
  for (int64_t row = 0; !in_place && row < runs_.rows; ++row)
    copy(load, target + row * runs_.columns * loaded_size(load), rows[row], runs_.columns);
}

// There are three cases. One index for the whole block is a plain load at another address. With an
// index for each row, rows of consecutive elements are read whole. Anything else goes to the SIMD
// loop that gathers elements.
void Loader::gather(Argument& value, std::byte* target, const Bytecode::Load& load, int64_t offset,
                    const Argument& indices) {
  const Operand& operand = problem_.operands[load.slot];
  const TableAxis& axis = operand.table;
  const int64_t size = size_of(load.dtype);
  const std::byte* table = operand.data + offset * size;
  const auto* index = static_cast<const int64_t*>(indices.data);
  const auto moved_by = [&](int64_t given) {
    return table + checked(given, axis) * axis.stride * size;
  };
  Grid grid = grid_of(load.slot);
  if (indices.mask == 0 && indices.pitch == 0)
    return read(value, target, load, moved_by(*index), grid, 0);

  lay_out(value, target, grid, indices.pitch != 0 || grid.row_stride != 0,
          indices.mask != 0 || grid.column_stride != 0);
  if (indices.mask == 0 && grid.column_stride == 1) {
    const bool in_place = !load.feeds_primitive && !load.is_result && can_read_in_place(load);
    // Rows that are read in place leave the register free, so it holds their addresses for
    // the chain.
    auto* rows = reinterpret_cast<const void**>(in_place ? target : staging_);
    for (int64_t row = 0; row < grid.rows; ++row)
      rows[row] = moved_by(index[row * indices.pitch]) + row * grid.row_stride * size;
    return read_rows(value, target, load, rows, in_place);
  }

  const TableBlock block{.table = table,
                         .grid = grid,
                         .indices = index,
                         .index_row_stride = runs_.count > 1 ? indices.pitch : runs_.columns,
                         .index_column_stride = indices.mask != 0 && value.mask != 0 ? 1 : 0,
                         .extent = axis.extent,
                         .stride = axis.stride};
  const bool are_in_range =
      kernels_.gather(static_cast<int>(size))(converts(load) ? staging_ : target, block);
  if (converts(load)) copy(load, target, staging_, grid.rows * grid.columns);
  // The loop says only that some index was out of range, so this looks for the one to report.
  for (int row = 0; !are_in_range && axis.is_checked && row < grid.rows; ++row) {
    for (int column = 0; column < grid.columns; ++column)
      checked(index[row * block.index_row_stride + column * block.index_column_stride], axis);
  }
}

}  // namespace tadwise::cpu
