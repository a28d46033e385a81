// Gives names and operators their meaning, as the parser meets them.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <unordered_map>

#include "lang/graph.h"

namespace tadwise {

// Terms are passed by their number in the graph.
class GraphBuilder {
 public:
  void declare_input(const Token& name);
  void assign(const Token& name, int term);
  [[nodiscard]] bool is_defined(std::string_view name) const { return variables_.contains(name); }
  [[nodiscard]] bool is_assigned(std::string_view name) const;
  [[nodiscard]] const Term& term(int number) const { return graph_.terms[number]; }

  int literal(Constant constant, Place place);
  int variable(const Token& name);
  int apply(Op op, Place place, std::initializer_list<int> arguments);
  int apply_to(Op op, Place place, std::span<const int> arguments);
  int cast(DType dtype, int term, Place place);
  int truth(int term, Place place);
  int add(const Term& term);
  // Returns the number by which a term refers to the axes of that function.
  int add_axes(const Token& function, const WrittenAxes& axes);

  void add_result(int term, std::string_view name = {});
  Graph finish();

 private:
  struct Variable {
    int term;
    bool assigned;
  };

  Graph graph_;
  std::unordered_map<std::string_view, Variable> variables_;
  int operations_ = 0;
};

}  // namespace tadwise
