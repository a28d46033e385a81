#include "support/array.h"

enum { kGuardBytes = 256, kPoison = 0xA5 };

int64_t count_of(Shape shape) {
  int64_t count = 1;
  for (int axis = 0; axis < shape.rank; ++axis) count *= shape.extent[axis];
  return count;
}

int random_arrangement(void) {
  static const int kCommon[] = {DENSE, DENSE, DENSE, SHIFTED, PADDED, PERMUTED, REVERSED};
  return random_below(4) == 0 ? (int)random_below(32) : PICK(kCommon);
}

static void release_array(void* object) {
  Array* array = object;
  tadwise_free(stream, array->device, NULL);
  free(array->host);
  free(array);
}

/* Sets the strides, and returns how many elements they span. */
static int64_t arrange(Array* array, int arrangement, int64_t* first) {
  const int rank = array->shape.rank;
  int order[kMostAxes];
  for (int place = 0; place < rank; ++place) {
    const int other = arrangement & PERMUTED ? (int)random_below(place + 1) : place;
    order[place] = other == place ? 0 : order[other];
    order[other] = arrangement & REVERSED ? place : rank - 1 - place;
  }
  int64_t stride = arrangement & STEPPED ? 2 + random_below(2) : 1;
  int64_t span = 1;
  for (int place = 0; place < rank; ++place) {
    const int64_t extent = array->shape.extent[order[place]];
    const bool flips = arrangement & FLIPPED && random_below(2) == 0;
    array->strides[order[place]] = flips ? -stride : stride;
    span += stride * (extent - 1);
    if (flips) *first += stride * (extent - 1);
    stride *= extent + (arrangement & PADDED && place < 2 ? 1 + random_below(8) : 0);
  }
  return span;
}

static Array* make(tadwise_dtype dtype, Shape shape, int arrangement, size_t guard_bytes) {
  Array* array = calloc(1, sizeof *array);
  *array = (Array){.dtype = dtype, .shape = shape, .count = count_of(shape)};
  array->is_on_host = device_type == TADWISE_CPU || arrangement & ON_HOST;
  const int64_t shift = arrangement & SHIFTED ? 1 + random_below(15) : 0;
  int64_t first = shift;
  const int64_t span = arrange(array, arrangement, &first);
  array->start = guard_bytes + (array->count == 0 ? 0 : first * size_of(dtype));
  array->bytes = 2 * guard_bytes + (array->count == 0 ? 8 : (shift + span) * size_of(dtype));
  if (posix_memalign((void**)&array->host, 256, array->bytes) != 0) fail_with("out of memory");
  memset(array->host, guard_bytes > 0 ? kPoison : 0xFF, array->bytes);
  release_later(release_array, array);
  return array;
}

Array* input(tadwise_dtype dtype, Shape shape, int arrangement) {
  return make(dtype, shape, arrangement, 0);
}
Array* output(tadwise_dtype dtype, Shape shape, int arrangement) {
  return make(dtype, shape, arrangement, kGuardBytes);
}

Array* filled(Array* array, Number value) {
  const uint64_t bits = encode(array->dtype, from_float(array->dtype, value));
  for (int64_t index = 0; index < array->count; ++index) set_bits(array, index, bits);
  return array;
}

Array* randomized(Array* array, double low, double high) {
  for (int64_t index = 0; index < array->count; ++index)
    set(array, index, random_between(low, high));
  return array;
}

Array* scrambled(Array* array) {
  for (int64_t index = 0; index < array->count; ++index) {
    set_bits(array, index, array->dtype == TADWISE_BOOL ? random_bits() & 1 : random_bits());
  }
  return array;
}

Array* array_of(tadwise_dtype dtype, int count, const Number* values) {
  Array* array = input(dtype, SHAPE(count), DENSE);
  for (int index = 0; index < count; ++index) set(array, index, values[index]);
  return array;
}

Array* host_scalar(tadwise_dtype dtype, Number value) {
  return filled(input(dtype, SCALAR_SHAPE, ON_HOST), value);
}

static size_t byte_of(const Array* array, int64_t index) {
  int64_t offset = 0;
  for (int axis = array->shape.rank - 1; axis > 0; --axis) {
    offset += index % array->shape.extent[axis] * array->strides[axis];
    index /= array->shape.extent[axis];
  }
  return array->start + (offset + index * array->strides[0]) * size_of(array->dtype);
}

uint64_t bits_at(const Array* array, int64_t index) {
  const unsigned char* bytes = array->host + byte_of(array, index);
  uint64_t bits = 0;
  for (int byte = size_of(array->dtype) - 1; byte >= 0; --byte) bits = bits << 8 | bytes[byte];
  return bits;
}

