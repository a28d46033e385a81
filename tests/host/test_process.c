/* The host's own state is neither relied on nor changed. */
#include <dlfcn.h>
#include <fenv.h>
#include <float.h>
#include <locale.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

#ifdef __x86_64__
#include <cpuid.h>
#include <xmmintrin.h>
#else
#include <fpu_control.h>
#endif

#include "support/workload.h"

/* On a handle of its own with no disk cache, so that a GPU compiles every kernel. */
static bool run_afresh(const Workload* workload) {
  tadwise_handle* own = NULL;
  tadwise_stream* queue = NULL;
  const bool succeeded = tadwise_handle_create(device_type, 0, &own, NULL) == TADWISE_OK &&
                         tadwise_handle_set(own, "cache_dir", "", NULL) == TADWISE_OK &&
                         tadwise_stream_create(own, &queue, NULL) == TADWISE_OK &&
                         run_all(workload, queue) &&
                         tadwise_stream_synchronize(queue, NULL) == TADWISE_OK;
  tadwise_stream_destroy(queue);
  tadwise_handle_destroy(own);
  return succeeded;
}

/* The thread's floating-point mode, and its bits that turn subnormals into zeros. */
#ifdef __x86_64__
enum { kFlushBothWays = 0x8040, kStatusFlags = 0x3F };
static unsigned float_mode(void) { return _mm_getcsr() & ~(unsigned)kStatusFlags; }
static void set_float_mode(unsigned mode) { _mm_setcsr(mode); }
#else
enum { kFlushBothWays = 1 << 24 };
static unsigned float_mode(void) {
  fpu_control_t mode = 0;
  _FPU_GETCW(mode);
  return mode;
}
static void set_float_mode(unsigned mode) { _FPU_SETCW(mode); }
#endif

TEST(a_hostile_floating_point_mode) {
  Workload* workload = new_workload(100000);
  Array* tiny = ARRAY(TADWISE_F32, 0x1p-140, 1, 0);
  Array* out = output(TADWISE_F32, SHAPE(3), DENSE);
  const tadwise_tensor operands[] = {tensor(tiny), tensor(out)};
  tadwise_expr* expr = NULL;
  fenv_t usual;
  fegetenv(&usual);
  feclearexcept(FE_ALL_EXCEPT);
  fesetround(FE_UPWARD);
  feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
  set_float_mode(float_mode() | kFlushBothWays);
  const unsigned mode = float_mode();
  const bool succeeded =
      run_afresh(workload) &&
      tadwise_expr_compile("x", NULL, "x * 0.7 if x else 1 / x + 1e308 * 10", &expr, NULL) ==
          TADWISE_OK &&
      tadwise_element_apply(stream, expr, operands, 1, operands + 1, 1, NULL) == TADWISE_OK;
  const unsigned mode_after = float_mode();
  fesetenv(&usual);
  tadwise_expr_destroy(expr);
  assert_true(succeeded);
  assert_int_equal(mode_after, mode);
  expect_workload(workload);
  EXPECT(out, 0x1p-140L * 0.7F, 0.7F, INFINITY);
}

TEST(subnormals_still_work_after_a_call) {
  assert_true(run_all(new_workload(10), stream));
  volatile double least = DBL_MIN;
  assert_true(least / 2 != 0);
}

#ifdef __x86_64__
static bool can_see_upper_halves(void) {
  enum { kStateLeaf = 0xD, kHasXgetbv1 = 1 << 2 };
  unsigned features = 0;
  unsigned other = 0;
  return __get_cpuid_count(kStateLeaf, 1, &features, &other, &other, &other) &&
         (features & kHasXgetbv1) != 0;
}

/* XGETBV with ECX = 1 gives a bit for each group of registers that is in use. */
static bool upper_halves_are_in_use(void) {
  enum { kYmmUpperHalves = 1 << 2, kZmmUpperHalves = 1 << 6 };
  unsigned in_use = 0;
  __asm__ volatile("xgetbv" : "=a"(in_use) : "c"(1) : "edx");
  return (in_use & (kYmmUpperHalves | kZmmUpperHalves)) != 0;
}
#else
static bool can_see_upper_halves(void) { return false; }
static bool upper_halves_are_in_use(void) { return false; }
#endif

