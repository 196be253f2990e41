"""How a project's command ended: whether it got to its last test, and which of its programs failed."""

import functools
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from gpuvendor.system import process
from gpuvendor.system.tracing import SHELLS, Process, Trace

_RUNNERS = re.compile(r"(python|perl|node)[\d.]*|ctest|g?make|cmp|diff")
_GAVE_UP = re.compile(
    r"(?m)^!+ (stopping after \d+ failures|Interrupted: [^!]*|xdist\.\S+ stopping[^!]*) !+$"
)
_FAILING_FAST = re.compile(r"--(stop-on-failure|gtest_fail_fast|abort|abortx|failfast)\b|GTEST_FAIL_FAST=1")
_STOPS_ON_ERROR = re.compile(r"(?m)(^#!.*|\bset) -\w*e|errexit|\|\| *exit|&&")
_HANDLES_FAILURE = re.compile(r"!|\|\||\$\?|\b(if|while|until)\b|set \+e|&(?!&)(?<![&>]&)")
_LOOP = re.compile(r"\s*(for|while)\b")


def script(command: str) -> str:
    """One of several lines stops at the first that fails, which would otherwise go unseen."""
    return f"set -e; {command}" if "\n" in command.strip() else command


@functools.cache
def _last_statement(text: str) -> int:
    """Where it starts, if one that fails before it would keep it from running. The shell is the parser."""

    def parses(part: str) -> bool:
        return not process.capture(["/bin/sh", "-n", "-c", part]).code

    for found in reversed(list(re.finditer(r"(?<!\\)\n|&&", text))):
        before, after = text[: found.start()], text[found.end() :]
        is_comment = found[0] == "&&" and re.search(r"(^|\s)#", before.rpartition("\n")[2])
        is_empty = not re.search(r"(?m)^\s*[^#\s]", after)
        # Only inside a here-document would a stray parenthesis do no harm.
        if not (is_comment or is_empty) and parses(before) and parses(after) and not parses(f"{before}\n)"):
            return 0 if "$?" in after else found.end()
    return 0


def marked(command: str, mark: Path) -> process.Argv:
    """The command, made to create a file if it gets as far as its last statement."""
    text = script(command)
    at = _last_statement(text)
    if _LOOP.match(text, at):  # it may end in any turn
        return process.shell(text)
    if not at:
        mark.touch()
        return process.shell(text)
    joint = "\n" if text[at - 1] == "\n" else " && "
    return process.shell(f"{text[:at]} : >{shlex.quote(str(mark))}{joint}{text[at:]}")


def stopped_early(run: process.Finished, trace: Trace, mark: Path) -> str:
    """Why a command that reported failing cases may have left others unrun."""
    if not mark.exists():
        return "it ended at a line that failed, so its later lines did not run"
    if found := _GAVE_UP.search(run.out):
        return f"pytest gave up: {found[1]}"
    for each in (each for each in trace.processes if each.code and each.is_new):
        if found := _FAILING_FAST.search(" ".join(each.argv)):
            return f"{found[0]} ends it at the first failure"
        if each.parent and each.parent.code and (wrapper := _cut_short(each.parent, each, trace)):
            return f"{wrapper} ended at a command that failed, so its later commands may not have run"
    return ""


def _cut_short(parent: Process, child: Process, trace: Trace) -> str:
    if parent.name in ("make", "gmake"):
        return "make"
    scripts = [Path(parent.folder, word) for word in parent.argv[1:] if not word.startswith("-")][:1]
    if parent.name not in SHELLS or "-c" in parent.argv or not any(map(os.path.isfile, scripts)):
        return ""
    text = scripts[0].read_text(errors="replace")
    is_last_run = child is [each for each in trace.processes if each.parent is parent and each.is_new][-1]
    if not is_last_run or not (_STOPS_ON_ERROR.search(text) or "-e" in parent.argv):
        return ""
    last = text[_last_statement(text) :]
    words = [
        word for word in last.split() if re.fullmatch(r"[\w./=-]+", word) and word not in ("exec", "exit")
    ]
    return "" if words and all(word in " ".join(child.argv) for word in words) else scripts[0].name


def _is_test(each: Process, folder: str) -> bool:
    is_script = each.name in SHELLS and "-c" not in each.argv
    is_test = each.program.startswith(folder) or is_script or _RUNNERS.fullmatch(each.name)
    return bool(each.is_new and is_test)


def _is_judge(each: Process, folder: str) -> bool:
    """A test that answers for the programs that it starts, which a script may not."""
    return _is_test(each, folder) and each.name not in (*SHELLS, "make", "gmake")


def _above(each: Process) -> Iterator[Process]:
    while each.parent:
        yield (each := each.parent)


def outermost_tests(trace: Trace, folder: str) -> list[Process]:
    judges = (each for each in trace.processes if _is_judge(each, folder))
    return [each for each in judges if not any(_is_judge(parent, folder) for parent in _above(each))]


def _reporters(trace: Trace, result: Path) -> set[int]:
    """The last process that wrote the result file, and those that wrote the XML files that it merged."""
    writers = {path: each for each in trace.processes for path in each.written if path.endswith(".xml")}
    found, pending = set(), [str(result)]
    while pending:
        if writer := writers.pop(pending.pop(), None):
            found.add(id(writer))
            pending += [file.path for file in writer.read]
    return found


def unreported(trace: Trace, folder: str, result: Path) -> list[str]:
    """The bad endings that no case of the result file speaks for, and no test runner saw."""
    reporters = _reporters(trace, result)
    passed_on = {id(parent) for each in trace.processes if id(each) in reporters for parent in _above(each)}
    unseen = set(map(id, outermost_tests(trace, folder))) - passed_on
    return [
        ending
        for each, ending in failed_programs(trace, folder)
        if id(each) in unseen and reporters.isdisjoint(map(id, (each, *_above(each))))
    ]


def failed_programs(trace: Trace, folder: str) -> Iterator[tuple[Process, str]]:
    """The trial's own programs and scripts, and test runners, that ended badly; and how."""
    for each in trace.processes:
        if each.code != 0 and each.parent and _is_test(each, folder):
            named = each.argv[:1] if each.program.startswith(folder) else each.argv[:2]
            ending = "a signal" if each.code is None else f"exit code {each.code}"
            yield each, f"{' '.join(Path(word).name for word in named)} ended with {ending}"


def hidden_failure(command: str, trace: Trace, folder: str) -> str:
    """In `a | b` and `a; b` the exit code is that of b, though the command does not say that a may fail."""
    for each, ending in () if _HANDLES_FAILURE.search(command) else failed_programs(trace, folder):
        is_piped_away = each.code is None and re.search(r"\|\s*(head|grep)", command)
        if each.parent and each.parent.parent is None and not is_piped_away:
            return f"{ending}, though the command's last program ended well"
    return ""
