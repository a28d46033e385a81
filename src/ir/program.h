// An expression typed for one call's dtypes: what the back ends run.
#pragma once

#include <array>
#include <atomic>
#include <compare>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/dtype.h"
#include "ir/operators.h"

namespace tadwise {

// `type` is bool, i32, i64, u64, f32 or f64.
//   load:    the input in slot `bits`, stored as `dtype`, converted to `type`
//   literal: `bits` is the value's bit pattern in `type`, in the low bytes
//   cast:    its argument, of any type, converted to `dtype` (rounding once) and then to `type`
struct Node {
  Op op;
  DType type;
  DType dtype;
  std::array<uint16_t, 3> arguments;  // earlier nodes
  uint64_t bits;

  auto operator<=>(const Node&) const = default;
};

// Something that a back end derives from a program once, and that lives as long as it does.
class Lowered {
 public:
  Lowered() = default;
  Lowered(const Lowered&) = delete;
  Lowered& operator=(const Lowered&) = delete;
  virtual ~Lowered() = default;
};

// Immutable once built. It has no dead or repeated nodes, so a slot is loaded at most once, and an
// input that no result needs is not loaded at all.
struct Program {
  std::vector<Node> nodes;
  std::vector<uint16_t> results;
  // Of the nodes and results: equal programs share compiled kernels, whatever their text.
  std::array<uint64_t, 2> fingerprint{};
  uint64_t loaded_slots = 0;  // a bit for each
  int cost = 0;               // the sum of its operators' costs
  // Owned. The CPU back end sets it, by compare-and-swap, at the program's first use.
  mutable std::atomic<const Lowered*> lowered{nullptr};

  Program() = default;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() { delete lowered.load(); }

  [[nodiscard]] const Node& result(int index) const { return nodes[results[index]]; }
};

}  // namespace tadwise
