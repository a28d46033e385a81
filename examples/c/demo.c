/* One decoding step for a batch of sequences, over a vocabulary of 128,256 words, with all four
 * calls. It runs on the GPU if there is one, checks its results, and prints each call's speed. */
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <tadwise/tadwise.h>
#include <time.h>

enum { kWords = 128256, kBeams = 4, kRuns = 20 };

static tadwise_error error;
static tadwise_stream* stream;
static int32_t device;

static void check(tadwise_status status) {
  if (status == TADWISE_OK) return;
  fprintf(stderr, "%s: %s\n", tadwise_status_name(status), error.message);
  exit(1);
}

static size_t bytes_of(const tadwise_tensor* tensor) {
  size_t bytes = sizeof(float);
  for (int axis = 0; axis < tensor->ndim; ++axis) bytes *= (size_t)tensor->shape[axis];
  return bytes;
}

static tadwise_tensor allocate(int32_t device_type, int32_t ndim, const int64_t* shape) {
  tadwise_tensor tensor = {NULL, device_type, 0, ndim, TADWISE_F32, shape, NULL, 0};
  check(tadwise_alloc(stream, device_type, bytes_of(&tensor), &tensor.data, &error));
  return tensor;
}

static tadwise_tensor copy_to(int32_t device_type, const tadwise_tensor* source) {
  const tadwise_tensor copy = allocate(device_type, source->ndim, source->shape);
  check(tadwise_copy(stream, source, &copy, &error));
  return copy;
}

static tadwise_tensor random_on_host(int32_t ndim, const int64_t* shape, float low, float high) {
  const tadwise_tensor tensor = allocate(TADWISE_CPU, ndim, shape);
  float* values = tensor.data;
  for (size_t at = 0; at < bytes_of(&tensor) / sizeof(float); ++at) {
    values[at] = low + (high - low) * (float)rand() / (float)RAND_MAX;
  }
  return tensor;
}

static double seconds_when_idle(void) {
  struct timespec now;
  check(tadwise_stream_synchronize(stream, &error));
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* The first call is not timed: on a GPU it compiles a kernel. */
#define TIMED(name, input, output, call)                                         \
  do {                                                                           \
    check(call);                                                                 \
    const double start = seconds_when_idle();                                    \
    for (int run = 0; run < kRuns; ++run) check(call);                           \
    const double seconds = (seconds_when_idle() - start) / kRuns;                \
    printf("%-16s %9.1f us %8.1f GB/s\n", name, seconds * 1e6,                   \
           (double)(bytes_of(&(input)) + bytes_of(&(output))) / seconds * 1e-9); \
  } while (0)

/* The chance of a beam's likeliest word, in plain double arithmetic. */
static double best_chance(const float* logits, const float* bias, double temperature) {
  double sum = 0;
  double best = 0;
  for (int word = 0; word < kWords; ++word) {
    const double weight = exp(30 * tanh(logits[word] / 30.0) / temperature + bias[word]);
    sum += weight;
    best = fmax(best, weight);
  }
  return best / sum;
}

int main(void) {
  tadwise_handle* handle = NULL;
  device = TADWISE_CUDA;
  if (tadwise_handle_create(device, 0, &handle, &error) != TADWISE_OK) {
    printf("No GPU, so the CPU it is. (%s)\n", error.message);
    device = TADWISE_CPU;
    check(tadwise_handle_create(device, 0, &handle, &error));
  }
  char name[256];
  check(tadwise_handle_get(handle, "name", name, sizeof name, &error));
  check(tadwise_stream_create(handle, &stream, &error));

  const int64_t sequences = device == TADWISE_CUDA ? 128 : 32;
  const int64_t by_sequence[] = {sequences, kWords};
  const int64_t by_beam[] = {sequences * kBeams, kWords};
  const int64_t one_per_beam[] = {sequences * kBeams, 1};
  const tadwise_tensor host_logits = random_on_host(2, by_sequence, -10, 10);
  const tadwise_tensor host_bias = random_on_host(1, by_beam + 1, -2, 0);
  const tadwise_tensor host_temperature = random_on_host(2, one_per_beam, 0.5F, 1.5F);
  const tadwise_tensor logits = copy_to(device, &host_logits);
  const tadwise_tensor bias = copy_to(device, &host_bias);
  const tadwise_tensor temperature = copy_to(device, &host_temperature);
  const tadwise_tensor beams = allocate(device, 2, by_beam);
  const tadwise_tensor scaled = allocate(device, 2, by_beam);
  const tadwise_tensor chances = allocate(device, 2, by_beam);
  const tadwise_tensor best = allocate(device, 2, one_per_beam);
  const tadwise_tensor inputs[] = {beams, temperature};
  const int32_t words_axis = 1;
  tadwise_expr* cap = NULL;
  check(tadwise_expr_compile("x, t", NULL, "30 * tanh(x * (1 / 30)) / t", &cap, &error));

  printf("%d beams of %d words on %s\n", (int)by_beam[0], kWords, name);
  TIMED("repeat_tads", logits, beams,
        tadwise_repeat_tads(stream, &logits, 0, NULL, &beams, &error));
  TIMED("element_apply", beams, scaled,
        tadwise_element_apply(stream, cap, inputs, 2, &scaled, 1, &error));
  TIMED("softmax_bias", scaled, chances,
        tadwise_softmax_bias(stream, &scaled, &bias, words_axis, 0, &chances, &error));
  TIMED("reduce_same", chances, best,
        tadwise_reduce_same(stream, TADWISE_MAX, &chances, &words_axis, 1, &best, &error));
  TIMED("(a plain copy)", beams, scaled, tadwise_copy(stream, &beams, &scaled, &error));

  const tadwise_tensor host_best = copy_to(TADWISE_CPU, &best);
  int wrong = 0;
  for (int64_t beam = 0; beam < by_beam[0]; ++beam) {
    const double wanted = best_chance((float*)host_logits.data + beam / kBeams * kWords,
                                      host_bias.data, ((float*)host_temperature.data)[beam]);
    wrong += !(fabs(((float*)host_best.data)[beam] / wanted - 1) < 1e-4);
  }
  printf("%d of %d results are wrong.\n", wrong, (int)by_beam[0]);

  const tadwise_tensor all[] = {host_logits, host_bias, host_temperature, host_best, logits, bias,
                                temperature, beams,     scaled,           chances,   best};
  for (size_t at = 0; at < sizeof all / sizeof all[0]; ++at)
    check(tadwise_free(stream, all[at].data, &error));
  tadwise_expr_destroy(cap);
  tadwise_stream_destroy(stream);
  tadwise_handle_destroy(handle);
  return wrong != 0;
}
