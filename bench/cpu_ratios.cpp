#include "cpu_ratios.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <thread>

#include "check.h"

namespace bench {
namespace {

double median_ratio(const std::function<double()>& upper, const std::function<double()>& lower) {
  std::vector<double> ratios(15);
  for (double& ratio : ratios) ratio = upper() / lower();
  std::ranges::sort(ratios);
  return ratios[ratios.size() / 2];
}

std::vector<std::shared_ptr<void>> prepare(const Device& cpu, Case& workload) {
  auto memory = cpu.allocate(workload);
  fill_inputs(workload, cpu.stream());
  workload.run(cpu.stream());
  return memory;
}

// Seconds for a call, once the caches and the threads are as its own kind leave them.
double settled_time(const Device& cpu, const Case& workload) {
  const auto call = [&] { workload.run(cpu.stream()); };
  return cpu.time(call, static_cast<int>(0.005 / cpu.time(call, 1)) + 1);
}

#if defined(__x86_64__)
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
void five_operations(float* __restrict y, const float* a, const float* b, const float* c, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = (a[i] * b[i] + c[i]) * (a[i] - c[i]) + b[i];
}

}  // namespace

double time_over_compiled_loop(const Device& cpu) {
  Case workload(
      "five\telement\tf32[33554432] f32[33554432] f32[33554432]\ty = (a * b + c) * (a - c) + "
      "b\tf32\t1",
      TADWISE_CPU);
  const auto memory = prepare(cpu, workload);
  const int64_t count = workload.outputs[0].stored;
  const int threads = std::stoi(cpu.get("threads"));
  std::vector<float> compiled(count);
  const auto loop = [&] {
    std::vector<std::jthread> workers;
    for (int thread = 0; thread < threads; ++thread) {
      const int64_t first = count * thread / threads;
      const auto input = [&](int number) {
        return static_cast<const float*>(workload.inputs[number].data) + first;
      };
      workers.emplace_back(five_operations, &compiled[first], input(0), input(1), input(2),
                           count * (thread + 1) / threads - first);
    }
  };
  loop();
  if (std::memcmp(compiled.data(), workload.outputs[0].data, count * sizeof(float)) != 0)
    throw std::runtime_error("the compiled loop gives other results");
  return median_ratio([&] { return settled_time(cpu, workload); },
                      [&] { return cpu.time(loop, 1); });
}

double speed_up_on_two_threads(const Device& cpu, Case workload) {
  const auto memory = prepare(cpu, workload);
  const auto on = [&](const char* threads) {
    cpu.set("threads", threads);
    return settled_time(cpu, workload);
  };
  const double ratio = median_ratio([&] { return on("1"); }, [&] { return on("2"); });
  cpu.set("threads", "0");
  return ratio;
}

}  // namespace bench
