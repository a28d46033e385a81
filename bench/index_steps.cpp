#include "index_steps.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <sstream>
#include <stdexcept>

#include "check.h"
#include "step_inputs.h"

extern "C" {
#include "support/formula/philox.h"
#include "support/number.h"
}

namespace bench {
namespace {

[[noreturn]] void fail_at(const Operand& output, int64_t index, double got, double wanted) {
  std::ostringstream message;
  message.precision(9);
  message << output.name << '[' << index << "] is " << got << ", not " << wanted;
  throw std::runtime_error(message.str());
}

// Values combined by one op, in doubles.
class Combined {
 public:
  explicit Combined(tadwise_reduce_op op) : op_(op) {}

  void add(double value) {
    last_ = value;
    sum_ += value;
    magnitudes_ += std::abs(value);
    lowest_ = std::min(lowest_, value);
    highest_ = std::max(highest_, value);
    ++count_;
  }

  void compare(const Case& step, const Operand& output, int64_t index,
               tadwise_stream* stream) const {
    const bool adds = op_ == TADWISE_SUM || op_ == TADWISE_MEAN;
    const double divisor = op_ == TADWISE_MEAN ? count_ : 1;
    const double wanted = adds                 ? sum_ / divisor
                          : op_ == TADWISE_MAX ? highest_
                          : op_ == TADWISE_MIN ? lowest_
                                               : last_;
    const double got = element_of(step, output, index, stream);
    const double tolerance = static_cast<double>(ulp_of(output.dtype, wanted)) +
                             (adds ? 2e-6 * magnitudes_ / divisor : 0);
    if (!is_same(got, wanted) && !(std::abs(got - wanted) <= tolerance))
      fail_at(output, index, got, wanted);
  }

 private:
  tadwise_reduce_op op_;
  double last_ = 0;
  double sum_ = 0;
  double magnitudes_ = 0;
  double lowest_ = HUGE_VAL;
  double highest_ = -HUGE_VAL;
  double count_ = 0;
};

// A row of the first input, and its positions by falling value.
struct RankedRow {
  std::vector<double> values;
  std::vector<int64_t> positions;

  RankedRow(const StepInput& input, int64_t row, int64_t length) : positions(length) {
    for (int64_t at = 0; at < length; ++at) values.push_back(input[row * length + at]);
    std::iota(positions.begin(), positions.end(), 0);
    std::ranges::stable_sort(positions, std::greater(), [&](int64_t at) { return values[at]; });
  }

  // The shortest prefix of the first `count` whose share of their probability reaches `share`.
  [[nodiscard]] std::span<const int64_t> nucleus(size_t count, double share) const {
    std::vector<double> sums;
    for (const int64_t at : std::span(positions).first(count))
      sums.push_back((sums.empty() ? 0 : sums.back()) +
                     std::exp(values[at] - values[positions[0]]));
    const size_t below = std::ranges::lower_bound(sums, share * sums.back()) - sums.begin();
    return std::span(positions).first(std::min(below + 1, count));
  }
};

}  // namespace

void check_scatter(const Case& step, tadwise_stream* stream) {
  const StepInput values(step, 0);
  const StepInput indices(step, 1);
  const StepInput old(step, 2);
  const Operand& out = step.outputs[0];
  const int64_t rows = step.inputs[0].shape[0];
  const int64_t width = out.stored / out.shape[0];
  const bool has_index_for_each_row = product(step.inputs[1].shape) == rows;
  const auto target_of = [&](int64_t row, int64_t column) {
    const double index = indices[has_index_for_each_row ? row : row * width + column];
    return static_cast<int64_t>(index) * width + column;
  };
  // Most of a large table is named by no index, so the targets of some values are checked too.
  std::vector<int64_t> checked = sample_of(out.stored);
  for (const int64_t at : sample_of(rows * width))
    checked.push_back(target_of(at / width, at % width));
  for (const int64_t target : checked) {
    Combined wanted(step.ops[0]);
    wanted.add(old[target]);
    const int64_t column = target % width;
    for (int64_t row = 0; row < rows; ++row) {
      if (target_of(row, column) == target) wanted.add(values[row * width + column]);
    }
    wanted.compare(step, out, target, stream);
  }
}

void check_segments(const Case& step, tadwise_stream* stream) {
  const StepInput values(step, 0);
  const StepInput offsets(step, 1);
  for (size_t number = 0; number < step.outputs.size(); ++number) {
    const Operand& output = step.outputs[number];
    const int64_t width = output.stored / step.segment_count;
    for (const int64_t index : sample_of(output.stored)) {
      Combined wanted(step.ops.at(number));
      const auto end = static_cast<int64_t>(offsets[index / width + 1]);
      for (auto row = static_cast<int64_t>(offsets[index / width]); row < end; ++row)
        wanted.add(values[row * width + index % width]);
      wanted.compare(step, output, index, stream);
    }
  }
}

void check_top_k(const Case& step, tadwise_stream* stream) {
  const StepInput input(step, 0);
  for (const int64_t row : sample_of(step.outputs[0].stored / step.top_k)) {
    const RankedRow ranked(input, row, step.inputs[0].shape.back());
    for (const int64_t rank : sample_of(step.top_k)) {
      const int64_t position = ranked.positions[rank];
      const double wanted[] = {ranked.values[position], static_cast<double>(position)};
      for (size_t number = 0; number < step.outputs.size(); ++number) {
        const int64_t index = row * step.top_k + rank;
        const double got = element_of(step, step.outputs[number], index, stream);
        if (got != wanted[number]) fail_at(step.outputs[number], index, got, wanted[number]);
      }
    }
  }
}

// Rounding may move the cut-off, or swap two close winners. So a token must be in a slightly larger
// nucleus, and score nearly as high as the winner of a slightly smaller one.
void check_sample(const Case& step, tadwise_stream* stream) {
  constexpr double kSlack = 1e-4;
  const StepInput input(step, 0);
  const int64_t length = step.inputs[0].shape.back();
  const size_t count = step.top_k > 0 ? std::min(step.top_k, length) : length;
  for (const int64_t row : sample_of(step.outputs[0].stored)) {
    const RankedRow ranked(input, row, length);
    const auto score = [&](int64_t at) {
      const auto uniform = static_cast<double>(uniform_at(step.seed, row * length + at));
      return ranked.values[at] - std::log(-std::log(uniform));
    };
    const int64_t winner = std::ranges::max(ranked.nucleus(count, step.top_p - kSlack), {}, score);
    const auto token = static_cast<int64_t>(element_of(step, step.outputs[0], row, stream));
    if (std::ranges::count(ranked.nucleus(count, step.top_p + kSlack), token) == 0 ||
        score(token) < score(winner) - kSlack)
      fail_at(step.outputs[0], row, static_cast<double>(token), static_cast<double>(winner));
  }
}

}  // namespace bench
