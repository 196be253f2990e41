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
    modified: Annotated[int, Meta(ge=0, lt=1 << 62)] = (
        0  # nanoseconds; `make check` must find its outputs fresh
    )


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
    gpuvendor: str


class Contents(Struct, frozen=True, kw_only=True):
    """Every path is as it was on the machine that packed it."""

    gpuvendor: str
    machine: Machine
    report: Report  # final, unless there is a plan
    plan: Plan | None = None
    jobs: tuple[Job, ...] = ()
    folders: dict[str, dict[str, Entry]] = {}
    left_out: dict[str, Dependency] = {}  # by the folder that had each one's files
    cmake: str = ""  # CMake's own folder, which CTest's files name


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
    """The contents, and each file by the digest that it is found to have."""
    if not zipfile.is_zipfile(path):
        raise BadInput(f"{path} is not a bundle, or is cut short", AGAIN)
    try:
        folder = archives.unpack(path, str(path))
    except EnvironmentFault as error:
        raise BadInput(f"{path} is damaged: {error}", AGAIN) from None
    try:
        plain = json.loads(files.read(folder / CONTENTS, CONTENTS_LIMIT, f"{path}: {CONTENTS}"))
        if (packer := msgspec.convert(plain, _Header).gpuvendor) != version("gpuvendor"):
            raise BadInput(
                f"{path} was packed by gpuvendor {packer}, and this is {version('gpuvendor')}",
                "Install the same version on both machines.",
            )
        contents = msgspec.convert(plain, Contents)
    except (FileNotFoundError, IsADirectoryError):
        raise BadInput(f"{path} is not a bundle", "Make one with `gpuvendor bundle pack`.") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise BadInput(f"{path} is damaged: {CONTENTS}: {console.one_line(str(error))}", AGAIN) from None
    found = ((trees.identify(member), member) for member in folder.iterdir())
    return contents, {file.sha256: member for file, member in found if file and file.kind != "link"}
