#include "cpu/interpreter/compact_block.h"

#include <cstdlib>

#include "ir/program.h"

namespace tadwise::cpu {

BlockCounts::BlockCounts(const Problem& problem, int first_axis)
    : problem_(problem), layout_(problem.layout), first_axis_(first_axis) {
  std::fill_n(counts_, layout_.rank, 1);
}

bool BlockCounts::should_replace(const Problem& problem, int row_axis, int64_t rows,
                                 int column_axis, int64_t columns, int first_axis) {
  using Tuning = CompactBlockTuning;
  const Layout& layout = problem.layout;
  if (layout.count(first_axis, layout.rank) < Tuning::kLeastElements ||
      problem.program->has_tables())
    return false;
  if (rows * columns < Tuning::kLeastBlockElements) return true;
  BlockCounts block(problem, first_axis);
  block.counts_[row_axis] = static_cast<int>(rows);
  block.counts_[column_axis] = static_cast<int>(columns);
  for (int slot = 0; slot < layout.slot_count; ++slot) {
    const Run run = block.run_in(slot);
    if (run.open_axis != kNoAxis &&
        static_cast<double>(run.bytes) < Tuning::kLeastRunBytes * block.share_of(slot))
      return true;
  }
  return false;
}

void BlockCounts::make_compact(int capacity) {
  using Tuning = CompactBlockTuning;
  const int64_t length = layout_.reduced_count();
  grow_reduced(std::min(capacity / kChunk, length <= Tuning::kLongestWholeReduction
                                               ? static_cast<int>(length)
                                               : Tuning::kLeastReduced));
  // `finished` has a bit for each slot whose runs cannot be made longer.
  for (uint64_t finished = 0;;) {
    int worst_slot = kNoSlot;
    int axis = kNoAxis;
    double worst_cost = 0;
    for (int slot = 0; slot < layout_.slot_count; ++slot) {
      const Run run = run_in(slot);
      const double cost = share_of(slot) / static_cast<double>(run.bytes);
      if ((finished >> slot & 1) != 0 || run.open_axis == kNoAxis || cost <= worst_cost) continue;
      worst_slot = slot;
      worst_cost = cost;
      axis = run.open_axis < layout_.kept_rank ? run.open_axis : last_open_reduced_axis();
    }
    if (worst_slot == kNoSlot) break;
    if (!grow(axis, 2 * int64_t{counts_[axis]}, capacity)) finished |= uint64_t{1} << worst_slot;
  }
  // Room is left if no operand is in memory, or if all are broadcast along some axis.
  grow_reduced(capacity / count(first_axis_, layout_.kept_rank));
  for (int axis = layout_.kept_rank - 1; axis >= first_axis_; --axis) fill(axis, capacity);
}

void BlockCounts::grow_reduced(int most) {
  const int capacity = most * count(first_axis_, layout_.kept_rank);
  for (int axis = layout_.rank - 1; axis >= layout_.kept_rank; --axis) {
    fill(axis, capacity);
    if (!is_whole(axis)) return;
  }
}

void BlockCounts::fill(int axis, int capacity) { grow(axis, capacity, capacity); }

// An axis is taken whole if little more than `wanted` is needed for that. A long one is cut at a
// multiple of kChunk, which suits the vectors and the transposes.
bool BlockCounts::grow(int axis, int64_t wanted, int capacity) {
  const auto is_spanned = [](int count) { return count > 1; };
  // Rows and columns each need an axis, even one of count 1.
  if (counts_[axis] == 1 &&
      std::count_if(counts_, counts_ + layout_.rank, is_spanned) + 2 >= kMostBoxSides)
    return false;
  const int64_t extent = layout_.extent[axis];
  const int fitting =
      std::min<int>(capacity / (count(first_axis_, layout_.rank) / counts_[axis]), UINT16_MAX);
  int64_t taken = std::min<int64_t>(wanted, fitting);
  if (taken > kChunk) taken = taken / kChunk * kChunk;
  if (extent <= std::min<int64_t>(fitting, wanted + wanted / 2)) taken = extent;
  if (taken <= counts_[axis]) return false;
  counts_[axis] = static_cast<int>(taken);
  return true;
}

int BlockCounts::count(int first_axis, int end_axis) const {
  int product = 1;
  for (int axis = first_axis; axis < end_axis; ++axis) product *= counts_[axis];
  return product;
}

double BlockCounts::share_of(int slot) const {
  double share = problem_.operands[slot].source == Source::memory ? 1 : 0;
  for (int axis = first_axis_; axis < layout_.rank; ++axis) {
    if (layout_.stride[axis][slot] == 0) share /= static_cast<double>(layout_.extent[axis]);
  }
  return share;
}

// The axis that follows `after` in the order of the slot's strides, which leaves out those along
// which it is broadcast. Among equal strides, later axes come first.
int BlockCounts::next_axis(int slot, int after) const {
  const auto rank_of = [&](int axis) {
    return std::pair(axis == kNoAxis ? 0 : std::abs(layout_.stride[axis][slot]), -axis);
  };
  int next = kNoAxis;
  for (int axis = first_axis_; axis < layout_.rank; ++axis) {
    if (layout_.extent[axis] > 1 && rank_of(axis) > rank_of(after) &&
        (next == kNoAxis || rank_of(axis) < rank_of(next)))
      next = axis;
  }
  return next;
}

BlockCounts::Run BlockCounts::run_in(int slot) const {
  Run run{size_of(problem_.operands[slot].dtype), kNoAxis};
  while ((run.open_axis = next_axis(slot, run.open_axis)) != kNoAxis) {
    run.bytes *= counts_[run.open_axis];
    if (!is_whole(run.open_axis)) break;
  }
  return run;
}

int BlockCounts::last_open_reduced_axis() const {
  int axis = layout_.rank - 1;
  while (is_whole(axis)) --axis;
  return axis;
}

}  // namespace tadwise::cpu
