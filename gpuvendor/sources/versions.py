"""Which tags are releases, and in what order. The scheme is learned from the pinned tag."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

_DOTTED = re.compile(r"\d+(?:\.\d+)+")
_NUMBER = re.compile(r"\d+(?:_\d+)*")
_LENGTH_LIMIT = 200


def split(tag: str) -> tuple[str, str]:
    """The text before a tag's number, and the rest."""
    number = _DOTTED.search(tag) or _NUMBER.search(tag)
    return (tag[: number.start()], tag[number.start() :]) if number else (tag, "")


def _parse(text: str) -> Version | None:
    try:
        return Version(re.sub(r"(?<=\d)_(?=\d)", ".", text)) if len(text) < _LENGTH_LIMIT else None
    except InvalidVersion:
        return None


def _is_rebuild(text: str) -> bool:
    """As in NCCL's v2.30.7-1. Where the pin has no such suffix, it means a prerelease."""
    return re.search(r"\d-\d+$", text) is not None


class Scheme(NamedTuple):
    prefix: str = ""
    example: str = ""  # the rest of a tag of this scheme
    pattern: re.Pattern[str] | None = None  # the project's own, which overrules the two above

    def _text(self, tag: str) -> str:
        if self.pattern:
            return (match["version"] or "") if (match := self.pattern.fullmatch(tag)) else ""
        prefix, rest = split(tag)
        return rest if prefix == self.prefix else ""

    def rank(self, tag: str) -> Version | None:
        """The place of any tag of the scheme. An unknown suffix comes before the release of its number."""
        text = self._text(tag) or (split(tag)[1] if self.pattern else "")
        number = re.match(r"\d+(?:[._]\d+)*", text)
        return _parse(text) or (number and _parse(number[0] + ".dev0")) or None

    def release(self, tag: str) -> Version | None:
        """The place of a tag, if it is one that a bump may choose."""
        text, example = self._text(tag), _parse(self.example)
        version = _parse(text)
        if version and version.is_prerelease:
            goes_on = example and example.is_prerelease and example.release == version.release
            return version if goes_on else None
        if not version or self.pattern:
            return version
        dotted = re.match(r"\d+[._]\d", self.example)
        if (dotted and len(version.release) == 1) or (_is_rebuild(text) and not _is_rebuild(self.example)):
            return None
        return version if version.local == (example and example.local) else None


def learn(pinned: str | None, pattern: str | None, tags: Iterable[str] = ()) -> Scheme:
    """The scheme of the pinned tag or, for a pin between tags, the one that most of these tags have."""
    if pinned is None:
        parts = [split(tag) for tag in sorted(tags)]
        parts = [
            (prefix, rest) for prefix, rest in parts if (found := _parse(rest)) and not found.is_prerelease
        ]
        parts = [part for part in parts if _DOTTED.match(part[1])] or parts
        shapes = Counter((prefix, _is_rebuild(rest)) for prefix, rest in parts)
        pinned = "".join(max(parts, key=lambda part: shapes[part[0], _is_rebuild(part[1])], default=()))
    return Scheme(*split(pinned), re.compile(pattern) if pattern else None)
