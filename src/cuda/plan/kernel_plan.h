// What every planner fills in: one kernel's specialisation, and the parameters to launch it with.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "core/rounding.h"
#include "cuda/kernels/parameters.h"
#include "cuda/launcher.h"
#include "ir/program.h"

namespace tadwise::cuda {

using tw::Access;

enum class Family : uint8_t {
  map,
  transpose,
  softmax,
  reduce,
  short_softmax,
  short_reduce,
  ragged
};

struct SlotSpec {
  DType dtype;
  Access access;
  bool is_flat;
  ReduceOp op;
};

// All that a kernel's source depends on, and so its key. The fields become the kernels' constants
// of like names; those that a family does not use stay as they are.
struct Specialization {
  std::array<uint16_t, 8> program{};  // in small pieces, so that the struct needs no padding
  int16_t max_threads = 0;
  int16_t state_bytes = 0;
  uint8_t held = 1;
  Family family{};
  uint8_t min_blocks = 1;
  bool wide_index = false;
  bool outlined = false;
  uint8_t slot_count = 0;
  uint8_t input_count = 0;
  uint8_t rank = 0;
  uint8_t kept_rank = 0;
  uint8_t vector = 1;
  uint8_t vector_axis = 0;
  int8_t repeated_axis = -1;
  uint8_t leader = 0;
  uint8_t unroll = 1;
  uint8_t edges = 0;
  uint8_t lanes = 1;
  uint8_t inner = 0;
  bool peeled = false;
  bool straddles = false;
  bool whole_a = false;
  bool whole_b = false;
  bool short_b = false;
  bool padded = false;
  bool tiles_aligned = false;
  bool holds_inputs = false;
  bool parks = false;
  bool interleaved = false;
  tw::Cover cover{};
  tw::Team team{};
  tw::Span span{};
  bool gradient = false;
  bool log = false;
  bool tiered = false;
  DType count_dtype{};
  std::array<SlotSpec, kMaxSlots> slots;
};

std::string generate_source(const Specialization& spec, const Program& program);

constexpr int power_of_two_above(int64_t a) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::min<int64_t>(a, 1 << 30))));
}
constexpr int power_of_two_below(int64_t a) {
  return static_cast<int>(
      std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(a, 1, 1 << 30))));
}

class KernelPlan final : public Kernel {
 public:
  KernelPlan(Launcher& launcher, const Problem& problem);

  Specialization spec;
  uint64_t table = 0;

  [[nodiscard]] const DeviceProperties& device() const { return launcher_.device(); }
  [[nodiscard]] Launcher& launcher() const { return launcher_; }
  [[nodiscard]] const Problem& problem() const { return problem_; }

  // Axes are numbered as the kernel sees them.
  void move_axis(int from, int to);
  [[nodiscard]] int64_t extent(int axis) const { return problem_.layout.extent[order_[axis]]; }
  [[nodiscard]] int64_t stride(int axis, int slot) const {
    return problem_.layout.stride[order_[axis]][slot];
  }
  [[nodiscard]] int element_size(int slot) const { return size_of(problem_.operands[slot].dtype); }
  [[nodiscard]] bool in_memory(int slot) const {
    return spec.slots[slot].access != Access::value && spec.slots[slot].access != Access::index;
  }
  [[nodiscard]] int64_t count() const { return count_; }
  // Whether the slot has so many elements that they come from memory and not from the cache.
  [[nodiscard]] bool streams(int slot) const;
  // Whether the slot is row-major and without gaps over the axes from `first_axis`.
  [[nodiscard]] bool is_dense(int slot, int first_axis = 0) const;
  // Bytes for each element of the nest, summed over the streaming inputs.
  [[nodiscard]] int input_bytes() const;

  // The vector's length at which the widest streaming slot before `end_slot` moves 16 bytes.
  [[nodiscard]] int natural_vector(int end_slot) const;
  // The slot's first element, counted from address 0.
  [[nodiscard]] int64_t first_element(int slot) const;
  // Whether vectors along `axis` that start at coordinate 0 are aligned in `slot`; or, given a
  // `leader`, those that start where they are aligned in that.
  [[nodiscard]] bool is_aligned(int slot, int axis, int leader = -1) const;

  // Sets each slot's access, for vectors that follow `axis` and never cross its end.
  void follow_axis(int axis);
  // The same for vectors that run through the whole nest. Returns the length of the run's head.
  int64_t follow_flat(int leader);

  // Settles how the expression is compiled, given how many times a thread evaluates it, and how
  // many registers a thread should make do with.
  void budget(int evaluations, int max_threads, int registers);

  [[nodiscard]] tw::Divisor divisor(int64_t value) const;

  template <class Geometry>
  void launch(const LaunchShape& shape, const Geometry& geometry) const {
    launch_with(shape, std::as_bytes(std::span(&geometry, 1)));
  }

  [[nodiscard]] std::span<const std::byte> key() const override;
  [[nodiscard]] const char* name() const override;
  [[nodiscard]] std::string source() const override {
    return generate_source(spec, *problem_.program);
  }

 private:
  void launch_with(const LaunchShape& shape, std::span<const std::byte> geometry) const;

  Launcher& launcher_;
  const Problem& problem_;
  int64_t count_;
  uint64_t streaming_slots_ = 0;
  std::array<uint8_t, kMaxAxes> order_;
};

const char* family_name(Family family);

// A map with an input that is consecutive along `transposed`, which is not the last axis.
void launch_tiled(KernelPlan& plan, int transposed);

// A map whose first input reads its coordinate along `axis` from `table`.
void run_map_through_table(Launcher& launcher, const Problem& problem, int axis, bool wide_index,
                           const std::byte* table);

}  // namespace tadwise::cuda
