"""Saving a report in the format that the file's suffix names."""

import errno
import importlib
from pathlib import Path

from gpuvendor.errors import BadInput, EnvironmentFault
from gpuvendor.system import files
from gpuvendor.verdict.model import Report

_WRITERS = {
    ".json": ("document", "dumps"),
    ".md": ("markdown", "render"),
    ".xml": ("junit", "render"),
    ".html": ("html", "render"),
}


def check_suffix(path: Path) -> None:
    """Refuse, before a long run, a file that could not be saved after it."""
    if path.suffix.lower() not in _WRITERS:
        raise BadInput(
            f"{path}: its suffix names no report format", f"End it in one of {', '.join(_WRITERS)}."
        )
    if path.is_dir():
        raise BadInput(f"{path} is a folder", "Name a file for the report.")


def save(report: Report, path: Path) -> None:
    check_suffix(path)
    module, function = _WRITERS[path.suffix.lower()]
    text: str = getattr(importlib.import_module(f"gpuvendor.report.{module}"), function)(report)
    write(text, path)


def write(text: str, path: Path) -> None:
    try:
        if path.exists() and not path.is_file():
            raise BadInput(f"{path} is not a plain file", "Name a file to write.")
        files.write(path, (text.removesuffix("\n") + "\n").encode())
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
            raise EnvironmentFault(f"cannot write {path}: {error.strerror}", "Free some space.") from None
        raise BadInput(f"cannot write {path}: {error.strerror}", "Name a file that you may write.") from None
