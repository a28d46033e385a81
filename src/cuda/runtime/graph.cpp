#include "cuda/runtime/graph.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "cuda/runtime/fault_record.h"

namespace tadwise::cuda {

GraphResources::~GraphResources() {
  if (buffers_.is_empty() && !faults_) return;
  release_in(gpu_->context(), [](const ContextScope& api) { api.wait_for_device(); });
}

std::byte* GraphResources::allocate(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  return buffers_.lend(bytes, [&] {
    CUdeviceptr address = 0;
    check(ContextScope(gpu_->context())->cuMemAlloc(&address, bytes),
          concat("allocating ", bytes, " bytes on the GPU").c_str());
    const auto free = [context = gpu_->context()](std::byte* data) {
      release_in(context, [&](const ContextScope& api) { api->cuMemFree(device_pointer(data)); });
    };
    return GraphBuffers::Memory(reinterpret_cast<std::byte*>(address), free);
  });
}

bool GraphResources::release(std::byte* data) noexcept {
  const std::scoped_lock lock(mutex_);
  return buffers_.take_back(data);
}

tw::Faults* GraphResources::use_faults() {
  const std::scoped_lock lock(mutex_);
  if (!faults_) {
    faults_.reset(gpu_->pinned().take_faults(),
                  [gpu = gpu_](tw::Faults* record) { gpu->pinned().give_back(record); });
  }
  return faults_.get();
}

std::shared_ptr<GraphResources> GraphRecording::get() const {
  if (!is_recording_) return nullptr;
  const std::scoped_lock lock(mutex_);
  return resources_;
}

std::shared_ptr<GraphResources> GraphRecording::exchange(
    std::shared_ptr<GraphResources> resources) {
  const std::scoped_lock lock(mutex_);
  is_recording_ = resources != nullptr;
  return std::exchange(resources_, std::move(resources));
}

CudaGraph::CudaGraph(const std::shared_ptr<CudaDevice>& gpu, CUstream stream,
                     std::shared_ptr<GraphResources> resources)
    : ExecutableGraph(gpu), context_(gpu->context()), resources_(std::move(resources)) {
  const ContextScope api(context_);
  CUgraph captured = nullptr;
  check(api->cuStreamEndCapture(stream, &captured), "ending the capture");
  const CUresult result = api->cuGraphInstantiateWithFlags(&native_, captured, 0);
  api->cuGraphDestroy(captured);
  check(result, "instantiating the graph");
}

// The driver lets queued launches finish.
CudaGraph::~CudaGraph() {
  release_in(context_, [&](const ContextScope& api) { api->cuGraphExecDestroy(native_); });
}

void CudaGraph::launch(CUstream stream, CallReport& report) {
  const std::scoped_lock lock(mutex_);
  check(ContextScope(context_)->cuGraphLaunch(native_, stream), "launching the graph");
  report.launches += resources_->launches();
  if (report.is_verbose) report.note_method("launch a CUDA graph");
}

void GraphFaults::add(const SharedFaults& faults) {
  if (!faults) return;
  const std::scoped_lock lock(mutex_);
  if (const auto found = std::ranges::find(records_, faults, &Record::faults);
      found != records_.end()) {
    found->last_launch = ++launches_;
    return;
  }
  // A record that nothing else holds is of a destroyed graph, whose launches have all finished.
  // Dropping it keeps the list short on a stream that is never synchronized.
  std::erase_if(records_, [&](const Record& record) {
    if (record.faults.use_count() > 1) return false;
    take_faults(*record.faults, of_destroyed_graphs_);
    return true;
  });
  records_.push_back({faults, ++launches_});
}

GraphFaults::Records GraphFaults::launched_so_far() {
  const std::scoped_lock lock(mutex_);
  return records_;
}

void GraphFaults::take(const Records& finished, tw::Faults& found) {
  const std::scoped_lock lock(mutex_);
  take_faults(of_destroyed_graphs_, found);
  uint64_t last_finished = 0;
  for (const Record& record : finished) {
    take_faults(*record.faults, found);
    last_finished = std::max(last_finished, record.last_launch);
  }
  std::erase_if(records_,
                [&](const Record& record) { return record.last_launch <= last_finished; });
}

}  // namespace tadwise::cuda
