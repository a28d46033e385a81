#include "torch_tensors.h"

#include <algorithm>

namespace binding {
namespace {

// These run in every call on PyTorch's tensors, so they are looked up once.
struct Torch {
  nb::object helpers = nb::module_::import_("tadwise._torch");
  nb::object is_grad_enabled = helpers.attr("is_grad_enabled");
  nb::object bump_versions = helpers.attr("bump_versions");
  nb::object forward_mode = helpers.attr("forward_ad").attr("__dict__");
  nb::object current_level = checked(PyUnicode_InternFromString("_current_level"));
  nb::object is_neg = checked(PyUnicode_InternFromString("is_neg"));
  nb::object storage_offset = checked(PyUnicode_InternFromString("storage_offset"));
};

// An import may let the GIL go, so the lock that guards a static's initialiser could deadlock.
const Torch& torch() {
  static const Torch* found = nullptr;
  if (found == nullptr) found = new Torch;
  return *found;
}

nb::object call_method(nb::handle tensor, nb::handle name) {
  return checked(PyObject_CallMethodObjArgs(tensor.ptr(), name.ptr(), nullptr));
}

// With no memory, a tensor's storage starts at address 0, and a slice of it at its bare offset.
bool lacks_memory(const Operand& operand) {
  // A higher address is no offset, as it would take a tensor of more than 64 TiB. Nearly all real
  // memory lies there, which saves asking.
  constexpr uint64_t kLargestOffset = uint64_t{1} << 46;
  const tadwise_tensor& tensor = *operand.descriptor;
  const uint64_t address = operand.address();
  if (address > kLargestOffset || std::count(tensor.shape, tensor.shape + tensor.ndim, 0) > 0)
    return false;
  const uint64_t offset = integer_from(call_method(operand.array, torch().storage_offset));
  return address == 0 || address == offset * size_of(tensor.dtype);
}

// Tangents exist only inside `dual_level`, where forward_ad's current level is 0 or more.
bool has_tangent(nb::handle tensor) {
  PyObject* level = PyDict_GetItem(torch().forward_mode.ptr(), torch().current_level.ptr());
  if (level != nullptr && PyLong_AsLong(level) < 0) return false;
  return nb::cast<bool>(torch().helpers.attr("has_tangent")(tensor));
}

}  // namespace

bool is_torch_recording() { return nb::cast<bool>(torch().is_grad_enabled()); }

void check_torch_tensor(const Operand& operand) {
  if (lacks_memory(operand)) {
    operand.refuse(
        "has no memory of its own; pass a plain tensor, such as a DTensor's .to_local()");
  }
  if (operand.role == Role::allocated) return;
  if (call_method(operand.array, torch().is_neg).ptr() == Py_True)
    operand.refuse("is a view that PyTorch has yet to negate; pass its .resolve_neg()");
  if (has_tangent(operand.array))
    operand.refuse("has a forward-mode tangent, which tadwise would lose; pass its .detach()");
}

void bump_torch_version(nb::handle tensor) {
  bump_torch_versions(checked(PyTuple_Pack(1, tensor.ptr())));
}

void bump_torch_versions(nb::handle tensors) { torch().bump_versions(tensors); }

}  // namespace binding
