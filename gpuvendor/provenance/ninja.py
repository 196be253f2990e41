"""How a CMake build used each dependency, from what Ninja recorded."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from gpuvendor.environments.run import PinFiles
from gpuvendor.system import process, tools, trees

_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh")


class Use(Struct, frozen=True):
    # No file of these was read, as when a copy in the toolkit shadows the pinned headers.
    unread: tuple[str, ...] = ()
    # These were copied, run by CMake or given to a custom command, and Ninja cannot follow what came of that.
    untracked: tuple[str, ...] = ()


def trace(build_dir: Path, dependencies: Sequence[PinFiles]) -> Use:
    read = _read_files(build_dir)
    rules = (build_dir / "build.ninja").read_text(errors="replace").splitlines()
    commands = "\n".join(line for line in rules if line.startswith("  COMMAND = ")).replace("\\ ", " ")
    scripts = _scripts(build_dir)
    made = [path for path in read if path.is_relative_to(build_dir.resolve())]
    unread, untracked = [], []
    for each in dependencies:
        root = Path(each.root).resolve()
        is_copied = _has_copy(each, [path for path in made if not path.is_relative_to(root)])
        is_handed_on = is_copied or each.root in commands
        # What its CMake code generated would stay after a later pin has ceased to generate it.
        if is_handed_on or any(path.is_relative_to(root) for path in scripts):
            untracked.append(each.name)
        if not is_handed_on and _leaves_traces(each) and not any(path.is_relative_to(root) for path in read):
            unread.append(each.name)
    return Use(tuple(unread), tuple(untracked))


def _read_files(build_dir: Path) -> set[Path]:
    """The headers and the sources. A large project lists each header thousands of times, hence the sort."""
    ninja = shlex.quote(tools.NINJA)
    headers, sources = f"{ninja} -t deps | sed -n 's/^    //p'", f"{ninja} -t inputs --no-shell-escape all"
    listing = process.shell(f"({headers}; {sources}) | sort -u")
    names = process.capture(listing, cwd=build_dir, env={"LC_ALL": "C"}).out.splitlines()
    return {Path(os.path.realpath(build_dir / name)) for name in names}


def _scripts(build_dir: Path) -> set[Path]:
    """The files that CMake read while it configured."""
    answer = process.capture([tools.NINJA, "-t", "query", "build.ninja"], cwd=build_dir).out
    names = (line.removeprefix("    | ") for line in answer.splitlines() if line.startswith("    | "))
    return {Path(os.path.realpath(build_dir / name)) for name in names}


def _has_copy(dependency: PinFiles, paths: Sequence[Path]) -> bool:
    contents = {(Path(name).name, file.sha256) for name, file in dependency.files.items()}
    names = {name for name, _ in contents}
    namesakes = ((path.name, trees.identify(path)) for path in paths if path.name in names)
    return any(file and (name, file.sha256) in contents for name, file in namesakes)


def _leaves_traces(dependency: PinFiles) -> bool:
    """A shared library or a script may be used only when the checks run."""
    return any(name.endswith(_HEADERS) for name in dependency.files) and not dependency.libraries()
