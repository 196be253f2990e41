"""`record`: running an unchanged program, and turning the calls that it makes into cases of the suite."""

import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gpuvendor.errors import BadInput
from gpuvendor.kernels.suite import shrink
from gpuvendor.kernels.suite.case import Case
from gpuvendor.system import process
from gpuvendor.workflows.recording import frontend, pytorch

_SOURCES = (pytorch, frontend)


class Recording(NamedTuple):
    code: int  # the program's exit code
    calls: Counter[Case]
    left_out: Counter[str]  # calls that no case can express, by name and reason


def record(command: Sequence[str]) -> Recording:
    with tempfile.TemporaryDirectory(prefix="gpuvendor-record-") as name:
        folder = Path(name)
        env = os.environ | {"PYTHONPATH": process.search_path("PYTHONPATH", Path(__file__).with_name("hook"))}
        for source in _SOURCES:
            env |= source.environment(folder)
        try:
            # It is the user's own program, in the foreground: it keeps the terminal and has no time limit.
            code = subprocess.run(command, env=env, check=False).returncode
        except OSError as error:
            raise BadInput(
                f"{command[0]} cannot be run: {error.strerror}", "Check the command after --."
            ) from None
        return collect(folder, code)


def collect(folder: Path, code: int = 0) -> Recording:
    recording = Recording(code, Counter(), Counter())
    calls = [call for source in _SOURCES for call in source.read(folder)]
    for name, count, make_cases in calls:
        try:
            for case in make_cases():
                shrink.checkable(case)
                recording.calls[case] += count
        except ValueError as error:
            recording.left_out[f"{name}: {error}"] += count
        except (LookupError, TypeError, ArithmeticError):
            recording.left_out[f"{name}: its arguments are in a form that gpuvendor does not know"] += count
    return recording
