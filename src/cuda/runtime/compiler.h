// NVRTC, opened on demand. It needs no GPU.
#pragma once

#include <nvrtc.h>

#include <span>
#include <string>
#include <vector>

#include "tadwise/tadwise.h"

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
  // Looks for an NVRTC that suits the driver (13000 for CUDA 13.0), or fails with
  // TADWISE_NO_DEVICE.
  explicit Compiler(int driver_version);

  // A driver runs machine code from a later minor version of NVRTC, but it cannot read that
  // version's PTX. So this fails with `status` if the target needs such PTX.
  void check_loadable(Target target, tadwise_status status) const;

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
  X(nvrtcGetNumSupportedArchs) X(nvrtcGetSupportedArchs) X(nvrtcCreateProgram) \
  X(nvrtcDestroyProgram) X(nvrtcCompileProgram) X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) \
  X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN) X(nvrtcGetPTXSize) X(nvrtcGetPTX)
  // clang-format on
#define TADWISE_MEMBER(name) decltype(&::name) name = nullptr;
  TADWISE_NVRTC_FUNCTIONS(TADWISE_MEMBER)
#undef TADWISE_MEMBER

  [[nodiscard]] std::vector<std::string> options_for(Target target) const;

  int driver_version_;
  int version_ = 0;  // counted as the driver's is
  std::vector<int> archs_;
  std::string files_digest_;
};

}  // namespace tadwise::cuda
