// Stands in for NVRTC: it compiles a kernel with the host's compiler, under AddressSanitizer, in
// EMULATOR_KERNELS. EMULATOR_PLANT, as "old=>new", plants a fault in the kernels' sources.
//
// It is version 13.0, unless a file named "version" beside it has two other numbers. Then it acts
// as an installed NVRTC does, and needs the loader to find its built-ins by name.
#include <dlfcn.h>
#include <nvrtc.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

namespace fs = std::filesystem;

struct _nvrtcProgram {  // NOLINT(bugprone-reserved-identifier): nvrtc.h names it
  std::string source;
  std::map<std::string, std::string> headers;
  std::string image;
  std::string log;
};

namespace {

std::string text_of(const fs::path& path) {
  std::string text;
  std::getline(std::ifstream(path), text, '\0');
  return text;
}

void plant_fault(std::string& text) {
  const std::string fault =
      std::getenv("EMULATOR_PLANT") != nullptr ? std::getenv("EMULATOR_PLANT") : "";
  const size_t arrow = fault.find("=>");
  for (size_t found = 0;
       !fault.empty() && (found = text.find(fault.substr(0, arrow), found)) != std::string::npos;) {
    text.replace(found++, arrow, fault.substr(arrow + 2));
  }
}

nvrtcResult size_of(const std::string& text, size_t* size) {
  *size = text.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult copy_of(const std::string& text, char* target) {
  std::memcpy(target, text.c_str(), text.size() + 1);
  return NVRTC_SUCCESS;
}

std::string installed_version() {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&installed_version), &self);
  return text_of(fs::path(self.dli_fname).parent_path() / "version");
}

constexpr int kArchs[] = {75, 80, 86, 89, 90};

}  // namespace

// clang-format off
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { *count = std::size(kArchs); return NVRTC_SUCCESS; }
nvrtcResult nvrtcGetSupportedArchs(int* archs) { std::memcpy(archs, kArchs, sizeof kArchs); return NVRTC_SUCCESS; }
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { delete *program; return NVRTC_SUCCESS; }
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) { return size_of(program->log, size); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) { return copy_of(program->log, log); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) { return size_of(program->image, size); }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) { return copy_of(program->image, image); }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) { return size_of(program->image, size); }
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* image) { return copy_of(program->image, image); }
// clang-format on

nvrtcResult nvrtcVersion(int* major, int* minor) {
  std::istringstream(installed_version() + " 13 0") >> *major >> *minor;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int count,
                               const char* const* texts, const char* const* names) {
  *program = new _nvrtcProgram{source, {}, {}, {}};
  for (int at = 0; at < count; ++at) plant_fault((*program)->headers[names[at]] = texts[at]);
  (*program)->headers["base/platform.cuh"] = text_of(EMULATOR_SOURCES "/platform.cuh");
  (*program)->headers["threads.h"] = text_of(EMULATOR_SOURCES "/threads.h");
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int, const char* const* options) {
  if (!installed_version().empty() && dlopen("libnvrtc-builtins.so.0", RTLD_NOW) == nullptr)
    return NVRTC_ERROR_BUILTIN_OPERATION_FAILURE;
  const std::string arch = std::strrchr(options[0], '_') + 1;
  std::string everything = arch + program->source;
  for (const auto& [name, text] : program->headers) everything += text;
  const fs::path folder = std::getenv("EMULATOR_KERNELS");
  fs::create_directories(folder);
  const fs::path stem = folder / std::to_string(std::hash<std::string>()(everything));
  program->image = stem.string() + ".so";
  // check_routes reads the sources that a run asked for, even if an earlier run compiled them.
  std::ofstream(stem.string() + ".cpp") << program->source;
  if (fs::exists(program->image)) return NVRTC_SUCCESS;

  const fs::path draft = stem.string() + "." + std::to_string(gettid());
  for (const auto& [name, text] : program->headers) {
    fs::create_directories((draft / name).parent_path());
    std::ofstream(draft / name) << text;
  }
  std::ofstream(draft / "kernel.cpp") << program->source;
  // The fibers' stacks are not ones that the sanitizer knows.
  const std::string command =
      "cd '" + draft.string() +
      "' && env -u LD_PRELOAD " EMULATOR_COMPILER
      " -std=c++17 -I. -pipe -shared -nostdlib -fPIC -fno-exceptions -fno-strict-aliasing "
      "-ffp-contract=off"
      " -fsanitize=address,alignment -fsanitize-undefined-trap-on-error --param asan-stack=0"
      " -DEMULATED_ARCH=" +
      arch + " kernel.cpp -o kernel.so " EMULATOR_DRIVER " -lm 2>log";
  const bool compiled = std::system(command.c_str()) == 0;
  program->log = text_of(draft / "log");
  if (compiled) fs::rename(draft / "kernel.so", program->image);
  fs::remove_all(draft);
  return compiled ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}
