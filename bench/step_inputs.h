// The data of a step. It follows from the row alone, so a check needs no copy from the device.
#pragma once

#include "case.h"

namespace bench {

// Floats are normal, and those named z three times that. Those whose square root the step takes are
// positive. Indices are drawn as the row says.
class StepInput {
 public:
  // The number after the last input's stands for the old values of a scatter's output.
  StepInput(const Case& step, size_t number);

  // The element at a row-major index.
  double operator[](int64_t index) const;
  // How many different indices it holds.
  [[nodiscard]] int64_t distinct_count() const;
  void write(tadwise_stream* stream);

 private:
  const Operand& operand_;
  int32_t device_type_;
  bool is_dense_;
  std::vector<double> values_;  // element i of the buffer is number i of these, modulo their count
};

void fill_step_inputs(const Case& step, tadwise_stream* stream);

}  // namespace bench
