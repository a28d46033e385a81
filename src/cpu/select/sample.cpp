// The sampler; core/ranking.h has its rules. If top_k keeps few logits, the selection ranks them,
// and the other filters cut that list. Otherwise, unless the nucleus turns out to be among the
// first few, histograms find where the filters end, and a last pass collects the logits before
// that.
//
// With the weight w = exp(logit - max), the largest Gumbel score is the largest w / -log(u). Since
// -log(u) is at least 1 - u, few logits get as far as the logarithm.
#include <cstring>

#include "core/dispatch.h"
#include "core/random.h"
#include "cpu/select/cutoff.h"
#include "cpu/select/select_worker.h"

namespace tadwise::cpu {
namespace {

struct SampleTuning {
  // With top_p alone, this many logits are ranked, since a trained model's nucleus is seldom
  // larger.
  static constexpr int kLikelyNucleus = 64;
  // A Philox block serves four consecutive counters, and those are drawn in vectors. So that pays
  // for a whole range of logits if one in this many is kept.
  static constexpr int kDenseSpacing = 6;
};

// Reads one row's element of an argument. The conversion is `tw::convert`'s.
template <class To>
To read_argument(const Problem& problem, int slot, const int64_t* offsets, int row, To if_absent) {
  if (slot == kNoSlot) return if_absent;
  const Operand& operand = problem.operands[slot];
  const int64_t at =
      offsets[slot] + row * problem.layout.stride[problem.layout.kept_rank - 1][slot];
  return with_stored_type(operand.dtype, [&]<class Stored>(Stored stored) {
    const void* from = &operand.bits;
    if (operand.source == Source::memory) from = operand.data + at * int64_t{sizeof stored};
    std::memcpy(&stored, from, sizeof stored);
    return tw::convert<To>(stored);
  });
}

// One row's filters, in their ordinary ranges.
struct Filters {
  int64_t top_k;  // from 1 to the row's length
  double top_p;   // above 0; 1 keeps all
  double min_p;   // from 0 to 1

  Filters(const SampleProblem& problem, const int64_t* offsets, int row)
      : top_k(read_argument<tw::i64>(problem, problem.top_k, offsets, row, 0)),
        top_p(read_argument<double>(problem, problem.top_p, offsets, row, 1)),
        min_p(read_argument<double>(problem, problem.min_p, offsets, row, 0)) {
    const int64_t length = problem.layout.extent[problem.layout.rank - 1];
    if (top_k <= 0 || top_k > length) top_k = length;
    if (top_p <= 0 || min_p > 1) top_k = 1;
    top_p = top_p > 0 && top_p < 1 ? top_p : 1;
    min_p = min_p > 0 && min_p <= 1 ? min_p : 0;
  }
};

// The state of one row's draw.
struct Draw {
  uint64_t seed;
  uint64_t first_counter;
  double min_p;
  double total_weight = 0;  // of the logits so far that the filters keep
  double best_ratio = 0;    // of a weight to its -log(u)
  double logit = NAN;
  int64_t token = -1;
};

template <class T>
class Sampler {
 public:
  Sampler(const SamplePlan& plan, Evaluator& evaluator, Arena& arena)
      : plan_(plan),
        problem_(plan.problem),
        kernels_(plan.evaluator.computation.kernels),
        loops_(plan.loops()),
        storer_(evaluator.storer()),
        counter_stride_(problem_.layout.stride[problem_.layout.rank - 1][problem_.counter]),
        row_(plan, evaluator, arena),
        search_(plan, row_, arena),
        collected_{arena.take<Key>(row_.step()), arena.take<T>(row_.step()),
                   arena.take<int64_t>(row_.step()), 0},
        weights_(arena.take<T>(row_.step())),
        seeds_(arena.take<uint64_t>(has_short_rows() ? row_.step() : kChunk)),
        counters_(arena.take<int64_t>(row_.step())),
        uniforms_(arena.take<float>(row_.step())),
        tokens_(arena.take<int64_t>(plan.rows_per_strip)),
        logprobs_(arena.take<double>(plan.rows_per_strip)) {}

  [[nodiscard]] int k_of(const int64_t* offsets, int row) const {
    const Filters filters(problem_, offsets, row);
    return ranked_count(filters);
  }

  void take(const RankedStrip& strip) {
    if (has_short_rows()) draw_for_strip(strip);
    for (int row = 0; row < strip.rows; ++row) sample(strip, row);
    store(problem_.tokens, strip, tokens_, DType::i64);
    if (problem_.logprobs != kNoSlot) store(problem_.logprobs, strip, logprobs_, DType::f64);
  }

