// Softmax down a strip of columns, with a lane for each. A strip that fits the cache is read once,
// and any other twice.
#include <cfloat>
#include <numeric>

#include "cpu/rows/softmax.h"

namespace tadwise::cpu {
namespace {

struct ColumnsPlan : SoftmaxPlan {
  using SoftmaxPlan::SoftmaxPlan;

  const ColumnLoops& loops = blocking.runner.kernels.softmax_columns(type, form);
  const ColumnLoops* stored_loops = nullptr;  // if set, they take the interpreter's place
  int width = 0;                              // of a strip
  int height = 0;                             // of a block
  bool keeps = false;
  bool is_short = false;  // a block takes a whole strip
};

// For `x`, and for `x + bias` where the bias is the same for each column; or null.
const ColumnLoops* stored_loops(const ColumnsPlan& plan) {
  if (plan.form != SoftmaxForm::plain || plan.type != DType::f32 || !plan.only_adds_bias())
    return nullptr;
  const std::vector<Bytecode::Load>& loads = plan.blocking.code.loads;
  const auto stride_of = [&](int load) {
    return plan.blocking.stride(plan.axis - 1, loads[load].slot);
  };
  if (stride_of(0) != 1 || (loads.size() == 2 ? stride_of(1) != 0 : loads[0].dtype == plan.type))
    return nullptr;
  return plan.blocking.runner.kernels.softmax_stored_columns(loads[0].dtype);
}

class ColumnsWorker : public SoftmaxWorker {
 public:
  ColumnsWorker(const ColumnsPlan& plan, Arena& arena)
      : SoftmaxWorker(plan, arena),
        columns_(plan),
        size_(size_of(plan.type)),
        // The odd number of lines keeps rows out of one another's cache sets.
        kept_pitch_(round_up(plan.width, kChunk) | kChunk),
        kept_(arena.take(plan.keeps ? plan.length * kept_pitch_ * size_ : 0)),
        peaks_(arena.take(plan.width * size_)),
        factors_(arena.take(plan.width * size_)),
        sums_{arena.take<double>(round_up(plan.width, kChunk)),
              arena.take<double>(round_up(plan.width, kChunk))},
        no_bias_(arena.take_span<float>(plan.stored_loops != nullptr ? plan.height : 0)) {}

  void start() {
    std::ranges::fill(no_bias_, 0.0F);
    SoftmaxWorker::start();
  }

  void run(int64_t task) {
    const int64_t first = task * plan_.steps_per_task;
    Walker strip(plan_.rows, first);
    for (int64_t left = std::min(plan_.steps_per_task, plan_.rows.count() - first); left > 0;
         --left) {
      run_strip(strip);
      strip.advance();
    }
  }

 private:
  // Calls `visit(offsets, kept)` for each block; `kept` has its extents, and no data unless it is
  // kept.
  template <class Visit>
  void for_each_block(const Walker& strip, const Visit& visit) {
    for (int64_t row = 0; row < plan_.length; row += columns_.height) {
      const Moved start(plan_.problem.layout, strip.offsets(), plan_.axis, row);
      const auto rows = static_cast<int>(std::min<int64_t>(columns_.height, plan_.length - row));
      visit(start.offsets(), Block{columns_.keeps ? kept_ + row * kept_pitch_ * size_ : nullptr,
                                   rows, strip.extent(), kept_pitch_});
    }
  }

  [[nodiscard]] bool reads_as_stored(int width) const {
    return columns_.stored_loops != nullptr && width % kChunk == 0;
  }
  // The loops for what `read` gives.
  [[nodiscard]] const ColumnLoops& reading(int width) const {
    return reads_as_stored(width) ? *columns_.stored_loops : columns_.loops;
  }

