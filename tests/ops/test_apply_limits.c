/* Every expression within the stated limits is legal, whatever its mix of axes. These are too deep
 * for the reference interpreter's recursion, so each has integer results that a loop works out.
 * A GPU gets fewer statements, since it compiles a kernel for every few of them. */
#include "support/apply.h"
#include "support/reference.h"

enum { kRows = 3, kColumns = 5, kCount = kRows * kColumns };

/* A body of `count` statements, whose format takes the statement's number. */
static const char* body_of(const char* first, const char* statement, int count) {
  char* text = (char*)new_numbers(4096);
  char* end = stpcpy(text, first);
  for (int number = 0; number < count; ++number) end += sprintf(end, statement, number);
  return text;
}

/* Runs a body from x to y. It returns y, and also gives x's elements. */
static Array* run_body(const char* body, int64_t x[kCount]) {
  Call* call = call_of("x=i32[3,5]<5", body, "y=i64[3,5]");
  for (int at = 0; at < kCount; ++at) x[at] = (int64_t)get(call->in.arrays[0], at);
  return applied(call)->out.arrays[0];
}

static int64_t sum_along(const int64_t* values, int at, int axis, bool is_prefix) {
  const int step = axis == 0 ? kColumns : 1;
  const int first = axis == 0 ? at % kColumns : at - at % kColumns;
  const int last = is_prefix ? at : first + step * ((axis == 0 ? kRows : kColumns) - 1);
  int64_t sum = 0;
  for (int other = first; other <= last; other += step) sum += values[other];
  return sum;
}

TEST(hundreds_of_reductions_side_by_side) {
  const int count = by_device(600, 60);
  int64_t x[kCount];
  const Array* y = run_body(body_of("y = x;", "y += sum(x ^ %d);", count), x);
  for (int at = 0; at < kCount; ++at) {
    int64_t wanted = x[at];
    for (int term = 0; term < count * kColumns; ++term)
      wanted += x[at - at % kColumns + term % kColumns] ^ term / kColumns;
    expect_same(y, at, wanted);
  }
}

/* Each stage needs the one before. Where the axes alternate, each is a launch that computes y again
 * from x, and on a GPU a kernel of its own, so those chains are shorter. */
TEST(long_chains_of_stages) {
  static const struct {
    const char* statements;
    int axes[2];
    bool is_scan;
  } kChains[] = {
      {"y = (y + sum(y)) %% 1009; y = (y + sum(y)) %% 1009;", {1, 1}, false},
      {"y = (y + sum(y, axis=0)) %% 1009; y = (y + sum(y)) %% 1009;", {0, 1}, false},
      {"y = (y + cumsum(y)) %% 1009; y = (y + cumsum(y, axis=0)) %% 1009;", {1, 0}, true}};
  FOR_CASES(number, COUNT_OF(kChains)) {
    const int pairs = by_device(number == 0 ? 300 : 60, 8);
    int64_t values[kCount];
    const Array* y = run_body(body_of("y = x;", kChains[number].statements, pairs), values);
    for (int stage = 0; stage < 2 * pairs; ++stage) {
      int64_t sums[kCount];
      for (int at = 0; at < kCount; ++at)
        sums[at] = sum_along(values, at, kChains[number].axes[stage % 2], kChains[number].is_scan);
      for (int at = 0; at < kCount; ++at) values[at] = (values[at] + sums[at]) % 1009;
    }
    for (int at = 0; at < kCount; ++at) expect_same(y, at, values[at]);
  }
}

TEST(hundreds_of_gathers_in_a_chain) {
  const int count = by_device(400, 70);
  int64_t x[kCount];
  const Array* y = run_body(body_of("y = index(1);", "y = gather(x, (y + %d) %% 5);", count), x);
  for (int at = 0; at < kCount; ++at) {
    int64_t wanted = at % kColumns;
    for (int step = 0; step < count; ++step) wanted = x[at - at % kColumns + (wanted + step) % 5];
    expect_same(y, at, wanted);
  }
}

TEST(the_other_calls_take_64_operands_and_gathers) {
  Call* call =
      call_of("x=i32[3,5]<5", body_of("y = x;", "y = gather(x, (y + %d) %% 5);", 63), "y=i64[3,5]");
  const tadwise_reduce_op op = TADWISE_SUM;
  REFUSED(tadwise_reduce_expr(stream, expr_of(call), tensors_of(&call->in), 1, NULL, 0, &op,
                              tensors_of(&call->out), 1, &error),
          TADWISE_UNSUPPORTED, "64");
  expect_untouched(call->out.arrays[0]);
}

TEST(thirty_two_operands) {
  char* body = (char*)new_numbers(256);
  Call* call = new_call(body);
  for (int at = 0; at < 16; ++at) {
    char name[16];
    sprintf(name, "x%d", at);
    add_operand(&call->in, name,
                randomized(input(kCommonFloats[at % 3], SHAPE(9, 300), DENSE), -2, 2));
    name[0] = 'y';
    add_operand(&call->out, name, output(TADWISE_F32, SHAPE(at % 4 == 0 ? 1 : 9, 300), DENSE));
    sprintf(body + strlen(body),
            at % 4 == 0 ? "y%d = sum(x%d * x%d, axis=0);" : "y%d = x%d - mean(x%d);", at, at,
            15 - at);
  }
  expect_formula(call);
}

/* The 32 axes have extent 1, but for four. */
TEST(thirty_two_axes) {
  Shape shape = {kMostAxes, {0}};
  for (int axis = 0; axis < kMostAxes; ++axis) shape.extent[axis] = axis % 10 == 1 ? 2 : 1;
  Call* call = new_call("y = cumsum(sum(x, axis=(1, 5, 21)))");
  add_operand(&call->in, "x", filled(input(TADWISE_F32, shape, PERMUTED), 1));
  add_operand(&call->out, "y", output(TADWISE_F32, SHAPE(2, 2), DENSE));
  EXPECT(applied(call)->out.arrays[0], 4, 8, 4, 8);
}

RUN_ON_EVERY_TARGET(ENTRY(hundreds_of_reductions_side_by_side), ENTRY(long_chains_of_stages),
                    ENTRY(hundreds_of_gathers_in_a_chain),
                    ENTRY(the_other_calls_take_64_operands_and_gathers), ENTRY(thirty_two_operands),
                    ENTRY(thirty_two_axes))
