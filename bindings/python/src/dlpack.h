// The structures of DLPack 1.x that hold a tadwise_tensor, which is a DLTensor.
#pragma once

#include <cstdint>

#include "tadwise/tadwise.h"

namespace binding::dlpack {

struct Version {
  uint32_t major;
  uint32_t minor;
};

struct Managed {
  static constexpr const char* kCapsuleName = "dltensor";
  tadwise_tensor tensor;
  void* context;
  void (*deleter)(Managed*);
};

struct ManagedVersioned {
  static constexpr const char* kCapsuleName = "dltensor_versioned";
  static constexpr uint64_t kReadOnly = 1;
  static constexpr uint64_t kIsCopied = 2;
  Version version;
  void* context;
  void (*deleter)(ManagedVersioned*);
  uint64_t flags;
  tadwise_tensor tensor;
};

// The functions return 0, or set a Python exception.
struct ExchangeTable {
  static constexpr const char* kCapsuleName = "dlpack_exchange_api";
  Version version;
  const ExchangeTable* previous;
  void* allocate;
  int (*managed_from_object)(void* object, ManagedVersioned** managed);
  void* managed_to_object;
  int (*tensor_from_object)(void* object, tadwise_tensor* tensor);  // may be null
  int (*current_stream)(int32_t device_type, int32_t device_id, void** stream);
};

}  // namespace binding::dlpack
