// Runs the part of a selection's plan that top-k and the sampler share. What differs is a Consumer,
// which each thread makes from the plan, its Evaluator and its Arena, and which has:
// - `k_of(offsets, row)`, which returns how many elements of a strip's row must be ranked, from 1
//   to the plan's `most_k`;
// - `take(strip)`, which does the rest of the work on a RankedStrip.
#pragma once

#include "cpu/select/select.h"
#include "cpu/select/selector.h"

namespace tadwise::cpu {

// The first elements of some rows, in order. Each row starts `pitch` elements after the one before.
struct RankedRows {
  std::byte* values;
  int64_t* positions;
  int64_t pitch;
  int64_t value_size;

  [[nodiscard]] RankedRows from(int64_t row, int64_t rank = 0) const {
    const int64_t first = row * pitch + rank;
    return {values + first * value_size, positions + first, pitch, value_size};
  }
};

struct RankedStrip {
  const int64_t* offsets;
  int rows;
  RankedRows ranked;
  // All the strip's values, if they were one block. Otherwise its data is null.
  Block whole;
};

template <class Plan>
struct SelectPass {
  enum class Kind : uint8_t {
    whole_strips,  // a task takes a range of strips
    parts,         // a task saves the first elements of one part of one strip
    merge,         // a task selects among what one strip's parts have saved
  };

  const Plan& plan;
  Kind kind;
  RankedRows saved;  // for each row, the k elements of one part after another
};

template <class Plan, class Consumer>
class SelectWorker {
 public:
  using Kind = typename SelectPass<Plan>::Kind;

  SelectWorker(const SelectPass<Plan>& pass, Arena& arena)
      : pass_(pass),
        plan_(pass.plan),
        size_(value_size(plan_.type())),
        is_one_block_(plan_.length() == plan_.block_columns && plan_.parts == 1),
        evaluator_(plan_.evaluator, arena),
        selector_(plan_.loops(), static_cast<int>(size_), is_one_block_ ? 1 : plan_.rows_per_strip,
                  plan_.most_k, arena),
        ranked_{arena.take(size_ * plan_.rows_per_strip * plan_.most_k),
                arena.take<int64_t>(int64_t{plan_.rows_per_strip} * plan_.most_k), plan_.most_k,
                size_},
        consumer_(plan_, evaluator_, arena) {}
  void start() { evaluator_.start(); }
  void finish() { evaluator_.finish(); }

  void run(int64_t task) {
    if (pass_.kind == Kind::parts) return save_part(task / plan_.parts, task % plan_.parts);
    if (pass_.kind == Kind::merge) return merge_parts(task);
    for_each_step(plan_.strips, plan_.strip_tasks[task], nullptr, [&](const Walker& strip) {
      const Block whole = is_one_block_ ? rank_block(strip) : Block{};
      if (!is_one_block_) rank_range(strip, {0, plan_.length()});
      consumer_.take({strip.offsets(), strip.extent(), ranked_, whole});
    });
  }

 private:
  void add_row(int selector_row, const Block& block, int row, int64_t position) {
    selector_.add(selector_row,
                  {static_cast<const std::byte*>(block.data) + row * block.pitch * size_,
                   block.columns, position, plan_.is_smallest});
  }
  void finish_row(int selector_row, int row) {
    const RankedRows to = ranked_.from(row);
    selector_.finish_row(selector_row, to.values, to.positions);
  }

  // Each row is finished before the next is begun, so one list of candidates serves them all.
  Block rank_block(const Walker& strip) {
    evaluator_.evaluate(strip.offsets(), strip.extent(), plan_.block_columns);
    const Block block = evaluator_.result_block(0);
    if (block.columns <= kLongestShortRow) {
      plan_.loops().rank_short_rows(ranked_.values, ranked_.positions, ranked_.pitch, block,
                                    plan_.most_k, plan_.is_smallest);
      return block;
    }
    for (int row = 0; row < block.rows; ++row) {
      selector_.start_row(0, consumer_.k_of(strip.offsets(), row));
      add_row(0, block, row, 0);
      finish_row(0, row);
    }
    return block;
  }

  void rank_range(const Walker& strip, Range range) {
    const Layout& layout = plan_.layout();
    const int rows = strip.extent();
    for (int row = 0; row < rows; ++row)
      selector_.start_row(row, consumer_.k_of(strip.offsets(), row));
    for (int64_t position = range.first; position < range.end; position += plan_.block_columns) {
      const MovedOffsets moved(layout, strip.offsets(), layout.rank - 1, position);
      const int64_t columns = std::min<int64_t>(plan_.block_columns, range.end - position);
      evaluator_.evaluate(moved.offsets(), rows, static_cast<int>(columns));
      const Block block = evaluator_.result_block(0);
      for (int row = 0; row < rows; ++row) add_row(row, block, row, position);
    }
    for (int row = 0; row < rows; ++row) finish_row(row, row);
  }

  void save_part(int64_t strip_number, int64_t part) {
    const Walker strip(plan_.strips, strip_number);
    const int64_t length = plan_.length() / plan_.parts / kChunk * kChunk;
    rank_range(strip,
               {part * length, part + 1 < plan_.parts ? (part + 1) * length : plan_.length()});
    for (int row = 0; row < strip.extent(); ++row) {
      const int k = consumer_.k_of(strip.offsets(), row);
      const RankedRows from = ranked_.from(row);
      const RankedRows to = pass_.saved.from(strip.position() + row, part * k);
      std::copy_n(from.values, k * size_, to.values);
      std::copy_n(from.positions, k, to.positions);
    }
  }

  // Equal values were saved in the order of their positions, so they keep their ranks.
  void merge_parts(int64_t strip_number) {
    const Walker strip(plan_.strips, strip_number);
    for (int row = 0; row < strip.extent(); ++row) {
      const int k = consumer_.k_of(strip.offsets(), row);
      const RankedRows saved = pass_.saved.from(strip.position() + row);
      selector_.start_row(0, k);
      selector_.add(0, {saved.values, static_cast<int>(plan_.parts) * k, 0, plan_.is_smallest});
      finish_row(0, row);
      for (int64_t& position : std::span(ranked_.from(row).positions, k))
        position = saved.positions[position];
    }
    consumer_.take({strip.offsets(), strip.extent(), ranked_, {}});
  }

  const SelectPass<Plan>& pass_;
  const Plan& plan_;
  int64_t size_;       // of a value
  bool is_one_block_;  // for each strip
  Evaluator evaluator_;
  Selector selector_;
  RankedRows ranked_;
  Consumer consumer_;
};

template <class Consumer, class Plan>
void run_selection(const Runner& runner, const Plan& plan) {
  using Pass = SelectPass<Plan>;
  using Worker = SelectWorker<Plan, Consumer>;
  if (plan.parts == 1)
    return runner.run<Worker>(Pass{plan, Pass::Kind::whole_strips, {}}, plan.launch);
  const int64_t pitch = plan.parts * plan.most_k;
  const int64_t count = plan.layout().kept_count() * pitch;
  const int size = value_size(plan.type());
  const HostBuffer memory = runner.scratch(count * (sizeof(int64_t) + size));
  const RankedRows saved{memory.data() + count * sizeof(int64_t),
                         reinterpret_cast<int64_t*>(memory.data()), pitch, size};
  runner.run<Worker>(Pass{plan, Pass::Kind::parts, saved}, plan.launch);
  runner.run<Worker>(Pass{plan, Pass::Kind::merge, saved}, plan.merge_launch);
}

}  // namespace tadwise::cpu
