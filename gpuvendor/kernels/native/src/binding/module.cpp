// The extension module: each function turns its arguments into a problem and runs that problem's plan.
// The signatures are in _native.pyi.
#include "binding/operands.h"

#include <cmath>

#include "conv/problem.h"
#include "core/plan_cache.h"
#include "indexing/problem.h"
#include "sdpa/problem.h"

namespace gv {
namespace {

Operands::Use use_if(bool written) { return written ? Operands::kWrite : Operands::kRead; }

[[noreturn, maybe_unused]] void not_built(const char* family) {
  fail(Error::kUnsupported, "this build of the kernels leaves out the ", family, " family");
}

#ifdef GV_WITH_CONV
// One integer for all spatial axes, or one for each.
void read_per_axis(const char* name, PyObject* object, int axes, int64_t* values) {
  if (axes != 2 && axes != 3) return;  // validation has the better message
  const bool each = PyTuple_Check(object) || PyList_Check(object);
  require(!each || PySequence_Size(object) == axes, name, " must be an integer or ", axes, " of them");
  for (int axis = 0; axis < axes; ++axis) {
    values[axis] = each ? to_integer(own(PySequence_GetItem(object, axis)).get()) : to_integer(object);
    require(values[axis] <= INT32_MAX, name, " is too large");
  }
}

PyObject* conv(Arguments arguments) {
  using P = ConvProblem;
  enum { kOutput = P::kSlots, kStride, kPadding, kDilation, kGroups, kDeterministic, kTf32, kStream };
  P problem;
  problem.output = static_cast<P::Slot>(to_integer(arguments[kOutput]));
  Operands operands(arguments[kStream]);
  for (const auto slot : {P::kX, P::kW, P::kY}) {
    problem.tensors[slot] =
        operands.add(slot, problem.name(slot), arguments[slot], use_if(slot == problem.output));
  }
  problem.device = operands.device();
  read_per_axis("stride", arguments[kStride], problem.spatial(), problem.stride);
  read_per_axis("padding", arguments[kPadding], problem.spatial(), problem.padding);
  read_per_axis("dilation", arguments[kDilation], problem.spatial(), problem.dilation);
  problem.groups = to_integer(arguments[kGroups]);
  problem.deterministic = to_bool(arguments[kDeterministic]);
  problem.tf32 = to_bool(arguments[kTf32]);
  run(problem, operands.data(), operands.stream());
  return Py_NewRef(Py_None);
}
#else
PyObject* conv(Arguments) { not_built("conv"); }
#endif

#ifdef GV_WITH_SDPA
PyObject* sdpa(Arguments arguments) {
  using P = SdpaProblem;
  enum { kBackward = P::kSlots, kScale, kCausal, kDeterministic, kStream };
  const bool backward = to_bool(arguments[kBackward]);
  P problem;
  Operands operands(arguments[kStream]);
  for (int slot = 0; slot < (backward ? P::kSlots : P::kDout); ++slot) {
    const auto use = use_if(backward ? slot >= P::kDq : slot == P::kOut || slot == P::kLse);
    const bool optional = (slot >= P::kBias && slot <= P::kKvLengths) || (slot == P::kLse && !backward);
    problem.tensors[slot] = optional ? operands.add_optional(slot, P::kNames[slot], arguments[slot], use)
                                     : operands.add(slot, P::kNames[slot], arguments[slot], use);
  }
  problem.device = operands.device();
  problem.set_scale(arguments[kScale] == Py_None ? 1 / std::sqrt(problem.tensors[P::kQ].shape[3])
                                                 : PyFloat_AsDouble(arguments[kScale]));
  if (PyErr_Occurred()) throw PythonError{};
  problem.causal = to_bool(arguments[kCausal]);
  problem.deterministic = to_bool(arguments[kDeterministic]);
  run(problem, operands.data(), operands.stream());
  return Py_NewRef(Py_None);
}
#else
PyObject* sdpa(Arguments) { not_built("sdpa"); }
#endif

#ifdef GV_WITH_INDEXING
PyObject* indexing(Arguments arguments) {
  using P = IndexingProblem;
  enum { kKind = P::kSlots, kStream };
  report_index_fault();
  P problem;
  problem.kind = static_cast<P::Kind>(to_integer(arguments[kKind]));
  const bool gather = problem.kind == P::kGather;
  Operands operands(arguments[kStream]);
  problem.tensors[P::kTable] = operands.add(P::kTable, "table", arguments[P::kTable], use_if(!gather));
  problem.tensors[P::kIndex] = operands.add(P::kIndex, "index", arguments[P::kIndex], Operands::kRead);
  problem.tensors[P::kRows] =
      operands.add(P::kRows, gather ? "out" : "values", arguments[P::kRows], use_if(gather));
  problem.device = operands.device();
  run(problem, operands.data(), operands.stream());
  return Py_NewRef(Py_None);
}

PyObject* check_indices(Arguments) {
  synchronize();
  report_index_fault();
  return Py_NewRef(Py_None);
}
#else
PyObject* indexing(Arguments) { not_built("indexing"); }
PyObject* check_indices(Arguments) { not_built("indexing"); }
#endif

PyMethodDef methods[] = {method<conv, 11>("conv"),
                         method<sdpa, 17>("sdpa"),
                         method<indexing, 5>("indexing"),
                         method<check_indices, 0>("check_indices"),
                         {}};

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
