// Turns a Graph into a Formula for one call's dtypes, by the rules in docs/expressions.md.
#pragma once

#include <array>
#include <cstdint>

#include "lang/graph.h"

namespace tadwise {

// What one of the softmax calls makes of the graph's results.
struct SoftmaxCall {
  enum class Kind : uint8_t { none, softmax, softmax_and_log_sum_exp, gradient };

  Kind kind = Kind::none;
  SoftmaxForm form;
};

// All that typing knows of a call. It has no padding, so that its bytes can be a key.
struct CallTypes {
  std::array<DType, kMaxOperands> inputs{};
  uint32_t rank_0_inputs = 0;  // a bit for each
  uint32_t real_results = 0;   // a bit for each result that must be a float
  uint16_t result_count = 0;   // a graph's only result may be asked for many times
  bool no_bool_results = false;
  bool has_f64_output = false;
  bool has_wide_integer_output = false;
  SoftmaxCall softmax;

  void set_input(int slot, DType dtype, int rank) {
    inputs[slot] = dtype;
    rank_0_inputs |= rank == 0 ? 1U << slot : 0;
  }
  void note_output(DType dtype) {
    has_f64_output |= dtype == DType::f64;
    has_wide_integer_output |= dtype == DType::u32 || dtype == DType::i64 || dtype == DType::u64;
  }
};

void assign_types(const Graph& graph, const CallTypes& call, Formula& formula);

// Refuses what is wrong under any dtypes, such as `x ^ 0.5`.
void check_kinds(const Graph& graph);

}  // namespace tadwise
