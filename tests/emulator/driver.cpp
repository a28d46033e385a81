// Stands in for libcuda.so.1: a tiny GPU whose memory is the host's heap, and whose work is done at
// once. These variables describe it, and are read each time that they matter:
//   EMULATOR_ARCH         its architecture (90)
//   EMULATOR_DEVICES      how many such GPUs there are (1)
//   EMULATOR_VERSION      the driver's CUDA version (13000)
//   EMULATOR_POOLS        0 if it has no memory pools
//   EMULATOR_CLUSTER      the largest cluster that it runs (4); a green context runs only half that
//   EMULATOR_INDEX_LIMIT  where 64-bit offsets begin
// A test may also set `emulator_countdown`, to make an allocation or a kernel's loading fail.
#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "threads.h"

struct CUctx_st {
  CUdevice device;
  CUcontext parent;  // of a green context
};

// The launches of one captured stream, and the memory that was freed during its capture.
struct Captured {
  struct Node {
    emulator::Launch launch;
    std::vector<char> parameters;
  };

  std::vector<Node> nodes;
  std::vector<CUdeviceptr> memory;

  ~Captured() {
    for (const CUdeviceptr data : memory) cuMemFree(data);
  }
};

struct CUstream_st {
  CUcontext context;
  std::shared_ptr<Captured> capture = nullptr;
};

struct CUgraph_st {
  std::shared_ptr<Captured> captured;
};

struct CUgraphExec_st {
  std::shared_ptr<Captured> captured;
};

struct CUevent_st {
  std::atomic<std::chrono::steady_clock::time_point> time;
};

// If it is not negative, so many more allocations and loadings succeed, and then one fails.
int emulator_countdown = -1;

namespace {

constexpr int kSharedBytes = 99 << 10;

int number_from(const char* variable, int otherwise) {
  return std::getenv(variable) != nullptr ? std::atoi(std::getenv(variable)) : otherwise;
}

std::mutex mutex;
auto& allocations = *new std::map<CUdeviceptr, size_t>;
CUctx_st primary_contexts[] = {{0, nullptr}, {1, nullptr}};
thread_local CUcontext context_stack[16];
thread_local int context_depth = 0;
thread_local bool has_queued_frees = false;

CUcontext current() { return context_stack[context_depth]; }

// The NULL stream and its kin are the current context's, and cannot be captured.
bool is_default(CUstream stream) { return reinterpret_cast<uintptr_t>(stream) <= 2; }
CUcontext context_of(CUstream stream) { return is_default(stream) ? current() : stream->context; }
Captured* capture_of(CUstream stream) {
  return is_default(stream) ? nullptr : stream->capture.get();
}

// The context whose modules a stream may launch.
CUcontext root_of(CUcontext context) {
  return context->parent != nullptr ? context->parent : context;
}

int largest_cluster(CUstream stream) {
  return number_from("EMULATOR_CLUSTER", 4) / (context_of(stream)->parent != nullptr ? 2 : 1);
}

bool is_due_to_fail() { return emulator_countdown >= 0 && emulator_countdown-- == 0; }

template <class Pointer>
CUresult allocate(Pointer* result, size_t bytes) {
  void* data = nullptr;
  if (is_due_to_fail() || bytes > size_t{1} << 32 || posix_memalign(&data, 256, bytes) != 0)
    return CUDA_ERROR_OUT_OF_MEMORY;
  std::memset(data, 0xFF, bytes);
  const std::scoped_lock lock(mutex);
  allocations[reinterpret_cast<CUdeviceptr>(data)] = bytes;
  *result = reinterpret_cast<Pointer>(data);
  return CUDA_SUCCESS;
}

bool has_pools() { return number_from("EMULATOR_POOLS", 1) != 0; }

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
CUresult cuDriverGetVersion(int* version) { return give(version, number_from("EMULATOR_VERSION", 13000)); }
CUresult cuGetErrorName(CUresult, const char** name) { return give(name, "EMULATED_ERROR"); }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "emulated"); }
CUresult cuDeviceGetCount(int* count) { return give(count, number_from("EMULATOR_DEVICES", 1)); }
CUresult cuDeviceGet(CUdevice* device, int id) { return give(device, id); }
CUresult cuDeviceGetName(char* name, int size, CUdevice) { std::snprintf(name, size, "emulated GPU"); return CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) { return give(context, &primary_contexts[device]); }
CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, current()); }
CUresult cuCtxGetDevice(CUdevice* device) { return give(device, current()->device); }
CUresult cuCtxPushCurrent(CUcontext context) { return give(&context_stack[++context_depth], context); }
CUresult cuCtxPopCurrent(CUcontext* context) { return give(context, context_stack[context_depth--]); }
CUresult cuCtxSynchronize() { return CUDA_SUCCESS; }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*) { return CUDA_SUCCESS; }
CUresult cuStreamCreate(CUstream* stream, unsigned) { return give(stream, new CUstream_st{current()}); }
CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) { return give(context, context_of(stream)); }
CUresult cuStreamDestroy(CUstream stream) { delete stream; return CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream) { return CUDA_SUCCESS; }
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) { return give(status, capture_of(stream) != nullptr ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE); }
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) { return is_default(stream) ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : give(&stream->capture, std::make_shared<Captured>()); }
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) { return give(graph, new CUgraph_st{std::move(stream->capture)}); }
CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) { return give(executable, new CUgraphExec_st{graph->captured}); }
CUresult cuGraphDestroy(CUgraph graph) { delete graph; return CUDA_SUCCESS; }
CUresult cuGraphExecDestroy(CUgraphExec executable) { delete executable; return CUDA_SUCCESS; }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return CUDA_SUCCESS; }
CUresult cuEventCreate(CUevent* event, unsigned) { return give(event, new CUevent_st); }
CUresult cuEventDestroy(CUevent event) { delete event; return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent event, CUstream) { return give(&event->time, std::chrono::steady_clock::now()); }
CUresult cuEventQuery(CUevent) { return CUDA_SUCCESS; }
CUresult cuEventSynchronize(CUevent) { return CUDA_SUCCESS; }
CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps*) { return has_pools() ? give_handle(pool) : CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void*) { return CUDA_SUCCESS; }
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* data, size_t bytes, CUmemoryPool, CUstream) { return has_pools() ? allocate(data, bytes) : CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuMemAlloc(CUdeviceptr* data, size_t bytes) { return allocate(data, bytes); }
CUresult cuMemAllocManaged(CUdeviceptr* data, size_t bytes, unsigned) { return allocate(data, bytes); }
CUresult cuMemHostAlloc(void** data, size_t bytes, unsigned) { return allocate(data, bytes); }
CUresult cuMemFreeHost(void* data) { has_queued_frees = false; return cuMemFree(reinterpret_cast<CUdeviceptr>(data)); }
CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }
CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) { return CUDA_SUCCESS; }
CUresult cuOccupancyMaxPotentialClusterSize(int* blocks, CUfunction, const CUlaunchConfig* config) { return give(blocks, largest_cluster(config->hStream)); }

