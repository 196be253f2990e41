"""Regular expressions that a manifest supplies. None may hold a run up, however it was written."""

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
_SECONDS_A_TEXT = 1e-4  # on top, for the honest cost of very many texts
SIZE_LIMIT = 100_000  # with repeats written out, which is how `regex` compiles them


def groups(key: str, text: str) -> list[str]:
    """The names of a pattern's groups, if it is safe to run."""
    if re.search(r"\(\?[a-z]*x[a-z-]*[:)]", text):  # its spaces and comments could hide a repeat
        raise Invalid(key, "uses the verbose flag", "Write it on one line, without (?x).")
    if _written_out(text) > SIZE_LIMIT:
        raise Invalid(key, f"repeats past the limit of {SIZE_LIMIT} characters", "Use * or + for a long run.")
    try:
        return list(re.compile(text).groupindex)
    except (re.error, RecursionError, OverflowError) as error:
        raise Invalid(key, f"is not a regular expression: {error}", "Use Python's syntax.") from None


def _written_out(text: str) -> int:
    """An upper bound, which takes every repeated group to hold all of the pattern."""
    repeats = re.findall(r"(\)?)(?:\+|\{0*(\d{1,9}))", text[:SIZE_LIMIT])
    size = len(text) + sum(int(count or 1) for group, count in repeats if not group)
    return size * math.prod(int(count or 1) + 1 for group, count in repeats if group)


class Pattern:
    """All of its matches share one allowance of time, so that many short texts cannot add up either."""

    def __init__(self, text: str, place: str) -> None:
        import regex

        self.place, self._left = place, SECONDS_LIMIT
        try:
            self._compiled = regex.compile(text, regex.MULTILINE)
        except (regex.error, RecursionError) as error:
            raise BadInput(f"{place}: is not a regular expression: {error}", "Simplify it.") from None

    def whole(self, text: str) -> "Match[str] | None":
        return self._timed(lambda: self._compiled.fullmatch(text, timeout=self._left))

    def every(self, text: str) -> "list[Match[str]]":
        return self._timed(lambda: list(self._compiled.finditer(text, timeout=self._left)))

    def _timed(self, search: Callable[[], T]) -> T:
        started = time.thread_time()
        try:
            found = search()
            self._left += _SECONDS_A_TEXT - (time.thread_time() - started)
        except (TimeoutError, MemoryError):
            self._left = 0
        if self._left <= 0:
            raise BadInput(
                f"{self.place}: the pattern ran past the limit of {SECONDS_LIMIT:g} s",
                "Start it with literal text, and avoid repeats of repeats such as (a+)+.",
            )
        return found
