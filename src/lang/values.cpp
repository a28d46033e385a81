#include "lang/values.h"

#include <algorithm>
#include <bit>

#include "ir/reducers.h"

namespace tadwise {
namespace {

bool is_wide_integer(DType dtype) { return is_integer(dtype) && size_of(dtype) >= 4; }

// The kind in which the operator takes its arguments.
Kind working_kind(const Term& term, Kind widest) {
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

// Passes on to `value` what it depends on through `argument`.
void inherit(Value& value, const Value& argument) {
  value.needs.note(argument.needs);
  value.inputs |= argument.inputs;
  value.unreduced_inputs |= argument.unreduced_inputs;
  value.is_reduced |= argument.is_reduced;
  value.reads_floats |= argument.reads_floats;
}

// Adjusts the natural dtypes to the kind that the value has been given.
void settle_dtypes(Value& value) {
  for (NaturalDType* dtype : {&value.natural, &value.natural_outside_reductions}) {
    if (value.kind == Kind::real && value.from_wide_input) *dtype = DType::f64;
    if (*dtype && kind_of(**dtype) != value.kind) dtype->reset();
  }
  value.from_wide_input &= value.kind == Kind::integer;
}

}  // namespace

Kind kind_of(DType dtype) {
  return is_float(dtype) ? Kind::real : is_integer(dtype) ? Kind::integer : Kind::boolean;
}

void Widths::note(DType dtype) {
  if (dtype == DType::f64) real = dtype;
  if (dtype == DType::u64) integer = dtype;
  if (dtype == DType::i64 || dtype == DType::u32) integer = std::max(integer, DType::i64);
}

DType Value::result_dtype(const Widths& widths) const {
  const DType own = natural.value_or(widths.type_of(kind));
  if (kind != Kind::real || is_cast) return own;
  if (is_statistic()) return size_of(own) < 4 ? DType::f32 : own;
  return natural_outside_reductions.value_or(own);
}

ValueTyper::ValueTyper(const Graph& graph, const CallTypes& call, bool checks_kinds_only)
    : call_(call), checks_kinds_only_(checks_kinds_only) {
  const int input_count = static_cast<int>(graph.input_names.size());
  if (std::popcount(call.rank_0_inputs) < input_count) weak_inputs_ = call.rank_0_inputs;
  for (int input = 0; input < input_count; ++input) slots_.push_back({.number = input});
}

Value ValueTyper::type(const Term& term, std::span<const Value> arguments, const Widths& widths) {
  switch (term.op) {
    case Op::literal: return type_literal(term.constant, widths);
    case Op::load: return type_load(term.binding, widths);
    case Op::cast: return type_cast(term.dtype, arguments[0], widths);
    case Op::gather: return type_gather(term, arguments, widths);
    case Op::uniform: return type_uniform(term, arguments, widths);
    case Op::reduce:
    case Op::scan:
    case Op::softmax:
    case Op::element_count: return type_collective(term, arguments[0], widths);
    default: return type_operation(term, arguments, widths);
  }
}

int ValueTyper::node_as(Value& value, Kind kind, const Widths& widths) {
  const DType type =
      value.is_signed_among_u64 && kind == value.kind ? DType::i64 : widths.type_of(kind);
  if (value.node < 0) return literal(value.constant, type);
  if (kind == Kind::real && value.from_wide_input) value.needs.note(DType::f64);
  return builder_.cast(value.node, type, type);
}

void ValueTyper::finish(const std::vector<int>& results, Formula& formula) {
  builder_.finish(results, formula.program);
  formula.slots = slots_;
  formula.index_inputs = index_inputs_;
  for (const Node& node : formula.program.nodes) {
    if (node.op == Op::gather) formula.table_inputs |= 1U << slots_[node.bits].number;
    if (node.op == Op::load && slots_[node.bits].kind == Binding::Kind::input)
      formula.direct_inputs |= 1U << slots_[node.bits].number;
  }
}

int ValueTyper::literal(const Constant& constant, DType type) {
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

int ValueTyper::slot_for(const Binding& binding, DType type, int index_node) {
  const auto [entry, is_new] =
      known_slots_.try_emplace({binding, type, index_node}, static_cast<int>(slots_.size()));
  if (!is_new) return entry->second;
  if (binding.kind == Binding::Kind::input && (taken_input_slots_ >> binding.number & 1) == 0) {
    taken_input_slots_ |= 1U << binding.number;
    return entry->second = binding.number;
  }
  slots_.push_back(binding);
  return entry->second;
}

// The node of an index, a seed or a counter.
int ValueTyper::node_of_64_bits(const Term& term, const Value& value, DType type,
                                std::string_view what) {
  if (value.kind == Kind::real || (value.kind == Kind::boolean && !checks_kinds_only_)) {
    reject(term.place, what, " must be an integer, but is a ",
           value.kind == Kind::real ? "float" : "bool", "; to convert it, write i64(x)");
  }
  return value.node < 0 ? literal(value.constant, type) : builder_.cast(value.node, type, type);
}

// The Value of an element of an input. The caller sets its node.
Value ValueTyper::of_input(int input, const Widths& widths) const {
  const DType dtype = call_.inputs[input];
  Value value;
  value.kind = kind_of(dtype);
  value.is_signed_among_u64 = widths.integer == DType::u64 && is_signed(dtype);
  value.inputs = 1U << input;
  if (!is_weak(input) || dtype != DType::f64) value.needs.note(dtype);
  if (!is_weak(input)) {
    value.natural = value.natural_outside_reductions = dtype;
    value.from_wide_input = is_wide_integer(dtype);
  }
  return value;
}

Value ValueTyper::type_literal(const Constant& constant, const Widths& widths) {
  Value value;
  value.kind = constant.kind;
  value.constant = constant;
  value.is_signed_among_u64 = widths.integer == DType::u64 && constant.whole < 0;
  if (constant.whole < INT32_MIN || constant.whole > INT32_MAX) value.needs.note(DType::i64);
  return value;
}

Value ValueTyper::type_load(const Binding& binding, const Widths& widths) {
  Value value;
  DType dtype = DType::i64;
  if (binding.kind == Binding::Kind::input) {
    dtype = call_.inputs[binding.number];
    value = of_input(binding.number, widths);
    value.unreduced_inputs = value.inputs;
    value.reads_floats = is_float(dtype) && (call_.rank_0_inputs & value.inputs) == 0;
  } else {
    value.kind = Kind::integer;
    value.is_signed_among_u64 = widths.integer == DType::u64;
    value.needs.note(dtype);
  }
  const DType type = value.is_signed_among_u64 ? DType::i64 : widths.type_of(value.kind);
  value.node = builder_.load(slot_for(binding, type), dtype, type);
  return value;
}

Value ValueTyper::type_cast(DType dtype, const Value& source, const Widths& widths) {
  int node = source.node;
  if (node < 0) {
    // Exactly as written, so that it is rounded once.
    const bool is_real = source.kind == Kind::real;
    node = literal(source.constant, is_real                     ? DType::f64
                                    : source.constant.whole < 0 ? DType::i64
                                                                : DType::u64);
  }
  Value value;
  inherit(value, source);
  value.needs.note(dtype);
  value.kind = kind_of(dtype);
  value.node = builder_.cast(node, dtype, widths.type_of(value.kind));
  value.natural = dtype;
  if (!value.is_statistic()) value.natural_outside_reductions = dtype;
  value.from_wide_input = source.from_wide_input && is_wide_integer(dtype);
  value.is_cast = true;
  return value;
}

// A gather with a fill becomes where(u64(index) < the table's extent, element, fill). As a u64, a
// negative index is out of range too.
Value ValueTyper::type_gather(const Term& term, std::span<const Value> arguments,
                              const Widths& widths) {
  const Binding& table = term.binding;
  const int index = node_of_64_bits(term, arguments[0], DType::i64, "a gather's index");
  index_inputs_ |= arguments[0].unreduced_inputs;
  Value element = of_input(table.number, widths);
  element.is_reduced = arguments[0].is_reduced;
  const DType type = element.is_signed_among_u64 ? DType::i64 : widths.type_of(element.kind);
  element.node =
      builder_.gather(slot_for(table, type, index), call_.inputs[table.number], type, index);
  if (table.is_checked) return element;

  const Binding extent{
      .kind = Binding::Kind::table_extent, .number = table.number, .axis = table.axis};
  Value is_in_range;
  is_in_range.node =
      builder_.apply(Op::less, DType::boolean, builder_.cast(index, DType::u64, DType::u64),
                     builder_.load(slot_for(extent, DType::u64), DType::i64, DType::u64));
  const Value choices[] = {is_in_range, element, arguments[1]};
  return type_operation({.op = Op::where, .place = term.place}, choices, widths);
}

Value ValueTyper::type_uniform(const Term& term, std::span<const Value> arguments,
                               const Widths& widths) {
  const int seed = node_of_64_bits(term, arguments[0], DType::u64, "a seed");
  const int counter = node_of_64_bits(term, arguments[1], DType::u64, "a counter");
  Value value;
  value.kind = Kind::real;
  value.is_reduced = arguments[0].is_reduced || arguments[1].is_reduced;
  value.node = builder_.cast(builder_.apply(Op::uniform, DType::f32, seed, counter), widths.real,
                             widths.real);
  return value;
}

// Types a reduction, a scan, a softmax or an element count. `widths` are those under
// which its argument was typed.
Value ValueTyper::type_collective(const Term& term, Value source, const Widths& widths) {
  const Reduced gives = info_of(term.reducer).gives;
  const Kind working = gives == Reduced::real ? Kind::real : std::max(source.kind, Kind::integer);
  const int x = node_as(source, working, widths);
  const DType type = builder_.node(x).type;
  Value value = source;
  value.kind = working;
  value.is_cast = false;
  value.is_signed_among_u64 &= working == source.kind;
  if (term.op == Op::softmax) {
    value.node = add_softmax(builder_, x, term.softmax, term.axes);
  } else {
    const DType result = gives == Reduced::position ? DType::i64 : type;
    // The maximum of no integers is the lowest of their own dtype, so the node keeps that.
    const bool has_own_dtype = source.kind == Kind::integer && source.natural &&
                               (term.reducer == ReduceOp::max || term.reducer == ReduceOp::min);
    value.node = builder_.copy({term.op,
                                result,
                                has_own_dtype ? *source.natural : result,
                                term.reducer,
                                {},
                                static_cast<uint64_t>(term.axes)},
                               std::array{x});
  }

  const bool accumulates = term.reducer == ReduceOp::sum || term.reducer == ReduceOp::prod;
  if (gives == Reduced::position) {
    value.kind = Kind::integer;
    value.from_wide_input = false;
    value.is_signed_among_u64 = widths.integer == DType::u64;
    value.natural = DType::i64;
    value.needs.note(DType::i64);
  } else if (accumulates && working == Kind::integer) {
    value.natural = value.natural_outside_reductions =
        source.natural == DType::u64 ? DType::u64 : DType::i64;
    value.needs.note(DType::i64);
  } else if (source.kind == Kind::boolean && gives == Reduced::same) {
    value.kind = Kind::boolean;
    value.node = builder_.apply(Op::greater, DType::boolean, value.node, builder_.literal(0, type));
  }
  settle_dtypes(value);
  if (term.op == Op::reduce || term.op == Op::element_count) {
    value.is_reduced = true;
    value.reads_floats = false;
    value.unreduced_inputs = 0;
    value.natural_outside_reductions.reset();
  }
  return value;
}

Value ValueTyper::type_operation(const Term& term, std::span<const Value> arguments,
                                 const Widths& widths) {
  const OperatorInfo& info = info_of(term.op);
  const int first = term.op == Op::where ? 1 : 0;
  if (info.signature == Signature::rounding && arguments[0].kind != Kind::real) return arguments[0];

  Value value;
  for (const Value& argument : arguments.subspan(first)) {
    value.kind = std::max(value.kind, argument.kind);
    value.natural = promote(value.natural, argument.natural);
    value.natural_outside_reductions =
        promote(value.natural_outside_reductions, argument.natural_outside_reductions);
    value.from_wide_input |= argument.from_wide_input;
  }
  const Kind working = working_kind(term, value.kind);
  std::array<int, 3> nodes{};
  for (int at = 0; at < info.arity; ++at) {
    Value argument = arguments[at];
    if (at >= first && working == Kind::integer && argument.is_signed_among_u64) {
      if (!widths.is_apart) {
        reject(term.place,
               "beside u64, a signed input, a negative literal or index needs a cast, "
               "such as u64(x) or f64(x)");
      }
      argument.is_signed_among_u64 = false;
    }
    nodes[at] = node_as(argument, at < first ? Kind::boolean : working, widths);
    inherit(value, argument);
  }

  const bool tests =
      info.signature == Signature::comparison || info.signature == Signature::predicate;
  value.kind = tests ? Kind::boolean : working;
  value.node = emit(term.op, widths.type_of(value.kind), nodes, arguments.back());
  settle_dtypes(value);
  return value;
}

// Adds the operator's node. Some are written with others: `~` as an exclusive or, small literal
// powers as products, and fmod, fmin and fmax of integers with the integer operators. `last` is the
// last argument, which is the exponent of a power.
int ValueTyper::emit(Op op, DType type, const std::array<int, 3>& nodes, const Value& last) {
  const auto [x, y, z] = nodes;
  if (op == Op::bit_not)
    return builder_.apply(Op::bit_xor, type, x, literal(Constant::of_integer(-1), type));
  if (op == Op::pow && last.node < 0) {
    const double exponent = last.constant.as_real();
    const auto times_x = [&](int node) {
      return builder_.apply(Op::multiply, type, node, nodes[0]);
    };
    if (exponent == 1) return x;
    if (exponent == 2) return times_x(x);
    if (exponent == 3) return times_x(times_x(x));
  }
  if (is_float(type)) return builder_.apply(op, type, x, y, z);
  if (op == Op::fmod) {
    // C's remainder differs from Python's where that is not 0 and the signs differ.
    const int zero = builder_.literal(0, type);
    const int floored = builder_.apply(Op::modulo, type, x, y);
    const int differs = builder_.apply(
        Op::bit_and, DType::boolean, builder_.apply(Op::not_equal, DType::boolean, floored, zero),
        builder_.apply(Op::less, DType::boolean, builder_.apply(Op::bit_xor, type, x, y), zero));
    return builder_.apply(Op::where, type, differs, builder_.apply(Op::subtract, type, floored, y),
                          floored);
  }
  return builder_.apply(op == Op::fmin ? Op::min : op == Op::fmax ? Op::max : op, type, x, y, z);
}

}  // namespace tadwise
