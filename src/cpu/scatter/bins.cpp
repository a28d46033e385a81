// A scatter with a *bin* for each element of a strip's output: a total, and a mark that says
// whether any value has gone into it. The bins of one more index take the values whose indices are
// out of range.
//
// If there are few strips, each part of the scattered axis has bins of its own, and a second launch
// merges them in order. Bins that are too many for a thread's workspace go the same way.
#include "cpu/index/elements.h"
#include "cpu/scatter/index_reader.h"
#include "cpu/scatter/totals.h"

namespace tadwise::cpu {
namespace {

// Bins are merged and combined so many at a time.
constexpr int kBinsAtOnce = 1024;

// The order of a strip's bins follows that of its values. If a block has columns, the bins of one
// index lie together; otherwise those of one row do.
struct BinLayout {
  explicit BinLayout(const ScatterPlan& plan)
      : count(plan.blocks.strip_width * plan.out_axis().extent),
        across(plan.blocks.has_columns() ? 1 : plan.out_axis().extent),
        along(plan.blocks.has_columns() ? plan.blocks.strip_width : 1),
        with_dropped(count + along),
        marks_offset(round_up(with_dropped, kChunk) * plan.reducer().state_size),
        bytes(round_up(marks_offset + with_dropped, kCacheLineBytes)) {}

  int64_t count;
  int64_t across;        // the strip
  int64_t along;         // the output's axis
  int64_t with_dropped;  // the count, with the bins for indices out of range
  int64_t marks_offset;
  int64_t bytes;

  [[nodiscard]] uint8_t* marks_of(std::byte* bins) const {
    return reinterpret_cast<uint8_t*>(bins + marks_offset);
  }
};

struct BinsPass {
  const ScatterPlan& plan;
  BinLayout layout;
  std::byte* saved;  // the bins of each part of each strip, or null if each thread has its own
  bool merges;       // a task then takes kBinsAtOnce of one strip's bins
};

class BinsWorker {
 public:
  BinsWorker(const BinsPass& pass, Arena& arena)
      : pass_(pass),
        plan_(pass.plan),
        layout_(pass.layout),
        reader_(plan_, arena),
        totals_(plan_.reducer(), arena, std::max(plan_.blocks.shape.capacity, kBinsAtOnce)),
        buffers_(arena, kBinsAtOnce),
        offsets_(arena.take<int64_t>(kBinsAtOnce)),
        own_bins_(arena.take(pass.saved == nullptr ? layout_.bytes : 0)) {}
  void start() { reader_.start(); }
  void finish() { reader_.finish(); }

  void run(int64_t task) {
    const Partition ranges{layout_.count, kBinsAtOnce};
    if (pass_.merges) return merge(task / ranges.count(), ranges[task % ranges.count()]);
    for_each_part(plan_, task, [&](const Walker& strip, int64_t number, int64_t part) {
      if (pass_.saved != nullptr) return fill(saved_bins(number, part), strip, plan_.parts[part]);
      fill(own_bins_, strip, plan_.parts[part]);
      for (int64_t range = 0; range < ranges.count(); ++range)
        combine(own_bins_, strip, ranges[range]);
    });
  }

 private:
  [[nodiscard]] std::byte* saved_bins(int64_t strip, int64_t part) const {
    return pass_.saved + (strip * plan_.parts.count() + part) * layout_.bytes;
  }

  void fill(std::byte* bins, const Walker& strip, Range positions) {
    uint8_t* marks = layout_.marks_of(bins);
    for (int64_t first = 0; first < layout_.with_dropped; first += kBinsAtOnce) {
      totals_.reset(totals_.at(bins, first),
                    static_cast<int>(std::min<int64_t>(kBinsAtOnce, layout_.with_dropped - first)));
    }
    std::fill_n(marks, layout_.count, 0);
    const Placement placement{0, layout_.along, plan_.out_axis().extent, layout_.count};
    if (plan_.blocks.adds_rows) return fill_by_rows(bins, strip, positions, placement);
    reader_.for_each_block(strip, positions, layout_.across, placement,
                           [&](const ElementBlock& block) {
                             totals_.add_at(bins, marks, block.places, block.values, block.count);
                           });
  }

