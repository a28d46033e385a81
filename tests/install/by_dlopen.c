/* Loads the library, uses every device, unloads it, does it all again, and exits with no clean-up.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <tadwise/tadwise.h>

#define CALL(name, ...) ((__typeof__(name)*)dlsym(library, #name))(__VA_ARGS__)

static int use(void* library, int32_t device) {
  static float ones[1 << 20] = {1};
  float total = 0;
  const int64_t count = sizeof ones / sizeof ones[0];
  const tadwise_tensor host = {ones, TADWISE_CPU, 0, 1, TADWISE_F32, &count, NULL, 0};
  const tadwise_tensor result = {&total, TADWISE_CPU, 0, 0, TADWISE_F32, NULL, NULL, 0};
  tadwise_tensor x = {NULL, device, 0, 1, TADWISE_F32, &count, NULL, 0};
  tadwise_tensor sum = {NULL, device, 0, 0, TADWISE_F32, NULL, NULL, 0};
  tadwise_handle* handle = NULL;
  tadwise_stream* stream = NULL;
  tadwise_error error = {""};
  const tadwise_status opened = CALL(tadwise_handle_create, device, 0, &handle, &error);
  if (opened == TADWISE_NO_DEVICE && device == TADWISE_CUDA) return puts(error.message) < 0;
  if (opened || CALL(tadwise_stream_create, handle, &stream, &error) ||
      CALL(tadwise_alloc, stream, device, sizeof ones, &x.data, &error) ||
      CALL(tadwise_alloc, stream, device, sizeof total, &sum.data, &error) ||
      CALL(tadwise_copy, stream, &host, &x, &error) ||
      CALL(tadwise_reduce_same, stream, TADWISE_SUM, &x, NULL, TADWISE_ALL_AXES, &sum, &error) ||
      CALL(tadwise_copy, stream, &sum, &result, &error) ||
      CALL(tadwise_softmax_bias, stream, &x, NULL, 0, 0, &x, &error)) {
    fprintf(stderr, "%s\n", error.message);
  }
  return total != 1;
}

int main(int argc, char** argv) {
  for (int round = 0; round < 2; ++round) {
    void* library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (library == NULL || use(library, TADWISE_CPU) || use(library, TADWISE_CUDA)) return 1;
    if (argc > 2 && strcmp(argv[2], "dlclose") == 0) dlclose(library);
  }
  return 0;
}
