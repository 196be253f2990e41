"""A project's first gpuvendor.yaml: a target for the build that is evident, and comments for the rest."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gpuvendor.adopt import manifests
from gpuvendor.adopt.forms import cmake, starlark
from gpuvendor.adopt.texts import Texts
from gpuvendor.config.edit import scalar
from gpuvendor.config.project import Dependency

_PACKAGING = r"pyproject\.toml|setup\.cfg|[^/]*(setup|build)[^/]*(/[^/]+)?\.py"
_MAKEFILES = r"(GNUm|M|m)akefile|[^/]*\.mk"
_SUITE_NEEDS = {"cudnn": "nvidia-cudnn-cu13", "nvrtc": "nvidia-cuda-nvrtc"}
_VENDORS = {"cuda": r"(?i)[/:]nvidia/|^nvidia-", "rocm": r"(?i)[/:]rocm\w*/|^rocm-"}


class _Build(NamedTuple):
    files: str  # those that describe it
    build: str
    smoke: str | None


def _evident_build(texts: Texts) -> _Build | None:
    def says(file: str, pattern: str = "") -> bool:
        text = texts.get(file)
        return bool(text and re.search(f"(?im){pattern}", text.content))

    is_cmake = says("CMakeLists.txt", r"^\s*project\s*\(")
    if is_cmake and says("CMakeLists.txt", r"^\s*(enable_testing\s*\(|include\s*\(\s*CTest\b)"):
        return _Build(cmake.FILES, "{cmake: .}", "{ctest: true}")
    if says("setup.py") or says("pyproject.toml", r"^\[build-system\]"):
        tests = next(
            (at for name in texts.names if (at := re.match(r"(tests?)/(.*/)?test_.*\.py$", name))), None
        )
        return _Build(
            f"{_PACKAGING}|{cmake.FILES}",
            "{wheel: ., requires: [pytest]}" if tests else "{wheel: .}",
            f"{{run: 'pytest {tests[1]} --junitxml=\"$GPUVENDOR_RESULT\"'}}" if tests else None,
        )
    if is_cmake:
        return _Build(cmake.FILES, "{cmake: .}", None)
    if says("Makefile"):
        goal = next((goal for goal in ("check", "test") if says("Makefile", f"^{goal} *:(?!=)")), None)
        return _Build(_MAKEFILES, "{run: make}", f"{{run: make {goal}}}" if goal else None)
    return None


def _backend(texts: Texts) -> str:
    suffixes = {name.rpartition(".")[2] for name in texts.names}
    return "cuda" if suffixes & {"cu", "cuh"} else "rocm" if "hip" in suffixes else "host"


def _used(texts: Texts, build: _Build, dependencies: Sequence[Dependency], backend: str) -> list[str]:
    """Those that the build's files name. One that it never reads would be called safe untested."""
    files = {
        text.file: re.sub(r"(?m)(^|\s)#.*", "", text.content).replace("\\", "/")
        for text in texts.matching(build.files)
    }

    def is_named(path: str) -> bool:
        word = re.compile(rf"(?<![\w.-]){re.escape(path.rpartition('/')[2])}(?![\w.-])")
        return path in files or any(map(word.search, files.values()))

    other_vendor = _VENDORS.get({"cuda": "rocm", "rocm": "cuda"}.get(backend, ""), "(?!)")
    packages = Counter(each.manifest.source.pypi or each.file for each in dependencies)
    return [
        each.name
        for each in dependencies
        if not re.search(other_vendor, each.manifest.source.address)
        and packages[each.manifest.source.pypi or each.file] == 1  # pip cannot install two versions
        and any(
            path and is_named(path)
            for path in (each.manifest.path, *(other.file for other in each.manifest.also_pinned_in))
        )
    ]


def _listed(names: Sequence[str]) -> str:
    return f"[{', '.join(map(scalar, names))}]"


