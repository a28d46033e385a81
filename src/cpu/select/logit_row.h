// One row of logits, which the sampler reads several times if it keeps too many of them to rank.
#pragma once

#include "cpu/select/select.h"

namespace tadwise::cpu {

template <class T>
class LogitRow {
 public:
  // A row of up to this many logits is evaluated only once, and then held.
  static constexpr int64_t kMostHeld = 1 << 18;

  LogitRow(const SelectPlan& plan, Evaluator& evaluator, Arena& arena)
      : plan_(plan),
        evaluator_(evaluator),
        step_(plan.evaluator.shape.capacity),
        holds_(should_hold(plan)),
        held_(arena.take<T>(holds_ ? plan.length() : 0)) {}

  // The most elements in a piece.
  [[nodiscard]] int step() const { return step_; }

  // `offsets` are those of the row's first element, and `values` is all of it or null.
  void start(const int64_t* offsets, const T* values) {
    offsets_ = offsets;
    values_ = values;
    if (values != nullptr || !holds_) return;
    for_each_piece([&](const RowPiece& piece) {
      std::copy_n(static_cast<const T*>(piece.values), piece.count, held_ + piece.position);
    });
    values_ = held_;
  }

  template <class Visit>
  void for_each_piece(const Visit& visit) {
    for (int64_t position = 0; position < plan_.length(); position += step_) {
      const auto count = static_cast<int>(std::min<int64_t>(step_, plan_.length() - position));
      visit(RowPiece{values_ != nullptr ? values_ + position : evaluate(position, count), count,
                     position, false});
    }
  }

 private:
  static bool should_hold(const SelectPlan& plan) {
    const auto& [computation, shape, needs, cache] = plan.evaluator;
    return plan.length() <= kMostHeld &&
           !can_view(computation, needs, shape.row_axis, shape.column_axis, plan.length());
  }

  const void* evaluate(int64_t position, int count) {
    const Layout& layout = plan_.layout();
    evaluator_.evaluate(MovedOffsets(layout, offsets_, layout.rank - 1, position).offsets(), 1,
                        count);
    return evaluator_.result(0);
  }

  const SelectPlan& plan_;
  Evaluator& evaluator_;
  int step_;
  bool holds_;
  T* held_;
  const int64_t* offsets_ = nullptr;
  const T* values_ = nullptr;
};

}  // namespace tadwise::cpu
