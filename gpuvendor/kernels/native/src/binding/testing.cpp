// What the suite needs to run without a tensor library: memory, a timer and a view of the planner.
// None of it is public.
#include "binding/python.h"

#include "core/plan.h"

namespace gv {
namespace {

PyObject* none() { return Py_NewRef(Py_None); }

PyObject* py_device(Arguments) {
  const DeviceInfo info = device_info();
  return Py_BuildValue("{ssssss}", "name", info.name.c_str(), "arch", info.arch.c_str(), "driver",
                       info.driver.c_str());
}

PyObject* py_allocate(Arguments arguments) { return PyLong_FromVoidPtr(allocate(to_integer(arguments[0]))); }

PyObject* py_release(Arguments arguments) {
  release(to_address(arguments[0]));
  return none();
}

PyObject* py_release_workspaces(Arguments) {
  release_workspaces();
  return none();
}

PyObject* py_copy(Arguments arguments) {
  copy(to_address(arguments[0]), to_address(arguments[1]), to_integer(arguments[2]));
  return none();
}

PyObject* py_fill(Arguments arguments) {
  fill(to_address(arguments[0]), to_integer(arguments[1]), to_integer(arguments[2]), nullptr);
  return none();
}

PyObject* py_synchronize(Arguments) {
  synchronize();
  return none();
}

PyObject* py_start_timer(Arguments) {
  start_timer();
  return none();
}

PyObject* py_stop_timer(Arguments) { return PyFloat_FromDouble(stop_timer()); }

PyObject* py_set_knob(Arguments arguments) {
  const std::pair<const char*, bool*> by_name[] = {{"poison_workspace", &knobs.poison_workspace},
                                                   {"replan", &knobs.replan},
                                                   {"support_only", &knobs.support_only},
                                                   {"eager_fallback", &knobs.eager_fallback},
                                                   {"reject_heuristic", &knobs.reject_heuristic}};
  for (const auto& [name, knob] : by_name) {
    if (PyUnicode_Check(arguments[0]) && PyUnicode_CompareWithASCIIString(arguments[0], name) == 0) {
      *knob = to_bool(arguments[1]);
      return none();
    }
  }
  fail(Error::kValue, "no such knob");
}

PyObject* py_counters(Arguments) {
  using Count = long long;
  return Py_BuildValue("{sLsLsL}", "plans", Count{counters.plans}, "fallback_lists",
                       Count{counters.fallback_lists}, "workspace_allocations",
                       Count{counters.workspace_allocations});
}

PyObject* py_newest_plan(Arguments) {
  require(newest_plan, "nothing has been launched");
  return Py_BuildValue("{sssnsdsO}", "engine", newest_plan->engine.c_str(), "workspace",
                       static_cast<Py_ssize_t>(newest_plan->workspace_bytes), "seconds", newest_plan->seconds,
                       "from_fallback", newest_plan->from_fallback ? Py_True : Py_False);
}

}  // namespace

PyMethodDef testing_methods[] = {method<py_device, 0>("device"),
                                 method<py_allocate, 1>("allocate"),
                                 method<py_release, 1>("release"),
                                 method<py_release_workspaces, 0>("release_workspaces"),
                                 method<py_copy, 3>("copy"),
                                 method<py_fill, 3>("fill"),
                                 method<py_synchronize, 0>("synchronize"),
                                 method<py_start_timer, 0>("start_timer"),
                                 method<py_stop_timer, 0>("stop_timer"),
                                 method<py_set_knob, 2>("set_knob"),
                                 method<py_counters, 0>("counters"),
                                 method<py_newest_plan, 0>("newest_plan"),
                                 {}};

}  // namespace gv
