// A scatter in which each index places a whole *row*: all the elements along the kept axes. The
// indices are paired with their positions and sorted, so the rows that meet become a group, still
// in their own order. SET then copies only a group's last row, and the other ops add its rows to
// totals. The groups are shared out as cut_groups.h describes.
//
// A pair's key numbers a row of the output: it is the index, plus the output's extent for each step
// along the other axes on which the index varies. The key after the last stands for an index out of
// range.
#include <bit>

#include "cpu/index/cut_groups.h"
#include "cpu/index/radix_sort.h"
#include "cpu/interpreter/access.h"
#include "cpu/scatter/index_reader.h"
#include "cpu/scatter/totals.h"

namespace tadwise::cpu {
namespace {

constexpr int kIndicesAtOnce = 1024;

// Rows lie anywhere, so they are prefetched: the next one, or so many bytes of short ones.
constexpr int64_t kPrefetchedRowsBytes = 2048;
constexpr int64_t kMostPrefetchedRows = 12;

int64_t rows_of_output(const ScatterPlan& plan) {
  return plan.problem.layout.reduced_count() / plan.length() * plan.out_axis().extent;
}

template <class Word>
struct IndexPairing {
  const ScatterPlan& plan;
  Pair<Word>* pairs;
  LoopNest blocks;  // of the index
  Partition tasks;
};

template <class Word>
class IndexPairingWorker {
 public:
  IndexPairingWorker(const IndexPairing<Word>& pairing, Arena& arena)
      : pairing_(pairing), plan_(pairing.plan), index_(plan_, arena, kIndicesAtOnce) {}
  void start() {}
  void finish() { index_.finish(); }

  void run(int64_t task) {
    const int slot = plan_.problem.index;
    const int64_t stride = plan_.problem.layout.stride[plan_.scattered_axis()][slot];
    const int64_t extent = plan_.out_axis().extent;
    const int64_t no_key = rows_of_output(plan_);
    for_each_step(pairing_.blocks, pairing_.tasks[task], nullptr, [&](const Walker& block) {
      const int count = block.extent();
      const int64_t first = block.position();
      index_.read(block.offsets()[slot], {1, count, 0, stride}, {1, count, 0, 0},
                  {first / plan_.length() * extent, 1, extent, no_key});
      const int64_t* keys = index_.places();
      Pair<Word>* pairs = pairing_.pairs + first;
      for (int at = 0; at < count; ++at)
        pairs[at] = {static_cast<Word>(keys[at]), static_cast<Word>(first + at)};
    });
  }

 private:
  const IndexPairing<Word>& pairing_;
  const ScatterPlan& plan_;
  IndexReader index_;
};

template <class Word>
struct RowGroups {
  const ScatterPlan& plan;
  std::span<const Pair<Word>> pairs;
  const CutGroups* cut;  // or null, if there is one part or there are no totals
  bool merges;           // a task then finishes the groups of one strip that were cut
};

template <class Word>
class RowGroupWorker {
 public:
  RowGroupWorker(const RowGroups<Word>& groups, Arena& arena)
      : groups_(groups),
        plan_(groups.plan),
        layout_(plan_.problem.layout),
        pairs_(groups.pairs),
        no_key_(rows_of_output(plan_)),
        evaluator_(plan_.evaluator, arena),
        buffers_(arena, plan_.blocks.shape.capacity),
        element_offsets_(arena.take<int64_t>(plan_.blocks.shape.capacity)),
        own_totals_(arena.take(plan_.reductions ? plan_.reductions->bytes() : 0)) {
    if (plan_.reductions) totals_.emplace(plan_.reducer(), arena, plan_.blocks.shape.capacity);
  }
  void start() { evaluator_.start(); }
  void finish() { evaluator_.finish(); }

  void run(int64_t task) {
    if (groups_.merges) return merge(task);
    for_each_part(plan_, task, [&](const Walker& strip, int64_t number, int64_t part) {
      set_strip(strip);
      totals_ ? reduce_groups(number, part) : place_last_rows(plan_.parts[part]);
    });
  }

 private:
  void set_strip(const Walker& strip) {
    origin_ = strip.offsets();
    columns_ = strip.extent();
    rows_ = strip.count() / columns_;
    const int64_t bytes = int64_t{rows_} * columns_ * size_of(plan_.problem.output(0).dtype);
    ahead_ = std::clamp<int64_t>(kPrefetchedRowsBytes / bytes, 1, kMostPrefetchedRows);
  }

