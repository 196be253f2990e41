import subprocess

import pytest

from tests.launch import TOOL


@pytest.fixture
def cache(own_machine):
    (own_machine / "cache").mkdir(exist_ok=True)
    return own_machine / "cache"


@pytest.fixture
def start():
    """Starts the tool in the background, and sees that it does not outlast the test."""
    started = []

    def start(project, *args):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen([*TOOL, *args], cwd=project.root, text=True, **pipes))
        return started[-1]

    yield start
    for run in started:
        with run:
            run.kill()