// The next functions make other contexts for tests, and time events. Their declarations differ between
// CUDA's versions, so they have names of their own in C++, and the driver's for the linker.
#define EXPORTED_AS(name, function, ...) extern "C" CUresult function(__VA_ARGS__) asm(name); CUresult function(__VA_ARGS__)
EXPORTED_AS("cuCtxCreate_v2", create_context, CUcontext* context, unsigned, CUdevice device) { return cuCtxPushCurrent(*context = new CUctx_st{device, nullptr}); }
EXPORTED_AS("cuEventElapsedTime", elapsed_time, float* milliseconds, CUevent start, CUevent end) { return give(milliseconds, std::chrono::duration<float, std::milli>(end->time.load() - start->time.load()).count()); }
EXPORTED_AS("cuDeviceGetDevResource", get_resource) { return CUDA_SUCCESS; }
EXPORTED_AS("cuDevSmResourceSplitByCount", split_resource) { return CUDA_SUCCESS; }
EXPORTED_AS("cuDevResourceGenerateDesc", describe_resource) { return CUDA_SUCCESS; }
EXPORTED_AS("cuGreenCtxCreate", create_green_context, CUcontext* green, void*, CUdevice device) { return give(green, new CUctx_st{device, &primary_contexts[device]}); }
EXPORTED_AS("cuGreenCtxStreamCreate", create_green_stream, CUstream* stream, CUcontext green) { return give(stream, new CUstream_st{green}); }
EXPORTED_AS("cuStreamGetGreenCtx", green_context_of, CUstream stream, CUcontext* green) { return give(green, stream->context->parent != nullptr ? stream->context : nullptr); }
// clang-format on

// The real driver crashes only now and then.
CUresult cuMemPoolDestroy(CUmemoryPool) {
  if (!has_queued_frees) return CUDA_SUCCESS;
  std::fputs("a memory pool was destroyed while frees were queued\n", stderr);
  std::abort();
}

CUresult cuMemFreeAsync(CUdeviceptr data, CUstream stream) {
  if (!has_pools()) return CUDA_ERROR_NOT_SUPPORTED;
  if (Captured* capture = capture_of(stream)) {
    capture->memory.push_back(data);
    return CUDA_SUCCESS;
  }
  has_queued_frees = true;
  return cuMemFree(data);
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
      {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, has_pools() ? 1 : 0},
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
  if (is_due_to_fail()) return CUDA_ERROR_OUT_OF_MEMORY;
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
  const auto constant = [&](const char* name) {
    return *static_cast<unsigned*>(dlsym(dlopen(module.dli_fname, RTLD_NOW), name));
  };
  if (current() == nullptr || root_of(context_of(config->hStream)) != current())
    return CUDA_ERROR_INVALID_HANDLE;
  if (static_cast<int>(launch.cluster) > std::max(largest_cluster(config->hStream), 1))
    return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  if (launch.blocks == 0 || launch.threads == 0 || launch.threads > constant("max_threads") ||
      launch.shared_bytes > kSharedBytes || launch.blocks % launch.cluster != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (Captured* capture = capture_of(config->hStream)) {
    const auto* parameters = static_cast<const char*>(arguments[0]);
    capture->nodes.push_back({launch, {parameters, parameters + constant("parameter_bytes")}});
  } else {
    emulator::run(launch);
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream) {
  for (const Captured::Node& node : executable->captured->nodes) {
    emulator::Launch launch = node.launch;
    launch.parameters = node.parameters.data();
    emulator::run(launch);
  }
  return CUDA_SUCCESS;
}
