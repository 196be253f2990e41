"""For each C++ dependency, a `compile` target of sources that were seen to compile in time."""

import itertools
import json
import os
import re
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpuvendor import toolchains
from gpuvendor.adopt.flags import ProjectFlags
from gpuvendor.adopt.includers import Includers
from gpuvendor.adopt.project_files import ProjectFiles
from gpuvendor.analysis import diagnostics
from gpuvendor.config.project import Dependency, Project
from gpuvendor.config.settings import Backend, Build, Cell, Settings, Target
from gpuvendor.errors import EnvironmentFault, Failure
from gpuvendor.system import cache, console, process, tools
from gpuvendor.targets import compile
from gpuvendor.trials import building
from gpuvendor.trials.checkout import Checkout
from gpuvendor.trials.layout import Layout
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Pins, Trial

# For all the tries together. A bump compiles what they kept twice, so both commands fit in ten minutes.
SECONDS = 180.0
FIRST_SECONDS = 600.0  # for the cheapest source, and for the one that reaches most of the pin
KEPT = 8
TRIED = 24
_TOO_SLOW = "still compiling when init's time was up"
_SYNTAX_ONLY = "--fdevice-syntax-only"
_WEIGHED = 200  # sources whose headers are followed, to choose among them
_FROM_PYTHON = re.compile(r"Python\.h|(torch|ATen|c10|pybind11|nanobind|numpy|tvm/ffi|xla/ffi)/.*")


@dataclass
class Sample:
    """A dependency's target. It has none if `sources` stays empty."""

    name: str
    includers: list[str]
    candidates: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    uses: list[str] = field(default_factory=list)
    include: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    isolation: bool = True
    left_out: dict[str, str] = field(default_factory=dict)  # why, for each source that was tried
    obstacle: str = ""
    read: set[str] = field(default_factory=set)
    shares: "Sample | None" = None  # one of the same sources, whose target serves both

    @property
    def is_covered(self) -> bool:
        target = self.shares or self
        return bool(target.sources) and self.name in target.uses

    @property
    def headline(self) -> str:
        if self.obstacle:
            return console.one_line(f"no compile target, since {self.obstacle}")
        if self.shares:
            other = self.shares.name
            return f"the same files include {other}, " + (
                "whose target serves both" if self.is_covered else "but none that compiled read it"
            )
        if not self.sources:
            return "no compile target, since no source that includes it was seen to compile"
        kept, every = len(self.sources), len(self.includers)
        if kept == every:
            return "its target compiles every source that includes it"
        return (
            f"its target compiles only {kept} of {every} sources that include it, "
            f"so `safe` says nothing of the other {every - kept}"
        )

    @property
    def omissions(self) -> list[str]:
        by_reason: dict[str, list[str]] = {}
        for source, why in sorted(self.left_out.items()):
            by_reason.setdefault(why, []).append(source)
        told = [
            console.one_line(f"left out {first}{f' and {len(more)} more' if more else ''}: {why}", 300)
            for why, (first, *more) in by_reason.items()
        ]
        untried = (
            0
            if self.obstacle or self.shares
            else len(self.includers) - len(self.sources) - len(self.left_out)
        )
        return told + [f"did not try {untried}, to keep a bump short"] * bool(untried)

    @property
    def summary(self) -> str:
        return "; ".join([self.headline, *self.omissions[:3]])


