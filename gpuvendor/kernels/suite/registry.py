"""Every case by gate and id."""

from collections.abc import Collection
from importlib import import_module

from gpuvendor.kernels import suite
from gpuvendor.kernels.suite.case import Case


def _by_id(gate: str) -> dict[str, Case]:
    cases: dict[str, Case] = {}
    # Backwards, so that attention's cases, which take longest, start first.
    for family in reversed(suite.FAMILIES):
        for case in getattr(import_module(f"{suite.__name__}.{family}.cases"), gate)():
            if cases.setdefault(case.id, case) is not case:
                raise ValueError(f"two cases have the id {case.id}")
    return cases


SMOKE, PERF = _by_id("smoke"), _by_id("perf")
GATES = {"smoke": SMOKE, "perf": PERF}


def ids(gate: str, families: Collection[str]) -> list[str]:
    return [name for name in GATES[gate] if name.partition("/")[0] in families]
