#include "cuda/codegen/expression.h"

#include <set>

#include "core/error.h"
#include "cuda/plan/tuning/common.h"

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

class ExpressionWriter {
 public:
  explicit ExpressionWriter(const Program& program) : program_(program) {}

  std::string write(int input_count, bool is_outlined) {
    std::string body;
    for (size_t index = 0; index < program_.nodes.size(); ++index) {
      const Node& node = program_.nodes[index];
      body += concat("  const ", name_of(node.type), " v", index, " = ", value_of(node), ";\n");
    }
    body += "  return {{";
    for (const uint16_t result : program_.results) body += concat("to_bits(v", result, "), ");

    std::string text;
    for (const std::string& function : outlined_operators_) text += function;
    return concat(text, is_outlined ? "TW_OUTLINED" : "TW_FN", " Elements<",
                  program_.results.size(), "> evaluate(Elements<", input_count, "> inputs) {\n",
                  body, "}};\n}\n");
  }

 private:
  std::string value_of(const Node& node) {
    const auto argument = [&](int at) { return concat('v', node.arguments[at]); };
    const std::string_view type = name_of(node.type);
    const std::string_view stored = stored_name(node.dtype);
    switch (node.op) {
      case Op::load:
        return concat("cast<", type, ">(from_bits<", stored, ">(inputs.bits[", node.bits, "]))");
      case Op::literal: return concat("from_bits<", type, ">(", node.bits, "ULL)");
      case Op::cast: return concat("cast<", type, ">(cast<", stored, ">(", argument(0), "))");
      case Op::where: return concat(argument(0), " ? ", argument(1), " : ", argument(2));
      default: break;
    }
    const OperatorInfo& info = info_of(node.op);
    const DType argument_type = program_.nodes[node.arguments[0]].type;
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

  // The operator on those arguments, as a symbol or as a call of its device function.
  static std::string applied(const OperatorInfo& info, DType type, const std::string& first,
                             const std::string& second, const std::string& third) {
    if (const std::string_view infix = infix_of(info.op, type); !infix.empty()) {
      return concat(first, ' ', infix, ' ', second);
    }
    if (info.op == Op::negate && is_float(type)) return concat('-', first);
    return concat(is_float(type) ? "real::" : "integer::", info.name, '(', first,
                  info.arity > 1 ? ", " + second : "", info.arity > 2 ? ", " + third : "", ')');
  }

  const Program& program_;
  std::set<std::string> outlined_operators_;
};

}  // namespace

std::string_view stored_name(DType dtype) {
  return dtype == DType::boolean ? "boolean" : name_of(dtype);
}

std::string generate_evaluate(const Program& program, int input_count, bool is_outlined) {
  return ExpressionWriter(program).write(input_count, is_outlined);
}

}  // namespace tadwise::cuda
