#pragma once

namespace tadwise::cuda {

// Opens libnvrtc of CUDA `newest_major` or an earlier one, from TADWISE_NVRTC, the loader's path, a
// CUDA Toolkit or NVIDIA's pip wheel. Fails with TADWISE_NO_DEVICE, and says where it looked.
void* open_nvrtc(int newest_major);

}  // namespace tadwise::cuda
