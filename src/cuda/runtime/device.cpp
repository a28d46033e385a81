#include "cuda/runtime/device.h"

#include <cstdlib>

#include "core/error.h"
#include "core/lazy.h"
#include "cuda/runtime/event.h"

namespace tadwise::cuda {
namespace {

constexpr int kOldestArch = 75;
// No GPU runs a larger cluster. Each stream asks the driver how large a one it can have.
constexpr int kLargestCluster = 16;

const Compiler& compiler() {
  static constinit Lazy<Compiler> opened;
  return opened.get([] { return std::make_unique<Compiler>(driver().version); });
}

CUdevice find_device(int32_t id) {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "counting GPUs");
  if (id < 0 || id >= count)
    fail(TADWISE_NO_DEVICE, "there is no CUDA device ", id, "; there are ", count);
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, id), "opening the GPU");
  return device;
}

// It is never released: that could take the context from under work that is still queued.
CUcontext primary_context(CUdevice device) {
  CUcontext context = nullptr;
  check(driver().cuDevicePrimaryCtxRetain(&context, device), "creating the GPU's context");
  return context;
}

std::vector<CudaDevice::Profile> profiles_of(CUdevice device) {
  const auto attribute = [&](CUdevice_attribute which) { return attribute_of(device, which); };
  const int hardware = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                       attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  if (hardware < kOldestArch) {
    fail(TADWISE_NO_DEVICE, "the GPU is sm_", hardware, ", but sm_", kOldestArch,
         " or later is needed");
  }
  const int sm_count = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  const int cluster = attribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) == 0 ? 1 : kLargestCluster;
  std::vector<CudaDevice::Profile> profiles;
  for (const int arch : {hardware, 90, 89, 86, 80, 75}) {
    if (!profiles.empty() && arch >= hardware) continue;
    const Target target = compiler().target_for(hardware, arch);
    profiles.push_back(
        {{target.arch, sm_count, attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
          attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
          target.arch >= 90 ? cluster : 1, attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)},
         target});
    // PTX must not ask for more resident threads than its own architecture has.
    int& threads = profiles.back().properties.threads_per_sm;
    if (arch < 90 && arch != 80) threads = std::min(threads, arch == 75 ? 1024 : 1536);
  }
  return profiles;
}

}  // namespace

CudaDevice::CudaDevice(int32_t id)
    : Device(TADWISE_CUDA, id),
      device_(find_device(id)),
      context_(primary_context(device_)),
      profiles_(profiles_of(device_)),
      profile_(&profiles_.front()),
      pool_(context_, device_, id),
      kernels_(*this, context_, compiler()),
      pinned_(context_) {
  compiler().check_loadable(profile().target, TADWISE_NO_DEVICE);
}

Stream& CudaDevice::host_stream() {
  const std::scoped_lock lock(host_stream_mutex_);
  if (host_stream_ == nullptr) host_stream_ = open_cpu_device()->create_stream();
  host_stream_->device().set("threads", concat(threads()));
  return *host_stream_;
}

std::unique_ptr<Stream> CudaDevice::create_stream() {
  const ContextScope api(context_);
  CUstream native = nullptr;
  check(api->cuStreamCreate(&native, CU_STREAM_NON_BLOCKING), "creating a stream");
  try {
    return make_stream(std::static_pointer_cast<CudaDevice>(shared_from_this()), native, true);
  } catch (...) {
    api->cuStreamDestroy(native);
    throw;
  }
}

// Our kernels and events belong to the GPU's primary context. They work on its streams, and on
// those of the green contexts that divide it.
void CudaDevice::check_usable(CUstream native) const {
  const ContextScope api(context_);
  CUcontext owner = nullptr;
  check(api->cuStreamGetCtx(native, &owner), "finding the stream's context");
  if (owner == context_) return;
  CUdevice device = 0;
  check(ContextScope(owner)->cuCtxGetDevice(&device), "finding the stream's GPU");
  if (device != device_)
    refuse("the stream is on CUDA device ", device, ", but the handle is for device ", id());
  void* green_context = nullptr;
  if (api->cuStreamGetGreenCtx != nullptr) api->cuStreamGetGreenCtx(native, &green_context);
  if (green_context == nullptr) {
    fail(TADWISE_UNSUPPORTED,
         "the stream is from a context that cuCtxCreate made. Create it in the ",
         "GPU's primary context (cuDevicePrimaryCtxRetain), which the CUDA runtime uses too");
  }
}

std::unique_ptr<Stream> CudaDevice::wrap_stream(void* native) {
  check_usable(static_cast<CUstream>(native));
  return make_stream(std::static_pointer_cast<CudaDevice>(shared_from_this()),
                     static_cast<CUstream>(native), false);
}

std::unique_ptr<Event> CudaDevice::create_event() {
  return std::make_unique<CudaEvent>(std::static_pointer_cast<CudaDevice>(shared_from_this()));
}

void CudaDevice::release_when_idle(void* data, int32_t memory_type) {
  if (memory_type == TADWISE_CPU) return std::free(data);
  const ContextScope api(context_);
  const CUresult waited = api->cuCtxSynchronize();
  check(memory_type == TADWISE_CUDA_HOST ? api->cuMemFreeHost(data)
                                         : api->cuMemFree(device_pointer(data)),
        "freeing memory");
  check(waited, "waiting for the GPU");
}

void CudaDevice::set_isa(std::string_view isa) {
  std::string choices = "auto";
  for (const Profile& profile : profiles_) {
    const std::string name = concat("sm_", profile.target.arch);
    if (isa == name || isa == "auto") {
      compiler().check_loadable(profile.target, TADWISE_UNSUPPORTED);
      profile_ = &profile;
      return;
    }
    choices += ", " + name;
  }
  fail(isa.starts_with("sm_") ? TADWISE_UNSUPPORTED : TADWISE_INVALID_ARGUMENT, "isa \"", isa,
       "\" is not one of this GPU's: ", choices);
}

std::string CudaDevice::isa() const { return concat("sm_", profile().target.arch); }

std::string CudaDevice::name() const {
  char text[256] = {};
  check(driver().cuDeviceGetName(text, sizeof text - 1, device_), "reading the GPU's name");
  return text;
}

}  // namespace tadwise::cuda

namespace tadwise {

std::shared_ptr<Device> open_cuda_device(int32_t id) {
  return std::make_shared<cuda::CudaDevice>(id);
}

int32_t cuda_device_count() noexcept {
  try {
    int count = 0;
    return cuda::driver().cuDeviceGetCount(&count) == CUDA_SUCCESS ? count : 0;
  } catch (const std::exception&) {
    return 0;
  }
}

}  // namespace tadwise
