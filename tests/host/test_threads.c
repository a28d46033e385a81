#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/workload.h"

static void download_all(const Workload* workload) {
  for (int number = 0; number < kWorkloadCalls; ++number) download(workload->out[number]);
}

TEST(results_keep_their_bits_at_any_thread_count) {
  FOR_CASES(number, 3) {
    const Workload* first = new_workload(((int64_t[]){9000, 100003, 300000})[number]);
    assert_true(run_all(first, stream));
    expect_workload(first);
    for (int threads = 1; threads <= 8; ++threads) {
      OK(tadwise_handle_set(handle, "threads", (char[]){(char)('0' + threads), '\0'}, &error));
      const Workload* again = twin_of(first);
      assert_true(run_all(again, stream));
      download_all(again);
      assert_true(have_same_bits(first, again));
    }
  }
}

/* Few columns, and few rows, are cut up by the thread count. */
TEST(a_softmax_keeps_its_bits_however_it_is_shared) {
  only_on(TADWISE_CPU);
  const Shape shapes[] = {SHAPE(1500, 200), SHAPE(700, 250), SHAPE(40, 5000), SHAPE(1, 200000)};
  FOR_CASES(number, COUNT_OF(shapes)) {
    Array* x = randomized(input(TADWISE_F32, shapes[number], DENSE), -15, 15);
    Array* outs[5];
    for (int at = 0; at < COUNT_OF(outs); ++at) {
      OK(tadwise_handle_set(handle, "threads", (char[]){(char)('1' + at), '\0'}, &error));
      outs[at] = output(TADWISE_F32, x->shape, DENSE);
      OK(tadwise_softmax_bias(stream, T(x), NULL, number < 3 ? 0 : 1, 0, T(outs[at]), &error));
      assert_memory_equal(outs[at]->host, outs[0]->host, outs[0]->bytes);
    }
  }
}

typedef struct Caller {
  pthread_t thread;
  const Workload* workload;
  atomic_int rounds;
  bool has_own_stream;
  bool succeeded;
} Caller;

static void* call_repeatedly(void* argument) {
  Caller* caller = argument;
  tadwise_stream* own = NULL;
  caller->succeeded =
      !caller->has_own_stream || tadwise_stream_create(handle, &own, NULL) == TADWISE_OK;
  do caller->succeeded &= run_all(caller->workload, own != NULL ? own : stream);
  while (--caller->rounds > 0);
  if (own != NULL) caller->succeeded &= tadwise_stream_wait(stream, own, NULL) == TADWISE_OK;
  tadwise_stream_destroy(own);
  return NULL;
}

typedef struct FirstCall {
  const Workload* workload;
  int number;
  tadwise_status status;
} FirstCall;

static void* make_first_call(void* argument) {
  FirstCall* call = argument;
  call->status = run_call(call->workload, call->number, stream, &error);
  return NULL;
}

/* A thread's first call finds no workspace on the CPU, and no current context on a GPU. */
TEST(each_operation_is_the_first_call_of_a_new_thread) {
  FOR_CASES(number, 2) {
    const Workload* workload = new_workload(number == 0 ? 5 : 100003);
    for (FirstCall call = {workload, 0, TADWISE_OK}; call.number < kWorkloadCalls; ++call.number) {
      run_on_new_thread(make_first_call, &call);
      OK(call.status);
    }
    expect_workload(workload);
  }
}

static void* repeat_first(void* tensors) {
  const tadwise_tensor* all = tensors;
  tadwise_repeat_tads(stream, &all[0], 0, &all[1], &all[2], NULL);
  return NULL;
}

/* Summing this many counts is a job of its own, and one that needs no workspace. */
TEST(many_counts_are_the_first_call_of_a_new_thread) {
  Array* x = randomized(input(TADWISE_F32, SHAPE(4097), DENSE), -9, 9);
  Array* out = output(TADWISE_F32, x->shape, DENSE);
  Array* counts = filled(input(TADWISE_I64, x->shape, DENSE), 1);
  run_on_new_thread(repeat_first, (tadwise_tensor[]){tensor(x), tensor(counts), tensor(out)});
  fetch(out);
  for (int64_t index = 0; index < x->count; ++index) expect_copied(x, index, out, index);
}

static tadwise_status threads_by_default(const char* variable, char* threads, size_t size) {
  tadwise_handle* own = NULL;
  setenv("TADWISE_NUM_THREADS", variable, 1);
  const tadwise_status status = tadwise_handle_create(device_type, 0, &own, &error);
  unsetenv("TADWISE_NUM_THREADS");
  if (status == TADWISE_OK) OK(tadwise_handle_get(own, "threads", threads, size, &error));
  tadwise_handle_destroy(own);
  return status;
}

TEST(the_environment_sets_a_new_handles_threads) {
  char threads[16];
  OK(threads_by_default("37", threads, sizeof threads));
  assert_string_equal(threads, "37");
  OK(threads_by_default(" 1\r", threads, sizeof threads));
  assert_string_equal(threads, "1");
  OK(tadwise_handle_set(handle, "threads", "0", &error));
  OK(threads_by_default("", threads, sizeof threads));
  assert_int_equal(atoi(threads), setting("threads"));
  INVALID(threads_by_default("4,2", threads, sizeof threads), "TADWISE_NUM_THREADS is \"4,2\"");
}