  // Points the block at its values, and returns dy.
  const void* read(const int64_t* offsets, Block& block) {
    if (reads_as_stored(block.columns)) {
      block = evaluator_.view(offsets, block.rows, block.columns);
      block.row_bias = plan_.blocking.code.loads.size() == 2
                           ? evaluator_.column(offsets, block.rows, 1)
                           : no_bias_.data();
      return nullptr;
    }
    if (!plan_.problem.gradient && plan_.blocking.can_view(block.columns)) {
      block = evaluator_.view(offsets, block.rows, block.columns);
      return nullptr;
    }
    const Values values = evaluate(offsets, block.rows, block.columns);
    block = {values.x, block.rows, block.columns, block.columns};
    return values.dy;
  }

  [[nodiscard]] Upcoming below(const int64_t* offsets) const {
    return evaluator_.upcoming(offsets, columns_.height, 0);
  }

  [[nodiscard]] Upcoming after(const Walker& strip) const {
    Walker next(strip);
    next.advance();
    return evaluator_.upcoming(next.offsets(), 0, 0);
  }

  void fill_lowest(std::byte* values, int64_t count) const {
    if (size_ == 4) std::fill_n(reinterpret_cast<float*>(values), count, -FLT_MAX);
    if (size_ == 8) std::fill_n(reinterpret_cast<double*>(values), count, -DBL_MAX);
  }

  void sum_and_keep(const Walker& strip) {
    for_each_block(strip, [&](const int64_t* offsets, const Block& kept) {
      Block block = kept;
      read(offsets, block);
      reading(block.columns).raise_peaks(kept, peaks_, block);
    });
    const Block whole{kept_, static_cast<int>(plan_.length), strip.extent(), kept_pitch_};
    columns_.loops.sum_columns(sums_, whole, true, nullptr, peaks_, after(strip));
  }

  // The sums are taken from bases that trail the peaks, so that they are seldom rescaled, and the
  // errors of that do not add up.
  void sum_in_passing(const Walker& strip) {
    constexpr double kMargin = 16;
    const int width = strip.extent();
    const ColumnLoops& loops = reading(width);
    std::byte* bases = factors_;
    fill_lowest(bases, round_up(width, kChunk));
    for_each_block(strip, [&](const int64_t* offsets, const Block& unkept) {
      Block block = unkept;
      const void* dy = read(offsets, block);
      if (!plan_.problem.gradient) {
        loops.raise_peaks(unkept, peaks_, block);
        loops.follow_peaks(bases, sums_, peaks_, width, kMargin);
      }
      loops.sum_columns(sums_, block, false, dy, bases, below(offsets));
    });
    loops.follow_peaks(bases, sums_, peaks_, width, 0);
  }

  void run_strip(const Walker& strip) {
    const int width = strip.extent();
    const ColumnLoops& loops = reading(width);
    if (columns_.is_short && width % kChunk == 0) {
      Block block{nullptr, columns_.height, width, 0};
      const void* dy = read(strip.offsets(), block);
      loops.whole_columns(results_, block, dy, plan_.problem.zero_masked, after(strip));
      return store_results(strip.offsets(), block.rows, width);
    }
    const bool keeps = columns_.keeps;
    const auto padded = round_up(width, kChunk);
    std::fill_n(sums_.total, padded, 0.0);
    std::fill_n(sums_.left_out, padded, 0.0);
    fill_lowest(peaks_, padded);
    keeps ? sum_and_keep(strip) : sum_in_passing(strip);
    for (int column = 0; plan_.form == SoftmaxForm::log_gradient && column < padded; ++column) {
      const double scale = scale_of_sum(sums_.total[column]);
      set_real(peaks_, column, scale);
      sums_.total[column] /= scale;
    }
    loops.column_factors(factors_, sums_.total, width, plan_.problem.zero_masked);
    store_log_sum_exp(strip.offsets(), width, [&](int column) {
      return Summary{real_at(peaks_, column), sums_.total[column]};
    });

    for_each_block(strip, [&](const int64_t* offsets, Block block) {
      const void* dy = keeps ? nullptr : read(offsets, block);
      (keeps ? columns_.loops : loops)
          .finish_columns(results_, block, keeps, dy, peaks_, factors_, below(offsets));
      store_results(offsets, block.rows, block.columns);
    });
  }

