/* Fails each of the library's allocations and thread starts in turn, by standing in for
 * the C library's functions. Sanitizers stand in for them too, so it is not built with those. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>

#include "support/workload.h"

void* __libc_malloc(size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);
void __libc_free(void* data);

static uintptr_t library_start;
static uintptr_t library_end;
static atomic_long countdown = -1;
static atomic_long chances;
static void* _Atomic live[1 << 16];
static atomic_int live_count;

static int find_library(struct dl_phdr_info* module, size_t size, void* unused) {
  (void)size, (void)unused;
  if (strstr(module->dlpi_name, "libtadwise") == NULL) return 0;
  library_start = module->dlpi_addr;
  for (int at = 0; at < module->dlpi_phnum; ++at) {
    const ElfW(Phdr)* segment = &module->dlpi_phdr[at];
    if (segment->p_flags & PF_X) library_end = library_start + segment->p_vaddr + segment->p_memsz;
  }
  return 1;
}

#define IS_LIBRARY_CALLING \
  ((uintptr_t)__builtin_return_address(0) - library_start < library_end - library_start)
#define SHOULD_FAIL (IS_LIBRARY_CALLING && ++chances > 0 && countdown-- == 0)

static void* note_live(void* data, bool is_ours) {
  for (int at = 0; is_ours; ++at) {
    void* none = NULL;
    if (!atomic_compare_exchange_strong(&live[at], &none, data)) continue;
    if (at >= live_count) live_count = at + 1;
    break;
  }
  return data;
}

static int count_live(void) {
  int count = 0;
  for (int at = 0; at < live_count; ++at) count += live[at] != NULL;
  return count;
}

void* malloc(size_t bytes) {
  return SHOULD_FAIL ? NULL : note_live(__libc_malloc(bytes), IS_LIBRARY_CALLING);
}

void* aligned_alloc(size_t alignment, size_t bytes) {
  return SHOULD_FAIL ? NULL : note_live(__libc_memalign(alignment, bytes), IS_LIBRARY_CALLING);
}

int posix_memalign(void** data, size_t alignment, size_t bytes) {
  if (SHOULD_FAIL) return ENOMEM;
  *data = note_live(__libc_memalign(alignment, bytes), IS_LIBRARY_CALLING);
  return 0;
}

void free(void* data) {
  for (int at = 0; data != NULL && at < live_count; ++at) {
    if (live[at] == data) live[at] = NULL;
  }
  __libc_free(data);
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*),
                   void* argument) {
  __typeof__(pthread_create)* real = dlsym(RTLD_NEXT, "pthread_create");
  return SHOULD_FAIL ? EAGAIN : real(thread, attributes, start, argument);
}

static int refusals;

/* A call that runs out of memory must say so, and work when it is made again. */
#define RETRIED(call)                                      \
  do {                                                     \
    const tadwise_status status = call;                    \
    refusals += status == TADWISE_OUT_OF_MEMORY;           \
    OK(status == TADWISE_OUT_OF_MEMORY ? (call) : status); \
  } while (0)

/* From a handle's creation to its end. */
static void live_a_life(Workload workload, int first_call, int end_call) {
  tadwise_handle* own = NULL;
  tadwise_stream* queue = NULL;
  tadwise_expr* expr = NULL;
  void* data = NULL;
  RETRIED(tadwise_handle_create(device_type, 0, &own, &error));
  RETRIED(tadwise_handle_set(own, "threads", "3", &error));

  RETRIED(tadwise_stream_create(own, &queue, &error));
  RETRIED(tadwise_expr_compile("x", NULL, kWorkloadMap, &expr, &error));
  RETRIED(tadwise_alloc(queue, device_type, 100, &data, &error));
  workload.expr = expr;
  for (int number = first_call; number < end_call; ++number)
    RETRIED(run_call(&workload, number, queue, &error));
  OK(tadwise_stream_synchronize(queue, &error));
  tadwise_event* event = NULL;
  RETRIED(tadwise_event_create(own, &event, &error));
  RETRIED(tadwise_event_record(queue, event, &error));
  tadwise_event_destroy(event);
  OK(tadwise_free(queue, data, &error));
  tadwise_expr_destroy(expr);
  tadwise_stream_destroy(queue);
  tadwise_handle_destroy(own);
}

TEST(each_allocation_and_thread_start_fails_in_turn) {
  dl_iterate_phdr(find_library, NULL);
  /* A GPU's handle is slow to make, so there it is one call, and every seventh allocation. */
  const bool on_cpu = device_type == TADWISE_CPU;
  const Workload* workload = new_workload(50000);
  live_a_life(*workload, 0, kWorkloadCalls);
  const int live_before = count_live();
  refusals = 0;
  for (long turn = 0; turn == 0 || countdown < 0; turn += on_cpu ? 1 : 7) {
    describe("failing at %ld", turn);
    countdown = turn;
    live_a_life(*workload, on_cpu ? 0 : 4, on_cpu ? kWorkloadCalls : 5);
    assert_int_equal(count_live(), live_before);
  }
  countdown = -1;
  assert_true(refusals > 20);
  expect_workload(workload);
}

/* A graph that could not be finished is lost, so the whole recording is made again. */
static tadwise_status record_and_launch(const Workload* workload, tadwise_stream* queue) {
  tadwise_graph* graph = NULL;
  RETRIED(tadwise_graph_begin(queue, &error));
  for (int number = 0; number < kWorkloadCalls; ++number)
    RETRIED(run_call(workload, number, queue, &error));
  const tadwise_status ended = tadwise_graph_end(queue, &graph, &error);
  if (ended == TADWISE_OK) RETRIED(tadwise_graph_launch(queue, graph, &error));
  tadwise_graph_destroy(graph);
  return ended;
}

TEST(each_allocation_of_a_graph_fails_in_turn) {
  only_on(TADWISE_CPU);
  dl_iterate_phdr(find_library, NULL);
  const Workload* workload = new_workload(50);
  OK(record_and_launch(workload, stream));
  expect_workload(workload);
  const int live_before = count_live();
  refusals = 0;
  for (long turn = 0; turn == 0 || countdown < 0; ++turn) {
    describe("failing at %ld", turn);
    const Workload* twin = twin_of(workload);
    countdown = turn;
    RETRIED(record_and_launch(twin, stream));
    assert_true(have_same_bits(workload, twin));
    assert_int_equal(count_live(), live_before);
  }
  countdown = -1;
  assert_true(refusals > kWorkloadCalls);
}

TEST(a_small_warm_call_allocates_nothing_and_starts_no_thread) {
  const Workload* workload = new_workload(5);
  assert_true(run_all(workload, stream));
  const long before = chances;
  for (int number = 0; number < kWorkloadStagesCall; ++number)
    OK(run_call(workload, number, stream, &error));
  assert_int_equal(chances, before);
}

RUN_ON_EVERY_TARGET(ENTRY(each_allocation_and_thread_start_fails_in_turn),
                    ENTRY(each_allocation_of_a_graph_fails_in_turn),
                    ENTRY(a_small_warm_call_allocates_nothing_and_starts_no_thread))
