#include "lang/typing.h"

#include <algorithm>
#include <bit>

#include "core/float_mode.h"
#include "ir/program_builder.h"
#include "lang/promotion.h"

namespace tadwise {
namespace {

Kind kind_of(DType dtype) {
  return is_float(dtype) ? Kind::real : is_integer(dtype) ? Kind::integer : Kind::boolean;
}

bool is_wide_integer(DType dtype) { return is_integer(dtype) && size_of(dtype) >= 4; }

// What the call's dtypes and the text ask for, before any value is looked at.
struct Widths {
  DType integer = DType::i32;
  DType real = DType::f32;
  uint32_t weak_inputs = 0;  // rank 0, beside an input that is not

  Widths(const Graph& graph, const CallTypes& call) {
    const int input_count = static_cast<int>(graph.input_names.size());
    if (std::popcount(call.rank_0_inputs) < input_count) weak_inputs = call.rank_0_inputs;
    if (call.has_f64_output) note(DType::f64);
    if (call.has_wide_integer_output) note(DType::i64);
    for (int slot = 0; slot < input_count; ++slot) {
      if (!is_weak(slot) || call.inputs[slot] != DType::f64) note(call.inputs[slot]);
    }
    for (size_t index = 0; index < graph.terms.size(); ++index) {
      const Term& term = graph.terms[index];
      if (!graph.is_live[index]) continue;
      if (term.op == Op::cast) note(term.dtype);
      const bool is_index = term.op == Op::load && term.slot >= input_count;
      if (is_index || term.constant.whole < INT32_MIN || term.constant.whole > INT32_MAX) {
        note(DType::i64);
      }
    }
  }

  [[nodiscard]] bool is_weak(int slot) const { return (weak_inputs >> slot & 1) != 0; }

  void note(DType dtype) {
    if (dtype == DType::f64) real = dtype;
    if (dtype == DType::u64) integer = dtype;
    if (dtype == DType::i64 || dtype == DType::u32) integer = std::max(integer, DType::i64);
  }
};

class Typer {
 public:
  Typer(const Graph& graph, const CallTypes& call, const Widths& widths)
      : graph_(graph), call_(call), widths_(widths), values_(graph.terms.size()) {
    for (size_t index = 0; index < values_.size(); ++index) {
      if (graph.is_live[index]) values_[index] = type_term(graph.terms[index]);
    }
    for (uint32_t result = 0; result < call.result_count; ++result) {
      const Value& value = result_value(result);
      const Kind least = (call.real_results >> result & 1) != 0 ? Kind::real
                         : call.no_bool_results                 ? Kind::integer
                                                                : Kind::boolean;
      results_.push_back(node_as(value, std::max(value.kind, least)));
    }
  }

  [[nodiscard]] bool wide_integer_became_float() const { return wide_integer_became_float_; }

  void finish(TypedProgram& typed) const {
    builder_.finish(results_, typed.program);
    for (size_t result = 0; result < std::min(graph_.results.size(), results_.size()); ++result) {
      const Value& value = result_value(result);
      const int input = graph_.updated_inputs[result];
      const bool keeps_dtype = input >= 0 && kind_of(call_.inputs[input]) == value.kind;
      typed.natural_dtypes[result] =
          keeps_dtype ? call_.inputs[input] : value.natural.value_or(type_of(value.kind));
    }
  }

 private:
  struct Value {
    Kind kind = Kind::boolean;
    int node = -1;  // a literal has none until it is known what it meets
    Constant constant;
    NaturalDType natural;
    bool from_wide_input = false;
    bool is_signed_among_u64 = false;  // held as an i64, which only a conversion may take
  };

  [[nodiscard]] const Value& result_value(size_t result) const {
    return values_[graph_.results[graph_.results.size() == 1 ? 0 : result]];
  }

  [[nodiscard]] DType type_of(Kind kind) const {
    return kind == Kind::real      ? widths_.real
           : kind == Kind::integer ? widths_.integer
                                   : DType::boolean;
  }

  int literal(const Constant& constant, DType type) {
    auto bits = static_cast<uint64_t>(constant.whole);
    if (type == DType::boolean) bits = constant.is_true() ? 1 : 0;
    if (type == DType::f64) bits = std::bit_cast<uint64_t>(constant.as_real());
    if (type == DType::f32) {
      bits =
          std::bit_cast<uint32_t>(constant.kind == Kind::real ? static_cast<float>(constant.real)
                                                              : static_cast<float>(constant.whole));
    }
    return builder_.literal(bits, type);
  }

  int node_as(const Value& value, Kind kind) {
    const DType type = value.is_signed_among_u64 && kind == value.kind ? DType::i64 : type_of(kind);
    if (value.node < 0) return literal(value.constant, type);
    wide_integer_became_float_ |= kind == Kind::real && value.from_wide_input;
    return builder_.cast(value.node, type, type);
  }

  Value type_term(const Term& term) {
    if (term.op == Op::load) return type_load(term.slot);
    if (term.op == Op::cast) return type_cast(term.dtype, values_[term.arguments[0]]);
    if (term.op != Op::literal) return type_operation(term);
    Value value;
    value.kind = term.constant.kind;
    value.constant = term.constant;
    value.is_signed_among_u64 = widths_.integer == DType::u64 && term.constant.whole < 0;
    return value;
  }

