// The CPU as a Device and a Stream. Each problem of a call is first planned, which reads none of
// its operands' data, and then run.
#include <cstdlib>

#include "core/error.h"
#include "cpu/index/repeat.h"
#include "cpu/interpreter/map.h"
#include "cpu/rows/reduce.h"
#include "cpu/rows/softmax.h"
#include "cpu/runtime/machine.h"

namespace tadwise::cpu {
namespace {

class CpuDevice final : public Device {
 public:
  CpuDevice() : Device(TADWISE_CPU, 0) {}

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

  [[nodiscard]] Target target() const {
    return {isa_, threads(), cache_bytes_, has_fast_non_temporal_stores_};
  }
  LazyThreadPool& pool() { return pool_; }

 private:
  void set_isa(std::string_view isa) override {
    if (isa == "auto") {
      isa_ = best_isa();
      return;
    }
    const auto* wanted = std::ranges::find(kIsas, isa, &IsaInfo::name);
    if (wanted == kIsas.end())
      refuse("isa is \"", isa, "\", but must be auto, baseline, avx2 or avx512");
    if (!is_supported(wanted->isa)) fail(TADWISE_UNSUPPORTED, "this CPU does not have ", isa);
    isa_ = wanted->isa;
  }
  [[nodiscard]] std::string isa() const override { return std::string(name_of(isa_.load())); }
  [[nodiscard]] std::string name() const override { return processor_name(); }
  [[nodiscard]] int64_t kernels_compiled() const override { return 0; }

  int cores_ = usable_cores();
  int64_t cache_bytes_ = last_level_cache_bytes();
  bool has_fast_non_temporal_stores_ = has_fast_non_temporal_stores();
  std::atomic<Isa> isa_{best_isa()};
  LazyThreadPool pool_;
};

// Notes a plan's method, such as "reduce rows, avx2, 2 threads".
[[gnu::cold]] void note_method(CallReport& report, std::string_view method,
                               const EvaluatorPlan& evaluator, const Launch& launch) {
  const StoreMode mode = evaluator.cache.run_mode;
  report.note_method(concat(method, ", ", name_of(evaluator.computation.isa), ", ", launch.threads,
                            launch.threads == 1 ? " thread" : " threads",
                            mode == StoreMode::non_temporal ? ", non-temporal stores"
                            : mode == StoreMode::prefetched ? ", prefetched stores"
                                                            : ""));
}

// Every call is finished when it returns, so there is nothing to queue or to wait for.
class CpuStream final : public Stream {
 public:
  using Stream::Stream;

  void run(std::span<const AnyProblem> problems, CallReport& report) override {
    auto& cpu = static_cast<CpuDevice&>(device());
    const Target target = cpu.target();
    const Runner runner(*this, cpu.pool(), report);
    const auto execute = [&](const auto& plan) {
      if (report.is_verbose) note_method(report, method_of(plan), plan.evaluator, plan.launch);
      run_plan(runner, plan);
    };
    const Overloaded solve{
        [&](const Problem* problem) { execute(plan_map(target, *problem)); },
        [&](const SoftmaxProblem* problem) { execute(plan_softmax(target, *problem)); },
        [&](const ReduceProblem* problem) { execute(plan_reduce(target, *problem)); },
        [&](const RepeatProblem* problem) { execute(plan_repeat(target, *problem)); },
        [](const RowsProblem* /*problem*/) { __builtin_unreachable(); },
        [](const ScanProblem* /*problem*/) { fail(TADWISE_UNSUPPORTED, "the CPU has no scans"); },
        // Counts in host memory are checked with the call's other arguments.
        [](const Counts* /*counts*/) {}};
    for (const AnyProblem& problem : problems) std::visit(solve, problem);
  }

  bool can_fuse(const RowsProblem& /*problem*/) override { return false; }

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
}  // namespace tadwise::cpu

std::shared_ptr<tadwise::Device> tadwise::open_cpu_device() {
  return std::make_shared<cpu::CpuDevice>();
}
