// Plans a program of rows: the shape of its strips, whether it holds values or computes them again,
// what each stage prefetches, and its tasks.
#include "cpu/rows/rows.h"

namespace tadwise::cpu {
namespace {

int wanted_elements(const StagedCode& code) {
  for (const StageCode& stage : code.stages) {
    if (stage.elements == nullptr) continue;
    const Bytecode& bytecode = stage.elements->bytecode;
    if (bytecode.register_count * bytecode.widest_value > RowsTuning::kMostRegisterBytes)
      return RowsTuning::kBlockElements / 2;
  }
  return RowsTuning::kBlockElements;
}

// Chooses the strips, the code and the tasks. These choices can change the results' bits, so they
// depend on the problem alone, and never on the thread count or the cache's size.
class StripChoice {
 public:
  explicit StripChoice(const RowsProblem& problem)
      : problem_(problem),
        layout_(problem.layout),
        code_(rows_code_of(problem)),
        length_(layout_.reduced_count()),
        sum_count_(std::ssize(code_.holding->stages.back().reducers)),
        has_columns_(suits_columns(layout_, problem.primary)),
        capacity_(code_.holding->block_capacity(wanted_elements(*code_.holding))) {
    if (code_.recomputing != nullptr) capacity_ = code_.recomputing->block_capacity(capacity_);
    if (has_columns_ && (sum_count_ > 0 || strip_width() == 0)) return;
    blocks_ = choose_blocks();
    has_columns_ = blocks_->output_takes == OutputTakes::a_column;
  }

  // False if the program is past a worker's limits, if its sums over the rows or its columns do not
  // suit strips, or if it has a few long rows that threads should share.
  [[nodiscard]] bool is_worthwhile() const {
    const std::vector<StageCode>& stages = code_.holding->stages;
    const auto has_too_many = [](const StageCode& stage) {
      return stage.reducers.size() > kMaxOperands;
    };
    if (stages.size() > RowsTuning::kMostStages || std::ranges::any_of(stages, has_too_many))
      return false;
    if (!blocks_ || (sum_count_ > 0 && most_tasks_for_sums() < ThreadTuning::kLeastTasks))
      return false;

    const int64_t row_work = work_of(problem_, length_);
    if (problem_.is_batch_invariant && !has_columns_)
      return row_work < RowsTuning::kLeastInvariantSharedWork;
    const int outputs = blocks().outputs_per_strip;
    return outputs * row_work < RowsTuning::kLeastSharedWork ||
           layout_.kept_count() >= RowsTuning::kFewStrips * outputs;
  }

  // Only for a problem that `is_worthwhile`.
  [[nodiscard]] const StripBlocks& blocks() const { return *blocks_; }

  // Picks the code that holds values if a strip's held values fit in kMostHeldBytes, and otherwise
  // the code that computes them again. For a strip of rows, it counts as many rows as a block has
  // room for, even if the problem has fewer. So the choice does not depend on the number of rows,
  // as batch invariance requires.
  [[nodiscard]] const StagedCode& code_for(const StripBlocks& blocks) const {
    const int64_t rows = has_columns_ ? blocks.outputs_per_strip : capacity_ / blocks.step;
    const bool can_hold =
        code_.recomputing == nullptr ||
        length_ <= RowsTuning::kMostHeldBytes / (rows * code_.holding->held_bytes);
    return can_hold ? *code_.holding : *code_.recomputing;
  }

  // The bytes that one element reads from the inputs that vary both along a row and from row to
  // row. It is at least 1, since callers divide by it.
  [[nodiscard]] int64_t element_bytes() const {
    int64_t bytes = 0;
    for (int slot = 0; slot < problem_.input_count; ++slot) {
      if (problem_.operands[slot].source == Source::memory && is_streamed(slot))
        bytes += size_of(problem_.operands[slot].dtype);
    }
    return std::max<int64_t>(bytes, 1);
  }
  [[nodiscard]] bool is_streamed(int slot) const {
    return layout_.stride[layout_.kept_rank - 1][slot] != 0 &&
           layout_.stride[layout_.rank - 1][slot] != 0;
  }

