#include "lists.h"

#include <vector>

namespace bench {

std::function<void()> small_list_call(const Device& device, int item_count) {
  static constexpr int64_t kLength = 64;
  constexpr int kInputs = 4;
  constexpr int kOutputs = 3;
  // Running this case gives one buffer of ones, which the items share out.
  Case ones(
      "ones\telement\tf32[" + std::to_string(kLength * kInputs * item_count) + "]\ty = 1\tf32\t1",
      device.type);
  const auto memory = device.allocate(ones);
  ones.run(device.stream());

  std::vector<tadwise_tensor> inputs;
  std::vector<tadwise_tensor> outputs;
  for (int number = 0; number < kInputs * item_count; ++number) {
    inputs.push_back({static_cast<float*>(ones.outputs[0].data) + number * kLength, device.type, 0,
                      1, TADWISE_F32, &kLength, nullptr, 0});
    if (number % kInputs < kOutputs) outputs.push_back(inputs.back());
  }
  tadwise_error error;
  tadwise_expr* compiled = nullptr;
  check(tadwise_expr_compile("w, m, v, g", "w, m, v",
                             "m = 0.9 * m + 0.1 * g; v = 0.999 * v + 0.001 * g * g; "
                             "w -= 1e-3 * (m / (sqrt(v) + 1e-8) + 0.01 * w)",
                             &compiled, &error),
        error);
  const std::shared_ptr<tadwise_expr> adamw(compiled, tadwise_expr_destroy);
  return [&device, memory, inputs, outputs, adamw, item_count] {
    tadwise_error error;
    check(tadwise_apply_each(device.stream(), adamw.get(), inputs.data(), kInputs, nullptr, 0,
                             outputs.data(), kOutputs, item_count, &error),
          error);
  };
}

}  // namespace bench