  Value type_load(int slot) {
    const bool is_index = slot >= std::ssize(graph_.input_names);
    const DType dtype = is_index ? DType::i64 : call_.inputs[slot];
    Value value;
    value.kind = kind_of(dtype);
    value.is_signed_among_u64 = widths_.integer == DType::u64 && is_signed(dtype);
    value.node =
        builder_.load(slot, dtype, value.is_signed_among_u64 ? DType::i64 : type_of(value.kind));
    if (!is_index && !widths_.is_weak(slot)) {
      value.natural = dtype;
      value.from_wide_input = is_wide_integer(dtype);
    }
    return value;
  }

  Value type_cast(DType dtype, const Value& source) {
    int node = source.node;
    if (node < 0) {
      // Exactly as written, so that it is rounded once.
      const bool is_real = source.kind == Kind::real;
      node = literal(source.constant, is_real                     ? DType::f64
                                      : source.constant.whole < 0 ? DType::i64
                                                                  : DType::u64);
    }
    Value value;
    value.kind = kind_of(dtype);
    value.node = builder_.cast(node, dtype, type_of(value.kind));
    value.natural = dtype;
    value.from_wide_input = source.from_wide_input && is_wide_integer(dtype);
    return value;
  }

  // The kind in which the operator takes its arguments.
  static Kind working_kind(const Term& term, Kind widest) {
    const Signature signature = info_of(term.op).signature;
    if (signature == Signature::real || signature == Signature::predicate) return Kind::real;
    if (widest == Kind::real &&
        (signature == Signature::bitwise || signature == Signature::integer)) {
      reject(term.place, term.op == Op::bit_xor
                             ? "'^' is exclusive or, and takes no floats; for a power, write '**'"
                             : "bitwise operators and shifts take no floats; put brackets round "
                               "comparisons, or write 'and', 'or' and 'not'");
    }
    const bool keeps_bools = signature == Signature::bitwise || term.op == Op::where;
    return keeps_bools ? widest : std::max(widest, Kind::integer);
  }

  Value type_operation(const Term& term) {
    const OperatorInfo& info = info_of(term.op);
    const int first = term.op == Op::where ? 1 : 0;
    const Value& front = values_[term.arguments[0]];
    if (info.signature == Signature::rounding && front.kind != Kind::real) return front;

    Value value;
    for (int at = first; at < info.arity; ++at) {
      const Value& argument = values_[term.arguments[at]];
      value.kind = std::max(value.kind, argument.kind);
      value.natural = promote(value.natural, argument.natural);
      value.from_wide_input |= argument.from_wide_input;
    }
    const Kind working = working_kind(term, value.kind);
    std::array<int, 3> nodes{};
    for (int at = 0; at < info.arity; ++at) {
      const Value& argument = values_[term.arguments[at]];
      if (at >= first && working == Kind::integer && argument.is_signed_among_u64) {
        reject(term.place,
               "beside u64, a signed input, a negative literal or index needs a cast, "
               "such as u64(x) or f64(x)");
      }
      nodes[at] = node_as(argument, at < first ? Kind::boolean : working);
    }

    const bool tests =
        info.signature == Signature::comparison || info.signature == Signature::predicate;
    value.kind = tests ? Kind::boolean : working;
    value.node = emit(term, type_of(value.kind), nodes);
    if (value.kind == Kind::real && value.from_wide_input) value.natural = DType::f64;
    if (value.natural && kind_of(*value.natural) != value.kind) value.natural.reset();
    value.from_wide_input &= value.kind == Kind::integer;
    return value;
  }

  // Spells some operators with cheaper ones that give the same or a closer result.
  int emit(const Term& term, DType type, const std::array<int, 3>& nodes) {
    const int x = nodes[0];
    if (term.op == Op::bit_not) {
      return builder_.apply(Op::bit_xor, type, x, literal(Constant::of_integer(-1), type));
    }
    const Value& second = values_[term.arguments[1]];
    if (term.op == Op::pow && second.node < 0) {
      const double exponent = second.constant.as_real();
      const auto times_x = [&](int node) { return builder_.apply(Op::multiply, type, node, x); };
      if (exponent == 1) return x;
      if (exponent == 2) return times_x(x);
      if (exponent == 3) return times_x(times_x(x));
    }
    return builder_.apply(term.op, type, x, nodes[1], nodes[2]);
  }

  const Graph& graph_;
  const CallTypes& call_;
  Widths widths_;
  ProgramBuilder builder_;
  std::vector<Value> values_;
  std::vector<int> results_;
  bool wide_integer_became_float_ = false;
};

}  // namespace

void assign_types(const Graph& graph, const CallTypes& call, TypedProgram& typed) {
  const DefaultFloatMode float_mode;
  Widths widths(graph, call);
  if (Typer(graph, call, widths).wide_integer_became_float()) widths.note(DType::f64);
  Typer(graph, call, widths).finish(typed);
}

void check_kinds(const Graph& graph) {
  // Bools pass every rule that any dtype passes.
  const CallTypes all_bools;
  Widths widths(graph, all_bools);
  widths.integer = DType::i64;
  const Typer typer(graph, all_bools, widths);
}

}  // namespace tadwise
