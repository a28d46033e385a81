// Three bytes choose the dtypes and shapes, and the rest is a body. Whatever compiles is run.
#include <cstring>
#include <numeric>
#include <string>
#include <vector>

#include "core/dtype.h"
#include "fuzz.h"

namespace {

void require_success_or_a_reason(tadwise_status status, const tadwise_error& error) {
  require(status == TADWISE_OK ||
          (status <= TADWISE_UNSUPPORTED && std::strlen(error.message) > 20));
}

// tadwise_apply must take the output that tadwise_apply_results asks for. Only the data can still
// be wrong: an index may be out of range.
void apply_to_its_result(const tadwise_expr* expr, const tadwise_tensor* inputs, int32_t axis) {
  tadwise_error error;
  tadwise_result result;
  const tadwise_status status =
      tadwise_apply_results(expr, inputs, 2, &axis, 1, nullptr, 0, &result, 1, &error);
  require_success_or_a_reason(status, error);
  if (status != TADWISE_OK) return;
  std::vector<std::byte> bytes(std::accumulate(result.shape, result.shape + result.ndim,
                                               (result.dtype >> 8 & 0xFF) / 8, std::multiplies()));
  const tadwise_tensor out{bytes.data(), TADWISE_CPU,  0,       result.ndim,
                           result.dtype, result.shape, nullptr, 0};
  require(tadwise_apply(cpu_stream(), expr, inputs, 2, &axis, 1, &out, 1, &error) == TADWISE_OK ||
          std::strstr(error.message, "out of range") != nullptr);
}

}  // namespace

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
    constexpr int64_t kShapes[][2] = {{2, 9}, {2, 1}, {1, 9}, {0, 9}};
    for (int at = 0; at < 2; ++at) tensors[at].shape = kShapes[data[at] / 64];
    apply_to_its_result(expr, tensors, data[2] % 2);
    tadwise_expr_destroy(expr);
  }
  require_success_or_a_reason(status, error);
  return 0;
}
