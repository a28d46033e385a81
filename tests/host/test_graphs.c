/* The library's own graphs. test_gpu.c has the graphs that a host captures itself. */
#include <pthread.h>

#include "support/counter.h"
#include "support/driver.h"
#include "support/indexed.h"
#include "support/workload.h"

static void destroy_graph(void* graph) { tadwise_graph_destroy(graph); }

/* Operands must be uploaded before this. A failed test then leaves the shared stream usable. */
static tadwise_stream* new_recording(tadwise_handle* own) {
  tadwise_stream* queue = new_stream(own);
  OK(tadwise_graph_begin(queue, &error));
  return queue;
}

static tadwise_graph* ended(tadwise_stream* queue) {
  tadwise_graph* graph = NULL;
  OK(tadwise_graph_end(queue, &graph, &error));
  release_later(destroy_graph, graph);
  return graph;
}

static void record_all(const Workload* workload, tadwise_stream* queue) {
  for (int number = 0; number < kWorkloadCalls; ++number) {
    describe("call %d", number);
    OK(run_call(workload, number, queue, &error));
  }
}

static void launch(tadwise_graph* graph) { OK(tadwise_graph_launch(stream, graph, &error)); }

TEST(every_call_is_replayed_on_new_data) {
  FOR_CASES(number, 2) {
    const Workload* workload = new_workload(number == 0 ? 5 : 70001);
    tadwise_stream* queue = new_recording(handle);
    record_all(workload, queue);
    tadwise_graph* graph = ended(queue);
    for (int call = 0; call < kWorkloadCalls; ++call) expect_untouched(workload->out[call]);
    for (int round = 0; round < 2; ++round) {
      tensor(randomized(workload->x, -9, 9));
      launch(graph);
      expect_workload(workload);
    }
  }
}

TEST(calls_run_in_order_and_see_numbers_that_change) {
  Array* x = new_counter(3);
  Array* step = filled(output(TADWISE_I64, SCALAR_SHAPE, DENSE), 0);
  Array* factor = filled(input(TADWISE_I32, SCALAR_SHAPE, DENSE), 10);
  const tadwise_tensor inputs[] = {tensor(x), tensor(factor), tensor(step)};
  tadwise_stream* queue = new_recording(handle);
  OK(increment(queue, step));
  OK(tadwise_element_apply(queue, compile("x, factor, step", NULL, "x * factor + step"), inputs, 3,
                           inputs, 1, &error));
  tadwise_graph* graph = ended(queue);
  for (int round = 0; round < 3; ++round) launch(graph);
  EXPECT(x, 123, 123, 123);
  tensor(filled(factor, 1000));
  launch(graph);
  EXPECT(x, 123004, 123004, 123004);
}

/* A decoding loop: each launch draws with a new seed, and writes the token at the next position. */
TEST(a_seed_and_an_index_advance_inside_the_graph) {
  enum { kSteps = 20 };
  Array* logits = randomized(input(TADWISE_F32, SHAPE(1, 3000), DENSE), -1, 1);
  Array* histories[2];
  for (int is_recorded = 0; is_recorded < 2; ++is_recorded) {
    Array* step = filled(output(TADWISE_I64, SCALAR_SHAPE, DENSE), 0);
    const tadwise_tensor token = tensor(output(TADWISE_I32, SHAPE(1), DENSE));
    histories[is_recorded] = output(TADWISE_I32, SHAPE(kSteps), DENSE);
    const tadwise_tensor in[] = {tensor(logits), tensor(step), tensor(histories[is_recorded])};
    tadwise_stream* queue = is_recorded ? new_recording(handle) : stream;
    for (int round = 0; round < (is_recorded ? 1 : kSteps); ++round) {
      OK(tadwise_sample(queue, NULL, in, 1, 1, NULL, NULL, NULL, &in[1], &token, NULL, &error));
      OK(tadwise_scatter(queue, NULL, &token, 1, &in[1], 0, TADWISE_SET, 0, &in[2], &error));
      OK(increment(queue, step));
    }
    tadwise_graph* graph = is_recorded ? ended(queue) : NULL;
    for (int round = 0; is_recorded && round < kSteps; ++round) launch(graph);
    fetch(histories[is_recorded]);
  }
  assert_int_not_equal(bits_at(histories[0], 0), bits_at(histories[0], 1));
  for (int at = 0; at < kSteps; ++at) expect_copied(histories[0], at, histories[1], at);
}

