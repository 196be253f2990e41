"""Which of upstream's files are vendored."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from gpuvendor.config.patterns import Pattern
from gpuvendor.config.project import Dependency
from gpuvendor.errors import BadInput
from gpuvendor.system import trees

_LICENCE = re.compile(
    r"(?i)(^|/)(licen[cs]es/[^/]+|([\w.-]*[_.-])?(licen[cs]e|copying|notice|eula)s?([_.-][^/]*)?)$"
)
_CODE = re.compile(r"(?i)\.(c|cc|cpp|cu|cuh|h|hpp|py|sh|cmake|ya?ml)$")


def is_licence(name: str) -> bool:
    return bool(_LICENCE.search(name)) and not _CODE.search(name)


def _compile(glob: str, place: str) -> Pattern:
    import pathspec

    try:
        spec = pathspec.GitIgnoreSpec.from_lines(["/" + glob.removeprefix("./").lstrip("/")])
    except (ValueError, re.error):
        raise BadInput(
            f"{place}: is not a pattern", "Write it as in .gitignore, such as include/**."
        ) from None
    compiled = getattr(spec.patterns[0], "regex", None)
    return Pattern(compiled.pattern if compiled else "(?!)", place)


def chosen(dependency: Dependency, names: Iterable[str], label: str) -> list[str]:
    """The names that `include` takes, with the licence files. Each pattern must take something."""
    names = list(names)
    if not dependency.manifest.include:
        return names
    taken = {name for name in names if is_licence(name)}
    for glob in dependency.manifest.include:
        pattern = _compile(glob, f"{dependency.file}: include: {glob}")
        if not (found := {name for name in names if pattern.every(name)}):
            raise BadInput(
                f"{dependency.file}: include: {dependency.name} {label} has no file that matches {glob}",
                "Choose a version that ships those files, or change `include`.",
            )
        taken |= found
    return sorted(taken)


def adopt(dependency: Dependency, folder: Path, label: str) -> trees.Tree:
    """Move the vendored part of a temporary folder into the cache."""
    names = set(trees.walk(folder))
    kept = set(chosen(dependency, names, label))
    for name in names - kept:
        trees.drop(folder, name)
    refuse_lfs(folder, kept, f"{dependency.name} {label}")
    if dependency.manifest.vendor in ("copy", "cache"):
        for name in sorted(kept):
            if is_stray_link(folder, name):
                cause = f"{dependency.name} {label} holds the link {name}, which leads outside it"
                raise BadInput(cause, "Leave it out with `include`.")
    return trees.adopt(folder)


def refuse_lfs(folder: Path, names: Iterable[str], what: str) -> None:
    for name in sorted(names):
        path = folder / name
        if 120 < path.lstat().st_size < 200 and not path.is_symlink():
            pointer = rb"version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:"
            if re.match(pointer, path.read_bytes()):
                raise BadInput(
                    f"{what} keeps {name} in Git LFS, which gpuvendor does not fetch",
                    "Use `vendor: copy` or `cache` with an `include` that leaves it out, "
                    "or a release archive.",
                )


def is_stray_link(folder: Path, name: str) -> bool:
    """Whether this is a link out of the folder, which would bring in files that the pin does not cover."""
    if not (path := folder / name).is_symlink():
        return False
    # One that goes out and back in by the folder's present name would stray once it is copied.
    written = os.path.normpath(Path(name).parent / path.readlink())
    return written.split("/")[0] in ("", "..") or not Path(os.path.realpath(path)).is_relative_to(folder)
