#include "steps.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <regex>
#include <set>
#include <sstream>
#include <stdexcept>

#include "check.h"

extern "C" {
#include "support/formula/formula.h"
}

namespace bench {
namespace {

// An input repeats this many normal numbers, so the reference needs no copy of it. It is a prime
// and longer than a row, so a misplaced element still shows.
constexpr int64_t kPeriod = 262139;

// Once an output's check has read this many elements, it skips to the last of its sample.
constexpr int64_t kReadsPerOutput = 2'000'000;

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
  return indices;
}

// Element i of the input's buffer is number i of these, modulo their count.
std::vector<double> values_of(const Case& step, size_t number) {
  const Operand& input = step.inputs[number];
  std::mt19937_64 engine(number);
  if (input.index_limit > 0) return draw_indices(input, engine);
  std::normal_distribution<double> normal(0, input.name == "z" ? 3 : 1);
  std::vector<double> values(std::min(input.stored, kPeriod));
  for (double& value : values) {
    const double drawn = normal(engine);
    value = input.dtype == TADWISE_BOOL ? drawn > 0
                                        : static_cast<double>(from_float(input.dtype, drawn));
  }
  return values;
}

class StepInputs {
 public:
  explicit StepInputs(const Case& step) : step_(step) {
    for (size_t number = 0; number < step.inputs.size(); ++number) {
      values_.push_back(values_of(step, number));
      const Operand& input = step.inputs[number];
      is_dense_.push_back(input.strides == Operand::dense(input.dtype, input.shape).strides);
    }
  }

  static Number read(void* context, int number, int64_t index) {
    auto& self = *static_cast<StepInputs*>(context);
    const Operand& input = self.step_.inputs[number];
    int64_t offset = input.offset + (self.is_dense_[number] ? index : 0);
    for (auto axis = std::ssize(input.shape) - 1; !self.is_dense_[number] && axis >= 0; --axis) {
      offset += index % input.shape[axis] * input.strides[axis];
      index /= input.shape[axis];
    }
    ++self.reads;
    return self.values_[number][input.index_limit > 0 ? offset : offset % kPeriod];
  }

  int64_t reads = 0;

 private:
  const Case& step_;
  std::vector<std::vector<double>> values_;
  std::vector<bool> is_dense_;
};

int64_t count_matches(const std::string& text, const std::string& pattern) {
  const std::regex compiled(pattern);
  return std::distance(std::sregex_iterator(text.begin(), text.end(), compiled), {});
}

}  // namespace

void fill_step_inputs(const Case& step, tadwise_stream* stream) {
  for (size_t number = 0; number < step.inputs.size(); ++number) {
    const Operand& input = step.inputs[number];
    std::vector<double> values = values_of(step, number);
    const auto write = [&](int64_t first, int64_t copies, int64_t length) {
      Operand source = Operand::dense(TADWISE_F64, {length});
      Operand target = Operand::dense(input.dtype, {copies, length});
      source.data = values.data();
      target.data = input.data;
      target.offset = first;
      const tadwise_tensor from = source.tensor(TADWISE_CPU);
      const tadwise_tensor to = target.tensor(step.device_type);
      tadwise_error error;
      check(tadwise_copy(stream, &from, &to, &error), error);
      check(tadwise_stream_synchronize(stream, &error), error);
    };
    const int64_t period = std::ssize(values);
    write(0, input.stored / period, period);
    write(input.stored / period * period, 1, input.stored % period);
  }
}

void check_step_outputs(const Case& step, tadwise_stream* stream) {
  StepInputs inputs(step);
  const std::string input_names = names_of(step.inputs);
  const std::string output_names = names_of(step.outputs);
  const FormulaCall call{input_names.c_str(),
                         output_names.c_str(),
                         step.body.c_str(),
                         step.tensors().data(),
                         static_cast<int32_t>(step.inputs.size()),
                         step.axes.data(),
                         static_cast<int32_t>(step.axes.size()),
                         step.tensors().data() + step.inputs.size(),
                         static_cast<int32_t>(step.outputs.size()),
                         StepInputs::read,
                         &inputs};
  tadwise_error error;
  check(tadwise_stream_synchronize(stream, &error), error);
  const std::unique_ptr<Formula, void (*)(Formula*)> formula(formula_create(&call, &error),
                                                             formula_destroy);
  if (!formula) throw std::runtime_error(error.message);
  for (int number = 0; number < call.output_count; ++number) {
    const Operand& output = step.outputs[number];
    bool is_checked = false;
    inputs.reads = 0;
    for (const int64_t index : sample_of(output.stored)) {
      if (inputs.reads > kReadsPerOutput && index + 1 < output.stored) continue;
      const Interval wanted = formula_output(formula.get(), number, index);
      const double got = element_of(step, output, index, stream);
      is_checked |= !is_anything(wanted);
      if (contains(wanted, got)) continue;
      std::ostringstream message;
      message.precision(9);
      message << output.name << '[' << index << "] is " << got << ", not from " << wanted.low
              << " to " << wanted.high;
      throw std::runtime_error(message.str());
    }
    if (!is_checked) throw std::runtime_error("the reference cannot bound " + output.name);
  }
}

int64_t unread_table_bytes(const Case& step) {
  int64_t bytes = 0;
  for (size_t number = 0; number < step.inputs.size(); ++number) {
    if (step.inputs[number].index_limit == 0) continue;
    const std::vector<double> indices = values_of(step, number);
    const int64_t named_rows = std::ssize(std::set(indices.begin(), indices.end()));
    for (const Operand& table : step.inputs) {
      const std::string lookup =
          "gather\\(" + table.name + ", *" + step.inputs[number].name + ", *axis=0";
      const int64_t uses = count_matches(step.body, "\\b" + table.name + "\\b");
      if (uses == 0 || count_matches(step.body, lookup) < uses) continue;
      bytes += (table.shape[0] - named_rows) * (product(table.shape) / table.shape[0]) *
               table.element_size();
    }
  }
  return bytes;
}

}  // namespace bench
