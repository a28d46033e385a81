#include "memory_order.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace binding {
namespace {

// How far the input moves along an axis of a call of that rank; or 0 if it is broadcast there.
int64_t step_along(const tadwise_tensor& input, int axis, int rank) {
  const int own = axis - (rank - input.ndim);
  if (own < 0 || input.shape[own] <= 1) return 0;
  // Only the order of the steps matters, so these stand in for row-major strides.
  return input.strides == nullptr ? input.ndim - own : std::abs(input.strides[own]);
}

enum class Vote : uint8_t { none, swap, stay };

// Whether the axis that is now the inner one should change places with the outer one.
Vote vote(std::span<const tadwise_tensor> inputs, int outer, int inner, int rank) {
  Vote result = Vote::none;
  for (const tadwise_tensor& input : inputs) {
    const int64_t outer_step = step_along(input, outer, rank);
    const int64_t inner_step = step_along(input, inner, rank);
    if (outer_step == 0 || inner_step == 0) continue;
    if (inner_step <= outer_step) return Vote::stay;
    result = Vote::swap;
  }
  return result;
}

}  // namespace

// This is an insertion sort, from the innermost axis out. An axis moves inwards past those that no
// input compares it with, but only if it then passes one that the inputs do put outside it.
bool find_strides_like(std::span<const tadwise_tensor> inputs, const Shape& shape,
                       int64_t* strides) {
  const int rank = shape.rank;
  if (std::ranges::any_of(inputs, [&](const tadwise_tensor& input) { return input.ndim > rank; }))
    return false;
  int order[kMaxRank];
  std::iota(order, order + rank, 0);
  for (int from = rank - 2; from >= 0; --from) {
    int to = from;
    for (int place = from + 1; place < rank; ++place) {
      const Vote result = vote(inputs, order[from], order[place], rank);
      if (result == Vote::stay) break;
      if (result == Vote::swap) to = place;
    }
    std::rotate(order + from, order + from + 1, order + to + 1);
  }
  if (std::is_sorted(order, order + rank)) return false;

  int64_t count = 1;
  for (int place = rank - 1; place >= 0; --place) {
    strides[order[place]] = count;
    count = checked_product(count, std::max<int64_t>(shape.extent[order[place]], 1));
  }
  return true;
}

}  // namespace binding
