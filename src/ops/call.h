// The steps that every operation shares, from descriptors to a problem.
#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "core/view.h"
#include "ops/operations.h"

namespace tadwise {

// Whether a tensor may be in TADWISE_CPU memory although the stream is a GPU's.
enum class HostMemory : uint8_t { never, if_rank_0, always };

void check_device(Stream& stream, const View& view, HostMemory host_memory);
void check_list(TensorList list, const char* name, int expected_count);
void check_output_count(const Expression& expression, int32_t output_count);

// Refuses an expression that only tadwise_apply can evaluate.
void check_elementwise(const Expression& expression, const char* instead = "tadwise_apply");

// Returns the expression, or the one that NULL stands for. It refuses one that reduces or scans, or
// that has several outputs.
const Expression& one_value(const Expression* expression);

// Refuses flags that have a bit outside `known`.
void check_flags(uint32_t flags, uint32_t known);

// Refuses a tensor whose dtype is not an integer.
void check_integer(const View& view);

// The expression that a NULL one stands for.
const Expression& or_identity(const Expression* expression);

// One call, from its operands to the problems that the stream runs. Inputs are added first, then
// arguments, and then outputs. It owns the call's temporaries.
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
  // An operand that the back end reads itself, and not through the expression. It gets a slot after
  // the outputs'.
  View& add_argument(const tadwise_tensor* tensor, const char* name);
  View& add_output(const tadwise_tensor* tensor, const char* name, int index = -1,
                   HostMemory host_memory = HostMemory::never);
  void add_inputs(TensorList list, int expected_count);
  void add_outputs(TensorList list, int expected_count);

  std::span<View> inputs() { return {views_, views_ + input_count_ - argument_count_}; }
  std::span<View> arguments() {
    return {views_ + input_count_ - argument_count_, views_ + input_count_};
  }
  std::span<View> outputs() { return {views_ + input_count_, views_ + count_}; }

  // Types the expression for the inputs; `types` has what concerns the outputs.
  const TypedExpression& type(const Expression& expression, CallTypes& types);
  // For the operations that only move their first input's elements.
  void type_as_copy();

  // Refuses a formula whose slots do not fit one problem, beside the outputs, the arguments and
  // so many `spare` ones.
  void check_slot_count(int spare = 0) const;

  // Refuses an output that overlaps itself or another.
  void check_outputs_apart() const;

  // Refuses outputs that overlap, and arranges a copy of each input that an output would clobber.
  // The first `in_place_outputs` may be an input exactly. Nothing is refused after this.
  void resolve_overlap(int in_place_outputs);

  // Refuses outputs that overlap, and arranges a copy of each input that an output would clobber.
  // `may_overwrite(input, output)` says whether that output may be that input exactly. Returns
  // whether any input is to be copied.
  bool resolve_overlap(const std::function<bool(int, int)>& may_overwrite);

  // Whether rows along those axes of the call's shape must be batch invariant. That is promised
  // only along the last axis.
  [[nodiscard]] bool is_batch_invariant_along(AxisSet row, const Shape& shape) const {
    return stream_.device().is_batch_invariant() && (row & last_of(all_axes(shape.rank))) != 0;
  }

  // Fills in the whole expression's program and its operands, and starts an empty layout. `shape`
  // is the call's.
  void state(Problem& problem, const Shape& shape) const;
  // Appends `axis` of that shape, to which the operands broadcast, to the layout.
  void add_axis(Problem& problem, const Shape& shape, int axis) const;
  // Appends an axis along which the outputs have an extent of their own. That and their stride go
  // to their `table` axis.
  void add_axis_with_output_extents(Problem& problem, const Shape& shape, int axis) const;
  // States the operands and every axis. `axis` comes last, and the outputs have their own extent
  // along it. The layout is not simplified.
  void state_rows_along(Problem& problem, const Shape& shape, int axis) const;
  // The slot that `state` gave an output or an argument; or kNoSlot, for null.
  [[nodiscard]] int slot_of(const View* view) const;

  // Has the stream plan and run the problems, after the copies that were arranged before.
  void run(std::span<const AnyProblem> problems);
  void run(std::initializer_list<AnyProblem> problems) { run({problems.begin(), problems.size()}); }
  // Runs the problem in which every operand broadcasts to the first output.
  void run_map();
  // Fills each of `outputs` with its entry in `values`, converted.
  void fill(std::span<const View> outputs, const double* values);

  // Memory on the stream's device, until the call ends.
  std::byte* allocate_temporary(size_t bytes);

  // Forgets the operands, to take those of a list's next item. If they `are_checked` already, the
  // device is not asked about them again.
  void start_item(bool are_checked);
  // From now on, `run` only adds problems to the list. Their temporaries stay until the call ends.
  void defer_to(ProblemList& list) { list_ = &list; }

  // What TADWISE_VERBOSE prints about the finished call.
  [[nodiscard]] std::string summary() const;

 private:
  View& add(const tadwise_tensor* tensor, const char* name, int index, HostMemory host_memory);
  void arrange_copy(const View& from, const View& to);
  void submit(std::span<const AnyProblem> problems);
  [[nodiscard]] size_t scratch_bytes() const { return temporary_bytes_ + report_.scratch_bytes; }

  Stream& stream_;
  CallReport report_;
  std::string operands_text_;  // as the caller gave them, if the call is verbose
  const Program* program_ = nullptr;
  std::span<const Binding> input_slots_;  // the program's
  const Formula* formula_ = nullptr;      // unless the call is a mere copy
  std::unique_ptr<Expression::Typings::Entry> uncached_typing_;
  std::vector<std::unique_ptr<Scratch>> temporaries_;
  size_t temporary_bytes_ = 0;
  std::vector<std::unique_ptr<Problem>> arranged_copies_;
  ProblemList* list_ = nullptr;
  bool checks_devices_ = true;
  int input_count_ = 0;  // with the arguments
  int argument_count_ = 0;
  int count_ = 0;
  View views_[kMaxOperands];
};

// States the map that converts and broadcasts one view to another, which it does not overlap.
void state_copy(Problem& problem, const View& from, const View& to);

}  // namespace tadwise
