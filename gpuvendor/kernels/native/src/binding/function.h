// A family's public functions. Each one's signature is its `def` in the family's Python file: at import,
// bind() gives every parameter the place that the Parameter of the same name has here, so a call moves its
// arguments to their places and nothing depends on their order.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "binding/python.h"

namespace gv {

constexpr int kMaxParameters = 72;  // distinct names, over all families

// Define each outside any function, so that bind() can refuse a name that no native code reads.
struct Parameter {
  Parameter(const char* name);
  const char* name;
  int place;
};

// One call's arguments, borrowed. A parameter that the function does not have is None.
struct Call {
  PyObject* operator[](const Parameter& parameter) const { return values[parameter.place]; }
  std::array<PyObject*, kMaxParameters> values;
};

struct Signature {
  // Raises Python's own TypeError for arguments that do not fit.
  Call parse(Arguments arguments, Py_ssize_t count, PyObject* keywords) const;

  PyMethodDef definition;
  std::string doc;
  PyObject* declared;
  std::vector<PyObject*> names;
  std::vector<int> places;
  Py_ssize_t positional;
  Call defaults;  // null where an argument is required
};

void add_function(Signature& signature);
PyObject* bind(Arguments arguments);

// Defining one makes kBody the Python function `name`.
template <void (*kBody)(const Call&)>
class Function {
 public:
  explicit Function(const char* name) {
    signature().definition = {name, as_function(call), METH_FASTCALL | METH_KEYWORDS, nullptr};
    add_function(signature());
  }

 private:
  static Signature& signature() {
    static Signature signature;
    return signature;
  }

  static PyObject* call(PyObject*, Arguments arguments, Py_ssize_t count, PyObject* keywords) {
    return guarded([&] {
      kBody(signature().parse(arguments, count, keywords));
      return Py_NewRef(Py_None);
    });
  }
};

}  // namespace gv
