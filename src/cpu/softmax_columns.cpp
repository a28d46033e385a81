// Softmax down a strip of columns, with a lane for each: a pass for the peaks, one for the sums and
// one for the results. A strip that fits the cache is read once, and kept.
#include <cfloat>
#include <cstring>

#include "cpu/softmax.h"

namespace tadwise::cpu {
namespace {

struct ColumnsPlan : SoftmaxPlan {
  using SoftmaxPlan::SoftmaxPlan;

  int width = 0;   // of a strip
  int height = 0;  // of a block
  bool keeps = false;
};

class ColumnsWorker : public SoftmaxWorker {
 public:
  ColumnsWorker(const ColumnsPlan& plan, Arena& arena)
      : SoftmaxWorker(plan, arena),
        columns_(plan),
        size_(size_of(plan.type)),
        // Each block has slack, and one more place lets the exponentials move down by one.
        block_bytes_(round_up(plan.blocking.capacity + kChunk, kChunk) * size_),
        kept_(
            arena.take(block_bytes_ * (plan.keeps ? divide_up(plan.length, plan.height) + 1 : 1))),
        peaks_(arena.take(plan.width * size_)),
        factors_(arena.take(plan.width * size_)),
        sums_(arena.take<double>(plan.width)) {}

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
  // Calls `visit(offsets, block, place)`, where `place` is where the block's values may be kept.
  template <class Visit>
  void for_each_block(const Walker& strip, const Visit& visit) {
    std::byte* place = kept_;
    for (int64_t row = 0; row < plan_.length; row += columns_.height) {
      const Moved start(plan_.problem.layout, strip.offsets(), plan_.axis, row);
      const auto rows = static_cast<int>(std::min<int64_t>(columns_.height, plan_.length - row));
      visit(start.offsets(), Block{nullptr, rows, strip.extent(), strip.extent()}, place);
      if (columns_.keeps) place += block_bytes_;
    }
  }

  const void* read(const int64_t* offsets, Block& block) {
    const Values values = evaluate(offsets, block.rows, block.columns);
    block.data = values.x;
    return values.dy;
  }

  void run_strip(const Walker& strip) {
    const SoftmaxLoops& loops = plan_.loops;
    const auto padded = round_up(strip.extent(), kChunk);
    const bool keeps = columns_.keeps;
    std::fill_n(sums_, padded, 0.0);
    if (size_ == 4) std::fill_n(reinterpret_cast<float*>(peaks_), padded, -FLT_MAX);
    if (size_ == 8) std::fill_n(reinterpret_cast<double*>(peaks_), padded, -DBL_MAX);

    if (!plan_.problem.gradient) {
      for_each_block(strip, [&](const int64_t* offsets, Block block, std::byte* place) {
        read(offsets, block);
        loops.raise_peaks(peaks_, block);
        if (keeps)
          std::memcpy(place + block_bytes_, block.data, size_ * block.rows * block.columns);
      });
    }
    for_each_block(strip, [&](const int64_t* offsets, Block block, std::byte* place) {
      block.data = place + block_bytes_;
      const void* dy = keeps ? nullptr : read(offsets, block);
      loops.sum_columns(place, sums_, block, dy, peaks_);
    });
    loops.column_factors(factors_, sums_, strip.extent(), plan_.problem.zero_masked);
    store_log_sum_exp(strip.offsets(), strip.extent(), [&](int column) {
      return Summary{size_ == 4 ? reinterpret_cast<float*>(peaks_)[column]
                                : reinterpret_cast<double*>(peaks_)[column],
                     sums_[column]};
    });

    const bool is_plain = plan_.form == SoftmaxForm::plain;
    for_each_block(strip, [&](const int64_t* offsets, Block block, std::byte* place) {
      block.data = place + block_bytes_;
      const void* dy = keeps ? nullptr : read(offsets, block);
      if (is_plain && !keeps) loops.sum_columns(place, sums_, block, nullptr, peaks_);
      if (is_plain) block.data = place;
      loops.finish_columns(results_, block, dy, peaks_, factors_);
      store_results(offsets, block.rows, block.columns);
    });
  }

  const ColumnsPlan& columns_;
  size_t size_;
  size_t block_bytes_;
  std::byte* kept_;
  std::byte* peaks_;
  std::byte* factors_;
  double* sums_;
};

}  // namespace

void run_softmax_columns(const Runner& runner, const SoftmaxProblem& problem) {
  ColumnsPlan plan(runner, problem);
  Blocking& blocking = plan.blocking;
  const int kept_axis = plan.axis - 1;
  blocking.want_capacity(plan.length < kShortSoftmaxRow ? 2 * kBlockElements : kTileElements);
  blocking.row_axis = plan.axis;
  blocking.column_axis = kept_axis;

  // As wide as lets one block take the whole strip; a taller strip is narrower, so that it is kept.
  const int64_t keepable = kKeptBytes / (plan.length * size_of(plan.type));
  const int64_t wanted = plan.length * kTileSide <= blocking.capacity
                             ? blocking.capacity / plan.length
                         : keepable >= kChunk ? std::min<int64_t>(keepable, 2 * kTileSide)
                                              : kTileSide;
  plan.width =
      static_cast<int>(std::min(wanted / kChunk * kChunk, problem.layout.extent[kept_axis]));
  plan.height = static_cast<int>(std::min<int64_t>(blocking.capacity / plan.width, plan.length));
  plan.keeps = !problem.gradient && plan.width <= keepable;
  blocking.capacity = plan.width * plan.height;

  plan.rows.add_each(0, kept_axis);
  plan.rows.add(kept_axis, plan.width);
  plan.steps_per_task = units_per_task(plan.rows.count(), blocking.work);
  runner.run<ColumnsWorker>(plan, divide_up(plan.rows.count(), plan.steps_per_task), blocking.work);
}

}  // namespace tadwise::cpu