  const ColumnsPlan& columns_;
  size_t size_;
  int64_t kept_pitch_;
  std::byte* kept_;
  std::byte* peaks_;
  std::byte* factors_;
  ColumnSums sums_;
  std::span<float> no_bias_;
};

// A strip's width: all the columns, or else whole cache lines of halves, if that many are wanted.
int whole_lines(int64_t wanted, int64_t columns) {
  if (wanted >= columns) return static_cast<int>(columns);
  return static_cast<int>(std::min<int64_t>(
      wanted >= 2 * kChunk ? wanted / (2 * kChunk) * 2 * kChunk : kChunk, columns));
}

}  // namespace

void run_softmax_columns(const Runner& runner, const SoftmaxProblem& problem) {
  ColumnsPlan plan(runner, problem);
  Blocking& blocking = plan.blocking;
  const int kept_axis = plan.axis - 1;
  blocking.reads = Blocking::Reads::rows;
  blocking.row_axis = plan.axis;
  blocking.column_axis = kept_axis;
  plan.stored_loops = stored_loops(plan);

  // A taller strip is narrower, so that it is kept; but narrow strips use memory badly, so one that
  // is too tall is wide instead.
  const int64_t columns = problem.layout.extent[kept_axis];
  const int64_t keepable = kKeptBytes / 2 / (plan.length * size_of(plan.type));
  plan.keeps = !problem.gradient &&
               keepable >= std::min<int64_t>(round_up(columns, kChunk), kLeastKeptColumns);
  plan.is_short = plan.length <= kShortColumn && problem.output_count == 1;
  // Blocks that are read where they lie take less of the cache.
  const int most = plan.stored_loops != nullptr || blocking.can_view(kChunk) ? kViewedStripElements
                                                                             : kMostShortElements;
  const int elements = plan.is_short
                           ? std::clamp<int>(plan.length * kShortStrip, kTileElements, most)
                       : plan.keeps || most == kMostShortElements ? kTileElements
                                                                  : most;
  blocking.want_capacity(elements * 4 / size_of(plan.type));
  plan.is_short &= plan.length * kChunk <= blocking.capacity;
  const int64_t wanted = plan.is_short ? blocking.capacity / plan.length
                         : plan.keeps  ? std::min<int64_t>(keepable, kKeptColumns)
                                       : std::max(kRereadColumns, blocking.capacity / kStreams);
  plan.width = whole_lines(std::min<int64_t>(wanted, blocking.capacity), columns);
  plan.height = static_cast<int>(std::min<int64_t>(blocking.capacity / plan.width, plan.length));
  if (plan.is_short && plan.width < columns) blocking.continued_rows = plan.height;

  // A few strips are cut up evenly between the threads. The height stays, and so do the bits.
  const int64_t strips = problem.layout.count(0, kept_axis) * divide_up(columns, plan.width);
  const int64_t threads = std::min<int64_t>(runner.threads, blocking.work / kWorkPerThread);
  if (!plan.is_short && strips < 4 * threads) {
    const int64_t pieces = threads / std::gcd(strips, threads);
    plan.width = whole_lines(round_up(divide_up(plan.width, pieces),
                                      std::max(kChunk, 64 / size_of(problem.output(0).dtype))),
                             plan.width);
  }
  blocking.capacity = plan.width * plan.height;

  plan.rows.add_each(0, kept_axis);
  plan.rows.add(kept_axis, plan.width);
  plan.steps_per_task = units_per_task(plan.rows.count(), blocking.work);
  runner.run<ColumnsWorker>(plan, divide_up(plan.rows.count(), plan.steps_per_task), blocking.work);
}

}  // namespace tadwise::cpu
