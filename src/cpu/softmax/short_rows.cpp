// A softmax of rows that fit in a block. Each block takes all three passes while it is in the
// first-level cache, so the inputs are read once.
#include "cpu/softmax/row_passes.h"

namespace tadwise::cpu {
namespace {

class ShortRowsWorker {
 public:
  ShortRowsWorker(const SoftmaxPlan& plan, Arena& arena)
      : plan_(plan), io_(plan, arena), passes_(plan, io_, arena) {}
  void start() { io_.start(); }
  void finish() { io_.finish(); }

  void run(int64_t task) {
    for_each_step(plan_.kept, plan_.tasks[task], nullptr, [&](const Walker& block) {
      io_.evaluator().enter(block);
      run_block(block.offsets(), block.count());
    });
  }

 private:
  void run_block(const int64_t* offsets, int rows) {
    const auto length = static_cast<int>(plan_.length);
    passes_.sum(io_.results(), offsets, rows, length);
    passes_.make_factors(rows);
    io_.store_log_sum_exp(offsets, rows, [&](int row) { return passes_.summary_of(row); });
    if (length >= SoftmaxTuning::kLeastScaledRow && store_scaled_terms(offsets, rows)) return;
    passes_.finish(io_.results(), rows, length);
    io_.store_results(offsets, rows, length);
  }

  // Joins the last pass to the store. It works for all of the rows or for none.
  bool store_scaled_terms(const int64_t* offsets, int rows) {
    if (!plan_.evaluator.shape.spanned.empty()) return false;
    const int slot = plan_.problem.input_count;
    const int64_t pitch = plan_.problem.layout.stride[plan_.axis - 1][slot];
    for (int row = 0; row < rows; ++row) {
      const std::byte* terms = io_.results() + row * plan_.length * size_of(plan_.type);
      if (!io_.store_scaled(offsets[slot] + row * pitch, static_cast<int>(plan_.length), terms,
                            passes_.factor_of(row)))
        return false;
    }
    return true;
  }

  const SoftmaxPlan& plan_;
  SoftmaxIo io_;
  RowPasses passes_;
};

}  // namespace

void run_short_rows(const Runner& runner, const SoftmaxPlan& plan) {
  runner.run<ShortRowsWorker>(plan, plan.launch);
}

}  // namespace tadwise::cpu
