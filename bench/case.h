// A row of cases.tsv or steps.tsv, and the call that it stands for. docs/performance.md describes
// the columns.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tadwise/tadwise.h"

namespace bench {

// Throws std::runtime_error.
void check(tadwise_status status, const tadwise_error& error);

int64_t product(const std::vector<int64_t>& extents);

// A view of a dense buffer of `stored` elements.
struct Operand {
  tadwise_dtype dtype = TADWISE_F32;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  int64_t offset = 0;
  int64_t stored = 0;
  void* data = nullptr;
  // A step's operands have names. Its indices are below a limit, and are drawn uniformly, or are
  // distinct ('!') or log-uniform ('~'). With '/', they are offsets, which rise from 0 to the
  // limit.
  std::string name;
  int64_t index_limit = 0;
  char index_draw = 0;
  int updated_input = -1;  // the number of the input whose memory this output overwrites

  static Operand dense(tadwise_dtype dtype, std::vector<int64_t> shape);
  [[nodiscard]] int64_t element_size() const { return (dtype >> 8 & 0xFF) / 8; }
  [[nodiscard]] tadwise_tensor tensor(int32_t device_type) const;
};

class Case {
 public:
  // On the CPU, the leading extents are divided by the row's divisor.
  Case(const std::string& row, int32_t device_type);
  static std::vector<Case> read_all(const std::string& path, int32_t device_type);

  // Once every operand has its data.
  void bind();
  void run(tadwise_stream* stream) const;

  [[nodiscard]] bool is_step() const { return is_step_; }
  // The inputs' descriptors and then the outputs', once the case is bound.
  [[nodiscard]] const std::vector<tadwise_tensor>& tensors() const { return tensors_; }
  // Of every input and output, once each.
  [[nodiscard]] int64_t bytes() const;
  [[nodiscard]] int64_t count_at(int64_t index) const;

  std::string id;
  std::string operation;
  std::string body;  // of the expression, if there is one
  int32_t device_type;
  // A repeat's counts, a scatter's index and the segments' offsets come second. A list has the
  // operands of one item after another.
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  int32_t item_count = 1;
  std::vector<int64_t> shape;  // that the inputs broadcast to
  std::vector<int32_t> axes;   // from the front
  std::vector<tadwise_reduce_op> ops;
  std::string counts;
  uint32_t scatter_flags = 0;
  int64_t segment_count = 0;
  int64_t top_k = 0;
  float top_p = 1;
  int64_t seed = 1234;

 private:
  void read_step(const std::vector<std::string>& fields, int64_t divisor);
  void read_apply(const std::vector<std::string>& fields, int64_t divisor);
  void read_list(const std::vector<std::string>& fields, int64_t divisor);
  tadwise_status run_step(tadwise_stream* stream, tadwise_error* error) const;
  void compile(const std::string& input_names, const std::string& output_names);
  void read_arguments(const std::string& arguments);
  std::vector<int64_t> output_shape();

  bool is_step_ = false;
  std::shared_ptr<tadwise_expr> expr_;
  std::vector<tadwise_tensor> tensors_;
};

// With commas between.
std::string names_of(std::span<const Operand> operands);

tadwise_tensor host_scalar(const void* data, tadwise_dtype dtype);

// Seeded noise for element `index`, below 2^32. `kScrambleBody` is the same as an expression of i.
uint32_t scramble(int64_t index);
inline constexpr const char* kScrambleBody =
    "h = i * 2654435761 & 0xFFFFFFFF; h = (h ^ h >> 15) * 1540483477 & 0xFFFFFFFF; h = h ^ h >> 13";

}  // namespace bench
