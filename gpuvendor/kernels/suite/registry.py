"""Every case by gate and id. A new family is a module of cases and one entry for each gate."""

from collections.abc import Collection, Iterable
from itertools import chain

from gpuvendor.kernels.suite import perf_cases, smoke_cases
from gpuvendor.kernels.suite.case import Case


def _by_id(*families: Iterable[Case]) -> dict[str, Case]:
    cases: dict[str, Case] = {}
    for case in chain(*families):
        if case.id in cases:
            raise ValueError(f"two cases have the id {case.id}")
        cases[case.id] = case
    return cases


SMOKE = _by_id(smoke_cases.sdpa(), smoke_cases.conv(), smoke_cases.indexing())
PERF = _by_id(perf_cases.sdpa(), perf_cases.conv(), perf_cases.indexing())
GATES = {"smoke": SMOKE, "perf": PERF}


def ids(gate: str, families: Collection[str]) -> list[str]:
    return [name for name in GATES[gate] if name.partition("/")[0] in families]
