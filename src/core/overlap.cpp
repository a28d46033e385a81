// Two views share a byte if a linear equation in their coordinates has a solution within bounds.
#include "core/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace tadwise {
namespace {

// Asks whether some x, with 0 <= x[i] <= bound[i], makes sum(step[i] * x[i]) the target.
class BoundedSum {
 public:
  void add(int64_t step, int64_t bound) {
    if (step == 0 || bound == 0) return;
    for (Term& term : std::span(terms_, count_)) {
      if (term.step == step) {
        term.bound += bound;
        return;
      }
    }
    terms_[count_++] = {step, bound, 0, 0};
  }

  Overlap reaches(int64_t target) {
    std::sort(terms_, terms_ + count_,
              [](const Term& a, const Term& b) { return a.step < b.step; });
    int64_t reach = 0;
    int64_t divisor = 0;
    for (Term& term : std::span(terms_, count_)) {
      term.reach_below = reach;
      reach += term.step * term.bound;
      term.divisor = divisor = std::gcd(divisor, term.step);
    }
    if (search(count_ - 1, target)) return steps_left_ > 0 ? Overlap::certain : Overlap::unknown;
    return Overlap::none;
  }

 private:
  struct Term {
    int64_t step;
    int64_t bound;
    int64_t reach_below;  // the most that the smaller steps add up to
    int64_t divisor;      // of this step and the smaller ones
  };

  bool search(int index, int64_t target) {
    if (index < 0 || target <= 0) return target == 0;
    if (--steps_left_ <= 0) return true;
    const Term& term = terms_[index];
    if (target % term.divisor != 0) return false;
    const int64_t missing = std::max<int64_t>(target - term.reach_below, 0);
    const int64_t most = std::min(term.bound, target / term.step);
    for (int64_t x = (missing + term.step - 1) / term.step; x <= most; ++x) {
      if (search(index - 1, target - x * term.step)) return true;
    }
    return false;
  }

  Term terms_[2 * kMaxRank + 1];
  int count_ = 0;
  int steps_left_ = 200'000;
};

// True of every slice or transpose of a dense tensor: each stride clears all the smaller ones.
bool strides_nest(const View& view) {
  for (int axis = 0; axis < view.shape.rank; ++axis) {
    if (view.shape.extent[axis] == 1) continue;
    const int64_t stride = std::abs(view.stride[axis]);
    int64_t reach = 0;
    for (int other = 0; other < view.shape.rank; ++other) {
      const int64_t other_stride = std::abs(view.stride[other]);
      if (other != axis && other_stride <= stride) {
        reach += other_stride * (view.shape.extent[other] - 1);
      }
    }
    if (reach >= stride) return false;
  }
  return true;
}

}  // namespace

Overlap self_overlap(const View& view) {
  if (view.count == 0 || strides_nest(view)) return Overlap::none;
  // Two coordinates that meet differ first on some axis: by 1 or more there, and freely after it.
  for (int first = 0; first < view.shape.rank; ++first) {
    if (view.shape.extent[first] == 1) continue;
    BoundedSum sum;
    sum.add(std::abs(view.stride[first]), view.shape.extent[first] - 2);
    int64_t target = -std::abs(view.stride[first]);
    for (int axis = first + 1; axis < view.shape.rank; ++axis) {
      sum.add(std::abs(view.stride[axis]), 2 * (view.shape.extent[axis] - 1));
      target += std::abs(view.stride[axis]) * (view.shape.extent[axis] - 1);
    }
    if (const Overlap found = sum.reaches(target); found != Overlap::none) return found;
  }
  return Overlap::none;
}

Overlap mutual_overlap(const View& a, const View& b) {
  if (a.count == 0 || b.count == 0) return Overlap::none;
  const int64_t distance = reinterpret_cast<intptr_t>(b.data) - reinterpret_cast<intptr_t>(a.data);
  if (distance + b.highest < a.lowest || distance + b.lowest > a.highest) return Overlap::none;

  // A byte counted up from a's first is one counted down from b's last.
  BoundedSum sum;
  for (const View* view : {&a, &b}) {
    for (int axis = 0; axis < view->shape.rank; ++axis) {
      sum.add(std::abs(view->stride[axis]) * size_of(view->dtype), view->shape.extent[axis] - 1);
    }
    sum.add(1, size_of(view->dtype) - 1);
  }
  return sum.reaches(distance + b.highest - a.lowest);
}

bool is_in_place(const View& input, const View& output) {
  if (input.data != output.data || size_of(input.dtype) != size_of(output.dtype) ||
      input.count != output.count) {
    return false;
  }
  const int rank = output.shape.rank;
  for (int axis = 0; axis < rank; ++axis) {
    if (input.broadcast_stride(axis, rank) != output.stride[axis]) return false;
  }
  return true;
}

}  // namespace tadwise
