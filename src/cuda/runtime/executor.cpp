#include "cuda/runtime/executor.h"

#include <algorithm>
#include <bit>
#include <memory_resource>
#include <optional>
#include <vector>

#include "core/counts.h"

namespace tadwise::cuda {

namespace {

bool has_clusters(const Launch& launch) { return launch.shape.cluster > 1; }

}  // namespace

Executor::Executor(CudaDevice& gpu, StreamState& stream, CallReport& report)
    : gpu_(gpu),
      stream_(stream),
      report_(report),
      api_(gpu.context()),
      profile_(gpu.profile()),
      is_captured_(api_.is_capturing(stream.native)) {}

// A problem is first planned for the largest clusters, even once the stream is known to have
// smaller ones. So its plan, and the bits of its result, do not depend on the calls before it.
Plan Executor::plan(std::span<const AnyProblem> problems) {
  const int known_cluster = stream_.largest_cluster;
  Plan plan = make_plan(profile_.properties, problems, known_cluster);
  if (known_cluster == 0 && std::ranges::any_of(plan.launches, has_clusters))
    plan = make_plan(profile_.properties, problems, largest_cluster(plan));
  return plan;
}

int Executor::largest_cluster(AnyProblem problem) {
  if (stream_.largest_cluster == 0) largest_cluster(make_plan(profile_.properties, {&problem, 1}));
  return stream_.largest_cluster;
}

void Executor::load_kernels(const Plan& plan) {
  std::vector<KernelCache::Kernel> kernels(plan.kernels.size());
  load(plan.kernels, kernels);
}

void Executor::run(Plan& plan) {
  // Holding the kernels keeps another thread from unloading them. The list of an ordinary plan's
  // kernels fits the buffer, and so allocates nothing.
  alignas(std::max_align_t) std::byte buffer[256];
  std::pmr::monotonic_buffer_resource memory(buffer, sizeof buffer,
                                             std::pmr::new_delete_resource());
  std::pmr::vector<KernelCache::Kernel> kernels(plan.kernels.size(), &memory);
  load(plan.kernels, kernels);
  if (report_.is_verbose) {
    for (const KernelSpec& kernel : plan.kernels) report_.note_method(kernel.method());
  }

  // It goes back in stream order, once the launches are queued.
  std::optional<Scratch> scratch;
  std::byte* const scratch_data = plan.scratch_bytes == 0
                                      ? nullptr
                                      : scratch.emplace(stream_.stream, plan.scratch_bytes).data();
  report_.note_scratch(plan.scratch_bytes);
  const std::shared_ptr<GraphResources> graph = is_captured_ ? stream_.recording.get() : nullptr;
  std::optional<FaultRecord::Use> stream_faults;
  const auto faults = [&] {
    if (graph) return graph->use_faults();
    return (stream_faults ? *stream_faults : stream_faults.emplace(stream_.faults, is_captured_))
        .record();
  };
  for (const auto& [word, address] : plan.argument_slots) {
    const bool is_scratch = address.base == LateAddress::Base::scratch;
    plan.arguments[word] =
        (is_scratch ? device_pointer(scratch_data) : device_pointer(faults())) + address.offset;
  }
  for (const IntegersUpload& integers : plan.uploads) upload(integers, scratch_data);

  for (const Launch& launch : plan.launches) {
    queue(kernels[launch.kernel]->function(), launch.shape, &plan.arguments[launch.first_argument]);
    if (graph) {
      graph->count_launch();
    } else {
      ++report_.launches;
    }
  }
}

void Executor::load(std::span<const KernelSpec> specs, std::span<KernelCache::Kernel> kernels) {
  gpu_.kernels().get(specs, profile_.target, profile_.properties, is_captured_, report_, kernels);
}

// The largest cluster depends on how many SMs the stream's context has in one group, which only the
// driver knows. It must be asked about some kernel, so this takes one of the plan's that has
// clusters. Asking about blocks that each fill an SM gives an answer that holds for every kernel.
int Executor::largest_cluster(const Plan& plan) {
  if (stream_.largest_cluster == 0) {
    const Launch& launch = *std::ranges::find_if(plan.launches, has_clusters);
    CUlaunchConfig config = config_of(launch.shape);
    config.sharedMemBytes = static_cast<unsigned>(profile_.properties.shared_per_block);
    int blocks = 0;
    KernelCache::Kernel kernel;
    load({&plan.kernels[launch.kernel], 1}, {&kernel, 1});
    check(api_->cuOccupancyMaxPotentialClusterSize(&blocks, kernel->function(), &config),
          "asking for the largest cluster");
    stream_.largest_cluster = static_cast<int>(std::bit_floor<unsigned>(std::max(blocks, 1)));
  }
  return stream_.largest_cluster;
}

void Executor::upload(const IntegersUpload& upload, std::byte* scratch) {
  std::vector<int64_t> dense(upload.integers.length);
  read_counts(upload.integers, 0, upload.integers.length, dense.data());
  const std::span<const std::byte> bytes = std::as_bytes(std::span(dense));
  gpu_.pinned().upload(stream_.native, scratch + upload.scratch_offset, bytes.data(), bytes.size());
}

CUlaunchConfig Executor::config_of(const LaunchShape& shape) const {
  CUlaunchConfig config{};
  config.gridDimX = static_cast<unsigned>(shape.blocks);
  config.blockDimX = static_cast<unsigned>(shape.threads);
  config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1;
  config.sharedMemBytes = static_cast<unsigned>(shape.shared_bytes);
  config.hStream = stream_.native;
  return config;
}

void Executor::queue(CUfunction function, const LaunchShape& shape, uint64_t* arguments) const {
  CUlaunchAttribute attributes[2];
  CUlaunchConfig config = config_of(shape);
  config.attrs = attributes;
  if (shape.cluster > 1) {
    CUlaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attribute.value.clusterDim = {static_cast<unsigned>(shape.cluster), 1, 1};
  }
  if (shape.dependent && profile_.properties.arch >= 90) {
    CUlaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attribute.value.programmaticStreamSerializationAllowed = 1;
  }
  void* parameters[] = {arguments};
  check(api_->cuLaunchKernelEx(&config, function, parameters, nullptr), "launching a kernel");
}

}  // namespace tadwise::cuda