  // Each task has totals of its own for the sums over the rows, so a program with such sums may get
  // fewer and larger tasks than its work alone would give.
  [[nodiscard]] Partition tasks(int64_t strips, int64_t work) const {
    const Partition plain = cut_into_tasks(strips, work);
    if (sum_count_ == 0) return plain;
    const int64_t wanted = std::clamp(layout_.kept_count() / RowsTuning::kSummedRowsPerTask,
                                      ThreadTuning::kLeastTasks, most_tasks_for_sums());
    return {strips, std::max(plain.units_per_range, divide_up(strips, wanted))};
  }

 private:
  [[nodiscard]] StripBlocks choose_blocks() const {
    if (sum_count_ > 0)
      return blocks_of_kept_rows(layout_, capacity_, capacity_ / RowsTuning::kLeastSummedRows);
    const StripBlocks blocks = has_columns_ ? blocks_of_columns(layout_, capacity_, strip_width())
                                            : blocks_of_kept_rows(layout_, capacity_);
    return choose_compact_blocks(problem_, blocks, capacity_, RowsTuning::kLongestTransposedRow)
        .value_or(blocks);
  }

  // The number of columns in a strip. It is 0 if they are so tall that even the narrowest strip
  // would not fit in kMostStripBytes.
  [[nodiscard]] int strip_width() const {
    const int64_t columns = layout_.extent[layout_.kept_rank - 1];
    const int64_t fitting = RowsTuning::kMostStripBytes / element_bytes() / length_;
    // To give the threads kFewStrips strips, a strip may be as narrow as kLeastColumns.
    const int64_t for_threads =
        std::max<int64_t>(layout_.kept_count() / RowsTuning::kFewStrips, RowsTuning::kLeastColumns);
    const int64_t wanted =
        std::min<int64_t>({fitting, for_threads, capacity_, RowsTuning::kWantedColumns});
    return static_cast<int>(columns <= wanted
                                ? columns
                                : wanted / RowsTuning::kLeastColumns * RowsTuning::kLeastColumns);
  }

  // How many tasks can each have totals for the sums over the rows, within kMostTotalsBytes.
  [[nodiscard]] int64_t most_tasks_for_sums() const {
    int64_t state_bytes = 0;
    const Bytecode& last = code_.holding->stages.back().elements->bytecode;
    for (int sum = 0; sum < sum_count_; ++sum)
      state_bytes +=
          kernels_for(Isa::baseline).reducer(ReduceOp::sum, last.results[sum].type)->state_size;
    return RowsTuning::kMostTotalsBytes / state_bytes / length_;
  }