TEST(counts_and_offsets_are_read_at_each_launch) {
  const tadwise_tensor x = tensor(ARRAY(TADWISE_F32, 1, 10, 100));
  Array* counts = ARRAY(TADWISE_I32, 1, 1, 2);
  Array* offsets = ARRAY(TADWISE_I32, 0, 1, 4);
  Array* sums = output(TADWISE_F32, SHAPE(2), DENSE);
  const tadwise_tensor rest[] = {tensor(counts), tensor(output(TADWISE_F32, SHAPE(4), DENSE)),
                                 tensor(offsets), tensor(sums)};
  tadwise_stream* queue = new_recording(handle);
  OK(tadwise_repeat_tads(queue, &x, 0, &rest[0], &rest[1], &error));
  OK(tadwise_reduce_segments(queue, NULL, &rest[1], 1, 0, &rest[2],
                             (tadwise_reduce_op[]){TADWISE_SUM}, &rest[3], 1, &error));
  tadwise_graph* graph = ended(queue);
  launch(graph);
  EXPECT(sums, 1, 210);
  set(counts, 0, 3);
  set(counts, 2, 0);
  set(offsets, 1, 2);
  tensor(counts);
  tensor(offsets);
  launch(graph);
  EXPECT(sums, 2, 11);
  set(offsets, 2, 5);
  tensor(offsets);
  expect_out_of_range(tadwise_graph_launch(stream, graph, &error), "offset 5", "4");
}

TEST(an_input_that_overlaps_the_output_is_copied_at_each_launch) {
  Array* x = output(TADWISE_I32, SHAPE(3), DENSE);
  for (int at = 0; at < 3; ++at) set(x, at, at + 1);
  const tadwise_tensor both = tensor(x);
  tadwise_stream* queue = new_recording(handle);
  OK(tadwise_element_apply(queue, compile("x", NULL, "gather(x, (index(0) + 1) % 3) * 2"), &both, 1,
                           &both, 1, &error));
  tadwise_graph* graph = ended(queue);
  launch(graph);
  launch(graph);
  EXPECT(x, 12, 4, 8);
}

TEST(a_graph_outlives_its_handle_its_stream_and_its_expressions) {
  Workload* workload = new_workload(20000);
  tadwise_handle* own = NULL;
  tadwise_stream* queue = NULL;
  tadwise_expr* exprs[2] = {NULL, NULL};
  tadwise_graph* graph = NULL;
  OK(tadwise_handle_create(device_type, 0, &own, &error));
  OK(tadwise_stream_create(own, &queue, &error));
  OK(tadwise_expr_compile("x", NULL, kWorkloadMap, &exprs[0], &error));
  OK(tadwise_expr_compile("x", NULL, kWorkloadStages, &exprs[1], &error));
  workload->expr = exprs[0];
  workload->stages = exprs[1];
  OK(tadwise_graph_begin(queue, &error));
  record_all(workload, queue);
  tadwise_expr_destroy(exprs[0]);
  tadwise_handle_destroy(own);
  OK(tadwise_graph_end(queue, &graph, &error));
  tadwise_expr_destroy(exprs[1]);
  tadwise_stream_destroy(queue);
  for (int round = 0; round < 3; ++round) launch(graph);
  tadwise_graph_destroy(graph);
  expect_workload(workload);
}

TEST(a_stream_may_be_destroyed_while_it_records) {
  const Workload* workload = new_workload(20000);
  tadwise_stream* queue = NULL;
  OK(tadwise_stream_create(handle, &queue, &error));
  OK(tadwise_graph_begin(queue, &error));
  record_all(workload, queue);
  tadwise_stream_destroy(queue);
  for (int call = 0; call < kWorkloadCalls; ++call) expect_untouched(workload->out[call]);
  record_all(workload, stream);
  expect_workload(workload);
}

