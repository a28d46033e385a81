// An expression as parsed: names resolved and literals folded, but with no types yet.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/formula.h"
#include "ir/softmax.h"
#include "lang/constant.h"
#include "lang/lexer.h"

namespace tadwise {

inline constexpr int kMaxTextBytes = 64 * 1024;
inline constexpr int kMaxNesting = 200;
inline constexpr int kMaxOperations = 2048;

// One operation of the expression. Its operator is one that a program may hold, with two
// differences: a gather with `fill=` has that value as a second argument, and `softmax`
// stands for the whole function.
struct Term {
  Op op;
  Place place;
  std::array<int, 3> arguments{};  // earlier terms
  Binding binding = {};            // of a load or a gather
  DType dtype = DType::boolean;    // of a cast
  Constant constant = {};          // of a literal
  ReduceOp reducer = ReduceOp::sum;
  int axes = 0;  // of a reduction, a scan, a softmax or an element count: a place in Graph::axes
  SoftmaxForm softmax = {};

  [[nodiscard]] int arity() const {
    return op == Op::gather && !binding.is_checked ? 2 : info_of(op).arity;
  }
};

struct Graph {
  std::vector<std::string> input_names;
  std::vector<WrittenAxes> axes;
  std::vector<Term> terms;
  std::vector<int> results;
  std::vector<int> updated_inputs;  // for each result, the input of the same name, or -1
  std::vector<bool> is_live;        // for each term, whether a result depends on it
  std::string first_reduction;      // the name of the text's first reduction or scan, if it has one
};

Graph parse(std::string_view inputs, std::string_view outputs, std::string_view body);

}  // namespace tadwise
