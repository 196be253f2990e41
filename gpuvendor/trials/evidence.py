"""What the builds of one target show, and which of its gates can then run."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gpuvendor.build.base import Built, Doubt, Order
from gpuvendor.checks.job import Task
from gpuvendor.config.settings import Gate, GateName
from gpuvendor.system import trees
from gpuvendor.verdict import cases, static
from gpuvendor.verdict.model import BuildChange, CellReport, Finding, Status
from gpuvendor.worktree import survey

_UNREAD = "no compiler read a file of"


class Evidence:
    def __init__(
        self, orders: Sequence[Order], sides: Sequence[Built], gates: tuple[GateName, ...], gate: Gate
    ) -> None:
        self.orders, self.sides, self.gates, self.gate = orders, sides, gates, gate
        first, last = orders[0].used, orders[-1].used
        self.on_trial = [name for name in last if first[name] is not last[name] or last[name].swapped]
        # Perhaps this cell has no use for it, and another is built against it.
        self.bypassed = [
            name
            for name in self.on_trial
            if not last[name].swapped and all(name in built.unread for built in sides)
        ]
        self.doubts = list(dict.fromkeys(self._doubts()))
        self.whole = all(built.side for built in sides) and not self.doubts

    def _finding(self, gate: str, status: Status, detail: str, case: str = "", log: str = "") -> Finding:
        return Finding(
            self.orders[0].cell_name, self.orders[0].target_name, gate, case, status, detail, log=log
        )

    def _doubts(self) -> Iterator[str]:
        for order, built in zip(self.orders, self.sides, strict=True):
            unread = [Doubt(name, _UNREAD, unused=True) for name in built.unread if name not in self.bypassed]
            for doubt in (*built.doubts, *unread):
                if text := self._stated(doubt, order):
                    yield text

    def _stated(self, doubt: Doubt, order: Order) -> str:
        """Nothing, if it does not bear on this run."""
        if not doubt.name:
            return doubt.cause if self.gates != ("build",) else ""
        if doubt.unused and doubt.name not in self.on_trial:
            return ""
        material = order.used[doubt.name]
        which = "as --with gives it" if material.swapped else material.dependency.pin.label
        text = f"{doubt.cause} {doubt.name} {which}"
        if not doubt.files:
            return text
        old, new = (each.used[doubt.name].tree.files for each in (self.orders[0], self.orders[-1]))
        telling = sorted(set(doubt.files) & set(trees.differences(old, new)))
        return f"{text}: {survey.few(telling)}" if telling else ""

    @property
    def task(self) -> Task | None:
        gates = tuple(gate for gate in self.gates if gate != "build")
        sides = tuple(built.side for built in self.sides if built.side)
        return (
            Task(self.orders[0].target_name, self.orders[0].target, gates, sides)
            if gates and self.whole
            else None
        )

    @property
    def change(self) -> BuildChange | None:
        comparable = self.whole and len(self.sides) > 1 and "build" in self.gates
        if not comparable:
            return None
        old, new = self.orders[0].used, self.orders[-1].used
        moved = tuple(f"{name}/" for name in new if old[name] is not new[name])
        change = static.compare(self.orders[0].target_name, self.sides[0].artifacts, self.sides[-1].artifacts)
        # An incremental build repeats the warnings of only the files that it compiled again.
        return replace(
            change, new_warnings=tuple(text for text in change.new_warnings if text.startswith(moved))
        )

    def added_to(self, cell: CellReport, moved: Sequence[str]) -> CellReport:
        old, new = self.orders[0], self.orders[-1]
        held = {
            name: "a local folder" if material.swapped else material.dependency.pin.label
            for name, material in new.used.items()
            if material is old.used[name]
        }
        builds = (*cell.builds, change) if (change := self.change) else cell.builds
        covers = tuple(dict.fromkeys([*cell.covers, *(name for name in moved if name not in self.bypassed)]))
        return replace(
            cell, toolchain=new.toolchain.versions, pins=cell.pins | held, builds=builds, covers=covers
        )

    def findings(self) -> Iterator[Finding]:
        results = [built.result for built in self.sides]
        status, detail = cases.judge(*results) if len(results) > 1 else cases.judge_alone(*results)
        for doubt in self.doubts:
            yield self._finding("build", "undecided", f"the pin was not what was built: {doubt}")
        for name in self.bypassed:
            detail = f"{_UNREAD} {name} at either pin, so this target is no evidence; check its include paths"
            yield self._finding("build", "warning", detail, name)
        if "build" in self.gates and not self.doubts:
            yield self._finding("build", status, detail, log=results[-1].log or results[0].log)
        for gate in self.orders[0].target.gates:
            if gate not in self.gates:
                yield self._finding(gate, "not-required", "not asked for")
            elif gate != "build" and not self.whole:
                yield self._finding(gate, "not-run", self._obstacle())
        if change := self.change:
            blocks = "spill" in self.gate.block
            for case, text in static.new_spills(change):
                yield self._finding("static", "regressed" if blocks else "warning", text, case)
            is_blind = self.orders[0].cell.backend != "host" and not change.kernels
            if blocks and is_blind:
                yield self._finding(
                    "static",
                    "not-run",
                    f"spills cannot be counted: {change.unread or 'the build left no kernel'}",
                )

    def _obstacle(self) -> str:
        failed = [built.result.detail for built in self.sides if not built.side]
        if len(failed) == len(self.sides):
            return f"it does not build{' at either pin' * (len(failed) > 1)}: {failed[-1]}"
        if failed:
            return f"it does not build at the {'old' if self.sides[-1].side else 'new'} pin"
        return "the build is not shown to be of the pin"
