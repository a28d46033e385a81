// Stands in for libcuda.so.1: a tiny GPU whose memory is the host's heap, and whose work is done at
// once. EMULATOR_ARCH sets its architecture, and EMULATOR_INDEX_LIMIT where 64-bit offsets begin.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "threads.h"

namespace {

constexpr int kSharedBytes = 99 << 10;

int number_from(const char* variable, int otherwise) {
  return std::getenv(variable) != nullptr ? std::atoi(std::getenv(variable)) : otherwise;
}

std::mutex mutex;
auto& allocations = *new std::map<CUdeviceptr, size_t>;
thread_local CUcontext current = nullptr;
thread_local bool has_queued_frees = false;

template <class Pointer>
CUresult allocate(Pointer* result, size_t bytes) {
  void* data = nullptr;
  if (bytes > size_t{1} << 32 || posix_memalign(&data, 256, bytes) != 0)
    return CUDA_ERROR_OUT_OF_MEMORY;
  std::memset(data, 0xFF, bytes);
  const std::scoped_lock lock(mutex);
  allocations[reinterpret_cast<CUdeviceptr>(data)] = bytes;
  *result = reinterpret_cast<Pointer>(data);
  return CUDA_SUCCESS;
}

template <class Result, class Value>
CUresult give(Result* result, Value value) {
  *result = value;
  return CUDA_SUCCESS;
}

template <class Handle>
CUresult give_handle(Handle* result) {
  return give(result, reinterpret_cast<Handle>(&mutex));
}

}  // namespace

// clang-format off
CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return give(version, 13000); }
CUresult cuGetErrorName(CUresult, const char** name) { return give(name, "EMULATED_ERROR"); }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "emulated"); }
CUresult cuDeviceGetCount(int* count) { return give(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int) { return give(device, 0); }
CUresult cuDeviceGetName(char* name, int size, CUdevice) { std::snprintf(name, size, "emulated GPU"); return CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return give_handle(context); }
CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, current); }
CUresult cuCtxPushCurrent(CUcontext context) { return give(&current, context); }
CUresult cuCtxPopCurrent(CUcontext* context) { return give(context, std::exchange(current, nullptr)); }
CUresult cuCtxSynchronize() { return CUDA_SUCCESS; }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*) { return CUDA_SUCCESS; }
CUresult cuStreamCreate(CUstream* stream, unsigned) { return give_handle(stream); }
CUresult cuStreamDestroy(CUstream) { return CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream) { return CUDA_SUCCESS; }
CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) { return give(status, CU_STREAM_CAPTURE_STATUS_NONE); }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return CUDA_SUCCESS; }
CUresult cuEventCreate(CUevent* event, unsigned) { return give_handle(event); }
CUresult cuEventDestroy(CUevent) { return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent, CUstream) { return CUDA_SUCCESS; }
CUresult cuEventQuery(CUevent) { return CUDA_SUCCESS; }
CUresult cuEventSynchronize(CUevent) { return CUDA_SUCCESS; }
CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps*) { return give_handle(pool); }
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void*) { return CUDA_SUCCESS; }
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* data, size_t bytes, CUmemoryPool, CUstream) { return allocate(data, bytes); }
CUresult cuMemAllocManaged(CUdeviceptr* data, size_t bytes, unsigned) { return allocate(data, bytes); }
CUresult cuMemHostAlloc(void** data, size_t bytes, unsigned) { return allocate(data, bytes); }
CUresult cuMemFreeAsync(CUdeviceptr data, CUstream) { has_queued_frees = true; return cuMemFree(data); }
CUresult cuMemFreeHost(void* data) { has_queued_frees = false; return cuMemFree(reinterpret_cast<CUdeviceptr>(data)); }
CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }
CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) { return CUDA_SUCCESS; }
// clang-format on

// The real driver crashes only now and then.
CUresult cuMemPoolDestroy(CUmemoryPool) {
  if (!has_queued_frees) return CUDA_SUCCESS;
  std::fputs("a memory pool was destroyed while frees were queued\n", stderr);
  std::abort();
}

CUresult cuMemFree(CUdeviceptr data) {
  const std::scoped_lock lock(mutex);
  if (allocations.erase(data) == 0) return CUDA_ERROR_INVALID_VALUE;
  std::free(reinterpret_cast<void*>(data));
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr device, const void* host, size_t bytes, CUstream) {
  std::memcpy(reinterpret_cast<void*>(device), host, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void* host, CUdeviceptr device, size_t bytes, CUstream) {
  std::memcpy(host, reinterpret_cast<void*>(device), bytes);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  const int arch = number_from("EMULATOR_ARCH", 90);
  const std::map<CUdevice_attribute, int> values = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, arch / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, arch % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 2},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, kSharedBytes},
      {CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, arch >= 90 ? 1 : 0},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, number_from("EMULATOR_INDEX_LIMIT", INT32_MAX)}};
  return give(value, values.at(attribute));
}

// Only in the order that the library asks: the memory's type, its start and its size.
CUresult cuPointerGetAttributes(unsigned, CUpointer_attribute*, void** values,
                                CUdeviceptr pointer) {
  const std::scoped_lock lock(mutex);
  auto found = allocations.upper_bound(pointer);
  if (found == allocations.begin() || pointer >= (--found)->first + found->second)
    return CUDA_SUCCESS;
  *static_cast<unsigned*>(values[0]) = CU_MEMORYTYPE_DEVICE;
  *static_cast<CUdeviceptr*>(values[1]) = found->first;
  return give(static_cast<size_t*>(values[2]), found->second);
}

// An image is the path of a shared object.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  *module = static_cast<CUmodule>(dlopen(static_cast<const char*>(image), RTLD_NOW));
  return *module != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return give(function, static_cast<CUfunction>(dlsym(module, name)));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments,
                          void**) {
  emulator::Launch launch{reinterpret_cast<void (*)(const void*)>(function),
                          arguments[0],
                          config->gridDimX,
                          config->blockDimX,
                          config->sharedMemBytes,
                          1};
  for (unsigned at = 0; at < config->numAttrs; ++at) {
    if (config->attrs[at].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      launch.cluster = config->attrs[at].value.clusterDim.x;
  }
  Dl_info module;
  dladdr(function, &module);
  const auto max_threads =
      *static_cast<unsigned*>(dlsym(dlopen(module.dli_fname, RTLD_NOW), "max_threads"));
  if (current == nullptr || launch.blocks == 0 || launch.threads == 0 ||
      launch.threads > max_threads || launch.shared_bytes > kSharedBytes || launch.cluster > 4 ||
      launch.blocks % launch.cluster != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  emulator::run(launch);
  return CUDA_SUCCESS;
}
