"""A project of which only a compile_commands.json is known."""

import glob
from pathlib import Path

from gpuvendor.adopt.builds.base import Recipe, Survey
from gpuvendor.targets.includes import CODE


def find(survey: Survey) -> Recipe | None:
    root = survey.texts.project.root
    paths = (
        path for depth in ("*/", "*/*/", "") for path in sorted(root.glob(f"{depth}compile_commands.json"))
    )
    own = (path for path in paths if path.is_file() and not _is_vendored(survey, path))
    if not (path := next(own, None)):
        return None
    name, folder = path.relative_to(root).as_posix(), path.parent.relative_to(root).as_posix()
    ignored = [] if name in survey.texts.names else [glob.escape(name)]
    if ignored and folder != ".":  # with the generated code and the response files that its commands read
        suffixes = {file.suffix for file in path.parent.rglob("*")} & {*CODE, ".rsp"}
        ignored += [f"{glob.escape(folder)}/**/*{suffix}" for suffix in sorted(suffixes)]
    return Recipe(name="commands", files=".*", build={"commands": name}, include_ignored=tuple(ignored))


def _is_vendored(survey: Survey, path: Path) -> bool:
    project = survey.texts.project
    return any(path.is_relative_to(project.top / folder) for folder in project.submodules)
