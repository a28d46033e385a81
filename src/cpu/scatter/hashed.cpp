// A scatter whose strips have few values for the size of their output. One thread takes a whole
// strip, and makes totals only for the elements that it names.
#include "cpu/scatter/hashed_totals.h"
#include "cpu/scatter/index_reader.h"

namespace tadwise::cpu {
namespace {

class HashingWorker {
 public:
  HashingWorker(const ScatterPlan& plan, Arena& arena)
      : plan_(plan),
        reader_(plan, arena),
        totals_(plan, arena, plan.blocks.strip_width * plan.length()) {}
  void start() {
    reader_.start();
    totals_.start();
  }
  void finish() { reader_.finish(); }

  void run(int64_t task) {
    for_each_step(plan_.blocks.strips, plan_.strip_tasks[task], nullptr, [&](const Walker& strip) {
      reader_.for_each_block_in_output(
          strip, {0, plan_.length()}, 0, kNoPlace,
          [&](const ElementBlock& block) { totals_.add(block.places, block.values, block.count); });
      totals_.combine();
    });
  }

 private:
  const ScatterPlan& plan_;
  ElementReader reader_;
  HashedTotals totals_;
};

}  // namespace

void scatter_through_hash_table(const Runner& runner, const ScatterPlan& plan) {
  runner.run<HashingWorker>(plan, plan.launch);
}

}  // namespace tadwise::cpu
