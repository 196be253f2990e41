"""The report as JSON, which is the form that `gpuvendor report` reads back."""

from pathlib import Path

import msgspec

from gpuvendor.errors import BadInput
from gpuvendor.report import migration
from gpuvendor.system import console, files
from gpuvendor.verdict.model import Report

FORMAT = 1
SIZE_LIMIT = 256 << 20
_REMEDY = "Give a file that gpuvendor wrote with --json, and nothing else in it."


class _Header(msgspec.Struct):
    format: int


def dumps(report: Report) -> str:
    cleaned = console.cleaned(msgspec.to_builtins(report))
    return msgspec.json.format(msgspec.json.encode(cleaned), indent=1).decode()


def load(path: Path) -> Report:
    try:
        data = files.read(path, SIZE_LIMIT, str(path)).removeprefix(b"\xef\xbb\xbf")
        if not data.strip():
            raise BadInput(f"{path} is empty", "Look at why the run that should have written it stopped.")
        if (stated := msgspec.json.decode(data, type=_Header).format) != FORMAT:
            raise BadInput(
                f"{path} is a report of format {stated}, and this gpuvendor reads format {FORMAT}",
                "Upgrade gpuvendor to the version that wrote it.",
            )
        return migration.with_codes(msgspec.json.decode(data, type=Report))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}", "Check its name and its permissions.") from None
    except RecursionError:
        raise BadInput(f"{path} is not a report: it is nested too deeply", _REMEDY) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadInput(f"{path} is not a report: {console.one_line(str(error))}", _REMEDY) from None
