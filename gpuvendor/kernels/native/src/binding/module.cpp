// The extension module. Each family adds its functions from its own binding.cpp; see function.h.
#include "binding/function.h"

#include "binding/dlpack.h"
#include "core/runtime.h"

namespace gv {
namespace {

PyMethodDef methods[] = {method<bind, 5>("bind"), {}};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_native", nullptr, -1, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace
}  // namespace gv

PyMODINIT_FUNC PyInit__native() {
  using namespace gv;
  Owned module(PyModule_Create(&definition));
  if (!module) return nullptr;
  unsupported_error = PyErr_NewExceptionWithDoc("gpuvendor_kernels.UnsupportedError",
                                                "The call is valid, but this build has no kernel for it.",
                                                PyExc_RuntimeError, nullptr);
  if (PyModule_AddObjectRef(module.get(), "UnsupportedError", unsupported_error) != 0 ||
      PyModule_AddIntConstant(module.get(), "DEVICE_TYPE", is_rocm() ? dlpack::kRocm : dlpack::kCuda) != 0 ||
      PyModule_AddFunctions(module.get(), testing_methods) != 0) {
    return nullptr;
  }
  return module.release();
}
