"""How the terms of a dependency's licence files changed. A copyright's years and the layout are no terms."""

import difflib
import os
import re
from pathlib import PurePosixPath

from gpuvendor.sources import selection
from gpuvendor.system import console, trees
from gpuvendor.verdict.plan import LicenceChange

LINES = 40
SENTENCES = 5000  # that are lined up; a longer file is many licences in one
# Only in a copyright notice: another date may be a term, such as the day when a licence ends.
_YEARS = re.compile(
    r"((?:(?i:copyright)|©):?(?: (?:\([cC]\)|©|[A-Z][\w.,&-]*)){0,6}?)"
    r" (?:19|20)\d\d(?:[-\u2013, ]{1,3}(?:(?:19|20)?\d\d|(?i:present))\b)*\b,?"
)

_NOTICE = re.compile(
    r"(?im)^[^\w\n©(]*(?:(?:copyright|©|\(c\)).*(?:\(c\)|©|\d{4}).*|all rights reserved\.?\s*$)"
)
_TITLE = r".{0,40}"
_BSD = r"redistribution and use in source and binary forms.*redistributions in binary form.*"

# The most characters, and the words from first to last. Any other text may add terms to the licence.
_COMMON = {
    "MIT": (
        1400,
        r"permission is hereby granted, free of charge.*portions of the software\. the software is"
        r".*dealings in the software",
    ),
    "BSD-3-Clause": (1800, rf"{_BSD}distribution\. (\S+ )?neither the name.*as is.*of such damage"),
    "BSD-2-Clause": (1500, rf"{_BSD}with the distribution\. this software is.*of such damage"),
    "Apache-2.0": (
        10600,
        r"apache license version 2\.0, january 2004.*end of terms and conditions"
        r"(.*limitations under the license)?",
    ),
}


def holds_terms(name: str, content: bytes) -> bool:
    """Whether a file with a licence's name is one. A page such as docs/algorithms/copying.rst is not."""
    stem = PurePosixPath(name).stem
    return stem.isupper() or bool(re.search(rb"(?i)licen[cs]|copyright|eula", os.fsencode(name) + content))


def spdx(content: bytes) -> str | None:
    """The SPDX name of a text that is a common licence and little else."""
    terms = _NOTICE.sub("", content.decode(errors="replace"))
    text = " ".join(re.sub(r"[*#]", " ", terms).lower().split())
    fitting = (
        name
        for name, (most, words) in _COMMON.items()
        if len(text) <= most and re.fullmatch(rf"{_TITLE}{words}\W*", text)
    )
    return next(fitting, None)


def sentences(data: bytes) -> list[str]:
    text = " ".join(data.decode("utf-8-sig", "backslashreplace").split())
    return re.split(r"(?<=[.;:]) ", _YEARS.sub(r"\1", text))


def _read(tree: trees.Tree, name: str) -> bytes:
    path = tree.root / name
    return (
        os.fsencode(f"a link to {path.readlink()}") if tree.files[name].kind == "link" else path.read_bytes()
    )


def differing(old: trees.Tree, new: trees.Tree) -> list[str]:
    """The licence files that differ at all."""
    return [
        name
        for name in filter(selection.is_licence, trees.differences(old.files, new.files))
        if any(holds_terms(name, _read(tree, name)) for tree in (old, new) if name in tree.files)
    ]


def _difference(old: list[str], new: list[str]) -> list[str]:
    changed = difflib.unified_diff(old[:SENTENCES], new[:SENTENCES], n=0)
    lines = [f"{line[0]} {console.one_line(line[1:], 1000)}" for line in list(changed)[2:] if line[0] != "@"]
    if len(lines) > LINES:
        return [*lines[:LINES], f"... and {len(lines) - LINES} more sentences"]
    return lines


def changed(old: trees.Tree, new: trees.Tree) -> dict[str, LicenceChange]:
    """By file. One that only moved is left out."""
    names = differing(old, new)
    before = {name: sentences(_read(old, name)) for name in names if name in old.files}
    after = {name: sentences(_read(new, name)) for name in names if name in new.files}
    gone = [terms for name, terms in before.items() if name not in after]
    added = [terms for name, terms in after.items() if name not in before]

    def licence(tree: trees.Tree, name: str) -> str | None:
        return (spdx(_read(tree, name)) or "") if name in tree.files else None

    found = {}
    for name in names:
        was, now = before.get(name, []), after.get(name, [])
        if was and now:
            what, is_same = "its terms changed", was == now
        elif was:
            what, is_same = "it was removed", was in added
        else:
            what, is_same = "it is new", now in gone
        if not is_same:
            difference = "\n".join([what, *_difference(was, now)])
            found[name] = LicenceChange(licence(old, name), licence(new, name), difference)
    return found