TEST(a_stream_runs_calls_again_between_its_recordings) {
  Array* counter = new_counter(1);
  OK(tadwise_stream_synchronize(stream, &error));
  tadwise_stream* queue = new_recording(handle);
  tadwise_graph* empty = ended(queue);
  OK(increment(queue, counter));
  OK(tadwise_graph_begin(queue, &error));
  for (int call = 0; call < 10; ++call) OK(increment(queue, counter));
  OK(increment(stream, new_counter(1)));
  tadwise_graph* ten = ended(queue);
  OK(tadwise_graph_launch(queue, empty, &error));
  OK(tadwise_graph_launch(queue, ten, &error));
  OK(tadwise_stream_synchronize(queue, &error));
  EXPECT(counter, 11);
}

typedef struct Launcher {
  pthread_t thread;
  tadwise_stream* queue;
  tadwise_graph* graph;
  bool succeeded;
} Launcher;

enum { kLaunchesOfEachThread = 10 };

static void* launch_repeatedly(void* argument) {
  Launcher* launcher = argument;
  launcher->succeeded = true;
  for (int round = 0; round < kLaunchesOfEachThread; ++round)
    launcher->succeeded &=
        tadwise_graph_launch(launcher->queue, launcher->graph, NULL) == TADWISE_OK;
  launcher->succeeded &= tadwise_stream_synchronize(launcher->queue, NULL) == TADWISE_OK;
  return NULL;
}

static void* end_recording(void* argument) {
  Launcher* launcher = argument;
  launcher->succeeded = tadwise_graph_end(launcher->queue, &launcher->graph, NULL) == TADWISE_OK;
  return NULL;
}

/* Launches that ran at once would lose increments. */
TEST(launches_from_several_threads_and_streams_run_in_turn) {
  Array* counter = new_counter(20000);
  OK(tadwise_stream_synchronize(stream, &error));
  Launcher recorder = {.queue = new_recording(handle)};
  OK(increment(recorder.queue, counter));
  OK(increment(recorder.queue, counter));
  run_on_new_thread(end_recording, &recorder);
  assert_true(recorder.succeeded);
  release_later(destroy_graph, recorder.graph);

  Launcher launchers[4];
  for (int at = 0; at < COUNT_OF(launchers); ++at)
    launchers[at] =
        (Launcher){.queue = at < 2 ? stream : new_stream(handle), .graph = recorder.graph};
  for (int at = 0; at < COUNT_OF(launchers); ++at)
    pthread_create(&launchers[at].thread, NULL, launch_repeatedly, &launchers[at]);
  for (int at = 0; at < COUNT_OF(launchers); ++at) pthread_join(launchers[at].thread, NULL);
  for (int at = 0; at < COUNT_OF(launchers); ++at) assert_true(launchers[at].succeeded);
  fetch(counter);
  for (int64_t index = 0; index < counter->count; ++index)
    expect_same(counter, index, 2 * kLaunchesOfEachThread * COUNT_OF(launchers));
}

TEST(a_graph_runs_on_a_new_thread_and_with_other_thread_counts) {
  const Workload* workload = new_workload(100003);
  OK(tadwise_handle_set(handle, "threads", "2", &error));
  tadwise_stream* queue = new_recording(handle);
  record_all(workload, queue);
  Launcher launcher = {.queue = stream, .graph = ended(queue)};
  for (int round = 0; round < by_device(2, 1); ++round) {
    OK(tadwise_handle_set(handle, "threads", round == 0 ? "5" : "1", &error));
    tensor(randomized(workload->x, -9, 9));
    run_on_new_thread(launch_repeatedly, &launcher);
    assert_true(launcher.succeeded);
    expect_workload(workload);
  }
}

