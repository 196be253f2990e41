"""A project's first gpuvendor.yaml: a target for its own build and tests, and comments for the rest."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jinja2

from gpuvendor import toolchains
from gpuvendor.adopt import builds, manifests
from gpuvendor.adopt.builds.base import Recipe
from gpuvendor.adopt.forms import environment, starlark
from gpuvendor.adopt.project_files import ProjectFiles
from gpuvendor.config.edit import scalar
from gpuvendor.config.project import Dependency

_SUITE_NEEDS = {"cudnn": "nvidia-cudnn-cu13", "nvrtc": "nvidia-cuda-nvrtc"}


class _Target(NamedTuple):
    name: str
    recipe: Recipe
    uses: list[str]
    left_out: list[str]


def _gpu_backend(texts: ProjectFiles) -> str | None:
    suffixes = {name.rpartition(".")[2] for name in texts.names}
    fitting = (
        name for name, backend in toolchains.BACKENDS.items() if suffixes & set(backend.source_suffixes)
    )
    return next(fitting, None)


def _is_foreign(dependency: Dependency, backend: str | None) -> bool:
    """Whether it comes from another GPU vendor than the project's."""
    others = (other for name, other in toolchains.BACKENDS.items() if backend and name != backend)
    return any(re.search(other.vendor_pattern, dependency.manifest.source.address) for other in others)


def _used(
    texts: ProjectFiles, recipe: Recipe, vendored: Sequence[Dependency], backend: str | None
) -> list[str]:
    """All that the build can read: what lies in the project's tree, and what its own files download."""
    code = {text.file: re.sub(r"(?m)(^|\s)#.*", "", text.content) for text in texts.matching(recipe.files)}
    packages = Counter(dependency.manifest.source for dependency in vendored)

    def is_named(path: str) -> bool:
        word = re.compile(rf"(?<![\w.-]){re.escape(path.rpartition('/')[2])}(?![\w.-])")
        return path in code or any(map(word.search, code.values()))

    def is_downloaded(dependency: Dependency) -> bool:
        source = dependency.manifest.source
        return (
            not _is_foreign(dependency, backend)
            and not (source.traits.is_python_package and packages[source] > 1)  # pip takes one version
            and any(is_named(other.file) for other in dependency.manifest.also_pinned_in)
        )

    return [
        dependency.name for dependency in vendored if dependency.manifest.path or is_downloaded(dependency)
    ]


def frontend(dependencies: Sequence[Dependency]) -> str | None:
    """The name of cuDNN frontend, if the project has it."""
    spelled = {
        dependency.name: f"{dependency.name} {dependency.manifest.source.address}"
        for dependency in dependencies
    }
    return next((name for name in spelled if re.search("(?i)cudnn[-_]frontend", spelled[name])), None)


def _suite(dependencies: Sequence[Dependency]) -> dict[str, str]:
    """The names that the built-in suite would use, each with its package if that must be added first."""
    if not (name := frontend(dependencies)):
        return {}
    uses, taken = {name: ""}, {dependency.name.lower() for dependency in dependencies}
    for usual, package in _SUITE_NEEDS.items():
        same = re.compile(re.sub(r"-cu\d+$", "", package) + r"(-cu\d+)?")
        if present := [
            dependency.name
            for dependency in dependencies
            if same.fullmatch(dependency.manifest.source.address)
        ]:
            uses[present[0]] = ""
        else:
            uses[manifests.free_name(package if usual in taken else usual, taken)] = package
    return uses


def _environments(dependencies: Sequence[Dependency], backend: str | None) -> dict[str, list[str]]:
    """By kind of source, the names of pins that can be installed together."""
    by_kind: dict[str, list[Dependency]] = {}
    for dependency in dependencies:
        if dependency.manifest.is_environment and not _is_foreign(dependency, backend):
            by_kind.setdefault(dependency.manifest.source.kind, []).append(dependency)
    return {
        kind: [dependency.name for dependency in _together(pins, backend)] for kind, pins in by_kind.items()
    }


def _together(pins: list[Dependency], backend: str | None) -> list[Dependency]:
    """Of several versions of a package, those of one file go together. The most stated pin leads to it."""
    if not pins[0].manifest.source.traits.has_files:  # a build runs in one image
        return [min(pins, key=lambda pin: "devel" not in pin.pin.label)]
    if len({pin.manifest.source.address for pin in pins}) == len(pins):
        return pins
    by_file: dict[str, dict[str, Dependency]] = {}
    for pin in pins:
        for other in pin.manifest.also_pinned_in:
            by_file.setdefault(other.file, {}).setdefault(pin.manifest.source.address, pin)
    leading = max(pins, key=lambda pin: len(pin.manifest.also_pinned_in))
    files = [other.file for other in leading.manifest.also_pinned_in]
    best = max(files, key=lambda file: (bool(backend and backend in file), len(by_file[file])), default="")
    return list(by_file[best].values()) if best else [leading]


def _inline(value: object) -> str:
    """A value as YAML on one line."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{scalar(key)}: {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, bool):
        return str(value).lower()
    return "." if value == "." else scalar(str(value))


def settings(texts: ProjectFiles, dependencies: Sequence[Dependency], excluded: Sequence[str]) -> str:
    backend = _gpu_backend(texts)
    recipes = builds.recipes(texts, backend or "")
    vendored = [dependency for dependency in dependencies if not dependency.manifest.is_environment]
    held = environment.held(texts, dependencies) if recipes and recipes[0].environment else []
    unheld = [dependency for dependency in dependencies if dependency.name not in held]
    environments = _environments(unheld, backend) if recipes else {}
    installed = {*held, *(name for names in environments.values() for name in names)}
    others = [dependency.name for dependency in dependencies if dependency.name not in installed]
    targets: list[_Target] = []
    for recipe in recipes:
        uses = _used(texts, recipe, vendored, backend) + (held if recipe.environment else [])
        left_out = [name for name in others if name not in uses]
        targets.append(_Target(recipe.name if targets else "main", recipe, uses, left_out))
    loader = jinja2.PackageLoader("gpuvendor", "adopt")
    templates = jinja2.Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    templates.filters["inline"] = _inline
    return templates.get_template("gpuvendor.yaml.jinja").render(
        backend=backend,
        targets=targets,
        others=others,
        environments=environments,
        is_bazel=any(re.fullmatch(starlark.FILES, name) for name in texts.names),
        suite=_suite(dependencies),
        include_ignored=[glob for recipe in recipes for glob in recipe.include_ignored],
        excluded=list(excluded),
    )