  const RowsProblem& problem_;
  const Layout& layout_;
  const RowsCode& code_;
  int64_t length_;
  int64_t sum_count_;
  bool has_columns_;
  int capacity_;
  std::optional<StripBlocks>
      blocks_;  // none for columns that are too tall, or have sums over the rows
};

// What a stage's element code prefetches. A strip of rows prefetches the next strip. If the two
// would crowd the cache, or if the strip is of columns, it prefetches only its own next block.
ConsumerNeeds prefetches_of(const RowsPlan& plan, const StripChoice& choice,
                            const RoutedCode& code) {
  const int outputs = plan.strips.blocks.outputs_per_strip;
  if (plan.strips.has_columns() || !plan.strips.blocks.shape.spanned.empty() ||
      plan.problem.layout.reduced_count() >
          RowsTuning::kMostPrefetchedBytes / (outputs * choice.element_bytes()))
    return {};
  return {.prefetched_slots = code.prefetched_slots, .prefetch_distance = outputs};
}

// Whether the last stage should cut each row at its output's cache lines. A chain can store past
// the cache only a block that is made of whole lines. But that moves the blocks' edges, which is
// not possible if the last stage reads held values or adds to sums over the rows, since both are
// laid out by the usual blocks.
bool can_align_stores(const RowsPlan& plan) {
  const Layout& layout = plan.problem.layout;
  const int slot = plan.problem.primary;
  return plan.cache.run_mode == StoreMode::non_temporal && slot >= plan.problem.input_count &&
         layout.rank == layout.kept_rank + 1 && layout.stride[layout.kept_rank][slot] == 1 &&
         layout.reduced_count() >= RowsTuning::kLeastAlignedRow &&
         plan.strips.blocks.output_takes == OutputTakes::a_row &&
         plan.strips.blocks.outputs_per_strip == 1 && plan.code.held_bytes == 0 &&
         plan.code.stages.back().reducers.empty();
}

void add_stage(RowsPlan& plan, const Computation& whole, const StripChoice& choice, size_t number) {
  const Layout& layout = plan.problem.layout;
  const StripBlocks& blocks = plan.strips.blocks;
  const StageCode& code = plan.code.stages[number];
  StagePlan& stage = plan.stages[number];
  stage.code = &code;
  if (code.rows != nullptr) {
    stage.rows.emplace(
        EvaluatorPlan{{whole, code.rows->bytecode}, shape_of_outputs(blocks), {}, {}});
  }
  if (code.elements == nullptr) return;
  const bool is_last = number + 1 == plan.code.stages.size();
  const Computation computation(whole, code.elements->bytecode);
  ConsumerNeeds needs = prefetches_of(plan, choice, *code.elements);
  needs.keeps_stored_dtype = reduces_as_stored(computation, code.reducers);
  BlockShape shape = blocks.shape;
  if (blocks.output_takes == OutputTakes::a_row && blocks.step < layout.extent[layout.rank - 1])
    shape.continued_rows = blocks.outputs_per_block;
  CachePolicy cache = plan.cache;
  if (!is_last) cache.row_mode = cache.run_mode = StoreMode::cached;
  stage.elements.emplace(EvaluatorPlan{computation, shape, needs, cache});
  if (!code.reducers.empty()) {
    stage.reductions.emplace(computation, needs, code.reducers,
                             is_last ? layout.reduced_count() : blocks.outputs_per_strip);
  }
}

}  // namespace

bool suits_stages(const RowsProblem& problem) { return StripChoice(problem).is_worthwhile(); }

RowsPlan plan_rows(const Target& target, const RowsProblem& problem) {
  const Layout& layout = problem.layout;
  const StripChoice choice(problem);
  const Strips strips(layout, choice.blocks());
  const StagedCode& code = choice.code_for(strips.blocks);
  const StageCode& first = code.stages.front();
  const Computation whole(target, problem,
                          (first.elements != nullptr ? first.elements : first.rows)->bytecode);
  const Partition tasks = choice.tasks(strips.kept.steps(), whole.work);
  RowsPlan plan{.problem = problem,
                .code = code,
                .cache = choose_cache_policy(target, whole, {whole.work}),
                .strips = strips,
                .kept = {code, strips.blocks, strips.reduced.steps()},
                .aligns_stores = false,
                .tasks = tasks,
                .launch = plan_launch(target, tasks.count(), whole.work),
                .merge_launch = plan_launch(target, strips.reduced.steps(),
                                            tasks.count() * layout.reduced_count()),
                .stages = {}};
  for (size_t number = 0; number < code.stages.size(); ++number)
    add_stage(plan, whole, choice, number);
  plan.aligns_stores = can_align_stores(plan);
  return plan;
}

std::string_view method_of(const RowsPlan& plan) {
  if (plan.strips.has_columns()) return "columns in stages";
  return plan.last_stage().reductions ? "rows in stages, with sums over the rows"
                                      : "rows in stages";
}

}  // namespace tadwise::cpu