TEST(refusals_leave_the_recording_usable) {
  Array* counter = new_counter(2);
  const tadwise_tensor longer = tensor(new_counter(3));
  tadwise_event* event = new_event(handle);
  tadwise_graph* other = ended(new_recording(handle));
  void* kept = NULL;
  void* data = NULL;
  OK(tadwise_alloc(stream, device_type, 8, &kept, &error));

  tadwise_stream* queue = new_recording(handle);
  OK(increment(queue, counter));
  REFUSED(tadwise_alloc(queue, device_type, 8, &data, &error), TADWISE_UNSUPPORTED, "capture");
  REFUSED(tadwise_free(queue, kept, &error), TADWISE_UNSUPPORTED, "capture");
  REFUSED(tadwise_stream_synchronize(queue, &error), TADWISE_UNSUPPORTED, "capture");
  REFUSED(tadwise_event_record(queue, event, &error), TADWISE_UNSUPPORTED, "capture");
  REFUSED(tadwise_graph_begin(queue, &error), TADWISE_UNSUPPORTED, "capture");
  REFUSED(tadwise_graph_launch(queue, other, &error), TADWISE_UNSUPPORTED, "capture");
  INVALID(tadwise_graph_end(queue, NULL, &error), "graph is NULL");
  INVALID(tadwise_copy(queue, &longer, T(counter), &error), "does not broadcast");
  const tadwise_tensor two_items[] = {tensor(counter), longer};
  INVALID(tadwise_apply_each(queue, compile("x", NULL, "x + 100"),
                             (tadwise_tensor[]){two_items[0], tensor(counter)}, 1, NULL, 0,
                             two_items, 1, 2, &error),
          "item 1");
  OK(increment(queue, counter));
  launch(ended(queue));
  EXPECT(counter, 2, 2);
  OK(tadwise_free(stream, kept, &error));
}

/* A finalizer may run at any time. On a GPU, a wait for the device would end the capture. */
TEST(a_free_with_no_stream_leaves_the_recording_usable) {
  Array* counter = new_counter(1);
  void* data = NULL;
  OK(tadwise_alloc(stream, device_type, 8, &data, &error));
  tadwise_stream* queues[] = {new_recording(handle), new_recording(handle)};
  OK(increment(queues[1], counter));
  OK(tadwise_free(NULL, data, &error));
  INVALID(tadwise_free(NULL, data, &error), "freed already");
  ended(queues[0]);
  OK(increment(queues[1], counter));
  launch(ended(queues[1]));
  EXPECT(counter, 2);
}

TEST(graph_calls_refuse_what_is_missing) {
  tadwise_graph* graph = NULL;
  INVALID(tadwise_graph_begin(NULL, &error), "stream is NULL");
  INVALID(tadwise_graph_end(stream, &graph, &error), "not recording");
  assert_null(graph);
  INVALID(tadwise_graph_launch(stream, NULL, &error), "graph is NULL");
  INVALID(tadwise_graph_launch(NULL, ended(new_recording(handle)), &error), "stream is NULL");
  tadwise_graph_destroy(NULL);
}

TEST(a_bad_index_is_reported_on_the_launching_stream_and_later_calls_run) {
  Array* index = ARRAY(TADWISE_I32, 2, 77);
  Array* picked = output(TADWISE_F32, SHAPE(2), DENSE);
  Array* counter = new_counter(1);
  const tadwise_tensor operands[] = {tensor(ARRAY(TADWISE_F32, 10, 20, 30)), tensor(index),
                                     tensor(picked)};
  tadwise_stream* queue = new_recording(handle);
  OK(tadwise_element_apply(queue, compile("t, i", NULL, "gather(t, i)"), operands, 2, &operands[2],
                           1, &error));
  OK(increment(queue, counter));
  tadwise_graph* graph = ended(queue);
  for (int round = 0; round < 2; ++round)
    expect_out_of_range(tadwise_graph_launch(stream, graph, &error), "77", "3");
  OK(tadwise_stream_synchronize(queue, &error));
  set(index, 1, 0);
  tensor(index);
  launch(graph);
  EXPECT(picked, 30, 10);
  EXPECT(counter, 3);
}

TEST(objects_of_the_cpu_are_refused_on_a_gpu) {
  only_on(TADWISE_CUDA);
  tadwise_handle* cpu = NULL;
  OK(tadwise_handle_create(TADWISE_CPU, 0, &cpu, &error));
  release_later(destroy_handle, cpu);
  double seconds = 0;
  INVALID(tadwise_graph_launch(stream, ended(new_recording(cpu)), &error), "graph is of the CPU");
  INVALID(tadwise_event_record(stream, new_event(cpu), &error), "event is of the CPU");
  INVALID(tadwise_event_elapsed(new_event(handle), new_event(cpu), &seconds, &error),
          "end is of the CPU");
}

