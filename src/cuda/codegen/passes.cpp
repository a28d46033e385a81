#include "cuda/codegen/passes.h"

#include <algorithm>

#include "core/error.h"
#include "cuda/codegen/expression.h"
#include "cuda/plan/reducer_sizes.h"
#include "cuda/plan/row_program.h"
#include "cuda/plan/tuning/common.h"
#include "ir/reducers.h"

namespace tadwise::cuda {
namespace {

class RowCodeWriter {
 public:
  RowCodeWriter(const KernelSpec& kernel, const tw::RowsConfig& config)
      : kernel_(kernel),
        config_(config),
        rows_(row_program_of(*kernel.program)),
        passes_(rows_.holding(config.hold)) {}

  std::string write() {
    std::string functions = writer_.gather_indices(kernel_.loader.inputs);
    functions += concat("TW_FN RowValues start_row(", inputs_type_,
                        " inputs) {\n  RowValues row = {};\n", row_code(0), "  return row;\n}\n");
    for (int number = 0; number < std::ssize(passes_.passes); ++number) functions += pass(number);
    const std::vector<int> results = outputs_among(program_.row_slots);
    functions +=
        concat("TW_FN Elements<", results.size(), "> row_results(const RowValues& row) {\n",
               statements(results, {}), "  return ", ExpressionWriter::elements(results), ";\n}\n");
    return concat(declarations(), writer_.outlined_operators(), functions);
  }

 private:
  // Whether the node is a field of the generated RowValues. A literal is written where it is used.
  [[nodiscard]] bool is_kept_row_value(int node) const {
    return stages_.is_row_value[node] && nodes_[node].op != Op::literal;
  }

  [[nodiscard]] uint64_t element_outputs() const {
    uint64_t slots = 0;
    for (int output = 0; output < std::ssize(program_.results); ++output) {
      if (program_.result(output).op != Op::sum_rows)
        slots |= uint64_t{1} << (kernel_.loader.inputs + output);
    }
    return slots & ~program_.row_slots;
  }

  // For each output, the node of its result if its slot is in `slots`, and otherwise -1.
  [[nodiscard]] std::vector<int> outputs_among(uint64_t slots) const {
    std::vector<int> results;
    for (const uint16_t result : program_.results)
      results.push_back((slots >> (kernel_.loader.inputs + results.size()) & 1) != 0 ? result : -1);
    return results;
  }

  [[nodiscard]] std::string declarations() const {
    std::string row_fields;
    std::string carried_fields;
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      const std::string field = concat(name_of(nodes_[node].type), ' ', variable_of(node), "; ");
      if (is_kept_row_value(node)) row_fields += field;
      if (passes_.is_carried[node]) carried_fields += field;
    }
    return concat("struct RowValues { ", row_fields, "};\nstruct CarriedValues { ", carried_fields,
                  "};\nusing SumType = ", name_of(rows_.sum_type),
                  ";\nconstexpr ProgramInfo kProgram{/*stages=*/", stages_.count, ", /*merges=*/",
                  passes_.merges, ", /*sums=*/", rows_.sum_outputs.size(), ", /*row_slots=*/",
                  program_.row_slots, "ULL, /*element_outputs=*/", element_outputs(),
                  "ULL, /*state_bytes=*/", passes_.state_bytes, "};\n");
  }

  // The lines that compute the roots; a root of -1 is skipped. Row values are read from `row`.
  // Values that are carried between passes are read from `carried`, unless they are among
  // `computed`, the nodes that this pass computes itself.
  std::string statements(std::vector<int> roots, const std::vector<int>& computed) {
    std::erase(roots, -1);
    return writer_.statements(roots, [&](int node) {
      if (is_kept_row_value(node)) return "row." + variable_of(node);
      const bool is_given = passes_.is_carried[node] && !std::ranges::binary_search(computed, node);
      return is_given ? "carried." + variable_of(node) : "";
    });
  }

  // The lines that set the row values which first become known once so many stages are over.
  std::string row_code(int stages) {
    std::vector<int> values;
    std::string assignments;
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      if (!is_kept_row_value(node) || stages_.known_after[node] != stages) continue;
      values.push_back(node);
      assignments += concat("  row.", variable_of(node), " = ", variable_of(node), ";\n");
    }
    return writer_.statements(values, [&](int node) {
      if (is_kept_row_value(node) && stages_.known_after[node] < stages)
        return "row." + variable_of(node);
      return nodes_[node].op == Op::reduce ? result_of(nodes_[node], passes_.passes[stages - 1])
                                           : "";
    }) + assignments;
  }

