#pragma once

#include <map>
#include <span>
#include <vector>

#include "ir/program.h"

namespace tadwise {

// Collects nodes, and leaves out the repeated and the dead ones.
class ProgramBuilder {
 public:
  int load(int slot, DType dtype, DType type);
  int literal(uint64_t bits, DType type);
  int real(double value, DType type);
  int gather(int slot, DType dtype, DType type, int index);
  // A reduction, a scan or an element count.
  int collect(Op op, ReduceOp reducer, DType type, int argument, uint64_t axes = 0);
  // Copies a node of another program. `renumbered` has the number in this builder of each of that
  // program's earlier nodes.
  int copy(Node node, std::span<const int> renumbered);
  int cast(int argument, DType dtype, DType type);
  int apply(Op op, DType type, int first, int second = 0, int third = 0);

  [[nodiscard]] const Node& node(int index) const { return nodes_[index]; }
  // Writes the nodes that the results need into `program`. Its `row_slots` must be set already,
  // since they are part of its fingerprint.
  void finish(const std::vector<int>& results, Program& program) const;

 private:
  int add(const Node& node);

  std::vector<Node> nodes_;
  std::map<Node, int> known_;
};

// A copy for whatever must outlive the program's expression. It is lowered afresh.
std::unique_ptr<Program> copy_of(const Program& program);

// The narrowest type of values that holds every element of a dtype.
DType exact_type_for(DType dtype);

// The program that gives its one input, exactly.
const Program& identity_program(DType dtype);

}  // namespace tadwise
