/* What only a GPU has: graphs, contexts, host-visible memory and the kernel cache. */
#include <pthread.h>

#include "support/driver.h"
#include "support/workload.h"

static void leave_context(void* context) { driver_function("cuCtxPopCurrent_v2")(&context); }

static void enter_context(void) {
  only_on(TADWISE_CUDA);
  /* These captures are too large for the emulator, which runs those of test_graphs. */
  if (getenv("EMULATOR_KERNELS") != NULL) skip();
  void* context = NULL;
  DRIVER(cuDevicePrimaryCtxRetain, &context, 0);
  DRIVER(cuCtxPushCurrent_v2, context);
  release_later(leave_context, NULL);
}

/* In CUDA's strictest mode, where another thread's careless call would break it. */
static void begin_capture(tadwise_stream* queue) {
  DRIVER(cuStreamBeginCapture_v2, tadwise_stream_native(queue), 0);
}

static void destroy_graph(void* runnable) { driver_function("cuGraphExecDestroy")(runnable); }

static void* end_capture(tadwise_stream* queue) {
  void* graph = NULL;
  void* runnable = NULL;
  DRIVER(cuStreamEndCapture, tadwise_stream_native(queue), &graph);
  DRIVER(cuGraphInstantiateWithFlags, &runnable, graph, 0ULL);
  DRIVER(cuGraphDestroy, graph);
  release_later(destroy_graph, runnable);
  return runnable;
}

TEST(two_graphs_of_first_uses_replay_at_once_on_new_data) {
  enter_context();
  tadwise_handle* own = new_handle(0, "");
  const Workload* first = new_workload(700000);
  const Workload* workloads[] = {first, twin_of(first)};
  tadwise_stream* queues[] = {new_stream(own), new_stream(own)};
  void* graphs[2];
  for (int at = 0; at < 2; ++at) {
    tadwise_stream* short_lived = NULL;
    OK(tadwise_stream_create(own, &short_lived, &error));
    begin_capture(short_lived);
    for (int number = 0; number < kWorkloadCalls; ++number)
      OK(run_call(workloads[at], number, short_lived, &error));
    graphs[at] = end_capture(short_lived);
    tadwise_stream_destroy(short_lived);
    for (int number = 0; number < kWorkloadCalls; ++number)
      expect_untouched(workloads[at]->out[number]);
  }
  for (int round = 0; round < 2; ++round) {
    tensor(randomized(first->x, -9, 9));
    for (int replay = 0; replay < 20; ++replay)
      DRIVER(cuGraphLaunch, graphs[replay % 2], tadwise_stream_native(queues[replay % 2]));
    for (int at = 0; at < 2; ++at) OK(tadwise_stream_synchronize(queues[at], &error));
    expect_workload(workloads[round]);
  }
}

TEST(a_capture_freezes_host_scalars_and_refuses_host_arrays) {
  enter_context();
  tadwise_stream* queue = new_stream(handle);
  Array* frozen = host_scalar(TADWISE_F64, 2);
  Array* live = filled(input(TADWISE_F32, SCALAR_SHAPE, DENSE), 3);
  Array* x = filled(output(TADWISE_F32, SHAPE(2), DENSE), 1);
  const tadwise_tensor on_host = tensor(filled(input(TADWISE_I32, SHAPE(2), ON_HOST), 1));
  tadwise_tensor inputs[] = {tensor(x), tensor(frozen), tensor(live)};
  const tadwise_tensor out = inputs[0];
  inputs[0].byte_offset += sizeof(float); /* reversed, so that it needs a temporary */
  inputs[0].strides = (int64_t[]){-1};
  void* data = NULL;
  begin_capture(queue);
  OK(tadwise_element_apply(queue, compile("x, a, b", NULL, "x * a + b"), inputs, 3, &out, 1,
                           &error));
  REFUSED(tadwise_alloc(queue, TADWISE_CUDA, 8, &data, &error), TADWISE_UNSUPPORTED, "capture");
  REFUSED(tadwise_free(queue, x->device, &error), TADWISE_UNSUPPORTED, "capture");
  REFUSED(tadwise_copy(queue, &on_host, &out, &error), TADWISE_UNSUPPORTED, "capture");
  REFUSED(tadwise_repeat_tads(queue, &out, 0, &on_host, &out, &error), TADWISE_UNSUPPORTED,
          "capture");
  void* graph = end_capture(queue);
  filled(frozen, 100);
  tensor(filled(live, 5));
  DRIVER(cuGraphLaunch, graph, tadwise_stream_native(stream));
  EXPECT(x, 7, 7);
}

