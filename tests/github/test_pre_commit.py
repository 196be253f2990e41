import os
import subprocess
import sys
from pathlib import Path

import yaml

from tests.pull_requests import TAG, cmake
from tests.support import Upstream

HOOKS = Path(__file__).parents[2] / ".pre-commit-hooks.yaml"


def test_the_hook_stops_a_commit_that_leaves_the_manifest_behind(pull, tmp_path, monkeypatch):
    def commit(*options):
        return subprocess.run(
            ["git", "commit", "-m", "Try", *options], cwd=pull.root, capture_output=True, text=True
        )

    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "pre-commit"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    hooks = Upstream(tmp_path / "hooks")
    hooks.release("v1", {HOOKS.name: HOOKS.read_text()})
    # The tool that is installed here, in place of an environment that pre-commit would fill from an index.
    repository = {"repo": hooks.url, "rev": "v1", "hooks": [{"id": "gpuvendor-status", "language": "system"}]}
    pull.write({".pre-commit-config.yaml": yaml.safe_dump({"repos": [repository]})})
    pull.base(also_pinned_in=[TAG])
    subprocess.run([sys.executable, "-m", "pre_commit", "install"], cwd=pull.root, check=True)

    pull.link("v1.1")
    refused = commit()
    assert (refused.returncode, "the gitlink" in refused.stderr) == (1, True)
    pull.link("v1.0")
    pull.write(cmake("v1.1"))
    refused = commit("--all")  # for which git gives the hook an index of its own
    assert (refused.returncode, "deps.cmake:1 says v1.1" in refused.stderr) == (1, True)
    pull.git("add", "deps.cmake")
    pull.run("bump", "lib", "--to", "v1.1", "--commit")
    pull.write({"main.c": "\n"})
    passed = commit("--all")
    assert (passed.returncode, "Passed" in passed.stderr) == (0, True), passed.stderr
