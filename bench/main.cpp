// Google Benchmark over the tables of cases and steps, and over what a call costs before any data
// moves.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "check.h"
#include "cpu_ratios.h"
#include "device.h"
#include "lists.h"
#include "steps.h"
#include "sweep.h"

namespace {

using bench::Case;
using bench::Device;

bool any_failed = false;

template <class Body>
auto* add(const Device& device, const std::string& id, Body body) {
  const std::string name = (device.type == TADWISE_CPU ? "cpu/" : "cuda/") + id;
  const auto guarded = [&device, body](benchmark::State& state) {
    try {
      body(state, device);
    } catch (const std::exception& failure) {
      any_failed = true;
      state.SkipWithError(failure.what());
    }
  };
  return benchmark::RegisterBenchmark(name.c_str(), guarded)
      ->UseManualTime()
      ->Unit(benchmark::kMicrosecond);
}

void add_case(const Device& on, const Case& listed) {
  // A fixed count means that the data is made and checked once. The clock is read after each batch.
  constexpr int kBatches = 10;
  add(on, listed.id, [listed](benchmark::State& state, const Device& device) {
    static std::map<int32_t, double> copy_rates;
    if (!copy_rates.contains(device.type)) copy_rates[device.type] = device.copy_rate();
    Case workload = listed;
    const auto memory = device.allocate(workload);
    bench::fill_inputs(workload, device.stream());
    bench::check_results(workload, device.stream());

    const auto bytes = static_cast<double>(bench::floor_bytes(workload));
    const bool is_small = bytes < (workload.is_step() ? 64e6 : 32e6);
    const int per_graph = device.type == TADWISE_CUDA && is_small ? 50 : 1;
    std::function<void()> call = [&] { workload.run(device.stream()); };
    device.set("scratch_peak", "0");
    const int64_t launches_before = std::stoll(device.get("launches"));
    device.time(call, 1);
    state.counters["launches"] =
        static_cast<double>(std::stoll(device.get("launches")) - launches_before);
    if (per_graph > 1) call = device.capture(call, per_graph);
    const int calls = static_cast<int>(0.01 / device.time(call, 1)) + 1;
    double total = 0;
    for ([[maybe_unused]] auto batch : state) {
      const double seconds = device.time(call, calls) / per_graph;
      state.SetIterationTime(seconds);
      total += seconds / kBatches;
    }
    state.counters["GB/s"] = bytes / total / 1e9;
    state.counters["efficiency"] = bytes / copy_rates[device.type] / total;
    state.counters["extra_bytes"] = std::stod(device.get("scratch_peak"));
  })->Iterations(kBatches);
}

// The host's time for a call, in bursts short enough that a GPU's queue never fills.
void time_on_host(benchmark::State& state, const Device& device, const std::function<void()>& call,
                  int calls_in_each = 1) {
  constexpr int kBurst = 200;
  for ([[maybe_unused]] auto burst : state) {
    device.time(call, 1);
    const auto start = std::chrono::steady_clock::now();
    for (int turn = 0; turn < kBurst; ++turn) call();
    state.SetIterationTime(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / kBurst /
        calls_in_each);
  }
}

// The call is made directly, or else is one of `per_graph` in a graph.
void add_warm_call(const Device& on, const std::string& family, const char* row, int per_graph) {
  add(on, family + Case(row, on.type).id,
      [=](benchmark::State& state, const Device& device) {
        Case workload(row, device.type);
        const auto memory = device.allocate(workload);
        bench::fill_inputs(workload, device.stream());
        bench::check_results(workload, device.stream());
        const std::function<void()> call = [&] { workload.run(device.stream()); };
        time_on_host(state, device, per_graph > 0 ? device.capture(call, per_graph) : call,
                     std::max(per_graph, 1));
      })
      ->Iterations(200)
      ->Unit(benchmark::kNanosecond);
}

void add_warm_calls(const Device& on) {
  for (const char* row : {"element\telement\tf32[16] f32[16]\ty = a + b\tf32\t1",
                          "softmax\tsoftmax\tf32[16] f32[16]\taxis=0\tf32\t1",
                          "reduce\treduce\tf32[16]\tsum axes=0\tf32\t1",
                          "repeat\trepeat\tf32[8]\taxis=0 count=2\tf32\t1",
                          "apply\tapply\tx=f32[16] w=f32[16]\t"
                          "y = x * rsqrt(mean(x * x) + 1e-6) * w\ty=f32\t1",
                          "scatter\tscatter\tx=f32[1,64] at=i64[1,1]<8\tset\tout=f32[8,64]\t1",
                          "top_k\ttop_k\tz=f32[1,16]\tk=2\tv=f32 i=i64\t1"}) {
    add_warm_call(on, "warm_call/", row, 0);
    if (on.type != TADWISE_CPU) continue;
    add_warm_call(on, "replayed_alone/", row, 1);
    add_warm_call(on, "replayed_among_20/", row, 20);
  }
  for (const int items : {10, 100, 1000}) {
    add(on, "each_item_of/" + std::to_string(items),
        [items](benchmark::State& state, const Device& device) {
          time_on_host(state, device, bench::small_list_call(device, items), items);
        })
        ->Iterations(3)
        ->Unit(benchmark::kNanosecond);
  }
  if (on.type == TADWISE_CPU) return;
  add(on, "warm_call/bare_launch",
      [](benchmark::State& state, const Device& device) {
        time_on_host(state, device, device.bare_launch());
      })
      ->Iterations(200)
      ->Unit(benchmark::kNanosecond);
}

// Each iteration has a new handle, with no disk cache or with one that holds the kernel.
void add_first_call(const Device& on, const std::string& name, const Case& listed, bool from_disk) {
  add(on, "first_call/" + name,
      [=](benchmark::State& state, const Device& device) {
        std::string folder = std::filesystem::temp_directory_path() / "tadwise-bench-XXXXXX";
        folder = from_disk ? mkdtemp(folder.data()) : "";
        Case workload = listed;
        const auto memory = device.allocate(workload);
        bench::fill_inputs(workload, device.stream());
        const auto first_call = [&] {
          const Device fresh(device.type);
          fresh.set("cache_dir", folder.c_str());
          return fresh.time([&] { workload.run(fresh.stream()); }, 1);
        };
        if (from_disk) first_call();
        for ([[maybe_unused]] auto turn : state) state.SetIterationTime(first_call());
        if (from_disk) std::filesystem::remove_all(folder);
      })
      ->Iterations(2)
      ->Unit(benchmark::kMillisecond);
}

void add_first_calls(const Device& gpu, const std::vector<Case>& cases) {
  const Case softmax("softmax\tsoftmax\tbf16[64,4096] bf16[4096]\taxis=1\tbf16\t1", gpu.type);
  std::string largest;
  for (int turn = 0; turn < 682; ++turn) largest += "a = sin(a) / 3 + b; ";
  add_first_call(gpu, "compiled", softmax, false);
  add_first_call(gpu, "from_disk", softmax, true);
  for (const Case& workload : cases) {
    if (workload.is_step()) add_first_call(gpu, workload.id, workload, false);
  }
  add_first_call(
      gpu, "largest_expression",
      Case("largest\telement\tf32[4096] f32[4096]\t" + largest + "y = a\tf32\t1", gpu.type), false);
}

void add_ratio(const Device& cpu, const std::string& id, const std::function<double()>& ratio) {
  add(cpu, id, [ratio](benchmark::State& state, const Device& /*device*/) {
    for ([[maybe_unused]] auto once : state) state.counters["ratio"] = ratio();
  })->Iterations(1);
}

void add_cpu_ratios(const Device& cpu, const std::vector<Case>& cases) {
  add_ratio(cpu, "over_compiled_loop", [&cpu] { return bench::time_over_compiled_loop(cpu); });
  // These compute the most for each byte.
  for (const Case& workload : cases) {
    const std::string_view id = workload.id;
    if (workload.is_step()) continue;
    if (!id.ends_with("router_64") && !id.ends_with("32768") && !id.ends_with("gelu") &&
        !id.ends_with("capped"))
      continue;
    add_ratio(cpu, "two_threads/" + workload.id,
              [&cpu, workload] { return bench::speed_up_on_two_threads(cpu, workload); });
  }
}

}  // namespace