def frontend(dependencies: Sequence[Dependency]) -> str | None:
    """The name of cuDNN frontend, if the project has it."""
    found = (
        each
        for each in dependencies
        if re.search("(?i)cudnn[-_]frontend", f"{each.name} {each.manifest.source.address}")
    )
    return next((each.name for each in found), None)


def _suite(dependencies: Sequence[Dependency]) -> list[str]:
    if not (name := frontend(dependencies)):
        return []
    uses, commands, taken = [name], [], {each.name.lower() for each in dependencies}
    for wish, package in _SUITE_NEEDS.items():
        same = re.compile(re.sub(r"-cu\d+$", "", package) + r"(-cu\d+)?")
        present = [each.name for each in dependencies if same.fullmatch(each.manifest.source.pypi or "")]
        uses.append(
            present[0] if present else manifests.free_name(wish if wish not in taken else package, taken)
        )
        commands += [] if present else [f"  #   gpuvendor add {package} --name {uses[-1]} --no-path"]
    return [
        "",
        "  # The built-in suite judges cuDNN frontend with its own kernels, without building your project.",
        "  # To use it, uncomment the target." + " It needs cuDNN and NVRTC, so first run:" * bool(commands),
        *commands,
        "  # kernels:",
        f"  #   uses: {_listed(uses)}",
        "  #   suite: [conv, sdpa]",
    ]


def _target(texts: Texts, dependencies: Sequence[Dependency], backend: str) -> list[str]:
    names, build = [each.name for each in dependencies], _evident_build(texts)
    smoke = "smoke: {run: ./check}   # its exit code, or JUnit XML written to $GPUVENDOR_RESULT"
    perf = "perf: {run: ./bench}    # writes Google Benchmark, nvbench or pytest-benchmark JSON there"
    if not build:
        is_bazel = any(re.fullmatch(starlark.FILES, name) for name in texts.names)
        command = 'bazel --output_base="$PWD/../bazel" build //...' if is_bazel else "make"
        lines = [
            "main:",
            f"  uses: {_listed(names)}",
            f"  build: {{run: {scalar(command)}}}",
            f"  {smoke}",
            f"  {perf}",
        ]
        return ["  # No build was evident. Until a target uses a dependency, its bumps are inconclusive."] + [
            f"  # {line}" for line in lines
        ]
    used = _used(texts, build, dependencies, backend)
    rest = [name for name in names if name not in used]
    left_out = f"Left out, since this build does not seem to use them: {', '.join(rest)}"
    return [
        "  main:",
        "    # Keep only what this build really compiles: the rest would pass without being tested.",
        f"    uses: {_listed(used)}",
        *(f"    # {line}" for line in textwrap.wrap(left_out, 100, break_on_hyphens=False) if rest),
        f"    build: {build.build}",
        *(
            [f"    smoke: {build.smoke}"]
            if build.smoke
            else [
                "    # No tests were evident. Until you add some, `safe` means only that it builds.",
                f"    # {smoke}",
            ]
        ),
        f"    # {perf}",
    ]


def settings(texts: Texts, dependencies: Sequence[Dependency]) -> str:
    backend = _backend(texts)
    matrix = {
        "cuda": ["matrix:", "  cuda: {backend: cuda}   # for this machine's GPU; or add, say, arch: [sm_90]"],
        "rocm": [
            "matrix:",
            "  rocm: {backend: rocm}   # for this machine's GPU; or add, say, arch: [gfx942]",
        ],
        "host": ["# matrix:", "#   cuda: {backend: cuda, arch: [sm_90]}", "#   host: {backend: host}"],
    }
    lines = [
        "# What gpuvendor builds and checks, at the old and the new pin, before it calls a bump safe.",
        "# The pins are in manifests/.",
        "format: 1",
        "",
        "targets:",
        *_target(texts, dependencies, backend),
        *_suite(dependencies),
        "",
        "# The toolchains that each target is tried with.",
        *matrix[backend],
        "",
        "# How much worse a case may get.",
        "# gate: {slowdown: 3%, memory: 10%}",
    ]
    return "".join(f"{line}\n" for line in lines)
