#include "ops/call.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/lazy.h"
#include "core/overlap.h"
#include "core/simplify.h"
#include "ir/program_builder.h"
#include "ops/slots.h"

namespace tadwise {
namespace {

constexpr Binding kFirstInput{};

// Within one dtype a copy keeps the bits, so any dtype of that size will do.
DType dtype_to_copy_as(DType from, DType to) {
  return from == to ? signed_integer_of_size(size_of(from)) : from;
}

// The types in which a program computes, such as "f32" or "i64,f32".
std::string arithmetic_types(const Program& program) {
  std::string types;
  for (const DTypeInfo& info : kDTypes) {
    if (info.dtype != DType::boolean &&
        std::ranges::find(program.nodes, info.dtype, &Node::type) != program.nodes.end()) {
      types += concat(types.empty() ? "" : ",", info.name);
    }
  }
  return types.empty() ? "bool" : types;
}

void refuse_overlap(Overlap overlap, const View& output, const View& other) {
  if (overlap == Overlap::none) return;
  refuse(output.name, overlap == Overlap::certain ? " overlaps " : " may overlap ",
         &output == &other
             ? concat("itself: its strides do not part the elements of shape ", output.shape)
             : concat(other.name));
}

}  // namespace

void check_device(Stream& stream, const View& view, HostMemory host_memory) {
  const Device& device = stream.device();
  if (device.type() == TADWISE_CPU) {
    if (view.device_type == TADWISE_CUDA) {
      refuse(view.name, " is on CUDA device ", view.device_id, ", but the stream is the CPU's");
    }
    return;
  }
  if (view.device_type == TADWISE_CPU) {
    if (host_memory == HostMemory::always) return;
    if (host_memory == HostMemory::if_rank_0 && view.shape.rank == 0) return;
    refuse(view.name, " is in CPU memory, but the stream is on CUDA device ", device.id(),
           "; move it with tadwise_copy");
  }
  if (view.device_type == TADWISE_CUDA && view.device_id != device.id()) {
    refuse(view.name, " is on CUDA device ", view.device_id, ", but the stream is on device ",
           device.id());
  }
  if (view.count > 0 &&
      !as_gpu(stream).reaches(view.data + view.lowest, view.data + view.highest)) {
    refuse(view.name, " is labelled as CUDA memory, but device ", device.id(),
           " cannot reach all of it: it is a host pointer, or shape ", view.shape,
           " runs past its allocation");
  }
}

void check_list(TensorList list, const char* name, int expected_count) {
  if (list.count != expected_count) {
    refuse("the expression has ", expected_count, " ", name, ", but the call gives ", list.count);
  }
  if (list.count > 0 && list.tensors == nullptr) refuse(name, " is NULL");
}

void check_output_count(const Expression& expression, int32_t output_count) {
  if (output_count != expression.output_count()) {
    refuse("the expression has ", expression.output_count(), " outputs, but output_count is ",
           output_count);
  }
}

void check_elementwise(const Expression& expression, const char* instead) {
  if (expression.first_reduction().empty()) return;
  refuse("the expression has '", expression.first_reduction(),
         "', but this call takes no reduction or scan in its text; use ", instead);
}

const Expression& or_identity(const Expression* expression) {
  static constinit Lazy<Expression> identity;
  if (expression != nullptr) return *expression;
  return identity.get([] { return std::make_unique<Expression>("x", "", "x"); });
}

const Expression& one_value(const Expression* expression) {
  const Expression& value = or_identity(expression);
  check_elementwise(value);
  if (value.output_count() != 1)
    refuse("the expression has ", value.output_count(), " outputs, but this call takes one");
  return value;
}

void check_flags(uint32_t flags, uint32_t known) {
  if ((flags & ~known) != 0) refuse("flags ", flags, " has unknown bits");
}

void check_integer(const View& view) {
  if (!is_integer(view.dtype))
    refuse(view.name, " has dtype ", name_of(view.dtype), ", which is not an integer");
}

View& Call::add(const tadwise_tensor* tensor, const char* name, int index, HostMemory host_memory) {
  if (count_ == kMaxOperands) {
    fail(TADWISE_UNSUPPORTED, name, " makes more than ", kMaxOperands, " operands");
  }
  View& view = views_[count_++];
  view.read(tensor, name, index);
  if (report_.is_verbose)
    operands_text_ += concat(' ', view.name, '=', name_of(view.dtype), view.shape);
  if (checks_devices_) check_device(stream_, view, host_memory);
  return view;
}

View& Call::add_input(const tadwise_tensor* tensor, const char* name, int index,
                      HostMemory host_memory) {
  ++input_count_;
  return add(tensor, name, index, host_memory);
}

View& Call::add_argument(const tadwise_tensor* tensor, const char* name) {
  ++argument_count_;
  return add_input(tensor, name);
}

View& Call::add_output(const tadwise_tensor* tensor, const char* name, int index,
                       HostMemory host_memory) {
  return add(tensor, name, index, host_memory);
}

void Call::add_inputs(TensorList list, int expected_count) {
  check_list(list, "inputs", expected_count);
  for (int index = 0; index < list.count; ++index) add_input(&list.tensors[index], "inputs", index);
}

void Call::add_outputs(TensorList list, int expected_count) {
  check_list(list, "outputs", expected_count);
  for (int index = 0; index < list.count; ++index) {
    add_output(&list.tensors[index], "outputs", index);
  }
}

const TypedExpression& Call::type(const Expression& expression, CallTypes& types) {
  for (int slot = 0; slot < expression.input_count(); ++slot) {
    types.set_input(slot, views_[slot].dtype, views_[slot].shape.rank);
  }
  const TypedExpression& typed = expression.typed_for(types, uncached_typing_);
  formula_ = &typed.formula;
  program_ = &formula_->program;
  input_slots_ = formula_->slots;
  // An index out of range reads a table's first element, so an empty one needs a stand-in.
  for (uint32_t tables = formula_->table_inputs; tables != 0; tables &= tables - 1) {
    View& table = views_[std::countr_zero(tables)];
    if (table.count == 0) table.data = allocate_temporary(sizeof(uint64_t));
  }
  return typed;
}

void Call::type_as_copy() {
  View& from = views_[0];
  View& to = views_[input_count_];
  const DType dtype = dtype_to_copy_as(from.dtype, to.dtype);
  if (from.dtype == to.dtype) from.dtype = to.dtype = dtype;
  program_ = &identity_program(dtype);
  input_slots_ = {&kFirstInput, 1};
}

void Call::check_slot_count(int spare) const {
  if (std::ssize(input_slots_) + count_ - input_count_ + argument_count_ + spare > kMaxSlots) {
    fail(TADWISE_UNSUPPORTED, "the operands, gathers, indices and extents are more than ",
         kMaxSlots - spare,
         " together; compute a part of the expression first, with tadwise_apply, which takes any "
         "number");
  }
}

void Call::check_outputs_apart() const {
  for (int output = input_count_; output < count_; ++output) {
    refuse_overlap(self_overlap(views_[output]), views_[output], views_[output]);
    for (int other = input_count_; other < output; ++other) {
      refuse_overlap(mutual_overlap(views_[output], views_[other]), views_[output], views_[other]);
    }
  }
}

void Call::resolve_overlap(int in_place_outputs) {
  resolve_overlap([&](int /*input*/, int output) { return output < in_place_outputs; });
}

bool Call::resolve_overlap(const std::function<bool(int, int)>& may_overwrite) {
  check_outputs_apart();
  const bool on_cpu = stream_.device().type() == TADWISE_CPU;
  // An input that a gather reads is never overwritten in place. A table may be read at any element.
  // An index may be read again after its element's result is stored, and would then be
  // reported as out of range.
  const uint32_t gathered =
      formula_ == nullptr ? 0 : formula_->table_inputs | formula_->index_inputs;
  bool copies = false;
  for (int number = 0; number < input_count_; ++number) {
    View& input = views_[number];
    // Host scalars, and host arrays on a GPU's stream, are read before anything is written.
    if (input.device_type == TADWISE_CPU && (input.shape.rank == 0 || !on_cpu)) continue;
    for (int output = 0; output < count_ - input_count_; ++output) {
      const View& target = views_[input_count_ + output];
      if (is_in_place(input, target) && (gathered >> number & 1) == 0 &&
          may_overwrite(number, output))
        break;
      if (mutual_overlap(input, target) == Overlap::none) continue;
      View aside = input.packed();
      aside.data = allocate_temporary(aside.span_bytes());
      arrange_copy(input, aside);
      input = aside;
      copies = true;
      break;
    }
  }
  return copies;
}

void Call::state(Problem& problem, const Shape& shape) const {
  problem.program = program_;
  problem.is_batch_invariant = false;
  problem.input_count = static_cast<int>(input_slots_.size());
  problem.output_count = count_ - input_count_;
  const SlotFiller filler{{views_, views_ + input_count_}, {}, shape};
  int slot = 0;
  for (const Binding& binding : input_slots_) problem.operands[slot++] = filler.operand_of(binding);
  for (int output = input_count_; output < count_; ++output)
    problem.operands[slot++] = operand_of(views_[output], false);
  for (int argument = input_count_ - argument_count_; argument < input_count_; ++argument)
    problem.operands[slot++] = operand_of(views_[argument], true);
  problem.layout.slot_count = slot;
  problem.layout.rank = 0;
}

void Call::add_axis(Problem& problem, const Shape& shape, int axis) const {
  Layout& layout = problem.layout;
  layout.extent[layout.rank] = shape.extent[axis];
  int64_t* stride = layout.stride[layout.rank++];
  const SlotFiller filler{{views_, views_ + input_count_}, {}, shape};
  // An input that is only gathered need not broadcast to the shape.
  for (int slot = 0; slot < problem.input_count; ++slot)
    *stride++ =
        (program_->loaded_slots >> slot & 1) != 0 ? filler.stride_of(input_slots_[slot], axis) : 0;
  for (int output = input_count_; output < count_; ++output)
    *stride++ = views_[output].stride[axis];
  for (int argument = input_count_ - argument_count_; argument < input_count_; ++argument)
    *stride++ = views_[argument].broadcast_stride(axis, shape.rank);
}

void Call::add_axis_with_output_extents(Problem& problem, const Shape& shape, int axis) const {
  add_axis(problem, shape, axis);
  for (int output = input_count_; output < count_; ++output) {
    const int slot = slot_of(&views_[output]);
    problem.operands[slot].table = {views_[output].shape.extent[axis], views_[output].stride[axis],
                                    false};
    problem.layout.stride[problem.layout.rank - 1][slot] = 0;
  }
}

void Call::state_rows_along(Problem& problem, const Shape& shape, int axis) const {
  state(problem, shape);
  for (int kept = 0; kept < shape.rank; ++kept) {
    if (kept != axis) add_axis(problem, shape, kept);
  }
  problem.layout.kept_rank = problem.layout.rank;
  add_axis_with_output_extents(problem, shape, axis);
}

int Call::slot_of(const View* view) const {
  if (view == nullptr) return kNoSlot;
  const auto first_output = static_cast<int>(input_slots_.size());
  const auto number = static_cast<int>(view - views_);
  if (number >= input_count_) return first_output + number - input_count_;
  return first_output + count_ - input_count_ + number - (input_count_ - argument_count_);
}

void Call::arrange_copy(const View& from, const View& to) {
  state_copy(*arranged_copies_.emplace_back(std::make_unique_for_overwrite<Problem>()), from, to);
}

void Call::run(std::span<const AnyProblem> problems) {
  if (arranged_copies_.empty()) {
    if (!problems.empty()) submit(problems);
    return;
  }
  std::vector<AnyProblem> all;
  for (const auto& copy : arranged_copies_) all.emplace_back(copy.get());
  all.insert(all.end(), problems.begin(), problems.end());
  submit(all);
  arranged_copies_.clear();
}

void Call::submit(std::span<const AnyProblem> problems) {
  list_ != nullptr ? list_->add(problems) : stream_.run(problems, report_);
}

void Call::run_map() {
  const Shape& shape = views_[input_count_].shape;
  Problem problem;
  state(problem, shape);
  for (int axis = 0; axis < shape.rank; ++axis) add_axis(problem, shape, axis);
  problem.layout.kept_rank = shape.rank;
  simplify(problem, problem.input_count);
  run({&problem});
}

void Call::fill(std::span<const View> outputs, const double* values) {
  for (size_t index = 0; index < outputs.size() && outputs[index].count > 0; ++index) {
    double value = values[index];
    const tadwise_tensor scalar{&value, TADWISE_CPU, 0, 0, TADWISE_F64, nullptr, nullptr, 0};
    View source;
    source.read(&scalar, "value");
    arrange_copy(source, outputs[index]);
    arranged_copies_.back()->operands[0].data = nullptr;  // the value is not the caller's
  }
  run({});
}

std::byte* Call::allocate_temporary(size_t bytes) {
  temporaries_.push_back(std::make_unique<Scratch>(stream_, bytes));
  temporary_bytes_ += bytes;
  return temporaries_.back()->data();
}

void Call::start_item(bool are_checked) {
  checks_devices_ = !are_checked;
  input_count_ = argument_count_ = count_ = 0;
  operands_text_.clear();
  arranged_copies_.clear();
  if (list_ != nullptr) return;
  report_.note_scratch(std::exchange(temporary_bytes_, 0));
  temporaries_.clear();
}

std::string Call::summary() const {
  const Device& device = stream_.device();
  return concat(device.type() == TADWISE_CPU ? "cpu" : concat("cuda:", device.id()), operands_text_,
                " arithmetic=", formula_ != nullptr ? arithmetic_types(*program_) : "none",
                " method=\"", report_.methods.empty() ? "nothing to do" : report_.methods,
                "\" launches=", report_.launches, " scratch=", scratch_bytes(),
                " compiled=", report_.kernels_compiled);
}

void state_copy(Problem& problem, const View& from, const View& to) {
  const DType dtype = dtype_to_copy_as(from.dtype, to.dtype);
  problem.program = &identity_program(dtype);
  problem.input_count = problem.output_count = 1;
  problem.is_batch_invariant = false;
  problem.operands[0] = operand_of(from, true);
  problem.operands[1] = operand_of(to, false);
  if (from.dtype == to.dtype) problem.operands[0].dtype = problem.operands[1].dtype = dtype;
  Layout& layout = problem.layout;
  layout.slot_count = 2;
  layout.rank = layout.kept_rank = to.shape.rank;
  for (int axis = 0; axis < layout.rank; ++axis) {
    layout.stride[axis][0] = from.broadcast_stride(axis, layout.rank);
    layout.stride[axis][1] = to.stride[axis];
    // A packed view keeps its broadcast axes, and is written once along them.
    layout.extent[axis] = to.stride[axis] == 0 ? 1 : to.shape.extent[axis];
  }
  simplify(problem, 1);
}

}  // namespace tadwise
