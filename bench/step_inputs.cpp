#include "step_inputs.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <stdexcept>

extern "C" {
#include "support/number.h"
}

namespace bench {
namespace {

// An input repeats this many normal numbers, so the reference needs no copy of it. It is a prime
// and longer than a row, so a misplaced element still shows.
constexpr int64_t kPeriod = 262139;

std::vector<double> draw_indices(const Operand& input, std::mt19937_64& engine) {
  std::vector<double> indices(input.stored);
  if (input.index_draw == '!') {
    if (input.stored > input.index_limit) throw std::runtime_error("too few distinct indices");
    indices.resize(input.index_limit);
    std::iota(indices.begin(), indices.end(), 0);
    std::ranges::shuffle(indices, engine);
    indices.resize(input.stored);
    return indices;
  }
  const auto limit = static_cast<double>(input.index_limit);
  std::uniform_real_distribution<double> uniform;
  for (double& index : indices) {
    index = std::floor(input.index_draw == '~' ? std::pow(limit + 1, uniform(engine)) - 1
                                               : limit * uniform(engine));
  }
  if (input.index_draw == '/') {
    indices.front() = 0;
    indices.back() = limit;
    std::ranges::sort(indices);
  }
  return indices;
}

}  // namespace

StepInput::StepInput(const Case& step, size_t number)
    : operand_(number < step.inputs.size() ? step.inputs[number] : step.outputs.at(0)),
      device_type_(step.device_type),
      is_dense_(operand_.strides == Operand::dense(operand_.dtype, operand_.shape).strides) {
  std::mt19937_64 engine(number);
  if (operand_.index_limit > 0) {
    values_ = draw_indices(operand_, engine);
    return;
  }
  const bool is_under_root = step.body.find("sqrt(" + operand_.name + ")") != std::string::npos;
  std::normal_distribution<double> normal(0, operand_.name == "z" ? 3 : 1);
  values_.resize(std::min(operand_.stored, kPeriod));
  for (double& value : values_) {
    const double drawn = is_under_root ? std::abs(normal(engine)) : normal(engine);
    value = operand_.dtype == TADWISE_BOOL ? drawn > 0
                                           : static_cast<double>(from_float(operand_.dtype, drawn));
  }
}

double StepInput::operator[](int64_t index) const {
  int64_t offset = operand_.offset + (is_dense_ ? index : 0);
  for (auto axis = std::ssize(operand_.shape) - 1; !is_dense_ && axis >= 0; --axis) {
    offset += index % operand_.shape[axis] * operand_.strides[axis];
    index /= operand_.shape[axis];
  }
  return values_[operand_.index_limit > 0 ? offset : offset % kPeriod];
}

int64_t StepInput::distinct_count() const {
  std::vector<bool> is_named(operand_.index_limit + 1);
  for (const double index : values_) is_named[static_cast<size_t>(index)] = true;
  return std::count(is_named.begin(), is_named.end(), true);
}

void StepInput::write(tadwise_stream* stream) {
  const auto write_copies = [&](int64_t first, int64_t copies, int64_t length) {
    Operand source = Operand::dense(TADWISE_F64, {length});
    Operand target = Operand::dense(operand_.dtype, {copies, length});
    source.data = values_.data();
    target.data = operand_.data;
    target.offset = first;
    const tadwise_tensor from = source.tensor(TADWISE_CPU);
    const tadwise_tensor to = target.tensor(device_type_);
    tadwise_error error;
    check(tadwise_copy(stream, &from, &to, &error), error);
    check(tadwise_stream_synchronize(stream, &error), error);
  };
  const int64_t period = std::ssize(values_);
  write_copies(0, operand_.stored / period, period);
  write_copies(operand_.stored / period * period, 1, operand_.stored % period);
}

void fill_step_inputs(const Case& step, tadwise_stream* stream) {
  const size_t count = step.inputs.size() + (step.operation == "scatter" ? 1 : 0);
  for (size_t number = 0; number < count; ++number) StepInput(step, number).write(stream);
}

}  // namespace bench
