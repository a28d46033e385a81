#include "dlpack_arrays.h"

#include <array>
#include <utility>

#include "dlpack.h"
#include "numpy_arrays.h"
#include "torch_tensors.h"

namespace binding {
namespace {

struct TypeFacts {
  nb::handle type;
  const dlpack::ExchangeTable* table = nullptr;
  bool may_need_gradients = false;
  bool is_torch = false;
};

// Those of the last few types are remembered.
TypeFacts facts_of(nb::handle type) {
  static std::array<TypeFacts, 8> known;
  static size_t oldest = 0;
  for (const TypeFacts& facts : known) {
    if (type.is(facts.type)) return facts;
  }
  TypeFacts facts{type, nullptr, nb::hasattr(type, "requires_grad"),
                  framework_function("framework_of_type")(type).equal(nb::str("torch"))};
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), dlpack::ExchangeTable::kCapsuleName) != 0) {
    facts.table = static_cast<dlpack::ExchangeTable*>(
        PyCapsule_GetPointer(capsule.ptr(), dlpack::ExchangeTable::kCapsuleName));
    while (facts.table != nullptr && facts.table->version.major != 1)
      facts.table = facts.table->previous;
  }
  type.inc_ref();
  std::exchange(known[oldest++ % known.size()], facts).type.dec_ref();
  return facts;
}

void read_versioned(const dlpack::ManagedVersioned& managed, Operand& operand) {
  if (managed.version.major != 1) operand.refuse("was exported with an unknown version of DLPack");
  operand.set(managed.tensor);
  operand.is_read_only |= (managed.flags & dlpack::ManagedVersioned::kReadOnly) != 0;
  if ((managed.flags & dlpack::ManagedVersioned::kIsCopied) == 0) return;
  if (operand.is_written()) operand.refuse("was exported as a copy, so a write would be lost");
  // The copy is freed when the call returns.
  operand.is_copy = operand.needs_host_wait = true;
}

void read_by_table(const dlpack::ExchangeTable& table, Operand& operand) {
  PyObject* array = operand.array.ptr();
  if (table.tensor_from_object != nullptr) {
    tadwise_tensor tensor;
    if (table.tensor_from_object(array, &tensor) != 0) throw nb::python_error();
    operand.set(tensor);
  } else {
    dlpack::ManagedVersioned* managed = nullptr;
    if (table.managed_from_object(array, &managed) != 0) throw nb::python_error();
    operand.memory = nb::capsule(managed, [](void* pointer) noexcept {
      auto* owned = static_cast<dlpack::ManagedVersioned*>(pointer);
      if (owned->deleter != nullptr) owned->deleter(owned);
    });
    read_versioned(*managed, operand);
  }
  if (operand.is_on_gpu() &&
      table.current_stream(TADWISE_CUDA, operand.descriptor->device_id, &operand.stream) != 0) {
    throw nb::python_error();
  }
}

// CuPy divides a stride in bytes by the element's size as if both were unsigned, which makes a
// negative stride huge. Multiplying again, with wraparound, gives the bytes back.
void restore_negative_strides(Operand& operand) {
  if (operand.descriptor->strides == nullptr) return;
  const int64_t size = size_of(operand.descriptor->dtype);
  for (int64_t& stride : std::span(operand.strides, operand.shape.rank)) {
    const auto bytes = static_cast<int64_t>(static_cast<uint64_t>(stride) * size);
    if (bytes < 0) stride = bytes / size;
  }
}

// The capsule is never taken over, so it lets the array go when the call ends.
void read_by_capsule(Operand& operand, std::optional<void*> stream) {
  const nb::object exported = framework_function("export")(
      operand.array, stream ? nb::cast(reinterpret_cast<uintptr_t>(*stream)) : nb::none());
  operand.memory = exported[0];
  operand.is_read_only = operand.needs_host_wait = nb::cast<bool>(exported[2]);
  PyObject* capsule = operand.memory.ptr();
  if (PyCapsule_IsValid(capsule, dlpack::Managed::kCapsuleName) != 0) {
    operand.set(
        static_cast<dlpack::Managed*>(PyCapsule_GetPointer(capsule, dlpack::Managed::kCapsuleName))
            ->tensor);
  } else if (void* managed =
                 PyCapsule_GetPointer(capsule, dlpack::ManagedVersioned::kCapsuleName)) {
    read_versioned(*static_cast<dlpack::ManagedVersioned*>(managed), operand);
  } else {
    throw nb::python_error();
  }
  if (!operand.is_on_gpu()) return;
  operand.stream = reinterpret_cast<void*>(integer_from(exported[1]));
  restore_negative_strides(operand);
}

bool needs_gradients(const Operand& operand, const TypeFacts& facts) {
  static PyObject* const requires_grad = PyUnicode_InternFromString("requires_grad");
  return facts.may_need_gradients && nb::getattr(operand.array, requires_grad).ptr() == Py_True &&
         (!facts.is_torch || is_torch_recording());
}

}  // namespace

bool read_dlpack_array(Operand& operand, std::optional<void*> stream) {
  const TypeFacts facts = facts_of(operand.array.type());
  operand.is_torch = facts.is_torch;
  if ((operand.role == Role::input || operand.role == Role::output) &&
      needs_gradients(operand, facts)) {
    operand.refuse("requires gradients, which tadwise does not record; pass its .detach()");
  }
  if (facts.table == nullptr && !nb::hasattr(operand.array, "__dlpack__")) return false;
  try {
    facts.table != nullptr ? read_by_table(*facts.table, operand)
                           : read_by_capsule(operand, stream);
  } catch (nb::python_error& error) {
    // PyTorch's own message, which stays as the cause, names neither the argument nor the remedy.
    if (!facts.is_torch || !(error.matches(PyExc_RuntimeError) || error.matches(PyExc_BufferError)))
      throw;
    nb::raise_from(error, PyExc_ValueError,
                   "%s is not a plain strided tensor with memory of its own", operand.name);
  }
  if (facts.is_torch && operand.role != Role::model) check_torch_tensor(operand);
  if (operand.role == Role::input) align_host_input(operand);
  return true;
}

}  // namespace binding
