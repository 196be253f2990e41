"""Building the built-in kernels against whichever dependencies hold the headers that they need."""

import json
import os
import re
import shlex
import sys
import sysconfig
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

import gpuvendor.kernels
from gpuvendor.analysis import build_errors
from gpuvendor.checks import unaffected
from gpuvendor.checks.repeats import Repeats
from gpuvendor.checks.sampling import Runner, Selection
from gpuvendor.config.settings import Cell, Target
from gpuvendor.environments.run import PinFiles, RunEnvironment
from gpuvendor.errors import BadInput
from gpuvendor.kernels import needs
from gpuvendor.provenance import history, observing
from gpuvendor.provenance.history import History
from gpuvendor.provenance.labels import Labels, folder_name
from gpuvendor.system import cache, console, files, process, tools, tracing, trees
from gpuvendor.targets import base, environment, slots, suite_inputs
from gpuvendor.targets.base import Build, Builder, BuildRequest, Kind
from gpuvendor.toolchains import Gpu
from gpuvendor.verdict.results import Artifacts, Result
from gpuvendor.worktree.materials import Material

SOURCE = Path(gpuvendor.kernels.__file__).parent / "native"
TIMEOUT = 3600

_BUILD_WHEEL = (
    "import json, sys, scikit_build_core.build as b; b.build_wheel(sys.argv[1], json.loads(sys.argv[2]))"
)


def _is_toolkit(material: Material) -> bool:
    """Its headers are the compiler's own, which a pin of CCCL or NVRTC goes before."""
    return material.dependency.manifest.is_environment and "bin/nvcc" in material.tree.files


def supplies(cell: Cell, target: Target, material: Material) -> dict[str, str]:
    """The variables that a dependency's files can fill in this cell."""
    if _is_toolkit(material):
        return {}
    found, listing = {}, "\n".join(sorted(material.tree.files, key=len))
    for variable, patterns in needs.of(target.suite, cell.backend, cell.options).items():
        matches = [re.search(rf"(?m)^(.*/)?{pattern}$", listing) for pattern in patterns]
        names = [match[0] if "LIBRARY" in variable else match[1] or "" for match in matches if match]
        if len(names) == len(patterns):
            found[variable] = ";".join(dict.fromkeys(str(material.tree.root / name) for name in names))
    return found


def _defines(request: BuildRequest) -> tuple[dict[str, str], dict[str, Material]]:
    """CMake's variables, and the dependencies that they lead to."""
    paths: dict[str, str] = {}
    consumed: dict[str, Material] = {}
    for name, material in request.used.items():
        supplied = supplies(request.cell, request.target, material)
        if twice := paths.keys() & supplied.keys():
            raise BadInput(
                f"gpuvendor.yaml: targets.{request.target_name}.uses: "
                f"{name} and another both supply {min(twice)}",
                "Keep one of them.",
            )
        paths |= supplied
        if supplied or material.dependency.manifest.is_environment:
            consumed[name] = material
    toolchain = request.toolchain
    settings = {
        **dict.fromkeys(needs.VARIABLES, ""),
        **toolchain.defines,
        "GV_BACKEND": toolchain.backend,
        "GV_FAMILIES": ";".join(request.target.suite),
        "GV_CXX_FLAGS": shlex.join(request.cell.flags),
        **toolchain.kernel_defines,
    }
    return settings | request.cell.options | paths, consumed


def _pins(consumed: Mapping[str, Material]) -> str:
    def state(material: Material) -> dict[str, str | None]:
        pin = material.dependency.pin
        named = {} if material.swapped else {"version": pin.version, "commit": pin.commit}
        return {"version": None, "commit": None, **named, "digest": material.tree.digest}

    return json.dumps({name: state(material) for name, material in consumed.items()}, indent=1)


def build(request: BuildRequest, jobs: int) -> Build:
    defines, consumed = _defines(request)
    setup = environment.setup_key(request, version("scikit-build-core"), sysconfig.get_platform())
    inputs = files.key(setup, trees.scan(SOURCE), defines, _pins(consumed))
    with files.locked(cache.lock_file(f"suite-{inputs}"), "the same build"):
        record = cache.claim("builds", inputs)
        if known := cache.load(record, tuple[str, Artifacts, bytes]):
            name, artifacts, seen = known[0], known[1], History.loads(known[2])
            if not seen.is_outdated and (tree := trees.find(name)):
                return _built(request, tree, artifacts, seen, consumed)._replace(cached=True)
        made = cache.temporary()
        key = slots.BuildKey(inputs, files.key(defines), files.key(setup, SOURCE))
        run, seen = _compile(request, defines, consumed, key, made, jobs)
        if run.code:
            return Build(request, base.failure(request, run), _environment(request, made, consumed))
        wheel = next(made.glob("*.whl"))
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(made / "site")
        tree = trees.adopt(made)
        unpacked = [tree.root / name for name in tree.files]
        seen = history.with_unpacking(seen, wheel, unpacked)
        pins = build_errors.Files.of(_environment(request, tree.root, consumed), names=())
        artifacts = replace(
            base.examine(request, run, unpacked), warnings=build_errors.warnings(run.out, pins)
        )
        built = _built(request, tree, artifacts, seen, consumed)
        # A later run may have the means to read the kernels.
        if not artifacts.unread and not observing.has_edited_pin(built.environment):
            cache.store(record, (tree.name, artifacts, seen.dumps()))
        return built