void set_bits(Array* array, int64_t index, uint64_t bits) {
  memcpy(array->host + byte_of(array, index), &bits, size_of(array->dtype));
  array->is_uploaded = false;
}

Number get(const Array* array, int64_t index) {
  return decode(array->dtype, bits_at(array, index));
}

void set(Array* array, int64_t index, Number value) {
  set_bits(array, index, encode(array->dtype, from_float(array->dtype, value)));
}

Number get_broadcast(const Array* array, Shape shape, int64_t index) {
  int64_t own = 0;
  int64_t weight = 1;
  for (int from_end = 1; from_end <= array->shape.rank; ++from_end) {
    const int64_t extent = array->shape.extent[array->shape.rank - from_end];
    if (extent != 1) own += index % extent * weight;
    index /= shape.extent[shape.rank - from_end];
    weight *= extent;
  }
  return get(array, own);
}

static void transfer(Array* array, bool uploads) {
  const int64_t bytes = (int64_t)array->bytes;
  const tadwise_tensor host = {array->host, TADWISE_CPU, 0, 1, TADWISE_U8, &bytes, NULL, 0};
  const tadwise_tensor device = {array->device, TADWISE_CUDA, 0, 1, TADWISE_U8, &bytes, NULL, 0};
  OK(tadwise_copy(stream, uploads ? &host : &device, uploads ? &device : &host, &error));
}

tadwise_tensor tensor(Array* array) {
  if (!array->is_on_host && !array->is_uploaded) {
    if (array->device == NULL)
      OK(tadwise_alloc(stream, TADWISE_CUDA, array->bytes, &array->device, &error));
    transfer(array, true);
    array->is_uploaded = true;
  }
  return (tadwise_tensor){array->is_on_host ? array->host : array->device,
                          array->is_on_host ? TADWISE_CPU : TADWISE_CUDA,
                          0,
                          array->shape.rank,
                          array->dtype,
                          array->shape.extent,
                          array->strides,
                          array->start};
}

Array* download(Array* array) {
  OK(tadwise_stream_synchronize(stream, &error));
  if (array->is_uploaded) transfer(array, false);
  return array;
}

static void expect_poison(const unsigned char* bytes, const Array* array) {
  for (size_t byte = 0; byte < array->bytes; ++byte) {
    if (bytes[byte] != kPoison) {
      fail_with("byte %td of %s was written", (ptrdiff_t)(byte - array->start), text_of(array));
    }
  }
}

Array* fetch(Array* array) {
  unsigned char* outside = memcpy(malloc(array->bytes), download(array)->host, array->bytes);
  release_later(free, outside);
  for (int64_t index = 0; index < array->count; ++index) {
    memset(outside + byte_of(array, index), kPoison, size_of(array->dtype));
  }
  expect_poison(outside, array);
  return array;
}

void expect_untouched(Array* array) { expect_poison(download(array)->host, array); }

void expect_near(const Array* array, int64_t index, Number wanted, Number tolerance) {
  const Number got = get(array, index);
  if (isfinite(wanted) && fabsl(got - wanted) <= tolerance) return;
  const Number held = from_float(array->dtype, wanted);
  if (got == held || (isnan(got) && isnan(held))) return;
  fail_with("element %lld of %s is %.21Lg, not %.21Lg within %.3Lg", (long long)index,
            text_of(array), got, wanted, tolerance);
}

void expect_same(const Array* array, int64_t index, Number wanted) {
  if (is_same(get(array, index), wanted)) return;
  fail_with("element %lld of %s is %.21Lg, not %.21Lg", (long long)index, text_of(array),
            get(array, index), wanted);
}

void expect_values(const Array* array, int count, const Number* wanted) {
  assert_int_equal(array->count, count);
  for (int index = 0; index < count; ++index)
    expect_same(array, index, from_float(array->dtype, wanted[index]));
}

const char* text_of(const Array* array) {
  static char texts[8][1024];
  static int next;
  if (array == NULL) return "none";
  char* text = texts[next++ % COUNT_OF(texts)];
  int length = sprintf(text, "%s[", name_of(array->dtype));
  for (int axis = 0; axis < array->shape.rank; ++axis) {
    length += sprintf(text + length, "%s%lld:%lld", axis == 0 ? "" : ", ",
                      (long long)array->shape.extent[axis], (long long)array->strides[axis]);
  }
  sprintf(text + length, "] at byte %zu", array->start % kGuardBytes);
  return text;
}
