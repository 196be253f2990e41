"""Rule 2, for a project's files: a part is not the whole.

A file that includes a changed header which no trial read was not judged. And a hand-written list of sources
does not speak for the other sources that include the pin.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.model import Change, Finding, Report
from gpuvendor.verdict.plan import Inclusions, Rules
from gpuvendor.verdict.reach import Reach


def with_gaps(change: Change, inclusions: Inclusions, rules: Rules, reaches: Sequence[Reach]) -> Change:
    """A change, with the project's files that these trials say nothing of."""
    users = [side for side in reaches if side.gates(change.name)]
    read = set[str]().union(*(side.used(change.name) for side in users))
    # Where another file answered to a header's name, the project does not mean the pin's. Rule 4 judges that.
    inputs = (file for side in users for files in side.inputs.values() for file in files)
    answered = {name for file in inputs for pin, name in file.namesakes if pin == change.name}
    unread: dict[str, tuple[str, ...]] = {}
    for name, header in inclusions.headers.items():
        if name not in read and name not in answered and not read.issuperset(header.changed):
            unread |= {file: (*unread.get(file, ()), name) for file in header.users if not rules.excuse(file)}
    change = replace(change, unread=dict(sorted(unread.items())))
    if any(not side.side.build.artifacts.is_listed for side in users):
        return change
    compiled = {file.path for side in users for file in side.inputs["build"]}
    unbuilt = [name for name in inclusions.sources if name not in compiled and not rules.excuse(name)]
    if users:
        built = sorted(compiled.intersection(inclusions.sources))
        change = replace(change, sources=len(inclusions.sources), sources_built=tuple(built))
    return replace(change, unbuilt=tuple(sorted(unbuilt)))


def joined(change: Change, same: Sequence[Change]) -> Change:
    """The gaps that none of these reports of one change closes."""
    unread = {
        file: tuple(name for name in names if all(name in other.unread.get(file, ()) for other in same))
        for file, names in change.unread.items()
    }
    unbuilt = set(change.unbuilt).intersection(*(other.unbuilt for other in same))
    return replace(
        change,
        unread={file: names for file, names in unread.items() if names},
        unbuilt=tuple(sorted(unbuilt)),
    )


def findings(report: Report, change: Change) -> Iterator[Finding]:
    """None while a part of the verdict is still to come, since that part may close the gaps."""
    present = {cell.name for cell in report.cells} | set(report.project.optional_cells)
    if report.partial or not present.issuperset(report.project.cells):
        return
    for file, names in change.unread.items():
        facts = {"pin": change.name, "file": file, "headers": list(names)}
        yield Finding("", "", "build", file, "undecided", code=Code.HEADER_NOT_READ, facts=facts)
    for file in change.unbuilt:
        if file not in change.unread:
            facts = {"pin": change.name, "file": file}
            yield Finding("", "", "build", file, "undecided", code=Code.SOURCE_NOT_LISTED, facts=facts)
