#include "cuda_driver.h"

#include <dlfcn.h>

#include "tadwise/tadwise.h"

namespace binding::cuda_driver {
namespace {

// Each function returns a CUresult, which is 0 for success.
template <class... Parameters>
class DriverFunction {
 public:
  explicit DriverFunction(const char* name) {
    void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (driver != nullptr) function_ = reinterpret_cast<Pointer>(dlsym(driver, name));
  }

  [[nodiscard]] bool succeeds(Parameters... arguments) const {
    return function_ != nullptr && function_(arguments...) == 0;
  }

 private:
  using Pointer = int (*)(Parameters...);
  Pointer function_ = nullptr;
};

}  // namespace

std::optional<int32_t> device_of(void* stream) {
  // Counting the GPUs also starts the driver.
  if (tadwise_device_count(TADWISE_CUDA) <= 1) return 0;
  static const DriverFunction<void*, void**> context_of("cuStreamGetCtx");
  static const DriverFunction<void*> push_context("cuCtxPushCurrent_v2");
  static const DriverFunction<int32_t*> current_device("cuCtxGetDevice");
  static const DriverFunction<void**> pop_context("cuCtxPopCurrent_v2");
  void* context = nullptr;
  if (!context_of.succeeds(stream, &context) || context == nullptr ||
      !push_context.succeeds(context))
    return std::nullopt;
  int32_t device = 0;
  const bool is_known = current_device.succeeds(&device);
  return pop_context.succeeds(&context) && is_known ? std::optional(device) : std::nullopt;
}

bool is_capturing(void* stream) {
  static const DriverFunction<void*, int*> capture_status("cuStreamIsCapturing");
  int status = 0;
  return capture_status.succeeds(stream, &status) && status != 0;
}

}  // namespace binding::cuda_driver