TEST(a_gpus_graph_refuses_offsets_on_the_host) {
  only_on(TADWISE_CUDA);
  const tadwise_tensor x = tensor(ARRAY(TADWISE_F32, 1));
  const tadwise_tensor offsets = tensor(filled(input(TADWISE_I32, SHAPE(2), ON_HOST), 0));
  REFUSED(tadwise_reduce_segments(new_recording(handle), NULL, &x, 1, 0, &offsets,
                                  (tadwise_reduce_op[]){TADWISE_SUM}, &x, 1, &error),
          TADWISE_UNSUPPORTED, "offsets in CPU memory");
}

TEST(a_gpus_graph_refuses_host_memory_that_is_labelled_as_the_gpus) {
  only_on(TADWISE_CUDA);
  const tadwise_tensor out = tensor(output(TADWISE_F32, SHAPE(4), DENSE));
  tadwise_tensor x = tensor(filled(input(TADWISE_F32, SHAPE(4), ON_HOST), 0));
  x.device_type = TADWISE_CUDA;
  INVALID(tadwise_copy(new_recording(handle), &x, &out, &error), "cannot reach");
}

TEST(a_recording_cannot_wait_for_a_stream_outside_it) {
  Array* counter = new_counter(3);
  tadwise_stream* queue = new_recording(handle);
  REFUSED(tadwise_stream_wait(queue, stream, &error), TADWISE_UNSUPPORTED, "capture");
  OK(increment(queue, counter));
  launch(ended(queue));
  EXPECT(counter, 1, 1, 1);
}

TEST(another_stream_of_a_gpu_may_join_a_recording) {
  only_on(TADWISE_CUDA);
  if (getenv("EMULATOR_KERNELS") != NULL) skip(); /* its captures have one stream */
  Array* counter = new_counter(3);
  tadwise_stream* other = new_stream(handle);
  tadwise_stream* queue = new_recording(handle);
  OK(tadwise_stream_wait(other, queue, &error));
  OK(increment(other, counter));
  OK(tadwise_stream_wait(queue, other, &error));
  tadwise_graph* graph = ended(queue);
  for (int turn = 0; turn < 2; ++turn) launch(graph);
  EXPECT(counter, 2, 2, 2);
}

RUN_ON_EVERY_TARGET(ENTRY(every_call_is_replayed_on_new_data),
                    ENTRY(calls_run_in_order_and_see_numbers_that_change),
                    ENTRY(a_seed_and_an_index_advance_inside_the_graph),
                    ENTRY(counts_and_offsets_are_read_at_each_launch),
                    ENTRY(an_input_that_overlaps_the_output_is_copied_at_each_launch),
                    ENTRY(a_graph_outlives_its_handle_its_stream_and_its_expressions),
                    ENTRY(a_stream_may_be_destroyed_while_it_records),
                    ENTRY(a_stream_runs_calls_again_between_its_recordings),
                    ENTRY(launches_from_several_threads_and_streams_run_in_turn),
                    ENTRY(a_graph_runs_on_a_new_thread_and_with_other_thread_counts),
                    ENTRY(refusals_leave_the_recording_usable),
                    ENTRY(a_gpus_graph_refuses_host_memory_that_is_labelled_as_the_gpus),
                    ENTRY(a_recording_cannot_wait_for_a_stream_outside_it),
                    ENTRY(another_stream_of_a_gpu_may_join_a_recording),
                    ENTRY(a_free_with_no_stream_leaves_the_recording_usable),
                    ENTRY(graph_calls_refuse_what_is_missing),
                    ENTRY(a_bad_index_is_reported_on_the_launching_stream_and_later_calls_run),
                    ENTRY(objects_of_the_cpu_are_refused_on_a_gpu),
                    ENTRY(a_gpus_graph_refuses_offsets_on_the_host))
