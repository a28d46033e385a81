// Turns a run of float operators into links: it tracks the accumulator, and saves what is needed
// later.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "cpu/simd/interface/kernels.h"

namespace tadwise::cpu {

class ChainBuilder {
 public:
  struct Operand {
    int value;
    DType dtype;
  };

  struct Member {
    Op op;
    Operand first;
    Operand second;  // the first again, if it takes one
    int value;
    bool is_needed_outside;
  };

  explicit ChainBuilder(std::span<const Member> members);

  [[nodiscard]] std::vector<Link> links(const ChainLoops& loops) const;
  // The members' values that need a register.
  [[nodiscard]] const std::vector<int>& saved_values() const { return saved_values_; }

 private:
  static constexpr int kNone = -1;

  void apply(const Member& member);
  void save(const Member& member, std::span<const Member> later);
  void add(LinkKind::Verb verb, Op op, const Operand& operand);

  std::vector<std::pair<LinkKind, int>> links_;
  std::vector<int> saved_values_;
  std::array<int, kTemporaries> temporaries_{};  // the value in each
  int accumulator_ = kNone;
};

}  // namespace tadwise::cpu
