#include <cstdlib>

#include "core/error.h"
#include "core/process.h"
#include "cpu/runtime/machine.h"
#include "cpu/runtime/runner.h"

namespace tadwise::cpu {
namespace {

constexpr std::string_view kIsaNames[kIsaCount] = {"baseline", "avx2", "avx512"};

class CpuDevice final : public Device {
 public:
  CpuDevice() : Device(TADWISE_CPU, 0) {}

  ~CpuDevice() override {
    if (pool_forks_ == fork_count()) delete pool_;
  }

  std::unique_ptr<Stream> create_stream() override;

  std::unique_ptr<Stream> wrap_stream(void* native) override {
    if (native != nullptr) refuse("native is not NULL, but the CPU has no native streams");
    return create_stream();
  }

  void release_when_idle(void* data, int32_t /*memory_type*/) override { std::free(data); }

  [[nodiscard]] int threads() const override {
    const int chosen = Device::threads();
    return chosen > 0 ? chosen : cores_;
  }

  Runner runner(Stream& stream, CallReport& report) const {
    return {stream, report, isa_, threads(), cache_bytes_};
  }

  // A forked child has none of the old pool's threads, so it leaves that pool be.
  ThreadPool& pool() {
    const std::scoped_lock lock(process_mutex());
    if (pool_ == nullptr || pool_forks_ != fork_count()) {
      pool_ = new ThreadPool;
      pool_forks_ = fork_count();
    }
    return *pool_;
  }

 private:
  void set_isa(std::string_view isa) override {
    const auto index = std::ranges::find(kIsaNames, isa) - kIsaNames;
    if (isa != "auto" && index == kIsaCount) {
      refuse("isa is \"", isa, "\", but must be auto, baseline, avx2 or avx512");
    }
    const Isa wanted = isa == "auto" ? best_isa() : static_cast<Isa>(index);
    if (wanted > best_isa()) fail(TADWISE_UNSUPPORTED, "this CPU does not have ", isa);
    isa_ = wanted;
  }
  [[nodiscard]] std::string isa() const override {
    return std::string(kIsaNames[static_cast<int>(isa_.load())]);
  }
  [[nodiscard]] std::string name() const override { return processor_name(); }
  [[nodiscard]] int64_t kernels_compiled() const override { return 0; }

  int cores_ = usable_cores();
  int64_t cache_bytes_ = last_level_cache_bytes();
  std::atomic<Isa> isa_{best_isa()};
  ThreadPool* pool_ = nullptr;
  uint32_t pool_forks_ = 0;
};

CpuDevice& cpu_of(Stream& stream) { return static_cast<CpuDevice&>(stream.device()); }

// Every call is finished when it returns, so there is nothing to queue or to wait for.
class CpuStream final : public Stream {
 public:
  using Stream::Stream;

  void run(std::span<const AnyProblem> problems, CallReport& report) override {
    const Runner runner = cpu_of(*this).runner(*this, report);
    const Overloaded run_one{[&](const Problem* problem) { run_map(runner, *problem); },
                             [&](const SoftmaxProblem* problem) { run_softmax(runner, *problem); },
                             [&](const ReduceProblem* problem) { run_reduce(runner, *problem); },
                             [&](const RepeatProblem* problem) { run_repeat(runner, *problem); },
                             // Counts in host memory are checked with the call's other arguments.
                             [](const Counts* /*counts*/) {}};
    for (const AnyProblem& problem : problems) std::visit(run_one, problem);
  }

  bool is_capturing() override { return false; }
  [[nodiscard]] void* native() const override { return nullptr; }
  void wait_until_idle() override {}
  void synchronize() override {}
  void wait_for(Stream& other) override { other.wait_until_idle(); }

  void* allocate(int32_t /*memory_type*/, size_t bytes) override { return allocate_host(bytes); }
  void release(void* data, int32_t /*memory_type*/) override { std::free(data); }
  std::byte* allocate_scratch(size_t bytes) override { return allocate_host(bytes); }
  void release_scratch(std::byte* data) noexcept override { std::free(data); }
};

std::unique_ptr<Stream> CpuDevice::create_stream() {
  return std::make_unique<CpuStream>(shared_from_this());
}

}  // namespace

void Runner::dispatch(const Job& job, int job_threads) const {
  ++report.launches;
  report.note_scratch(job.workspace_bytes * std::max(job_threads, 1));
  if (job_threads <= 1) return run_alone(job);
  cpu_of(stream).pool().run(job, job_threads);
}

}  // namespace tadwise::cpu

std::shared_ptr<tadwise::Device> tadwise::open_cpu_device() {
  return std::make_shared<cpu::CpuDevice>();
}
