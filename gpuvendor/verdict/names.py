"""Rule 6, for the names of cases: one that holds an address or the pin's version is still the same case."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from gpuvendor.verdict.noise import ANY_VALUE, WORD, Expected, has_digit
from gpuvendor.verdict.results import Results, Run


def matched(sides: Sequence[Sequence[Run]], expect: Expected) -> list[list[Run]]:
    """The runs of each side, in which a case has one name throughout."""
    if len(sides) == 1 or not all(sides):
        return [list(runs) for runs in sides]
    old, new = sides
    cases = _matched([run.cases for run in old], [run.cases for run in new], expect, _whole(old))
    inner = _matched([run.inner for run in old], [run.inner for run in new], expect, _whole(old))
    return [
        [replace(run, cases=cases[side][at], inner=inner[side][at]) for at, run in enumerate(runs)]
        for side, runs in enumerate(sides)
    ]


def needs_second_run(sides: Sequence[Sequence[Run]]) -> bool:
    """Whether cases are missing at the new pin, and the old has yet to show that their names are steady."""
    if len(sides) == 1 or len(_whole(sides[0])) > 1:
        return False
    old, new = sides[0][0], sides[1][0]
    before, after = old.cases.keys() | old.inner.keys(), new.cases.keys() | new.inner.keys()
    return bool(before - after and after - before)


def _whole(runs: Sequence[Run]) -> list[int]:
    """The runs that were asked for every case."""
    return [at for at, run in enumerate(runs) if run.wanted is None]


def _matched(
    old: list[Results], new: list[Results], expect: Expected, whole: Sequence[int]
) -> tuple[list[Results], list[Results]]:
    if len(whole) > 1:
        first, second = old[whole[0]], old[whole[1]]
        old = [_without_noise(results, first, second) for results in old]
        new = [_without_noise(results, first, second) for results in new]
    renamed = _by_version(old[0], new[0], expect)
    return [{renamed.get(name, name): result for name, result in results.items()} for results in old], new


def _words(names: Iterable[str]) -> set[str]:
    return {word for name in names for word in WORD.findall(name)}


def _pattern(name: str, steady: Collection[str]) -> str:
    return WORD.sub(lambda word: word[0] if word[0] in steady else ANY_VALUE, name)


def _without_noise(results: Results, first: Results, second: Results) -> Results:
    """Blank out the words by which the old pin's `first` and `second` runs named the same cases apart."""
    if first.keys() == second.keys():
        return results
    steady = _words(first) & _words(second)
    patterns = Counter(_pattern(name, steady) for name in first.keys() - second.keys())
    patterns &= Counter(_pattern(name, steady) for name in second.keys() - first.keys())
    found: Results = {}
    repeats: Counter[str] = Counter()
    for name, result in results.items():
        pattern = _pattern(name, steady)
        if pattern in patterns and not (name in first and name in second):
            repeats[pattern] += 1
            name = pattern if repeats[pattern] == 1 else f"{pattern} #{repeats[pattern]}"
        found[name] = result
    return found


def _by_version(old: Results, new: Results, expect: Expected) -> dict[str, str]:
    """The new name of each case whose names differ in nothing but a pin's version."""

    def outline(name: str) -> str:
        return WORD.sub(lambda word: ANY_VALUE if has_digit(word[0]) else word[0], name)

    def is_renamed(before: str, after: str) -> bool:
        pairs = zip(WORD.findall(before), WORD.findall(after), strict=False)
        return all(one == other or expect.is_version(one, other) for one, other in pairs)

    added: dict[str, list[str]] = {}
    for name in new:
        if name not in old:
            added.setdefault(outline(name), []).append(name)
    renamed = {}
    for before in old:
        candidates = added.get(outline(before), []) if before not in new else []
        if after := next((name for name in candidates if is_renamed(before, name)), None):
            renamed[before] = after
            candidates.remove(after)
    return renamed
