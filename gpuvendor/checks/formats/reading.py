"""What the formats share: limits, JSON, checked times and distinct names."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from gpuvendor.errors import Unreadable
from gpuvendor.system import console
from gpuvendor.verdict.results import Result

T = TypeVar("T")
Timing = list[float] | Result

SIZE_LIMIT = 128 << 20
DEPTH_LIMIT = 64
TOO_DEEP = f"the result file is nested past the limit of {DEPTH_LIMIT} levels"


def content(path: Path) -> bytes:
    try:
        if not path.is_file():  # reading a pipe would wait for ever
            raise Unreadable("no result file was written; write it to the path in $GPUVENDOR_RESULT")
        if path.stat().st_size > SIZE_LIMIT:
            raise Unreadable(f"the result file is larger than the limit of {SIZE_LIMIT >> 20} MiB")
        data = path.read_bytes()
    except OSError as error:
        raise Unreadable(f"the result file cannot be read: {error.strerror}") from None
    if not data.strip():
        raise Unreadable("the result file is empty")
    return data


def parse_json(data: bytes) -> Any:
    """NaN is let through here, as Google Benchmark writes it in counters and statistics."""
    try:
        document = json.loads(data)
    except RecursionError:
        raise Unreadable(TOO_DEEP) from None
    except ValueError as error:
        raise Unreadable(f"the result file is not valid JSON: {error}") from None
    level = [document]
    for _ in range(DEPTH_LIMIT):
        members = (item.values() if isinstance(item, dict) else item for item in level if _nests(item))
        level = [item for items in members for item in items if _nests(item)]
    if level:
        raise Unreadable(TOO_DEEP)
    return document


def _nests(item: object) -> bool:
    return type(item) in (dict, list)


def convert(document: object, model: type[T], what: str) -> T:
    try:
        return msgspec.convert(document, model, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Unreadable(f"the result file is not valid {what} JSON: {error}") from None


def timing(case: str, seconds: list[float]) -> Timing:
    for value in seconds:
        if not math.isfinite(value) or value < 0:
            raise Unreadable(f"the result file gives {console.one_line(case, 200)} a time of {value}")
    if not seconds:
        return Result("skipped", "no time was recorded")
    if min(seconds) == 0:
        return Result("skipped", "its time is zero, which cannot be compared")
    return seconds


def distinct(cases: Iterable[tuple[str, T]]) -> dict[str, T]:
    """Cases by name. A repeated name gets ` #2`, ` #3` and so on, so that none hides another."""
    found: dict[str, T] = {}
    repeats: dict[str, int] = {}
    for given, value in cases:
        name = base = given.encode(errors="replace").decode() or "(unnamed)"
        while name in found:
            repeats[base] = repeats.get(base, 1) + 1
            name = f"{base} #{repeats[base]}"
        found[name] = value
    return found
