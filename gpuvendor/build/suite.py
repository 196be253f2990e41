"""Building the built-in kernels against whichever dependencies hold the headers that they need."""

import json
import re
import shlex
import shutil
import sys
import sysconfig
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path, PurePosixPath

import gpuvendor.kernels
from gpuvendor.build import base, environment, slots
from gpuvendor.build.base import Built, Order
from gpuvendor.checks.side import Side, Watched
from gpuvendor.config.settings import Cell, Target
from gpuvendor.errors import BadInput
from gpuvendor.system import cache, console, files, process, tools, trees
from gpuvendor.verdict.results import Artifacts, Result
from gpuvendor.worktree.materials import Material

SOURCE = Path(gpuvendor.kernels.__file__).parent / "native"
TIMEOUT = 3600

# The files that fill each of CMake's variables. A header stands for the folder that it is included from.
_CUDNN = {
    "GV_CUDNN_FRONTEND_INCLUDE": [r"cudnn_frontend\.h"],
    "GV_CUDNN_INCLUDE": [r"cudnn\.h"],
    "GV_CUDNN_LIBRARY": [r"libcudnn\.so\.\d+"],
    "GV_NVRTC_INCLUDE": [r"nvrtc\.h"],
    "GV_NVRTC_LIBRARY": [r"libnvrtc\.so\.\d+"],
}
_SORT = {
    "cuda": {"GV_CCCL_INCLUDES": [r"cub/version\.cuh", r"thrust/version\.h", "cuda/std/version"]},
    "rocm": {"GV_ROCPRIM_INCLUDES": [r"rocprim/rocprim\.hpp"]},
}
_BUILD_WHEEL = (
    "import json, sys, scikit_build_core.build as b; b.build_wheel(sys.argv[1], json.loads(sys.argv[2]))"
)


def _needs(cell: Cell, target: Target) -> dict[str, list[str]]:
    portable = cell.backend == "rocm" or cell.options.get("GV_PORTABLE", "").upper() in (
        "ON",
        "1",
        "TRUE",
        "YES",
    )
    uses_cudnn = not portable and {"conv", "sdpa"} & set(target.suite)
    return (_CUDNN if uses_cudnn else {}) | (_SORT[cell.backend] if "indexing" in target.suite else {})


def supplies(cell: Cell, target: Target, material: Material) -> dict[str, str]:
    """The variables that a dependency's files can fill in this cell."""
    found, listing = {}, "\n".join(sorted(material.tree.files, key=len))
    for variable, patterns in _needs(cell, target).items():
        matches = [re.search(rf"(?m)^(.*/)?{pattern}$", listing) for pattern in patterns]
        names = [match[0] if "LIBRARY" in variable else match[1] or "" for match in matches if match]
        if len(names) == len(patterns):
            found[variable] = ";".join(dict.fromkeys(str(material.tree.root / name) for name in names))
    return found


def _defines(order: Order) -> tuple[dict[str, str], dict[str, Material]]:
    """CMake's variables, and the dependencies that they lead to."""
    paths: dict[str, str] = {}
    consumed: dict[str, Material] = {}
    for name, material in order.used.items():
        supplied = supplies(order.cell, order.target, material)
        if twice := paths.keys() & supplied.keys():
            raise BadInput(
                f"gpuvendor.yaml: targets.{order.target_name}.uses: "
                f"{name} and another both supply {min(twice)}",
                "Keep one of them.",
            )
        paths |= supplied
        consumed |= {name: material} if supplied else {}
    toolchain = order.toolchain
    settings = {
        **dict.fromkeys([*_CUDNN, "GV_CCCL_INCLUDES", "GV_ROCPRIM_INCLUDES"], ""),
        **toolchain.defines,
        "GV_BACKEND": toolchain.backend,
        "GV_FAMILIES": ";".join(order.target.suite),
        "GV_CXX_FLAGS": shlex.join(order.cell.flags),
        **({"GV_ROCM_ROOT": str(toolchain.root)} if toolchain.backend == "rocm" else {}),
    }
    return settings | order.cell.options | paths, consumed


def _pins(consumed: Mapping[str, Material]) -> str:
    def state(material: Material) -> dict[str, str | None]:
        pin = material.dependency.pin
        named = {} if material.swapped else {"version": pin.version, "commit": pin.commit}
        return {"version": None, "commit": None, **named, "digest": material.tree.digest}

    return json.dumps({name: state(material) for name, material in consumed.items()}, indent=1)


