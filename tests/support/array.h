/* Test tensors: a view of host memory, with a copy on the device under test. Elements are numbered
 * in row-major order. An input's memory ends with its last element, so that sanitizers see a read
 * past it; an output is poisoned, and has guard bytes around it and in its gaps. */
#pragma once

#include "support/harness.h"
#include "support/number.h"

enum { kMostAxes = 32 };

typedef struct Shape {
  int rank;
  int64_t extent[kMostAxes];
} Shape;
#define SHAPE(...) ((Shape){COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define SCALAR_SHAPE ((Shape){0, {0}})

int64_t count_of(Shape shape);

/* How an array lies in memory: any sum of these. */
enum {
  DENSE = 0,
  SHIFTED = 1,   /* starts a few elements past an aligned address */
  PADDED = 2,    /* has gaps after its rows */
  PERMUTED = 4,  /* has its axes in a random order */
  FLIPPED = 8,   /* has some negative strides */
  STEPPED = 16,  /* skips elements along its closest axis */
  REVERSED = 32, /* has its axes in reverse order */
  ON_HOST = 64,  /* is TADWISE_CPU memory, whatever the device */
};
int random_arrangement(void);

typedef struct Array {
  tadwise_dtype dtype;
  Shape shape;
  int64_t strides[kMostAxes];
  int64_t count;
  size_t start; /* of element 0, in bytes */
  size_t bytes;
  unsigned char* host;
  void* device;
  bool is_on_host;
  bool is_uploaded;
} Array;

Array* input(tadwise_dtype dtype, Shape shape, int arrangement);
Array* output(tadwise_dtype dtype, Shape shape, int arrangement);
Array* filled(Array* array, Number value);
Array* randomized(Array* array, double low, double high);
/* Any bits at all, but for a bool only 0 or 1. */
Array* scrambled(Array* array);
Array* array_of(tadwise_dtype dtype, int count, const Number* values);
#define NUMBERS(...) \
  COUNT_OF(((Number[]){__VA_ARGS__})), (Number[]) { __VA_ARGS__ }
#define ARRAY(dtype, ...) array_of(dtype, NUMBERS(__VA_ARGS__))
Array* host_scalar(tadwise_dtype dtype, Number value);

uint64_t bits_at(const Array* array, int64_t index);
void set_bits(Array* array, int64_t index, uint64_t bits);
Number get(const Array* array, int64_t index);
/* Converts, as from a float. */
void set(Array* array, int64_t index, Number value);
/* The element that broadcasts to element `index` of `shape`. */
Number get_broadcast(const Array* array, Shape shape, int64_t index);

/* Its descriptor, once any changes are uploaded. */
tadwise_tensor tensor(Array* array);
#define T(array) ((tadwise_tensor[]){tensor(array)})
#define T_OR_NULL(array) ((array) == NULL ? NULL : T(array))

/* Waits, and brings the device's copy back. */
Array* download(Array* array);
/* Downloads an output, and checks that its guard bytes are intact. */
Array* fetch(Array* array);
void expect_untouched(Array* array);

void expect_near(const Array* array, int64_t index, Number wanted, Number tolerance);
void expect_same(const Array* array, int64_t index, Number wanted);
void expect_values(const Array* array, int count, const Number* wanted);
#define EXPECT(array, ...) expect_values(fetch(array), NUMBERS(__VA_ARGS__))

/* Extents with their strides, as in "f32[2:3, 3:1] at byte 0". The text lasts for a few calls. */
const char* text_of(const Array* array);
