// A scatter whose output is too large for a bin for each element. Each value is paired with its
// element's offset, and the pairs are sorted by all but the low bits of those. That leaves
// *buckets*: runs of pairs within a piece of the output that fits the cache. So a bucket has few
// enough elements for a hash table.
//
// The strips are taken a few at a time, so the pairs need no more room than one strip's, or a
// constant.
#include <bit>
#include <cstring>

#include "cpu/index/radix_sort.h"
#include "cpu/scatter/hashed_totals.h"
#include "cpu/scatter/index_reader.h"

namespace tadwise::cpu {
namespace {

constexpr int kLowBits = 12;
constexpr int kPairsAtOnce = ScatterTuning::kBlockElements;

// The pairs of some consecutive strips. A key is an offset in the output, less the lowest of those.
// The key after the highest stands for an index out of range.
template <class Word>
struct ElementPairs {
  const ScatterPlan& plan;
  Range strips;
  Range offsets;
  int64_t first_row;  // the first strip's place among the indices of the other axes
  Pair<Word>* unsorted;
  std::span<const Pair<Word>> sorted;
  Partition tasks;  // of the strips' parts, or of the sorted pairs

  [[nodiscard]] int64_t no_key() const { return offsets.end - offsets.first; }
};

// A range that holds the offset of every element of the strips' output.
Range offsets_of_strips(const ScatterPlan& plan, Range strips) {
  const int64_t across = plan.problem.layout.stride[plan.blocks.strip_axis][plan.out_slot()];
  const int64_t along = std::max<int64_t>(plan.out_axis().extent - 1, 0) * plan.out_axis().stride;
  Range all{INT64_MAX, INT64_MIN};
  for_each_step(plan.blocks.strips, strips, nullptr, [&](const Walker& strip) {
    const int64_t first = strip.offsets()[plan.out_slot()];
    const int64_t last = first + (strip.extent() - 1) * across;
    all = {std::min({all.first, first, last}), std::max({all.end, first, last})};
  });
  return {all.first + std::min<int64_t>(along, 0), all.end + std::max<int64_t>(along, 0) + 1};
}

template <class Word>
class PairingWorker {
 public:
  PairingWorker(const ElementPairs<Word>& pairs, Arena& arena)
      : pairs_(pairs), plan_(pairs.plan), reader_(plan_, arena) {}
  void start() { reader_.start(); }
  void finish() { reader_.finish(); }

  void run(int64_t task) {
    const int64_t parts = plan_.parts.count();
    for (auto [next, end] = pairs_.tasks[task]; next < end; ++next) {
      const Walker strip(plan_.blocks.strips, pairs_.strips.first + next / parts);
      Pair<Word>* first = pairs_.unsorted + (strip.position() - pairs_.first_row) * plan_.length();
      reader_.for_each_block_in_output(strip, plan_.parts[next % parts], pairs_.offsets.first,
                                       pairs_.no_key(), [&](const ElementBlock& block) {
                                         write(first + block.position * strip.extent(), block);
                                       });
    }
  }

 private:
  void write(Pair<Word>* to, ElementBlock block) const {
    const auto write_as = [&]<class Value>(Value value) {
      for (int at = 0; at < block.count; ++at) {
        std::memcpy(&value, static_cast<const Value*>(block.values) + at, sizeof value);
        to[at] = {static_cast<Word>(block.places[at]), value};
      }
    };
    size_of(plan_.evaluator.result_type(0)) == 4 ? write_as(uint32_t{}) : write_as(Word{});
  }

  const ElementPairs<Word>& pairs_;
  const ScatterPlan& plan_;
  ElementReader reader_;
};

template <class Word>
class BucketWorker {
 public:
  BucketWorker(const ElementPairs<Word>& pairs, Arena& arena)
      : pairs_(pairs),
        plan_(pairs.plan),
        sorted_(pairs.sorted),
        totals_(plan_, arena,
                std::min<int64_t>(std::ssize(sorted_), (1 << kLowBits) + kPairsAtOnce)),
        offsets_(arena.take<int64_t>(kPairsAtOnce)),
        values_(arena.take<Word>(kPairsAtOnce)) {}
  void start() { totals_.start(); }
  void finish() {}

  // A task takes the buckets that begin in its range.
  void run(int64_t task) {
    const int64_t end = next_bucket(pairs_.tasks[task].end);
    for (int64_t next = next_bucket(pairs_.tasks[task].first); next < end;) {
      const int64_t stop = std::min(next_bucket(next + kPairsAtOnce), end);
      for (; next < stop; next += std::min<int64_t>(kPairsAtOnce, stop - next))
        add(sorted_.subspan(next, std::min<int64_t>(kPairsAtOnce, stop - next)));
      totals_.combine();
    }
  }

