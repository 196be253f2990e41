"""How the terms of a dependency's licence files changed. A copyright's years and the layout are no terms."""

import difflib
import hashlib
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
# These read a text as lower-case words. Beside its terms it may have only a title, and Apache's appendix.
_TERMS = re.compile(
    r".{0,40}?(?P<terms>(?:permission is hereby|redistribution and use) .*)"
    r"|.{0,100}?(?P<apache>terms and conditions for use .* end of terms and conditions)"
    r"(?: (?:appendix .{0,700})?licensed under the apache license .{0,450} under the license)?"
)
_HOLDER = re.compile(
    r"(?<=neither the name ).{1,90}?(?= nor )|(?<=provided by ).{1,70}?(?= as is )"
    r"|(?<=in no event shall ).{1,70}?(?= be liable)"
)
# By the start of the SHA-256 of their terms, without the holder's name.
_COMMON = {
    "bd82bf3fb433402f": "MIT",
    "b7e22a66d4299404": "BSD-3-Clause",
    "b52789497820612e": "BSD-2-Clause",
    "842e75d3e7964c89": "Apache-2.0",
}


def holds_terms(name: str, content: bytes) -> bool:
    """Whether a file with a licence's name is one. A page such as docs/algorithms/copying.rst is not."""
    stem = PurePosixPath(name).stem
    return stem.isupper() or bool(re.search(rb"(?i)licen[cs]|copyright|eula", os.fsencode(name) + content))


def spdx(content: bytes) -> str | None:
    """The SPDX name of a text that is a common licence, word for word."""
    words = re.findall("[a-z]+", _NOTICE.sub("", content.decode(errors="replace")).lower())
    if not (found := _TERMS.fullmatch(" ".join(words))):
        return None
    terms = _HOLDER.sub("", found["terms"] or found["apache"])
    return _COMMON.get(hashlib.sha256(terms.encode()).hexdigest()[:16])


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
