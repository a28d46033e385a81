// A call computes all its integers in one type and all its floats in another: its Widths. Those
// depend on every term, so a graph is typed twice. A trial under fixed widths finds what each term
// asks of them. The second time, a term is typed under the call's widths if a result uses its
// value, and under 64-bit ones if an index, a seed or a counter does. So one
// term may give several nodes.
#include "lang/typing.h"

#include <algorithm>

#include "core/float_mode.h"
#include "lang/values.h"

namespace tadwise {
namespace {

constexpr Widths kTrialWidths{DType::i64, DType::f32};

// The value of each live term under kTrialWidths.
std::vector<Value> try_types(const Graph& graph, ValueTyper& typer) {
  std::vector<Value> values(graph.terms.size());
  for (size_t index = 0; index < values.size(); ++index) {
    if (!graph.is_live[index]) continue;
    const Term& term = graph.terms[index];
    std::vector<Value> arguments(term.arity());
    for (int at = 0; at < term.arity(); ++at) arguments[at] = values[term.arguments[at]];
    values[index] = typer.type(term, arguments, kTrialWidths);
  }
  return values;
}

class GraphTyper {
 public:
  GraphTyper(const Graph& graph, const CallTypes& call) : graph_(graph), call_(call) {
    ValueTyper trial(graph, call);
    trial_values_ = try_types(graph, trial);
    choose_call_widths(trial);
    mark_widths();
    for (size_t index = 0; index < values_.size(); ++index) {
      for (auto& [widths, value] : values_[index]) value = type(graph.terms[index], widths);
    }
  }

  void finish(Formula& formula) {
    std::vector<int> results;
    for (size_t result = 0; result < call_.result_count; ++result) {
      Value& value = values_[term_of_result(result)].at(widths_);
      results.push_back(typer_.node_as(value, kind_of_result(result, value), widths_));
      if (result >= graph_.results.size()) continue;
      const int input = graph_.updated_inputs[result];
      const bool keeps_dtype = input >= 0 && kind_of(call_.inputs[input]) == value.kind;
      formula.natural_dtypes[result] =
          keeps_dtype ? call_.inputs[input] : value.result_dtype(widths_);
      formula.reduced_results |= value.is_reduced ? 1U << result : 0;
    }
    formula.axes = graph_.axes;
    if (call_.softmax.kind != SoftmaxCall::Kind::none) results = add_softmax_call(results, formula);
    typer_.finish(results, formula);
  }

 private:
  [[nodiscard]] int term_of_result(size_t result) const {
    return graph_.results[graph_.results.size() == 1 ? 0 : result];
  }

  [[nodiscard]] Kind kind_of_result(size_t result, const Value& value) const {
    if ((call_.real_results >> result & 1) != 0) return Kind::real;
    return std::max(value.kind, call_.no_bool_results ? Kind::integer : Kind::boolean);
  }

  // Widens the call's types for its outputs and its inputs. Even an input that is never read
  // counts, but one that only indices, seeds or counters read does not.
  void choose_call_widths(ValueTyper& trial) {
    if (call_.has_f64_output) widths_.note(DType::f64);
    if (call_.has_wide_integer_output) widths_.note(DType::i64);
    for (size_t result = 0; result < call_.result_count; ++result) {
      Value& value = trial_values_[term_of_result(result)];
      trial.node_as(value, kind_of_result(result, value), kTrialWidths);
      widths_.note(value.needs);
    }
    uint32_t read = 0;
    for (const Value& value : trial_values_) read |= value.inputs;
    for (int input = 0; input < std::ssize(graph_.input_names); ++input) {
      const DType dtype = call_.inputs[input];
      if ((read >> input & 1) == 0 && (!trial.is_weak(input) || dtype != DType::f64))
        widths_.note(dtype);
    }
  }

  // The widths under which argument `at` of a term is typed, given the term's own `widths`. An
  // index, a seed or a counter is computed in 64 bits, but a reduction inside one keeps the call's
  // floats. So in `gather(z, argmax(z))`, z need not be f64.
  [[nodiscard]] Widths argument_widths(const Term& term, int at, const Widths& widths) const {
    const bool starts_apart = term.op == Op::uniform || (term.op == Op::gather && at == 0);
    if (!starts_apart && !(widths.is_apart && follows_axes(term))) return widths;
    Widths apart{DType::i64, starts_apart ? DType::f64 : widths_.real, true};
    apart.note(trial_values_[term.arguments[at]].needs);
    return apart;
  }

  static bool follows_axes(const Term& term) {
    return is_collective(term.op) || term.op == Op::softmax || term.op == Op::element_count;
  }

  // Gives each term an empty value for each of the widths under which it is used.
  void mark_widths() {
    values_.resize(graph_.terms.size());
    for (const int result : graph_.results) values_[result].try_emplace(widths_);
    for (auto index = std::ssize(values_) - 1; index >= 0; --index) {
      const Term& term = graph_.terms[index];
      for (const auto& [widths, value] : values_[index]) {
        for (int at = 0; at < term.arity(); ++at)
          values_[term.arguments[at]].try_emplace(argument_widths(term, at, widths));
      }
    }
  }

  Value type(const Term& term, const Widths& widths) {
    std::vector<Value> arguments(term.arity());
    for (int at = 0; at < term.arity(); ++at)
      arguments[at] = values_[term.arguments[at]].at(argument_widths(term, at, widths));
    return typer_.type(term, arguments,
                       follows_axes(term) ? argument_widths(term, 0, widths) : widths);
  }

  // `values` are the logits, or y and dy. Returns the call's results.
  std::vector<int> add_softmax_call(const std::vector<int>& values, Formula& formula) {
    ProgramBuilder& builder = typer_.builder();
    const auto& [kind, form] = call_.softmax;
    const uint64_t axes = formula.axes.size();
    formula.axes.push_back({WrittenAxes::Kind::of_call_broadcast});
    if (kind == SoftmaxCall::Kind::gradient)
      return {add_softmax_gradient(builder, values[0], values[1], form, axes)};
    std::vector<int> results{add_softmax(builder, values[0], form, axes)};
    if (kind == SoftmaxCall::Kind::softmax_and_log_sum_exp)
      results.push_back(
          builder.collect(Op::reduce, ReduceOp::logsumexp, widths_.real, values[0], axes));
    return results;
  }

  const Graph& graph_;
  const CallTypes& call_;
  ValueTyper typer_{graph_, call_};
  Widths widths_;  // the call's
  std::vector<Value> trial_values_;
  std::vector<std::map<Widths, Value>> values_;  // of each term
};

}  // namespace

void assign_types(const Graph& graph, const CallTypes& call, Formula& formula) {
  const DefaultFloatMode float_mode;
  GraphTyper(graph, call).finish(formula);
}

void check_kinds(const Graph& graph) {
  // Bools pass every rule that any dtype passes.
  const CallTypes all_bools;
  ValueTyper typer(graph, all_bools, true);
  try_types(graph, typer);
}

}  // namespace tadwise
