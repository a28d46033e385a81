#include "cpu/scatter/index_reader.h"

#include "core/counts.h"

#include "cpu/interpreter/access.h"

namespace tadwise::cpu {

IndexReader::IndexReader(const ScatterPlan& plan, Arena& arena, int capacity)
    : plan_(plan),
      index_(plan.problem.operands[plan.problem.index]),
      kernels_(plan.kernels()),
      widen_(size_of(index_.dtype) == 8 || index_.dtype == DType::i32
                 ? nullptr
                 : kernels_.to_values(index_.dtype, DType::i64)),
      indices_(arena.take<int64_t>(capacity)),
      places_(arena.take<int64_t>(capacity)),
      origins_(arena.take<int64_t>(capacity)) {}

void IndexReader::finish() const {
  if (lowest_bad_index_) plan_.evaluator.computation.bad_indices.note(*lowest_bad_index_);
}

// A u64 past the highest i64 comes out negative, and so is out of range.
Indices IndexReader::load(int64_t offset, const Grid& grid) const {
  const int size = size_of(index_.dtype);
  const int count = grid.rows * grid.columns;
  const void* stored = &index_.bits;
  if (index_.source == Source::memory) stored = index_.data + offset * size;
  if (index_.source != Source::memory || !is_one_run(grid)) {
    int64_t* packed = widen_ != nullptr ? places_ : indices_;
    kernels_.pack(size)(packed, stored, grid);
    stored = packed;
  }
  if (widen_ == nullptr)
    return {stored, signed_integer_of_size(size), count, stored == indices_ ? 0 : kPrefetchBytes};
  widen_(indices_, stored, count);
  return {indices_, DType::i64, count, 0};
}

// Most blocks have the origins of the block before them.
const int64_t* IndexReader::list_origins(const Grid& grid) {
  if ((grid.rows == 1 || grid.row_stride == 0) && (grid.columns == 1 || grid.column_stride == 0))
    return nullptr;
  if (grid != origins_grid_) kernels_.write_indices(origins_, 0, origins_grid_ = grid);
  return origins_;
}

void IndexReader::note_bad_indices(const Indices& indices, int64_t extent) {
  const IntegerList list{static_cast<const std::byte*>(indices.data), indices.dtype, 1,
                         indices.count, true};
  for (int at = 0; at < indices.count; ++at) {
    if (const int64_t index = count_at(list, at); index < 0 || index >= extent)
      keep_lower(lowest_bad_index_, {index, extent, Checked::scatter_index});
  }
}

bool IndexReader::read(int64_t offset, const Grid& grid, const Grid& origins,
                       const Placement& placement) {
  const Indices indices = load(offset, grid);
  const bool are_in_range =
      kernels_.find_places(places_, indices, list_origins(origins), placement);
  if (!are_in_range && plan_.out_axis().is_checked) note_bad_indices(indices, placement.extent);
  return are_in_range;
}

}  // namespace tadwise::cpu
