"""Rule 6: what differs between two runs of one pin is no difference, and nor is the pin's own version.

A line is split into its shape, which is its plain words, and its values: the words that hold a digit, or
that only some of a side's runs print.
"""

import functools
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from gpuvendor.verdict.results import TargetResult

SAME_SIZE = 2.0  # two measured values are of about the same size if they are within this factor
LINE_LIMIT = 2000  # characters of a line that are compared
ANY_VALUE = "#"

WORD = re.compile(r"(?:(?<!\w)-)?(?:\d+(?:\.\d+)+(?:e[-+]?\d+)?|\d+e[-+]\d+|\w+(?:\.\d+)*)")
_LINE_NUMBER = re.compile(r"([\w.+-]+)(?::\d+(?::\d+)?|\(\d+\)|\", line \d+)")
_SHORTEST_HASH = 7
_SHORTEST_ENCODING = 4  # digits of a version as one number, such as cuDNN's 91301

Words = tuple[str, ...]


class Expected(NamedTuple):
    """What is bound to differ between the two trials."""

    versions: tuple[tuple[str, str], ...] = ()  # the old and new name, and commit, of each moved pin
    edited: frozenset[str] = frozenset()  # the last names of the files whose line numbers may have moved

    def is_version(self, old_word: str, new_word: str) -> bool:
        return any(_spells(old_word, old) and _spells(new_word, new) for old, new in self.versions)


class Difference(NamedTuple):
    how: Literal["new line", "lost line", "other value"]
    line: str


class _Line(NamedTuple):
    text: str
    values: Words


def expected(sides: Sequence[TargetResult]) -> Expected:
    versions, paths = [], list(sides[-1].edited)
    for name, new in sides[-1].pins.items():
        if new.moved and (old := sides[0].pins.get(name)):
            versions += [(old.label, new.label), (old.commit, new.commit)]
            paths += new.changed
    return Expected(tuple(versions), frozenset(path.rpartition("/")[2] for path in paths))


def _spells(word: str, version: str) -> bool:
    """Whether a word is a version: as it stands, cut short, as one number, or the start of its commit."""
    word = word.lstrip("-")
    if word == version or (len(word) >= _SHORTEST_HASH and version.startswith(word)):
        return True
    parts = [str(int(part)) for part in re.findall(r"\d{1,20}", version)]
    for count in range(2, len(parts) + 1):
        if word.lstrip("v") == ".".join(parts[:count]):
            return True
        if len(word) >= _SHORTEST_ENCODING and re.fullmatch("0*".join(parts[:count]) + "0*", word):
            return True
    return False


@functools.lru_cache(maxsize=256)
def _split(text: str, edited: frozenset[str]) -> list[tuple[str, Words]]:
    """Each line that has words, and those words."""

    def without_number(place: re.Match[str]) -> str:
        return place[1] if place[1] in edited else place[0]

    lines = []
    for line in text.splitlines():
        if words := WORD.findall(_LINE_NUMBER.sub(without_number, line[:LINE_LIMIT])):
            lines.append((line.strip(), tuple(words)))
    return lines


def _varying(runs: Sequence[Sequence[tuple[str, Words]]]) -> set[str]:
    vocabularies = [{word for _, words in run for word in words} for run in runs]
    return set.union(*vocabularies) - set.intersection(*vocabularies)


def has_digit(word: str) -> bool:
    return any(map(str.isdigit, word))


def _by_shape(run: Iterable[tuple[str, Words]], varying: Collection[str]) -> dict[Words, list[_Line]]:
    lines: dict[Words, list[_Line]] = {}
    for text, words in run:
        shape = tuple(ANY_VALUE if word in varying or has_digit(word) else word for word in words)
        values = tuple(word for word, part in zip(words, shape, strict=True) if part == ANY_VALUE)
        lines.setdefault(shape, []).append(_Line(text, values))
    return lines


def _sizes(values: Iterable[str]) -> list[float]:
    """The magnitudes of the values; none unless all are numbers."""
    try:
        return [abs(float(value)) for value in values]
    except ValueError:
        return []


def _is_same_value(old: set[str], new: set[str], expect: Expected) -> bool:
    """Compare one value of one line, as all the runs of each side printed it."""
    if old & new:
        return True
    old_sizes, new_sizes = _sizes(old), _sizes(new)
    if len(old) > 1 or len(new) > 1:
        has_grown = bool(old_sizes and new_sizes) and min(new_sizes) > SAME_SIZE * max(old_sizes)
        return not has_grown
    [before], [after] = old, new
    if expect.is_version(before, after):
        return True
    # A whole number may be an error code or an argument, where one more is another thing altogether.
    is_measured = not (before.lstrip("-").isdigit() and after.lstrip("-").isdigit())
    sizes = old_sizes + new_sizes
    return is_measured and len(sizes) == 2 and max(sizes) <= SAME_SIZE * min(sizes)


def _other_value(old: list[list[_Line]], new: list[list[_Line]], expect: Expected) -> _Line | None:
    """The first line of one shape that has another value at the new pin. Each list is one run's."""
    if len({len(lines) for lines in (*old, *new)}) > 1:
        return None  # the lines cannot be paired
    for at, line in enumerate(new[0]):
        for slot in range(len(line.values)):
            before = {lines[at].values[slot] for lines in old}
            after = {lines[at].values[slot] for lines in new}
            if not _is_same_value(before, after, expect):
                return line
    return None


def difference(
    old: Sequence[str],
    new: Sequence[str],
    expect: Expected,
    *,
    values: bool = True,
    lost_lines: bool = True,
) -> Difference | None:
    """What sets the texts of the new pin's runs apart from those of the old, if anything does."""
    if set(new) <= set(old):
        return None
    old_runs = [_split(text, expect.edited) for text in old]
    new_runs = [_split(text, expect.edited) for text in new]
    varying = _varying(old_runs) | _varying(new_runs)
    old_shapes = [_by_shape(run, varying) for run in old_runs]
    new_shapes = [_by_shape(run, varying) for run in new_runs]
    for shape in new_shapes[0] | old_shapes[0]:
        before = [run.get(shape, []) for run in old_shapes]
        after = [run.get(shape, []) for run in new_shapes]
        if min(map(len, after)) > max(map(len, before)):
            return Difference("new line", after[0][-1].text)
        if lost_lines and min(map(len, before)) > max(map(len, after)):
            return Difference("lost line", before[0][-1].text)
        if values and (line := _other_value(before, after, expect)):
            return Difference("other value", line.text)
    return None


def ever_new(old: Iterable[str], new: Iterable[str], expect: Expected) -> str:
    """A line that some run of the new pin printed, and no run of the old, whatever its values."""
    known = {shape for text in old for shape in _by_shape(_split(text, expect.edited), ())}
    for text in new:
        for shape, lines in _by_shape(_split(text, expect.edited), ()).items():
            if shape not in known:
                return lines[0].text
    return ""
