// Turns a run of float operators into the links of a chain. It tracks which value is in the
// accumulator, and loads an operand only if neither is there. A value that a later operator needs
// is saved to a temporary. One that is needed outside the chain, or that finds no free temporary,
// is saved to a register of the interpreter. A sum of products is common enough to have links of
// its own, which spare saving the sum before each product.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "cpu/simd/interface/elementwise.h"

namespace tadwise::cpu {

class ChainBuilder {
 public:
  struct Operand {
    int value;
    DType dtype;
  };

  // One operator of the run.
  struct Member {
    Op op;
    DType dtype;  // to which a cast rounds
    std::vector<Operand> operands;
    int value;  // that it makes
    bool is_needed_outside;
  };

  ChainBuilder(std::span<const Member> members, DType type);

  [[nodiscard]] std::vector<Link> links(const ChainLoops& loops) const;
  // The members' values that need a register.
  [[nodiscard]] const std::vector<int>& saved_values() const { return saved_values_; }

 private:
  static constexpr int kNone = -1;

  // Whether the member multiplies two values that one link can read, and neither is in the
  // accumulator.
  [[nodiscard]] bool is_product_of_others(const Member& member) const;
  // Whether the first member is such a product, whose only use is that the second adds it to the
  // accumulator.
  [[nodiscard]] bool starts_with_added_product(std::span<const Member> members) const;
  void add_product(LinkKind::Action action, const Member& product);
  void apply(const Member& member);
  void save(const Member& member, std::span<const Member> later);
  void add(LinkKind::Action action, Op op, const Operand& operand);

  DType type_;
  std::vector<Link> links_;  // for no instruction set yet
  std::vector<int> saved_values_;
  std::array<int, kTemporaries> temporaries_{};  // the value in each
  int accumulator_ = kNone;
};

}  // namespace tadwise::cpu
