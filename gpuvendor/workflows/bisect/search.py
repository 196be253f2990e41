"""The trials of one search. Their verdicts are kept, so that it goes on after an interrupt."""

from collections.abc import Callable

import msgspec

from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Project
from gpuvendor.config.settings import GATES
from gpuvendor.errors import BadInput
from gpuvendor.system import cache, console, trees
from gpuvendor.trials import changes
from gpuvendor.trials.checkout import Checkout
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Question
from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.model import Report, Tried
from gpuvendor.verdict.results import COMMAND
from gpuvendor.workflows import comparison

Ask = Callable[[Pin], Question | Report]


class Search:
    def __init__(self, project: Project, checkout: Checkout, scope: Scope, *subject: object) -> None:
        """What is kept holds only until the project changes."""
        own = trees.name_of({name: file for name, (_, file) in checkout.files.items()})
        self.project, self.scope = project, scope
        self.record = cache.note("bisect", project.root, own, scope, *subject)
        self.known = cache.load(self.record, dict[str, Report]) or {}
        self.tried: list[Tried] = []
        self.seeks_conflict = False

    def answer(self, key: str, ask: Callable[[], Question | Report]) -> Report:
        if key not in self.known:
            self.known[key] = comparison.answer(self.project, ask(), self.scope)
            cache.store(
                self.record, console.cleaned(msgspec.to_builtins(self.known))
            )  # a name may not be UTF-8
        return self.known[key]

    def judge(self, name: str, good: Pin, pin: Pin, ask: Ask, setting: str = "") -> Report:
        def question() -> Question | Report:
            try:
                return ask(pin)
            except BadInput as error:
                return comparison.unanswerable(self.project, {name: (good, pin)}, "fetch", error.cause)

        report = self.answer(f"{name} {pin.commit or pin.label} {setting}", question)
        console.note(f"{name} {pin.label}: {report.verdict}: {report.reason}")
        self.tried.append(Tried(name, changes.state(pin), report.verdict, report.reason))
        return report

    def narrow(self, report: Report) -> None:
        """To only what regressed, in the first gate where anything did."""
        regressed = report.regressions
        self.seeks_conflict = any(finding.code is Code.CONFLICT for finding in regressed)
        if self.seeks_conflict:  # which a target may have though it has no build gate
            return
        if not (
            gate := next((gate for gate in GATES if any(finding.gate == gate for finding in regressed)), None)
        ):
            self.scope = self.scope._replace(require="build")
            return
        places = (
            (finding.cell, finding.target, finding.case) for finding in regressed if finding.gate == gate
        )
        cells, targets, cases = (tuple(dict.fromkeys(column)) for column in zip(*places, strict=True))
        whole = gate == "build" or COMMAND in cases
        self.scope = self.scope._replace(
            cells=cells,
            targets=targets,
            cases=() if whole else cases,
            require=gate,
            skip_smoke=gate == "perf",
        )

    def is_bad(self, report: Report) -> bool | None:
        """None if this trial cannot tell, as when it does not build and the search is for a wrong result."""
        gates = (
            ("build", "static")
            if self.seeks_conflict or self.scope.require == "build"
            else (self.scope.require,)
        )
        sought = [
            finding
            for finding in report.regressions
            if finding.gate in gates and (self.seeks_conflict or finding.code is not Code.CONFLICT)
        ]
        if any(not self.scope.cases or finding.case != COMMAND for finding in sought):
            return True
        return False if report.verdict == "safe" else None

    def halve(self, last: int, report: Report, judge: Callable[[int], Report]) -> tuple[int, int, Report]:
        """The last good step, the first bad one, and its report. Any between them could not be judged.

        Step 0 is good, and `report` shows that step `last` is bad.
        """
        good, bad = 0, last
        skipped: set[int] = set()
        while untried := [number for number in range(good + 1, bad) if number not in skipped]:
            middle = untried[len(untried) // 2]
            step = judge(middle)
            if (is_bad := self.is_bad(step)) is None:
                skipped.add(middle)
            elif is_bad:
                bad, report = middle, step
            else:
                good = middle
        return good, bad, report

    def ended(self, report: Report, **fields: object) -> Report:
        self.record.unlink(missing_ok=True)
        return msgspec.structs.replace(report, tried=tuple(self.tried), **fields)

    def without_fault(self, report: Report) -> Report:
        why = "the ends do not differ" if report.verdict == "safe" else "the ends are not shown to differ"
        return self.ended(report, verdict="inconclusive", reason=f"{why}: {report.reason}")
