// One call's arrays, of any library, as descriptors; and the stream that they imply.
#pragma once

#include <bit>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "binding.h"

namespace binding {

class Recording;
class Tensor;

enum class Role {
  input,
  output,     // given by the caller
  allocated,  // an output that the call made
  model,      // only its kind and device count, and its memory is never touched
};

// What must be known of an array once the work on it is queued.
struct ArrayUse {
  [[nodiscard]] bool is_written() const { return role == Role::output || role == Role::allocated; }

  Role role = Role::allocated;
  nb::object array;        // none for a Python number
  nb::object memory;       // keeps a DLPack export or a copy alive
  void* stream = nullptr;  // on a GPU, the stream on which its library is working
  int32_t gpu = 0;         // the device of that stream
  bool is_torch = false;
  bool is_on_other_stream = false;
};

struct Operand : ArrayUse {
  Operand() {}  // NOLINT(modernize-use-equals-default): the arrays stay uninitialised
  Operand(const Operand&) = delete;
  Operand& operator=(const Operand&) = delete;

  // Copies the shape and the strides, which their owner may change once the GIL is let go.
  void set(const tadwise_tensor& tensor);
  [[noreturn]] void refuse(const char* reason) const;
  // The address of the element whose indices are all 0.
  [[nodiscard]] uint64_t address() const {
    return reinterpret_cast<uintptr_t>(descriptor->data) + descriptor->byte_offset;
  }
  [[nodiscard]] bool is_on_gpu() const {
    return descriptor->device_type == TADWISE_CUDA ||
           descriptor->device_type == TADWISE_CUDA_MANAGED;
  }

  const char* name = "";
  bool is_read_only = false;
  bool is_copy = false;          // so it would not show a later change to the array
  bool needs_host_wait = false;  // its library may free it without regard to our stream
  tadwise_tensor* descriptor = &own_descriptor;
  tadwise_tensor own_descriptor;
  Shape shape;
  int64_t strides[kMaxRank];
  uint64_t number;
};

// Room for a call's inputs or outputs. Only those in use are made, since most calls have few.
class OperandSlots {
 public:
  static constexpr int kCount = 33;

  OperandSlots() {}  // NOLINT(modernize-use-equals-default): a union's members need it
  ~OperandSlots() { clear(); }

  void clear() {
    for (; made_ != 0; made_ &= made_ - 1) std::destroy_at(&slots_[std::countr_zero(made_)]);
  }

  Operand& make(int index, const char* name, Role role) {
    if (index >= kCount) throw nb::value_error("there are more than 32 operands");
    Operand* operand = new (&slots_[index]) Operand;
    made_ |= uint64_t{1} << index;
    operand->name = name;
    operand->role = role;
    operand->descriptor = &descriptors[index];
    return *operand;
  }
  [[nodiscard]] bool has(int index) const { return (made_ >> index & 1) != 0; }
  const Operand& operator[](int index) const { return slots_[index]; }
  Operand& operator[](int index) { return slots_[index]; }

  tadwise_tensor descriptors[kCount];

 private:
  uint64_t made_ = 0;
  union {
    Operand slots_[kCount];
  };
};

// Arrays that the caller gave are added before any is allocated, since they decide the device.
class Operands {
 public:
  static constexpr int kMostEach = OperandSlots::kCount;

  explicit Operands(nb::handle stream);

  Operand& add_input(nb::handle object, const char* name);
  // An input that is not one of the expression's, such as a seed. These come after the others.
  Operand& add_argument(nb::handle object, const char* name);
  // `like` has a say in the device and in the kind of new arrays, and is not passed on.
  void add_model(nb::handle like);
  // Does nothing if `object` is None.
  void set_output(int index, nb::handle object, const char* name);
  // Allocates it, unless it was given.
  void need_output(int index, const Shape& shape, tadwise_dtype dtype);
  // Has new outputs take the memory order of the inputs. Otherwise they are row-major.
  void keep_memory_order() { keeps_memory_order_ = true; }
  [[nodiscard]] bool has_output(int index) const { return outputs_.has(index); }

  std::span<tadwise_tensor> inputs() {
    return {inputs_.descriptors, inputs_.descriptors + input_count_};
  }
  // Whether the input is a Python number whose memory ends with its operand.
  [[nodiscard]] bool holds_number(int index) const {
    return inputs_[index].descriptor->data == &inputs_[index].number;
  }
  tadwise_tensor* outputs() { return outputs_.descriptors; }
  [[nodiscard]] int highest_input_rank() const;

  // Asks the library what to allocate. That is too quick to be worth letting the GIL go.
  template <class Function, class... Arguments>
  void ask(Function function, Arguments... arguments) const {
    tadwise_error error;
    const tadwise_status status = function(arguments..., &error);
    if (status != TADWISE_OK) raise(status, error, input_names);
  }
  // Calls an operation on the stream, unless its operands are only described.
  template <class Function, class... Arguments>
  void run(Function function, Arguments... arguments) {
    if (!is_described_) call_with_names(input_names, function, stream(), arguments...);
  }
  // Whether an operand is a tadwise._described.Described, which has no memory.
  [[nodiscard]] bool is_described() const { return is_described_; }

  nb::handle input_names;  // an expression's, for messages

  Device device();
  const std::shared_ptr<tadwise_stream>& shared_stream();
  tadwise_stream* stream() { return shared_stream().get(); }
  // Whether the call goes into a tadwise.Graph.
  [[nodiscard]] bool is_recorded() const { return recording_ != nullptr; }
  // On the call's device. A graph that records the call keeps its memory.
  Tensor new_tensor(const Shape& shape, tadwise_dtype dtype);

  // Once the work is queued: an output, as the caller's kind of array.
  nb::object result(int index = 0);

  // A list of calls binds one item's operands at a time, all on one stream. This is an output that
  // outlasts its item.
  struct Result {
    // Once the work is queued and finished with.
    [[nodiscard]] nb::object as_callers_kind() const;

    nb::object array;
    nb::object model;  // if `array` is a Tensor that stands in for this kind of array
  };
  [[nodiscard]] Result pending_result(int index) const;
  // Makes room for the next item's operands. This one's arrays stay alive, but not its descriptors.
  void end_item();
  // Tells the arrays' libraries what the queued work does to them.
  void finish();

 private:
  void read(nb::handle object, Operand& operand);
  void read_any_kind(nb::handle object, Operand& operand);
  void read_own_tensor(const Tensor& tensor, Operand& operand);
  void read_described(nb::handle described, Operand& operand);
  nb::object new_output(const Shape& shape, const int64_t* strides, tadwise_dtype dtype);
  void add_output(int index, nb::handle object, const char* name, Role role);
  void note_stream(Operand& operand);
  void offer_model(const Operand& operand);
  void finish(const ArrayUse& use);

  nb::handle given_stream_;  // the `stream` argument, or None
  std::shared_ptr<Recording> recording_;
  std::optional<Device> device_;
  std::shared_ptr<tadwise_stream> stream_;
  std::optional<void*> native_;
  std::optional<void*> last_awaited_;
  bool must_wait_ = false;
  bool is_finished_ = false;
  bool is_described_ = false;
  bool keeps_memory_order_ = false;
  const Operand* model_ = nullptr;
  uint64_t own_outputs_ = 0;  // a bit for each Tensor that stands in for another kind of array
  int input_count_ = 0;
  int argument_count_ = 0;
  int output_end_ = 0;  // one past the last output
  std::vector<ArrayUse> earlier_items_;
  Operand like_;
  OperandSlots inputs_;
  OperandSlots outputs_;
};

}  // namespace binding