def build(order: Order, jobs: int) -> Built:
    defines, consumed = _defines(order)
    versions = (
        [version(name) for name in ("cmake", "scikit-build-core")],
        sys.version,
        sysconfig.get_platform(),
    )
    setup = files.key(
        order.toolchain.identity,
        order.cell.flags,
        order.cell.options,
        versions,
        environment.inputs(every=False),
    )
    inputs = files.key(setup, trees.scan(SOURCE), defines, _pins(consumed))
    with files.locked(cache.lock_file(f"suite-{inputs}"), "the same build"):
        record = cache.claim("builds", inputs)
        known = cache.load(record, tuple[str, Artifacts])
        if known and (tree := trees.find(known[0])):
            return _built(order, tree, known[1], consumed)._replace(cached=True)
        made = cache.temporary()
        run = _compile(
            order,
            defines,
            consumed,
            slots.Wish(inputs, files.key(defines), files.key(setup, SOURCE)),
            made,
            jobs,
        )
        if run.code:
            return base.failure(order, run)
        with zipfile.ZipFile(next(made.glob("*.whl"))) as wheel:
            wheel.extractall(made / "site")
        tree = trees.adopt(made)
        roots = {name: material.tree.root for name, material in consumed.items()}
        artifacts = base.examine(order, run, [tree.root / name for name in tree.files], roots)
        built = _built(order, tree, artifacts, consumed)
        assert built.side
        if spoiled := built.side.edited():
            return built._replace(doubts=tuple(base.Doubt(*pair) for pair in spoiled))
        if not artifacts.unread:  # else a later run may have the means to read them
            cache.store(record, (tree.name, artifacts))
        return built


def _compile(
    order: Order,
    defines: dict[str, str],
    consumed: Mapping[str, Material],
    wish: slots.Wish,
    out: Path,
    jobs: int,
) -> process.Finished:
    with ExitStack() as stack, console.step(f"Building {order.title}") as step:
        [slot] = slots.take(stack, f"suite-{wish.setup}", [wish], portable=True)
        if not slot.record or not slot.is_intact():
            files.remove(slot.work)
        slot.save(slots.Record(wish, "building"))
        (slot.work / "pins.json").write_text(_pins(consumed))
        # By content, since a new install of the tool may bring other sources with older times.
        trees.mirror(SOURCE, trees.scan(SOURCE), slot.work / "source", trees.scan(slot.work / "source"))
        defines = defines | {
            "GV_PINS_FILE": str(slot.work / "pins.json"),
            "CMAKE_MAKE_PROGRAM": tools.NINJA,
        }
        settings = {f"cmake.define.{name}": value for name, value in defines.items()}
        settings["build-dir"] = str(slot.work / "build").replace("{", "{{").replace("}", "}}")
        env = environment.for_build(order, slot.work, jobs, tracks_headers=True)
        env |= {"CMAKE_GENERATOR": "Ninja", "CMAKE_EXECUTABLE": tools.CMAKE}
        argv = [sys.executable, "-P", "-c", _BUILD_WHEEL, str(out), json.dumps(settings)]
        run = process.execute(argv, cwd=slot.work / "source", env=env, timeout=TIMEOUT, step=step)
        slot.save(slots.Record(wish, "built", outputs=slot.outputs()))
        return run if run.code else run._replace(seconds=base.work_seconds(slot.work / "build"))


def _built(order: Order, tree: trees.Tree, artifacts: Artifacts, consumed: Mapping[str, Material]) -> Built:
    names = [PurePosixPath(name).name for material in consumed.values() for name in material.tree.files]
    has_cudnn = any(name.startswith("libcudnn.so") for name in names)
    jit_only = has_cudnn and not any(name.startswith("libcudnn_engines_precompiled") for name in names)
    side = Side(
        cwd=str(tree.root),
        env={"CUDNN_LIB_CONFIG": "GRAPH_JIT_ONLY"} if jit_only else {},
        paths={"PYTHONPATH": (str(tree.root / "site"),)},
        folder=str(tree.root),
        watched=tuple(Watched(name, str(each.tree.root), each.tree.files) for name, each in consumed.items()),
        cudnn_for=order.toolchain.versions["cuda"].partition(".")[0] if has_cudnn else "",
    )
    return Built(Result("passed"), side, artifacts, wheel=next(tree.root.glob("*.whl")))


def export(built: Built, folder: Path) -> Path:
    assert built.wheel
    folder.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copyfile(built.wheel, folder / built.wheel.name))
