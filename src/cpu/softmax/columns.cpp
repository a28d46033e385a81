// A softmax down strips of columns, with a lane for each column. A strip is walked from top to
// bottom in blocks, in one of three ways:
//
//   short    one block holds the strip, and one loop does all the passes
//   saved    the first pass copies the strip into the cache, where the later passes find it
//   reread   the first two passes are done together, block by block, and the last reads it again
#include <cfloat>

#include "cpu/softmax/io.h"

namespace tadwise::cpu {
namespace {

class ColumnsWorker {
 public:
  ColumnsWorker(const SoftmaxPlan& plan, Arena& arena)
      : plan_(plan),
        columns_(plan.columns),
        io_(plan, arena),
        size_(size_of(plan.type)),
        // The odd number of chunks keeps rows out of one another's cache sets.
        saved_pitch_(round_up(columns_.width, kChunk) | kChunk),
        saved_(arena.take(columns_.is_saved ? plan.length * saved_pitch_ * size_ : 0)),
        maxima_(arena.take(columns_.width * size_)),
        factors_(arena.take(columns_.width * size_)),
        sums_{arena.take<double>(round_up(columns_.width, kChunk)),
              arena.take<double>(round_up(columns_.width, kChunk))},
        zero_bias_(arena.take_span<float>(columns_.stored_loops != nullptr ? columns_.height : 0)) {
  }

  void start() {
    std::ranges::fill(zero_bias_, 0.0F);
    io_.start();
  }
  void finish() { io_.finish(); }

  void run(int64_t task) {
    for_each_step(plan_.kept, plan_.tasks[task], nullptr,
                  [&](const Walker& strip) { run_strip(strip); });
  }

 private:
  // Calls `visit(offsets, saved)` for each block. `saved` has the block's extents, and points to
  // its place in the saved strip, or is null if the strip is not saved.
  template <class Visit>
  void for_each_block(const Walker& strip, const Visit& visit) {
    for (int64_t row = 0; row < plan_.length; row += columns_.height) {
      const MovedOffsets start(plan_.problem.layout, strip.offsets(), plan_.axis, row);
      const auto rows = static_cast<int>(std::min<int64_t>(columns_.height, plan_.length - row));
      io_.evaluator().set_count(plan_.axis, rows);
      visit(start.offsets(),
            Block{columns_.is_saved ? saved_ + row * saved_pitch_ * size_ : nullptr, rows,
                  strip.count(), saved_pitch_});
    }
  }

  [[nodiscard]] bool reads_stored(int width) const {
    return columns_.stored_loops != nullptr && width % kChunk == 0;
  }
  // The loops that suit what `read` gives for a strip of this width.
  [[nodiscard]] const ColumnLoops& loops_for(int width) const {
    return reads_stored(width) ? *columns_.stored_loops : *columns_.loops;
  }

  Block read(const int64_t* offsets, int rows, int width) {
    const EvaluatorPlan& plan = plan_.evaluator;
    Evaluator& evaluator = io_.evaluator();
    if (reads_stored(width)) {
      Block x = evaluator.view(offsets, rows, width);
      const bool has_bias = plan.computation.code.loads.size() == 2;
      x.row_bias = has_bias ? evaluator.column(offsets, rows, 1) : zero_bias_.data();
      return x;
    }
    if (plan.shape.spanned.empty() &&
        can_view(plan.computation, plan.needs, plan.shape.row_axis, plan.shape.column_axis, width))
      return evaluator.view(offsets, rows, width);
    return {io_.logits(offsets, rows, width), rows, width, width};
  }

  NextBlock block_below(const int64_t* offsets) {
    return io_.evaluator().next_block(offsets, columns_.height, 0);
  }

  NextBlock next_strip(const Walker& strip) {
    Walker next(strip);
    next.advance();
    return io_.evaluator().next_block(next.offsets(), 0, 0);
  }

  void fill_lowest(std::byte* values, int64_t count) const {
    if (size_ == 4) std::fill_n(reinterpret_cast<float*>(values), count, -FLT_MAX);
    if (size_ == 8) std::fill_n(reinterpret_cast<double*>(values), count, -DBL_MAX);
  }

  void save_and_sum(const Walker& strip) {
    const int width = strip.count();
    for_each_block(strip, [&](const int64_t* offsets, const Block& saved) {
      loops_for(width).raise_maxima(saved, maxima_, read(offsets, saved.rows, width));
    });
    const Block whole{saved_, static_cast<int>(plan_.length), width, saved_pitch_};
    columns_.loops->sum(sums_, whole, true, maxima_, next_strip(strip));
  }

  // The sums are taken from bases that trail the maxima by up to a margin. So they are seldom
  // rescaled, and the errors of that do not add up.
  void sum_in_one_pass(const Walker& strip) {
    constexpr double kMargin = 16;
    const int width = strip.count();
    const ColumnLoops& loops = loops_for(width);
    std::byte* bases = factors_;  // the factors are not made until the bases are done with
    fill_lowest(bases, round_up(width, kChunk));
    for_each_block(strip, [&](const int64_t* offsets, const Block& unsaved) {
      const Block x = read(offsets, unsaved.rows, width);
      loops.raise_maxima(unsaved, maxima_, x);
      loops.rebase(bases, sums_, maxima_, width, kMargin);
      loops.sum(sums_, x, false, bases, block_below(offsets));
    });
    loops.rebase(bases, sums_, maxima_, width, 0);
  }

  void run_strip(const Walker& strip) {
    const int width = strip.count();
    const ColumnLoops& loops = loops_for(width);
    const bool zero_masked = plan_.zero_masked;
    io_.evaluator().enter(strip);
    if (columns_.is_short && width >= kChunk) {
      const Block x = read(strip.offsets(), columns_.height, width);
      loops.all_passes(io_.results(), x, zero_masked, next_strip(strip));
      return io_.store_results(strip.offsets(), columns_.height, width);
    }

    const bool is_saved = columns_.is_saved;
    const auto padded = round_up(width, kChunk);
    std::fill_n(sums_.total, padded, 0.0);
    std::fill_n(sums_.left_out, padded, 0.0);
    fill_lowest(maxima_, padded);
    is_saved ? save_and_sum(strip) : sum_in_one_pass(strip);
    loops.factors(factors_, sums_.total, width, zero_masked);
    io_.store_log_sum_exp(strip.offsets(), width, [&](int column) {
      return RowSummary{io_.get(maxima_, column), sums_.total[column]};
    });

    for_each_block(strip, [&](const int64_t* offsets, const Block& saved) {
      const Block x = is_saved ? saved : read(offsets, saved.rows, width);
      (is_saved ? *columns_.loops : loops)
          .finish(io_.results(), x, is_saved, maxima_, factors_, block_below(offsets));
      io_.store_results(offsets, saved.rows, width);
    });
  }

  const SoftmaxPlan& plan_;
  const SoftmaxColumns& columns_;
  SoftmaxIo io_;
  size_t size_;  // of a value
  int64_t saved_pitch_;
  std::byte* saved_;
  std::byte* maxima_;
  std::byte* factors_;
  ColumnSums sums_;
  std::span<float> zero_bias_;
};

}  // namespace

void run_columns(const Runner& runner, const SoftmaxPlan& plan) {
  runner.run<ColumnsWorker>(plan, plan.launch);
}

}  // namespace tadwise::cpu
