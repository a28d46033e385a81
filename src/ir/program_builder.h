#pragma once

#include <map>
#include <vector>

#include "ir/program.h"

namespace tadwise {

// Collects nodes, and leaves out the repeated and the dead ones.
class ProgramBuilder {
 public:
  int load(int slot, DType dtype, DType type);
  int literal(uint64_t bits, DType type);
  int cast(int argument, DType dtype, DType type);
  int apply(Op op, DType type, int first, int second = 0, int third = 0);

  [[nodiscard]] const Node& node(int index) const { return nodes_[index]; }
  void finish(const std::vector<int>& results, Program& program) const;

 private:
  int add(const Node& node);

  std::vector<Node> nodes_;
  std::map<Node, int> known_;
};

// The program that gives its one input, exactly.
const Program& identity_program(DType dtype);

}  // namespace tadwise
