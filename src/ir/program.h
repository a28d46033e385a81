// An expression typed for one call's dtypes: what the back ends run.
#pragma once

#include <array>
#include <atomic>
#include <compare>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/dtype.h"
#include "core/reduce_op.h"
#include "ir/operators.h"

namespace tadwise {

// `type` is bool, i32, i64, u64, f32 or f64. Most operators mean what their names say, and:
//   load             the input in slot `bits`, stored as `dtype`, converted to `type`
//   literal          `bits` is the value's bit pattern in `type`, in the low bytes
//   cast             its argument, of any type, converted to `dtype` (rounding once) and then to
//                    `type`
//   gather           a load from the table in slot `bits`, at the i64 index that is its argument.
//                    No other node uses that slot.
//   uniform          the f32 that core/random.h draws for a u64 seed and a u64 counter
//   normal_quantile  the x at which the standard normal distribution reaches its argument, which is
//                    a value of `uniform`
//   scaled_exp       exp(a - b) * c, as exactly as a softmax needs it. a is at most b, or is NaN.
//   reduce           the `reducer` of its argument over the row. The argument is no bool, and is a
//                    float if the reducer gives one. `type` is the argument's, but is i64 for a
//                    position, and may be f64 for a sum of f32.
//   sum_rows         the sum or the mean (`reducer`) of its float argument over all the rows
//   scan             the inclusive sum, prod, max or min (`reducer`) along the row, in the
//                    argument's type
//   element_count    how many elements a reduction of its argument takes in. The scheduler replaces
//                    it by a load.
// Until a program is scheduled, the `bits` of a reduce, a scan or an element_count says which axes
// it follows; ir/formula.h and ir/domains.h describe how.
struct Node {
  Op op;
  DType type;
  DType dtype;
  ReduceOp reducer;
  std::array<uint16_t, 3> arguments;  // earlier nodes
  uint64_t bits;

  auto operator<=>(const Node&) const = default;
};

// About how many instructions the node takes.
constexpr int cost_of(const Node& node) {
  const int cost = info_of(node.op).cost;
  return node.type == DType::f64 && cost > 2 ? 3 * cost : cost;
}

// Something that a back end derives from a program once, and that lives as long as it does.
class Lowered {
 public:
  Lowered() = default;
  Lowered(const Lowered&) = delete;
  Lowered& operator=(const Lowered&) = delete;
  virtual ~Lowered() = default;
};

// Holds what one back end has derived from a program. It takes no lock.
class LoweredOnce {
 public:
  LoweredOnce() = default;
  LoweredOnce(const LoweredOnce&) = delete;
  LoweredOnce& operator=(const LoweredOnce&) = delete;
  ~LoweredOnce() { delete value_.load(); }

  // `make` returns a unique_ptr<T>. Racing threads may each call it; one result is kept.
  template <class T, class Make>
  const T& get(const Make& make) const {
    const Lowered* existing = value_.load(std::memory_order_acquire);
    if (existing == nullptr) {
      std::unique_ptr<T> made = make();
      if (value_.compare_exchange_strong(existing, made.get())) existing = made.release();
    }
    return static_cast<const T&>(*existing);
  }

 private:
  mutable std::atomic<const Lowered*> value_{nullptr};
};

// Immutable once built. It has no dead or repeated nodes, so a slot is loaded at most once, and an
// input that no result needs is not loaded at all.
struct Program {
  std::vector<Node> nodes;
  std::vector<uint16_t> results;
  // In a program of rows, a bit for each input and output that has one value for a whole row.
  uint64_t row_slots = 0;
  // A hash of `nodes`, `results` and `row_slots`. Equal programs share compiled
  // kernels, whatever their text.
  std::array<uint64_t, 2> fingerprint{};
  uint64_t loaded_slots = 0;  // a bit for each slot that is loaded or gathered
  // For each slot that is a table, the slots that its index depends on. It is empty without tables.
  std::vector<uint64_t> index_slots;
  int cost = 0;  // the sum of its operators' costs
  LoweredOnce for_cpu;
  LoweredOnce for_gpu;

  [[nodiscard]] const Node& result(int index) const { return nodes[results[index]]; }
  [[nodiscard]] bool has_tables() const { return !index_slots.empty(); }
};

}  // namespace tadwise
