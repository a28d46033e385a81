// Plans a softmax: along rows or down columns, the size of its blocks, and the loops that it uses.
#include <numeric>

#include "cpu/rows/strips.h"
#include "cpu/softmax/softmax.h"

namespace tadwise::cpu {
namespace {

class SoftmaxPlanner {
 public:
  SoftmaxPlanner(const Target& target, const RowsProblem& problem, const PlainSoftmax& softmax)
      : target_(target),
        problem_(problem),
        softmax_(softmax),
        computation_(target, problem, bytecode_of(softmax.logits)),
        loads_(computation_.code.loads),
        type_(softmax.logits.result(0).type),
        axis_(problem.layout.rank - 1),
        kept_axis_(axis_ - 1),
        length_(problem.layout.extent[axis_]),
        work_(2 *
              work_of(softmax.logits, problem.output_count, problem.layout.count(0, axis_ + 1))) {}

  [[nodiscard]] SoftmaxPlan plan() const {
    const Layout& layout = problem_.layout;
    const SoftmaxColumns columns = suits_columns() ? choose_strips() : SoftmaxColumns{};
    const StripBlocks plain =
        columns.width > 0 ? blocks_of_columns(layout, columns.width * columns.height, columns.width)
                          : blocks_of_rows();
    const std::optional<StripBlocks> compact =
        choose_compact_blocks(problem_, plain, capacity_for(SoftmaxTuning::kColumnBlockElements),
                              SoftmaxTuning::kLongestTransposedRow);
    if (compact && compact->output_takes == OutputTakes::a_row && compact->step == length_ &&
        2 * length_ <= compact->shape.capacity)
      return plan_rows(*compact);
    // Only the columns' method takes several softmaxes at once if a block cannot hold them whole.
    if (compact && compact->outputs_per_strip >= kLeastCompactColumns) {
      const StripBlocks blocks = as_columns(*compact);
      return plan_columns(strips_of(blocks), blocks.shape.spanned);
    }
    return columns.width > 0 ? plan_columns(columns, {}) : plan_rows(plain);
  }

 private:
  // Whether the output is denser along the last kept axis, and that axis is long enough for lanes.
  [[nodiscard]] bool suits_columns() const {
    const int output = problem_.input_count;
    return problem_.layout.extent[kept_axis_] >=
               std::min<int64_t>(SoftmaxTuning::kLeastColumns, length_) &&
           computation_.stride(kept_axis_, output) < computation_.stride(axis_, output);
  }

  // How many elements a block may have, given how many of f32 are wanted.
  [[nodiscard]] int capacity_for(int wanted) const {
    return computation_.code.block_capacity(wanted * 4 / size_of(type_));
  }

  [[nodiscard]] StripBlocks blocks_of_rows() const {
    const int capacity = capacity_for(has_narrow_output() ? SoftmaxTuning::kRowBlockHalves
                                                          : SoftmaxTuning::kRowBlockElements);
    const int rows = rows_that_fit(capacity, length_, problem_.layout.extent[kept_axis_]);
    return {.output_takes = OutputTakes::a_row,
            .shape = {kept_axis_, axis_, capacity},
            .outputs_per_block = rows,
            .outputs_per_strip = rows,
            .step = std::min<int64_t>(capacity, length_)};
  }

  [[nodiscard]] SoftmaxPlan plan_rows(const StripBlocks& blocks) const {
    const int capacity = blocks.shape.capacity;
    const int rows_per_block = blocks.outputs_per_block;
    const bool is_flattened = flattens(rows_per_block, length_);
    const LoopNest kept = kept_axes(rows_per_block, blocks.shape.spanned);
    const SoftmaxMethod method = method_for_rows(capacity, kept.steps());
    const Partition tasks = cut_into_tasks(kept.steps(), work_);

    const bool reads_stored = !is_flattened && blocks.shape.spanned.empty();
    SoftmaxRows rows{.loops = &computation_.kernels.softmax_rows(type_),
                     .find_maxima = computation_.kernels.softmax_row_max(type_),
                     .stored_logits = reads_stored ? stored_logits_loop(rows_per_block) : nullptr,
                     .rows_per_block = rows_per_block,
                     .blocks_per_row = divide_up(length_, capacity)};
    const Launch launch = method == SoftmaxMethod::shared_rows
                              ? share_rows(rows, kept.steps())
                              : plan_launch(target_, tasks.count(), work_);
    const EvaluatorPlan evaluator = plan_evaluator(
        blocks.shape, is_flattened ? Overread::block : Overread::none, !rows.saves_terms_in_output);
    return {problem_,  method, softmax_.zero_masked,
            type_,     axis_,  length_,
            evaluator, kept,   tasks,
            launch,    rows,   {}};
  }

