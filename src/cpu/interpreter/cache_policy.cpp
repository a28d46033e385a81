#include "cpu/interpreter/cache_policy.h"

namespace tadwise::cpu {
namespace {

// The bytes of the operands in these slots. An axis along which one is broadcast does not count,
// and of a table no more counts than is gathered.
double bytes_of_slots(const Problem& problem, int first, int end) {
  const Layout& layout = problem.layout;
  double total = 0;
  for (int slot = first; slot < end; ++slot) {
    const Operand& operand = problem.operands[slot];
    if (operand.source != Source::memory && operand.source != Source::table) continue;
    double count = operand.source == Source::table ? static_cast<double>(operand.table.extent) : 1;
    double most = 1;
    for (int axis = 0; axis < layout.rank; ++axis) {
      count *= layout.stride[axis][slot] != 0 ? static_cast<double>(layout.extent[axis]) : 1;
      most *= static_cast<double>(layout.extent[axis]);
    }
    total += std::min(count, most) * size_of(operand.dtype);
  }
  return total;
}

}  // namespace

CachePolicy choose_cache_policy(const Target& target, const Computation& computation,
                                const Traffic& traffic) {
  // So little work cannot fill the cache, and a small call is spared the counting.
  if (traffic.work < target.memory.cache_bytes / 64) return {};
  const Problem& problem = computation.problem;
  const double read = traffic.other_bytes_read +
                      traffic.read_fraction * bytes_of_slots(problem, 0, problem.input_count);
  const double written = traffic.other_bytes_written +
                         bytes_of_slots(problem, problem.input_count, problem.layout.slot_count);
  const auto cached = static_cast<double>(std::min(
      target.memory.cache_bytes / 2, target.memory.cached_bytes_per_thread * target.threads));

  CachePolicy policy{.from_memory = read + written > CacheTuning::kLargeBytes,
                     .is_large = read > CacheTuning::kLargeBytes,
                     .prefetches_in_bursts = target.memory.gains_from_prefetch_bursts};
  // In place, a line is in the cache by the time it is written.
  if (computation.is_in_place || read + written <= cached) return policy;

  policy.row_mode = traffic.may_bypass_cache ? StoreMode::non_temporal : StoreMode::cached;
  policy.run_mode =
      target.memory.has_fast_non_temporal_stores ? policy.row_mode : StoreMode::prefetched;
  // Stores that stay in the cache are the faster kind. So an output that is most of the traffic
  // gets whatever room the inputs leave.
  const double room = cached - read;
  if (written > 1.5 * read && room > written / 3)
    policy.cached_regions = static_cast<uint32_t>(room / written * (0x1p32 - 1));
  return policy;
}

}  // namespace tadwise::cpu
