"""What the builds of one target show, and whether the target is shown to have used the pins on trial."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gpuvendor.verdict import cases, failures, static
from gpuvendor.verdict.cases import Judged
from gpuvendor.verdict.model import BuildChange, Status
from gpuvendor.verdict.plan import Rules
from gpuvendor.verdict.results import PinUse, TargetResult

_SOURCE = re.compile(r"^(?!.*CMakeFiles/).*\.(c|cc|cpp|cxx|cu|hip)$")
_UNREAD = "no compiler read a file of"


def use(side: TargetResult, name: str) -> PinUse:
    """By its build and all of its checks."""
    uses = [each.uses[name] for each in side.traced if name in each.uses]
    read, others = (
        {file for each in uses for file in each.read},
        {path for each in uses for path in each.others},
    )
    return PinUse(tuple(sorted(read)), tuple(sorted(others)))


def _has_conflict(sides: Sequence[TargetResult]) -> bool:
    """Whether a trial's packages could not be installed, which counts even where there is no build gate."""
    return any(side.build.result.kind == "conflict" for side in sides)


def forced(sides: Sequence[TargetResult]) -> list[str]:
    """What else differs between the trials, if both could be installed."""
    old, new = sides[0].stack, sides[-1].stack
    if _has_conflict(sides):
        return []
    names = sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
    return [f"{name} ({old.get(name, 'absent')} to {new.get(name, 'absent')})" for name in names]


def _few(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)


class Builds:
    def __init__(self, sides: Sequence[TargetResult], required: Sequence[str]) -> None:
        self.sides, self.required, self.pins = sides, required, sides[-1].pins
        self.failures = [side.build.result for side in sides if side.build.result.outcome != "passed"]
        self.issues = list(dict.fromkeys(filter(None, self._issues())))
        self.is_sound = not self.failures and not self.issues
        on_trial = [name for name, pin in self.pins.items() if pin.moved or pin.swapped]
        # What the checks would read is not known until they have run.
        is_whole = self.is_sound and all(gate in sides[-1].checks for gate in required if gate != "build")
        self.on_trial = on_trial if is_whole else []
        parts = (part for side in sides for part in side.traced)
        self.blind = next((part.blind for part in parts if part.blind), "") if self.on_trial else ""
        # Perhaps this cell has no use for it, and another is built against it.
        self.bypassed = [
            name
            for name in self.on_trial
            if not (self.blind or self.pins[name].swapped or any(use(side, name).read for side in sides))
        ]

    def _issues(self) -> Iterator[str]:
        """Empty for one that does not bear on this run."""
        for side in self.sides:
            for name, cause, files in side.build.issues:
                if not (pin := side.pins.get(name)):
                    yield cause if list(self.required) != ["build"] else ""
                else:
                    text = f"{cause} {name} {pin.shown}"
                    telling = sorted(set(files) & set(pin.changed))
                    yield (f"{text}: {_few(telling)}" if telling else "") if files else text

    def _unproved(self) -> Iterator[str]:
        if self.blind:
            yield f"gpuvendor cannot see which files were read, as {self.blind}; run it outside this sandbox"
            return
        if any(check.issues for side in self.sides for check in side.checks.values()):
            return  # those say more
        for name in (name for name in self.on_trial if name not in self.bypassed):
            for side in self.sides:
                (read, others, _), pin = use(side, name), side.pins[name]
                instead = f"; another copy was read: {_few(others)}" if others else ""
                if not read and (others or side is self.sides[-1]):
                    yield f"{_UNREAD} {name} {pin.shown}, and no test did{instead}"
                elif others:
                    yield f"another copy was read in place of {name} {pin.shown}: {_few(others)}"

    def judged(self) -> Iterator[Judged]:
        doubts = [*self.issues, *self._unproved()]
        for doubt in doubts:
            yield Judged("", "undecided", doubt if self.blind else f"the pin was not what was built: {doubt}")
        for name in self.bypassed:
            others = use(self.sides[-1], name).others
            remedy = f"it read another copy: {_few(others)}" if others else "check its include paths"
            detail = f"{_UNREAD} {name} at either pin, and no test did, so this target is no evidence"
            yield Judged(name, "warning", f"{detail}; {remedy}")
        if ("build" in self.required or _has_conflict(self.sides)) and not doubts:
            old, new = self.sides[0].build.result, self.sides[-1].build.result
            judged = cases.judge("", old, new) if len(self.sides) > 1 else cases.judge_alone("", new)
            if judged.status == "known" and failures.difference(
                [replace(old, output="")], [replace(new, output="")]
            ):
                judged = judged._replace(
                    status="undecided",
                    detail=f"it does not build at either pin: {new.detail}\nat the old: {old.detail}",
                )
            yield judged._replace(log=new.log or old.log)
            if not self.failures:
                yield from self._shortfalls()
                yield from self._unresolved()

    def _shortfalls(self) -> Iterator[Judged]:
        """What a build that ended well did not make."""
        old, new = self.sides[0].build, self.sides[-1].build
        if failed := [each for each in new.failed if each not in old.failed]:
            step = min(failed, key=lambda each: each.endswith("fails"))
            yield Judged("", "undecided", f"{step} at the new pin only, though the build ends well")
        elif new.failed:
            status: Status = "warning" if new.artifacts.size else "undecided"
            yield Judged("", status, f"{new.failed[0]}, though the build ends well")
        # As when a check for a feature fails, and the build does without.
        pinned = tuple(f"/{name}" for each in old.uses.values() for name in each.read)
        lost = [
            name
            for name in sorted(filter(_SOURCE.search, set(old.read) - set(new.read)))
            if not name.endswith(pinned) and name.rpartition("/")[2] not in self.sides[-1].edited
        ]
        if lost and not failed:
            yield Judged("", "warning", f"the build no longer compiles {_few(lost)}")

    def _unresolved(self) -> Iterator[Judged]:
        """A plug-in takes symbols from the program that loads it, which only a test can show."""
        old, new = (side.build.artifacts.unresolved for side in (self.sides[0], self.sides[-1]))
        if added := sorted(new.keys() - old.keys()):
            library = new[added[0]]
            needed = _few([name for name in added if new[name] == library])
            detail = f"{library} may no longer load: it needs {needed}, which nothing that it links defines"
            yield Judged("", "warning" if old and self.sides[-1].checks else "undecided", detail)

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
