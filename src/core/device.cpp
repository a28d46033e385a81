// The keys of tadwise_handle_set and tadwise_handle_get, and host memory.
#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "core/backend.h"
#include "core/error.h"
#include "core/process.h"

namespace tadwise {
namespace {

constexpr int kMostThreads = 1024;

std::string default_cache_dir() {
  const char* cache_home = secure_getenv("XDG_CACHE_HOME");
  if (cache_home != nullptr && cache_home[0] == '/') return concat(cache_home, "/tadwise");
  const char* home = secure_getenv("HOME");
  return home != nullptr && home[0] == '/' ? concat(home, "/.cache/tadwise") : "";
}

// `what` names where the text came from.
int parse_threads(std::string_view text, const char* what) {
  int threads = -1;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), threads);
  if (error != std::errc() || end != text.end() || threads < 0 || threads > kMostThreads) {
    refuse(what, " is \"", text, "\", but must be 1 to ", kMostThreads, ", or 0 for every core");
  }
  return threads;
}

int default_threads() {
  constexpr const char* kVariable = "TADWISE_NUM_THREADS";
  constexpr std::string_view kSpace = " \t\r\n";
  const char* value = secure_getenv(kVariable);
  std::string_view text = value != nullptr ? value : "";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  return text.empty() ? 0 : parse_threads(text, kVariable);
}

[[noreturn]] void refuse_key(std::string_view key) {
  refuse("unknown key \"", key, "\"; the keys are threads, isa, cache_dir, scratch_peak, name and ",
         "kernels_compiled");
}

}  // namespace

Device::Device(int32_t type, int32_t id)
    : type_(type), id_(id), threads_(default_threads()), cache_dir_(default_cache_dir()) {}

void Device::set(std::string_view key, std::string_view value) {
  if (key == "threads") {
    threads_ = parse_threads(value, "threads");
  } else if (key == "isa") {
    set_isa(value);
  } else if (key == "cache_dir") {
    std::string directory(value);
    const std::scoped_lock lock(process_mutex());
    cache_dir_.swap(directory);
  } else if (key == "scratch_peak") {
    if (value != "0") refuse("scratch_peak can only be set to \"0\", not to \"", value, "\"");
    scratch_peak_ = 0;
  } else if (key == "name" || key == "kernels_compiled") {
    refuse("the key \"", key, "\" is read-only");
  } else {
    refuse_key(key);
  }
}

std::string Device::get(std::string_view key) const {
  if (key == "threads") return concat(threads());
  if (key == "isa") return isa();
  if (key == "cache_dir") return cache_dir();
  if (key == "scratch_peak") return concat(scratch_peak_.load());
  if (key == "name") return name();
  if (key == "kernels_compiled") return concat(kernels_compiled());
  refuse_key(key);
}

std::string Device::cache_dir() const {
  const std::scoped_lock lock(process_mutex());
  return cache_dir_;
}

void Device::note_scratch(size_t bytes) {
  size_t peak = scratch_peak_.load(std::memory_order_relaxed);
  while (bytes > peak && !scratch_peak_.compare_exchange_weak(peak, bytes)) {
  }
}

std::byte* allocate_host(size_t bytes) {
  void* data = nullptr;
  if (posix_memalign(&data, 256, bytes) != 0) {
    fail(TADWISE_OUT_OF_MEMORY, "cannot allocate ", bytes, " bytes of host memory");
  }
  return static_cast<std::byte*>(data);
}

}  // namespace tadwise
