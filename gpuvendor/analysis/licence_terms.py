"""How the terms of a dependency's licence files changed. A copyright's years and the layout are no terms."""

import difflib
import re

from gpuvendor.sources import selection
from gpuvendor.system import console, trees

LINES = 40
SENTENCES = 5000  # that are lined up; a longer file is many licences in one
# Only in a copyright notice: another date may be a term, such as the day when a licence ends.
_YEARS = re.compile(
    r"((?:(?i:copyright)|©):?(?: (?:\([cC]\)|©|[A-Z][\w.,&-]*)){0,6}?)"
    r" (?:19|20)\d\d(?:[-\u2013, ]{1,3}(?:(?:19|20)?\d\d|(?i:present))\b)*\b,?"
)


def sentences(data: bytes) -> list[str]:
    text = " ".join(data.decode("utf-8-sig", "backslashreplace").split())
    return re.split(r"(?<=[.;:]) ", _YEARS.sub(r"\1", text))


def _read(tree: trees.Tree, name: str) -> list[str]:
    path = tree.root / name
    return (
        [f"a link to {path.readlink()}"] if tree.files[name].kind == "link" else sentences(path.read_bytes())
    )


def _difference(old: list[str], new: list[str]) -> list[str]:
    changed = difflib.unified_diff(old[:SENTENCES], new[:SENTENCES], n=0)
    lines = [f"{line[0]} {console.one_line(line[1:], 1000)}" for line in list(changed)[2:] if line[0] != "@"]
    if len(lines) > LINES:
        return [*lines[:LINES], f"... and {len(lines) - LINES} more sentences"]
    return lines


def changed(old: trees.Tree, new: trees.Tree) -> dict[str, str]:
    """By file: what happened, and then the sentences that went and came. One that only moved is left out."""
    names = list(filter(selection.is_licence, trees.differences(old.files, new.files)))
    before, after = ({name: _read(tree, name) for name in names if name in tree.files} for tree in (old, new))
    gone, added = (
        [terms for name, terms in one.items() if name not in other]
        for one, other in ((before, after), (after, before))
    )
    found = {}
    for name in names:
        was, now = before.get(name, []), after.get(name, [])
        if was != now and (bool(was and now) or (was or now) not in (added if was else gone)):
            what = "its terms changed" if was and now else "it was removed" if was else "it is new"
            found[name] = "\n".join([what, *_difference(was, now)])
    return found
