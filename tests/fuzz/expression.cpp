// Three bytes choose the dtypes, and the rest is a body. Whatever compiles is run.
#include <cstring>
#include <string>

#include "core/dtype.h"
#include "fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < 3) return 0;
  const std::string body(data + 3, data + size);
  tadwise_expr* expr = nullptr;
  tadwise_error error;
  tadwise_status status =
      tadwise_expr_compile("a, b", data[2] < 128 ? nullptr : "a", body.c_str(), &expr, &error);
  if (status == TADWISE_OK) {
    const int64_t shape[] = {2, 9};
    uint64_t values[3][18];
    tadwise_tensor tensors[3];
    for (size_t at = 0; at < sizeof values; ++at)
      reinterpret_cast<uint8_t*>(values)[at] = data[at % size] * (at % 5);
    for (int at = 0; at < 3; ++at) {
      tensors[at] = {
          values[at], TADWISE_CPU, 0, 2, tadwise::kDTypes[data[at] % tadwise::kDTypeCount].code,
          shape,      nullptr,     0};
    }
    status = tadwise_element_apply(cpu_stream(), expr, tensors, 2, tensors + 2, 1, &error);
    tadwise_expr_destroy(expr);
  }
  require(status == TADWISE_OK ||
          (status <= TADWISE_UNSUPPORTED && std::strlen(error.message) > 20));
  return 0;
}
