#include "cuda/codegen/expression.h"

#include <algorithm>

#include "core/error.h"
#include "cuda/plan/reducer_sizes.h"
#include "cuda/plan/tuning/common.h"
#include "ir/reducers.h"

namespace tadwise::cuda {
namespace {

// The C++ symbol of an operator, if that means the same for the arguments' type; or "".
std::string_view infix_of(Op op, DType argument_type) {
  switch (op) {
    // clang-format off
    case Op::less: return "<";
    case Op::less_equal: return "<=";
    case Op::greater: return ">";
    case Op::greater_equal: return ">=";
    case Op::equal: return "==";
    case Op::not_equal: return "!=";
    case Op::divide: return "/";
    case Op::add: return is_float(argument_type) ? "+" : "";
    case Op::subtract: return is_float(argument_type) ? "-" : "";
    case Op::multiply: return is_float(argument_type) ? "*" : "";
    default: return "";
      // clang-format on
  }
}

// The operator on those arguments, as a symbol or as a call of its device function.
std::string applied(const OperatorInfo& info, DType type, const std::string& first,
                    const std::string& second, const std::string& third) {
  if (const std::string_view infix = infix_of(info.op, type); !infix.empty()) {
    return concat(first, ' ', infix, ' ', second);
  }
  if (info.op == Op::negate && is_float(type)) return concat('-', first);
  return concat(is_float(type) ? "real::" : "integer::", info.name, '(', first,
                info.arity > 1 ? ", " + second : "", info.arity > 2 ? ", " + third : "", ')');
}

// Whether the program can see the sign of a NaN, so that its loads must keep that. Only copysign
// can, and `signbit` is written with it.
bool reads_signs(const Program& program) {
  return std::ranges::any_of(program.nodes, [&](const Node& node) {
    return node.op == Op::copysign && program.nodes[node.arguments[1]].op != Op::literal;
  });
}

}  // namespace

ExpressionWriter::ExpressionWriter(const Program& program)
    : program_(program), reads_signs_(reads_signs(program)) {}

std::string_view stored_name(DType dtype) {
  return dtype == DType::boolean ? "boolean" : name_of(dtype);
}

std::string variable_of(int node) { return concat('v', node); }

std::string ExpressionWriter::statements(std::span<const int> roots, const Elsewhere& elsewhere) {
  std::vector<bool> is_needed(program_.nodes.size());
  for (const int root : roots) is_needed[root] = true;
  std::vector<std::string> lines;
  for (int index = static_cast<int>(is_needed.size()) - 1; index >= 0; --index) {
    if (!is_needed[index]) continue;
    const Node& node = program_.nodes[index];
    const std::string given = elsewhere ? elsewhere(index) : "";
    for (int at = 0; given.empty() && node.op != Op::gather && at < info_of(node.op).arity; ++at)
      is_needed[node.arguments[at]] = true;
    lines.push_back(concat("  const ", name_of(node.type), ' ', variable_of(index), " = ",
                           given.empty() ? value_of(node) : given, ";\n"));
  }
  std::string text;
  for (auto line = lines.rbegin(); line != lines.rend(); ++line) text += *line;
  return text;
}

std::string ExpressionWriter::elements(std::span<const int> nodes) {
  std::string text;
  for (const int node : nodes)
    text += node < 0 ? "0, " : concat("to_bits(", variable_of(node), "), ");
  return concat("{{", text, "}}");
}

std::string ExpressionWriter::gather_indices(int input_count) {
  std::string text;
  for (const Node& node : program_.nodes) {
    if (node.op != Op::gather) continue;
    const int index = node.arguments[0];
    uint64_t slots = 0;
    const std::string body = statements({&index, 1}, [&](int number) {
      const Node& used = program_.nodes[number];
      if (used.op == Op::load || used.op == Op::gather) slots |= uint64_t{1} << used.bits;
      return "";
    });
    text += concat("constexpr u64 index_slots(Constant<", node.bits, ">) { return ", slots,
                   "ULL; }\n", "TW_FN i64 gather_index(Constant<", node.bits, ">, Elements<",
                   input_count, "> inputs) {\n", body, "  return ", variable_of(index), ";\n}\n");
  }
  return text;
}

std::string ExpressionWriter::outlined_operators() const {
  std::string text;
  for (const std::string& function : outlined_operators_) text += function;
  return text;
}

std::string ExpressionWriter::value_of(const Node& node) {
  const auto argument = [&](int at) { return variable_of(node.arguments[at]); };
  const std::string_view type = name_of(node.type);
  const std::string_view stored = stored_name(node.dtype);
  switch (node.op) {
    case Op::load:
    case Op::gather: {
      const bool widens = is_float(node.dtype) && is_float(node.type) && node.dtype != node.type;
      return concat(widens && reads_signs_ ? "cast_with_sign<" : "cast<", type, ">(from_bits<",
                    stored, ">(inputs.bits[", node.bits, "]))");
    }
    case Op::literal: return concat("from_bits<", type, ">(", node.bits, "ULL)");
    case Op::cast: return concat("cast<", type, ">(cast<", stored, ">(", argument(0), "))");
    case Op::where: return concat(argument(0), " ? ", argument(1), " : ", argument(2));
    case Op::uniform: return concat("uniform(", argument(0), ", ", argument(1), ')');
    default: break;
  }
  const OperatorInfo& info = info_of(node.op);
  const DType argument_type = program_.nodes[node.arguments[0]].type;
  if ((node.op == Op::floor_divide || node.op == Op::modulo) && node.type == DType::i32 &&
      is_narrow(program_.nodes[node.arguments[0]]))
    return concat("integer::narrow_", info.name, '(', argument(0), ", ", argument(1), ')');
  if (program_.cost <= kCommonTuning.operator_inline_budget || info.cost < 10) {
    return applied(info, argument_type, argument(0), argument(1), argument(2));
  }
  // A large expression calls its costly operators, so that each is compiled once.
  const std::string function = concat("outlined_", info.name, '_', type);
  outlined_operators_.insert(concat("TW_OUTLINED ", type, ' ', function, '(', type, " a, ", type,
                                    " b) { return ", applied(info, node.type, "a", "b", ""),
                                    "; }\n"));
  return concat(function, '(', argument(0), ", ", info.arity > 1 ? argument(1) : "0", ')');
}

std::string generate_evaluate(const Program& program, int input_count, bool is_outlined) {
  ExpressionWriter writer(program);
  const std::vector<int> results(program.results.begin(), program.results.end());
  const std::string functions = concat(writer.gather_indices(input_count), linkage_of(is_outlined),
                                       "Elements<", results.size(), "> evaluate(Elements<",
                                       input_count, "> inputs) {\n", writer.statements(results),
                                       "  return ", ExpressionWriter::elements(results), ";\n}\n");
  return writer.outlined_operators() + functions;
}

std::string generate_scan(const Program& program, int input_count, bool is_outlined) {
  std::vector<std::string> prefixes(program.nodes.size());
  std::vector<int> terms;
  std::string state = "void";
  for (size_t index = 0; index < program.nodes.size(); ++index) {
    const Node& node = program.nodes[index];
    if (node.op != Op::scan) continue;
    const std::string_view type = name_of(node.type);
    prefixes[index] =
        concat("static_cast<", type, ">(reducer_in<", terms.size(), ">(prefix).value)");
    terms.push_back(node.arguments[0]);
    state = concat("ScanReducers<", terms.size(), ", ", state,
                   ", ReduceOp::", info_of(node.reducer).name, ", ", type, '>');
  }

  ExpressionWriter writer(program);
  const std::vector<int> results(program.results.begin(), program.results.end());
  std::string functions =
      concat("using ScanState = ", state, ";\n", writer.gather_indices(input_count));
  functions += concat(linkage_of(is_outlined), "Elements<", terms.size(), "> scan_terms(Elements<",
                      input_count, "> inputs) {\n", writer.statements(terms), "  return ",
                      ExpressionWriter::elements(terms), ";\n}\n");
  functions += concat(linkage_of(is_outlined), "Elements<", results.size(),
                      "> scan_results(Elements<", input_count, "> inputs, ScanState prefix) {\n",
                      writer.statements(results, [&](int node) { return prefixes[node]; }),
                      "  return ", ExpressionWriter::elements(results), ";\n}\n");
  return writer.outlined_operators() + functions;
}

}  // namespace tadwise::cuda
