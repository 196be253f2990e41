"""Carrying a project's patches to any version of a dependency."""

import errno
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gpuvendor.errors import BadInput
from gpuvendor.sources import selection
from gpuvendor.system import cache, git, process, trees

SIZE_LIMIT = 16 << 20
# No repository around the cache, and no setting of the user's, may change what a patch does.
_ALONE = {"GIT_DIR": os.devnull, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class Patch(NamedTuple):
    name: str
    data: bytes


class Conflict(BadInput):
    """A patch neither applies nor is there already."""


def apply(tree: trees.Tree, patches: Sequence[Patch], what: str) -> tuple[trees.Tree, tuple[str, ...]]:
    """The patched files, and the patches that upstream has taken."""
    if not patches:
        return tree, ()
    record = cache.note("patched", tree.name, patches)
    known = cache.load(record, tuple[str, tuple[str, ...]])
    if known and (patched := trees.find(known[0])):
        return patched, known[1]
    folder = trees.copy_of(tree.root, tree.files)
    pending = list(patches)
    taken: list[str] = []
    while pending:
        failure = _apply_one(folder, pending[0], what)
        if failure is None:
            del pending[0]
            continue
        count = _count_taken(folder, pending)
        if not count:
            raise _explain(pending[0], failure, what)
        taken += [patch.name for patch in pending[:count]]
        del pending[:count]
    patched = trees.adopt(folder)
    for name in trees.differences(patched.files, tree.files):
        if selection.is_stray_link(patched.root, name):
            raise BadInput(
                f"{', '.join(patch.name for patch in patches)}: makes {name} a link that leads out of {what}",
                "Take it out of the patch.",
            )
    cache.store(record, (patched.name, taken))
    return patched, tuple(taken)


def _apply_one(folder: Path, patch: Patch, what: str) -> process.Finished | None:
    """Apply a patch. Returns git's result if that fails, and None if it works."""
    forward = _git_apply(folder, [patch], "--check")
    if forward.code:
        return forward
    # Once upstream has taken a patch, git would apply it again to similar code elsewhere in the file.
    if _drift(forward):
        backward = _git_apply(folder, [patch], "--reverse", "--check")
        if not backward.code and _drift(backward) <= _drift(forward):
            raise Conflict(
                f"{patch.name} seems to be in {what} already, but also applies elsewhere in the file",
                "Remove it if upstream has merged it; otherwise regenerate it with more context lines.",
            )
    result = _git_apply(folder, [patch])
    return result if result.code else None


def _drift(result: process.Finished) -> int:
    """How far from their stated lines the hunks were found."""
    return sum(map(int, re.findall(r"\(offset -?(\d+) line", result.err)))


def _count_taken(folder: Path, pending: Sequence[Patch]) -> int:
    """How many of the next patches upstream has merged. Some can be detected only with a later one."""
    for count in range(1, len(pending) + 1):
        if not _git_apply(folder, pending[:count], "--reverse", "--check").code:
            return count
    return 0


def _text(patch: Patch) -> str:
    """The patch's text. CRLF in its headers means that the whole file was converted, which is undone."""
    text = os.fsdecode(patch.data).removeprefix("\ufeff")
    if (header := re.search(r"(?m)^(diff --git|---) .*", text)) and header[0].endswith("\r"):
        text = text.replace("\r\n", "\n")
    return text.removesuffix("\n") + "\n"


def _git_apply(folder: Path, patches: Sequence[Patch], *options: str) -> process.Finished:
    """Apply the patches as saved, or else with CRLF, which a patch may lose when it is committed."""
    command = ("apply", "-v", "--whitespace=nowarn", *options, "-")
    saved = "".join(map(_text, patches))
    as_saved = git.attempt(*command, cwd=folder, env=_ALONE, feed=saved)
    if not as_saved.code:
        return as_saved
    with_crlf = re.sub(r"(?m)^(?!--- |\+\+\+ )([-+ ].*(?<!\r))\n(?!\\)", "\\1\r\n", saved)
    retried = git.attempt(*command, cwd=folder, env=_ALONE, feed=with_crlf)
    return as_saved if retried.code else retried


def _hunk(patch: Patch, file: str, line: str) -> str:
    """Name a hunk by its number and header. Git's error gives only its first line's number."""
    for part in re.split(r"(?m)^--- (?=.*\n\+\+\+ )", _text(patch))[1:]:
        if part.partition("\n")[0].partition("\t")[0].partition("/")[2] == file:
            for number, header in enumerate(re.finditer(r"(?m)^@@ -(\d+)\S* \S+ @@", part), 1):
                if header[1] == line:
                    return f"hunk {number} ({header[0]})"
    return f"the hunk at line {line}"


def _explain(patch: Patch, failure: process.Finished, what: str) -> BadInput:
    errors = re.findall(r"(?m)^(?:error|fatal): (.*)", failure.err) or [failure.ending]
    remedy = "Rework the patch for that version."
    if "No space left" in failure.err or "quota exceeded" in failure.err:
        raise OSError(errno.ENOSPC, errors[0])
    if failed := re.search(r"(?m)^error: patch failed: (.+):(\d+)$", failure.err):
        cause = f"{_hunk(patch, failed[1], failed[2])} of {failed[1]} does not apply"
    elif re.search("No such file|already exists|does not apply", failure.err):
        cause = errors[0]
        if "No such file" in cause:
            remedy += " Its paths start at the dependency's root, within `include`."
    else:
        return BadInput(
            f"{patch.name}: not a patch that can be applied: {errors[0]}",
            "Use a UTF-8 unified diff whose paths start at the dependency's root, "
            "as `gpuvendor patch` writes.",
        )
    return Conflict(f"{patch.name} conflicts with {what}: {cause}", remedy)


def difference(tree: trees.Tree, folder: Path, names: Sequence[str]) -> bytes:
    """The patch that turns these files of a tree into those of a folder."""
    work = cache.temporary()
    for side, root in (("a", tree.root), ("b", folder)):
        (work / side).mkdir()
        for name in names:
            if trees.identify(root / name):
                trees.put(root / name, work / side, name)
    options = ("--no-index", "--binary", "--no-prefix", "--no-renames", "--no-ext-diff")
    diff = git.attempt("diff", *options, "a", "b", cwd=work, env=_ALONE).out
    # For a file that one side lacks, git names the other side's folder twice.
    return os.fsencode(re.sub(r'(?m)^diff --git ("?)[ab]/(.*) \1[ab]/\2$', r"diff --git \1a/\2 \1b/\2", diff))
