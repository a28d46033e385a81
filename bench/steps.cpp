#include "steps.h"

#include <regex>
#include <sstream>
#include <stdexcept>

#include "check.h"
#include "index_steps.h"
#include "step_inputs.h"

extern "C" {
#include "support/formula/formula.h"
}

namespace bench {
namespace {

// Once an output's check has read this many elements, it skips to the last of its sample.
constexpr int64_t kReadsPerOutput = 2'000'000;

struct FormulaInputs {
  std::vector<StepInput> values;
  int64_t reads = 0;

  static Number read(void* context, int number, int64_t index) {
    auto& self = *static_cast<FormulaInputs*>(context);
    ++self.reads;
    return self.values[number][index];
  }
};

void check_formula(const Case& step, int64_t item, tadwise_stream* stream) {
  const size_t input_count = step.inputs.size() / step.item_count;
  const size_t output_count = step.outputs.size() / step.item_count;
  const auto outputs = std::span(step.outputs).subspan(item * output_count, output_count);
  FormulaInputs inputs;
  for (size_t number = 0; number < input_count; ++number)
    inputs.values.emplace_back(step, item * input_count + number);
  const std::string input_names = names_of(std::span(step.inputs).first(input_count));
  const std::string output_names = names_of(outputs);
  const FormulaCall call{input_names.c_str(),
                         output_names.c_str(),
                         step.body.c_str(),
                         &step.tensors()[item * input_count],
                         static_cast<int32_t>(input_count),
                         step.axes.data(),
                         static_cast<int32_t>(step.axes.size()),
                         &step.tensors()[step.inputs.size() + item * output_count],
                         static_cast<int32_t>(output_count),
                         FormulaInputs::read,
                         &inputs};
  tadwise_error error;
  const std::unique_ptr<Formula, void (*)(Formula*)> formula(formula_create(&call, &error),
                                                             formula_destroy);
  if (!formula) throw std::runtime_error(error.message);
  for (int number = 0; number < call.output_count; ++number) {
    const Operand& output = outputs[number];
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

int64_t count_matches(const std::string& text, const std::string& pattern) {
  const std::regex compiled(pattern);
  return std::distance(std::sregex_iterator(text.begin(), text.end(), compiled), {});
}

int64_t row_bytes(const Operand& table) {
  return product(table.shape) / table.shape[0] * table.element_size();
}

// The bytes of the rows of gathered tables that no index names.
int64_t unread_table_bytes(const Case& step) {
  int64_t bytes = 0;
  for (size_t number = 0; number < step.inputs.size(); ++number) {
    if (step.inputs[number].index_limit == 0) continue;
    const int64_t named_rows = StepInput(step, number).distinct_count();
    for (const Operand& table : step.inputs) {
      const std::string lookup =
          "gather\\(" + table.name + ", *" + step.inputs[number].name + ", *axis=0";
      const int64_t uses = count_matches(step.body, "\\b" + table.name + "\\b");
      if (uses == 0 || count_matches(step.body, lookup) < uses) continue;
      bytes += (table.shape[0] - named_rows) * row_bytes(table);
    }
  }
  return bytes;
}

}  // namespace

void check_step_outputs(const Case& step, tadwise_stream* stream) {
  tadwise_error error;
  check(tadwise_stream_synchronize(stream, &error), error);
  if (step.operation == "scatter") return check_scatter(step, stream);
  if (step.operation == "segments") return check_segments(step, stream);
  if (step.operation == "top_k") return check_top_k(step, stream);
  if (step.operation == "sample") return check_sample(step, stream);
  for (const int64_t item : sample_of(step.item_count)) check_formula(step, item, stream);
}

int64_t floor_bytes(const Case& workload) {
  if (workload.operation == "apply") return workload.bytes() - unread_table_bytes(workload);
  if (workload.operation != "scatter") return workload.bytes();
  // The rows that an index names are written, and all ops but SET read them first.
  const Operand& out = workload.outputs[0];
  const int64_t moves = workload.ops[0] == TADWISE_SET ? 1 : 2;
  const int64_t named_rows = StepInput(workload, 1).distinct_count();
  return workload.bytes() + (moves * named_rows - out.shape[0]) * row_bytes(out);
}

}  // namespace bench
