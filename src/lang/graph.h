// An expression as parsed: names resolved and literals folded, but with no types yet.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "core/dtype.h"
#include "lang/constant.h"
#include "lang/lexer.h"

namespace tadwise {

inline constexpr int kMaxTextBytes = 64 * 1024;
inline constexpr int kMaxNesting = 200;
inline constexpr int kMaxOperations = 2048;

struct Term {
  Op op;
  Place place;
  std::array<int, 3> arguments{};  // earlier terms
  int slot = 0;                    // of a load: an input, or past those an entry of `index_axes`
  DType dtype = DType::boolean;    // of a cast
  Constant constant;               // of a literal
};

struct Graph {
  std::vector<std::string> input_names;
  std::vector<int> index_axes;  // each k of index(k), as written
  std::vector<Term> terms;
  std::vector<int> results;
  std::vector<int> updated_inputs;  // for each result, the input of the same name, or -1
  std::vector<bool> is_live;        // for each term, whether a result depends on it
};

Graph parse(std::string_view inputs, std::string_view outputs, std::string_view body);

}  // namespace tadwise
