#pragma once

#include <memory>
#include <string_view>

#include "core/memo.h"
#include "ir/schedule.h"
#include "lang/typing.h"

namespace tadwise {

// A formula, and the schedules that calls have made of it.
struct TypedExpression {
  using Schedules = Memo<CallDomains, Schedule, 1024>;

  Formula formula;
  Schedules schedules;

  // When the table of schedules is full, a new one lives in `overflow` instead.
  const Schedule& schedule_for(const CallDomains& call,
                               std::unique_ptr<Schedules::Entry>& overflow) const {
    return schedules.get(call, overflow,
                         [&](Schedule& made) { make_schedule(formula, call, made); });
  }
};

// A parsed expression, and the formulas that calls have typed from it. It takes no lock.
class Expression {
 public:
  using Typings = Memo<CallTypes, TypedExpression, 512>;

  Expression(std::string_view inputs, std::string_view outputs, std::string_view body)
      : graph_(parse(inputs, outputs, body)) {
    check_kinds(graph_);
  }

  [[nodiscard]] int input_count() const { return static_cast<int>(graph_.input_names.size()); }
  [[nodiscard]] int output_count() const { return static_cast<int>(graph_.results.size()); }
  // The name of the first reduction or scan in its text, or "".
  [[nodiscard]] std::string_view first_reduction() const { return graph_.first_reduction; }

  // When the table of formulas is full, a new one lives in `overflow` instead.
  const TypedExpression& typed_for(const CallTypes& call,
                                   std::unique_ptr<Typings::Entry>& overflow) const {
    return typings_.get(call, overflow,
                        [&](TypedExpression& made) { assign_types(graph_, call, made.formula); });
  }

 private:
  Graph graph_;
  Typings typings_;
};

}  // namespace tadwise
