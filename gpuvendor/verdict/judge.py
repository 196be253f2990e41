"""From the results of trials to a report. Two trials are judged against each other; one is judged alone."""

import shlex
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from gpuvendor.verdict import builds, decide, gates, groups
from gpuvendor.verdict.cases import Judged
from gpuvendor.verdict.model import BLOCKING, CellReport, Finding, Report, Status
from gpuvendor.verdict.plan import Plan
from gpuvendor.verdict.results import COMMAND, TrialResult

_FROM_BUNDLE = "it ran from a bundle: check that the known failures also fail where it was built"


def judge(plan: Plan, results: Mapping[str, Sequence[TrialResult]]) -> Report:
    """`results` has each cell's trials, the old one first."""
    cells = [_Cell(plan, cell, results[cell.name]) for cell in plan.report.cells]
    licence: Status = "regressed" if "licence" in plan.rules.block else "warning"
    findings = [decide.unproved("", "", each.gate, each.detail, each.case) for each in plan.obstacles]
    findings += [
        Finding("", "", "static", f"licence/{name}/{file}", licence, difference)
        for name, files in plan.licences.items()
        for file, difference in files.items()
    ]
    findings += [_with_commands(plan, each) for cell in cells for each in cell.findings]
    report = replace(plan.report, findings=tuple(findings), cells=tuple(cell.report for cell in cells))
    return decide.conclude(_with_reach(report, plan, results.values()), alone=plan.alone)


def _with_reach(report: Report, plan: Plan, results: Iterable[Sequence[TrialResult]]) -> Report:
    """With how many of upstream's changed files were read, and which of the project's uncommitted ones."""
    sides = [side for trials in results for trial in trials for side in trial.targets.values()]
    changes = []
    for change in report.changes:
        users = [(side, pin) for side in sides if (pin := side.pins.get(change.name)) and pin.moved]
        read = {
            name for side, pin in users for name in set(builds.use(side, change.name).read) & set(pin.changed)
        }
        said = plan.messages.get(change.name, {})
        messages = (
            f"{file.rpartition('/')[2]}: {text}" for file in said if file in read for text in said[file]
        )
        # A package that only names others stands for their files.
        changed = max([change.files_changed or 0, *(len(pin.changed) for _, pin in users)])
        change = replace(change, files_changed=changed or change.files_changed)
        change = replace(change, files_read=tuple(sorted(read)), new_messages=tuple(messages))
        if sources := {
            name for side, _ in users for name in side.build.artifacts.includers.get(change.name, ())
        }:
            built = sources.intersection(name for side, _ in users for name in side.build.read)
            change = replace(change, sources=len(sources), sources_built=tuple(sorted(built)))
        changes.append(change)
    read = {name for side in sides for part in side.traced for name in part.read}
    read |= {
        name[:at] for name in read if plan.uncommitted for at, letter in enumerate(name) if letter == "/"
    }
    origin = replace(report.project, read=tuple(name for name in plan.uncommitted if name in read))
    return replace(report, changes=tuple(changes), project=origin)


class _Cell:
    def __init__(self, plan: Plan, cell: CellReport, trials: Sequence[TrialResult]) -> None:
        self.plan, self.trials, new = plan, trials, trials[-1]
        self.report = replace(cell, toolchain=new.toolchain, gpu=new.gpu, driver=new.driver, notes=new.notes)
        self.findings: list[Finding] = []
        for target, required in cell.required.items():
            moved = plan.moved[cell.name][target]
            for gate in (gate for gate in plan.gates[target] if gate not in required):
                self._add(target, gate, [Judged("", "not-required", "not asked for")])
            if target in new.targets:
                self._target(target, required, moved)
            elif required:
                self.findings += [decide.unproved(cell.name, target, gate, new.obstacle) for gate in required]
                self._cover(moved)  # so that the toolchain is the one gap
        self._add_unused_settings()
        if any(each.status == "known" and new.targets[each.target].built_in for each in self.findings):
            self.report = replace(self.report, notes=(*self.report.notes, _FROM_BUNDLE))

    def _add(self, target: str, gate: str, judged: Iterable[Judged]) -> None:
        self.findings += [
            Finding(self.report.name, target, gate, case, status, detail, log=log, measure=measure)
            for case, status, detail, log, measure in judged
        ]

    def _add_unused_settings(self) -> None:
        """A change of compiler or flags is judged only by a build that heeds it."""
        if (
            any(each.status in (*BLOCKING, "not-run") for each in self.findings)
            or not self.trials[-1].targets
        ):
            return
        for name in self.plan.settings.get(self.report.name, ()):
            parts = (part for target in self.trials[-1].targets.values() for part in target.traced)
            if not any(name in part.settings for part in parts):
                what = f"the cell's `{name}`" if name in ("cxx", "cuda") else f"the flag {name}"
                why = f"nothing was compiled with {what}; have the build take $CXX, $CUDACXX and $CXXFLAGS"
                self._add("", "build", [Judged(name, "undecided", why)])

    def _cover(self, names: Iterable[str]) -> None:
        self.report = replace(self.report, covers=tuple(dict.fromkeys([*self.report.covers, *names])))

    def _target(self, target: str, required: Sequence[str], moved: Sequence[str]) -> None:
        sides, rules = [trial.targets[target] for trial in self.trials], self.plan.rules
        built = builds.Builds(sides, required)
        self._add(target, "build", built.judged())
        self._cover(name for name in moved if name not in built.bypassed)
        held = {name: pin for name, pin in built.pins.items() if not pin.moved}
        labels = {name: "a local folder" if pin.swapped else pin.label for name, pin in held.items()}
        self.report = replace(self.report, pins=self.report.pins | labels)
        if forced := builds.forced(sides):
            note = f"{target}: besides the pins, the two sides had to differ in {', '.join(forced)}"
            self.report = replace(self.report, notes=(*self.report.notes, note))
        if change := built.change(target):
            self.report = replace(self.report, builds=(*self.report.builds, change))
            self._add(target, "static", builds.spills(change, rules, self.report.backend))
        for gate in (gate for gate in required if gate != "build"):
            if gate in sides[-1].checks:
                checked = (each for each in self.findings if each.gate in ("smoke", "perf"))
                is_unsafe = any(each.status in BLOCKING for each in checked)
                start, checks = len(self.findings), [side.checks[gate] for side in sides]
                self._add(target, gate, gates.judge(gate, sides, rules, is_unsafe))
                self.findings[start:] = groups.explain(self.findings[start:], checks)
                asked = {case for run in checks[-1].runs for case, each in run.cases.items() if each.is_query}
                self.report = replace(self.report, queries=self.report.queries + len(asked))
            else:
                why = self.trials[-1].obstacle if built.is_sound else built.obstacle
                self._add(target, gate, [Judged("", "not-run", why)])


def _with_commands(plan: Plan, finding: Finding) -> Finding:
    if (group := finding.group) and group.smallest:
        group = replace(group, reproduce=_reproduce(plan, replace(finding, case=group.smallest)))
    return replace(finding, reproduce=_reproduce(plan, finding), group=group)


def _reproduce(plan: Plan, finding: Finding) -> str:
    if finding.status not in (*BLOCKING, "undecided", "known", "flaky"):
        return ""
    argv = [
        "gpuvendor",
        *plan.command,
        "--cell",
        finding.cell,
        *["--target", finding.target] * bool(finding.target),
    ]
    if finding.gate in ("smoke", "perf") and finding.case != COMMAND:
        argv.append(f"--case={finding.case}")
    if not plan.alone:
        argv += ["--require", "build" if finding.gate == "static" else finding.gate]
    return shlex.join(argv)