class Sampler:
    def __init__(self, texts: ProjectFiles, dependencies: Sequence[Dependency], backend: Backend) -> None:
        self.texts, self.dependencies, self.cell = texts, dependencies, Cell(backend=backend)
        self.includers = Includers(texts, dependencies)
        self.includes = self.includers.includes
        self._homes: dict[str, Path] = {}  # where the tries have the files whose names start so

    def run(self, obstacles: dict[str, str]) -> list[Sample]:
        """`obstacles` says why some dependencies can have no such target."""
        obstacles = obstacles | self.includers.unfetched
        every = (Sample(each.name, self.includers.sources(each.name)) for each in self.dependencies)
        samples = [each for each in every if each.includers or each.name in self.includers.unfetched]
        for each in samples:
            each.obstacle = obstacles.get(each.name, "")
        if wanted := [each for each in samples if not each.obstacle]:
            try:
                with console.step("Compiling some of the sources that include the dependencies") as step:
                    self._try(wanted, step)
            except Failure as failure:
                for each in wanted:
                    each.sources, each.obstacle = [], f"nothing could be compiled: {failure.cause}"
        return samples

    def _choose(self, sample: Sample, suffixes: Sequence[str], flags: ProjectFlags) -> None:
        """The cheapest source first, so that there is one; then those that add most of the pin's headers."""
        fit = [name for name in sample.includers if name.endswith(tuple(suffixes))]
        fit = [name for name in fit if name in flags.entries] or fit
        # Generated variants of one kernel lie side by side, so take from every folder in turn.
        folders = itertools.groupby(sorted(fit, key=os.path.dirname), os.path.dirname)
        spread = itertools.chain(*itertools.zip_longest(*(list(names) for _, names in folders)))
        reach = {
            name: set(self.includes.reach([name], sample.name)[0])
            for name in itertools.islice(filter(None, spread), _WEIGHED)
        }
        start, covered = self.includes.pins[sample.name] + "/", set[str]()

        def gain(name: str) -> tuple[int, int, int]:
            new = reach[name] - covered if sample.candidates else set()
            pinned = sum(file.startswith(start) for file in new)
            return pinned, 0 if pinned else len(new), -len(reach[name])

        while reach and len(sample.candidates) < TRIED:
            sample.candidates.append(best := max(reach, key=gain))
            covered.update(reach.pop(best))
        files, folders_needed = self.includes.reach(sample.candidates, sample.name)
        sample.flags, given = flags.of(sample.candidates)
        sample.include = list(
            dict.fromkeys("" if each == "." else each for each in (*given, *folders_needed))
        )
        sample.uses = sorted({sample.name, *map(self.includes.owner, files)} - {""})
        spelled = (
            text
            for file in files
            if not self.includes.owner(file)
            for _, text in self.includes.directives(file)
        )
        sample.isolation = not any(map(_FROM_PYTHON.fullmatch, spelled))

    def _try(self, samples: list[Sample], step: console.Step) -> None:
        toolchain, flags = toolchains.find(self.cell), ProjectFlags(self.texts)
        for number, each in enumerate(samples):
            same = (one for one in samples[:number] if set(one.includers) == set(each.includers))
            each.shares = next((one for one in same if each.name in one.uses), None)
            if each.shares:
                continue
            self._choose(each, list(compile.languages(toolchain)), flags)
            each.obstacle = (
                "" if each.candidates else f"a {self.cell.backend} cell compiles none of its includers"
            )
        if not (samples := [each for each in samples if each.candidates]):
            return
        target = Target(uses=tuple({name for each in samples for name in each.uses}), build=Build(cmake="."))
        known = {each.name: each for each in self.dependencies}
        project = Project(self.texts.project.root, Settings(format=1, targets={"all": target}), known)
        trial, work = Trial(Pins(project), Checkout(project), {}), cache.temporary()
        layout = Layout(trial, self.cell, target)
        layout.write(work / "source", {})
        root = work / "source" / layout.prefix
        used = {name: trial.material(name, self.cell) for name in target.uses}
        self._homes = {"": root} | {
            start: compile.place(root, used, start)
            for name, start in self.includes.pins.items()
            if name in used
        }
        groups = [
            compile.Objects(
                [root / name for name in each.candidates],
                [compile.place(root, used, folder) for folder in each.include],
                each.flags,
                each.isolation,
            )
            for each in samples
        ]
        commands = _commands(work, compile.project_text(groups, toolchain), toolchain)
        deadline = time.monotonic() + SECONDS

        def attempt(number: int, source: str, seconds: float, *more: str) -> None:
            step.detail, listing = source, cache.temporary() / "read"
            argv = [*commands[number, str(root / source)], *more, "-MD", "-MF", str(listing)]
            env = toolchain.env | {"LANGUAGE": "en"}
            run = process.execute(argv, cwd=work / "build", env=env, timeout=seconds)
            self._record(samples[number], source, run, listing)

        def take_turn(turn: tuple[int, str]) -> None:
            sample, left = samples[turn[0]], deadline - time.monotonic()
            if len(sample.sources) < KEPT and left > 0:
                attempt(*turn, FIRST_SECONDS if turn[1] == sample.candidates[0] else left)

        def insist(number: int) -> None:
            """Alone, the cheapest source may use so little of the pin that any bump looks safe."""
            sample = samples[number]
            for widest in set(sample.candidates[1:2]) - set(sample.sources) if sample.sources else ():
                if sample.left_out.get(widest, _TOO_SLOW) == _TOO_SLOW:
                    sample.left_out.pop(widest, None)
                    quicker = [_SYNTAX_ONLY] * _can_skip_code(widest, toolchain)
                    attempt(number, widest, FIRST_SECONDS, *quicker)
                    sample.flags += quicker * (widest in sample.sources)

        turns = itertools.zip_longest(
            *([(n, name) for name in each.candidates] for n, each in enumerate(samples))
        )
        process.in_parallel(take_turn, filter(None, itertools.chain(*turns)), building.jobs(Scope()))
        process.in_parallel(insist, range(len(samples)), building.jobs(Scope()))
        for each in samples:
            self._trim(each)

    def _record(self, sample: Sample, source: str, run: process.Finished, listing: Path) -> None:
        if run.timed_out:
            sample.left_out[source] = _TOO_SLOW
        elif run.code:
            error = diagnostics.first_error(run.out) or run.ending
            sample.left_out[source] = re.sub(r"^\S+:\d+(:\d+)?: |^\S+\(\d+\): ", "", error.partition("\n")[0])
        else:
            words = re.split(r"(?<!\\)\s+", os.fsdecode(listing.read_bytes()).replace("\\\n", " "))
            paths = {os.path.normpath(word.replace("\\ ", " ")) for word in words}
            read = {
                f"{start}/{path.removeprefix(f'{home}/')}".lstrip("/")
                for start, home in self._homes.items()
                for path in paths
                if path.startswith(f"{home}/")
            }
            if sample.name in map(self.includes.owner, read):
                sample.sources.append(source)
                sample.read |= read
            else:
                sample.left_out[source] = "with these flags it does not include the dependency"

    def _trim(self, sample: Sample) -> None:
        """Keep what the compiler used. The folders of a pin with no path are found again at each version."""
        sample.sources = sorted(sample.sources)
        sample.uses = [name for name in sample.uses if name in set(map(self.includes.owner, sample.read))]
        sample.include = [
            folder or "."
            for folder in sample.include
            if not folder.startswith("$")
            and any(file.startswith(f"{folder}/".lstrip("/")) for file in sample.read)
        ]


