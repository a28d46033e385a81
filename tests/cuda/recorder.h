// A GPU that only keeps the plans that it is given, so that the planners can be tested with none.
#pragma once

#include <map>
#include <set>
#include <stdexcept>
#include <utility>

#include "abi/boundary.h"
#include "case.h"
#include "cuda/codegen/source.h"
#include "cuda/plan/list.h"

namespace tadwise::cuda {

inline constexpr DeviceProperties kHopper{90, 132, 2048, 227 << 10, 16, INT32_MAX};
inline constexpr DeviceProperties kTuring{75, 40, 1024, 64 << 10, 1, INT32_MAX};

class Recorder {
 public:
  struct RecordedLaunch {
    std::string kernel_name;
    const std::string& source;
    LaunchShape shape;
  };

  explicit Recorder(const DeviceProperties& properties) : properties_(properties) {}

  [[nodiscard]] const DeviceProperties& properties() const { return properties_; }

  // Plans the case, on addresses that are far apart and never touched. It throws if a launch has a
  // shape that no GPU takes, or if the scratch memory passes 1% of the operands plus 8 MiB.
  void plan(bench::Case workload);

  void record(const Plan& plan) {
    scratch_bytes += plan.scratch_bytes;
    for (const Launch& launch : plan.launches) {
      const KernelSpec& kernel = plan.kernels[launch.kernel];
      if (!is_possible(launch.shape, kernel))
        throw std::runtime_error(label_ + " has a launch shape that no GPU takes");
      std::string& source = sources[std::string(KernelKey(kernel).bytes())];
      if (source.empty()) source = concat("// ", label_, '\n', generate_source(kernel));
      launches.push_back({kernel.family().kernel_name, source, launch.shape});
      families.insert(kernel.family().kernel_name);
      most_parameter_bytes = std::max(most_parameter_bytes, 8 * launch.argument_count);
    }
  }

  // Of the last case.
  std::vector<RecordedLaunch> launches;
  size_t scratch_bytes = 0;

  // Of all the cases so far. A source's first line names the case that first needed it.
  std::map<std::string, std::string> sources;  // by key
  std::set<std::string> families;
  size_t most_parameter_bytes = 0;

 private:
  [[nodiscard]] bool is_possible(const LaunchShape& shape, const KernelSpec& kernel) const {
    // Only these kernels size their shared memory by the device.
    const bool may_fill_sm = shape.cluster > 1 || kernel.loader.tile.is_used ||
                             std::holds_alternative<tw::BinsConfig>(kernel.config) ||
                             kernel.family().header.starts_with("select/");
    const int most_shared = may_fill_sm ? properties_.shared_per_block : 48 << 10;
    return shape.threads >= 1 && shape.threads <= std::min(kernel.max_threads, kMostBlockThreads) &&
           shape.shared_bytes <= most_shared && shape.cluster <= properties_.max_cluster &&
           shape.blocks >= 1 && shape.blocks % shape.cluster == 0;
  }

  DeviceProperties properties_;
  std::string label_;
};

class RecordingDevice final : public Device {
 public:
  RecordingDevice() : Device(TADWISE_CUDA, 0) {}
  std::unique_ptr<Stream> create_stream() override { return nullptr; }
  std::unique_ptr<Stream> wrap_stream(void* /*native*/) override { return nullptr; }
  std::unique_ptr<Event> create_event() override { return nullptr; }
  void release_when_idle(void* /*data*/, int32_t /*memory_type*/) override {}

 private:
  void set_isa(std::string_view /*isa*/) override {}
  [[nodiscard]] std::string isa() const override { return ""; }
  [[nodiscard]] std::string name() const override { return "recorder"; }
  [[nodiscard]] int64_t kernels_compiled() const override { return 0; }
};

class RecordingList final : public ProblemList {
 public:
  explicit RecordingList(Recorder& recorder)
      : recorder_(recorder), planner_(recorder.properties()) {}

  void add(std::span<const AnyProblem> problems) override { planner_.add(problems); }
  void run(CallReport& /*report*/) override { recorder_.record(planner_.merged_plan()); }

 private:
  Recorder& recorder_;
  ListPlanner planner_;
};

class RecordingStream final : public GpuStream {
 public:
  explicit RecordingStream(Recorder& recorder)
      : GpuStream(std::make_shared<RecordingDevice>()), recorder_(recorder) {}

  void run(std::span<const AnyProblem> problems, CallReport& /*report*/) override {
    recorder_.record(make_plan(recorder_.properties(), problems));
  }
  bool can_fuse(const RowsProblem& problem) override {
    return cluster_for_rows(recorder_.properties(), problem) > 0;
  }
  void load_kernels(AnyProblem /*problem*/, CallReport& /*report*/) override {}
  Stream& host_stream() override { return *this; }
  std::byte* allocate_scratch(size_t bytes) override {
    recorder_.scratch_bytes += bytes;
    return nullptr;
  }
  bool reaches(const std::byte* /*first*/, const std::byte* /*last*/) override { return true; }

  bool is_capturing() override { return false; }
  void begin_graph() override {}
  std::unique_ptr<ExecutableGraph> end_graph() override { return nullptr; }
  void launch(ExecutableGraph& /*graph*/, CallReport& /*report*/) override {}
  void record(Event& /*event*/) override {}
  std::unique_ptr<ProblemList> make_list() override {
    return std::make_unique<RecordingList>(recorder_);
  }
  [[nodiscard]] void* native() const override { return nullptr; }
  void wait_until_idle() override {}
  void synchronize() override {}
  void wait_for(Stream& /*other*/) override {}
  void* allocate(int32_t /*memory_type*/, size_t /*bytes*/) override { return nullptr; }
  void release(void* /*data*/, int32_t /*memory_type*/) override {}
  void release_scratch(std::byte* /*data*/) noexcept override {}
  void upload(std::byte* /*device*/, const std::byte* /*host*/, size_t /*bytes*/) override {}
  void download(std::byte* /*host*/, const std::byte* /*device*/, size_t /*bytes*/) override {}

 private:
  Recorder& recorder_;
};

inline void Recorder::plan(bench::Case workload) {
  uintptr_t address = 0;
  for (auto* operands : {&workload.inputs, &workload.outputs}) {
    for (bench::Operand& operand : *operands)
      operand.data = reinterpret_cast<void*>(address += uintptr_t{1} << 44);
  }
  label_ = workload.id;
  launches.clear();
  scratch_bytes = 0;
  tadwise_stream stream{std::make_unique<RecordingStream>(*this)};
  workload.bind();
  workload.run(&stream);
  if (std::cmp_greater(scratch_bytes, workload.bytes() / 100 + (8 << 20)))
    throw std::runtime_error(concat(label_, " takes ", scratch_bytes, " bytes of scratch"));
}

}  // namespace tadwise::cuda