  // How `finish_stage` reads a reduction from its pass's states.
  [[nodiscard]] std::string result_of(const Node& reduction, const RowPass& pass) const {
    const Scope scope = scope_of(reduction);
    const auto has_its_state = [&](int node) {
      if (scope != Scope::max_of_terms) return nodes_[node] == reduction;
      return nodes_[node].reducer == ReduceOp::sum_exp &&
             nodes_[node].arguments == reduction.arguments;
    };
    return concat("static_cast<", name_of(reduction.type), ">(reducer_in<",
                  std::ranges::find_if(pass.reductions, has_its_state) - pass.reductions.begin(),
                  ">(", scope == Scope::thread ? "own" : "all", ").",
                  scope == Scope::max_of_terms ? "maximum()" : "result(count)", ')');
  }

  // The struct Pass of a stage, and the functions that start and finish that stage.
  std::string stage(int number, const std::string& info) {
    const RowPass& pass = passes_.passes[number];
    std::string state = "void";
    std::string shifts;
    for (int at = 0; at < std::ssize(pass.reductions); ++at) {
      const Node& reduction = nodes_[pass.reductions[at]];
      const Node& argument = nodes_[reduction.arguments[0]];
      state = concat("StageReducers<", at + 1, ", ", state,
                     ", ReduceOp::", info_of(reduction.reducer).name, ", ", name_of(argument.type),
                     ", ", name_of(reduction.type), ", ",
                     is_narrow(argument) && !config_.is_long ? "true>" : "false>");
      // The argument is exp(x - s), and the reducer must start with that shift s as its maximum.
      if (reduction.reducer == ReduceOp::sum_exp)
        shifts += concat("  reducer_in<", at, ">(state).max = row.",
                         variable_of(argument.arguments[1]), ";\n");
    }
    const std::string type = concat("Pass<", number, ">::State");
    return concat("template <> struct Pass<", number, "> {\n", info, "  using State = ", state,
                  ";\n};\nTW_FN ", type, " start_stage(Constant<", number,
                  ">, const RowValues& row) {\n  ", type, " state;\n", shifts,
                  "  return state;\n}\nTW_FN void finish_stage(Constant<", number, ">, const ",
                  type, "& own, const ", type, "& all, Index count, RowValues& row) {\n",
                  row_code(number + 1), "}\n");
  }

  std::string pass(int number) {
    const RowPass& pass = passes_.passes[number];
    const bool is_last = number == stages_.count;
    const std::string info = concat("  static constexpr PassInfo kInfo{/*reads=*/", pass.reads,
                                    "ULL, /*loads=*/", pass.loads, "ULL, /*sums=*/", pass.sums,
                                    "U, /*merges=*/", pass.merges ? "true" : "false", "};\n");

    std::vector<int> values = is_last ? outputs_among(element_outputs()) : std::vector<int>();
    for (const int reduction : pass.reductions) values.push_back(nodes_[reduction].arguments[0]);
    std::vector<int> roots = values;
    std::string terms;
    for (size_t sum = 0; sum < rows_.sum_outputs.size(); ++sum) {
      const int term = program_.result(rows_.sum_outputs[sum]).arguments[0];
      const bool adds = (pass.sums >> sum & 1) != 0;
      if (adds) roots.push_back(term);
      terms += adds ? concat("to_bits(SumType{", variable_of(term), "}), ") : "0, ";
    }
    std::string keeps;
    for (const int node : pass.nodes) {
      if (passes_.is_carried[node])
        keeps += concat("  carried.", variable_of(node), " = ", variable_of(node), ";\n");
    }
    const bool is_outlined = kernel_.is_outlined && pass.cost > kCommonTuning.always_inlined_cost;
    return concat(is_last ? concat("template <> struct Pass<", number, "> {\n", info, "};\n")
                          : stage(number, info),
                  linkage_of(is_outlined), "PassResults<", values.size(), ", ",
                  rows_.sum_outputs.size(), ", CarriedValues> run_pass(Constant<", number, ">, ",
                  inputs_type_, " inputs, RowValues row, CarriedValues carried) {\n",
                  statements(roots, pass.nodes), keeps, "  return {",
                  ExpressionWriter::elements(values), ", {{", terms, "}}, carried};\n}\n");
  }

  const KernelSpec& kernel_;
  const tw::RowsConfig& config_;
  const RowProgram& rows_;
  const RowPasses& passes_;
  const Program& program_ = passes_.program;
  const std::vector<Node>& nodes_ = program_.nodes;
  const Stages& stages_ = passes_.stages;
  const std::string inputs_type_ = concat("Elements<", kernel_.loader.inputs, '>');
  ExpressionWriter writer_{program_};
};

}  // namespace

std::string generate_passes(const KernelSpec& kernel, const tw::RowsConfig& config) {
  return RowCodeWriter(kernel, config).write();
}

}  // namespace tadwise::cuda
