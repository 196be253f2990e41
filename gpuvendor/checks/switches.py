"""The variables with which test runners, sanitizers and Valgrind write their results where we say.

They reach a tool under any runner, and a tool's own command line or the user's own setting goes first.
"""

import shlex
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from gpuvendor.checks import formats
from gpuvendor.system import console
from gpuvendor.verdict.results import Results

REPORT_BYTES = 1 << 20  # that are read of each report

_SANITIZERS = tuple(f"{name}_OPTIONS" for name in ("ASAN", "HWASAN", "LSAN", "MSAN", "TSAN", "UBSAN"))
_VARIABLES = ("GTEST_OUTPUT", "PYTEST_ADDOPTS", "VALGRIND_OPTS", *_SANITIZERS)
_PYTEST_SETTINGS = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
_SUMMARY = "SUMMARY: "
_BEGIN, _END = "VALGRIND-ERROR-BEGIN", "VALGRIND-ERROR-END"


def named_in(scripts: Iterable[bytes]) -> tuple[str, ...]:
    """Those of our variables that these scripts name."""
    return tuple(sorted({name for text in scripts for name in _VARIABLES if name.encode() in text}))


def variables(
    folder: Path, given: Mapping[str, str], project: Path, named: Collection[str]
) -> dict[str, str]:
    """`given` are the variables that the command would have otherwise.

    One that the project's scripts have `named` is not set anew, or a default such as `?=` would be lost.
    """
    reserved = {name for name in named if name not in given}
    env = {"GTEST_OUTPUT": given.get("GTEST_OUTPUT") or f"xml:{folder}/gtest.xml"}
    if not _has_junit_setting(project):  # which a variable would override
        ours = shlex.quote(f"--junitxml={folder}/pytest.xml")
        env["PYTEST_ADDOPTS"] = f"{ours} {given.get('PYTEST_ADDOPTS', '')}".strip()
    options = {name: given.get(name, "") for name in _SANITIZERS}
    # One runtime reads several of them.
    if reserved.isdisjoint(options) and not any("log_path" in value for value in options.values()):
        options["UBSAN_OPTIONS"] = f"report_error_type=1:{options['UBSAN_OPTIONS']}"
        env |= {
            name: f'log_path="{folder}/sanitizer":print_summary=1:{value}' for name, value in options.items()
        }
    # Valgrind knows no quotes, so the folder, which may have a space, comes in a variable.
    ours = f"--log-file=%q{{GPUVENDOR_REPORTS}}/valgrind.%p --error-markers={_BEGIN},{_END}"
    env["GPUVENDOR_REPORTS"] = str(folder)
    env["VALGRIND_OPTS"] = f"{ours} {given.get('VALGRIND_OPTS', '')}".strip()
    return {name: value for name, value in env.items() if name not in reserved}


def _has_junit_setting(project: Path) -> bool:
    texts = (path.read_bytes() for name in _PYTEST_SETTINGS if (path := project / name).is_file())
    return any(b"--junit" in text for text in texts)


def cases(folder: Path, result_file: Path) -> Results:
    """The cases in the folder's other result files. Of two with one name, the later holds."""
    found: Results = {}
    others = (path for path in folder.glob("*.xml") if path != result_file and path.is_file())
    for path in sorted(others, key=lambda path: (path.stat().st_mtime_ns, path.name)):
        with suppress(formats.Unreadable):  # its runner did not get to the end
            found |= formats.read_last_tries(path)
    return found


def reports(folder: Path) -> str:
    """All that sanitizers and Valgrind have written."""
    texts = []
    for path in sorted((*folder.glob("sanitizer.*"), *folder.glob("valgrind.*"))):
        with path.open(errors="replace") as file:
            texts.append(file.read(REPORT_BYTES))
    return console.plain("".join(texts))


def headlines(text: str) -> tuple[str, ...]:
    """One line for each fault in the reports. The rest has addresses, which change with any build."""
    found = []
    lines = text.splitlines()
    for at, line in enumerate(lines):
        if line.startswith(_SUMMARY):
            found.append(line.removeprefix(_SUMMARY).strip())
        elif line.endswith(_BEGIN) and lines[at + 1 : at + 2]:
            found.append(f"Valgrind: {lines[at + 1].partition('== ')[2]}")
    return tuple(sorted(found))
