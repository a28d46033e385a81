#include "cuda/plan/loop_nest.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>

#include "cuda/plan/tuning/common.h"

namespace tadwise::cuda {

LoopNest::LoopNest(const DeviceProperties& device, const Problem& problem)
    : device_(&device), problem_(&problem), count_(problem.layout.count(0, problem.layout.rank)) {
  std::iota(order_.begin(), order_.begin() + rank(), 0);

  int64_t largest_offset = count_;
  int64_t elements[kMaxSlots];
  int64_t most_elements = 0;
  for (int slot = 0; slot < slot_count(); ++slot) {
    if ((operand(slot).source == Source::memory || is_table(slot)) && is_used(slot))
      memory_slots_ |= uint64_t{1} << slot;
    const TableAxis& table = operand(slot).table;
    int64_t span = std::abs(table.stride) * (table.extent - 1);
    elements[slot] = in_memory(slot) ? 1 : 0;
    for (int axis = 0; axis < rank(); ++axis) {
      span += std::abs(stride(axis, slot)) * (extent(axis) - 1);
      if (stride(axis, slot) != 0 || index_varies(slot, axis)) elements[slot] *= extent(axis);
    }
    if (is_table(slot) && is_used(slot)) table_slots_ |= uint64_t{1} << slot;
    if (is_table(slot)) elements[slot] = std::min(elements[slot], span + 1);
    if (is_batch_invariant() && in_memory(slot))
      elements[slot] = stride(last_axis(), slot) != 0 || index_varies(slot, last_axis()) ? 1 : 0;
    largest_offset = std::max({largest_offset, span, table.extent});
    most_elements = std::max(most_elements, elements[slot]);
  }
  for (int slot = 0; slot < slot_count(); ++slot) {
    if (elements[slot] > most_elements / kCommonTuning.cached_ratio)
      large_slots_ |= uint64_t{1} << slot;
  }
  // The margin is for positions that are rounded up to whole blocks.
  wide_index_ = largest_offset >= device.index_limit - device.index_limit / 16;
}

LoopNest LoopNest::with_axis_moved(int from, int to) const {
  LoopNest nest = *this;
  std::rotate(nest.order_.begin() + from, nest.order_.begin() + from + 1,
              nest.order_.begin() + to + 1);
  return nest;
}

LoopNest LoopNest::with_order(const std::array<uint8_t, kMaxAxes>& order) const {
  LoopNest nest = *this;
  nest.order_ = order;
  return nest;
}

LoopNest LoopNest::with_wide_index(bool wide_index) const {
  LoopNest nest = *this;
  nest.wide_index_ = wide_index;
  return nest;
}

LoopNest LoopNest::with_repeated_axis(int axis) const {
  LoopNest nest = *this;
  nest.repeated_axis_ = axis;
  return nest;
}

bool LoopNest::index_varies(int slot, int axis) const {
  for (uint64_t slots = is_table(slot) ? program().index_slots[slot] : 0; slots != 0;
       slots &= slots - 1) {
    if (stride(axis, std::countr_zero(slots)) != 0) return true;
  }
  return false;
}

bool LoopNest::is_dense(int slot, int first_axis) const {
  return in_memory(slot) && !is_table(slot) && (slot != 0 || repeated_axis_ == kNoAxis) &&
         follows_positions(slot, first_axis, rank());
}

bool LoopNest::is_same_in_every_row(int slot) const {
  for (int axis = 0; axis < kept_rank(); ++axis) {
    if (stride(axis, slot) != 0 || index_varies(slot, axis)) return false;
  }
  return true;
}

int LoopNest::fastest_axis(int slot) const {
  int fastest = kNoAxis;
  for (int axis = 0; axis < rank(); ++axis) {
    if (extent(axis) == 1 || stride(axis, slot) == 0) continue;
    if (fastest == kNoAxis || std::abs(stride(axis, slot)) <= std::abs(stride(fastest, slot)))
      fastest = axis;
  }
  return fastest;
}

bool LoopNest::follows_positions(int slot, int first_axis, int end_axis) const {
  int64_t expected = 1;
  for (int axis = end_axis - 1; axis >= first_axis; --axis) {
    if (extent(axis) != 1 && stride(axis, slot) != expected) return false;
    expected *= extent(axis);
  }
  return true;
}

int64_t LoopNest::first_element(int slot) const {
  if (operand(slot).source == Source::index) return static_cast<int64_t>(operand(slot).bits);
  return reinterpret_cast<intptr_t>(operand(slot).data) >>
         std::countr_zero(static_cast<unsigned>(element_size(slot)));
}

int LoopNest::input_bytes() const {
  int bytes = 0;
  for (int slot = 0; slot < input_count(); ++slot) bytes += is_large(slot) ? element_size(slot) : 0;
  return bytes;
}

int LoopNest::widest_input() const {
  int widest = 0;
  for (int slot = 1; slot < input_count(); ++slot) {
    if (is_large(slot) && (!is_large(widest) || element_size(slot) > element_size(widest)))
      widest = slot;
  }
  return widest;
}

int LoopNest::natural_vector(int end_slot, uint64_t ignored) const {
  if (has_tables() && std::popcount(table_slots_) > kCommonTuning.many_tables) return 1;
  int widest = 0;
  for (int slot = 0; slot < end_slot; ++slot) {
    if (is_large(slot) && (ignored >> slot & 1) == 0) widest = std::max(widest, element_size(slot));
  }
  if (widest == 0 || slot_count() > kCommonTuning.many_operands) widest = std::max(widest, 4);
  return kVectorBytes / widest;
}

int LoopNest::elementwise_vector(int end_slot) const {
  const bool is_bound_by_latency =
      program().cost >= kCommonTuning.slow_element_cost &&
      count() <= int64_t{device().sm_count} * kCommonTuning.few_elements_per_sm;
  return is_bound_by_latency ? 1 : natural_vector(end_slot);
}

// The multiplier is 2^(bits + shift) / value, rounded up, without its top bit. The kernel makes up
// for that bit by adding the dividend.
tw::Divisor LoopNest::divisor(int64_t value) const {
  const auto divisor = static_cast<uint64_t>(value);
  const int shift = std::bit_width(divisor - 1);
  const uint64_t excess = (uint64_t{1} << shift) - divisor;
  if (excess == 0) return {value, 0, shift};
  const auto multiplier = wide_index_ ? static_cast<uint64_t>((__uint128_t{excess} << 64) / divisor)
                                      : (excess << 32) / divisor;
  return {value, multiplier + 1, shift};
}

}  // namespace tadwise::cuda
