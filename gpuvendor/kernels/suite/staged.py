"""A case with its tensors on the GPU, ready to be checked or timed."""

import time
from contextlib import ExitStack
from types import ModuleType

import numpy as np

from gpuvendor.kernels.suite.case import Arrays, Case
from gpuvendor.kernels.suite.memory import Buffer
from gpuvendor.kernels.suite.precision import Array

_NOISE_ELEMENTS = 65537  # prime, so that no row or tile repeats its neighbour


def knob(kernels: ModuleType, name: str) -> ExitStack:
    kernels._native.set_knob(name, True)
    (stack := ExitStack()).callback(kernels._native.set_knob, name, False)
    return stack


class Staged:
    def __init__(self, kernels: ModuleType, case: Case) -> None:
        self._kernels = kernels
        self._native: ModuleType = kernels._native
        self._case = case
        self.buffers: dict[str, Buffer] = {}
        with ExitStack() as allocated:
            for name, tensor in case.tensors().items():
                self.buffers[name] = Buffer(self._native, tensor)
                allocated.callback(self.buffers[name].release)
            self.close = allocated.pop_all().close
        self.launch = case.launcher(kernels, {name: b.capsule.handle for name, b in self.buffers.items()})

    def check(self) -> str | None:
        """The first way in which the kernel's results are wrong, if any."""
        rng = self._case.generator()
        with knob(self._kernels, "poison_workspace"):
            for draw in range(self._case.draws):
                if fault := self._check_draw(self._case.inputs(rng)):
                    return fault + (f" (draw {draw + 1})" if self._case.draws > 1 else "")
        return None

    def fill_for_timing(self) -> None:
        rng = self._case.generator()
        inputs = self._case.timed_inputs(rng)
        noise = rng.standard_normal(_NOISE_ELEMENTS, np.float32)
        for name, buffer in self.buffers.items():
            if name in inputs:
                buffer.reset(inputs[name])
            else:
                buffer.tile(noise)

    def plan(self) -> tuple[float, int]:
        """Make the plan anew and run it once. Returns the seconds that planning took, and the workspace."""
        with knob(self._kernels, "replan"):
            self.launch()
        self._native.synchronize()
        plan = self._native.newest_plan()
        return plan["seconds"], plan["workspace"]

    def host_times(self, runs: int) -> list[float]:
        """Seconds that each of `runs` launches keeps the host. The one before them warms its caches."""
        launch, clock = self.launch, time.perf_counter
        times = []
        for _ in range(runs + 1):
            start = clock()
            launch()
            times.append(clock() - start)
        self._native.synchronize()
        return times[1:]

    def device_time(self) -> float:
        self._native.start_timer()
        try:
            self.launch()
        finally:
            seconds: float = self._native.stop_timer()
        return seconds

    def _check_draw(self, inputs: Arrays) -> str | None:
        results, fault = self._run(inputs)
        if fault:
            return fault
        expected = self._case.expected(inputs)
        for name, values in results.items():
            if name not in expected:
                if not np.array_equal(values.astype(np.float64), inputs[name]):
                    return f"the input {name} was changed"
            elif fault := expected[name].fault(values):
                return f"{name} {fault}"
        if self._case.deterministic:
            again, fault = self._run(inputs)
            for name in expected:
                if again[name].tobytes() != results[name].tobytes():
                    return f"{name} differs between two launches with the same inputs"
        return fault

    def _run(self, inputs: Arrays) -> tuple[dict[str, Array], str | None]:
        for name, buffer in self.buffers.items():
            buffer.reset(inputs.get(name))
        self.launch()
        self._native.synchronize()
        fault = self._case.fault_after_launch(self._kernels)
        results = {}
        for name, buffer in self.buffers.items():
            results[name], intact = buffer.read()
            if not intact:
                fault = f"memory just outside {name} was written"
        return results, fault