 private:
  using Key = tw::BitsOf<T>;

  [[nodiscard]] bool has_short_rows() const { return plan_.length() <= kLongestShortRow; }

  [[nodiscard]] int ranked_count(const Filters& filters) const {
    if (filters.top_k < plan_.length() || has_short_rows())
      return filters.top_k <= plan_.most_k ? static_cast<int>(filters.top_k) : 1;
    return filters.top_p < 1 ? std::min(SampleTuning::kLikelyNucleus, plan_.most_k) : 1;
  }

  void sample(const RankedStrip& strip, int row) {
    const Layout& layout = problem_.layout;
    const Filters filters(problem_, strip.offsets, row);
    const RankedRows ranked = strip.ranked.from(row);
    const auto* logits = reinterpret_cast<const T*>(ranked.values);
    const int slot = problem_.counter;
    Draw draw{read_argument<tw::u64>(problem_, problem_.seed, strip.offsets, row, 0),
              problem_.operands[slot].bits + strip.offsets[slot] +
                  row * layout.stride[layout.kept_rank - 1][slot],
              filters.min_p};
    if (std::isfinite(logits[0])) draw_token(draw, filters, strip, row);
    tokens_[row] = draw.token;
    if (problem_.logprobs != kNoSlot)
      logprobs_[row] = draw.logit - logits[0] - std::log(draw.total_weight);
  }

  void draw_token(Draw& draw, const Filters& filters, const RankedStrip& strip, int row) {
    const RankedRows ranked = strip.ranked.from(row);
    const auto* logits = reinterpret_cast<const T*>(ranked.values);
    const T max = logits[0];
    const int count = ranked_count(filters);
    const auto offer_first = [&](int kept) {
      offer(draw, logits, ranked.positions, kept, [&](int64_t position) {
        return has_short_rows() ? uniforms_[row * plan_.length() + position]
                                : uniform_at(draw, position);
      });
    };
    loops_.weigh(weights_, logits, count, max);
    if (count == filters.top_k) {
      if (filters.top_p == 1) return offer_first(count);
      const double total = std::accumulate(weights_, weights_ + count, 0.0);
      return offer_first(std::min(count_reaching(filters.top_p * total, count), count));
    }

    const MovedOffsets moved(problem_.layout, strip.offsets, problem_.layout.kept_rank - 1, row);
    const auto* whole = static_cast<const T*>(strip.whole.data);
    row_.start(moved.offsets(), whole != nullptr ? whole + row * strip.whole.pitch : nullptr);
    if (filters.top_k == plan_.length() && filters.top_p < 1) {
      double total = 0;
      row_.for_each_piece([&](const RowPiece& piece) { total += loops_.total_weight(piece, max); });
      if (const int kept = count_reaching(filters.top_p * total, count); kept <= count)
        return offer_first(kept);
    }
    draw_from_row(draw, find_cutoff(filters, max), max);
  }

  // How many of the first `count` weights it takes to reach a sum; or one more, if they do not.
  [[nodiscard]] int count_reaching(double wanted, int count) const {
    double sum = weights_[0];
    int taken = 1;
    while (taken < count && sum < wanted) sum += weights_[taken++];
    return sum < wanted ? count + 1 : taken;
  }

  Cutoff find_cutoff(const Filters& filters, T max) {
    // Logits further than this below the largest change no sum of weights, even all together.
    const double negligible =
        (std::numeric_limits<T>::digits + std::bit_width(static_cast<uint64_t>(plan_.length()))) *
        M_LN2;
    const auto down_to = [&](double gap) {
      const double lowest = std::max<double>(max - gap, std::numeric_limits<T>::lowest());
      return Cutoff{tw::rank_key<false>(static_cast<T>(lowest))};
    };
    Cutoff cutoff = down_to(negligible);
    if (filters.top_k < plan_.length()) cutoff = search_.by_count(cutoff, max, filters.top_k);
    if (filters.top_p < 1) cutoff = search_.by_share(cutoff, max, filters.top_p);

    // This only spares work on logits that cannot matter, so it errs towards keeping them.
    constexpr double kMargin = 0.01;
    double gap = problem_.logprobs != kNoSlot ? negligible : tw::kGumbelRange;
    if (filters.min_p > 0) gap = std::min(gap, kMargin - std::log(filters.min_p));
    return down_to(gap).key < cutoff.key ? down_to(gap) : cutoff;
  }

