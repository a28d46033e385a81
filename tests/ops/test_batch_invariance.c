/* With "batch_invariant" at "1", a row's results have the same bits in any batch. */
#include "support/apply.h"

typedef enum Route { APPLY, SOFTMAX_BIAS, SOFTMAX_GRAD, SUM_SAME, REDUCE_EXPR } Route;

/* Operands of rank 2 have a row for each of the batch's. Outputs are f32 or f64, since a narrower
 * dtype would round most differences away. */
static const struct Operation {
  Route route;
  const char *inputs, *body, *outputs;
} kOperations[] = {
    {SOFTMAX_BIAS, "x=T[N,D] b=T[D]", "", "y=f32[N,D]"},
    {SOFTMAX_GRAD, "y=f32[N,D] dy=f32[N,D]", "", "dx=f32[N,D]"},
    {SUM_SAME, "x=f32[N,D]", "", "s=f32[N,1]"},
    {REDUCE_EXPR, "x=T[N,D] w=T[D]", "x * w", "m=f32[N,1] v=f32[N,1] l=f32[N,1]"},
    {APPLY, "x=T[N,D] w=T[D]", "y = x * rsqrt(mean(x * x) + 1e-6) * w", "y=f32[N,D]"},
    {APPLY, "x=T[N,D]", "m = mean(x); v = var(x); y = tanh(x - m) * rsqrt(v + 1e-5)",
     "y=f32[N,D] m=f32[N,1] v=f32[N,1]"},
    {APPLY, "z=T[N,D] t=i64[N,1]<D", "p = softmax(z * 3); loss = logsumexp(z) - gather(z, t)",
     "p=f32[N,D] loss=f32[N,1]"},
    {APPLY, "x=T[N,D]", "n = norm(x); p = prod(1 + x / 512)", "n=f32[N,1] p=f32[N,1]"},
    {APPLY, "x=T[N,D]", "y = cumsum(x * 0.3)", "y=f32[N,D]"},
    {APPLY, "x=f64[N,D]", "y = cumsum(x - mean(x))", "y=f64[N,D]"},
    /* The sum across rows is left out of the promise, but the rows beside it are not. */
    {APPLY, "x=T[N,D] dy=T[N,D]", "dx = dy - x * mean(dy * x * 0.3); dw = sum(dy * x, axis=0)",
     "dx=f32[N,D] dw=f32[D]"}};

static tadwise_status run_route(Route route, Call* call) {
  static const tadwise_reduce_op kOps[] = {TADWISE_MEAN, TADWISE_VARIANCE, TADWISE_LOGSUMEXP};
  const tadwise_tensor* in = tensors_of(&call->in);
  const tadwise_tensor* out = tensors_of(&call->out);
  switch (route) {
    case APPLY: return run_apply(call);
    case SOFTMAX_BIAS: return tadwise_softmax_bias(stream, in, in + 1, -1, 0, out, &error);
    case SOFTMAX_GRAD: return tadwise_softmax_grad(stream, in, in + 1, -1, 0, out, &error);
    case SUM_SAME: return tadwise_reduce_same(stream, TADWISE_SUM, in, call->axes, 1, out, &error);
    default:
      return tadwise_reduce_expr(stream, compile(call->in.names, NULL, call->body), in, 2,
                                 call->axes, 1, kOps, out, 3, &error);
  }
}

static Call* call_for(const struct Operation* operation, Sizes sizes) {
  return sized_call(sizes, operation->inputs, operation->body, operation->outputs);
}

static int64_t start_of_row(const Array* array, int64_t row) {
  return array->shape.rank == 2 ? row * array->shape.extent[1] : 0;
}

/* Runs some of the batch's rows by themselves, and compares their results with the batch's. */
static void check_part(const struct Operation* operation, const Call* batch, Sizes sizes,
                       int64_t first) {
  Call* part = call_for(operation, sizes);
  for (int at = 0; at < part->in.count; ++at) {
    const Array* all = batch->in.arrays[at];
    for (int64_t index = 0; index < part->in.arrays[at]->count; ++index)
      set_bits(part->in.arrays[at], index, bits_at(all, start_of_row(all, first) + index));
  }
  OK(run_route(operation->route, part));
  for (int at = 0; at < part->out.count; ++at) {
    const Array* all = batch->out.arrays[at];
    const Array* own = fetch(part->out.arrays[at]);
    describe("route %d, %s, %s from row %lld of %s", operation->route, operation->body,
             text_of(part->in.arrays[0]), (long long)first, text_of(batch->in.arrays[0]));
    for (int64_t index = 0; all->shape.rank == 2 && index < own->count; ++index)
      expect_same(own, index, get(all, start_of_row(all, first) + index));
  }
}

