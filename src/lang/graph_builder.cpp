#include "lang/graph_builder.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/layout.h"

namespace tadwise {
namespace {

struct Respelling {
  std::string_view foreign;
  std::string_view ours;
};
constexpr Respelling kRespellings[] = {
    {"true", "True"},   {"false", "False"},   {"Inf", "inf"},     {"INFINITY", "inf"},
    {"NaN", "nan"},     {"NAN", "nan"},       {"M_PI", "pi"},     {"PI", "pi"},
    {"fabs", "abs"},    {"fabsf", "abs"},     {"expf", "exp"},    {"logf", "log"},
    {"sqrtf", "sqrt"},  {"tanhf", "tanh"},    {"powf", "pow"},    {"power", "pow"},
    {"ln", "log"},      {"clamp", "clip"},    {"rint", "round"},  {"swish", "silu"},
    {"arcsin", "asin"}, {"arccos", "acos"},   {"arctan", "atan"}, {"arctan2", "atan2"},
    {"float", "f32"},   {"double", "f64"},    {"int", "i64"},     {"half", "f16"},
    {"float16", "f16"}, {"bfloat16", "bf16"}, {"float32", "f32"}, {"float64", "f64"},
    {"int32", "i32"},   {"int64", "i64"},     {"uint8", "u8"},    {"select", "where"},
};

std::string advice_for(std::string_view name, std::string_view otherwise) {
  if (name == "fmax" || name == "fmaxf" || name == "fmin" || name == "fminf") {
    const std::string_view ours = name.substr(1, 3);
    return concat("; to skip a NaN as it does, write 'where(isnan(a), b, where(isnan(b), a, ", ours,
                  "(a, b)))', since '", ours, "' passes NaN on");
  }
  for (const auto& [foreign, ours] : kRespellings) {
    if (name == foreign) return concat("; write '", ours, "'");
  }
  return std::string(otherwise);
}

std::optional<Constant> reserved_constant(std::string_view name) {
  if (name == "inf") return Constant::of_real(HUGE_VAL);
  if (name == "nan") return Constant::of_real(NAN);
  if (name == "True" || name == "False") return Constant::of_bool(name == "True");
  return std::nullopt;
}

// The operators that are spelled as functions.
const OperatorInfo* find_function(std::string_view name) {
  if (name == "minimum" || name == "maximum") name = name.substr(0, 3);
  for (const OperatorInfo& info : kOperators) {
    if (info.spelling == Spelling::function && info.name == name) return &info;
  }
  return nullptr;
}

}  // namespace

int GraphBuilder::add(const Term& term) {
  if (info_of(term.op).arity > 0 && ++operations_ > kMaxOperations) {
    fail(TADWISE_UNSUPPORTED, "the expression has more than ", kMaxOperations, " operations");
  }
  graph_.terms.push_back(term);
  return static_cast<int>(graph_.terms.size()) - 1;
}

void GraphBuilder::declare_input(const Token& name) {
  const int slot = static_cast<int>(graph_.input_names.size());
  graph_.input_names.emplace_back(name.text);
  assign(name, add({.op = Op::load, .place = name.place, .slot = slot, .constant = {}}));
  variables_[name.text].assigned = false;
}

void GraphBuilder::assign(const Token& name, int term) {
  if (reserved_constant(name.text))
    reject(name.place, name, " is a constant, and cannot be a name");
  variables_[name.text] = {term, true};
}

bool GraphBuilder::is_assigned(std::string_view name) const {
  const auto found = variables_.find(name);
  return found != variables_.end() && found->second.assigned;
}

int GraphBuilder::literal(Constant constant, Place place) {
  if (!constant.fits_64_bits()) reject(place, "the integer does not fit 64 bits; write a float");
  return add({.op = Op::literal, .place = place, .constant = constant});
}

int GraphBuilder::variable(const Token& name) {
  if (const auto found = variables_.find(name.text); found != variables_.end()) {
    return found->second.term;
  }
  if (name.text == "pi") return literal(Constant::of_real(std::numbers::pi), name.place);
  if (const auto constant = reserved_constant(name.text)) return literal(*constant, name.place);
  reject(name.place, "unknown name ", name,
         advice_for(name.text, ": it is not an input, and is not assigned before this"));
}

int GraphBuilder::apply(Op op, Place place, std::initializer_list<int> arguments) {
  return apply_to(op, place, arguments);
}

int GraphBuilder::apply_to(Op op, Place place, std::span<const int> arguments) {
  Term term{.op = op, .place = place, .constant = {}};
  std::ranges::copy(arguments, term.arguments.begin());
  std::vector<Constant> constants;
  for (const int argument : arguments) {
    const Term& source = graph_.terms[argument];
    if (source.op == Op::literal) constants.push_back(source.constant);
  }
  const auto folded = constants.size() == arguments.size() ? fold(op, constants) : std::nullopt;
  return folded ? literal(*folded, place) : add(term);
}

int GraphBuilder::cast(DType dtype, int term, Place place) {
  return add({.op = Op::cast, .place = place, .arguments = {term}, .dtype = dtype, .constant = {}});
}

int GraphBuilder::truth(int term, Place place) {
  const Term& source = graph_.terms[term];
  if (source.op == Op::literal) return literal(Constant::of_bool(source.constant.is_true()), place);
  if (info_of(source.op).signature == Signature::comparison) return term;
  return cast(DType::boolean, term, place);
}

int GraphBuilder::index(int axis_term, Place place) {
  const Term& axis = graph_.terms[axis_term];
  if (axis.op != Op::literal || axis.constant.kind != Kind::integer ||
      axis.constant.whole < -kMaxRank || axis.constant.whole >= kMaxRank) {
    reject(place, "index takes an integer literal from ", -kMaxRank, " to ", kMaxRank - 1);
  }
  std::vector<int>& axes = graph_.index_axes;
  const auto k = static_cast<int>(axis.constant.whole);
  if (std::ranges::count(axes, k) == 0) axes.push_back(k);
  if (axes.size() > kMaxRank) {
    fail(TADWISE_UNSUPPORTED, "index is used with more than ", kMaxRank, " different axes");
  }
  const auto slot = std::ssize(graph_.input_names) + (std::ranges::find(axes, k) - axes.begin());
  return add({.op = Op::load, .place = place, .slot = static_cast<int>(slot), .constant = {}});
}

int GraphBuilder::call(const Token& function, std::span<const int> arguments) {
  const std::string_view name = function.text;
  const Place place = function.place;
  if (variables_.contains(name)) {
    reject(place, function, " names a value here, so it cannot be called; to multiply, write '*'");
  }
  const auto takes = [&](int arity) {
    if (std::ssize(arguments) != arity) {
      reject(place, name, " takes ", arity, arity == 1 ? " argument" : " arguments", ", not ",
             arguments.size());
    }
    return arguments[0];
  };
  const auto number = [&](int value) { return literal(Constant::of_integer(value), place); };

  if (name == "index") return index(takes(1), place);
  if (name == "square") return apply(Op::multiply, place, {takes(1), takes(1)});
  if (name == "reciprocal") return apply(Op::divide, place, {number(1), takes(1)});
  if (name == "relu") return apply(Op::max, place, {takes(1), number(0)});
  if (name == "clip") {
    const int x = takes(3);
    return apply(Op::min, place, {apply(Op::max, place, {x, arguments[1]}), arguments[2]});
  }
  for (int dtype = 0; dtype < kDTypeCount; ++dtype) {
    if (name == kDTypes[dtype].name) return cast(static_cast<DType>(dtype), takes(1), place);
  }
  const OperatorInfo* info = find_function(name);
  if (info == nullptr) reject(place, "unknown function ", function, advice_for(name, ""));
  if ((name == "min" || name == "max") && arguments.size() > 2) {
    int extreme = arguments[0];
    for (const int next : arguments.subspan(1)) extreme = apply(info->op, place, {extreme, next});
    return extreme;
  }
  takes(info->arity);
  return apply_to(info->op, place, arguments);
}

void GraphBuilder::add_result(int term, std::string_view name) {
  const auto& names = graph_.input_names;
  const auto input = std::ranges::find(names, name);
  graph_.results.push_back(term);
  graph_.updated_inputs.push_back(input == names.end() ? -1
                                                       : static_cast<int>(input - names.begin()));
}

Graph GraphBuilder::finish() {
  graph_.is_live.assign(graph_.terms.size(), false);
  for (const int result : graph_.results) graph_.is_live[result] = true;
  for (auto index = std::ssize(graph_.terms) - 1; index >= 0; --index) {
    if (!graph_.is_live[index]) continue;
    const Term& term = graph_.terms[index];
    for (int at = 0; at < info_of(term.op).arity; ++at) graph_.is_live[term.arguments[at]] = true;
  }
  return std::move(graph_);
}

}  // namespace tadwise