  void draw_from_row(Draw& draw, Cutoff cutoff, T max) {
    const auto* logits = static_cast<const T*>(collected_.values);
    const int64_t* positions = collected_.positions;
    row_.for_each_piece([&](const RowPiece& piece) {
      collected_.count = 0;
      loops_.collect(collected_, INT32_MAX, piece, cutoff.key);
      const int count = collected_.count;
      loops_.weigh(weights_, logits, count, max);
      for (int at = 0; cutoff.ties != Cutoff::kAll && at < count; ++at) {
        const bool is_tie = static_cast<const Key*>(collected_.keys)[at] == cutoff.key;
        if (is_tie && cutoff.ties-- <= 0) weights_[at] = 0;
      }
      if (counter_stride_ != 1 || count * SampleTuning::kDenseSpacing < piece.count)
        return offer(draw, logits, positions, count,
                     [&](int64_t at) { return uniform_at(draw, at); });
      draw_for_piece(draw, piece);
      offer(draw, logits, positions, count,
            [&](int64_t at) { return uniforms_[at - piece.position]; });
    });
  }

  [[nodiscard]] float uniform_at(const Draw& draw, int64_t position) const {
    return tw::uniform(draw.seed, draw.first_counter + position * counter_stride_);
  }

  void draw_uniforms(const Chunks& seeds, int count) {
    kernels_.primitive(Op::uniform, DType::u64)(uniforms_, seeds, {counters_, kEveryChunk}, seeds,
                                                round_up(count, kChunk));
  }

  void draw_for_piece(const Draw& draw, const RowPiece& piece) {
    std::fill_n(seeds_, kChunk, draw.seed);
    kernels_.write_indices(counters_, static_cast<int64_t>(draw.first_counter + piece.position),
                           {1, static_cast<int>(round_up(piece.count, kChunk)), 0, 1});
    draw_uniforms({seeds_, 0}, piece.count);
  }

  // Short rows have too few logits to fill vectors, so all of a strip's numbers are drawn together.
  void draw_for_strip(const RankedStrip& strip) {
    const auto length = static_cast<int>(plan_.length());
    const bool has_one_seed = plan_.evaluator.grid_of(problem_.seed, 0, 0).row_stride == 0;
    for (int row = 0; row < (has_one_seed ? 1 : strip.rows); ++row) {
      std::fill_n(seeds_ + int64_t{row} * length, has_one_seed ? kChunk : length,
                  read_argument<tw::u64>(problem_, problem_.seed, strip.offsets, row, 0));
    }
    const int slot = problem_.counter;
    kernels_.write_indices(counters_,
                           static_cast<int64_t>(problem_.operands[slot].bits) + strip.offsets[slot],
                           plan_.evaluator.grid_of(slot, strip.rows, length));
    draw_uniforms({seeds_, has_one_seed ? 0 : kEveryChunk}, strip.rows * length);
  }

  // Lets logits compete, whose weights are in `weights_`.
  template <class UniformAt>
  void offer(Draw& state, const T* logits, const int64_t* positions, int count,
             const UniformAt& uniform_at) const {
    Draw draw = state;
    for (int at = 0; at < count; ++at) {
      const double weight = weights_[at];
      if (weight < draw.min_p) continue;
      draw.total_weight += weight;
      const double uniform = uniform_at(positions[at]);
      if (weight <= draw.best_ratio * (1 - uniform)) continue;
      const double ratio = weight / -std::log(uniform);
      if (ratio <= draw.best_ratio) continue;
      draw.best_ratio = ratio;
      draw.logit = logits[at];
      draw.token = positions[at];
    }
    state = draw;
  }

  void store(int slot, const RankedStrip& strip, const void* values, DType type) const {
    const int64_t stride = problem_.layout.stride[problem_.layout.kept_rank - 1][slot];
    storer_.store(slot, strip.offsets[slot], {1, strip.rows, 0, stride}, values, type);
  }

  const SamplePlan& plan_;
  const SampleProblem& problem_;
  const Kernels& kernels_;
  const SelectLoops& loops_;
  const Storer& storer_;
  int64_t counter_stride_;  // along the row
  LogitRow<T> row_;
  CutoffSearch<T> search_;
  Candidates collected_;
  T* weights_;
  uint64_t* seeds_;
  int64_t* counters_;
  float* uniforms_;
  int64_t* tokens_;
  double* logprobs_;
};

}  // namespace

void run_plan(const Runner& runner, const SamplePlan& plan) {
  plan.type() == DType::f32 ? run_selection<Sampler<float>>(runner, plan)
                            : run_selection<Sampler<double>>(runner, plan);
}

}  // namespace tadwise::cpu
