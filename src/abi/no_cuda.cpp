// Stands in for src/cuda in a CPU-only build.
#include "core/backend.h"
#include "core/error.h"

namespace tadwise {

std::shared_ptr<Device> open_cuda_device(int32_t /*id*/) {
  fail(TADWISE_NO_DEVICE,
       "this libtadwise was built without CUDA; install the CUDA Toolkit (12 or later) and build "
       "it again");
}

int32_t cuda_device_count() noexcept { return 0; }

}  // namespace tadwise
