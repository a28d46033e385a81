// Writes a program's nodes as C++. Each becomes one line, such as `const f32 v2 = v0 + v1;`.
#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "ir/program.h"

namespace tadwise::cuda {

// The kernels' name for the type in which `dtype` is stored.
std::string_view stored_name(DType dtype);

// The variable that has a node's value.
std::string variable_of(int node);

class ExpressionWriter {
 public:
  // Returns the C++ that fetches a node's value from elsewhere, or "" if the node is to be
  // computed from its arguments.
  using Elsewhere = std::function<std::string(int node)>;

  explicit ExpressionWriter(const Program& program);

  // The lines that compute the roots from `inputs`, which has an element of each slot. They leave
  // out the indices of gathers, which are the loader's.
  std::string statements(std::span<const int> roots, const Elsewhere& elsewhere = {});
  // A list of the nodes' bits, to initialize an Elements. A node of -1 gives 0.
  static std::string elements(std::span<const int> nodes);

  // The function `gather_index` for each table.
  std::string gather_indices(int input_count);
  // The functions that the statements so far call, which must come before them.
  [[nodiscard]] std::string outlined_operators() const;

 private:
  std::string value_of(const Node& node);

  const Program& program_;
  bool reads_signs_;
  std::set<std::string> outlined_operators_;
};

// How a generated function's definition starts.
inline std::string_view linkage_of(bool is_outlined) {
  return is_outlined ? "TW_OUTLINED " : "TW_FN ";
}

// The device function `evaluate`, which takes one element of each input, and returns
// one element of each result.
std::string generate_evaluate(const Program& program, int input_count, bool is_outlined);

// The type and the functions that kernels/rows/scan.cuh needs in place of `evaluate`.
std::string generate_scan(const Program& program, int input_count, bool is_outlined);

}  // namespace tadwise::cuda
