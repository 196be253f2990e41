"""What only pip's log tells: where wheels are, and which are for other Pythons."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from msgspec import Struct
from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

_LINK = re.compile(
    r"(?:Found link|Skipping link: (?:none of the wheel's tags .*?|\S+ Requires-Python (?P<needs>\S+)):)"
    r" (?P<scheme>\w+)://\S*?(?P<file>[^/\s]+\.whl)"
)


class Release(Struct, frozen=True):
    python: str = ""  # such as 3.13 or >=3.12, if no wheel is for the Python that runs the tool
    is_remote: bool = False  # pip knows no date of a file on this machine

    @property
    def options(self) -> tuple[str, ...]:
        """The pip options that download this wheel."""
        if not self.python:
            return ()
        if self.python[0].isdigit():
            return "--ignore-requires-python", f"--python-version={self.python}"
        return ("--ignore-requires-python",)


def _wheels(log: str) -> Iterator[tuple[str, Release]]:
    platforms = {"any", *tags.platform_tags()}
    for link in _LINK.finditer(log):
        with suppress(InvalidWheelFilename):
            _, version, _, fits = parse_wheel_filename(unquote(link["file"]))
            minors = (
                int(found[1])
                for tag in fits
                if tag.platform in platforms and re.fullmatch(r"cp\d+|abi3|none", tag.abi)
                if (found := re.fullmatch(r"[cp][py]3(\d+)", tag.interpreter))
            )
            if link[0].startswith("Found") or link["needs"]:
                yield str(version), Release(link["needs"] or "", link["scheme"] != "file")
            elif minor := min(minors, default=None):
                yield str(version), Release(f"3.{minor}", link["scheme"] != "file")


def releases(log: Path) -> dict[str, Release]:
    """The releases in a log that are not yanked and have a wheel for this platform, by version."""
    found = _wheels(log.read_text(errors="replace") if log.exists() else "")
    # The last of a version stands: this Python's, or else the oldest Python's.
    return dict(sorted(found, key=lambda pair: _rank(pair[1]), reverse=True))


def _rank(release: Release) -> tuple[bool, int, str, bool]:
    return bool(release.python), len(release.python), release.python, not release.is_remote
