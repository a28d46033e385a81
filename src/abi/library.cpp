#include <algorithm>
#include <cstring>

#include "abi/boundary.h"

namespace tadwise {

tadwise_status report(tadwise_error* error, tadwise_status status, const char* function,
                      const char* message) noexcept {
  if (error == nullptr) return status;
  char* next = error->message;
  char* const last = next + sizeof error->message - 1;
  for (const char* part : {function, ": ", message}) {
    size_t length = std::min(std::strlen(part), static_cast<size_t>(last - next));
    while (length > 0 && (part[length] & 0xC0) == 0x80) --length;
    next = std::copy_n(part, length, next);
  }
  *next = '\0';
  return status;
}

}  // namespace tadwise

TADWISE_EXPORT const char* tadwise_status_name(tadwise_status status) {
  static constexpr const char* kNames[] = {
      "TADWISE_OK",           "TADWISE_INVALID_ARGUMENT", "TADWISE_BAD_EXPRESSION",
      "TADWISE_UNSUPPORTED",  "TADWISE_NO_DEVICE",        "TADWISE_OUT_OF_MEMORY",
      "TADWISE_DEVICE_ERROR", "TADWISE_INTERNAL_ERROR"};
  return status >= 0 && status < std::ssize(kNames) ? kNames[status] : "unknown status";
}

TADWISE_EXPORT int32_t tadwise_version(void) { return TADWISE_VERSION_NUMBER; }

TADWISE_EXPORT int32_t tadwise_device_count(int32_t device_type) {
  if (device_type == TADWISE_CPU) return 1;
  return device_type == TADWISE_CUDA ? tadwise::cuda_device_count() : 0;
}
