#include <algorithm>

#include "core/counts.h"
#include "core/error.h"
#include "core/simplify.h"
#include "ops/call.h"

namespace tadwise {
namespace {

// Splits the layout's last axis in two. The input stands still along the one or the other.
void split_last_axis(Layout& layout, int64_t inner_extent, bool input_follows_outer) {
  const int outer = layout.rank - 1;
  if (layout.extent[outer] == 1) {
    --layout.rank;
    return;
  }
  if (layout.extent[outer] == inner_extent || inner_extent == 1) {
    if (input_follows_outer != (inner_extent == 1)) layout.stride[outer][0] = 0;
    return;
  }
  if (layout.rank >= kMaxAxes - 1) fail(TADWISE_UNSUPPORTED, "too many axes are repeated");
  const int inner = layout.rank++;
  layout.extent[inner] = inner_extent;
  layout.extent[outer] /= inner_extent;
  std::copy_n(layout.stride[outer], 2, layout.stride[inner]);
  layout.stride[outer][1] *= inner_extent;
  layout.stride[input_follows_outer ? inner : outer][0] = 0;
}

void simplify_map(Problem& problem) {
  problem.layout.kept_rank = problem.layout.rank;
  simplify(problem, 1);
}

// A graph checks the counts at each launch, since they may change, or be written by its other
// calls.
bool is_recording_on_cpu(Stream& stream) {
  return stream.device().type() == TADWISE_CPU && stream.is_capturing();
}

Counts check_counts(Stream& stream, const View& view, int64_t length, int64_t total) {
  check_integer(view);
  if (view.shape.rank > 1 || (view.count != 1 && view.count != length)) {
    refuse("counts shape ", view.shape, " must hold one count, or one for each of x's ", length,
           " indices along the axis");
  }
  const bool on_cpu = stream.device().type() == TADWISE_CPU;
  const Counts counts{{view.data, view.dtype, view.shape.rank == 0 ? 0 : view.stride[0], length,
                       on_cpu || view.device_type == TADWISE_CPU},
                      total};
  if (counts.on_host && !is_recording_on_cpu(stream)) {
    // One count is refused if it is negative, even where it applies to nothing.
    if (view.count == 1 && !is_unsigned(view.dtype) && count_at(counts, 0) < 0) {
      refuse("counts[0] is negative: ", count_at(counts, 0));
    }
    check_host_counts(counts);
    if (!on_cpu && view.count > 1 && stream.is_capturing()) {
      fail(TADWISE_UNSUPPORTED, "a graph cannot capture counts in CPU memory, but for one count");
    }
  }
  return counts;
}

void run_ragged(Call& call, const Shape& shape, int axis, const Counts& counts) {
  RepeatProblem problem;
  call.state(problem, shape);
  // Sorted by the output's strides, the axes that are outside the repeated one come first.
  const View& out = call.outputs().front();
  const auto add_axes = [&](bool outside) {
    const int first = problem.layout.rank;
    for (int other = 0; other < shape.rank; ++other) {
      if (other != axis && (std::abs(out.stride[other]) > std::abs(out.stride[axis])) == outside) {
        call.add_axis(problem, shape, other);
      }
    }
    return simplify_axes(problem, first, problem.layout.rank, 1);
  };
  problem.axis = add_axes(true);
  call.add_axis(problem, shape, axis);
  add_axes(false);
  problem.layout.kept_rank = problem.layout.rank;
  problem.counts = counts;
  is_recording_on_cpu(call.stream()) ? call.run({&counts, &problem}) : call.run({&problem});
}

}  // namespace

void repeat_tads(Call& call, const tadwise_tensor* x, int32_t given_axis,
                 const tadwise_tensor* counts_tensor, const tadwise_tensor* out) {
  const View& source = call.add_input(x, "x");
  const View* counts_view = counts_tensor == nullptr
                                ? nullptr
                                : &call.add_input(counts_tensor, "counts", -1, HostMemory::always);
  const View& target = call.add_output(out, "out");
  const Shape& shape = target.shape;
  const int axis = normalize_axis(given_axis, source.shape.rank);
  Shape expected;
  expected.assign(source.shape);
  if (shape.rank == expected.rank) expected.extent[axis] = shape.extent[axis];
  if (shape != expected) {
    refuse("out shape ", shape, " must be x shape ", source.shape, " but for axis ", axis);
  }

  const int64_t length = source.shape.extent[axis];
  const int64_t total = shape.extent[axis];
  const bool is_uniform = counts_view == nullptr || counts_view->count == 1 || length == 0;
  Counts counts{};
  if (counts_view != nullptr) counts = check_counts(call.stream(), *counts_view, length, total);
  if (is_uniform && (length == 0 ? total != 0 : total % length != 0)) {
    refuse("out extent ", total, " along axis ", axis, " is not a multiple of x extent ", length);
  }
  call.type_as_copy();
  call.resolve_overlap(is_uniform && total == length ? 1 : 0);
  if (counts_view != nullptr && !is_uniform) {
    // It may have been copied aside.
    counts.data = counts_view->data;
    counts.stride = counts_view->stride[0];
    if (target.count > 0) return run_ragged(call, shape, axis, counts);
  }
  // No kernel of the repeat itself will read these counts, so one is launched to check them.
  const bool has_unchecked_counts = counts_view != nullptr && length > 0 &&
                                    (!counts.on_host || is_recording_on_cpu(call.stream()));
  if (target.count == 0) {
    if (has_unchecked_counts) call.run({&counts});
    return;
  }

  Problem problem;
  call.state(problem, shape);
  for (int next = 0; next < shape.rank; ++next) {
    call.add_axis(problem, shape, next);
    if (next == axis) split_last_axis(problem.layout, total / length, true);
  }
  simplify_map(problem);
  has_unchecked_counts ? call.run({&counts, &problem}) : call.run({&problem});
}

void tile(Call& call, const tadwise_tensor* x, const tadwise_tensor* out) {
  const View& source = call.add_input(x, "x");
  const View& target = call.add_output(out, "out");
  const Shape& shape = target.shape;
  const int added_axes = shape.rank - source.shape.rank;
  const auto period = [&](int axis) {
    return axis < added_axes ? 1 : source.shape.extent[axis - added_axes];
  };
  bool fits = added_axes >= 0;
  for (int axis = 0; fits && axis < shape.rank; ++axis) {
    fits = period(axis) == 0 ? shape.extent[axis] == 0 : shape.extent[axis] % period(axis) == 0;
  }
  if (!fits) refuse("out shape ", shape, " is not a multiple of x shape ", source.shape);
  if (target.count == 0) return;
  call.type_as_copy();
  call.resolve_overlap(1);

  Problem problem;
  call.state(problem, shape);
  for (int axis = 0; axis < shape.rank; ++axis) {
    call.add_axis(problem, shape, axis);
    split_last_axis(problem.layout, period(axis), false);
  }
  simplify_map(problem);
  call.run({&problem});
}

}  // namespace tadwise
