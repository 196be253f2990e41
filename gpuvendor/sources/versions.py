"""Which tags are releases, and in what order. The scheme is learned from the pinned tag."""

import re
from collections import Counter
from collections.abc import Iterable

from packaging.version import InvalidVersion, Version

from gpuvendor.config.patterns import Pattern

_DOTTED = re.compile(r"\d+(?:\.\d+)+")
_NUMBER = re.compile(r"\d+(?:[._]\d+)*")
_DATE = re.compile(r"^(\d{4})-(\d\d)-(\d\d)")
_UNFINISHED = re.compile(r"(?i)alpha|beta|rc|pre|dev|test|nightly|snapshot")
_PARTS = re.compile(r"\d+([._-])\d+(?:\1\d+)*")
_LENGTH_LIMIT = 200
PLACEHOLDER = re.compile(r"\{version(?::([._-]))?\}")


def split(tag: str) -> tuple[str, str]:
    """The text before a tag's number, and the rest."""
    number = (_DOTTED.search(tag) or _NUMBER.search(tag)) if len(tag) < _LENGTH_LIMIT else None
    return (tag[: number.start()], tag[number.start() :]) if number else (tag, "")


def _dotted(text: str) -> str:
    """Write a number such as 1_84_0 or 2024-07-02 with dots."""
    return re.sub(r"(?<=\d)_(?=\d)", ".", _DATE.sub(r"\1.\2.\3", text))


def parse(text: str) -> Version | None:
    try:
        return Version(_dotted(text)) if len(text) < _LENGTH_LIMIT else None
    except InvalidVersion:
        return None


def separator(version: str) -> str:
    return parts[1] if (parts := _PARTS.match(version)) else ""


def respelled(version: str, between: str | None) -> str:
    """Put another separator between a version's numbers, as in 1_84_0 for 1.84.0."""
    parts = _PARTS.match(version)
    return parts[0].replace(parts[1], between) + version[parts.end() :] if parts and between else version


def occurrences(version: str, text: str) -> list[re.Match[str]]:
    """Where a text states this version, with any separator, and not one that only holds its digits."""
    spellings = {respelled(version, between): between for between in "-_."}
    forms = []
    for spelled, between in spellings.items():
        joiners = "." if spelled == version else f".{between}"
        forms.append(rf"(?<!\d)(?<!\d[{joiners}]){re.escape(spelled)}(?![{joiners}]?\d)")
    return list(re.finditer("|".join(forms), text))


def fill(template: str, version: str) -> str:
    return PLACEHOLDER.sub(lambda place: respelled(version, place[1]), template)


def is_finished(tag: str) -> bool:
    """Whether a tag of any spelling may be a release."""
    return bool(split(tag)[1]) and not _UNFINISHED.search(tag) and not re.search(r"\d[ab]\d+$", tag)


def loose_rank(tag: str) -> tuple[tuple[int, ...], tuple[int, ...], str]:
    """An order for tags of any spelling: by the first number that has dots, then by what follows it."""
    text = _dotted(split(tag)[1])
    number = _DOTTED.search(text)
    rest = text[number.end() :] if number else ""
    parts = tuple(map(int, number[0].split("."))) if number else ()
    return parts, tuple(map(int, re.findall(r"\d+", rest))), rest


def flavour(tag: str) -> str:
    """What follows the number and is no part of it, as -devel-ubuntu24.04 does in an image's tag."""
    rest = split(tag)[1]
    found = re.fullmatch(r"\d+(?:\.\d+)*([-_][A-Za-z].*)", rest)
    if not found or parse(rest) or re.match(r"(?i).(alpha|beta|rc|pre|dev)(?![a-z])", found[1]):
        return ""
    return found[1]


def is_rebuild(text: str) -> bool:
    """Whether it ends like NCCL's v2.30.7-1. If the pin has no such suffix, that means a prerelease."""
    return re.search(r"\d-\d+$", _dotted(text)) is not None


class Scheme:
    """Tags like an example. The project's own pattern, if there is one, overrules the example's form."""

    def __init__(self, tag: str, pattern: Pattern | None) -> None:
        self.prefix, self.example = split(tag)
        self._pattern = pattern
        suffix = "" if parse(self.example) else _NUMBER.sub("", _dotted(self.example), count=1)
        self._flavour = "" if _UNFINISHED.search(suffix) else suffix  # as in v1.2-cuda12
        self._example = parse(self.example.removesuffix(self._flavour))

    def _text(self, tag: str) -> str:
        if self._pattern:
            return (match["version"] or "") if (match := self._pattern.whole(tag)) else ""
        prefix, rest = split(tag)
        return rest.removesuffix(self._flavour) if prefix == self.prefix else ""

    def matches(self, tag: str) -> bool:
        return bool(self._text(tag))

    def rank(self, tag: str) -> Version | None:
        """The place of any tag of the scheme. An unknown suffix comes before the release of its number."""
        text = self._text(tag) or (split(tag)[1].removesuffix(self._flavour) if self._pattern else "")
        number = _NUMBER.match(_dotted(text))
        if version := parse(text):
            return version
        return parse(number[0] + ".dev0") if number else None

    def release(self, tag: str) -> Version | None:
        """The place of a tag, if it is one that a bump may choose."""
        text, example = self._text(tag), self._example
        version = parse(text)
        if version and version.is_prerelease:
            goes_on = example and example.is_prerelease and example.release == version.release
            return version if goes_on else None
        if not version or self._pattern:
            return version
        lone_number = len(version.release) == 1 and _DOTTED.match(_dotted(self.example))
        stray_date = _DATE.match(text) and not _DATE.match(self.example)
        if lone_number or stray_date or (is_rebuild(text) and not is_rebuild(self.example)):
            return None
        return version if version.local == (example and example.local) else None

    def newest(self, tags: Iterable[str]) -> str | None:
        ranked = [(rank, tag) for tag in tags if (rank := self.release(tag))]
        return max(ranked)[1] if ranked else None


def _typical(tags: Iterable[str]) -> str:
    """The newest release of the form that most of them have."""
    releases = {tag: rank for tag in tags if (rank := parse(split(tag)[1])) and not rank.is_prerelease}
    dotted = [tag for tag in releases if _DOTTED.search(tag)]
    forms = {tag: (split(tag)[0], is_rebuild(tag), releases[tag].local) for tag in dotted or releases}
    counts = Counter(forms.values())
    return max(forms, key=lambda tag: (counts[forms[tag]], releases[tag], tag), default="")


def learn(pinned: str | None, pattern: str | None, tags: Iterable[str] = (), file: str = "") -> Scheme:
    """The scheme of the pinned tag or, for a pin between tags, the one that most of these tags have."""
    pinned = _typical(tags) if pinned is None else pinned
    return Scheme(pinned, Pattern(pattern, f"{file}: policy.tags".lstrip(": ")) if pattern else None)
