#include "cpu/scatter/hashed_totals.h"

#include <bit>

namespace tadwise::cpu {

// The table is at most a quarter full, so most searches end at their first entry.
HashedTotals::HashedTotals(const ScatterPlan& plan, Arena& arena, int64_t capacity)
    : plan_(plan),
      loops_(plan.reducer(), arena, ScatterTuning::kBlockElements),
      buffers_(arena, ScatterTuning::kBlockElements),
      table_bits_(static_cast<int>(std::bit_width(static_cast<uint64_t>(4 * capacity - 1)))),
      table_(arena.take<uint16_t>(size_t{1} << table_bits_)),
      offsets_(arena.take<int64_t>(capacity + 1)),
      totals_(arena.take((capacity + 1) * plan.reducer().state_size)),
      unused_marks_(arena.take<uint8_t>(capacity + 1)) {}

void HashedTotals::start() const {
  std::fill_n(table_, size_t{1} << table_bits_, 0);
  loops_.reset(totals_, 1);
}

void HashedTotals::add(int64_t* offsets, const void* values, int count) {
  // Multiplying by 2^64 over the golden ratio spreads evenly spaced offsets evenly.
  constexpr uint64_t kMultiplier = 0x9E3779B97F4A7C15;
  const int shift = 64 - table_bits_;
  const size_t mask = (size_t{1} << table_bits_) - 1;
  uint16_t* const table = table_;
  int64_t* const known = offsets_;
  const std::byte* const out = plan_.problem.output(0).data;
  const int64_t size = size_of(plan_.problem.output(0).dtype);
  int64_t end = end_;
  const auto find_total = [&](int64_t offset) -> int64_t {
    if (offset == kNoPlace) return 0;
    size_t entry = static_cast<uint64_t>(offset) * kMultiplier >> shift;
    for (; table[entry] != 0; entry = (entry + 1) & mask) {
      if (known[table[entry]] == offset) return table[entry];
    }
    table[entry] = static_cast<uint16_t>(end);
    known[end] = offset;
    __builtin_prefetch(out + offset * size, 1, 2);
    return end++;
  };
  std::transform(offsets, offsets + count, offsets, find_total);
  loops_.reset(loops_.at(totals_, end_), static_cast<int>(end - end_));
  end_ = end;
  loops_.add_at(totals_, unused_marks_, offsets, values, count);
}

void HashedTotals::combine() {
  for (int64_t first = 1; first < end_; first += ScatterTuning::kBlockElements) {
    const auto count =
        static_cast<int>(std::min<int64_t>(ScatterTuning::kBlockElements, end_ - first));
    plan_.of_totals->combine_at(offsets_ + first, loops_.finish(loops_.at(totals_, first), count),
                                count, buffers_);
  }
  end_ = 1;
  start();
}

}  // namespace tadwise::cpu
