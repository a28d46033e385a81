// NVRTC, opened on demand. It needs no GPU.
#pragma once

#include <nvrtc.h>

#include <span>
#include <string>
#include <vector>

namespace tadwise::cuda {

struct EmbeddedFile {
  const char* name;
  const char* text;
};
// The files of kernels/, which the build embeds.
std::span<const EmbeddedFile> kernel_files();

struct Target {
  int arch;
  bool is_ptx;  // for the driver to finish, where the GPU is not exactly `arch`
};

class Compiler {
 public:
  // Looks for an NVRTC no newer than CUDA `newest_major`, or fails with TADWISE_NO_DEVICE.
  explicit Compiler(int newest_major);

  // The best that it can emit for a GPU of `hardware_arch` that is to act as `wanted_arch`.
  [[nodiscard]] Target target_for(int hardware_arch, int wanted_arch) const;

  // All that the image depends on.
  [[nodiscard]] std::string identity(const std::string& source, Target target) const;

  // With a `report`, the assembler's account of registers and spills goes there.
  std::string compile(const std::string& source, Target target,
                      std::string* report = nullptr) const;

 private:
  // clang-format off
#define TADWISE_NVRTC_FUNCTIONS(X)                                                             \
  X(nvrtcVersion) X(nvrtcGetNumSupportedArchs) X(nvrtcGetSupportedArchs) X(nvrtcCreateProgram) \
  X(nvrtcDestroyProgram) X(nvrtcCompileProgram) X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) \
  X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN) X(nvrtcGetPTXSize) X(nvrtcGetPTX)
  // clang-format on
#define TADWISE_MEMBER(name) decltype(&::name) name = nullptr;
  TADWISE_NVRTC_FUNCTIONS(TADWISE_MEMBER)
#undef TADWISE_MEMBER

  [[nodiscard]] std::vector<std::string> options_for(Target target) const;

  int version_ = 0;  // 1300 for 13.0
  std::vector<int> archs_;
  std::string files_digest_;
};

}  // namespace tadwise::cuda
