// A GPU that only records what the planners ask of it, so that they can be tested with none.
#pragma once

#include <map>
#include <set>
#include <stdexcept>

#include "abi/boundary.h"
#include "case.h"
#include "cuda/launcher.h"

namespace tadwise::cuda {

inline constexpr DeviceProperties kHopper{90, 132, 2048, 227 << 10, 16, INT32_MAX};
inline constexpr DeviceProperties kTuring{75, 40, 1024, 64 << 10, 1, INT32_MAX};

class Recorder final : public Launcher {
 public:
  explicit Recorder(const DeviceProperties& properties) : properties_(properties) {}

  // Plans the case, on addresses that are far apart and never touched. It throws if a launch has a
  // shape that no GPU takes, or if the scratch memory passes 1% of the operands plus 4 MiB.
  void plan(bench::Case workload);

  [[nodiscard]] const DeviceProperties& device() const override { return properties_; }
  void launch(const Kernel& kernel, const LaunchShape& shape,
              std::span<const std::byte> parameters) override {
    // Only kernels for clusters size their shared memory by the device.
    const int most_shared = shape.cluster > 1 ? properties_.shared_per_block : 48 << 10;
    if (shape.threads < 1 || shape.threads > 1024 || shape.shared_bytes > most_shared ||
        shape.cluster > properties_.max_cluster || shape.blocks < 1 ||
        shape.blocks % shape.cluster != 0) {
      throw std::runtime_error(label_ + " has a launch shape that no GPU takes");
    }
    const std::string key(reinterpret_cast<const char*>(kernel.key().data()), kernel.key().size());
    if (!sources.contains(key)) {
      sources[key] = concat("// ", label_, ": ", shape.blocks, " blocks of ", shape.threads,
                            ", clusters of ", shape.cluster, '\n', kernel.source());
    }
    launches.push_back({kernel.name(), key, shape});
    families.insert(kernel.name());
    most_parameter_bytes = std::max(most_parameter_bytes, parameters.size());
  }
  std::byte* scratch(size_t bytes) override {
    scratch_bytes += bytes;
    if (scratch_bytes > most_scratch_bytes_)
      throw std::runtime_error(concat(label_, " takes ", scratch_bytes, " bytes of scratch"));
    return nullptr;
  }
  std::byte* stage(const std::byte* /*host*/, size_t bytes) override { return scratch(bytes); }
  uint32_t* bad_counts_flag() override { return nullptr; }

  struct Launch {
    std::string name;
    std::string key;
    LaunchShape shape;
  };
  std::vector<Launch> launches;                // of the last case
  std::map<std::string, std::string> sources;  // by key
  std::set<std::string> families;
  size_t most_parameter_bytes = 0;
  size_t scratch_bytes = 0;  // of the last case

 private:
  DeviceProperties properties_;
  std::string label_;
  size_t most_scratch_bytes_ = 0;
};

class RecordingDevice final : public Device {
 public:
  RecordingDevice() : Device(TADWISE_CUDA, 0) {}
  std::unique_ptr<Stream> create_stream() override { return nullptr; }
  std::unique_ptr<Stream> wrap_stream(void* /*native*/) override { return nullptr; }
  void release_when_idle(void* /*data*/, int32_t /*memory_type*/) override {}

 private:
  void set_isa(std::string_view /*isa*/) override {}
  [[nodiscard]] std::string isa() const override { return ""; }
  [[nodiscard]] std::string name() const override { return "recorder"; }
  [[nodiscard]] int64_t kernels_compiled() const override { return 0; }
};

class RecordingStream final : public GpuStream {
 public:
  explicit RecordingStream(Recorder& recorder)
      : GpuStream(std::make_shared<RecordingDevice>()), recorder_(recorder) {}

  void run(std::span<const AnyProblem> problems, CallReport& /*report*/) override {
    for (const AnyProblem& problem : problems) run_problem(recorder_, problem);
  }
  void load_kernels(AnyProblem /*problem*/, CallReport& /*report*/) override {}
  Stream& host_stream() override { return *this; }
  std::byte* allocate_scratch(size_t bytes) override { return recorder_.scratch(bytes); }
  bool reaches(const std::byte* /*first*/, const std::byte* /*last*/) override { return true; }

  bool is_capturing() override { return false; }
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
  most_scratch_bytes_ = workload.bytes() / 100 + (4 << 20);
  tadwise_stream stream{std::make_unique<RecordingStream>(*this)};
  workload.bind();
  workload.run(&stream);
}

}  // namespace tadwise::cuda
