#include "support/harness.h"

#include <pthread.h>

tadwise_handle* handle;
tadwise_stream* stream;
tadwise_error error;
int32_t device_type;

static char description[2048];
static int case_number = -1;
static int shard;
static int shard_count = 1;
static uint64_t random_state;
static bool takes_every_case;

static struct Owned {
  void (*release)(void*);
  void* object;
} * owned;
static int owned_count;
static int owned_before_sweep;

void release_later(void (*release)(void*), void* object) {
  owned = realloc(owned, (owned_count + 1) * sizeof *owned);
  owned[owned_count++] = (struct Owned){release, object};
}

void* allocated(size_t count, size_t size) {
  void* data = calloc(count + 1, size);
  release_later(free, data);
  return data;
}

static void release_down_to(int count) {
  while (owned_count > count) {
    --owned_count;
    owned[owned_count].release(owned[owned_count].object);
  }
}

int end_test(void** state) {
  (void)state;
  release_down_to(0);
  description[0] = '\0';
  case_number = -1;
  random_state = 0;
  return tadwise_handle_set(handle, "threads", "0", NULL) |
         tadwise_handle_set(handle, "batch_invariant", "0", NULL);
}

bool next_case(int* number, int count) {
  if (*number < 0) owned_before_sweep = owned_count;
  release_down_to(owned_before_sweep);
  *number = *number < 0 ? shard % count : *number + shard_count;
  case_number = *number;
  random_state = (uint64_t)*number << 32;
  return *number < count;
}

bool takes_costly_case(int number) {
#ifdef SANITIZED
  takes_every_case = false;
#endif
  return takes_every_case || number % 5 == 0;
}

void describe(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(description, sizeof description, format, arguments);
  va_end(arguments);
}

void fail_with(const char* format, ...) {
  char message[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  fail_msg("case %d, %s: %s", case_number, description, message);
  abort();
}

void check_status(tadwise_status got, tadwise_status wanted, const char* words, const char* call) {
  if (got == wanted && (got == TADWISE_OK || strstr(error.message, words) != NULL)) return;
  fail_with("%s gave %s (%s), not %s (%s)", call, tadwise_status_name(got),
            got == TADWISE_OK ? "" : error.message, tadwise_status_name(wanted), words);
}

static void release_expression(void* expr) { tadwise_expr_destroy(expr); }

tadwise_expr* compile(const char* inputs, const char* outputs, const char* body) {
  tadwise_expr* expr = NULL;
  OK(tadwise_expr_compile(inputs, outputs, body, &expr, &error));
  release_later(release_expression, expr);
  return expr;
}

int64_t setting(const char* key) {
  char value[32];
  OK(tadwise_handle_get(handle, key, value, sizeof value, &error));
  return atoll(value);
}

void only_on(int32_t wanted_device_type) {
  if (device_type != wanted_device_type) skip();
}

uint64_t random_bits(void) {
  uint64_t bits = random_state += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

int64_t random_below(int64_t end) { return (int64_t)(random_bits() % (uint64_t)end); }

double random_between(double low, double high) {
  return low + (high - low) * ((double)(random_bits() >> 11) * 0x1p-53);
}

static bool is_wanted(const char* variable, const char* value) {
  return getenv(variable) == NULL || strcmp(getenv(variable), value) == 0;
}

/* A new handle has the widest instruction set, until its "isa" is set. */
static bool is_default_isa(const char* isa) {
  char own[32];
  return tadwise_handle_get(handle, "isa", own, sizeof own, NULL) == TADWISE_OK &&
         strcmp(own, isa) == 0;
}

static int run_targets(const struct CMUnitTest* tests, size_t count) {
  const char* chosen_isa = getenv("TADWISE_TEST_ISA");
  const struct {
    int32_t type;
    const char* device;
    const char* isa;
  } targets[] = {{TADWISE_CPU, "cpu", "baseline"},
                 {TADWISE_CPU, "cpu", "avx2"},
                 {TADWISE_CPU, "cpu", "avx512"},
                 {TADWISE_CUDA, "cuda", chosen_isa != NULL ? chosen_isa : "auto"}};
  if (getenv("TADWISE_TEST_SHARD") != NULL)
    sscanf(getenv("TADWISE_TEST_SHARD"), "%d/%d", &shard, &shard_count);
  if (getenv("TADWISE_TEST_FILTER") != NULL) cmocka_set_test_filter(getenv("TADWISE_TEST_FILTER"));

  int failures = 0;
  int targets_run = 0;
  for (int index = 0; index < COUNT_OF(targets); ++index) {
    const char* isa = targets[index].isa;
    if (!is_wanted("TADWISE_TEST_DEVICE", targets[index].device) ||
        !is_wanted("TADWISE_TEST_ISA", isa))
      continue;
    device_type = targets[index].type;
    const bool has_device = tadwise_handle_create(device_type, 0, &handle, &error) == TADWISE_OK;
    takes_every_case = device_type == TADWISE_CUDA || chosen_isa != NULL || is_default_isa(isa);
    const bool is_there = has_device &&
                          tadwise_handle_set(handle, "isa", isa, &error) == TADWISE_OK &&
                          tadwise_stream_create(handle, &stream, &error) == TADWISE_OK;
    printf("%s, %s%s%s\n", targets[index].device, isa,
           is_there ? "" : ": skipped: ", is_there ? "" : error.message);
    fflush(stdout);
    if (is_there) {
      failures += _cmocka_run_group_tests(isa, tests, count, NULL, NULL);
      ++targets_run;
      tadwise_stream_destroy(stream);
    }
    tadwise_handle_destroy(handle);
  }
  return failures > 0 ? 1 : targets_run == 0 ? 77 : 0;
}

typedef struct Suite {
  const struct CMUnitTest* tests;
  size_t count;
  int exit_status;
} Suite;

static void* run_suite(void* argument) {
  Suite* suite = argument;
  suite->exit_status = run_targets(suite->tests, suite->count);
  return NULL;
}

void run_on_new_thread(void* (*body)(void*), void* argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
#ifndef SANITIZED /* their frames are several times larger */
  pthread_attr_setstacksize(&attributes, kPromisedStackBytes);
  /* A large frame must not step over the guard. */
  pthread_attr_setguardsize(&attributes, 1 << 20);
#endif
  pthread_t thread;
  if (pthread_create(&thread, &attributes, body, argument) != 0) abort();
  pthread_join(thread, NULL);
  pthread_attr_destroy(&attributes);
}

int run_on_every_target(const struct CMUnitTest* tests, size_t count) {
  Suite suite = {tests, count, 1};
  run_on_new_thread(run_suite, &suite);
  return suite.exit_status;
}