def _can_skip_code(source: str, toolchain: toolchains.Toolchain) -> bool:
    """Whether nvcc can instantiate this source's kernels without making code of them."""
    nvcc = toolchain.env.get("CUDACXX") if source.endswith(".cu") else None
    return nvcc is not None and _SYNTAX_ONLY in process.capture([nvcc, "--help"], timeout=60).out


def _commands(work: Path, text: str, toolchain: toolchains.Toolchain) -> dict[tuple[int, str], list[str]]:
    """What the target's build will run, for each group and source."""
    (work / "CMakeLists.txt").write_text(text, errors="surrogateescape")
    defines = {"CMAKE_BUILD_TYPE": "Release", "CMAKE_MAKE_PROGRAM": tools.NINJA, **toolchain.defines}
    defines["CMAKE_EXPORT_COMPILE_COMMANDS"] = "ON"
    argv = [
        tools.CMAKE,
        "-S.",
        "-Bbuild",
        "-GNinja",
        *(f"-D{name}={value}" for name, value in defines.items()),
    ]
    run = process.execute(argv, cwd=work, env=toolchain.env, timeout=FIRST_SECONDS)
    if run.code:
        raise EnvironmentFault(diagnostics.first_error(run.out) or run.ending, "See `gpuvendor doctor`.")
    found = {}
    for entry in json.loads((work / "build/compile_commands.json").read_bytes()):
        output = Path(entry["directory"], entry["output"])
        output.parent.mkdir(parents=True, exist_ok=True)
        number = output.relative_to(work / "build").parts[1].removeprefix("objects").removesuffix(".dir")
        found[int(number), entry["file"]] = shlex.split(entry["command"])
    return found
