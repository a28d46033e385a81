// The CUDA driver, opened on demand, so that the library loads where there is none.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <string>

namespace tadwise::cuda {

// clang-format off
#define TADWISE_DRIVER_FUNCTIONS(X)                                                               \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString)                           \
  X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute)                   \
  X(cuDevicePrimaryCtxRetain) X(cuCtxGetCurrent) X(cuCtxPushCurrent) X(cuCtxPopCurrent)           \
  X(cuCtxSynchronize) X(cuThreadExchangeStreamCaptureMode) X(cuPointerGetAttributes)              \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamIsCapturing)              \
  X(cuStreamWaitEvent) X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventQuery)        \
  X(cuEventSynchronize) X(cuMemPoolCreate) X(cuMemPoolDestroy) X(cuMemPoolSetAttribute)           \
  X(cuMemAllocFromPoolAsync) X(cuMemFreeAsync) X(cuMemFree) X(cuMemAllocManaged)                  \
  X(cuMemHostAlloc) X(cuMemFreeHost) X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync)                    \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuFuncSetAttribute)              \
  X(cuLaunchKernelEx) X(cuOccupancyMaxPotentialClusterSize) X(cuMemAlloc) X(cuStreamGetCtx)       \
  X(cuCtxGetDevice) X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuGraphDestroy)               \
  X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) X(cuGraphExecDestroy)
// clang-format on

// cuda.h's macros give members and symbols alike their version suffixes.
struct Driver {
#define TADWISE_MEMBER(name) decltype(&::name) name = nullptr;
  TADWISE_DRIVER_FUNCTIONS(TADWISE_MEMBER)
#undef TADWISE_MEMBER
  // CUDA 13's header asks for a version of cuEventElapsedTime that older drivers lack.
  CUresult (*event_elapsed_time)(float* milliseconds, CUevent start, CUevent end) = nullptr;
  // Null before CUDA 12.4, which has no green contexts.
  CUresult (*cuStreamGetGreenCtx)(CUstream stream, void** green_context) = nullptr;
  int version = 0;  // 13000 for CUDA 13.0
  uint32_t forks = 0;
};

// Fails with TADWISE_NO_DEVICE if there is no usable driver, and with TADWISE_UNSUPPORTED in the
// child of a process that had used it.
const Driver& driver();

void check(CUresult result, const char* doing);

// "12.4" for 12040. NVRTC's versions are numbered in the same way here.
std::string version_text(int version);

int attribute_of(CUdevice device, CUdevice_attribute which);

inline CUdeviceptr device_pointer(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

// While it lives, `context` is current, and our calls cannot break another stream's capture.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

  const Driver* operator->() const { return &driver_; }
  [[nodiscard]] bool is_capturing(CUstream stream) const;
  // Waits for all the context's queued work. Unlike cuCtxSynchronize, it breaks no stream's
  // capture.
  void wait_for_device() const;

 private:
  const Driver& driver_;
  CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool pushed_ = false;
};

// For destructors: after a fork, or once the driver has shut down, there is nothing left to
// release.
template <class Release>
void release_in(CUcontext context, const Release& release) noexcept {
  try {
    release(ContextScope(context));
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace tadwise::cuda
