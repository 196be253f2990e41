"""Drawn projects are run by hand at both pins, and gpuvendor must agree.

`GPUVENDOR_TEST_ORACLE=500 pytest -m '' -n auto tests/oracle` draws that many.
"""

import os
import shutil
import subprocess

import pytest

from tests.oracle import projects
from tests.support import Folder, Upstream

QUICK = 4
DRAWS = int(os.environ.get("GPUVENDOR_TEST_ORACLE", "16"))


def passing_by_hand(drawn, folder, is_new):
    """The tests that pass in a fresh folder, each run by itself."""
    files, _, build = projects.project(drawn)
    Folder(folder).write(files)
    release = {name: text for name, text in projects.upstream(drawn, is_new).items() if text is not None}
    Folder(folder / "third_party/dep").write(release)

    def succeeds(command):
        return subprocess.run(command, shell=True, cwd=folder, capture_output=True).returncode == 0

    passing = (
        {name for name in drawn.tests if succeeds(projects.invocation(drawn, name))}
        if succeeds(build)
        else set()
    )
    shutil.rmtree(folder)
    return passing


@pytest.mark.parametrize(
    "seed", [seed if seed < QUICK else pytest.param(seed, marks=pytest.mark.slow) for seed in range(DRAWS)]
)
def test_a_release_is_safe_exactly_when_it_loses_nothing_by_hand(project, tmp_path, monkeypatch, seed):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    drawn = projects.draw(seed)
    before, after = (passing_by_hand(drawn, tmp_path / "by hand", is_new) for is_new in (False, True))
    assert before == set(projects.TESTS), drawn
    assert (after == before) == (drawn.change in projects.HARMLESS), drawn

    upstream = Upstream(tmp_path / "upstream")
    upstream.release("v1.0.0", projects.upstream(drawn, is_new=False))
    upstream.release("v1.1.0", projects.upstream(drawn, is_new=True))
    files, target, _ = projects.project(drawn)
    project.write(files)
    project.settings({"app": target})
    project.manifest("dep", {"git": upstream.url}, upstream.pin("v1.0.0"), drawn.vendor)
    project.commit()
    run = project.run("compare", "dep", "v1.0.0", "v1.1.0", code=None)
    assert run.out.startswith("safe: " if after == before else ("unsafe: ", "inconclusive: ")), (
        f"{drawn}\n{run.out}{run.err}"
    )