  [[nodiscard]] SoftmaxPlan plan_columns(SoftmaxColumns columns, const SpannedAxes& spanned) const {
    const bool continues_rows =
        columns.is_short && columns.width < problem_.layout.extent[kept_axis_];
    if (!columns.is_short && spanned.empty()) columns.width = width_for_threads(columns.width);
    const BlockShape shape{
        .row_axis = axis_,
        .column_axis = kept_axis_,
        .capacity = columns.width * columns.height,
        .continued_rows = continues_rows || !spanned.empty() ? columns.height : 1,
        .spanned = spanned};
    const LoopNest kept = kept_axes(columns.width, spanned);
    const Partition tasks = cut_into_tasks(kept.steps(), work_);
    return {problem_,
            SoftmaxMethod::columns,
            softmax_.zero_masked,
            type_,
            axis_,
            length_,
            plan_evaluator(shape, Overread::rows, true),
            kept,
            tasks,
            plan_launch(target_, tasks.count(), work_),
            {},
            columns};
  }

  [[nodiscard]] bool has_narrow_output() const {
    return type_ == DType::f32 && size_of(problem_.output(0).dtype) < 4;
  }

  // Whether the logits are `x` or `x + bias`, from memory. Those are the first load and the last.
  [[nodiscard]] bool only_adds_bias() const {
    const std::vector<Node>& nodes = softmax_.logits.nodes;
    const bool is_biased = nodes.size() == 3 && loads_.size() == 2 && nodes[2].op == Op::add;
    return (is_biased || (nodes.size() == 1 && loads_.size() == 1)) &&
           problem_.operands[loads_.front().slot].source == Source::memory &&
           problem_.operands[loads_.back().slot].source == Source::memory;
  }

  [[nodiscard]] LoopNest kept_axes(int outputs, const SpannedAxes& spanned) const {
    return nest_over(problem_.layout, 0, axis_, outputs, spanned);
  }

  [[nodiscard]] EvaluatorPlan plan_evaluator(const BlockShape& shape, Overread overread,
                                             bool may_bypass_cache) const {
    // The loops that take exponentials prefetch as they go.
    const ConsumerNeeds needs{.overread = overread, .prefetched_slots = 0};
    return {computation_, shape, needs,
            choose_cache_policy(target_, computation_, {work_, may_bypass_cache})};
  }

  [[nodiscard]] SoftmaxMethod method_for_rows(int capacity, int64_t rows) const {
    if (2 * length_ <= capacity) return SoftmaxMethod::short_rows;
    const bool leaves_threads_idle =
        2 * rows <= target_.threads && work_ / rows >= SoftmaxTuning::kLeastSharedWork;
    return leaves_threads_idle || length_ * size_of(type_) > SoftmaxTuning::kSavedBytes
               ? SoftmaxMethod::shared_rows
               : SoftmaxMethod::long_rows;
  }

  // Fills in the fields for shared rows, and returns the launch for `rows_per_launch` of them.
  Launch share_rows(SoftmaxRows& rows, int64_t row_count) const {
    const int64_t row_work = work_ / row_count;
    rows.rows_per_launch = std::clamp<int64_t>(
        SoftmaxTuning::kSavedBytes * target_.threads / (length_ * size_of(type_)), 1, row_count);
    // With a part for each thread, each mostly finishes the part that it has in its cache.
    rows.parts_per_row = std::clamp<int64_t>(
        row_work / ThreadTuning::kWorkPerThread, 1,
        std::min(rows.blocks_per_row, divide_up(target_.threads, rows.rows_per_launch)));
    rows.saves_terms_in_output =
        problem_.output(0).dtype == type_ && computation_.stride(axis_, problem_.input_count) == 1;
    return plan_launch(target_, rows.rows_per_launch * rows.parts_per_row,
                       rows.rows_per_launch * row_work);
  }

  // The loop that reads rows in their stored dtypes, without the interpreter, or null. It exists
  // for `x` and `x + bias`, if the elements of a row are consecutive.
  [[nodiscard]] LogitsLoop stored_logits_loop(int rows_per_block) const {
    if (!only_adds_bias()) return nullptr;
    for (const Bytecode::Load& load : loads_) {
      if (computation_.stride(axis_, load.slot) != 1) return nullptr;
    }
    const DType dtype = loads_[0].dtype;
    const DType* bias = loads_.size() == 2 ? &loads_[1].dtype : nullptr;
    // The interpreter reads dense logits where they lie, with no copy.
    const bool are_logits_dense =
        bias == nullptr && dtype == type_ &&
        (rows_per_block == 1 || computation_.stride(kept_axis_, loads_[0].slot) == length_);
    return are_logits_dense ? nullptr : computation_.kernels.softmax_logits(type_, dtype, bias);
  }

  // The loops that read columns in their stored dtype, without the interpreter, or null. They exist
  // for a narrow `x`, and for `x + bias` with one bias for all the columns.
  [[nodiscard]] const ColumnLoops* stored_column_loops() const {
    if (type_ != DType::f32 || !only_adds_bias()) return nullptr;
    if (computation_.stride(kept_axis_, loads_[0].slot) != 1) return nullptr;
    const bool gains = loads_.size() == 2 ? computation_.stride(kept_axis_, loads_[1].slot) == 0
                                          : loads_[0].dtype != type_;
    return gains ? computation_.kernels.softmax_stored_columns(loads_[0].dtype) : nullptr;
  }

