"""Whether a project's command that failed got as far as its last test."""

import functools
import re
import shlex
from pathlib import Path

from gpuvendor.system import process
from gpuvendor.system.tracing.trace import NO_PARENT, Process, Trace
from gpuvendor.verdict.results import Stop

_SHELLS = ("sh", "dash", "bash", "zsh", "busybox")
_MAKES = ("make", "gmake")
# A result file lists the tests that ran, and does not say that others were due.
_GAVE_UP = re.compile(
    r"(?m)^!+ (stopping after \d+ failures|Interrupted: [^!]*|xdist\.\S+ stopping[^!]*) !+$"
)
_FAILING_FAST = ("--stop-on-failure", "--gtest_fail_fast", "--abort", "--abortx", "--failfast")
_STOPS_ON_ERROR = re.compile(r"(?m)(^#!.*|\bset) -\w*e|errexit|\|\| *exit|&&")


def script(command: str) -> str:
    """Make a command of several lines stop at the first that fails, which would otherwise go unseen."""
    return f"set -e; {command}" if "\n" in command.strip() else command


@functools.cache
def _last_statement(text: str) -> int:
    """Where a script's last statement starts, if an earlier failure would keep it from running; else 0."""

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
    if text[at:].split()[:1] in (["for"], ["while"]):  # a loop may end in any turn
        return process.shell(text)
    if not at:
        mark.touch()
        return process.shell(text)
    joint = "\n" if text[at - 1] == "\n" else " && "
    return process.shell(f"{text[:at]} : >{shlex.quote(str(mark))}{joint}{text[at:]}")


def stop(finished: process.Finished, trace: Trace, mark: Path, *, has_cases: bool) -> Stop | None:
    """What may have kept a command that failed from running all of its tests."""
    if not mark.exists():
        return Stop("line")
    if not has_cases:
        return None
    if found := _GAVE_UP.search(finished.out):
        return Stop("runner", found[1])
    for failed in trace.processes:
        if not failed.code:
            continue
        if option := next((word for word in failed.argv if word in _FAILING_FAST), None):
            return Stop("runner", option)
        if failed.parent != NO_PARENT and (wrapper := _cut_short(failed, trace)):
            return Stop("script", wrapper)
    return None


def _cut_short(failed: Process, trace: Trace) -> str:
    """The name of the script, or make, that ended because this program failed before its last."""
    parent = trace.processes[failed.parent]
    if not parent.code:
        return ""
    if parent.name in _MAKES:
        return "make"
    operands = [word for word in parent.argv[1:] if not word.startswith("-")]
    if parent.name not in _SHELLS or "-c" in parent.argv or not operands:
        return ""
    path = Path(parent.folder, operands[0])
    siblings = [child for child in trace.processes if child.parent == failed.parent and not child.is_rename]
    if not path.is_file() or failed is not siblings[-1]:
        return ""
    text = path.read_text(errors="replace")
    if not (_STOPS_ON_ERROR.search(text) or "-e" in parent.argv):
        return ""
    last = text[_last_statement(text) :].split()
    words = [word for word in last if re.fullmatch(r"[\w./=-]+", word) and word not in ("exec", "exit")]
    is_last = bool(words) and all(word in " ".join(failed.argv) for word in words)
    return "" if is_last else path.name
