"""Keeping .gitmodules true to the manifests. Each of its copies, staged or not, is updated on its own."""

import os
from collections.abc import Sequence

from gpuvendor.config.project import Dependency, Project
from gpuvendor.system import cache, files, git
from gpuvendor.worktree import moves, survey

FILE = ".gitmodules"

Pair = tuple[Dependency, Dependency]  # a submodule, before and after a move


def _settings(project: Project, listed: dict[str, git.Submodule], pair: Pair) -> dict[str, str]:
    """The keys that must change. An empty value removes its key."""
    old, new = pair
    path = project.from_top(new.manifest.path or "")
    url = new.manifest.source.address
    settings = {}
    if not (entry := listed.get(path)):
        entry = project.submodules.get(path) or git.Submodule(path, url, "", "")
        stated = {"path": path, "url": entry.url, "update": entry.update, "branch": entry.branch}
        settings = {key: value for key, value in stated.items() if value}
    if not survey.same_url(entry.url, url):
        settings["url"] = url
    if entry.branch == old.pin.version and old != new:  # some projects keep their tag there
        settings["branch"] = new.pin.version or ""
    return {f"submodule.{entry.name}.{key}": value for key, value in settings.items()}


def updated(project: Project, pairs: Sequence[Pair], data: bytes) -> bytes:
    """The text of a .gitmodules, with the entries of these submodules brought up to date."""
    copy = cache.temporary() / FILE
    copy.write_bytes(data)
    listed = git.submodules("--file", copy, cwd=project.top)
    for pair in pairs:
        for key, value in _settings(project, listed, pair).items():
            if value:
                git.run("config", "--file", copy, "--", key, value, cwd=project.top)
            else:
                git.attempt("config", "--file", copy, "--unset", key, cwd=project.top)
    return copy.read_bytes()


def write(project: Project, pairs: Sequence[Pair]) -> None:
    """Update the working tree's copy."""
    if not any(_settings(project, project.submodules, pair) for pair in pairs):
        return
    path = files.inside(project.top, FILE)
    for _, new in pairs:
        _follow_address(project, new)
    files.write(path, updated(project, pairs, path.read_bytes() if path.exists() else b""))


def _follow_address(project: Project, dependency: Dependency) -> None:
    """Do what `git submodule sync` does.

    It runs before .gitmodules is written, since a rerun after a crash could not tell that it is needed.
    """
    entry = project.submodules.get(project.from_top(dependency.manifest.path or ""))
    if not entry or survey.same_url(entry.url, dependency.manifest.source.address):
        return
    place = moves.place_of(project, dependency)
    if (place.folder / ".git").exists():
        git.run("config", "--", f"submodule.{entry.name}.url", place.url, cwd=project.top)
        git.run("--git-dir=.git", "config", "--", "remote.origin.url", place.url, cwd=place.folder)


def initialise(project: Project, paths: Sequence[str]) -> None:
    """Run `git submodule init`. It rewrites git's config once per key, so the usual keys are added first."""
    assert project.repository
    listed = project.repository.submodules()
    config = project.repository.common_dir / "config"
    keys = git.quick_names("config", "-z", "--name-only", "-l", cwd=project.top)
    known = {key.rpartition(".")[0] for key in keys}
    sections = []
    for path in paths:
        entry = listed.get(path)
        # Git itself must resolve a relative URL, and refuse one that looks like an option.
        if entry and f"submodule.{entry.name}" not in known and entry.url[:1] not in ("", ".", "-"):
            sections.append(
                f"[submodule {git.quoted(entry.name)}]\n\tactive = true\n\turl = {git.quoted(entry.url)}\n"
            )
    if sections and not config.with_suffix(".lock").exists():
        files.write(config, config.read_bytes().rstrip(b"\n") + os.fsencode("\n" + "".join(sections)))
    git.run("submodule", "--quiet", "init", "--", *paths, cwd=project.top)
