"""The bundle file: a zip of one table of contents, and of each distinct file under its SHA-256."""

import json
import sysconfig
import zipfile
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

import gpuvendor.kernels
from gpuvendor.config.manifest import this_platform
from gpuvendor.config.project import Dependency
from gpuvendor.errors import BadInput, EnvironmentFault
from gpuvendor.executors.job import Job
from gpuvendor.sources import archives
from gpuvendor.system import console, files, trees
from gpuvendor.verdict.model import Report
from gpuvendor.verdict.plan import Plan

CONTENTS = "contents.json"
CONTENTS_LIMIT = 512 << 20
COMPRESSION = 3  # higher levels take three times as long on GPU libraries, for a twentieth less
AGAIN = "Copy it again, or pack it again."


class Entry(NamedTuple):
    kind: Literal["file", "program", "link", "folder"]
    content: str = ""  # a file's SHA-256, or a link's target
    # In nanoseconds. `make check` must find its outputs up to date.
    modified: Annotated[int, Meta(ge=0, lt=1 << 62)] = 0


class Machine(Struct, frozen=True):
    """What a build may rely on, besides the GPU."""

    platform: str
    python: str
    suite: str

    @staticmethod
    def here() -> "Machine":
        suite = Path(gpuvendor.kernels.__file__).parent / "suite"
        cases = {name: file for name in trees.walk(suite) if (file := trees.identify(suite / name))}
        return Machine(this_platform(), sysconfig.get_config_var("SOABI"), trees.digest(cases))


class _Header(Struct, frozen=True):
    """What every release can read of any bundle."""

    gpuvendor: str
    code: str = ""


def code_key() -> str:
    """A key of gpuvendor's own code, since two commits may have one version and differ in what they pack."""
    package = Path(gpuvendor.__file__).parent
    names = [name for name in trees.walk(package) if name.endswith(".py") and not name.startswith("kernels/")]
    return files.key([(name, trees.identify(package / name)) for name in sorted(names)])


def _check_packer(path: Path, header: _Header) -> None:
    ours = version("gpuvendor")
    if header.gpuvendor != ours:
        cause = f"{path} was packed by gpuvendor {header.gpuvendor}, and this is {ours}"
        raise BadInput(cause, "Install the same version on both machines, or pack it again.")
    if header.code != code_key():
        cause = f"{path} was packed by another commit of gpuvendor {ours}"
        raise BadInput(cause, "Install the same commit on both machines, or pack it again.")


class Contents(Struct, frozen=True, kw_only=True):
    """Every path is as it was on the machine that packed it."""

    gpuvendor: str
    code: str
    machine: Machine
    report: Report  # final, unless there is a plan
    plan: Plan | None = None
    jobs: tuple[Job, ...] = ()
    folders: dict[str, dict[str, Entry]] = {}
    left_out: dict[str, Dependency] = {}  # by the folder that had each one's files
    cmake: str = ""  # CMake's own folder, which CTest's files name
    untracked: tuple[str, ...] = ()  # the project's files that are left out, since git does not track them
    variables: tuple[str, ...] = ()  # those that a target's `env` names, and whose values are left out


def write(path: Path, contents: Contents, blobs: Mapping[str, Path]) -> None:
    partial = path.with_name(path.name + files.PARTIAL)
    try:
        with zipfile.ZipFile(
            partial, "w", zipfile.ZIP_DEFLATED, compresslevel=COMPRESSION, strict_timestamps=False
        ) as zipped:
            # Not msgspec's JSON, which refuses the names of files that are not UTF-8.
            zipped.writestr(CONTENTS, json.dumps(msgspec.to_builtins(contents)))
            for sha256, source in blobs.items():
                zipped.write(source, sha256)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: Path) -> tuple[Contents, dict[str, Path]]:
    """Unpack a bundle. Return its table of contents, and its files by the SHA-256 that each really has."""
    if not zipfile.is_zipfile(path):
        raise BadInput(f"{path} is not a bundle, or is cut short", AGAIN)
    try:
        folder = archives.unpack(path, str(path))
    except EnvironmentFault as error:
        raise BadInput(f"{path} is damaged: {error}", AGAIN) from None
    try:
        plain = json.loads(files.read(folder / CONTENTS, CONTENTS_LIMIT, f"{path}: {CONTENTS}"))
        _check_packer(path, msgspec.convert(plain, _Header))
        contents = msgspec.convert(plain, Contents)
    except (FileNotFoundError, IsADirectoryError):
        raise BadInput(f"{path} is not a bundle", "Make one with `gpuvendor bundle pack`.") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise BadInput(f"{path} is damaged: {CONTENTS}: {console.one_line(str(error))}", AGAIN) from None
    found = ((trees.identify(member), member) for member in folder.iterdir())
    return contents, {file.sha256: member for file, member in found if file and file.kind != "link"}
