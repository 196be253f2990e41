"""Regular expressions that a manifest supplies. Their size and their running time are limited."""

import math
import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from gpuvendor.config.values import Invalid
from gpuvendor.errors import BadInput

if TYPE_CHECKING:
    from regex import Match

T = TypeVar("T")
SECONDS_LIMIT = 5.0
_SECONDS_PER_TEXT = 1e-4  # added for each text, so that a fast pattern can search very many
SIZE_LIMIT = 100_000  # with repeats written out, which is how `regex` compiles them


def groups(key: str, text: str) -> list[str]:
    """The names of a pattern's groups, if it is safe to run."""
    if re.search(r"\(\?[a-z]*x[a-z-]*[:)]", text):  # its spaces and comments could hide a repeat
        raise Invalid(key, "uses the verbose flag", "Write it on one line, without (?x).")
    if _expanded_size(text) > SIZE_LIMIT:
        raise Invalid(key, f"repeats past the limit of {SIZE_LIMIT} characters", "Use * or + for a long run.")
    try:
        return list(re.compile(text).groupindex)
    except (re.error, RecursionError, OverflowError) as error:
        raise Invalid(key, f"is not a regular expression: {error}", "Use Python's syntax.") from None


def _expanded_size(text: str) -> int:
    """An upper bound on the size with repeats written out. A group is taken to be the whole pattern."""
    repeats = re.findall(r"(\)?)(?:\+|\{0*(\d{1,9}))", text[:SIZE_LIMIT])
    size = len(text) + sum(int(count or 1) for group, count in repeats if not group)
    return size * math.prod(int(count or 1) + 1 for group, count in repeats if group)


class Pattern:
    """A compiled pattern with one time limit for all of its searches together."""

    def __init__(self, text: str, place: str) -> None:
        import regex

        self.place = place
        self._seconds_left = SECONDS_LIMIT
        try:
            self._compiled = regex.compile(text, regex.MULTILINE)
        except (regex.error, RecursionError) as error:
            raise BadInput(f"{place}: is not a regular expression: {error}", "Simplify it.") from None

    def whole(self, text: str) -> "Match[str] | None":
        return self._timed(lambda: self._compiled.fullmatch(text, timeout=self._seconds_left))

    def every(self, text: str) -> "list[Match[str]]":
        return self._timed(lambda: list(self._compiled.finditer(text, timeout=self._seconds_left)))

    def _timed(self, search: Callable[[], T]) -> T:
        started = time.thread_time()
        try:
            found = search()
            self._seconds_left += _SECONDS_PER_TEXT - (time.thread_time() - started)
        except (TimeoutError, MemoryError):
            self._seconds_left = 0
        if self._seconds_left <= 0:
            raise BadInput(
                f"{self.place}: the pattern ran past the limit of {SECONDS_LIMIT:g} s",
                "Start it with literal text, and avoid repeats of repeats such as (a+)+.",
            )
        return found