  [[nodiscard]] bool is_last_of_group(int64_t at) const {
    return at + 1 == std::ssize(pairs_) || pairs_[at + 1].key != pairs_[at].key;
  }

  // Where a pair's block is in each slot, and where it goes in the output's.
  void find_offsets(int64_t* offsets, Pair<Word> pair) const {
    const int first_axis = layout_.kept_rank;

    auto index = static_cast<int64_t>(pair.key);
    auto position = static_cast<int64_t>(pair.payload);
    if (first_axis < plan_.scattered_axis()) index %= plan_.out_axis().extent;
    const int64_t* from = origin_;
    for (int axis = plan_.scattered_axis(); axis >= first_axis; --axis, from = offsets) {
      const int64_t coordinate = axis == first_axis ? position : position % layout_.extent[axis];
      if (axis > first_axis) position /= layout_.extent[axis];
      for (int slot = 0; slot <= plan_.out_slot(); ++slot)
        offsets[slot] = from[slot] + coordinate * layout_.stride[axis][slot];
    }
    offsets[plan_.out_slot()] += index * plan_.out_axis().stride;
  }

  // The output is prefetched only if it is going to be read.
  void prefetch_pair(int64_t at) const {
    if (at >= std::ssize(pairs_) || pairs_[at].key == no_key_) return;
    int64_t offsets[kMaxSlots];
    find_offsets(offsets, pairs_[at]);
    const bool reads_output =
        is_last_of_group(at) && !plan_.evaluator.cache.has_non_temporal_stores();
    for (int slot = 0; slot < plan_.out_slot() + (reads_output ? 1 : 0); ++slot) {
      const Operand& operand = plan_.problem.operands[slot];
      if (operand.source != Source::memory) continue;
      const int64_t size = size_of(operand.dtype);
      prefetch_run(operand.data, offsets[slot] * size, columns_ * size);
    }
    // Without this, GCC finds that the function has no effect, and drops its calls.
    asm volatile("");
  }

  // Returns the pair's values, and leaves its offsets in `offsets_`.
  const void* evaluate(int64_t at) {
    prefetch_pair(at + ahead_);
    find_offsets(offsets_, pairs_[at]);
    evaluator_.evaluate(offsets_, rows_, columns_);
    return evaluator_.result(0);
  }

  void place_last_rows(Range range) {
    for (int64_t at = range.first; at < range.end; ++at) {
      if (pairs_[at].key == no_key_ || !is_last_of_group(at)) continue;
      if (plan_.problem.op) {
        combine(plan_.of_values, evaluate(at), plan_.evaluator.result_type(0));
        continue;
      }
      prefetch_pair(at + ahead_);
      find_offsets(offsets_, pairs_[at]);
      evaluator_.evaluate_and_store(offsets_, rows_, columns_);
    }
  }

  void reduce_groups(int64_t strip, int64_t part) {
    const Range range = plan_.parts[part];
    for (Range group{0, range.first}; group.end < range.end && pairs_[group.end].key != no_key_;) {
      group.first = group.end++;
      while (group.end < range.end && !is_last_of_group(group.end - 1)) ++group.end;
      const bool is_head = group.first > 0 && !is_last_of_group(group.first - 1);
      if (is_head || !is_last_of_group(group.end - 1)) {
        add_rows(groups_.cut->save(strip, part,
                                   is_head ? CutGroups::Piece::head : CutGroups::Piece::tail,
                                   static_cast<int64_t>(pairs_[group.first].key)),
                 group);
      } else if (group.end - group.first == 1) {
        combine(plan_.of_values, evaluate(group.first), plan_.evaluator.result_type(0));
      } else {
        add_rows(own_totals_, group);
        combine_totals(own_totals_);
      }
    }
  }

  void add_rows(std::byte* totals, Range range) {
    totals_->reset(totals, rows_ * columns_);
    for (int64_t at = range.first; at < range.end; ++at)
      totals_->add(totals, evaluate(at), rows_ * columns_);
  }

  void merge(int64_t number) {
    const Walker strip(plan_.blocks.strips, number);
    set_strip(strip);
    groups_.cut->merge(number, rows_ * columns_, [&](int64_t key, const std::byte* totals) {
      const int64_t first_position = key / plan_.out_axis().extent * plan_.length();
      find_offsets(offsets_, {static_cast<Word>(key), static_cast<Word>(first_position)});
      combine_totals(totals);
    });
  }

