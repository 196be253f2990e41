"""A `cases` file: the calls of the user's own program, as cases of the suite."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

import yaml

from gpuvendor.config import decode, document
from gpuvendor.config.document import Node
from gpuvendor.config.values import FORMAT
from gpuvendor.errors import BadInput
from gpuvendor.kernels.suite import ids, registry, shrink
from gpuvendor.kernels.suite.case import Case
from gpuvendor.system import files

MOST_CASES = 2000
MOST_TIMED = 5
MOST_TIMED_BYTES = 1 << 30  # each of a dozen processes holds the tensors at once
_EXAMPLE = "{family: sdpa, queries: 128, keys: 128}"


def load(root: Path, names: Iterable[str], families: Collection[str]) -> dict[str, int]:
    """How often each case is called, by id."""
    calls: Counter[str] = Counter()
    for name in names:
        if not (root / name).is_file():
            raise BadInput(
                f"{name}: there is no such cases file", f"Write it with `gpuvendor record -o {name}`."
            )
        text = document.decode_text(files.read(root / name, document.SIZE_LIMIT, name), name)
        for entry in _entries(document.parse(text.removeprefix("\ufeff"), name), name):
            case, count = _case(entry, f"{name}:{entry.line}", families)
            calls[case.id] += count
    return dict(calls)


def _entries(top: Node, file: str) -> list[Node]:
    keys = top.value if isinstance(top.value, dict) else {}
    if keys.keys() != {"format", "cases"} or keys["format"].value != str(FORMAT):
        raise BadInput(
            f"{file}:1: this is not a cases file", f"Give it the keys `format: {FORMAT}` and `cases:`."
        )
    entries = keys["cases"].value
    if not isinstance(entries, list):
        raise BadInput(
            f"{file}:{top.line_of('cases')}: cases is not a list", f"Write each as `- {_EXAMPLE}`."
        )
    if len(entries) > MOST_CASES:
        raise BadInput(f"{file}: {len(entries)} cases are more than {MOST_CASES}", "Keep the most frequent.")
    return entries


def _case(entry: Node, place: str, families: Collection[str]) -> tuple[Case, int]:
    fields = entry.data()
    if not isinstance(fields, dict) or not isinstance(family := fields.pop("family", None), str):
        raise BadInput(f"{place}: a case needs a family", f"Write it as `- {_EXAMPLE}`.")
    if family not in families:
        remedy = (
            "Add it to the target's `suite`."
            if family in registry.FAMILIES
            else decode.suggest(family, families)
        )
        raise BadInput(f"{place}: the target has no family {family!r}", remedy)
    calls = str(fields.pop("calls", 1))
    if not (calls.isascii() and calls.isdecimal() and len(calls) < 19):
        raise BadInput(f"{place}: calls is not a whole number", "Write how often the program makes the call.")
    try:
        case: Case = ids.decode(registry.FAMILIES[family].KIND, fields, strict=False)
        shrink.checkable(case)
    except ValueError as error:
        raise BadInput(f"{place}: {error}", "Correct the case, or remove it.") from None
    return case, int(calls)


def smoke(calls: Mapping[str, int]) -> Iterator[Case]:
    """A case that is too large for its reference is launched smaller, and its support asked for as it is."""
    for case in map(registry.find, calls):
        launched, is_whole = shrink.checkable(case)
        yield launched
        if not is_whole and registry.FAMILIES[case.family].QUERIES:
            yield dataclasses.replace(case, support=True)


def perf(calls: Mapping[str, int]) -> list[Case]:
    frequent = (registry.find(name) for name, _ in Counter(calls).most_common())
    return [case for case in frequent if 0 < case.gpu_bytes() <= MOST_TIMED_BYTES][:MOST_TIMED]


def render(calls: Mapping[Case, int], comments: Iterable[str]) -> str:
    lines = [
        *(f"# {comment}" for comment in comments),
        f"format: {FORMAT}",
        "cases:" if calls else "cases: []",
    ]
    for case, count in Counter(calls).most_common(MOST_CASES):
        fields = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in ids.stated(case).items()
        }
        entry = {"family": case.family, "calls": count, **fields}
        lines.append(
            "  - " + yaml.safe_dump(entry, default_flow_style=True, sort_keys=False, width=1000).strip()
        )
    return "\n".join(lines) + "\n"
