// The CPU as a Device and a Stream. Each problem of a call is first planned, which reads none of
// its operands' data, and then run.
#include <chrono>
#include <cstdlib>

#include "core/error.h"
#include "cpu/graph.h"
#include "cpu/planners.h"
#include "cpu/runtime/machine.h"

namespace tadwise::cpu {
namespace {

// A stream's work is done as it is given, so an event is the time at which it was recorded.
class CpuEvent final : public Event {
 public:
  using Event::Event;

  void record() { time_ = Clock::now(); }
  [[nodiscard]] bool was_recorded() const override { return time_.load() != kNever; }
  bool is_done() override { return true; }
  void wait() override {}
  double seconds_until(Event& end) override {
    const Clock::time_point later = static_cast<CpuEvent&>(end).time_;
    return std::chrono::duration<double>(later - time_.load()).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::time_point kNever = Clock::time_point::min();

  std::atomic<Clock::time_point> time_{kNever};
};

class CpuDevice final : public Device {
 public:
  CpuDevice() : Device(TADWISE_CPU, 0) {}

  std::unique_ptr<Stream> create_stream() override;

  std::unique_ptr<Stream> wrap_stream(void* native) override {
    if (native != nullptr) refuse("native is not NULL, but the CPU has no native streams");
    return create_stream();
  }

  std::unique_ptr<Event> create_event() override {
    return std::make_unique<CpuEvent>(shared_from_this());
  }

  void release_when_idle(void* data, int32_t /*memory_type*/) override { std::free(data); }

  [[nodiscard]] int threads() const override {
    const int chosen = Device::threads();
    return chosen > 0 ? chosen : cores_;
  }

  [[nodiscard]] Target target(BadIndices& bad_indices) const {
    return {isa_, threads(), memory_, bad_indices};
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
  MemorySystem memory_ = find_memory_system();
  std::atomic<Isa> isa_{best_isa()};
  LazyThreadPool pool_;
};

// Unless it is recorded for a graph, a call is finished when it returns. So there is nothing to
// queue or to wait for.
class CpuStream final : public Stream {
 public:
  using Stream::Stream;

  void run(std::span<const AnyProblem> problems, CallReport& report) override {
    const auto record = [&](CpuGraph& graph) {
      graph.add_call(cpu().target(graph.bad_indices()), problems, report);
    };
    if (with_recording(record)) return;
    BadIndices bad_indices;
    const Target target = cpu().target(bad_indices);
    const Runner runner(cpu().pool(), report);
    // Inlined, a plan of one kind would take stack space while a plan of another kind runs.
    const auto execute = [&](const auto& make_plan) __attribute__((noinline)) {
      const auto plan = make_plan();
      if (report.is_verbose) note_method(report, plan, target.isa);
      run_plan(runner, plan);
      bad_indices.fail_if_any();
    };
    for (const AnyProblem& problem : problems) choose_planner(target, problem, execute);
  }

  bool can_fuse(const RowsProblem& problem) override {
    return softmax_of(problem) != nullptr || suits_stages(problem);
  }

  bool is_capturing() override { return is_recording_.load(std::memory_order_acquire); }

  void begin_graph() override {
    const std::lock_guard lock(mutex_);
    if (!recording_) recording_ = std::make_unique<CpuGraph>(device().shared_from_this());
    is_recording_ = true;
  }

  std::unique_ptr<ExecutableGraph> end_graph() override {
    const std::lock_guard lock(mutex_);
    is_recording_ = false;
    return std::move(recording_);
  }

  // A graph's plans are made for the threads of the handle that recorded it.
  void launch(ExecutableGraph& graph, CallReport& report) override {
    static_cast<CpuGraph&>(graph).run({static_cast<CpuDevice&>(graph.device()).pool(), report});
  }

  void record(Event& event) override { static_cast<CpuEvent&>(event).record(); }

  [[nodiscard]] void* native() const override { return nullptr; }
  void wait_until_idle() override {
    if (is_capturing())
      fail(TADWISE_UNSUPPORTED, "a stream cannot be waited for under graph capture");
  }
  void synchronize() override { wait_until_idle(); }
  void wait_for(Stream& other) override { other.wait_until_idle(); }

  void* allocate(int32_t /*memory_type*/, size_t bytes) override { return allocate_host(bytes); }
  void release(void* data, int32_t /*memory_type*/) override { std::free(data); }

  std::byte* allocate_scratch(size_t bytes) override {
    std::byte* data = nullptr;
    return with_recording([&](CpuGraph& graph) { data = graph.lend_temporary(bytes); })
               ? data
               : allocate_host(bytes);
  }
  void release_scratch(std::byte* data) noexcept override {
    if (!with_recording([&](CpuGraph& graph) { graph.take_back_temporary(data); })) std::free(data);
  }

 private:
  [[nodiscard]] CpuDevice& cpu() const { return static_cast<CpuDevice&>(device()); }

  // Calls `use` with the graph that is being recorded, and returns whether there is one.
  template <class Use>
  bool with_recording(const Use& use) {
    if (!is_capturing()) return false;
    const std::lock_guard lock(mutex_);
    if (recording_) use(*recording_);
    return recording_ != nullptr;
  }

  std::mutex mutex_;
  std::unique_ptr<CpuGraph> recording_;
  std::atomic<bool> is_recording_{false};  // spares other calls the lock
};

std::unique_ptr<Stream> CpuDevice::create_stream() {
  return std::make_unique<CpuStream>(shared_from_this());
}

}  // namespace
}  // namespace tadwise::cpu

std::shared_ptr<tadwise::Device> tadwise::open_cpu_device() {
  return std::make_shared<cpu::CpuDevice>();
}
