"""A project's first gpuvendor.yaml: a target for its build, and comments for the rest."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import jinja2

from gpuvendor.adopt import manifests
from gpuvendor.adopt.forms import cmake, starlark
from gpuvendor.adopt.project_files import ProjectFiles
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


def _detect_build(texts: ProjectFiles) -> _Build | None:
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


def _backend(texts: ProjectFiles) -> str:
    suffixes = {name.rpartition(".")[2] for name in texts.names}
    return "cuda" if suffixes & {"cu", "cuh"} else "rocm" if "hip" in suffixes else "host"


def _used(texts: ProjectFiles, build: _Build, dependencies: Sequence[Dependency], backend: str) -> list[str]:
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


def frontend(dependencies: Sequence[Dependency]) -> str | None:
    """The name of cuDNN frontend, if the project has it."""
    spelled = {each.name: f"{each.name} {each.manifest.source.address}" for each in dependencies}
    return next((name for name in spelled if re.search("(?i)cudnn[-_]frontend", spelled[name])), None)


def _suite(dependencies: Sequence[Dependency]) -> dict[str, str]:
    """The names that the built-in suite would use, each with its package if that must be added first."""
    if not (name := frontend(dependencies)):
        return {}
    uses, taken = {name: ""}, {each.name.lower() for each in dependencies}
    for usual, package in _SUITE_NEEDS.items():
        same = re.compile(re.sub(r"-cu\d+$", "", package) + r"(-cu\d+)?")
        if present := [each.name for each in dependencies if same.fullmatch(each.manifest.source.pypi or "")]:
            uses[present[0]] = ""
        else:
            uses[manifests.free_name(package if usual in taken else usual, taken)] = package
    return uses


def settings(texts: ProjectFiles, dependencies: Sequence[Dependency]) -> str:
    backend, build = _backend(texts), _detect_build(texts)
    used = _used(texts, build, dependencies, backend) if build else []
    loader = jinja2.PackageLoader("gpuvendor", "adopt")
    templates = jinja2.Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    templates.filters["scalar"] = scalar
    return templates.get_template("gpuvendor.yaml.jinja").render(
        backend=backend,
        build=build,
        used=used,
        unused=[each.name for each in dependencies if each.name not in used],
        is_bazel=any(re.fullmatch(starlark.FILES, name) for name in texts.names),
        suite=_suite(dependencies),
    )
