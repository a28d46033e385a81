#include "core/backend.h"
#include "core/error.h"

namespace tadwise {

std::shared_ptr<Device> open_cpu_device() { fail(TADWISE_NO_DEVICE, "built without src/cpu"); }

}  // namespace tadwise
