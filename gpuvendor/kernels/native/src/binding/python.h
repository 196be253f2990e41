// The boundary between Python's errors and C++'s.
#pragma once

#include <Python.h>

#include <memory>

#include "core/errors.h"

namespace gv {

// Thrown when a Python exception is already set.
struct PythonError {};

struct Decref {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Owned = std::unique_ptr<PyObject, Decref>;

inline Owned own(PyObject* object) {
  if (!object) throw PythonError{};
  return Owned(object);
}

inline int64_t to_integer(PyObject* object) {
  const int64_t value = PyLong_AsLongLong(object);
  if (value == -1 && PyErr_Occurred()) throw PythonError{};
  return value;
}

inline void* to_address(PyObject* object) { return reinterpret_cast<void*>(to_integer(object)); }

inline bool to_bool(PyObject* object) {
  const int value = PyObject_IsTrue(object);
  if (value < 0) throw PythonError{};
  return value;
}

inline const char* to_text(PyObject* object) {
  const char* text = PyUnicode_AsUTF8AndSize(object, nullptr);
  if (!text) throw PythonError{};
  return text;
}

inline PyObject* unsupported_error = nullptr;

inline PyObject* exception_for(Error::Kind kind) {
  switch (kind) {
    case Error::kType:
      return PyExc_TypeError;
    case Error::kValue:
      return PyExc_ValueError;
    case Error::kIndex:
      return PyExc_IndexError;
    case Error::kUnsupported:
      return unsupported_error;
    case Error::kOutOfMemory:
      return PyExc_MemoryError;
    default:
      return PyExc_RuntimeError;
  }
}

using Arguments = PyObject* const*;

template <class Body>
PyObject* guarded(Body body) {
  try {
    return body();
  } catch (const PythonError&) {
  } catch (const Error& error) {
    PyErr_SetString(exception_for(error.kind), error.what());
  } catch (const std::exception& error) {
    // Also std::bad_alloc: from a library under test it is as likely a wild size as a full machine.
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

template <class Pointer>
PyCFunction as_function(Pointer function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

// A private function of kCount positional arguments.
template <PyObject* (*kBody)(Arguments), int kCount>
PyMethodDef method(const char* name) {
  const auto call = [](PyObject*, Arguments arguments, Py_ssize_t count) {
    return guarded([&] {
      if (count != kCount) fail(Error::kType, "expected ", kCount, " arguments, got ", count);
      return kBody(arguments);
    });
  };
  return {name, as_function(+call), METH_FASTCALL, nullptr};
}

extern PyMethodDef testing_methods[];

}  // namespace gv