 private:
  // The first place from `at` on where a bucket begins.
  [[nodiscard]] int64_t next_bucket(int64_t at) const {
    if (at == 0 || at >= std::ssize(sorted_)) return std::min(at, std::ssize(sorted_));
    const auto is_in_bucket = [bucket = sorted_[at - 1].key >> kLowBits](const Pair<Word>& pair) {
      return pair.key >> kLowBits == bucket;
    };
    // Doubling the reach first keeps the search near, in the pairs that are about to be read.
    int64_t reach = 1;
    while (at + reach < std::ssize(sorted_) && is_in_bucket(sorted_[at + reach])) reach *= 2;
    const auto near = sorted_.subspan(at, std::min(reach, std::ssize(sorted_) - at));
    return at + (std::ranges::partition_point(near, is_in_bucket) - near.begin());
  }

  void add(std::span<const Pair<Word>> pairs) {
    const auto split = [&]<class Value>(Value) {
      const int64_t lowest = pairs_.offsets.first;
      const auto no_key = static_cast<Word>(pairs_.no_key());
      auto* values = reinterpret_cast<Value*>(values_);
      int64_t* offsets = offsets_;
      for (const Pair<Word> pair : pairs) {
        *offsets++ = pair.key == no_key ? kNoPlace : lowest + static_cast<int64_t>(pair.key);
        *values++ = static_cast<Value>(pair.payload);
      }
    };
    size_of(plan_.evaluator.result_type(0)) == 4 ? split(uint32_t{}) : split(Word{});
    totals_.add(offsets_, values_, static_cast<int>(pairs.size()));
  }

  const ElementPairs<Word>& pairs_;
  const ScatterPlan& plan_;
  std::span<const Pair<Word>> sorted_;
  HashedTotals totals_;
  int64_t* offsets_;
  Word* values_;
};

template <class Word>
void scatter_strips(const Runner& runner, const ScatterPlan& plan, Range strips, Range offsets,
                    std::byte* memory) {
  const Walker last(plan.blocks.strips, strips.end - 1);
  const int64_t first_row = Walker(plan.blocks.strips, strips.first).position();
  const int64_t count = (last.position() + last.extent() - first_row) * plan.length();
  const int64_t work = count * ScatterTuning::kWorkPerElement;
  const auto launch_of = [&](const Partition& tasks) {
    return plan_launch(plan.threads, tasks.count(), work);
  };

  auto* unsorted = reinterpret_cast<Pair<Word>*>(memory);
  ElementPairs<Word> pairs{plan,
                           strips,
                           offsets,
                           first_row,
                           unsorted,
                           {},
                           cut_into_tasks((strips.end - strips.first) * plan.parts.count(), work)};
  runner.run<PairingWorker<Word>>(pairs, launch_of(pairs.tasks));
  const Range bits{kLowBits,
                   static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(pairs.no_key())))};
  pairs.sorted = {sort_pairs<Word>({unsorted, unsorted + count, count}, bits, runner, plan.threads),
                  static_cast<size_t>(count)};
  pairs.tasks = cut_into_tasks(count, work);
  runner.run<BucketWorker<Word>>(pairs, launch_of(pairs.tasks));
}

}  // namespace

void scatter_sorted_elements(const Runner& runner, const ScatterPlan& plan) {
  const int64_t strips = plan.blocks.strips.steps();
  const int64_t strip_elements = plan.blocks.strip_width * plan.length();
  const Partition rounds{
      strips, std::clamp<int64_t>(ScatterTuning::kSortedElements / strip_elements, 1, strips)};
  const Range all = offsets_of_strips(plan, {0, strips});
  const bool is_narrow =
      all.end - all.first <= UINT32_MAX && size_of(plan.evaluator.result_type(0)) == 4;
  const HostBuffer memory =
      runner.scratch(2 * rounds.units_per_range * strip_elements *
                     (is_narrow ? sizeof(Pair<uint32_t>) : sizeof(Pair<uint64_t>)));
  for (int64_t round = 0; round < rounds.count(); ++round) {
    (is_narrow ? scatter_strips<uint32_t>
               : scatter_strips<uint64_t>)(runner, plan, rounds[round],
                                           offsets_of_strips(plan, rounds[round]), memory.data());
  }
}

}  // namespace tadwise::cpu
