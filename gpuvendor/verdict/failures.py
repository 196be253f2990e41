"""Whether a case fails in the same way at both pins.

Two failures are the same if they agree in kind, and in what they print once paths, addresses, times and
measured values are taken out. What varies from run to run at one pin says nothing of the other, so the runs
themselves show what else to overlook. Other numbers stay, since `f(1)` and `f(2)` are different assertions.
"""

import functools
import operator
import re
from collections import Counter
from collections.abc import Collection, Sequence

from gpuvendor.verdict.results import Result

GRAVE = ("crash", "hang", "sanitizer")
LINE_LIMIT = 2000

_PLACE = re.compile(r"([\w.+-]+)(?::\d+(?::\d+)?|\(\d+\)|\", line \d+)")
_VOLATILE = re.compile(
    r"(?<![\w>.])/(?:var/)?(?:tmp|dev/shm)/[^\s'\":,)]*"  # temporary paths
    r"|(?<![\w>.])/(?:[\w.+@~-]+/)+"  # other folders
    r"|\b0x[0-9a-f]+|\b(?=[a-f]*\d)[0-9a-f-]{7,}\b|==\d+=="  # addresses, digests and process numbers
    r"|-?\b\d+(?:(?:\.\d+)+(?:e[+-]?\d+)?|e[+-]?\d+|(?::\d\d)+)"  # measured numbers, versions and times
    r"|\b\d+ ?(?:%|(?:[mun\u00b5]?s|sec\w*|[kmg]i?b|bytes?)\b)"
    r"|(?:\b(?:got|actual|found|is|was|returned|gave|value|result|diff|pid|seed|assert|where|elements)"
    r"\b[:= ]*)-?\d+"
    r"|-?\b\d+(?= (?:!=|vs\b))",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"-?\b[a-zA-Z_]*\d\w*")


def masked(line: str) -> str:
    """Without what differs from one run to the next."""
    return re.sub(r"([-=_.!*~^ ])\1+", r"\1", _VOLATILE.sub("#", line)).strip()


def _features(failure: Result, edited: Collection[str], *, exact: bool) -> Counter[tuple[str, str]]:
    """Each line, as it is and without its numbers, and each word, which a line that varies cannot hide."""
    found = Counter({("kind", failure.kind): 1})
    for line, count in Counter((failure.output or failure.detail).splitlines()).items():
        placed = _PLACE.sub(lambda place: place[1] if place[1] in edited else place[0], line[:LINE_LIMIT])
        text = masked(placed)
        rough = _NUMBERED.sub("#", text)
        features = [("line", text), *(("word", word) for word in text.split())] if exact else []
        for feature in (("rough", rough), *features) if text else ():
            found[feature] += count
    return found


def difference(
    old: Sequence[Result], new: Sequence[Result], edited: Collection[str] = (), *, exact: bool = True
) -> str:
    """What sets the failures at the new pin apart; nothing if they are the same.

    Line numbers move in the files whose last names are `edited`. A case that fails only now and then may
    have failed too seldom to show what varies, and is compared without `exact`.
    """
    before, after = ([_features(each, edited, exact=exact) for each in side] for side in (old, new))
    came = functools.reduce(operator.and_, after) - functools.reduce(operator.or_, before)
    went = functools.reduce(operator.and_, before) - functools.reduce(operator.or_, after)
    if kinds := {each.kind for each in new} - {each.kind for each in old}:
        return (
            f"it is now {min(kinds) or 'another kind of failure'}, and was {old[0].kind or 'of another kind'}"
        )
    for features, verb in ((came, "now says"), (went if exact else Counter(), "no longer says")):
        for form in ("line", "rough", "word"):
            if text := next((text for kind, text in features if kind == form), ""):
                return f"it {verb}: {text[:200]}"
    return ""