TEST(rows_alone_and_in_batches_at_any_alignment) {
  static const int64_t kLengths[][4] = {{3, 8, 13, 32},
                                        {64, 100, 257, 512},
                                        {1000, 1024, 2049, 4096},
                                        {8192, 12289, 32768, 50257},
                                        {1, 2, 5, 17},
                                        {131072, 70001, 140003, 262144}};
  OK(tadwise_handle_set(handle, "batch_invariant", "1", &error));
  FOR_COSTLY_CASES(number, COUNT_OF(kOperations) * COUNT_OF(kLengths)) {
    const struct Operation* operation = &kOperations[number % COUNT_OF(kOperations)];
    const int64_t length = PICK(kLengths[number / COUNT_OF(kOperations)]);
    const tadwise_dtype dtype = random_below(2) == 0 ? TADWISE_F32 : TADWISE_BF16;
    const int64_t rows = 3 + (length < 8 ? 20000 : 200000) / length;
    Call* batch = call_for(operation, (Sizes){dtype, rows, length, DENSE});
    OK(run_route(operation->route, batch));
    for (int at = 0; at < batch->out.count; ++at) fetch(batch->out.arrays[at]);

    const int64_t some = 1 + random_extent(rows < 100 ? rows - 2 : 98);
    check_part(operation, batch, (Sizes){dtype, 1, length, DENSE}, random_below(rows));
    check_part(operation, batch, (Sizes){dtype, some, length, SHIFTED | PADDED}, rows - some);
  }
}

/* A back end may compute a repeated row only once, but must then still add it up in the same order.
 */
TEST(a_row_alone_and_repeated_by_a_stride_of_0) {
  static const int64_t kLengths[] = {13, 128, 300, 4096};
  OK(tadwise_handle_set(handle, "batch_invariant", "1", &error));
  FOR_CASES(number, COUNT_OF(kOperations) * COUNT_OF(kLengths)) {
    const struct Operation* operation = &kOperations[number % COUNT_OF(kOperations)];
    const int64_t length = kLengths[number / COUNT_OF(kOperations)];
    Call* batch = call_for(operation, (Sizes){TADWISE_F32, 33, length, DENSE});
    for (int at = 0; at < batch->in.count; ++at) {
      if (batch->in.arrays[at]->shape.rank == 2) batch->in.arrays[at]->strides[0] = 0;
    }
    OK(run_route(operation->route, batch));
    for (int at = 0; at < batch->out.count; ++at) fetch(batch->out.arrays[at]);
    check_part(operation, batch, (Sizes){TADWISE_F32, 1, length, DENSE}, 0);
    check_part(operation, batch, (Sizes){TADWISE_F32, 33, length, DENSE}, 0);
  }
}

TEST(the_results_keep_their_bounds) {
  OK(tadwise_handle_set(handle, "batch_invariant", "1", &error));
  FOR_COSTLY_CASES(number, COUNT_OF(kOperations) * 2) {
    const struct Operation* operation = &kOperations[number % COUNT_OF(kOperations)];
    const int64_t length = number < COUNT_OF(kOperations) ? 257 : 12289;
    if (operation->route == APPLY)
      expect_formula(call_for(operation, (Sizes){TADWISE_F32, 3, length, SHIFTED}));
  }
}

TEST(the_key_takes_0_or_1) {
  assert_int_equal(setting("batch_invariant"), 0);
  OK(tadwise_handle_set(handle, "batch_invariant", "1", &error));
  INVALID(tadwise_handle_set(handle, "batch_invariant", "yes", &error), "batch_invariant");
  assert_int_equal(setting("batch_invariant"), 1);
  INVALID(tadwise_handle_set(handle, "launches", "0", &error), "read-only");
}

RUN_ON_EVERY_TARGET(ENTRY(rows_alone_and_in_batches_at_any_alignment),
                    ENTRY(a_row_alone_and_repeated_by_a_stride_of_0),
                    ENTRY(the_results_keep_their_bounds), ENTRY(the_key_takes_0_or_1))
