"""The variables that a build and its checks see, and which of them are inputs of a build."""

import os
import re
import shutil
import string
import sys
from collections import defaultdict
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from gpuvendor.environments.run import spare_tools
from gpuvendor.provenance import downloads
from gpuvendor.sources import wheels
from gpuvendor.system import cache, files
from gpuvendor.targets import user_python, venvs
from gpuvendor.targets.base import BuildRequest
from gpuvendor.verdict.results import Artifacts
from gpuvendor.worktree.materials import Material

_COMPILING = re.compile(
    r"CC|CXX|AR|LD|\w*FLAGS|CPATH|\w*INCLUDE_PATH|(LD_)?LIBRARY_PATH|PKG_CONFIG\w*|COMPILER_PATH|GCC_\w+"
    r"|(CMAKE|NVCC|HIP|ROCM|SKBUILD|TORCH)\w+|CUDA\w+|SOURCE_DATE_EPOCH"
)
# What differs from one shell or CI job to the next, or matters only when a program runs.
_NOT_INPUTS = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|DISPLAY|WINDOWID|STY|TMPDIR|HOSTNAME|PS\d|\w*COLORS?|PYTEST_\w+"
    r"|\w*VISIBLE_DEVICES|CMAKE_BUILD_PARALLEL_LEVEL|\w*(TOKEN|PASSWORD|SECRET)\w*|(?i:\w+_proxy)"
    r"|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID"
    r"|(TERM|TMUX|SSH_|XDG_|DBUS_|VSCODE_|GITHUB_|RUNNER_|ACTIONS_|CI_|SLURM_|GIT_|PIP_|GPUVENDOR_)\w*"
)


def inputs(*, every: bool) -> dict[str, str]:
    """The variables that a build depends on. A project's command may read any; compilers read only some."""
    kept = (name for name in sorted(os.environ) if not _NOT_INPUTS.fullmatch(name))
    return {name: os.environ[name] for name in kept if every or _COMPILING.fullmatch(name)}


def setup_key(request: BuildRequest, *more: object) -> str:
    """A key of the toolchain and the settings, whose changes no build tool notices."""
    how = request.target.build, request.cell.flags, request.cell.options, request.toolchain.identity
    build, variables = request.target.build, (request.target.env, stated(request, {}))
    more += (variables, venvs.identity(request.target, request.place))
    if build and not build.isolation and not request.place.container:
        more += (user_python.identity(),)
    more += (Artifacts.__struct_fields__,)  # or an older record would pass for one that found nothing
    return files.key(how, version("cmake"), sys.version, inputs(every=False), more)


def stated(request: BuildRequest, known: dict[str, str]) -> dict[str, str]:
    """A target's `env`, in which $NAME is what a command would see otherwise."""
    seen = defaultdict(str, {**request.place.inherited(), **known})
    return {name: string.Template(value).safe_substitute(seen) for name, value in request.target.env.items()}


def describing(request: BuildRequest) -> dict[str, str]:
    cell = {
        "CELL": request.cell_name,
        "BACKEND": request.cell.backend,
        "ARCH": " ".join(request.toolchain.arch),
    }
    return {f"GPUVENDOR_{name}": value for name, value in cell.items()}


def for_build(request: BuildRequest, jobs: int) -> dict[str, str]:
    toolchain = request.toolchain
    return {
        **toolchain.env,
        **describing(request),
        **dict.fromkeys(("GPUVENDOR_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL", "MAX_JOBS"), str(jobs)),
        **for_ccache(request),
        "PATH": os.pathsep.join(
            [request.place.search_path("PATH", *toolchain.program_folders), *spare_tools()]
        ),
        "LANGUAGE": "en",  # the log is searched for errors
    }


def pip_requirements(materials: Iterable[Material]) -> list[str]:
    """`NAME==VERSION` for each of these pins that pip can install."""
    found = (wheels.requirement(material.dependency) for material in materials)
    return [requirement for requirement in found if requirement]


def constraints(request: BuildRequest) -> dict[str, str]:
    """The variables that hold pip and uv to the pins. With `>=1.15` alone they would take the newest."""
    installed = (
        material
        for material in request.used.values()
        if downloads.is_downloaded(material) or material.dependency.manifest.is_environment
    )
    lines = [f"{requirement}\n" for requirement in pip_requirements(installed)]
    # In an image, pip finds none of the user's configuration files.
    env = wheels.variables() if request.place.container else {}
    if Path(env.get("PIP_CERT", "")).is_file():  # the image has its own at that path
        env["PIP_CERT"] = str(shutil.copy(env["PIP_CERT"], cache.temporary()))
    if not lines:
        return env
    path = cache.temporary() / "constraints.txt"
    path.write_text("".join(lines))
    names = "PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT", "UV_CONSTRAINT", "UV_BUILD_CONSTRAINT"
    return env | {name: f"{(os.environ | env).get(name, '')} {path.as_uri()}".strip() for name in names}


def for_ccache(request: BuildRequest) -> dict[str, str]:
    """The settings that make a project's ccache safe, in its build and in checks that compile.

    By default it misses edits that only one GPU architecture sees. Depend mode sees them, but needs -MD, and
    no mode sees a new header that shadows an old one. So only the same pins share their hits.
    """
    trees = [material.tree.name for material in request.pins.values()]
    return {
        "CCACHE_DEPEND": "1",
        "CCACHE_BASEDIR": "",  # with one, a hit has another scratch copy's path in __FILE__
        "CCACHE_SLOPPINESS": "",
        "CCACHE_NOINODECACHE": "1",  # so that a hit, too, reads the headers
        "CCACHE_NAMESPACE": files.key(request.toolchain.identity, trees),
    }
