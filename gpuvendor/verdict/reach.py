"""Rule 3: use is reachability.

A test is evidence for a pin if a path leads from the pin's files to something that the test ran or read. A
build alone is evidence if such a path ends in compiled output.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from gpuvendor.verdict.cases import Judged
from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.graph import File, Graph, Origin, PinFile
from gpuvendor.verdict.model import Status
from gpuvendor.verdict.results import TargetResult


class Reach:
    """The paths through one trial of one target: its build, and the checks that ran on that build."""

    def __init__(self, side: TargetResult) -> None:
        self.side, self.build = side, side.build.graph

    @cached_property
    def written(self) -> set[str]:
        return {graph.files[file].path for graph in self.side.graphs.values() for file in graph.writers}

    def is_projects(self, file: File) -> bool:
        return file.origin is Origin.COPY and not file.pinned and file.path not in self.written

    def pin_files(self, file: File) -> tuple[PinFile, ...]:
        """The pins' files that this is. A copy counts only if the trial made it."""
        return file.pinned or (file.copy_of if file.path in self.written else ())

    def read_by(self, gate: str) -> list[File]:
        """What a check itself ran or read."""
        graph = self.side.checks[gate].graph
        return [graph.files[file] for file in graph.readers]

    def _inputs(self, *, through_parents: bool) -> dict[str, list[File]]:
        def behind(start: Iterable[int]) -> list[File]:
            found = self.build.behind(start, through_parents=through_parents)
            return [self.build.files[file] for file in sorted(found)]

        inputs = {"build": behind(self.build.compiled)}
        for gate in self.side.checks:
            read = self.read_by(gate)
            inputs[gate] = read + behind(self.build.named(file.path for file in read if not file.copy_of))
        return inputs

    @cached_property
    def inputs(self) -> dict[str, list[File]]:
        """By gate: the files whose data reaches the build's compiled output, or what the check read."""
        return self._inputs(through_parents=False)

    def _by_pin(self, inputs: dict[str, list[File]]) -> dict[str, dict[str, set[str]]]:
        found: dict[str, dict[str, set[str]]] = {}
        for gate, files in inputs.items():
            for file in files:
                for pin, name in self.pin_files(file):
                    found.setdefault(pin, {}).setdefault(gate, set()).add(name)
        return found

    @cached_property
    def _as_data(self) -> dict[str, dict[str, set[str]]]:
        return self._by_pin(self.inputs)

    @cached_property
    def _as_instructions(self) -> dict[str, dict[str, set[str]]]:
        return self._by_pin(self._inputs(through_parents=True))

    def gates(self, pin: str) -> dict[str, set[str]]:
        """The gates that a pin reaches, each with the files of the pin that reach it.

        A path from a process to those that it starts counts only for a pin that has no other, such as a set
        of makefiles. A build tool has read a little of everything, so such paths would blur the rest.
        """
        return self._as_data.get(pin) or self._as_instructions.get(pin, {})

    def used(self, pin: str) -> set[str]:
        return set[str]().union(*self.gates(pin).values())

    def derived(self, pins: Collection[str], *, through_pipes: bool = True) -> set[str]:
        """The paths of the pins' files, and of all that was made from them."""
        in_build = self._ahead(self.build, pins, (), through_pipes=True)
        found = set(in_build)
        for check in self.side.checks.values():
            found |= self._ahead(check.graph, pins, in_build, through_pipes=through_pipes)
        return found

    def _ahead(
        self, graph: Graph, pins: Collection[str], earlier: Collection[str], *, through_pipes: bool
    ) -> set[str]:
        start = [
            number
            for number, file in enumerate(graph.files)
            if file.path in earlier or any(pin in pins for pin, _ in self.pin_files(file))
        ]
        return {graph.files[file].path for file in graph.ahead(start, through_pipes=through_pipes)}

    def settings(self) -> set[str]:
        """The cell's compilers and flags with which a file of the project or of a pin was compiled."""
        found: set[str] = set()
        for graph in self.side.graphs.values():
            for process in graph.processes:
                read = (graph.files[file] for file in process.reads)
                if process.writes and any(file.pinned or self.is_projects(file) for file in read):
                    found.update(process.settings, *(parent.settings for parent in graph.ancestors(process)))
        return found


def unused(reaches: Sequence[Reach]) -> list[str]:
    """The moved pins that reach nothing on either side. Another target may be the one that uses them."""
    moved = (name for name, pin in reaches[-1].side.pins.items() if pin.moved)
    return [name for name in moved if not any(reach.gates(name) for reach in reaches)]


def judge_target(reaches: Sequence[Reach], *, has_new_settings: bool = False) -> Iterator[Judged]:
    """Which of the pins on trial the target gives no evidence for."""
    new, idle = reaches[-1], unused(reaches)
    on_trial = {name: pin for name, pin in new.side.pins.items() if pin.is_on_trial}
    is_idle = len(idle) == len(on_trial) and not has_new_settings
    for name, pin in on_trial.items():
        if name in idle and (pin.is_named or is_idle):
            status: Status = "warning" if pin.is_named else "skipped"
            facts = {"pin": name, "kept": pin.label} if pin.is_held_back else {"pin": name}
            yield Judged(name, status, Code.TARGET_NOT_REACHED if is_idle else Code.PIN_NOT_USED, facts)
        elif name not in idle and (pin.is_named or pin.moved) and not new.gates(name):
            facts = {"pin": name, "version": "" if pin.swapped else pin.label}
            yield Judged("", "undecided", Code.NEW_PIN_NOT_USED, facts)


def judge_check(new: Reach, gate: str) -> Iterator[Judged]:
    """Which of the pins that the target uses this check gives no evidence for."""
    used = [name for name, pin in new.side.pins.items() if pin.is_on_trial and new.gates(name)]
    untested = [name for name in used if gate not in new.gates(name)]
    if not untested:
        return
    if untested != used:
        yield Judged("", "warning", Code.PIN_NOT_TESTED, {"pins": untested})
        return
    built = {new.build.files[file].path for file in new.build.writers}
    is_in_build = any("build" in new.gates(name) for name in used)
    if is_in_build and not any(file.path in built for file in new.read_by(gate)):
        yield Judged("", "undecided", Code.BUILD_NOT_TESTED, {"pins": used})
    else:
        yield Judged("", "warning", Code.GATE_NOT_REACHED, {"pins": used})