// Usage: tadwise_bench [--benchmark_filter=...] [--batch_invariant] [--sweep] [TABLE.tsv ...]
int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  std::vector<std::string> tables(argv + 1, argv + argc);
  const bool is_batch_invariant = std::erase(tables, "--batch_invariant") > 0;
  const bool sweeps = std::erase(tables, "--sweep") > 0;
  if (tables.empty() && !sweeps) tables = {TABLES_FOLDER "/cases.tsv", TABLES_FOLDER "/steps.tsv"};

  std::vector<Device> devices{Device(TADWISE_CPU)};
  if (tadwise_device_count(TADWISE_CUDA) > 0) devices.emplace_back(TADWISE_CUDA);
  for (const Device& device : devices) {
    std::printf("%s, %s\n", device.get("name").c_str(), device.get("isa").c_str());
    if (is_batch_invariant) device.set("batch_invariant", "1");
    std::vector<Case> cases = sweeps ? bench::norm_sweep(device.type) : std::vector<Case>();
    for (const std::string& table : tables)
      std::ranges::move(Case::read_all(table, device.type), std::back_inserter(cases));
    for (const Case& workload : cases) add_case(device, workload);
    if (sweeps) continue;
    if (device.type == TADWISE_CPU) add_cpu_ratios(device, cases);
    add_warm_calls(device);
    if (device.type == TADWISE_CUDA) add_first_calls(device, cases);
  }
  benchmark::RunSpecifiedBenchmarks();
  return any_failed ? 1 : 0;
}
