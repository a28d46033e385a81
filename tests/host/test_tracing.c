/* What a user can see of a call: the key "launches", TADWISE_VERBOSE's line, and the NVTX range. */
#include <dlfcn.h>
#include <fnmatch.h>
#include <unistd.h>

#include "support/workload.h"

static bool on_gpu(void) { return device_type == TADWISE_CUDA; }

TEST(launches_counts_the_work_that_was_done) {
  Array* x = filled(input(TADWISE_F32, SHAPE(1000), DENSE), 1);
  const tadwise_tensor operands[] = {tensor(x), tensor(output(TADWISE_F32, SHAPE(1000), DENSE)),
                                     tensor(output(TADWISE_F32, SHAPE(999), DENSE)),
                                     tensor(output(TADWISE_F32, SHAPE(0, 1000), DENSE))};
  const int64_t before = setting("launches");
  OK(tadwise_copy(stream, &operands[0], &operands[1], &error));
  assert_int_equal(setting("launches"), before + 1);

  INVALID(tadwise_copy(stream, &operands[0], &operands[2], &error), "does not broadcast");
  OK(tadwise_copy(stream, &operands[0], &operands[3], &error));
  assert_int_equal(setting("launches"), before + 1);

  /* An input that overlaps the output is copied aside first. */
  tadwise_tensor reversed = operands[0];
  reversed.strides = (const int64_t[]){-1};
  reversed.byte_offset += 999 * sizeof(float);
  OK(tadwise_copy(stream, &reversed, &operands[0], &error));
  assert_int_equal(setting("launches"), before + 3);

  INVALID(tadwise_handle_set(handle, "launches", "0", &error), "read-only");
}

static void destroy_stream(void* object) { tadwise_stream_destroy(object); }

/* A stream of a new handle with no disk cache, made while TADWISE_VERBOSE has this value. */
static tadwise_status open_stream(const char* verbose, tadwise_stream** opened) {
  tadwise_handle* own = NULL;
  setenv("TADWISE_VERBOSE", verbose, 1);
  const tadwise_status status = tadwise_handle_create(device_type, 0, &own, &error);
  unsetenv("TADWISE_VERBOSE");
  if (status != TADWISE_OK) return status;
  OK(tadwise_handle_set(own, "cache_dir", "", &error));
  OK(tadwise_stream_create(own, opened, &error));
  release_later(destroy_stream, *opened);
  tadwise_handle_destroy(own);
  return status;
}

static FILE* captured;
static int usual_stderr;

static void capture_stderr(void) {
  captured = tmpfile();
  usual_stderr = dup(STDERR_FILENO);
  dup2(fileno(captured), STDERR_FILENO);
}

/* Ends the capture. It must have had one line for each of the shell patterns, and nothing more. */
static void expect_lines(int count, const char* const* patterns) {
  dup2(usual_stderr, STDERR_FILENO);
  close(usual_stderr);
  rewind(captured);
  char line[1024];
  int number = 0;
  for (; fgets(line, sizeof line, captured) != NULL; ++number) {
    line[strcspn(line, "\n")] = '\0';
    if (number >= count || fnmatch(patterns[number], line, 0) != 0)
      fail_with("line %d is: %s", number + 1, line);
  }
  fclose(captured);
  assert_int_equal(number, count);
}