  // A taller strip is made narrower, so that it can still be saved. But narrow strips use memory
  // badly, so one that is too tall is wide instead, and is read twice.
  [[nodiscard]] SoftmaxColumns choose_strips() const {
    using Tuning = SoftmaxTuning;
    const ColumnLoops* stored_loops = stored_column_loops();
    const int64_t columns = problem_.layout.extent[kept_axis_];
    const int64_t savable = Tuning::kSavedBytes / 2 / (length_ * size_of(type_));
    const bool is_saved =
        savable >= std::min<int64_t>(round_up(columns, kChunk), Tuning::kLeastSavedColumns);
    const bool is_low = length_ <= Tuning::kShortColumn && problem_.output_count == 1;
    const bool is_viewed =
        stored_loops != nullptr || can_view(computation_, {}, axis_, kept_axis_, kChunk);
    const int most = is_viewed ? Tuning::kMostViewedElements : Tuning::kMostEvaluatedElements;
    const int elements =
        is_low ? std::clamp<int>(length_ * Tuning::kShortStrip, Tuning::kColumnBlockElements, most)
        : is_viewed && !is_saved ? most
                                 : Tuning::kColumnBlockElements;
    const int capacity = capacity_for(elements);
    const bool is_short = is_low && length_ * kChunk <= capacity;
    const int64_t wanted = is_short   ? capacity / length_
                           : is_saved ? std::min<int64_t>(savable, Tuning::kMostSavedColumns)
                                      : std::max(Tuning::kRereadColumns, capacity / kReadStreams);
    const int width = strip_width(std::min<int64_t>(wanted, capacity), columns);
    return {.loops = &computation_.kernels.softmax_columns(type_),
            .stored_loops = stored_loops,
            .width = width,
            .height = static_cast<int>(std::min<int64_t>(capacity / width, length_)),
            .is_saved = is_saved,
            .is_short = is_short};
  }

  // The strips that compact blocks make.
  [[nodiscard]] SoftmaxColumns strips_of(const StripBlocks& blocks) const {
    const int width = blocks.outputs_per_strip;
    return {.loops = &computation_.kernels.softmax_columns(type_),
            .stored_loops = blocks.shape.spanned.empty() ? stored_column_loops() : nullptr,
            .width = width,
            .height = static_cast<int>(blocks.step),
            .is_saved =
                length_ <= SoftmaxTuning::kSavedBytes / (round_up(width, kChunk) * size_of(type_)),
            .is_short = blocks.step == length_ && length_ <= SoftmaxTuning::kShortColumn &&
                        problem_.output_count == 1};
  }

  // A few strips are made narrower, so that the threads get equal numbers of them. A block's height
  // stays as it is, and so do the results' bits.
  [[nodiscard]] int width_for_threads(int width) const {
    const Layout& layout = problem_.layout;
    const int64_t strips =
        layout.count(0, kept_axis_) * divide_up(layout.extent[kept_axis_], width);
    const int64_t threads =
        std::min<int64_t>(target_.threads, work_ / ThreadTuning::kWorkPerThread);
    if (strips >= 4 * threads) return width;
    const int64_t pieces = threads / std::gcd(strips, threads);
    const int per_line = std::max(kChunk, kCacheLineBytes / size_of(problem_.output(0).dtype));
    return strip_width(round_up(divide_up(width, pieces), per_line), width);
  }

  // All the columns if that many are wanted. Otherwise whole cache lines of halves, or one chunk.
  static int strip_width(int64_t wanted, int64_t columns) {
    constexpr int kHalvesPerLine = kCacheLineBytes / 2;
    if (wanted >= columns) return static_cast<int>(columns);
    return static_cast<int>(std::min<int64_t>(
        wanted >= kHalvesPerLine ? wanted / kHalvesPerLine * kHalvesPerLine : kChunk, columns));
  }

  const Target& target_;
  const RowsProblem& problem_;
  const PlainSoftmax& softmax_;
  Computation computation_;
  const std::vector<Bytecode::Load>& loads_;
  DType type_;
  int axis_;
  int kept_axis_;  // the last one
  int64_t length_;
  int64_t work_;
};

}  // namespace

bool suits_softmax(const RowsProblem& problem) {
  const Layout& layout = problem.layout;
  // Whether short rows are flattened depends on how many there are, and changes the order of their
  // sums. Batch invariance does not allow that.
  const bool may_vary = problem.is_batch_invariant && layout.reduced_count() < kFlattenedRow;
  return layout.rank == layout.kept_rank + 1 && !may_vary;
}

SoftmaxPlan plan_softmax(const Target& target, const RowsProblem& problem,
                         const PlainSoftmax& softmax) {
  return SoftmaxPlanner(target, problem, softmax).plan();
}

std::string_view method_of(const SoftmaxPlan& plan) {
  switch (plan.method) {
    case SoftmaxMethod::short_rows: return "softmax of short rows";
    case SoftmaxMethod::long_rows: return "softmax of long rows";
    case SoftmaxMethod::shared_rows: return "softmax of rows in parts";
    case SoftmaxMethod::columns: break;
  }
  return plan.columns.is_short || plan.columns.is_saved ? "softmax of columns"
                                                        : "softmax of columns, read twice";
}

}  // namespace tadwise::cpu
