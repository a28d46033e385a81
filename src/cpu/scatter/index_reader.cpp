#include "cpu/scatter/index_reader.h"

#include <cstring>

#include "cpu/interpreter/access.h"

namespace tadwise::cpu {

IndexReader::IndexReader(const ScatterPlan& plan, Arena& arena, int capacity)
    : plan_(plan),
      index_(plan.problem.operands[plan.problem.index]),
      kernels_(plan.kernels()),
      widen_(size_of(index_.dtype) == 8 ? nullptr : kernels_.to_values(index_.dtype, DType::i64)),
      indices_(arena.take<int64_t>(capacity)),
      places_(arena.take<int64_t>(capacity)),
      origins_(arena.take<int64_t>(capacity)) {}

void IndexReader::finish() const {
  if (lowest_bad_index_) plan_.evaluator.computation.bad_indices.note(*lowest_bad_index_);
}

// A u64 past the highest i64 comes out negative, and so is out of range.
const int64_t* IndexReader::load(int64_t offset, const Grid& grid) {
  const int size = size_of(index_.dtype);
  const int count = grid.rows * grid.columns;
  const void* stored = &index_.bits;
  if (index_.source == Source::memory) stored = index_.data + offset * size;
  if (index_.source != Source::memory || !is_one_run(grid)) {
    int64_t* packed = widen_ != nullptr ? places_ : indices_;
    kernels_.pack(size)(packed, stored, grid);
    stored = packed;
  } else if (plan_.evaluator.cache.from_memory) {
    prefetch_run(static_cast<const std::byte*>(stored), int64_t{count} * size,
                 int64_t{count} * size);
  }
  if (widen_ == nullptr) return static_cast<const int64_t*>(stored);
  widen_(indices_, stored, count);
  return indices_;
}

bool IndexReader::read(int64_t offset, const Grid& grid, const Grid& origins,
                       const Placement& placement) {
  if (std::memcmp(&origins, &origins_grid_, sizeof origins) != 0) {
    origins_grid_ = origins;
    kernels_.write_indices(origins_, 0, origins);
  }
  const std::span<const int64_t> indices(load(offset, grid), grid.rows * grid.columns);
  if (kernels_.find_places(places_, indices.data(), origins_, static_cast<int>(indices.size()),
                           placement))
    return true;
  if (!plan_.out_axis().is_checked) return false;
  for (const int64_t index : indices) {
    if (index < 0 || index >= placement.extent)
      keep_lower(lowest_bad_index_, {index, placement.extent, Checked::scatter_index});
  }
  return false;
}

}  // namespace tadwise::cpu
