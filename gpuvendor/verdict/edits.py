"""Rule 3, for a trial that rewrites a pin's files: the release's changes must survive it.

A build may patch or regenerate a file that the release changed, if it does so at both pins and not all such
files come out the same. What it downloads must start out as the pin's.
"""

from collections.abc import Iterator, Sequence

from gpuvendor.verdict.cases import Judged
from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.reach import Reach
from gpuvendor.verdict.results import TargetResult


def _edited(side: TargetResult, pin: str) -> dict[str, str]:
    """The last content of each of a pin's files that had another than the pin's."""
    edits = (edit for graph in side.graphs.values() for edit in graph.edits)
    return {edit.file.name: edit.digest for edit in edits if edit.file.pin == pin}


def _never_pinned(side: TargetResult, pin: str) -> set[str]:
    return {edit.file.name for edit in side.build.graph.edits if edit.file.pin == pin and not edit.was_pinned}


def _undone(old: Reach, new: Reach, pin: str) -> set[str]:
    """The changed files in use whose change the new trial may not have seen."""
    before, after = _edited(old.side, pin), _edited(new.side, pin)
    in_use = new.used(pin) & new.side.pins[pin].changed.keys()
    at_new_only = (in_use & after.keys()) - before.keys() - set(old.side.pins[pin].absent)
    alike = {name for name in in_use & after.keys() if before.get(name) == after[name]}
    return at_new_only | (alike if alike == in_use else set())


def judge(reaches: Sequence[Reach]) -> Iterator[Judged]:
    new = reaches[-1]
    for name, pin in new.side.pins.items():
        if pin.swapped:
            if files := _never_pinned(new.side, name) | (_edited(new.side, name).keys() & new.used(name)):
                yield Judged("", "undecided", Code.PIN_EDITED, {"pin": name, "files": sorted(files)})
        elif pin.moved and len(reaches) > 1:
            downloaded = {file for reach in reaches for file in _never_pinned(reach.side, name)}
            if files := downloaded & pin.changed.keys():
                yield Judged("", "undecided", Code.OTHER_DOWNLOAD, {"pin": name, "files": sorted(files)})
            elif files := _undone(reaches[0], new, name):
                yield Judged("", "undecided", Code.PIN_EDITED, {"pin": name, "files": sorted(files)})
