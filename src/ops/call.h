// The steps that every operation shares, from descriptors to a problem.
#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "core/view.h"
#include "ops/operations.h"

namespace tadwise {

// A set of axes, as bits.
using AxisSet = uint32_t;
constexpr bool contains(AxisSet set, int axis) { return (set >> axis & 1) != 0; }

// Whether a tensor may be in TADWISE_CPU memory although the stream is a GPU's.
enum class HostMemory : uint8_t { never, if_rank_0, always };

void check_device(Stream& stream, const View& view, HostMemory host_memory);
void check_list(TensorList list, const char* name, int expected_count);
void check_broadcasts(const View& from, const View& to);

// The expression that a NULL one stands for.
const Expression& or_identity(const Expression* expression);

// One call, from its operands to the problems that the stream runs. Inputs are added before
// outputs. It owns the call's temporaries.
class Call {
 public:
  explicit Call(Stream& stream) : stream_(stream) {
    report_.is_verbose = stream.device().is_verbose();
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { stream_.device().count_call(report_.launches, scratch_bytes()); }

  [[nodiscard]] Stream& stream() const { return stream_; }
  CallReport& report() { return report_; }

  View& add_input(const tadwise_tensor* tensor, const char* name, int index = -1,
                  HostMemory host_memory = HostMemory::if_rank_0);
  View& add_output(const tadwise_tensor* tensor, const char* name, int index = -1,
                   HostMemory host_memory = HostMemory::never);
  void add_inputs(TensorList list, int expected_count);
  void add_outputs(TensorList list, int expected_count);

  std::span<View> inputs() { return {views_, views_ + input_count_}; }
  std::span<View> outputs() { return {views_ + input_count_, views_ + count_}; }

  // Types the expression for the inputs; `types` has what concerns the outputs. It also checks
  // index(k) against the rank that the expression runs over.
  void type(const Expression& expression, CallTypes& types, int rank);
  // For the operations that only move their first input's elements.
  void type_as_copy();

  // Refuses outputs that overlap, and arranges a copy of each input that an output would clobber.
  // The first `in_place_outputs` may be an input exactly. Nothing is refused after this.
  void resolve_overlap(int in_place_outputs);

  // Fills in the program and the operands, and starts an empty layout.
  void state(Problem& problem, int input_count = -1) const;
  // Appends `axis` of `shape`, to which the operands broadcast, to the layout.
  void add_axis(Problem& problem, const Shape& shape, int axis) const;

  // Has the stream plan and run the problems, after the copies that were arranged before.
  void run(std::initializer_list<AnyProblem> problems);
  // Runs the problem in which every operand broadcasts to the first output.
  void run_map();
  // Fills each of `outputs` with its entry in `values`, converted.
  void fill(std::span<const View> outputs, const double* values);

  // Memory on the stream's device, until the call ends.
  std::byte* allocate_temporary(size_t bytes);

  // What TADWISE_VERBOSE prints about the finished call.
  [[nodiscard]] std::string summary() const;

 private:
  View& add(const tadwise_tensor* tensor, const char* name, int index, HostMemory host_memory);
  void arrange_copy(const View& from, const View& to);
  [[nodiscard]] size_t scratch_bytes() const { return temporary_bytes_ + report_.scratch_bytes; }

  Stream& stream_;
  CallReport report_;
  std::string operands_text_;  // as the caller gave them, if the call is verbose
  const Program* program_ = nullptr;
  bool computes_ = false;  // whether the program comes from an expression, and is no mere copy
  std::span<const int> index_axes_;
  std::unique_ptr<Expression::Entry> uncached_program_;
  std::vector<std::unique_ptr<Scratch>> temporaries_;
  size_t temporary_bytes_ = 0;
  std::vector<std::unique_ptr<Problem>> arranged_copies_;
  int input_count_ = 0;
  int count_ = 0;
  View views_[kMaxOperands];
};

// Gives `output`, which has the `reduced` axes of `shape` dropped or kept as 1, the rank of
// `shape`.
void restore_reduced_axes(View& output, const Shape& shape, AxisSet reduced);

// States the map that converts and broadcasts one view to another, which it does not overlap.
void state_copy(Problem& problem, const View& from, const View& to);

}  // namespace tadwise
