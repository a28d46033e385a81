// The steps that every operation shares, from descriptors to a problem.
#pragma once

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

// One call's operands. Inputs are added before outputs. It owns the call's temporaries.
class Call {
 public:
  explicit Call(Stream& stream) : stream_(stream) {}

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

  // Refuses outputs that overlap, and copies aside each input that an output would clobber. The
  // first `in_place_outputs` may be an input exactly. Nothing is refused after this.
  void resolve_overlap(int in_place_outputs);

  // Fills in the program and the operands, and starts an empty layout.
  void state(Problem& problem, int input_count = -1) const;
  // Appends `axis` of `shape`, to which the operands broadcast, to the layout.
  void add_axis(Problem& problem, const Shape& shape, int axis) const;
  // The whole of a problem in which every operand broadcasts to the first output.
  void run_map();

  // Fills each of `outputs` with its entry in `values`, converted.
  void fill(std::span<const View> outputs, const double* values);

 private:
  View& add(const tadwise_tensor* tensor, const char* name, int index, HostMemory host_memory);

  Stream& stream_;
  const Program* program_ = nullptr;
  std::span<const int> index_axes_;
  std::unique_ptr<Expression::Entry> uncached_program_;
  std::vector<std::unique_ptr<Scratch>> temporaries_;
  int input_count_ = 0;
  int count_ = 0;
  View views_[kMaxOperands];
};

// Gives `output`, which has the `reduced` axes of `shape` dropped or kept as 1, the rank of
// `shape`.
void restore_reduced_axes(View& output, const Shape& shape, AxisSet reduced);

// Converts and broadcasts between views that the stream's device reaches, and that do not overlap.
void copy_view(Stream& stream, const View& from, const View& to);
// Compiles what that will need, and writes nothing.
void prepare_copy(Stream& stream, const View& from, const View& to);

}  // namespace tadwise
