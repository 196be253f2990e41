"""A project's first gpuvendor.yaml: a target for its build, and comments for the rest."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from typing import NamedTuple

import jinja2

from gpuvendor.adopt import manifests
from gpuvendor.adopt.forms import cmake, starlark
from gpuvendor.adopt.project_files import ProjectFiles
from gpuvendor.adopt.samples import Sample, Sampler
from gpuvendor.config.edit import scalar
from gpuvendor.config.project import Dependency
from gpuvendor.config.settings import Backend
from gpuvendor.targets.includes import SOURCES
from gpuvendor.worktree import survey

_PACKAGING = r"pyproject\.toml|setup\.cfg|[^/]*(setup|build)[^/]*(/[^/]+)?\.py"
_MAKEFILES = r"(GNUm|M|m)akefile|[^/]*\.mk"
_SUITE_NEEDS = {"cudnn": "nvidia-cudnn-cu13", "nvrtc": "nvidia-cuda-nvrtc"}
_SMALL = 12  # source files
_VENDORS = {"cuda": r"(?i)(^|[/:])nvidia/|^nvidia-", "rocm": r"(?i)(^|[/:])rocm\w*/|^rocm-"}
# By default pytest may put the source folder first on the path, and the package there has no extension built.
_PYTEST_OPTIONS = '--import-mode=append --junitxml="$GPUVENDOR_RESULT"'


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
        needs_torch = says("setup.py", r"^\s*(import|from) torch\b")
        tests = next(
            (at for name in texts.names if (at := re.match(r"(tests?)/(.*/)?test_.*\.py$", name))), None
        )
        return _Build(
            f"{_PACKAGING}|{cmake.FILES}",
            "{wheel: ." + ", requires: [pytest]" * bool(tests) + ", isolation: false" * needs_torch + "}",
            f"{{run: 'pytest {tests[1]} {_PYTEST_OPTIONS}'}}" if tests else None,
        )
    if is_cmake:
        return _Build(cmake.FILES, "{cmake: .}", None)
    if says("Makefile"):
        goal = next((goal for goal in ("check", "test") if says("Makefile", f"^{goal} *:(?!=)")), None)
        return _Build(_MAKEFILES, "{run: make}", f"{{run: make {goal}}}" if goal else None)
    return None


def _backend(texts: ProjectFiles) -> Backend:
    suffixes = {name.rpartition(".")[2] for name in texts.names}
    return "cuda" if suffixes & {"cu", "cuh"} else "rocm" if "hip" in suffixes else "host"


def _is_foreign(dependency: Dependency, backend: str) -> bool:
    other_vendor = _VENDORS.get({"cuda": "rocm", "rocm": "cuda"}.get(backend, ""), "(?!)")
    return bool(re.search(other_vendor, dependency.manifest.source.address))


def _used(
    texts: ProjectFiles, build: _Build, dependencies: Sequence[Dependency], backend: str
) -> list[Dependency]:
    """Those that the build's files name. One that it never reads would be called safe untested."""
    files = {
        text.file: re.sub(r"(?m)(^|\s)#.*", "", text.content).replace("\\", "/")
        for text in texts.matching(build.files)
    }

    def is_named(path: str) -> bool:
        word = re.compile(rf"(?<![\w.-]){re.escape(path.rpartition('/')[2])}(?![\w.-])")
        return path in files or any(map(word.search, files.values()))

    packages = Counter(each.manifest.source.pypi or each.file for each in dependencies)
    return [
        each
        for each in dependencies
        if not _is_foreign(each, backend)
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


def compile_targets(
    texts: ProjectFiles, dependencies: Sequence[Dependency], patched: Container[str]
) -> list[Sample]:
    """`patched` has the addresses of those that the project's build patches."""
    backend, obstacles = _backend(texts), {}
    for each in dependencies:
        if each.manifest.source.address in patched:
            obstacles[each.name] = "the build patches it, and only the build shows whether that still works"
        elif _is_foreign(each, backend):
            obstacles[each.name] = f"it is for another GPU vendor than the {backend} cell"
    return Sampler(texts, [each for each in dependencies if not each.manifest.is_environment], backend).run(
        obstacles
    )


def _environments(dependencies: Sequence[Dependency], backend: str) -> dict[str, list[str]]:
    """By kind of source, the names of pins that can be installed together."""
    by_kind: dict[str, list[Dependency]] = {}
    for each in dependencies:
        if each.manifest.is_environment and not _is_foreign(each, backend):
            by_kind.setdefault(each.manifest.source.kind, []).append(each)
    return {kind: [each.name for each in _together(pins, backend)] for kind, pins in by_kind.items()}


def _together(pins: list[Dependency], backend: str) -> list[Dependency]:
    """Of several versions of a package, those of one file go together. The most stated pin leads to it."""
    if pins[0].manifest.source.image:
        return [min(pins, key=lambda each: "devel" not in each.pin.label)]
    if len({each.manifest.source.address for each in pins}) == len(pins):
        return pins
    by_file: dict[str, dict[str, Dependency]] = {}
    for each in pins:
        for other in each.manifest.also_pinned_in:
            by_file.setdefault(other.file, {}).setdefault(each.manifest.source.address, each)
    leading = max(pins, key=lambda each: len(each.manifest.also_pinned_in))
    files = [other.file for other in leading.manifest.also_pinned_in]
    best = max(files, key=lambda file: (backend in file, len(by_file[file])), default="")
    return list(by_file[best].values()) if best else [leading]


def _full_build_uses(
    texts: ProjectFiles, named: list[Dependency], samples: list[Sample], has_tests: bool
) -> list[str]:
    """A bump runs the full build only where no compile target stands in for it, or the project is small."""
    if not (covered := {each.name for each in samples if each.is_covered}):
        return [each.name for each in named]
    compiled = {source for each in samples for source in each.sources}
    is_small = sum(name.endswith(SOURCES) for name in texts.names) <= _SMALL and not any(
        set(each.includers) - compiled or not each.isolation for each in samples
    )
    return [
        each.name
        for each in named
        if each.name not in covered or (is_small and has_tests)
        # One that nobody has checked out may be private, and every bump would have to fetch it.
        if each.name in covered
        or not each.manifest.path
        or not survey.is_empty(survey.folder_of(texts.project, each))
    ]


def settings(texts: ProjectFiles, dependencies: Sequence[Dependency], samples: list[Sample]) -> str:
    backend, build = _backend(texts), _detect_build(texts)
    vendored = [each for each in dependencies if not each.manifest.is_environment]
    named = _used(texts, build, vendored, backend) if build else []
    environments = _environments(dependencies, backend) if build else {}
    installed = {name for names in environments.values() for name in names}
    used = _full_build_uses(texts, named, samples, bool(build and build.smoke))
    taken = {"kernels", *(each.name for each in samples)}
    loader = jinja2.PackageLoader("gpuvendor", "adopt")
    templates = jinja2.Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    templates.filters["scalar"] = scalar
    return templates.get_template("gpuvendor.yaml.jinja").render(
        backend=backend,
        samples=samples,
        main=manifests.free_name("main", taken),
        build=build,
        used=used,
        offered=[each.name for each in named if each.name not in used],
        unused=[each.name for each in dependencies if each not in named and each.name not in installed],
        environments={
            manifests.free_name(f"in-{kind}", taken): names for kind, names in environments.items()
        },
        is_bazel=any(re.fullmatch(starlark.FILES, name) for name in texts.names),
        suite=_suite(dependencies),
    )
