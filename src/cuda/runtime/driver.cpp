#include "cuda/runtime/driver.h"

#include <dlfcn.h>

#include <memory>

#include "core/error.h"
#include "core/lazy.h"
#include "core/process.h"

namespace tadwise::cuda {
namespace {

constexpr int kOldestDriver = 12010;

std::string describe(const Driver& api, CUresult result) {
  const char* name = "an unknown error";
  const char* text = "";
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &text);
  return concat(name != nullptr ? name : "an unknown error", " (", text != nullptr ? text : "",
                ")");
}

std::unique_ptr<Driver> open_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(TADWISE_NO_DEVICE, "no NVIDIA driver: looked for libcuda.so.1 on the loader's path (",
         dlerror(), "). Install the NVIDIA driver, or in a container pass the GPU through");
  }
  auto api = std::make_unique<Driver>();
  const auto find = [&]<class Function>(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(dlsym(library, symbol));
    if (function == nullptr) {
      fail(TADWISE_NO_DEVICE, "the NVIDIA driver lacks ", symbol,
           ": install one for CUDA 12.1 or later");
    }
  };
#define TADWISE_QUOTED(name) #name
#define TADWISE_FIND(name) find(api->name, TADWISE_QUOTED(name));
  TADWISE_DRIVER_FUNCTIONS(TADWISE_FIND)
#undef TADWISE_FIND
  find(api->event_elapsed_time, "cuEventElapsedTime");
  api->cuStreamGetGreenCtx =
      reinterpret_cast<decltype(api->cuStreamGetGreenCtx)>(dlsym(library, "cuStreamGetGreenCtx"));
  if (const CUresult result = api->cuInit(0); result != CUDA_SUCCESS) {
    fail(TADWISE_NO_DEVICE, "the NVIDIA driver found no usable GPU: ", describe(*api, result),
         ". Check nvidia-smi and CUDA_VISIBLE_DEVICES; CUDA also cannot start after a fork of a "
         "process that used it");
  }
  api->cuDriverGetVersion(&api->version);
  if (api->version < kOldestDriver) {
    fail(TADWISE_NO_DEVICE, "the NVIDIA driver is for CUDA ", version_text(api->version),
         ": install one for 12.1 or later");
  }
  api->forks = fork_count();
  return api;
}

}  // namespace

const Driver& driver() {
  static constinit Lazy<Driver> opened;
  const Driver& api = opened.get(open_driver);
  if (api.forks != fork_count()) {
    fail(TADWISE_UNSUPPORTED, "CUDA cannot be used after a fork of a process that used it: start ",
         "the child with exec or spawn, or use the CPU there");
  }
  return api;
}

void check(CUresult result, const char* doing) {
  if (result == CUDA_SUCCESS) return;
  fail(result == CUDA_ERROR_OUT_OF_MEMORY ? TADWISE_OUT_OF_MEMORY : TADWISE_DEVICE_ERROR, doing,
       " failed: ", describe(driver(), result));
}

std::string version_text(int version) { return concat(version / 1000, '.', version % 1000 / 10); }

int attribute_of(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, device), "reading the GPU's properties");
  return value;
}

ContextScope::ContextScope(CUcontext context) : driver_(driver()) {
  CUcontext current = nullptr;
  check(driver_.cuCtxGetCurrent(&current), "reading the current context");
  if (current != context) {
    check(driver_.cuCtxPushCurrent(context), "entering the device's context");
    pushed_ = true;
  }
  driver_.cuThreadExchangeStreamCaptureMode(&capture_mode_);
}

bool ContextScope::is_capturing(CUstream stream) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver_.cuStreamIsCapturing(stream, &status), "asking whether the stream is captured");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

// Freeing pinned memory waits.
void ContextScope::wait_for_device() const {
  if (void* byte = nullptr; driver_.cuMemHostAlloc(&byte, 1, 0) == CUDA_SUCCESS)
    driver_.cuMemFreeHost(byte);
}

ContextScope::~ContextScope() {
  driver_.cuThreadExchangeStreamCaptureMode(&capture_mode_);
  CUcontext ours = nullptr;
  if (pushed_) driver_.cuCtxPopCurrent(&ours);
}

}  // namespace tadwise::cuda
