// Top-k stores what the selection has ranked.
#include "cpu/select/select_worker.h"

namespace tadwise::cpu {
namespace {

class TopKStorer {
 public:
  TopKStorer(const TopKPlan& plan, const Evaluator& evaluator, Arena& /*arena*/)
      : plan_(plan), problem_(plan.problem), storer_(evaluator.storer()) {}

  [[nodiscard]] int k_of(const int64_t* /*offsets*/, int /*row*/) const { return problem_.k; }

  void take(const RankedStrip& strip) const {
    const int at_once = plan_.evaluator.shape.capacity / problem_.k;
    for (int row = 0; row < strip.rows; row += at_once) {
      const RankedRows ranked = strip.ranked.from(row);
      const auto store = [&](int slot, const void* values, DType type) {
        if (slot == kNoSlot) return;
        const int64_t stride = problem_.layout.stride[problem_.layout.kept_rank - 1][slot];
        const Grid grid{std::min(at_once, strip.rows - row), problem_.k, stride,
                        problem_.operands[slot].table.stride};
        storer_.store(slot, strip.offsets[slot] + row * stride, grid, values, type);
      };
      store(problem_.values, ranked.values, plan_.type());
      store(problem_.indices, ranked.positions, DType::i64);
    }
  }

 private:
  const TopKPlan& plan_;
  const TopKProblem& problem_;
  const Storer& storer_;
};

}  // namespace

void run_plan(const Runner& runner, const TopKPlan& plan) {
  run_selection<TopKStorer>(runner, plan);
}

}  // namespace tadwise::cpu
