// A thin wrapper round each of nanobind's functions and methods. It adds what Python's own
// functions have and nanobind's lack: pickling by name, and a signature that `inspect` can read.
#include "binding.h"

// This header needs Python.h to come first.
#include <structmember.h>

namespace binding {
namespace {

struct Function {
  PyObject base;
  vectorcallfunc vectorcall;
  PyObject* target;
  PyObject* attributes;
};

// This is types.MethodType, since the stable ABI has no PyMethod_New.
PyObject* bound_method_type;

PyObject* forward(PyObject* self, PyObject* const* arguments, size_t count, PyObject* keywords) {
  const CallScope scope;
  return PyObject_Vectorcall(reinterpret_cast<Function*>(self)->target, arguments, count, keywords);
}

// A function does not bind to an instance. It has `__get__` all the same, because that is how
// `inspect` recognises a built-in routine.
PyObject* get_function(PyObject* self, PyObject*, PyObject*) { return Py_NewRef(self); }

PyObject* get_method(PyObject* self, PyObject* instance, PyObject*) {
  return instance == nullptr
             ? Py_NewRef(self)
             : PyObject_CallFunctionObjArgs(bound_method_type, self, instance, nullptr);
}

// Given a string, pickle stores a reference to the global of that name.
PyObject* reduce(PyObject* self, PyObject*) { return PyObject_GetAttrString(self, "__qualname__"); }

PyObject* represent(PyObject* self) {
  const nb::object name = nb::steal(reduce(self, nullptr));
  return name.is_valid() ? PyUnicode_FromFormat("<function tadwise.%S>", name.ptr()) : nullptr;
}

nb::object make_type(const char* name, descrgetfunc get, unsigned flags) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Function, vectorcall), READONLY, nullptr},
      {"__dictoffset__", T_PYSSIZET, offsetof(Function, attributes), READONLY, nullptr},
      {"_target", T_OBJECT_EX, offsetof(Function, target), READONLY, nullptr},
      {}};
  static PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_members, members},
                         {Py_tp_methods, methods},
                         {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {Py_tp_repr, reinterpret_cast<void*>(represent)},
                         {Py_tp_descr_get, reinterpret_cast<void*>(get)},
                         {}};
  flags |= Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION;
  PyType_Spec spec{name, sizeof(Function), 0, flags, slots};
  return checked(PyType_FromSpec(&spec));
}

// The wrapper never lets its target go: like the module's functions, it lasts as long as the
// process.
nb::object wrap(nb::handle type, nb::handle target) {
  nb::object wrapper = checked(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type.ptr()), 0));
  auto* function = reinterpret_cast<Function*>(wrapper.ptr());
  function->vectorcall = forward;
  function->target = target.inc_ref().ptr();
  python_function("tadwise._signatures", "describe")(wrapper, target);
  return wrapper;
}

}  // namespace

// Assigning the attribute would make the slot call it too, so the type's dict is changed directly.
void show_call_to_tracers(nb::handle type, const char* function) {
  checked(PyObject_GenericGetDict(type.ptr(), nullptr))["__call__"] =
      python_function("tadwise._tracing", function);
  PyType_Modified(reinterpret_cast<PyTypeObject*>(type.ptr()));
}

void wrap_functions(nb::module_& module) {
  bound_method_type = python_function("types", "MethodType").release().ptr();
  const nb::object function_type = make_type("tadwise._core.function", get_function, 0);
  show_call_to_tracers(function_type, "call_function");
  const nb::object method_type =
      make_type("tadwise._core.method", get_method, Py_TPFLAGS_METHOD_DESCRIPTOR);
  const auto wrap_members = [&](nb::handle owner) {
    const nb::dict members = nb::borrow<nb::dict>(owner.attr("__dict__").attr("copy")());
    for (const auto [name, member] : members) {
      const auto kind = nb::cast<std::string>(member.type().attr("__name__"));
      if (kind.ends_with("nb_func")) nb::setattr(owner, name, wrap(function_type, member));
      if (kind.ends_with("nb_method")) nb::setattr(owner, name, wrap(method_type, member));
    }
  };
  wrap_members(module);
  for (const nb::handle member : module.attr("__dict__").attr("values")()) {
    if (member.is_type()) wrap_members(member);
  }
}

}  // namespace binding
