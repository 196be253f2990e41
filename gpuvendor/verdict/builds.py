"""What the builds of one target show, and whether its checks are worth running."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gpuvendor.verdict import cases, static
from gpuvendor.verdict.cases import Judged
from gpuvendor.verdict.model import BuildChange
from gpuvendor.verdict.plan import Rules
from gpuvendor.verdict.results import ProvenanceIssue, TargetResult

_UNREAD = "no compiler read a file of"


class Builds:
    def __init__(self, sides: Sequence[TargetResult], required: Sequence[str]) -> None:
        self.sides, self.required, self.pins = sides, required, sides[-1].pins
        # Perhaps this cell has no use for it, and another is built against it.
        self.bypassed = [
            name
            for name, pin in self.pins.items()
            if pin.moved and not pin.swapped and all(name in side.build.unread for side in sides)
        ]
        self.issues = list(dict.fromkeys(filter(None, self._issues())))
        self.failures = [side.build.result for side in sides if side.build.result.outcome != "passed"]
        self.is_sound = not self.failures and not self.issues

    def _issues(self) -> Iterator[str]:
        """Empty for one that does not bear on this run."""
        for side in self.sides:
            unread = (name for name in side.build.unread if name not in self.bypassed)
            for issue in (*side.build.issues, *(ProvenanceIssue(name, _UNREAD, (), True) for name in unread)):
                if not (pin := side.pins.get(issue.name)):
                    yield issue.cause if list(self.required) != ["build"] else ""
                elif pin.moved or pin.swapped or not issue.unused:
                    text = f"{issue.cause} {issue.name} {'as --with gives it' if pin.swapped else pin.label}"
                    telling = ", ".join(sorted(set(issue.files) & set(pin.changed))[:5])
                    yield telling and f"{text}: {telling}" if issue.files else text

    def judged(self) -> Iterator[Judged]:
        for issue in self.issues:
            yield Judged("", "undecided", f"the pin was not what was built: {issue}")
        for name in self.bypassed:
            detail = f"{_UNREAD} {name} at either pin, so this target is no evidence; check its include paths"
            yield Judged(name, "warning", detail)
        if "build" in self.required and not self.issues:
            old, new = self.sides[0].build.result, self.sides[-1].build.result
            judged = cases.judge("", old, new) if len(self.sides) > 1 else cases.judge_alone("", new)
            yield judged._replace(log=new.log or old.log)

    @property
    def obstacle(self) -> str:
        """Why the checks did not run."""
        if len(self.failures) == len(self.sides):
            return f"it does not build{' at either pin' * (len(self.sides) > 1)}: {self.failures[-1].detail}"
        if self.failures:
            which = "old" if self.sides[-1].build.result.outcome == "passed" else "new"
            return f"it does not build at the {which} pin"
        return "the build did not use the pinned files, so its tests would say nothing of them"

    def change(self, target: str) -> BuildChange | None:
        if not self.is_sound or len(self.sides) == 1 or "build" not in self.required:
            return None
        change = static.compare(target, self.sides[0].build.artifacts, self.sides[-1].build.artifacts)
        # An incremental build repeats the warnings of only the files that it compiled again.
        moved = tuple(f"{name}/" for name, pin in self.pins.items() if pin.moved)
        warnings = tuple(text for text in change.new_warnings if text.startswith(moved))
        return replace(change, new_warnings=warnings)


def spills(change: BuildChange, rules: Rules, backend: str) -> Iterator[Judged]:
    blocks = "spill" in rules.block
    for case, text in static.new_spills(change):
        yield Judged(case, "regressed" if blocks else "warning", text)
    if blocks and backend != "host" and not change.kernels:
        yield Judged(
            "", "not-run", f"spills cannot be counted: {change.unread or 'the build left no kernel'}"
        )
