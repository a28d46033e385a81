// The CPU as a Device and a Stream. Each problem of a call is first planned, which reads none of
// its operands' data, and then run.
#include <cstdlib>

#include "core/error.h"
#include "cpu/index/repeat.h"
#include "cpu/interpreter/map.h"
#include "cpu/rows/reduce.h"
#include "cpu/rows/rows.h"
#include "cpu/rows/scan.h"
#include "cpu/runtime/machine.h"
#include "cpu/softmax/softmax.h"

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

  std::unique_ptr<Event> create_event() override { fail(TADWISE_UNSUPPORTED, "not implemented"); }

  void release_when_idle(void* data, int32_t /*memory_type*/) override { std::free(data); }

  [[nodiscard]] int threads() const override {
    const int chosen = Device::threads();
    return chosen > 0 ? chosen : cores_;
  }

  [[nodiscard]] Target target(BadIndices& bad_indices) const {
    return {isa_, threads(), cache_bytes_, has_fast_non_temporal_stores_, bad_indices};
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
[[gnu::cold]] void note_method(CallReport& report, std::string_view method, Isa isa, StoreMode mode,
                               const Launch& launch) {
  report.note_method(concat(method, ", ", name_of(isa), ", ", launch.threads,
                            launch.threads == 1 ? " thread" : " threads",
                            mode == StoreMode::non_temporal ? ", non-temporal stores"
                            : mode == StoreMode::prefetched ? ", prefetched stores"
                                                            : ""));
}

const CachePolicy& cache_policy_of(const auto& plan) { return plan.evaluator.cache; }
const CachePolicy& cache_policy_of(const RowsPlan& plan) { return plan.cache; }

// Null unless the softmax's fast path takes the problem.
const PlainSoftmax* softmax_of(const RowsProblem& problem) {
  return suits_softmax(problem) ? rows_code_of(problem).softmax.get() : nullptr;
}

// Every call is finished when it returns, so there is nothing to queue or to wait for.
class CpuStream final : public Stream {
 public:
  using Stream::Stream;

  void run(std::span<const AnyProblem> problems, CallReport& report) override {
    auto& cpu = static_cast<CpuDevice&>(device());
    BadIndices bad_indices;
    const Target target = cpu.target(bad_indices);
    const Runner runner(*this, cpu.pool(), report);
    const auto execute = [&](const auto& plan) {
      if (report.is_verbose)
        note_method(report, method_of(plan), target.isa, cache_policy_of(plan).run_mode,
                    plan.launch);
      run_plan(runner, plan);
      bad_indices.fail_if_any();
    };
    const Overloaded solve{
        [&](const Problem* problem) { execute(plan_map(target, *problem)); },
        [&](const ReduceProblem* problem) { execute(plan_reduce(target, *problem)); },
        [&](const RepeatProblem* problem) { execute(plan_repeat(target, *problem)); },
        [&](const RowsProblem* problem) {
          if (const PlainSoftmax* softmax = softmax_of(*problem))
            return execute(plan_softmax(target, *problem, *softmax));
          execute(plan_rows(target, *problem));
        },
        [&](const ScanProblem* problem) { execute(plan_scan(target, *problem)); },
        // Counts in host memory are checked with the call's other arguments.
        [](const Counts* /*counts*/) {},
        [](const SegmentsProblem* /*problem*/) { fail(TADWISE_UNSUPPORTED, "not implemented"); },
        [](const ScatterProblem* /*problem*/) { fail(TADWISE_UNSUPPORTED, "not implemented"); },
        [](const TopKProblem* /*problem*/) { fail(TADWISE_UNSUPPORTED, "not implemented"); },
        [](const SampleProblem* /*problem*/) { fail(TADWISE_UNSUPPORTED, "not implemented"); }};
    for (const AnyProblem& problem : problems) std::visit(solve, problem);
  }

  bool can_fuse(const RowsProblem& problem) override {
    return softmax_of(problem) != nullptr || suits_stages(problem);
  }

  bool is_capturing() override { return false; }
  void begin_graph() override { fail(TADWISE_UNSUPPORTED, "not implemented"); }
  std::unique_ptr<ExecutableGraph> end_graph() override { return nullptr; }
  void launch(ExecutableGraph& /*graph*/, CallReport& /*report*/) override {}
  void record(Event& /*event*/) override {}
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
