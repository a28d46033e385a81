#include "cuda/runtime/device.h"

#include <cstdlib>

#include "core/error.h"
#include "core/lazy.h"

namespace tadwise::cuda {
namespace {

constexpr int kOldestArch = 75;
// What the pool keeps for the next call, and does not give back to the driver.
constexpr uint64_t kKeptPoolBytes = uint64_t{256} << 20;

const Compiler& compiler() {
  static constinit Lazy<Compiler> opened;
  return opened.get([] { return std::make_unique<Compiler>(driver().version / 1000); });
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
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, device), "reading the GPU's properties");
    return value;
  };
  const int hardware = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                       attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  if (hardware < kOldestArch) {
    fail(TADWISE_NO_DEVICE, "the GPU is sm_", hardware, ", but sm_", kOldestArch,
         " or later is needed");
  }
  const int sm_count = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  // Clusters of 16 need 16 SMs in one group, which only a whole data-centre GPU is sure to have.
  const int cluster = attribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) == 0 ? 1
                      : hardware < 110 && sm_count >= 114                ? 16
                      : sm_count >= 16                                   ? 8
                                                                         : 4;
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

MemoryPool::MemoryPool(CUcontext context, int32_t device_id) : context_(context) {
  const ContextScope api(context_);
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device_id};
  check(api->cuMemPoolCreate(&native_, &properties), "creating a memory pool");
  uint64_t kept = kKeptPoolBytes;
  api->cuMemPoolSetAttribute(native_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept);
}

// Driver 580 can crash, on a thread of its own, if a pool goes while its frees are queued. Freeing
// pinned memory waits for them and, unlike cuCtxSynchronize, breaks no stream's capture.
MemoryPool::~MemoryPool() {
  release_in(context_, [&](const ContextScope& api) {
    if (void* byte = nullptr; api->cuMemHostAlloc(&byte, 1, 0) == CUDA_SUCCESS)
      api->cuMemFreeHost(byte);
    api->cuMemPoolDestroy(native_);
  });
}

CudaDevice::CudaDevice(int32_t id)
    : Device(TADWISE_CUDA, id),
      device_(find_device(id)),
      context_(primary_context(device_)),
      profiles_(profiles_of(device_)),
      profile_(&profiles_.front()),
      pool_(context_, id),
      kernels_(*this, context_, compiler()),
      pinned_(context_) {}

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

std::unique_ptr<Stream> CudaDevice::wrap_stream(void* native) {
  return make_stream(std::static_pointer_cast<CudaDevice>(shared_from_this()),
                     static_cast<CUstream>(native), false);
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