  void fill_by_rows(std::byte* bins, const Walker& strip, Range positions,
                    const Placement& placement) {
    uint8_t* marks = layout_.marks_of(bins);
    const int width = strip.extent();
    reader_.for_each_block_of_rows(strip, positions, placement,
                                   [&](const void* values, const int64_t* places, int rows) {
                                     totals_.add_rows_at(bins, marks, places, values, rows, width);
                                   });
    for (int64_t first = 0; first < layout_.count; first += layout_.along)
      std::fill_n(marks + first, width, uint8_t{marks[first]});
  }

  void merge(int64_t strip, Range range) {
    std::byte* bins = saved_bins(strip, 0);
    uint8_t* marks = layout_.marks_of(bins);
    for (int64_t part = 1; part < plan_.parts.count(); ++part) {
      std::byte* later = saved_bins(strip, part);
      totals_.merge(totals_.at(bins, range.first), totals_.at(later, range.first),
                    static_cast<int>(range.end - range.first));
      std::transform(marks + range.first, marks + range.end, layout_.marks_of(later) + range.first,
                     marks + range.first, std::bit_or());
    }
    combine(bins, Walker(plan_.blocks.strips, strip), range);
  }

  // Combines the marked bins of a range with the output.
  void combine(std::byte* bins, const Walker& strip, Range range) const {
    const auto count = static_cast<int>(range.end - range.first);
    list_offsets(strip, range);
    void* totals = totals_.finish(totals_.at(bins, range.first), count);
    const uint8_t* marks = layout_.marks_of(bins) + range.first;
    const int marked = keep_elements(totals, totals, size_of(type_of_totals(plan_.reducer())),
                                     offsets_, count, [marks](int at) { return marks[at] != 0; });
    plan_.of_totals->combine_at(offsets_, totals, marked, buffers_);
  }

  void list_offsets(const Walker& strip, Range range) const {
    const bool has_columns = plan_.blocks.has_columns();
    const int64_t across = plan_.problem.layout.stride[plan_.blocks.strip_axis][plan_.out_slot()];
    const int64_t run = has_columns ? layout_.along : layout_.across;
    const int64_t inner_stride = has_columns ? across : plan_.out_axis().stride;
    const int64_t outer_stride = has_columns ? plan_.out_axis().stride : across;
    int64_t* next = offsets_;
    int64_t start = strip.offsets()[plan_.out_slot()] + range.first / run * outer_stride;
    for (int64_t left = range.end - range.first, inner = range.first % run; left > 0;
         inner = 0, start += outer_stride) {
      const int64_t end = std::min(run, inner + left);
      for (left -= end - inner; inner < end; ++inner) *next++ = start + inner * inner_stride;
    }
  }

  const BinsPass& pass_;
  const ScatterPlan& plan_;
  const BinLayout& layout_;
  ElementReader reader_;
  Totals totals_;
  Combiner::Buffers buffers_;
  int64_t* offsets_;
  std::byte* own_bins_;
};

}  // namespace

void scatter_through_bins(const Runner& runner, const ScatterPlan& plan) {
  const BinLayout layout(plan);
  if (plan.parts.count() == 1 && layout.count <= ScatterTuning::kMostOwnBins)
    return runner.run<BinsWorker>(BinsPass{plan, layout, nullptr, false}, plan.launch);
  const int64_t all_parts = plan.blocks.strips.steps() * plan.parts.count();
  const HostBuffer saved = runner.scratch(all_parts * layout.bytes);
  runner.run<BinsWorker>(BinsPass{plan, layout, saved.data(), false}, plan.launch);
  const int64_t ranges = plan.blocks.strips.steps() * divide_up(layout.count, kBinsAtOnce);
  runner.run<BinsWorker>(
      BinsPass{plan, layout, saved.data(), true},
      plan_launch(plan.threads, ranges,
                  ranges * kBinsAtOnce * (plan.parts.count() + ScatterTuning::kWorkPerElement)));
}

}  // namespace tadwise::cpu
