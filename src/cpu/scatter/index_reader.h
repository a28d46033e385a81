// Reads blocks of a scatter's index, turns them into places, and notes those out of range.
#pragma once

#include "cpu/scatter/scatter.h"

namespace tadwise::cpu {

class IndexReader {
 public:
  IndexReader(const ScatterPlan& plan, Arena& arena, int capacity);
  // Reports the lowest index that was out of range.
  void finish() const;

  // `grid` says where the indices are, from `offset` in their slot on. `origins` has the same
  // extents, and its strides give each element's origin. Returns whether all the indices are in
  // range.
  bool read(int64_t offset, const Grid& grid, const Grid& origins, const Placement& placement);
  // Of the last block.
  [[nodiscard]] int64_t* places() const { return places_; }

 private:
  [[nodiscard]] Indices load(int64_t offset, const Grid& grid) const;
  const int64_t* list_origins(const Grid& grid);
  void note_bad_indices(const Indices& indices, int64_t extent);

  const ScatterPlan& plan_;
  const Operand& index_;
  const Kernels& kernels_;
  Conversion widen_;
  int64_t* indices_;
  int64_t* places_;
  int64_t* origins_;
  Grid origins_grid_{};  // that `origins_` holds
  std::optional<BadIndex> lowest_bad_index_;
};

// Some consecutive indices along the scattered axis, for all of a strip.
struct ElementBlock {
  int64_t position;  // along the scattered axis
  int count;
  const void* values;
  int64_t* places;
  bool is_in_range;
};

// Evaluates the values of strips, and reads their indices.
class ElementReader {
 public:
  ElementReader(const ScatterPlan& plan, Arena& arena)
      : plan_(plan),
        evaluator_(plan.evaluator, arena),
        index_(plan, arena, plan.blocks.shape.capacity) {}
  void start() { evaluator_.start(); }
  void finish() const {
    evaluator_.finish();
    index_.finish();
  }

  // Calls `visit` with each block of some positions. Origins lie `across` apart across the strip.
  template <class Visit>
  void for_each_block(const Walker& strip, Range positions, int64_t across,
                      const Placement& placement, const Visit& visit) {
    const bool has_columns = plan_.blocks.has_columns();
    const int slot = plan_.problem.index;
    for_each_piece(strip, positions, [&](const int64_t* offsets, int64_t first, int length) {
      const Grid origins = has_columns ? Grid{length, strip.extent(), 0, across}
                                       : Grid{strip.extent(), length, across, 0};
      const bool is_in_range =
          index_.read(offsets[slot], plan_.evaluator.grid_of(slot, origins.rows, origins.columns),
                      origins, placement);
      evaluator_.evaluate(offsets, origins.rows, origins.columns);
      visit(ElementBlock{first, origins.rows * origins.columns, evaluator_.result(0),
                         index_.places(), is_in_range});
    });
  }

  // Like `for_each_block`, for a strip of columns along which the index does not vary. There is a
  // place for each row.
  template <class Visit>
  void for_each_block_of_rows(const Walker& strip, Range positions, const Placement& placement,
                              const Visit& visit) {
    const int slot = plan_.problem.index;
    const int64_t stride = plan_.problem.layout.stride[plan_.scattered_axis()][slot];
    for_each_piece(strip, positions, [&](const int64_t* offsets, int64_t /*position*/, int length) {
      index_.read(offsets[slot], {1, length, 0, stride}, {1, length, 0, 0}, placement);
      evaluator_.evaluate(offsets, length, strip.extent());
      visit(evaluator_.result(0), index_.places(), length);
    });
  }

  // The places are offsets in the output, counted from `origin`.
  template <class Visit>
  void for_each_block_in_output(const Walker& strip, Range positions, int64_t origin,
                                int64_t if_out_of_range, const Visit& visit) {
    const int slot = plan_.out_slot();
    const TableAxis& axis = plan_.out_axis();
    for_each_block(strip, positions, plan_.problem.layout.stride[plan_.blocks.strip_axis][slot],
                   {strip.offsets()[slot] - origin, axis.stride, axis.extent, if_out_of_range},
                   visit);
  }

 private:
  template <class Visit>
  void for_each_piece(const Walker& strip, Range positions, const Visit& visit) const {
    for (int64_t first = positions.first; first < positions.end; first += plan_.blocks.step) {
      const MovedOffsets moved(plan_.problem.layout, strip.offsets(), plan_.scattered_axis(),
                               first);
      visit(moved.offsets(), first,
            static_cast<int>(std::min<int64_t>(plan_.blocks.step, positions.end - first)));
    }
  }

  const ScatterPlan& plan_;
  Evaluator evaluator_;
  IndexReader index_;
};

// Calls `visit(strip, number of the strip, number of the part)` for what one task of the plan's
// launch takes.
template <class Visit>
void for_each_part(const ScatterPlan& plan, int64_t task, const Visit& visit) {
  const int64_t parts = plan.parts.count();
  const Range strips = parts > 1 ? Range{task / parts, task / parts + 1} : plan.strip_tasks[task];
  int64_t number = strips.first;
  for_each_step(plan.blocks.strips, strips, nullptr,
                [&](const Walker& strip) { visit(strip, number++, task % parts); });
}

}  // namespace tadwise::cpu
