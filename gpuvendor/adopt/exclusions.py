"""What `init` leaves alone: what the user excluded, and the pins whose manifests they deleted."""

import fnmatch
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import pathspec

from gpuvendor.adopt import manifests
from gpuvendor.config import document, values
from gpuvendor.config.edit import scalar
from gpuvendor.config.project import MANIFESTS, Project
from gpuvendor.errors import BadInput
from gpuvendor.system import files, git


class Exclusions:
    """Globs, each of which is tried on files, as in a .gitignore, and on the names of dependencies."""

    def __init__(self, globs: Iterable[str] = ()) -> None:
        self.globs = list(dict.fromkeys(globs))
        for glob in self.globs:
            if not re.fullmatch(values.WORD, glob):
                raise BadInput(f"--exclude: {glob!r} is no glob", "Write one such as 'docs/**', or a name.")
        try:
            self._files = pathspec.GitIgnoreSpec.from_lines(glob.removeprefix("./") for glob in self.globs)
        except ValueError as error:
            raise BadInput(f"--exclude: {error}", "Write a glob such as 'docs/**', or a name.") from None

    def has_file(self, file: str) -> bool:
        return self._files.match_file(file)

    def has_name(self, name: str) -> bool:
        return is_named(name, self.globs)


def is_named(name: str, globs: Iterable[str]) -> bool:
    spellings = name.lower(), manifests.free_name(name, ())
    return any(fnmatch.fnmatchcase(spelling, glob.lower()) for spelling in spellings for glob in globs)


def _record(project: Project) -> Path:
    return project.state_dir / f"adopted-{files.key(project.from_top('.'))}"


def _adopted_before(project: Project) -> set[str]:
    return set(_record(project).read_text().split()) if _record(project).exists() else set()


def remember(project: Project, names: Iterable[str]) -> None:
    """Note what was adopted, since git knows nothing of a manifest that is deleted before it is committed."""
    files.write(_record(project), "\n".join(sorted({*_adopted_before(project), *names})).encode())


def deleted(project: Project) -> set[str]:
    """The names that had a manifest, and have none now."""
    names = _adopted_before(project)
    if project.repository and project.repository.head():
        added = git.names(
            "log", "-z", "--format=", "--name-only", "--relative", "--", MANIFESTS, cwd=project.root
        )
        names |= {Path(file).stem for file in added if re.fullmatch(rf"\n?{MANIFESTS}/[^/]+\.ya?ml", file)}
    return names - set(project.dependencies)


def with_globs(text: str, file: str, globs: Sequence[str]) -> str:
    """The project file with this `init.exclude`, and all else as it was typed."""
    body = text.removeprefix("\ufeff")
    root = document.parse(text, file)
    assert isinstance(root.value, dict)
    newline = "\r\n" if "\r\n" in body else "\n"
    setting = f"{{exclude: [{', '.join(map(scalar, globs))}]}}"
    init = root.value.get("init")
    listed = init.value.get("exclude") if init and isinstance(init.value, dict) else None
    if listed and isinstance(listed.value, list) and listed.value:
        last, added = listed.value[-1], [scalar(glob) for glob in globs if glob not in listed.data()]
        if listed.style == "flow":
            end, lead = last.end, ", "
        else:
            end = last.end + len(re.split(r"[\r\n]", body[last.end :])[0])
            lead = newline + body[body.rfind("\n", 0, last.start) + 1 : last.start]
        edited = body[:end] + "".join(lead + glob for glob in added) + body[end:]
    elif init:
        edited = f"{body[: root.keys['init'].end]}: {setting}{body[init.end :]}"
    elif root.style == "flow":
        start, entry = root.start + 1, json.dumps({"exclude": list(globs)})
        edited = f'{body[:start]}"init": {entry}, {body[start:]}'
    else:
        edited = f"{body.rstrip()}{newline}{newline}init: {setting}{newline}"
    try:
        is_right = document.parse(edited, file).data() == root.data() | {"init": {"exclude": list(globs)}}
    except BadInput:
        is_right = False
    if not is_right:
        raise BadInput(f"{file}: `init.exclude` cannot be edited in place", f"Write `init: {setting}` there.")
    return text.removesuffix(body) + edited