def _compile(
    request: BuildRequest,
    defines: dict[str, str],
    consumed: Mapping[str, Material],
    key: slots.BuildKey,
    out: Path,
    jobs: int,
) -> tuple[process.Finished, History]:
    with ExitStack() as stack, console.step(f"Building {request.title}") as step:
        [slot] = slots.take(
            stack, f"suite-{files.key(key.setup, request.target.suite)}", [key], portable=True
        )
        if not slot.record or slot.record.state != "built" or not slot.is_intact():
            files.remove(slot.work)
        before = History.loads(slot.record.history if slot.record and slot.work.exists() else b"")
        roots = tuple(bytes(material.tree.root) for material in consumed.values())
        earlier_roots = slot.record.roots if slot.record else ()
        dropped = tuple(folder_name(os.fsdecode(root)) for root in earlier_roots if root not in roots)
        slot.save(slots.Record(key, "building"))
        (slot.work / "pins.json").write_text(_pins(consumed))
        # By content, since a new install of the tool may bring other sources with older times.
        trees.mirror(SOURCE, trees.scan(SOURCE), slot.work / "source", trees.scan(slot.work / "source"))
        defines = defines | {"GV_PINS_FILE": str(slot.work / "pins.json"), "CMAKE_MAKE_PROGRAM": tools.NINJA}
        settings = {f"cmake.define.{name}": value for name, value in defines.items()}
        settings["build-dir"] = str(slot.work / "build").replace("{", "{{").replace("}", "}}")
        env = environment.for_build(request, jobs)
        env |= {"CMAKE_GENERATOR": "Ninja", "CMAKE_EXECUTABLE": tools.CMAKE}
        argv = [sys.executable, "-P", "-c", _BUILD_WHEEL, str(out), json.dumps(settings)]
        labels = Labels(_environment(request, slot.work, consumed))
        traces = tracing.folder(labels.by_last_name)
        run = request.place.execute(
            argv, traces, cwd=slot.work / "source", env=env, timeout=TIMEOUT, step=step
        )
        now = observing.build(tracing.load(tracing.files_in(traces)), labels, request.target_name)
        seen = history.Rebuild(before, now, labels.folder, dropped).merged(is_finished=True)
        # Every path into a pin is on a command line, so Ninja redoes all that the next pins change.
        slot.save(
            slots.Record(
                key, "built", outputs=slot.outputs(), history=seen.dumps(), roots=roots, is_tracked=True
            )
        )
        if run.code:
            return run, seen
        inputs = suite_inputs.digests(slot.work, request.target.suite, key.setup)
        (out / unaffected.INPUTS).write_text(json.dumps(inputs))
        return run._replace(seconds=base.work_seconds(slot.work / "build")), seen


def _environment(request: BuildRequest, folder: Path, consumed: Mapping[str, Material]) -> RunEnvironment:
    names = [PurePosixPath(name).name for material in consumed.values() for name in material.tree.files]
    has_cudnn = any(name.startswith("libcudnn.so") for name in names)
    jit_only = has_cudnn and not any(name.startswith("libcudnn_engines_precompiled") for name in names)
    return RunEnvironment(
        cwd=str(folder),
        env={"CUDNN_LIB_CONFIG": "GRAPH_JIT_ONLY"} if jit_only else {},
        paths={"PYTHONPATH": (str(folder / "site"),)},
        folder=str(folder),
        pins=tuple(PinFiles(name, str(pin.tree.root), pin.tree.files) for name, pin in consumed.items()),
        # What conda's compilers build needs conda's C++ library.
        runtime=tuple(f"{prefix}/lib" for prefix in request.place.folders),
        place=request.place,
        cudnn_for=request.toolchain.major_release if has_cudnn else "",
        words=request.toolchain.words,
    )


def _built(
    request: BuildRequest,
    tree: trees.Tree,
    artifacts: Artifacts,
    seen: History,
    consumed: Mapping[str, Material],
) -> Build:
    side = _environment(request, tree.root, consumed)
    return Build(request, Result("passed"), side, artifacts, seen, wheel=next(tree.root.glob("*.whl")))


class Suite(Kind):
    machine, makes_wheel = ("suite",), True

    def stage(self, stack: ExitStack, requests: Sequence[BuildRequest]) -> list[Builder]:
        return [partial(build, request) for request in requests]

    def runner(
        self,
        sides: Sequence[RunEnvironment],
        selection: Selection,
        step: console.Step,
        gpus: Sequence[Gpu],
        repeats: Sequence[Repeats],
    ) -> Runner:
        from gpuvendor.checks import suite  # which imports NumPy

        return suite.Suite(self.target, sides, selection, step, gpus[0].memory)

    def can_use(self, cell: Cell, material: Material) -> bool:
        return material.dependency.manifest.is_environment or bool(supplies(cell, self.target, material))

    def is_spent(self, name: str) -> bool:
        return name.endswith(".whl")
