// Before a program of rows is cut into stages, some of its reductions are restated:
//
//   sum_exp(x)                sum(e)
//   logsumexp(x)              shift + log(sum(e))
//   scaled_exp(x, shift, c)   e * c, so that a softmax can hold its exponentials
//   max(abs(x))               amax(x), which can read x as it is stored
//
// Here e is scaled_exp(x, shift, 1), which is exp(x - shift). The shift is x's maximum, but at
// least the lowest finite value, so that a row of -inf has terms of 0 and not NaN. A row in the
// cache is cheap to read again, so the maximum's own stage costs little.
#include "cpu/rows/rows_code.h"

#include <cfloat>

#include "ir/program_builder.h"

namespace tadwise::cpu {
namespace {

class ReductionRewriter {
 public:
  void rewrite(const Program& program, Program& rewritten) {
    std::vector<int> renumbered;
    for (const Node& node : program.nodes)
      renumbered.push_back(restate(builder_.copy(node, renumbered)));
    std::vector<int> results;
    for (const int result : program.results) results.push_back(renumbered[result]);
    rewritten.row_slots = program.row_slots;
    builder_.finish(results, rewritten);
  }

 private:
  int restate(int index) {
    const Node node = builder_.node(index);
    const auto [x, shift, factor] = node.arguments;
    if (node.op == Op::scaled_exp)
      return builder_.apply(Op::multiply, node.type, exponentials(x, shift), factor);
    if (node.op != Op::reduce) return index;
    if (node.reducer == ReduceOp::sum_exp) return sum_of_exponentials(x);
    if (node.reducer == ReduceOp::logsumexp) return log_sum_exp(x);
    const Node argument = builder_.node(x);
    if (node.reducer == ReduceOp::max && argument.op == Op::abs && is_float(node.type))
      return reduce(ReduceOp::amax, argument.arguments[0]);
    return index;
  }

  [[nodiscard]] DType type_of(int index) const { return builder_.node(index).type; }
  int reduce(ReduceOp op, int x) { return builder_.collect(Op::reduce, op, type_of(x), x); }

  int shift_of(int x) {
    const DType type = type_of(x);
    return builder_.apply(Op::max, type, reduce(ReduceOp::max, x),
                          builder_.real(type == DType::f64 ? -DBL_MAX : -FLT_MAX, type));
  }
  int exponentials(int x, int shift) {
    return builder_.apply(Op::scaled_exp, type_of(x), x, shift, builder_.real(1, type_of(x)));
  }
  int sum_of_exponentials(int x) { return reduce(ReduceOp::sum, exponentials(x, shift_of(x))); }

  // If the shift is +inf, then the sum is NaN, but the log-sum-exp is +inf.
  int log_sum_exp(int x) {
    const DType type = type_of(x);
    const int shift = shift_of(x);
    const int logarithm = builder_.apply(Op::log, type, sum_of_exponentials(x));
    return builder_.apply(Op::where, type, builder_.apply(Op::isinf, DType::boolean, shift), shift,
                          builder_.apply(Op::add, type, shift, logarithm));
  }

  ProgramBuilder builder_;
};

}  // namespace

RowsCode::RowsCode(const RowsProblem& problem) : softmax(find_plain_softmax(problem)) {
  Program rewritten;
  ReductionRewriter().rewrite(*problem.program, rewritten);
  holding = std::make_unique<StagedCode>(rewritten, problem.input_count, true);
  if (holding->held_bytes > 0)
    recomputing = std::make_unique<StagedCode>(rewritten, problem.input_count, false);
}

const RowsCode& rows_code_of(const RowsProblem& problem) {
  return problem.program->for_cpu.get<RowsCode>(
      [&] { return std::make_unique<RowsCode>(problem); });
}

}  // namespace tadwise::cpu
