// The keys of tadwise_handle_set and tadwise_handle_get, and host memory.
#include <cstdlib>

#include "core/backend.h"
#include "core/environment.h"
#include "core/error.h"
#include "core/process.h"

namespace tadwise {
namespace {

[[noreturn]] void refuse_key(std::string_view key) {
  refuse("unknown key \"", key, "\"; the keys are threads, isa, cache_dir, batch_invariant, ",
         "scratch_peak, name, kernels_compiled and launches");
}

}  // namespace

Device::Device(int32_t type, int32_t id)
    : type_(type),
      id_(id),
      is_verbose_(is_verbose_by_default()),
      threads_(default_threads()),
      cache_dir_(default_cache_dir()) {}

void Device::set(std::string_view key, std::string_view value) {
  if (key == "threads") {
    threads_ = parse_threads(value, "threads");
  } else if (key == "isa") {
    set_isa(value);
  } else if (key == "cache_dir") {
    std::string directory(value);
    const std::scoped_lock lock(process_mutex());
    cache_dir_.swap(directory);
  } else if (key == "batch_invariant") {
    if (value != "0" && value != "1")
      refuse("batch_invariant is \"", value, "\", but must be \"0\" or \"1\"");
    is_batch_invariant_ = value == "1";
  } else if (key == "scratch_peak") {
    if (value != "0") refuse("scratch_peak can only be set to \"0\", not to \"", value, "\"");
    scratch_peak_ = 0;
  } else if (key == "name" || key == "kernels_compiled" || key == "launches") {
    refuse("the key \"", key, "\" is read-only");
  } else {
    refuse_key(key);
  }
}

std::string Device::get(std::string_view key) const {
  if (key == "threads") return concat(threads());
  if (key == "isa") return isa();
  if (key == "cache_dir") return cache_dir();
  if (key == "batch_invariant") return is_batch_invariant() ? "1" : "0";
  if (key == "scratch_peak") return concat(scratch_peak_.load());
  if (key == "name") return name();
  if (key == "kernels_compiled") return concat(kernels_compiled());
  if (key == "launches") return concat(launches_.load());
  refuse_key(key);
}

std::string Device::cache_dir() const {
  const std::scoped_lock lock(process_mutex());
  return cache_dir_;
}

void Device::count_call(int64_t launches, size_t scratch_bytes) {
  launches_.fetch_add(launches, std::memory_order_relaxed);
  size_t peak = scratch_peak_.load(std::memory_order_relaxed);
  while (scratch_bytes > peak && !scratch_peak_.compare_exchange_weak(peak, scratch_bytes)) {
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
