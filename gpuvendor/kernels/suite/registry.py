"""Every case by id: the fixed ones, and those that a seed draws.

A family's `cases` module has:

    KIND        its class of case
    smoke()     the fixed cases, and perf() likewise
    label(case) the short id of a fixed case
    huge()      the cases past 2^31 elements or 4 GiB
    draw(draw)  one case from the family's space; it may raise ValueError, and is then asked again
    LAUNCHES, QUERIES   how many drawn cases a batch launches, and how many more it only asks about
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from importlib import import_module
from types import ModuleType

from gpuvendor.kernels import suite
from gpuvendor.kernels.suite import ids
from gpuvendor.kernels.suite.case import Case
from gpuvendor.kernels.suite.draw import Draw

MOST_DRAWN_WORK = 2_000_000  # keeps a drawn case's reference near a tenth of a second

# Backwards, so that attention's cases, which take longest, start first.
FAMILIES = {name: import_module(f"{suite.__name__}.{name}.cases") for name in reversed(suite.FAMILIES)}


def _fixed(gate: str) -> dict[str, Case]:
    cases: dict[str, Case] = {}
    for family in FAMILIES.values():
        for case in getattr(family, gate)():
            if cases.setdefault(family.label(case), case) is not case:
                raise ValueError(f"two cases have the id {family.label(case)}")
    return cases


SMOKE, PERF = _fixed("smoke"), _fixed("perf")


def find(name: str) -> Case:
    """Raises ValueError if `name` is the id of no case."""
    if case := SMOKE.get(name) or PERF.get(name):
        return case
    family = FAMILIES.get(name.partition("/")[0])
    if not family or name.count("/") != 2:
        raise ValueError(f"no case has the id {name}")
    spelled: Case = ids.read(family.KIND, name)
    return spelled


def fixed(gate: str, families: Collection[str]) -> dict[str, Case]:
    cases = (
        PERF if gate == "perf" else SMOKE | {c.id: c for family in FAMILIES.values() for c in family.huge()}
    )
    return {name: case for name, case in cases.items() if case.family in families}


def drawn(families: Collection[str], seed: int, batch: int = 0) -> dict[str, Case]:
    """One batch of cases. Those of a family depend on nothing but the seed and the batch."""
    cases: dict[str, Case] = {}
    for support in (False, True):
        for name, family in FAMILIES.items():
            wanted = len(cases) + (name in families) * (family.QUERIES if support else family.LAUNCHES)
            stream = _stream(family, Draw(f"{name} {seed} {batch} {support}", support=support))
            while len(cases) < wanted:
                case = next(stream)
                cases[case.id] = case
    return cases


def _stream(family: ModuleType, draw: Draw) -> Iterator[Case]:
    while True:
        with suppress(ValueError):
            case: Case = family.draw(draw)
            if draw.support or case.reference_work() <= MOST_DRAWN_WORK:
                yield case
