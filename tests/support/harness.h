/* Runs one suite on every device and instruction set that the machine has. Every test runs on
 * the smallest stack that the docs promise is enough.
 *   TADWISE_TEST_DEVICE  cpu or cuda: only that one, and exit with 77 (skipped) if it is missing
 *   TADWISE_TEST_ISA     only this "isa"
 *   TADWISE_TEST_SHARD   i/n: only every nth case of each sweep, from the ith
 *   TADWISE_TEST_FILTER  only the tests whose names match this pattern */
#pragma once

/* clang-format off */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <cmocka.h>
/* clang-format on */

#include "tadwise/tadwise.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

extern tadwise_handle* handle;
extern tadwise_stream* stream;
extern tadwise_error error;
extern int32_t device_type;

#define TEST(name) static void name(void** state __attribute__((unused)))
#define ENTRY(name) cmocka_unit_test_teardown(name, end_test)
#define RUN_ON_EVERY_TARGET(...)                                \
  int main(void) {                                              \
    const struct CMUnitTest tests[] = {__VA_ARGS__};            \
    return run_on_every_target(tests, (size_t)COUNT_OF(tests)); \
  }
int run_on_every_target(const struct CMUnitTest* tests, size_t count);
int end_test(void** state);

/* Runs `body` on a thread with the promised stack, and waits for it. */
enum { kPromisedStackBytes = 128 << 10 };
void run_on_new_thread(void* (*body)(void*), void* argument);

/* Loops over a sweep. Each case has its own seed, and frees its arrays at its end. */
#define FOR_CASES(name, count) for (int name = -1; next_case(&name, count);)
bool next_case(int* number, int count);
/* For a sweep whose reference is slow. A GPU and the CPU's widest instruction set take every case,
 * and the other sets and the sanitizers a share of them. */
#define FOR_COSTLY_CASES(name, count) \
  FOR_CASES(name, count)              \
    if (takes_costly_case(name))
bool takes_costly_case(int number);
/* A GPU compiles a kernel for most cases of a sweep, so it may take fewer of them than the CPU. It
 * also takes larger sizes to fill. */
static inline int by_device(int on_cpu, int on_gpu) {
  return device_type == TADWISE_CPU ? on_cpu : on_gpu;
}

/* Says what a failure from here on is about. */
void describe(const char* format, ...) __attribute__((format(printf, 1, 2)));
void fail_with(const char* format, ...) __attribute__((format(printf, 1, 2), noreturn));

#define OK(call) check_status(call, TADWISE_OK, "", #call)
#define REFUSED(call, status, words) check_status(call, status, words, #call)
#define INVALID(call, words) REFUSED(call, TADWISE_INVALID_ARGUMENT, words)
void check_status(tadwise_status got, tadwise_status wanted, const char* words, const char* call);

/* It lives until the case or the test ends. */
tadwise_expr* compile(const char* inputs, const char* outputs, const char* body);
void release_later(void (*release)(void*), void* object);
/* An array of zeros, which may be empty. It is freed when the case or the test ends. */
void* allocated(size_t count, size_t size);

int64_t setting(const char* key);
void only_on(int32_t wanted_device_type);

uint64_t random_bits(void);
int64_t random_below(int64_t end);
double random_between(double low, double high);
#define PICK(array) ((array)[random_below(COUNT_OF(array))])
