"""Finding a pin's files that a trial wrote to."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpuvendor.environments.run import PinFiles
from gpuvendor.system import trees
from gpuvendor.verdict.results import ProvenanceIssue

Stamps = dict[tuple[str, str], int]


def edited(pins: Sequence[PinFiles]) -> Iterator[ProvenanceIssue]:
    for each in pins:
        if names := trees.differences(trees.scan(Path(each.root), each.files), each.files):
            yield ProvenanceIssue(each.name, f"the trial changed {names[0]} of")


def stamps(pins: Sequence[PinFiles]) -> Stamps:
    """When each file was last written. No program can set this time back."""
    paths = ((each.name, name, f"{each.root}/{name}") for each in pins for name in each.files)
    return {(owner, name): os.lstat(path).st_ctime_ns for owner, name, path in paths if os.path.lexists(path)}


def rewritten(before: Stamps, after: Stamps) -> Iterator[ProvenanceIssue]:
    """Files that have the right content now, but may have had the other pin's while the build ran."""
    touched: dict[str, list[str]] = {}
    for (owner, name), stamp in before.items():
        if after.get((owner, name)) != stamp and name.isprintable():
            touched.setdefault(owner, []).append(name)
    for owner, names in touched.items():
        yield ProvenanceIssue(owner, "the build rewrote files of", tuple(names))
