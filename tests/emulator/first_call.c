/* first_call ISA: makes a GPU handle and one call, and prints "it works" or why it does not. */
#include "support/harness.h"

int main(int argc, char** argv) {
  float value = 3;
  const tadwise_tensor on_host = {&value, TADWISE_CPU, 0, 0, TADWISE_F32, NULL, NULL, 0};
  tadwise_tensor on_gpu = {NULL, TADWISE_CUDA, 0, 0, TADWISE_F32, NULL, NULL, 0};
  const bool succeeded =
      argc == 2 && tadwise_handle_create(TADWISE_CUDA, 0, &handle, &error) == TADWISE_OK &&
      tadwise_handle_set(handle, "isa", argv[1], &error) == TADWISE_OK &&
      tadwise_stream_create(handle, &stream, &error) == TADWISE_OK &&
      tadwise_alloc(stream, TADWISE_CUDA, sizeof value, &on_gpu.data, &error) == TADWISE_OK &&
      tadwise_element_apply(stream, compile("x", NULL, "2 * x"), &on_host, 1, &on_gpu, 1, &error) ==
          TADWISE_OK &&
      tadwise_copy(stream, &on_gpu, &on_host, &error) == TADWISE_OK;
  puts(succeeded && value == 6 ? "it works" : error.message);
  return 0;
}