/* SSE code, in the library and in its caller, runs slowly while the upper halves are in use. */
TEST(the_upper_halves_of_the_avx_registers_are_left_clear) {
  only_on(TADWISE_CPU);
#ifndef __OPTIMIZE__
  skip(); /* GCC clears them only when it optimises */
#endif
  if (!can_see_upper_halves()) skip();
  const tadwise_expr* expr = compile("x", NULL, "x * x + 1");
  for (int columns = 2; columns <= 1024; columns *= 2) {
    describe("a row of %d", columns);
    const tadwise_tensor x = tensor(filled(input(TADWISE_F32, SHAPE(1, columns), DENSE), 1));
    const tadwise_tensor y = tensor(output(TADWISE_F32, SHAPE(1, columns), DENSE));
    const tadwise_status applied = tadwise_element_apply(stream, expr, &x, 1, &y, 1, NULL);
    const bool after_expression = upper_halves_are_in_use();
    const tadwise_status normalised = tadwise_softmax_bias(stream, &x, NULL, 1, 0, &y, NULL);
    const bool after_softmax = upper_halves_are_in_use();
    assert_true(applied == TADWISE_OK && normalised == TADWISE_OK);
    assert_false(after_expression);
    assert_false(after_softmax);
  }
}

TEST(a_decimal_comma_locale) {
  if (setlocale(LC_ALL, "de_DE.UTF-8") == NULL) skip();
  const Workload* workload = new_workload(100);
  const bool succeeded = run_afresh(workload);
  const char point = localeconv()->decimal_point[0];
  setlocale(LC_ALL, "C");
  assert_true(succeeded);
  assert_int_equal(point, ',');
  expect_workload(workload);
}

static void on_signal(int number, siginfo_t* information, void* context) {
  (void)number, (void)information, (void)context;
}

TEST(signal_handlers_the_stack_limit_and_the_context_are_left_alone) {
  static const int kSignals[] = {SIGINT, SIGTERM, SIGXFSZ, SIGUSR2, SIGHUP};
  const Workload* workload = new_workload(100000);
  struct sigaction ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  struct sigaction earlier[COUNT_OF(kSignals)];
  for (int at = 0; at < COUNT_OF(kSignals); ++at) sigaction(kSignals[at], &ours, &earlier[at]);
  struct rlimit limits[2];
  getrlimit(RLIMIT_STACK, &limits[0]);
  assert_true(run_afresh(workload));
  getrlimit(RLIMIT_STACK, &limits[1]);
  assert_memory_equal(&limits[0], &limits[1], sizeof limits[0]);
  for (int at = 0; at < COUNT_OF(kSignals); ++at) {
    sigaction(kSignals[at], &earlier[at], &ours);
    assert_true(ours.sa_sigaction == on_signal);
    assert_int_equal(ours.sa_flags & (SA_SIGINFO | SA_ONSTACK | SA_RESETHAND),
                     SA_SIGINFO | SA_ONSTACK);
  }
  if (device_type != TADWISE_CUDA) return;
  int (*current_context)(void**) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxGetCurrent");
  void* context = &error;
  assert_int_equal(current_context(&context), 0);
  assert_null(context);
}

static size_t allocated_bytes(void) {
#if __GLIBC_PREREQ(2, 33)
  return mallinfo2().uordblks;
#else
  return (size_t)mallinfo().uordblks;
#endif
}

TEST(memory_stays_flat_over_a_million_calls) {
  if (allocated_bytes() == 0) skip(); /* a sanitizer has taken the allocator over */
  const tadwise_tensor buffer = tensor(filled(input(TADWISE_F64, SHAPE(256), DENSE), 0));
  const tadwise_tensor result = tensor(output(TADWISE_F64, SHAPE(256), DENSE));
  const bool on_cpu = device_type == TADWISE_CPU;
  tadwise_expr* expr = NULL;
  size_t after_warming = 0;
  for (int call = 0; call < 1000000; ++call) {
    if (call == 200000) after_warming = allocated_bytes();
    if (call % 100 == 0) {
      char body[64];
      snprintf(body, sizeof body, "a * %d + 1", on_cpu ? call : call % 300);
      tadwise_expr_destroy(expr);
      OK(tadwise_expr_compile("a", NULL, body, &expr, &error));
    }
    const int64_t length = 1 + call % 251;
    tadwise_tensor both[] = {buffer, result};
    both[0].shape = both[1].shape = &length;
    both[0].dtype = kDTypes[on_cpu ? call % 7 : 11];
    OK(tadwise_element_apply(stream, expr, both, 1, both + 1, 1, &error));
  }
  tadwise_expr_destroy(expr);
  OK(tadwise_stream_synchronize(stream, &error));
  assert_in_range(allocated_bytes(), 0, after_warming + 500000);
}

RUN_ON_EVERY_TARGET(ENTRY(a_hostile_floating_point_mode), ENTRY(subnormals_still_work_after_a_call),
                    ENTRY(the_upper_halves_of_the_avx_registers_are_left_clear),
                    ENTRY(a_decimal_comma_locale),
                    ENTRY(signal_handlers_the_stack_limit_and_the_context_are_left_alone),
                    ENTRY(memory_stays_flat_over_a_million_calls))
