"""Explains the suite's findings: which have one cause, what their cases share, and which engines ran them."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from gpuvendor.verdict.model import Finding, Group
from gpuvendor.verdict.results import CheckResult, Result, Results

MOST_TRAITS = 6
FEWEST_DESCRIBED = 4  # fewer cases have much in common by chance
_TILES = (128, 64, 32, 16, 8)
_NUMBER = re.compile(r"(?<![A-Za-z_])-?(0x[0-9a-f]+|\d+(\.\d+)*(e[-+]?\d+)?)")
_PLACE = re.compile(r"\(N(, N)*,?\)")

Parameters = dict[str, str]  # a word has the value "", and the operation the name ""


def cause(result: Result) -> str:
    """What a failure says of its family, less the numbers that differ from case to case."""
    said = _PLACE.sub("(...)", _NUMBER.sub("N", result.detail))
    return f"{result.parameters.partition('/')[0]}: {result.kind or result.outcome}: {said}"


def explain(findings: Sequence[Finding], checks: Sequence[CheckResult]) -> Iterator[Finding]:
    """`findings` are those of one gate of one target, and `checks` what each side observed there."""
    sides = [
        {case: result for run in reversed(check.runs) for case, result in run.cases.items()}
        for check in checks
    ]
    keys: dict[str, tuple[str, str]] = {}
    members: dict[tuple[str, str], list[str]] = {}
    for finding in findings:
        results = [side[finding.case] for side in reversed(sides) if finding.case in side]
        failure = next(
            (result for result in results if result.outcome != "passed" and result.parameters), None
        )
        if failure and finding.status != "skipped":
            keys[finding.case] = finding.status, cause(failure)
            members.setdefault(keys[finding.case], []).append(finding.case)
    groups = {key: _group(key[1], cases, sides) for key, cases in members.items()}
    for finding in findings:
        engines = tuple(side[finding.case].engine if finding.case in side else "" for side in sides)
        group = groups[keys[finding.case]] if finding.case in keys else None
        yield replace(finding, group=group, engines=engines if any(engines) else ())


def _group(said: str, cases: Sequence[str], sides: Sequence[Results]) -> Group | None:
    results = [sides[-1].get(case) or sides[0][case] for case in cases]
    smallest = next((result.smaller for result in results if result.smaller), "")
    if len(cases) == 1:
        return Group(said, 1, "", smallest) if smallest else None
    family = results[0].parameters.partition("/")[0] + "/"
    # A case that was never launched is no counter-example to a wrong value.
    asked = any(result.is_query for result in results)
    passing = (
        result
        for case, result in sides[-1].items()
        if result.parameters.startswith(family)
        and (asked or not result.is_query)
        and all(case in side and side[case].outcome == "passed" for side in sides)
    )
    # Those tried differ from a failing case in one thing each, which tells a cause from a coincidence.
    tried = {parameters: passed for result in results for parameters, passed in result.tried.items()}
    if not tried and len(cases) < FEWEST_DESCRIBED:
        return Group(said, len(cases), "", smallest)
    shared = shared_traits(
        [*(result.parameters for result in results), *(case for case, passed in tried.items() if not passed)],
        [*(result.parameters for result in passing), *(case for case, passed in tried.items() if passed)],
    )
    return Group(said, len(cases), ", ".join(shared), smallest)


def shared_traits(failing: Sequence[str], passing: Iterable[str]) -> list[str]:
    """A few things that hold for every failing case, and together for as few passing ones as can be."""
    members, others = list(map(_parse, failing)), list(map(_parse, passing))
    names = dict.fromkeys(name for case in (*members, *others) for name in case if name)
    operations = sorted({case[""] for case in members})
    # For each shared trait, the passing cases that have it too.
    allowed = {" or ".join(operations): {n for n, case in enumerate(others) if case[""] in operations}}
    for name in names:
        by_value: dict[str | None, list[int]] = {}
        for number, case in enumerate(others):
            by_value.setdefault(case.get(name), []).append(number)
        values = {case.get(name) for case in members}
        traits = {value: _traits(name, value, "" in {*values, *by_value}) for value in {*values, *by_value}}
        for trait in traits[members[0].get(name)]:
            if all(trait in traits[value] for value in values):
                having = (numbers for value, numbers in by_value.items() if trait in traits[value])
                allowed[trait] = set().union(*having)
    left, chosen = set(range(len(others))), set[str]()
    while allowed and len(chosen) < MOST_TRAITS:
        best = min(allowed, key=lambda trait: len(left & allowed[trait]))
        if left <= allowed[best]:
            break
        left &= allowed[best]
        chosen.add(best)
    return [trait for trait in allowed if trait in chosen]


def _parse(parameters: str) -> Parameters:
    """From `family/operation-word/name=value,name=value`."""
    _, words, numbers = parameters.split("/")
    parts = (part.partition("=") for part in (*f"={words}".split("-"), *numbers.split(",")))
    return {name: value for name, _, value in parts if name != "support"}


def _traits(name: str, value: str | None, is_word: bool) -> list[str]:
    """The plainest first, which wins a tie."""
    if value is None:
        return [f"{'not' if is_word else 'without'} {name}"]
    if not value:
        return [name]
    if not value.isdigit():
        return [f"with {name}", f"{name} {value}"]
    multiples = [f"{name} {'not a' if int(value) % tile else 'a'} multiple of {tile}" for tile in _TILES]
    return [f"with {name}", f"{name} {'1' if value == '1' else 'above 1'}", *multiples]
