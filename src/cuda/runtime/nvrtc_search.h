#pragma once

namespace tadwise::cuda {

// NVRTC 12.0 compiles most kernels, but none with fp8 for sm_89 or with parameters past 4 KiB.
inline constexpr int kOldestCompleteNvrtc = 12010;

struct NvrtcLibrary {
  void* handle;  // from dlopen
  int version;   // 12010 for 12.1, as the driver counts
};

// Opens a libnvrtc whose kernels a driver of `driver_version` can load. It looks in TADWISE_NVRTC,
// or else on the loader's path, in CUDA Toolkits and in NVIDIA's pip wheels, and takes 12.0 only if
// it finds nothing later. It fails with TADWISE_NO_DEVICE, and says where it looked.
NvrtcLibrary open_nvrtc(int driver_version);

}  // namespace tadwise::cuda
