// The generated part of a kernel: its constants and its scalar expression. Only numbers and names
// from our own tables go into it, never any of the caller's text.
#include <set>

#include "core/error.h"
#include "cuda/plan/kernel_plan.h"
#include "cuda/plan/tuning.h"

namespace tadwise::cuda {
namespace {

std::string_view stored_name(DType dtype) {
  return dtype == DType::boolean ? "boolean" : name_of(dtype);
}

// The operators that C++ spells as Python does, for the types that they are used on here.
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

  std::string write(bool outlined) {
    std::string body;
    for (size_t index = 0; index < program_.nodes.size(); ++index) {
      const Node& node = program_.nodes[index];
      body += concat("  const ", name_of(node.type), " v", index, " = ", value_of(node), ";\n");
    }
    body += "  return {{";
    for (const uint16_t result : program_.results) body += concat("to_bits(v", result, "), ");

    std::string text;
    for (const std::string& function : outlined_operators_) text += function;
    return concat(text, outlined ? "TW_OUTLINED" : "TW_FN",
                  " Cells<kResults> evaluate(Cells<kInputs> inputs) {\n", body, "}};\n}\n");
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
    if (program_.cost <= kOperatorInlineBudget || info.cost < 10) {
      return applied(info, argument_type, argument(0), argument(1), argument(2));
    }
    const std::string function = concat("outlined_", info.name, '_', type);
    outlined_operators_.insert(concat("TW_OUTLINED ", type, ' ', function, '(', type, " a, ", type,
                                      " b) { return ", applied(info, node.type, "a", "b", ""),
                                      "; }\n"));
    return concat(function, '(', argument(0), ", ", info.arity > 1 ? argument(1) : "0", ')');
  }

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

std::string constants_of(const Specialization& spec, const Program& program) {
  const std::pair<std::string_view, int> numbers[] = {
      {"kSlots", spec.slot_count},
      {"kInputs", spec.input_count},
      {"kResults", static_cast<int>(program.results.size())},
      {"kRank", spec.rank},
      {"kKeptRank", spec.kept_rank},
      {"kMaxThreads", spec.max_threads},
      {"kStateBytes", spec.state_bytes},
      {"kVector", spec.vector},
      {"kVectorAxis", spec.vector_axis},
      {"kRepeatedAxis", spec.repeated_axis},
      {"kLeader", spec.leader},
      {"kUnroll", spec.unroll},
      {"kHeld", spec.held},
      {"kEdges", spec.edges},
      {"kLanes", spec.lanes},
      {"kInner", spec.inner}};
  const std::pair<std::string_view, bool> switches[] = {{"kPeeled", spec.peeled},
                                                        {"kStraddles", spec.straddles},
                                                        {"kWholeA", spec.whole_a},
                                                        {"kWholeB", spec.whole_b},
                                                        {"kShortB", spec.short_b},
                                                        {"kPadded", spec.padded},
                                                        {"kHoldsInputs", spec.holds_inputs},
                                                        {"kParks", spec.parks},
                                                        {"kTilesAligned", spec.tiles_aligned},
                                                        {"kInterleaved", spec.interleaved},
                                                        {"kGradient", spec.gradient},
                                                        {"kLog", spec.log},
                                                        {"kTiered", spec.tiered}};
  std::string text = concat("using Index = ", spec.wide_index ? "i64" : "i32", ";\n");
  for (const auto& [name, value] : numbers)
    text += concat("constexpr int ", name, " = ", value, ";\n");
  for (const auto& [name, value] : switches) {
    text += concat("constexpr bool ", name, " = ", value ? "true" : "false", ";\n");
  }
  return concat(text, "constexpr Team kTeam{", static_cast<int>(spec.team), "};\n",
                "constexpr Span kSpan{", static_cast<int>(spec.span), "};\n",
                "constexpr Cover kCover{", static_cast<int>(spec.cover), "};\n");
}

std::string tables_of(const Specialization& spec, const Program& program) {
  std::string access = "constexpr Access kAccess[] = {";
  std::string flat = "constexpr bool kFlat[] = {";
  std::string ops = "constexpr int kReduceOp[] = {";
  std::string types = "template <int> struct StoredType;\ntemplate <int> struct ResultType;\n";
  const auto define = [&](std::string_view table, size_t index, std::string_view type) {
    types += concat("template <> struct ", table, '<', index, "> { using Type = ", type, "; };\n");
  };
  for (size_t index = 0; index < spec.slot_count; ++index) {
    const SlotSpec& slot = spec.slots[index];
    access += concat("Access{", static_cast<int>(slot.access), "}, ");
    flat += slot.is_flat ? "true, " : "false, ";
    ops += concat(static_cast<int>(slot.op), ", ");
    define("StoredType", index, stored_name(slot.dtype));
  }
  if (spec.family == Family::ragged)
    define("StoredType", spec.slot_count, name_of(spec.count_dtype));
  std::string narrow = "constexpr bool kIsNarrowResult[] = {";
  for (size_t index = 0; index < program.results.size(); ++index) {
    const Node& result = program.result(static_cast<int>(index));
    define("ResultType", index, name_of(result.type));
    narrow += result.op == Op::load && size_of(result.dtype) < 4 ? "true, " : "false, ";
  }
  return concat(access, "};\n", flat, "};\n", ops, "};\n", narrow, "};\n", types);
}

}  // namespace

std::string generate_source(const Specialization& spec, const Program& program) {
  constexpr std::string_view kParameters[] = {"Map",       "Tile",      "Team",  "Team",
                                              "ShortRows", "ShortRows", "Ragged"};
  const std::string_view name = family_name(spec.family);
  return concat("#include \"prelude.cuh\"\nnamespace tw {\n", constants_of(spec, program),
                tables_of(spec, program), ExpressionWriter(program).write(spec.outlined),
                "}\n#include \"", name.substr(name.find('_') + 1), ".cuh\"\nTW_KERNEL(", name, ", ",
                spec.max_threads, ", ", int{spec.min_blocks},
                ", tw::", kParameters[static_cast<int>(spec.family)],
                "Parameters) { tw::run(parameters); }\n");
}

}  // namespace tadwise::cuda
