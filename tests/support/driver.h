/* CUDA's driver, for the tests that make its objects as a host would. */
#pragma once

#include <dlfcn.h>

#include "support/harness.h"

/* The driver's functions all take pointers and integers, and return 0 on success. */
#define DRIVER(name, ...) assert_int_equal(driver_function(#name)(__VA_ARGS__), 0)
typedef int (*DriverFunction)();

static inline DriverFunction driver_function(const char* name) {
  return (DriverFunction)dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
}

static inline void destroy_stream(void* queue) { tadwise_stream_destroy(queue); }
static inline void destroy_handle(void* own) { tadwise_handle_destroy(own); }

/* These last until the case or the test ends. */
static inline tadwise_handle* new_handle(int32_t device_id, const char* cache_dir) {
  tadwise_handle* own = NULL;
  OK(tadwise_handle_create(TADWISE_CUDA, device_id, &own, &error));
  release_later(destroy_handle, own);
  OK(tadwise_handle_set(own, "cache_dir", cache_dir, &error));
  return own;
}

static inline tadwise_stream* new_stream(tadwise_handle* own) {
  tadwise_stream* queue = NULL;
  OK(tadwise_stream_create(own, &queue, &error));
  release_later(destroy_stream, queue);
  return queue;
}

static inline void destroy_event(void* event) { tadwise_event_destroy(event); }

static inline tadwise_event* new_event(tadwise_handle* own) {
  tadwise_event* event = NULL;
  OK(tadwise_event_create(own, &event, &error));
  release_later(destroy_event, event);
  return event;
}
