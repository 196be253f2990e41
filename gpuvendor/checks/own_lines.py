"""The project's own lines in a check's output: where a case failed, and where Python warned."""

import itertools
import linecache
import os
import re
from pathlib import Path

from msgspec.structs import replace

from gpuvendor.environments.run import RunEnvironment
from gpuvendor.system import console
from gpuvendor.verdict.results import Diagnostic, Line, Result

TAIL = 20_000  # characters of a failure's output that are searched

# As pytest, GoogleTest and assert write a place, and as Python's tracebacks do.
_PLACE = re.compile(r'(?<![^\s("])([\w./+-]+\.\w+)(?::|", line )(\d{1,9})\b')
_WARNING = re.compile(r"\s*(?P<file>[^\s:][^:]*):(?P<line>\d{1,9}): (?P<text>\w*Warning: .*)")
# Above each warning, pytest lists the tests or the imports in which it came.
_WARNING_TEST = re.compile(r"(\S+\.py)(?:::\S|:\d+$|: \d+ warnings?$)")


def _own_name(side: RunEnvironment, path: str) -> str:
    """A file's path from the top of the repository; empty if it is not the project's."""
    _, is_installed, module = path.rpartition("site-packages/")
    # A project that is tested as a wheel has its modules at the root, or under src/.
    for name in (module, f"src/{module}") if is_installed else (path,):
        whole = Path(os.path.normpath(Path(side.cwd, name)))
        is_pinned = any(whole.is_relative_to(pin.root) for pin in side.pins)
        if whole.is_relative_to(side.copy) and not is_pinned and os.path.isfile(whole):  # noqa: PTH113
            return whole.relative_to(side.copy).as_posix()
    return ""


def of_failure(side: RunEnvironment, output: str) -> Line | None:
    """The last that the output names, which in a traceback is the nearest to the fault."""
    for path, number in reversed(_PLACE.findall(output[-TAIL:])):
        if name := _own_name(side, path):
            return Line(name, int(number))
    return None


def located(side: RunEnvironment, result: Result) -> Result:
    """A failed case with the project's line. The message names it too, since Python's own names none."""
    if result.outcome != "failed" or not (line := of_failure(side, result.output)):
        return result
    place = f"{line.file}:{line.number}"
    if line.file.endswith(".py") and place not in result.detail:
        return replace(result, line=line, detail=f"{result.detail} ({place})")
    return replace(result, line=line)


def warnings(side: RunEnvironment, output: str) -> tuple[Diagnostic, ...]:
    """Python's warnings. One that points into a library is put down to the test that pytest names for it."""
    found = []
    test = ""
    for line in output.splitlines():
        if named := _WARNING_TEST.match(line):
            test = named[1]
        elif "Warning: " in line and (warning := _WARNING.match(line)):
            text, number = console.one_line(warning["text"]), int(warning["line"])
            if name := _own_name(side, warning["file"]):
                found.append(Diagnostic(text, Line(name, number), None))
            else:
                own = _own_name(side, test)
                other = warning["file"].rpartition("site-packages/")[2].removeprefix(f"{side.copy}/")
                found.append(Diagnostic(text, Line(own, 0) if own else None, Line(other, number)))
            test = ""
    return tuple(dict.fromkeys(found))


def without_notices(output: str) -> str:
    """Without Python's deprecations, and the place, source line and tests that stand with any warning.

    Their words tell nothing of how a test went. The message of any other warning may.
    """
    kept: list[str] = []
    lines, at = output.splitlines(), 0
    while at < len(lines):
        warning = _WARNING.match(lines[at]) if "Warning: " in lines[at] else None
        if not warning:
            kept.append(lines[at])
            at += 1
            continue
        while kept and _WARNING_TEST.match(kept[-1]):
            kept.pop()
        rest = _rest_of_warning(lines, at, warning)
        if not warning["text"].partition(":")[0].endswith(("DeprecationWarning", "FutureWarning")):
            source = f"{_indent(lines[at])}  "  # Python indents the source line under the warning
            kept += [warning["text"], *(line for line in rest if not line.startswith(source))]
        at += 1 + len(rest)
    return "\n".join(kept)


def _indent(line: str) -> str:
    return line.removesuffix(line.lstrip())


def _rest_of_warning(lines: list[str], at: int, warning: re.Match[str]) -> list[str]:
    """The further lines of its message, and its source line."""
    following = (lines[number] for number in range(at + 1, len(lines)))
    if indent := _indent(lines[at]):  # as pytest does to all of a warning
        return list(
            itertools.takewhile(lambda line: line.startswith(indent) and not _WARNING.match(line), following)
        )
    # Else only the source line shows where the message ends.
    is_file = os.path.isfile(warning["file"])  # noqa: PTH113
    source = linecache.getline(warning["file"], int(warning["line"])).strip() if is_file else ""
    rest = []
    for line in itertools.takewhile(lambda line: "Warning: " not in line, following):
        rest.append(line)
        if source and line == f"  {source}":
            return rest
    return [line for line in rest[:1] if line.startswith("  ")]
