"""Runs cases against the `gpuvendor_kernels` on the path: a JSON request a line in, a JSON reply a line out.

    list     gate, families  ->  cases
    device                   ->  name, arch, driver; or error, and load if the kernels could not be imported
    check    case            ->  status, detail, restart
    prepare  case            ->  status, detail, restart, plan (seconds), workspace (bytes)
    time     case, runs      ->  status, detail, restart, time and host (lists of seconds)
    release  case            ->  status, detail, restart

The request's "op" names the line. A status is passed, failed, unsupported or skipped. `restart` says that
this process can no longer use the GPU. A request that makes no sense is answered with `error`.
"""

import importlib
import json
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import cached_property
from types import ModuleType
from typing import Any, TypeAlias

from gpuvendor.kernels.suite import registry
from gpuvendor.kernels.suite.case import Case
from gpuvendor.kernels.suite.staged import Staged

Message: TypeAlias = dict[str, Any]


class Worker:
    def __init__(self) -> None:
        self._prepared: dict[Case, Staged] = {}

    def answer(self, request: Mapping[str, Any]) -> Message:
        match request:
            case {"op": "list", "gate": str(gate), "families": list(families)} if gate in registry.GATES:
                return {"cases": registry.ids(gate, families)}
            case {"op": "device"}:
                return self._device
            case {"op": "check", "case": str(name)} if name in registry.SMOKE:
                return self._attempt(lambda: self._check(registry.SMOKE[name]))
            case {"op": "prepare", "case": str(name)} if name in registry.PERF:
                return self._attempt(lambda: self._prepare(registry.PERF[name]))
            case {"op": "time", "case": str(name), "runs": int(runs)} if name in registry.PERF:
                return self._attempt(lambda: self._time(registry.PERF[name], runs))
            case {"op": "release", "case": str(name)} if name in registry.PERF:
                return self._attempt(lambda: self._release(registry.PERF[name]))
        return {"error": f"no such request, gate or case: {json.dumps(request)}"}

    @cached_property
    def _kernels(self) -> ModuleType:
        return importlib.import_module("gpuvendor_kernels")

    @cached_property
    def _device(self) -> Message:
        try:
            return dict(self._kernels._native.device())
        except (ImportError, OSError) as error:
            return {"error": str(error), "load": True}
        except RuntimeError as error:
            return {"error": str(error)}

    def _attempt(self, step: Callable[[], Message]) -> Message:
        if "error" in self._device:
            return _outcome("failed" if "load" in self._device else "skipped", self._device["error"])
        try:
            return _outcome("passed") | step()
        except self._kernels.UnsupportedError as error:
            return _outcome("unsupported", str(error), restart=not self._gpu_answers())
        except MemoryError as error:
            # Another process may hold the memory, so this says nothing about the pin.
            return _outcome("skipped", f"out of memory: {error}", restart=True)
        except (RuntimeError, ValueError, TypeError, IndexError) as error:
            return _outcome("failed", str(error), restart=not self._gpu_answers())

    def _gpu_answers(self) -> bool:
        """False after a fault in a kernel, which every later call in the process would report again."""
        try:
            self._kernels._native.synchronize()
        except RuntimeError:
            return False
        return True

    def _check(self, case: Case) -> Message:
        with closing(Staged(self._kernels, case)) as staged:
            fault = staged.check()
        return _outcome("failed", fault) if fault else {}

    def _prepare(self, case: Case) -> Message:
        if case not in self._prepared:
            self._prepared[case] = Staged(self._kernels, case)
            self._prepared[case].fill_for_timing()
        seconds, workspace = self._prepared[case].plan()
        return {"plan": seconds, "workspace": workspace}

    def _time(self, case: Case, runs: int) -> Message:
        if case not in self._prepared:
            self._prepare(case)
        staged = self._prepared[case]
        # The host's launches go first: they also bring the GPU back from idle and from the other process.
        return {"host": staged.host_times(runs), "time": [staged.device_time() for _ in range(runs)]}

    def _release(self, case: Case) -> Message:
        if staged := self._prepared.pop(case, None):
            staged.close()
        return {}


def _outcome(status: str, detail: str = "", restart: bool = False) -> Message:
    return {"status": status, "detail": " ".join(detail.split()), "restart": restart}


def main() -> None:
    # Native libraries print to descriptor 1, so the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    worker = Worker()
    for line in sys.stdin:
        try:
            request = json.loads(line)
        except json.JSONDecodeError as error:
            reply = {"error": f"the request is not JSON: {error}"}
        else:
            reply = worker.answer(request)
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
