#include "lang/graph_builder.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lang/spellings.h"

namespace tadwise {
namespace {

std::optional<Constant> reserved_constant(std::string_view name) {
  if (name == "inf") return Constant::of_real(HUGE_VAL);
  if (name == "nan") return Constant::of_real(NAN);
  if (name == "True" || name == "False") return Constant::of_bool(name == "True");
  return std::nullopt;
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
  assign(name, add({.op = Op::load, .place = name.place, .binding = {.number = slot}}));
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
  Term term{.op = op, .place = place};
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
  return add({.op = Op::cast, .place = place, .arguments = {term}, .dtype = dtype});
}

int GraphBuilder::truth(int term, Place place) {
  const Term& source = graph_.terms[term];
  if (source.op == Op::literal) return literal(Constant::of_bool(source.constant.is_true()), place);
  if (info_of(source.op).signature == Signature::comparison) return term;
  return cast(DType::boolean, term, place);
}

int GraphBuilder::add_axes(const Token& function, const WrittenAxes& axes) {
  if (graph_.first_reduction.empty()) graph_.first_reduction = function.text;
  if (std::ranges::count(graph_.axes, axes) == 0) graph_.axes.push_back(axes);
  return static_cast<int>(std::ranges::find(graph_.axes, axes) - graph_.axes.begin());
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
    for (int at = 0; at < term.arity(); ++at) graph_.is_live[term.arguments[at]] = true;
  }
  return std::move(graph_);
}

}  // namespace tadwise
