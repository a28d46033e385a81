#include "cuda/plan/kernel_plan.h"

#include <cstdlib>
#include <cstring>
#include <numeric>
#include <vector>

#include "core/error.h"
#include "cuda/plan/tuning.h"

namespace tadwise::cuda {

static_assert(std::has_unique_object_representations_v<Specialization>);

KernelPlan::KernelPlan(Launcher& launcher, const Problem& problem)
    : launcher_(launcher), problem_(problem), count_(problem.layout.count(0, problem.layout.rank)) {
  const Layout& layout = problem.layout;
  std::iota(order_.begin(), order_.begin() + layout.rank, 0);
  spec.program = std::bit_cast<decltype(spec.program)>(problem.program->fingerprint);
  spec.slot_count = layout.slot_count;
  spec.input_count = problem.input_count;
  spec.rank = layout.rank;
  spec.kept_rank = layout.kept_rank;

  int64_t farthest = count_;
  int64_t elements[kMaxSlots];
  int64_t most_elements = 0;
  for (int slot = 0; slot < layout.slot_count; ++slot) {
    const Operand& operand = problem.operands[slot];
    const bool is_unused =
        slot < problem.input_count && (problem.program->loaded_slots >> slot & 1) == 0;
    const Access access = operand.source == Source::value || is_unused ? Access::value
                          : operand.source == Source::index            ? Access::index
                                                                       : Access::strided;
    spec.slots[slot] = {operand.dtype, access, false, ReduceOp::sum};
    int64_t reach = 0;
    elements[slot] = in_memory(slot) ? 1 : 0;
    for (int axis = 0; axis < layout.rank; ++axis) {
      reach += std::abs(stride(axis, slot)) * (extent(axis) - 1);
      if (stride(axis, slot) != 0) elements[slot] *= extent(axis);
    }
    farthest = std::max(farthest, reach);
    most_elements = std::max(most_elements, elements[slot]);
  }
  for (int slot = 0; slot < layout.slot_count; ++slot) {
    if (elements[slot] > most_elements / kCachedRatio) streaming_slots_ |= uint64_t{1} << slot;
  }
  // The margin is for positions that are rounded up to whole blocks.
  spec.wide_index = farthest >= device().index_limit - device().index_limit / 16;
}

void KernelPlan::move_axis(int from, int to) {
  std::rotate(order_.begin() + from, order_.begin() + from + 1, order_.begin() + to + 1);
}

bool KernelPlan::streams(int slot) const { return (streaming_slots_ >> slot & 1) != 0; }

bool KernelPlan::is_dense(int slot, int first_axis) const {
  if (!in_memory(slot) || (slot == 0 && spec.repeated_axis >= 0)) return false;
  int64_t expected = 1;
  for (int axis = spec.rank - 1; axis >= first_axis; --axis) {
    if (extent(axis) != 1 && stride(axis, slot) != expected) return false;
    expected *= extent(axis);
  }
  return true;
}

int KernelPlan::input_bytes() const {
  int bytes = 0;
  for (int slot = 0; slot < spec.input_count; ++slot)
    bytes += streams(slot) ? element_size(slot) : 0;
  return bytes;
}

int KernelPlan::natural_vector(int end_slot) const {
  int widest = 0;
  for (int slot = 0; slot < end_slot; ++slot) {
    if (streams(slot)) widest = std::max(widest, element_size(slot));
  }
  // Many operands fill the registers by themselves.
  return kVectorBytes / std::max(widest == 0 ? 4 : widest, spec.slot_count > 12 ? 4 : 1);
}

int64_t KernelPlan::first_element(int slot) const {
  return reinterpret_cast<intptr_t>(problem_.operands[slot].data) >>
         std::countr_zero(static_cast<unsigned>(element_size(slot)));
}

bool KernelPlan::is_aligned(int slot, int axis, int leader) const {
  int64_t phases = first_element(slot) - (leader < 0 ? 0 : first_element(leader));
  for (int other = 0; other < spec.rank && axis >= 0; ++other) {
    if (other != axis) phases |= stride(other, slot) - (leader < 0 ? 0 : stride(other, leader));
  }
  return (phases * element_size(slot) &
          (std::min(spec.vector * element_size(slot), kVectorBytes) - 1)) == 0;
}

void KernelPlan::follow_axis(int axis) {
  spec.vector_axis = axis;
  for (int slot = 0; slot < spec.slot_count; ++slot) {
    if (!in_memory(slot)) continue;
    Access& access = spec.slots[slot].access;
    if (stride(axis, slot) == 0) {
      access = Access::broadcast;
    } else if (stride(axis, slot) != 1 || (slot == 0 && axis == spec.repeated_axis) ||
               spec.cover == tw::Cover::spaced) {
      access = Access::strided;
    } else if (spec.cover == tw::Cover::overlapped) {
      access = Access::shifted;
    } else {
      access = is_aligned(slot, axis, spec.peeled ? spec.leader : -1) ? Access::aligned
                                                                      : Access::shifted;
    }
  }
}

int64_t KernelPlan::follow_flat(int leader) {
  const int last = spec.rank - 1;
  const int64_t inner = extent(last);
  const int64_t head = is_dense(leader) ? -first_element(leader) & (spec.vector - 1) : 0;
  follow_axis(last);
  spec.peeled = head != 0;
  spec.straddles = spec.rank > 1 && (inner % spec.vector != 0 || head != 0);
  for (int slot = 0; slot < spec.slot_count; ++slot) {
    SlotSpec& slot_spec = spec.slots[slot];
    const bool is_consecutive =
        slot_spec.access == Access::aligned || slot_spec.access == Access::shifted;
    slot_spec.is_flat = is_dense(slot) && (is_consecutive || count_ == 1);
    if (slot_spec.is_flat) {
      slot_spec.access =
          is_aligned(slot, -1, head != 0 ? leader : -1) ? Access::aligned : Access::shifted;
    } else if (is_consecutive && spec.straddles) {
      slot_spec.access = inner < kStraightVectors * spec.vector ? Access::strided : Access::shifted;
    }
  }
  // Flat operands never look at the rows, so kernels that have no other need not differ by them.
  const bool uses_rows =
      std::any_of(spec.slots.begin(), spec.slots.begin() + spec.slot_count,
                  [](SlotSpec slot) { return !slot.is_flat && slot.access != Access::value; });
  if (spec.straddles && inner < spec.vector && uses_rows) spec.inner = inner;
  return head;
}

void KernelPlan::budget(int evaluations, int max_threads, int registers) {
  const int cost = problem_.program->cost;
  spec.outlined = cost > 40 && int64_t{cost} * evaluations > kInlineBudget;
  spec.max_threads = static_cast<int16_t>(max_threads);
  // Large expressions and 64-bit offsets spill where a plain kernel would not.
  if (spec.outlined || spec.slot_count > 8) {
    registers *= 2;
  } else if (spec.wide_index) {
    registers += kWideIndexRegisters;
  }
  spec.min_blocks = std::clamp(kRegistersPerSm / (registers * max_threads), 1,
                               std::clamp(device().threads_per_sm / max_threads, 1, 16));
}

tw::Divisor KernelPlan::divisor(int64_t value) const {
  const auto divisor = static_cast<uint64_t>(value);
  const int shift = std::bit_width(divisor - 1);
  const uint64_t excess = (uint64_t{1} << shift) - divisor;
  if (excess == 0) return {value, 0, shift};
  const auto multiplier = spec.wide_index
                              ? static_cast<uint64_t>((__uint128_t{excess} << 64) / divisor)
                              : (excess << 32) / divisor;
  return {value, multiplier + 1, shift};
}

std::span<const std::byte> KernelPlan::key() const {
  return std::as_bytes(std::span(&spec, 1))
      .first(offsetof(Specialization, slots) + spec.slot_count * sizeof(SlotSpec));
}

const char* family_name(Family family) {
  constexpr const char* kNames[] = {
      "tadwise_map",           "tadwise_transpose",    "tadwise_softmax", "tadwise_reduce",
      "tadwise_short_softmax", "tadwise_short_reduce", "tadwise_ragged"};
  return kNames[static_cast<int>(family)];
}

const char* KernelPlan::name() const { return family_name(spec.family); }

// Writes a tw::Parameters, whose type only the kernel knows.
void KernelPlan::launch_with(const LaunchShape& shape, std::span<const std::byte> geometry) const {
  if (shape.blocks > INT32_MAX) fail(TADWISE_UNSUPPORTED, "the tensor needs too many blocks");
  const size_t word_count =
      geometry.size() / 8 + 1 + spec.slot_count + spec.rank * (3 + spec.slot_count);
  uint64_t few[128];
  std::vector<uint64_t> many(word_count > std::size(few) ? word_count : 0);
  uint64_t* const words = many.empty() ? few : many.data();

  std::memcpy(words, geometry.data(), geometry.size());
  uint64_t* next = words + geometry.size() / 8;
  *next++ = table;
  for (int slot = 0; slot < spec.slot_count; ++slot) {
    const Operand& operand = problem_.operands[slot];
    *next++ = in_memory(slot) ? reinterpret_cast<uintptr_t>(operand.data) : operand.bits;
  }
  for (int axis = 0; axis < spec.rank; ++axis) {
    const tw::Divisor by_extent = divisor(extent(axis));
    std::memcpy(next, &by_extent, sizeof by_extent);
    next = std::copy_n(problem_.layout.stride[order_[axis]], spec.slot_count, next + 3);
  }
  launcher_.launch(*this, shape, std::as_bytes(std::span(words, word_count)));
}

}  // namespace tadwise::cuda
