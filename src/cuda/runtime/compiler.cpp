#include "cuda/runtime/compiler.h"

#include <dlfcn.h>

#include <algorithm>
#include <csignal>
#include <memory>
#include <mutex>

#include "core/error.h"
#include "core/float_mode.h"
#include "core/hash.h"
#include "cuda/runtime/driver.h"
#include "cuda/runtime/nvrtc_search.h"

namespace tadwise::cuda {
namespace {

// NVRTC replaces signal handlers while it compiles, and puts them back without SA_SIGINFO and
// SA_ONSTACK. Of compiles that overlap, the first saves the handlers and the last restores them, so
// that what is saved is always the host's own.
class SavedSignals {
 public:
  SavedSignals() {
    const std::scoped_lock lock(mutex);
    if (compiles++ > 0) return;
    for (int number = 1; number < kCount; ++number) sigaction(number, nullptr, &actions[number]);
  }
  SavedSignals(const SavedSignals&) = delete;
  SavedSignals& operator=(const SavedSignals&) = delete;
  ~SavedSignals() {
    const std::scoped_lock lock(mutex);
    if (--compiles > 0) return;
    for (int number = 1; number < kCount; ++number) {
      // A different handler is one that the host has put in meanwhile.
      struct sigaction now {};
      sigaction(number, nullptr, &now);
      const struct sigaction& saved = actions[number];
      if (now.sa_handler == saved.sa_handler && now.sa_flags != saved.sa_flags) {
        sigaction(number, &saved, nullptr);
      }
    }
  }

 private:
  static constexpr int kCount = 32;
  static constinit inline std::mutex mutex;
  static constinit inline int compiles = 0;
  static constinit inline struct sigaction actions[kCount] {};
};

// A message has room for only a few lines of a log, and warnings may come first.
std::string from_first_error(const std::string& log) {
  // The front end writes "error:" or "error #20:", and the assembler pads the word with spaces.
  size_t first = std::string::npos;
  for (const char* mark : {"error:", "error #", "error  ", "fatal  "})
    first = std::min(first, log.find(mark));
  return first == std::string::npos ? log : log.substr(log.rfind('\n', first) + 1);
}

}  // namespace

Compiler::Compiler(int driver_version) : driver_version_(driver_version) {
  const auto [library, version] = open_nvrtc(driver_version);
  version_ = version;
#define TADWISE_FIND(name)                                        \
  name = reinterpret_cast<decltype(name)>(dlsym(library, #name)); \
  if (name == nullptr)                                            \
    fail(TADWISE_NO_DEVICE, "NVRTC lacks " #name ": install version 12 or later");
  TADWISE_NVRTC_FUNCTIONS(TADWISE_FIND)
#undef TADWISE_FIND

  int arch_count = 0;
  nvrtcGetNumSupportedArchs(&arch_count);
  archs_.resize(arch_count);
  nvrtcGetSupportedArchs(archs_.data());

  Hash hash;
  for (const EmbeddedFile& file : kernel_files()) hash.add(file.text);
  files_digest_ = concat(hash.digest()[0], '.', hash.digest()[1]);
}

Target Compiler::target_for(int hardware_arch, int wanted_arch) const {
  int best = 0;
  for (const int arch : archs_) best = arch <= wanted_arch ? std::max(best, arch) : best;
  if (best == 0) fail(TADWISE_NO_DEVICE, "this NVRTC cannot compile for sm_", wanted_arch);
  return {best, best != hardware_arch};
}

void Compiler::check_loadable(Target target, tadwise_status status) const {
  if (!target.is_ptx || version_ <= driver_version_) return;
  fail(status, "kernels for sm_", target.arch, " reach this GPU as PTX, and the driver for CUDA ",
       version_text(driver_version_), " cannot load PTX from NVRTC ", version_text(version_),
       ". Update the driver, or set TADWISE_NVRTC to an NVRTC that is no newer than it");
}

std::vector<std::string> Compiler::options_for(Target target) const {
  std::vector<std::string> options = {
      concat(target.is_ptx ? "--gpu-architecture=compute_" : "--gpu-architecture=sm_", target.arch),
      "--std=c++17",
      "--fmad=false",
      "--device-int128",
      "--modify-stack-limit=false",
      "--device-as-default-execution-space"};
  // This leaves out declarations that no kernel here uses, such as those of textures.
  if (version_ >= 12040) options.emplace_back("--minimal");
  // Its own cache would start the driver, and store every kernel a second time.
  if (version_ >= 12090) options.emplace_back("--no-cache");
  return options;
}

std::string Compiler::identity(const std::string& source, Target target) const {
  std::string text = concat("nvrtc ", version_, " files ", files_digest_);
  for (const std::string& option : options_for(target)) text += ' ' + option;
  return concat(text, '\n', source);
}

std::string Compiler::compile(const std::string& source, Target target, std::string* report) const {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const EmbeddedFile& file : kernel_files()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  const std::vector<std::string> options = options_for(target);
  std::vector<const char*> arguments;
  for (const std::string& option : options) arguments.push_back(option.c_str());
  if (report != nullptr) arguments.push_back("--ptxas-options=-v");

  const DefaultFloatMode float_mode;
  const SavedSignals signals;
  nvrtcProgram program = nullptr;
  nvrtcResult result =
      nvrtcCreateProgram(&program, source.c_str(), "tadwise.cu", static_cast<int>(names.size()),
                         texts.data(), names.data());
  const std::unique_ptr<nvrtcProgram, decltype(nvrtcDestroyProgram)> owner(&program,
                                                                           nvrtcDestroyProgram);
  if (result == NVRTC_SUCCESS) {
    result = nvrtcCompileProgram(program, static_cast<int>(arguments.size()), arguments.data());
  }
  const auto fetch = [&](auto get_size, auto get) {
    size_t size = 0;
    get_size(program, &size);
    std::string bytes(size, '\0');
    get(program, bytes.data());
    return bytes;
  };
  if (result == NVRTC_ERROR_OUT_OF_MEMORY) throw std::bad_alloc();
  if (result != NVRTC_SUCCESS) {
    const bool is_too_old = version_ < kOldestCompleteNvrtc;
    fail(TADWISE_INTERNAL_ERROR, "NVRTC ", version_text(version_), " failed with code ",
         static_cast<int>(result), is_too_old ? " (some kernels need 12.1 or later)" : "", ": ",
         from_first_error(fetch(nvrtcGetProgramLogSize, nvrtcGetProgramLog)));
  }
  if (report != nullptr) *report = fetch(nvrtcGetProgramLogSize, nvrtcGetProgramLog);
  return target.is_ptx ? fetch(nvrtcGetPTXSize, nvrtcGetPTX)
                       : fetch(nvrtcGetCUBINSize, nvrtcGetCUBIN);
}

}  // namespace tadwise::cuda
