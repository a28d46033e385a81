// A scatter that needs no totals: each value goes straight to its element, in the order of the
// positions.
#include "cpu/index/elements.h"
#include "cpu/scatter/index_reader.h"

namespace tadwise::cpu {
namespace {

class InOrderWorker {
 public:
  InOrderWorker(const ScatterPlan& plan, Arena& arena)
      : plan_(plan),
        reader_(plan, arena),
        buffers_(arena, plan.blocks.shape.capacity),
        in_range_(arena.take<uint64_t>(plan.blocks.shape.capacity)) {}
  void start() { reader_.start(); }
  void finish() { reader_.finish(); }

  void run(int64_t task) {
    for_each_part(plan_, task, [&](const Walker& strip, int64_t /*number*/, int64_t part) {
      reader_.for_each_block_in_output(
          strip, plan_.parts[part], 0, kNoPlace, [&](ElementBlock block) {
            if (!block.is_in_range) drop_out_of_range(block);
            plan_.of_values.combine_at(block.places, block.values, block.count, buffers_);
          });
    });
  }

 private:
  void drop_out_of_range(ElementBlock& block) const {
    block.count = keep_elements(in_range_, block.values, value_size(plan_.evaluator.result_type(0)),
                                block.places, block.count,
                                [&](int at) { return block.places[at] != kNoPlace; });
    block.values = in_range_;
  }

  const ScatterPlan& plan_;
  ElementReader reader_;
  Combiner::Buffers buffers_;
  uint64_t* in_range_;
};

}  // namespace

void scatter_in_order(const Runner& runner, const ScatterPlan& plan) {
  runner.run<InOrderWorker>(plan, plan.launch);
}

}  // namespace tadwise::cpu