  void combine_totals(const std::byte* totals) {
    combine(*plan_.of_totals, totals_->finish(totals, rows_ * columns_),
            type_of_totals(plan_.reducer()));
  }

  // Combines a block with the output, where `offsets_` says.
  void combine(const Combiner& combiner, const void* values, DType type) const {
    const int64_t offset = offsets_[plan_.out_slot()];
    const Grid grid = plan_.evaluator.grid_of(plan_.out_slot(), rows_, columns_);
    if (is_one_run(grid)) return combiner.combine_run(offset, values, rows_ * columns_, buffers_);
    if (!has_long_runs(grid)) {
      plan_.kernels().write_indices(element_offsets_, offset, grid);
      return combiner.combine_at(element_offsets_, values, rows_ * columns_, buffers_);
    }
    for (int64_t row = 0; row < rows_; ++row) {
      combiner.combine_run(offset + row * grid.row_stride,
                           static_cast<const std::byte*>(values) + row * columns_ * size_of(type),
                           columns_, buffers_);
    }
  }

  const RowGroups<Word>& groups_;
  const ScatterPlan& plan_;
  const Layout& layout_;
  std::span<const Pair<Word>> pairs_;
  Word no_key_;
  Evaluator evaluator_;
  Combiner::Buffers buffers_;
  int64_t* element_offsets_;
  std::byte* own_totals_;
  std::optional<Totals> totals_;

  // Of the present strip.
  const int64_t* origin_ = nullptr;
  int rows_ = 0;
  int columns_ = 0;
  int64_t ahead_ = 0;  // how many pairs ahead it prefetches
  int64_t offsets_[kMaxSlots];
};

template <class Word>
void pair_indices(const Runner& runner, const ScatterPlan& plan, Pair<Word>* pairs) {
  const Layout& layout = plan.problem.layout;
  LoopNest blocks(layout);
  blocks.add_each(layout.kept_rank, plan.scattered_axis());
  blocks.add(plan.scattered_axis(), kIndicesAtOnce);
  const int64_t work = layout.reduced_count() * ScatterTuning::kWorkPerElement;
  const Partition tasks = cut_into_tasks(blocks.steps(), work);
  runner.run<IndexPairingWorker<Word>>(IndexPairing<Word>{plan, pairs, blocks, tasks},
                                       plan_launch(plan.threads, tasks.count(), work));
}

template <class Word>
void scatter_rows(const Runner& runner, const ScatterPlan& plan) {
  const int64_t count = plan.problem.layout.reduced_count();
  const HostBuffer memory =
      runner.scratch((plan.problem.is_unique ? 1 : 2) * count * sizeof(Pair<Word>));
  auto* unsorted = reinterpret_cast<Pair<Word>*>(memory.data());
  pair_indices(runner, plan, unsorted);
  const Pair<Word>* sorted = unsorted;
  if (!plan.problem.is_unique) {
    const auto bits =
        static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(rows_of_output(plan))));
    sorted = sort_pairs<Word>({unsorted, unsorted + count, count}, {0, bits}, runner, plan.threads);
  }
  RowGroups<Word> groups{plan, {sorted, static_cast<size_t>(count)}, nullptr, false};
  if (!plan.reductions || plan.parts.count() == 1)
    return runner.run<RowGroupWorker<Word>>(groups, plan.launch);

  const int64_t strips = plan.blocks.strips.steps();
  const CutGroups cut(runner, *plan.reductions, strips, plan.parts.count());
  groups.cut = &cut;
  runner.run<RowGroupWorker<Word>>(groups, plan.launch);
  groups.merges = true;
  runner.run<RowGroupWorker<Word>>(
      groups, plan_launch(plan.threads, strips, plan.launch.tasks * plan.blocks.shape.capacity));
}

}  // namespace

void scatter_sorted_rows(const Runner& runner, const ScatterPlan& plan) {
  const bool is_narrow =
      std::max(rows_of_output(plan), plan.problem.layout.reduced_count()) <= UINT32_MAX;
  is_narrow ? scatter_rows<uint32_t>(runner, plan) : scatter_rows<uint64_t>(runner, plan);
}

}  // namespace tadwise::cpu
