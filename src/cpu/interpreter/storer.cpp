#include "cpu/interpreter/storer.h"

#include "cpu/interpreter/access.h"

namespace tadwise::cpu {
namespace {

// Bools need converting even to bools, since their values are i32. But in lanes of bytes they are 0
// or 1 already.
bool needs_conversion(DType type, DType dtype) {
  if (dtype == DType::boolean) return type == DType::boolean || size_of(type) != 1;
  return type != dtype && !have_same_bits(type, dtype);
}

bool is_on_line_boundary(const std::byte* address, int64_t bytes_further = 0) {
  return (reinterpret_cast<uintptr_t>(address) + bytes_further) % kCacheLineBytes == 0;
}

}  // namespace

Storer::Storer(const EvaluatorPlan& plan, std::byte* staging, Arena& arena)
    : plan_(plan),
      problem_(plan.computation.problem),
      kernels_(plan.computation.kernels),
      staging_(staging),
      partial_lines_(arena.take_span<PartialLine>(
          plan.cache.has_non_temporal_stores() ? problem_.output_count * plan.shape.continued_rows
                                               : 0)) {}

void Storer::start() const {
  for (PartialLine& line : partial_lines_) line.end = nullptr;
}

void Storer::finish() const {
  if (!partial_lines_.empty()) kernels_.flush_lines(partial_lines_.data(), partial_lines_.size());
}

std::byte* Storer::address_of(int slot, int64_t offset) const {
  const Operand& operand = problem_.operands[slot];
  return operand.data + offset * size_of(operand.dtype);
}

Destination Storer::destination(int slot, int row, std::byte* address, StoreMode mode) const {
  mode = plan_.cache.mode_at(mode, address);
  if (mode != StoreMode::non_temporal) return {address, mode, nullptr};
  const int rows = plan_.shape.continued_rows;
  return {address, mode,
          &partial_lines_[(slot - problem_.input_count) * rows + (row < rows ? row : 0)]};
}

// The values in the stored dtype. They are in the staging buffer if they needed converting.
const std::byte* Storer::as_stored(const void* values, DType type, DType dtype, int count) const {
  if (!needs_conversion(type, dtype)) return static_cast<const std::byte*>(values);
  kernels_.to_stored(type, dtype)(staging_, values, count);
  return staging_;
}

void Storer::store(int slot, int64_t offset, const Grid& grid, const void* values,
                   DType type) const {
  const DType dtype = problem_.operands[slot].dtype;
  std::byte* address = address_of(slot, offset);
  const int count = grid.rows * grid.columns;
  if (is_one_run(grid)) {
    return store_run(destination(slot, 0, address, plan_.cache.run_mode), dtype, values, type,
                     count);
  }
  const bool has_short_rows = has_short_runs(grid, size_of(dtype));
  if (has_long_runs(grid) && !has_short_rows)
    return store_rows(slot, address, grid, static_cast<const std::byte*>(values), type);
  const std::byte* stored = as_stored(values, type, dtype, count);
  if (!has_short_rows) return kernels_.unpack(size_of(dtype))(address, stored, grid);
  kernels_.copy_runs(address, stored,
                     table_of_rows(grid, grid.row_stride, grid.columns, size_of(dtype)));
}

void Storer::store(int slot, int64_t offset, const Box& box, const void* values, DType type) const {
  if (box.rank() <= 2) return store(slot, offset, box.as_grid(), values, type);
  const DType dtype = problem_.operands[slot].dtype;
  unpack_box(kernels_, address_of(slot, offset), as_stored(values, type, dtype, box.count()), box,
             size_of(dtype));
}

void Storer::store_run(const Destination& to, DType dtype, const void* values, DType type,
                       int count) const {
  if (needs_conversion(type, dtype)) {
    if (const Writer write = kernels_.writer(type, dtype)) return write(to, values, count, 1);
    const Conversion convert = kernels_.to_stored(type, dtype);
    if (to.mode == StoreMode::cached) return convert(to.address, values, count);
    convert(staging_, values, count);
    values = staging_;
  }
  kernels_.write_bytes(to, values, static_cast<size_t>(count) * size_of(dtype));
}

void Storer::store_rows(int slot, std::byte* address, const Grid& grid, const std::byte* values,
                        DType type) const {
  const DType dtype = problem_.operands[slot].dtype;
  const int64_t size = size_of(dtype);
  const int64_t row_bytes = grid.columns * size;
  const int64_t to_next_block = plan_.to_next_block(grid) * size;
  for (int row = 0; row < grid.rows; ++row, address += grid.row_stride * size) {
    const Destination to = destination(slot, row, address, plan_.cache.row_mode);
    // A line that goes through the cache is read before it is written, so the next block's lines
    // are prefetched. Of a non-temporal row, only the ends that no block continues go that way.
    if (to.mode != StoreMode::non_temporal) {
      prefetch_run(address, to_next_block, row_bytes);
    } else if (plan_.shape.continued_rows == 1) {
      for (const int64_t end : {to_next_block, to_next_block + row_bytes}) {
        if (!is_on_line_boundary(address, end)) prefetch_run(address, end, 1);
      }
    }
    store_run(to, dtype, values + int64_t{row} * grid.columns * value_size(type), type,
              grid.columns);
  }
}

std::byte* Storer::place_for_values(int slot, int64_t offset, const Grid& grid, DType type) const {
  std::byte* address = address_of(slot, offset);
  const bool is_plain = is_one_run(grid) &&
                        !needs_conversion(type, problem_.operands[slot].dtype) &&
                        plan_.cache.mode_at(plan_.cache.run_mode, address) == StoreMode::cached;
  return is_plain ? address : nullptr;
}

bool Storer::store_scaled(int slot, int64_t offset, int count, const void* values, DType type,
                          double factor) const {
  const Writer write = kernels_.writer(type, problem_.operands[slot].dtype);
  if (write == nullptr || plan_.computation.stride(plan_.shape.column_axis, slot) != 1)
    return false;
  write(destination(slot, 0, address_of(slot, offset), plan_.cache.run_mode), values, count,
        factor);
  return true;
}

void Storer::offer_sink(Argument& value, const ChainLoops& chain, int slot, int64_t offset,
                        const Grid& grid, int run_length) const {
  const Computation& computation = plan_.computation;
  const bool is_dense = is_one_run(grid);
  const bool has_rows_apart = !is_dense && run_length == grid.columns && grid.column_stride == 1;
  if (run_length < chain.group || !(is_dense || has_rows_apart)) return;
  // In place, later links or a last group that overlaps would read what had been overwritten.
  if (computation.is_in_place &&
      (computation.code.results.size() > 1 || run_length % chain.group != 0))
    return;
  const DType dtype = problem_.operands[slot].dtype;
  const int64_t size = size_of(dtype);
  const int64_t pitch = is_dense ? run_length : grid.row_stride;
  const Destination to = destination(slot, 0, address_of(slot, offset),
                                     is_dense ? plan_.cache.run_mode : plan_.cache.row_mode);
  // A chain cannot keep part of a cache line waiting for the next run, as a PartialLine does. So
  // its non-temporal stores need runs that are whole lines.
  const bool has_whole_lines =
      is_on_line_boundary(to.address) && (run_length | pitch) * size % kCacheLineBytes == 0;
  if (to.mode == StoreMode::non_temporal && !has_whole_lines) return;
  const LinkCode code = chain.sink(dtype, to.mode);
  if (code == nullptr) return;
  const int64_t prefetch_bytes = has_rows_apart ? plan_.to_next_block(grid) * size
                                 : to.mode == StoreMode::prefetched ? kStorePrefetchBytes
                                                                    : 0;
  value = {to.address, kEveryChunk, pitch, prefetch_bytes, code, static_cast<int>(size)};
}

}  // namespace tadwise::cpu
