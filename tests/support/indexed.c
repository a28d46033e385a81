#include "support/indexed.h"

void expect_out_of_range(tadwise_status of_call, const char* index, const char* extent) {
  if (device_type == TADWISE_CUDA) OK(of_call);
  INVALID(device_type == TADWISE_CPU ? of_call : tadwise_stream_synchronize(stream, &error), index);
  if (strstr(error.message, extent) == NULL)
    fail_with("no extent %s in: %s", extent, error.message);
  OK(tadwise_stream_synchronize(stream, &error));
}

const uint64_t* bits_of(const Array* array) {
  uint64_t* bits = allocated(array->count, sizeof *bits);
  for (int64_t index = 0; index < array->count; ++index) bits[index] = bits_at(array, index);
  return bits;
}

/* The product of the extents after `axis`. */
static int64_t count_after(Shape shape, int axis) {
  int64_t count = 1;
  for (int later = axis + 1; later < shape.rank; ++later) count *= shape.extent[later];
  return count;
}

/* The values that have reached one element so far. */
typedef struct Bin {
  Number value; /* their sum, the extreme or the last */
  Number magnitudes;
  uint64_t wrapped_sum;
  bool is_named;
} Bin;

static Number extreme_of_two(tadwise_reduce_op op, Number a, Number b) {
  return op == TADWISE_MAX ? higher_or_nan(a, b) : -higher_or_nan(-a, -b);
}

static void add_to_bin(Bin* bin, Number value, tadwise_dtype type, tadwise_reduce_op op) {
  if (op == TADWISE_SUM) {
    bin->value += value;
    bin->magnitudes += fabsl(value);
    if (!is_float(type)) bin->wrapped_sum += encode(TADWISE_U64, value);
  } else {
    bin->value =
        op == TADWISE_SET || !bin->is_named ? value : extreme_of_two(op, bin->value, value);
  }
  bin->is_named = true;
}

static void expect_bin(const Bin* bin, tadwise_dtype type, tadwise_reduce_op op, uint64_t old_bits,
                       const Array* out, int64_t index) {
  const Number old = decode(out->dtype, old_bits);
  if (!bin->is_named) {
    if (bits_at(out, index) != old_bits)
      fail_with("element %lld of %s changed, but no index names it", (long long)index,
                text_of(out));
  } else if (op != TADWISE_SUM) {
    const Number value = converted(out->dtype, type, bin->value);
    expect_same(out, index, op == TADWISE_SET ? value : extreme_of_two(op, old, value));
  } else if (!is_float(type) && !is_float(out->dtype)) {
    const uint64_t sum = bin->wrapped_sum + encode(TADWISE_U64, old);
    expect_same(out, index, from_integer(out->dtype, sum));
  } else {
    const Number wanted = old + bin->value;
    const Number bound = type == TADWISE_F64 || out->dtype == TADWISE_F64 ? 1e-13L : 4e-6L;
    expect_near(out, index, wanted,
                bound * (bin->magnitudes + fabsl(old)) + ulp_of(out->dtype, wanted) / 2);
  }
}

void expect_scatter(const Number* values, tadwise_dtype type, Shape shape, const Array* index,
                    int axis, tadwise_reduce_op op, const uint64_t* old, Array* out) {
  fetch(out);
  const int64_t length = shape.extent[axis];
  const int64_t extent = out->shape.extent[axis];
  const int64_t inner = count_after(shape, axis);
  Bin* bins = allocated(out->count, sizeof *bins);
  for (int64_t at = 0; at < count_of(shape); ++at) {
    const Number place = get_broadcast(index, shape, at);
    if (place < 0 || place >= extent) continue;
    const int64_t target = (at / inner / length * extent + (int64_t)place) * inner + at % inner;
    add_to_bin(&bins[target], values[at], type, op);
  }
  for (int64_t at = 0; at < out->count; ++at) expect_bin(&bins[at], type, op, old[at], out, at);
}

static Number result_of_nothing(tadwise_reduce_op op, tadwise_dtype dtype) {
  switch (op) {
    case TADWISE_PROD: return 1;
    case TADWISE_MAX: return dtype == TADWISE_BOOL ? 0 : from_float(dtype, -INFINITY);
    case TADWISE_LOGSUMEXP: return from_float(dtype, -INFINITY);
    case TADWISE_MIN:
    case TADWISE_AMIN: return from_float(dtype, INFINITY);
    case TADWISE_MEAN:
    case TADWISE_VARIANCE: return from_float(dtype, NAN);
    case TADWISE_ARGMAX:
    case TADWISE_ARGMIN: return -1;
    default: return 0;
  }
}

void expect_segments(const Number* values, tadwise_dtype type, Shape shape, int axis,
                     const Array* offsets, tadwise_reduce_op op, Array* out) {
  fetch(out);
  const int64_t length = shape.extent[axis];
  const int64_t segments = offsets->count - 1;
  const int64_t inner = count_after(shape, axis);
  Number* row = new_numbers(length);
  for (int64_t index = 0; index < out->count; ++index) {
    const int64_t segment = index / inner % segments;
    const int64_t start = (int64_t)get(offsets, segment);
    const int64_t count = (int64_t)get(offsets, segment + 1) - start;
    const int64_t first = (index / inner / segments * length + start) * inner + index % inner;
    for (int64_t at = 0; at < count; ++at) row[at] = values[first + at * inner];
    if (count == 0) {
      expect_same(out, index, result_of_nothing(op, out->dtype));
    } else {
      expect_reduced_row(row, count, start, type, op, out, index);
    }
  }
}
