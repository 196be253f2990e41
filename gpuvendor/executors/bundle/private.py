"""What a bundle leaves behind, since CI publishes it: untracked files, and the user's variables."""

import mmap
import os
import re
import string
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec.structs import replace

from gpuvendor.config.settings import Target
from gpuvendor.environments.run import RunEnvironment
from gpuvendor.errors import BadInput
from gpuvendor.executors.bundle.archive import Contents
from gpuvendor.executors.job import Job
from gpuvendor.system import secrets
from gpuvendor.targets.base import BuildRequest, Layout

NAMES_SHOWN = 10


def _found_in(path: Path, values: Iterable[str]) -> set[str]:
    if not path.is_file() or not path.stat().st_size:
        return set()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return {value for value in values if data.find(os.fsencode(value)) >= 0}


def refuse_secrets(paths: Collection[Path], side: RunEnvironment, layout: Layout) -> None:
    """Refuse to pack a build that wrote a secret into its outputs.

    A value that the project's own files or the pins have too, such as the password `postgres`, is no secret.
    """
    known = secrets.known()
    if not known:
        return
    sources = {side.copy / name for name in layout.index}
    leaks = {value: path for path in paths if path not in sources for value in _found_in(path, known)}
    for path in sources.intersection(paths):
        for value in _found_in(path, leaks):
            del leaks[value]
    for value, path in leaks.items():
        raise BadInput(
            f"the build wrote the value of {known[value]} into {path}, so a bundle would publish it",
            f"Pack without {known[value]}, or have the checks read it when they run.",
        )


def unexpanded(request: BuildRequest, side: RunEnvironment) -> tuple[dict[str, str], set[str]]:
    """Turn the side's `env` back into templates that name the user's variables and hold no value of theirs.

    Also return the names of those that are set here. One that leads into the project is filled in.
    """
    stated = request.target.env
    ours = request.toolchain.env | {name: value for name, value in side.env.items() if name not in stated}
    users = request.place.inherited()
    left_out = set()

    def fill(reference: re.Match[str]) -> str:
        name = reference["named"] or reference["braced"] or ""  # `$$` has no name
        if name in ours:
            return ours[name].replace("$", "$$")
        if name in users and Path(users[name]).is_relative_to(side.original):
            return users[name].replace("$", "$$")
        if name in os.environ:
            left_out.add(name)
        return reference[0]

    templates = {name: string.Template.pattern.sub(fill, text) for name, text in stated.items()}
    return side.env | templates, left_out


def expanded(target: Target, side: RunEnvironment) -> RunEnvironment:
    """Fill in the templates of `unexpanded` with this machine's variables."""
    users = defaultdict(str, side.place.inherited())
    filled = {name: string.Template(side.env[name]).safe_substitute(users) for name in target.env}
    return replace(side, env=side.env | filled)


def _unset(contents: Contents) -> list[str]:
    return [name for name in contents.variables if name not in os.environ]


def missing_secret(contents: Contents, job: Job) -> str:
    """Say why the job cannot run, if a secret that it was given where it was packed is not set here."""
    for task in job.tasks:
        for name, text in task.target.env.items():
            for used in set(string.Template(text).get_identifiers()).intersection(_unset(contents)):
                if secrets.is_secret_name(name) or secrets.is_secret_name(used):
                    return (
                        f"the `env` of {task.name} needs ${used}, and a bundle holds no secret. Set it here."
                    )
    return ""


def notes(contents: Contents) -> list[str]:
    """What the report must say of the things that were left out."""
    found = [
        f"${name} was set where the bundle was packed, and not where it ran" for name in _unset(contents)
    ]
    if contents.untracked:
        names = ", ".join(contents.untracked[:NAMES_SHOWN])
        if len(contents.untracked) > NAMES_SHOWN:
            names += f" and {len(contents.untracked) - NAMES_SHOWN} more"
        found.append(f"the checks ran without the files that git does not track: {names}")
    return found