TEST(verbose_prints_one_line_for_each_call) {
  tadwise_stream* verbose = NULL;
  OK(open_stream(" 1\r\n", &verbose));
  const tadwise_tensor x = tensor(filled(input(TADWISE_BF16, SHAPE(4, 64), DENSE), 1));
  const tadwise_tensor bias = tensor(filled(input(TADWISE_F32, SHAPE(64), DENSE), 1));
  const tadwise_tensor out = tensor(output(TADWISE_BF16, SHAPE(4, 64), DENSE));
  const tadwise_tensor empty = tensor(output(TADWISE_BF16, SHAPE(0, 4, 64), DENSE));
  const tadwise_tensor wide = tensor(output(TADWISE_F64, SHAPE(4, 64), DENSE));
  const tadwise_expr* expr = compile("x", NULL, "x * (index(0) + 1)");
  OK(tadwise_stream_synchronize(stream, &error));

  capture_stderr();
  tadwise_softmax_bias(verbose, &x, &bias, -1, 0, &out, NULL);
  tadwise_softmax_bias(verbose, &x, &bias, -1, 0, &out, NULL);
  tadwise_softmax_bias(verbose, &x, &bias, 2, 0, &out, NULL);
  tadwise_copy(verbose, &x, &empty, NULL);
  tadwise_element_apply(verbose, expr, &x, 1, &wide, 1, NULL);
  const tadwise_status finished = tadwise_stream_synchronize(verbose, NULL);
  const char* const patterns[] = {
      on_gpu() ? "tadwise_softmax_bias: cuda:0 x=bf16?4, 64? bias=f32?64? out=bf16?4, 64? "
                 "arithmetic=f32 method=\"fuse rows within warps*\" launches=1 scratch=0 "
                 "compiled=1"
               : "tadwise_softmax_bias: cpu x=bf16?4, 64? bias=f32?64? out=bf16?4, 64? "
                 "arithmetic=f32 method=\"softmax*\" launches=1 scratch=[1-9]* compiled=0",
      "tadwise_softmax_bias: * launches=1 * compiled=0", "tadwise_softmax_bias: failed: axis 2 *",
      "tadwise_copy: * out=bf16?0, 4, 64? arithmetic=none method=\"nothing to do\" launches=0 "
      "scratch=0 *",
      "tadwise_element_apply: * inputs?0?=bf16?4, 64? outputs?0?=f64?4, 64? arithmetic=i64,f64 "
      "method=\"map*"};
  expect_lines(COUNT_OF(patterns), patterns);
  assert_int_equal(finished, TADWISE_OK);
}

TEST(verbose_names_the_selections_scatters_segments_and_lists) {
  tadwise_stream* verbose = NULL;
  OK(open_stream("1", &verbose));
  const Workload* workload = new_workload(8);
  OK(tadwise_stream_synchronize(stream, &error));

  capture_stderr();
  for (int number = kWorkloadStagesCall + 1; number < kWorkloadCalls; ++number)
    run_call(workload, number, verbose, NULL);
  const tadwise_status finished = tadwise_stream_synchronize(verbose, NULL);
  const char* const patterns[] = {
      "tadwise_top_k: * indices=i32?3, 4? arithmetic=f32 * launches=[1-9]*",
      "tadwise_sample: * top_k=i32?? seed=i32?? tokens=i32?3? * launches=[1-9]*",
      "tadwise_scatter: * index=i32?3, 1? out=f32?3, 8? * launches=[1-9]*",
      "tadwise_reduce_segments: * offsets=i32?3? * launches=[1-9]*",
      "tadwise_apply_each: * launches=[1-9]*"};
  expect_lines(COUNT_OF(patterns), patterns);
  assert_int_equal(finished, TADWISE_OK);
}

TEST(verbose_is_off_unless_it_is_1) {
  static const char* const kOff[] = {"0", "", " "};
  const tadwise_tensor x = tensor(filled(input(TADWISE_F32, SHAPE(3), DENSE), 1));
  OK(tadwise_stream_synchronize(stream, &error));
  tadwise_stream* quiet = NULL;
  for (int at = 0; at < COUNT_OF(kOff); ++at) {
    OK(open_stream(kOff[at], &quiet));
    capture_stderr();
    const tadwise_status status = tadwise_copy(quiet, &x, &x, NULL);
    expect_lines(0, NULL);
    assert_int_equal(status, TADWISE_OK);
    OK(tadwise_stream_synchronize(quiet, &error));
  }
  INVALID(open_stream("yes", &quiet), "TADWISE_VERBOSE is \"yes\", but must be 0 or 1");
}

/* tests/host/profiler.c stands in for a profiler, where the build has NVTX's headers. */
TEST(each_call_is_an_nvtx_range) {
  const char* path = getenv("NVTX_INJECTION64_PATH");
  void* profiler = path == NULL ? NULL : dlopen(path, RTLD_NOW);
  char* log = profiler == NULL ? NULL : dlsym(profiler, "profiler_log");
  if (log == NULL) skip();
  const tadwise_tensor x = tensor(filled(input(TADWISE_F32, SHAPE(3), DENSE), 1));
  log[0] = '\0';
  OK(tadwise_softmax_bias(stream, &x, NULL, 0, 0, &x, &error));
  INVALID(tadwise_tile(stream, &x, NULL, &error), "out");
  assert_string_equal(log, "(tadwise_softmax_bias)(tadwise_tile)");
}

RUN_ON_EVERY_TARGET(ENTRY(launches_counts_the_work_that_was_done),
                    ENTRY(verbose_prints_one_line_for_each_call),
                    ENTRY(verbose_names_the_selections_scatters_segments_and_lists),
                    ENTRY(verbose_is_off_unless_it_is_1), ENTRY(each_call_is_an_nvtx_range))
