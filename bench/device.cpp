#include "device.h"

#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <stdexcept>
#include <thread>

namespace bench {
namespace {

// The driver is opened by name, so that the benchmark builds and runs without it.
template <class... Arguments>
std::function<void()> driver_call(const char* name, Arguments... arguments) {
  const auto function =
      reinterpret_cast<int (*)(Arguments...)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name));
  return [=] {
    if (function == nullptr || function(arguments...) != 0)
      throw std::runtime_error(std::string(name) + " failed");
  };
}

}  // namespace

Device::Device(int32_t type) : type(type) {
  tadwise_error error;
  tadwise_handle* handle = nullptr;
  check(tadwise_handle_create(type, 0, &handle, &error), error);
  handle_.reset(handle, tadwise_handle_destroy);
  tadwise_stream* stream = nullptr;
  check(tadwise_stream_create(handle, &stream, &error), error);
  stream_.reset(stream, tadwise_stream_destroy);
  if (type == TADWISE_CPU) return;
  void* context = nullptr;
  driver_call("cuDevicePrimaryCtxRetain", &context, 0)();
  driver_call("cuCtxSetCurrent", context)();
}

std::string Device::get(const char* key) const {
  tadwise_error error;
  char value[256];
  check(tadwise_handle_get(handle(), key, value, sizeof value, &error), error);
  return value;
}

void Device::set(const char* key, const char* value) const {
  tadwise_error error;
  check(tadwise_handle_set(handle(), key, value, &error), error);
}

std::vector<std::shared_ptr<void>> Device::allocate(Case& workload) const {
  std::vector<std::shared_ptr<void>> memory;
  for (auto* operands : {&workload.inputs, &workload.outputs}) {
    for (Operand& operand : *operands) {
      if (operand.updated_input >= 0) continue;
      tadwise_error error;
      check(tadwise_alloc(stream(), type, operand.stored * operand.element_size(), &operand.data,
                          &error),
            error);
      memory.emplace_back(operand.data, [](void* data) { tadwise_free(nullptr, data, nullptr); });
    }
  }
  workload.bind();
  return memory;
}

double Device::time(const std::function<void()>& call, int calls) const {
  tadwise_error error;
  check(tadwise_stream_synchronize(stream(), &error), error);
  const auto start = std::chrono::steady_clock::now();
  for (int turn = 0; turn < calls; ++turn) call();
  check(tadwise_stream_synchronize(stream(), &error), error);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

std::function<void()> Device::capture(const std::function<void()>& call, int calls) const {
  tadwise_error error;
  check(tadwise_graph_begin(stream(), &error), error);
  std::exception_ptr failure;
  try {
    for (int turn = 0; turn < calls; ++turn) call();
  } catch (const std::exception&) {
    // The recording must still end, or it would fail the cases that follow.
    failure = std::current_exception();
  }
  tadwise_graph* recorded = nullptr;
  check(tadwise_graph_end(stream(), &recorded, &error), error);
  const std::shared_ptr<tadwise_graph> graph(recorded, tadwise_graph_destroy);
  if (failure) std::rethrow_exception(failure);
  return [stream = stream_, graph] {
    tadwise_error error;
    check(tadwise_graph_launch(stream.get(), graph.get(), &error), error);
  };
}

std::function<void()> Device::bare_launch() const {
  void* module = nullptr;
  void* kernel = nullptr;
  driver_call("cuModuleLoadData", &module,
              ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry idle() { ret; }")();
  driver_call("cuModuleGetFunction", &kernel, module, "idle")();
  return driver_call("cuLaunchKernel", kernel, 1, 1, 1, 128, 1, 1, 0,
                     tadwise_stream_native(stream()), nullptr, nullptr);
}

double Device::copy_rate() const {
  Case buffers("copy\telement\tu8[536870912]\ty = a\tu8\t2", type);
  const auto memory = allocate(buffers);
  auto* source = static_cast<char*>(buffers.inputs[0].data);
  auto* target = static_cast<char*>(buffers.outputs[0].data);
  const size_t bytes = buffers.inputs[0].stored;
  const size_t threads = type == TADWISE_CPU ? std::stoul(get("threads")) : 0;
  std::function<void()> copy = [&] {
    std::vector<std::jthread> workers;
    for (size_t share = bytes / threads, at = 0; at < threads; ++at)
      workers.emplace_back(std::memcpy, target + at * share, source + at * share, share);
  };
  if (type == TADWISE_CUDA)
    copy =
        driver_call("cuMemcpyDtoDAsync_v2", target, source, bytes, tadwise_stream_native(stream()));
  if (type == TADWISE_CPU) std::memset(source, 1, bytes);
  double times[7];
  for (double& seconds : times) seconds = time(copy, type == TADWISE_CPU ? 1 : 20);
  std::ranges::sort(times);
  return 2.0 * static_cast<double>(bytes) / times[3];
}

}  // namespace bench