static void* run_and_wait(void* workload) {
  void* data = NULL;
  const bool succeeded = tadwise_alloc(stream, TADWISE_CUDA, 1 << 20, &data, NULL) == TADWISE_OK &&
                         run_all(workload, stream) &&
                         tadwise_free(stream, data, NULL) == TADWISE_OK &&
                         tadwise_stream_synchronize(stream, NULL) == TADWISE_OK;
  return succeeded ? workload : NULL;
}

TEST(calls_do_not_break_another_threads_capture) {
  enter_context();
  tadwise_stream* queue = new_stream(handle);
  Workload* direct = new_workload(70001);
  const Workload* captured = twin_of(direct);
  pthread_t thread;
  void* outcome = NULL;
  begin_capture(queue);
  pthread_create(&thread, NULL, run_and_wait, direct);
  assert_true(run_all(captured, queue));
  pthread_join(thread, &outcome);
  DRIVER(cuGraphLaunch, end_capture(queue), tadwise_stream_native(stream));
  assert_non_null(outcome);
  expect_workload(direct);
  expect_workload(captured);
}

TEST(a_handle_may_go_with_work_queued_and_during_a_capture) {
  enter_context();
  tadwise_stream* capturing = new_stream(handle);
  const Workload* queued = new_workload(700000);
  const Workload* captured = twin_of(queued);
  tadwise_handle* own = NULL;
  tadwise_stream* queue = NULL;
  OK(tadwise_handle_create(TADWISE_CUDA, 0, &own, &error));
  OK(tadwise_stream_create(own, &queue, &error));
  begin_capture(capturing);
  for (int round = 0; round < 50; ++round) assert_true(run_all(queued, queue));
  tadwise_stream_destroy(queue);
  tadwise_handle_destroy(own);
  assert_true(run_all(captured, capturing));
  DRIVER(cuGraphLaunch, end_capture(capturing), tadwise_stream_native(stream));
  expect_workload(queued);
  expect_workload(captured);
}

TEST(a_stream_may_be_wrapped_during_its_capture) {
  enter_context();
  tadwise_stream* queue = new_stream(handle);
  const Workload* workload = new_workload(151936);
  tadwise_stream* wrapped = NULL;
  begin_capture(queue);
  OK(tadwise_stream_wrap(handle, tadwise_stream_native(queue), &wrapped, &error));
  release_later(destroy_stream, wrapped);
  assert_true(run_all(workload, wrapped));
  DRIVER(cuGraphLaunch, end_capture(queue), tadwise_stream_native(stream));
  expect_workload(workload);
}

/* A stream of a context that has only so many of the GPU's SMs. */
static tadwise_stream* new_green_stream(unsigned sm_count, unsigned split_flags) {
  enum { kSmResource = 1, kDefaultStream = 1, kNonBlocking = 1 };
  uint64_t whole[64] = {0};
  uint64_t part[64] = {0};
  unsigned parts = 1;
  void* description = NULL;
  void* context = NULL;
  void* native = NULL;
  tadwise_stream* queue = NULL;
  DRIVER(cuDeviceGetDevResource, 0, whole, kSmResource);
  DRIVER(cuDevSmResourceSplitByCount, part, &parts, whole, NULL, split_flags, sm_count);
  DRIVER(cuDevResourceGenerateDesc, &description, part, 1);
  DRIVER(cuGreenCtxCreate, &context, description, 0, kDefaultStream);
  DRIVER(cuGreenCtxStreamCreate, &native, context, kNonBlocking, 0);
  OK(tadwise_stream_wrap(handle, native, &queue, &error));
  release_later(destroy_stream, queue);
  return queue;
}

/* Its clusters are smaller than the whole GPU's. The flags choose how its SMs are grouped. */
TEST(a_stream_of_a_green_context_runs_every_call) {
  static const unsigned kSplits[][2] = {{8, 0}, {24, 0}, {64, 0}, {16, 1}, {32, 2}};
  only_on(TADWISE_CUDA);
  if (driver_function("cuGreenCtxCreate") == NULL) skip();
  const bool is_emulated = getenv("EMULATOR_KERNELS") != NULL;
  FOR_CASES(number, is_emulated ? 1 : COUNT_OF(kSplits)) {
    describe("%u SMs, flags %u", kSplits[number][0], kSplits[number][1]);
    tadwise_stream* queue = new_green_stream(kSplits[number][0], kSplits[number][1]);
    Workload* workload = new_workload(151936);
    Array* counts = input(TADWISE_I32, SHAPE(3), ON_HOST);
    for (int at = 0; at < 3; ++at) set(counts, at, get(workload->counts, at));
    for (int call = 0; call < kWorkloadCalls; ++call) {
      /* Call 1 is the repeat, which then has to upload its counts. */
      workload->tensors[1] = tensor(call == 1 ? counts : workload->counts);
      OK(run_call(workload, call, queue, &error));
    }
    OK(tadwise_stream_wait(stream, queue, &error));
    expect_workload(workload);
  }
}