TEST(sixteen_threads_share_a_handle_streams_and_an_expression) {
  Caller callers[16];
  const Workload* serial = new_workload(20000);
  for (int at = 0; at < COUNT_OF(callers); ++at) {
    callers[at] = (Caller){
        .workload = twin_of(serial), .rounds = at < 2 ? 170 : 10, .has_own_stream = at % 2 == 0};
  }
  for (int at = 0; at < COUNT_OF(callers); ++at)
    pthread_create(&callers[at].thread, NULL, call_repeatedly, &callers[at]);
  for (int at = 0; at < COUNT_OF(callers); ++at) pthread_join(callers[at].thread, NULL);
  assert_true(run_all(serial, stream));
  expect_workload(serial);
  for (int at = 0; at < COUNT_OF(callers); ++at) {
    download_all(callers[at].workload);
    assert_true(callers[at].succeeded && have_same_bits(serial, callers[at].workload));
  }
}

static bool exits_well(pid_t child) {
  int status = 0;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

TEST(a_child_forked_during_a_call_can_work) {
  only_on(TADWISE_CPU);
#if defined(SANITIZED)
  skip(); /* the sanitizers do not survive such a fork */
#endif
  OK(tadwise_handle_set(handle, "threads", "3", &error));
  const Workload* parent = new_workload(100000);
  const Workload* in_child = twin_of(parent);
  assert_true(run_all(parent, stream));
  Caller busy = {.workload = twin_of(parent), .rounds = INT32_MAX};
  pthread_create(&busy.thread, NULL, call_repeatedly, &busy);
  int good_children = 0;
  for (int turn = 0; turn < 20; ++turn) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      const bool is_right = run_all(in_child, stream) && have_same_bits(parent, in_child);
      tadwise_stream_destroy(stream);
      tadwise_handle_destroy(handle);
      _exit(!is_right);
    }
    good_children += exits_well(child);
  }
  busy.rounds = 0;
  pthread_join(busy.thread, NULL);
  assert_int_equal(good_children, 20);
}

TEST(cuda_after_a_fork_is_refused) {
  only_on(TADWISE_CUDA);
  const Workload* workload = new_workload(10);
  const pid_t child = fork();
  if (child == 0) {
    const bool is_refused = run_call(workload, 0, stream, &error) == TADWISE_UNSUPPORTED &&
                            strstr(error.message, "fork");
    tadwise_stream_destroy(stream);
    tadwise_handle_destroy(handle);
    _exit(!is_refused);
  }
  assert_true(exits_well(child));
}

static long microseconds_used(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
         usage.ru_stime.tv_usec;
}

TEST(an_idle_pool_sleeps) {
  only_on(TADWISE_CPU);
  OK(tadwise_handle_set(handle, "threads", "4", &error));
  assert_true(run_all(new_workload(100000), stream));
  usleep(50000);
  const long before = microseconds_used();
  usleep(200000);
  assert_in_range(microseconds_used() - before, 0, 20000);
}

TEST(objects_are_destroyed_in_any_order_with_work_queued) {
  const Workload* workload = new_workload(50000);
  for (int order = 0; order < 6; ++order) {
    tadwise_handle* own = NULL;
    tadwise_stream* queue = NULL;
    void* data = NULL;
    OK(tadwise_handle_create(device_type, 0, &own, &error));
    OK(tadwise_stream_create(own, &queue, &error));
    OK(tadwise_alloc(queue, device_type, 1000, &data, &error));
    const Workload* twin = twin_of(workload);
    for (int step = 0; step < 3; ++step) {
      const int object = (order / 2 + step * (1 + order % 2)) % 3;
      if (object == 0) tadwise_handle_destroy(own);
      if (object == 1) OK(tadwise_free(queue, data, &error));
      if (object != 2) continue;
      for (int turn = 0; turn < 5; ++turn) assert_true(run_all(twin, queue));
      OK(tadwise_stream_wait(stream, queue, &error));
      tadwise_stream_destroy(queue);
      queue = NULL;
    }
    expect_workload(twin);
  }
}

RUN_ON_EVERY_TARGET(ENTRY(results_keep_their_bits_at_any_thread_count),
                    ENTRY(a_softmax_keeps_its_bits_however_it_is_shared),
                    ENTRY(each_operation_is_the_first_call_of_a_new_thread),
                    ENTRY(many_counts_are_the_first_call_of_a_new_thread),
                    ENTRY(the_environment_sets_a_new_handles_threads),
                    ENTRY(sixteen_threads_share_a_handle_streams_and_an_expression),
                    ENTRY(a_child_forked_during_a_call_can_work),
                    ENTRY(cuda_after_a_fork_is_refused), ENTRY(an_idle_pool_sleeps),
                    ENTRY(objects_are_destroyed_in_any_order_with_work_queued))