TEST(a_stream_of_another_context_is_refused_with_the_reason) {
  only_on(TADWISE_CUDA);
  void* context = NULL;
  void* native = NULL;
  tadwise_stream* queue = NULL;
  DRIVER(cuCtxCreate_v2, &context, 0, 0);
  DRIVER(cuStreamCreate, &native, 0);
  release_later(leave_context, NULL);
  REFUSED(tadwise_stream_wrap(handle, native, &queue, &error), TADWISE_UNSUPPORTED,
          "primary context");
  assert_null(queue);
  /* That such a context is current does no harm. */
  const Workload* workload = new_workload(100);
  assert_true(run_all(workload, stream));
  expect_workload(workload);
}

TEST(pinned_and_managed_memory_serve_both_devices) {
  only_on(TADWISE_CUDA);
  tadwise_handle* cpu = NULL;
  OK(tadwise_handle_create(TADWISE_CPU, 0, &cpu, &error));
  release_later(destroy_handle, cpu);
  tadwise_stream* on_cpu = new_stream(cpu);
  const tadwise_expr* doubled = compile("x", NULL, "2 * x");
  for (int at = 0; at < 2; ++at) {
    tadwise_tensor x = {
        NULL, at == 0 ? TADWISE_CUDA_HOST : TADWISE_CUDA_MANAGED, 0, 0, TADWISE_I32, NULL, NULL, 0};
    OK(tadwise_alloc(stream, x.device_type, 4, &x.data, &error));
    *(int32_t*)x.data = 5;
    OK(tadwise_element_apply(stream, doubled, &x, 1, &x, 1, &error));
    OK(tadwise_element_apply(stream, doubled, &x, 1, &x, 1, &error));
    OK(tadwise_stream_wait(on_cpu, stream, &error));
    OK(tadwise_element_apply(on_cpu, doubled, &x, 1, &x, 1, &error));
    assert_int_equal(*(int32_t*)x.data, 40);
    OK(tadwise_free(at == 0 ? stream : NULL, x.data, &error));
  }
}

static int64_t kernels_to_sum(const Workload* workload, const char* cache_dir) {
  tadwise_handle* own = new_handle(0, cache_dir);
  tadwise_stream* queue = new_stream(own);
  const Workload* twin = twin_of(workload);
  OK(run_call(twin, 4, queue, &error));
  OK(tadwise_stream_synchronize(queue, &error));
  expect_reduction(sum_of(twin->x, NULL), TADWISE_F32, twin->x->shape, 2, TADWISE_SUM,
                   fetch(twin->out[4]));
  char count[32];
  OK(tadwise_handle_get(own, "kernels_compiled", count, sizeof count, &error));
  return atoll(count);
}

static void shell(const char* format, const char* folder) {
  char command[256];
  snprintf(command, sizeof command, format, folder);
  assert_int_equal(system(command), 0);
}

TEST(the_disk_cache_saves_a_compile_and_survives_damage) {
  only_on(TADWISE_CUDA);
  char folder[] = "/tmp/tadwise-cache-XXXXXX";
  const Workload* workload = new_workload(1000);
  assert_int_equal(kernels_to_sum(workload, mkdtemp(folder)), 1);
  assert_int_equal(kernels_to_sum(workload, folder), 0);
  shell("truncate --size=-9 %s/*", folder);
  assert_int_equal(kernels_to_sum(workload, folder), 1);
  assert_int_equal(kernels_to_sum(workload, folder), 0);
  shell("rm -r %s", folder);
  assert_int_equal(kernels_to_sum(workload, "/dev/null/not-writable"), 1);
}

RUN_ON_EVERY_TARGET(ENTRY(two_graphs_of_first_uses_replay_at_once_on_new_data),
                    ENTRY(a_capture_freezes_host_scalars_and_refuses_host_arrays),
                    ENTRY(calls_do_not_break_another_threads_capture),
                    ENTRY(a_handle_may_go_with_work_queued_and_during_a_capture),
                    ENTRY(a_stream_may_be_wrapped_during_its_capture),
                    ENTRY(a_stream_of_a_green_context_runs_every_call),
                    ENTRY(a_stream_of_another_context_is_refused_with_the_reason),
                    ENTRY(pinned_and_managed_memory_serve_both_devices),
                    ENTRY(the_disk_cache_saves_a_compile_and_survives_damage))
