"""A target's `environment` as a lock, with real uv, Poetry and pixi."""

import os
import re
import sys

import pytest

from tests.environments.conftest import pinned
from tests.environments.shipped import (
    BACKEND,
    BUILD_SYSTEM,
    CHECK,
    locked_by_uv,
    pyproject,
    tool,
    with_target,
)

pytestmark = pytest.mark.slow


def conflict(run):
    [finding] = run.findings("regressed")
    return finding["detail"]


def newer_releases(index):
    """lib 1.1 works with the locked part, and not with the newest. lib 1.2 needs that one."""
    index.publish("part", "2.0", "GOOD = False")
    index.lib("1.1")
    index.lib("1.2", ["part>=2"])


def test_a_bump_commits_the_smallest_change_of_the_lock_and_a_second_verdict_installs_nothing(
    project, served
):
    locked_by_uv(project, served, "lib>=1")
    declared = project.read("pyproject.toml")
    newer_releases(served)
    before = project.snapshot()
    assert "part (1.0 to 2.0)" in project.run("bump", "lib", "--json", code=1).out
    assert project.snapshot() == before
    assert "Installing" in project.run("bump", "lib", "--to", "1.1", "--dry-run").err
    said = project.run("bump", "lib", "--to", "1.1", "--commit").err
    assert "Installing" not in said and "Locking" not in said
    assert project.git("status", "--porcelain") == ""
    assert "lib-1.1-" in project.read("uv.lock") and "part-1.0-" in project.read("uv.lock")
    assert project.read("pyproject.toml") == declared
    tool(project, "uv", "lock", "--check")


def test_an_exact_pin_moves_with_its_lock_and_takes_another_manifest_along(project, served):
    locked_by_uv(
        project,
        served,
        "lib==1.0",
        environment={"file": "uv.lock", "groups": ["test"]},
        more='[dependency-groups]\ntest = ["part<3"]\n',
    )
    pinned(project, "part", "1.0")
    project.commit()
    served.publish("part", "2.0", "GOOD = True"), served.publish("part", "3.0", "GOOD = True")
    served.lib("1.1", ["part>=2"]), served.lib("1.2", ["part>=3"])
    assert "part<3" in conflict(project.run("bump", "lib", "--json", code=1))
    assert "cannot be locked" in project.run("bump", "lib", "--accept", "I want it", code=2).err
    project.write({"pyproject.toml": project.read("pyproject.toml") + "# not committed\n"})
    project.run("bump", "lib", "--to", "1.1")
    assert '"lib==1.1"' in project.git("show", ":pyproject.toml") and project.git("diff") == ""
    assert (project.pin("lib"), project.pin("part")) == ({"version": "1.1"}, {"version": "2.0"})
    tool(project, "uv", "lock", "--check")


def test_verify_judges_a_change_of_the_lock_alone_and_bisect_names_the_package(project, served):
    for name in ("first", "last"):
        served.publish(name, "1.0")
    locked_by_uv(project, served, "lib>=1", "first", "last")
    served.publish("first", "2.0"), served.publish("last", "2.0")
    tool(project, "uv", "lock", "--upgrade")
    project.commit()
    assert "first (1.0 to 2.0)" in project.run("verify", "--base", "HEAD^").out
    served.publish("part", "2.0", "GOOD = False")
    served.lib("1.1", ["part==2.0"])  # so that no tool would lock one without the other
    tool(project, "uv", "lock", "--upgrade")
    project.commit()
    found = project.run("bisect", "--base", "HEAD~2", "--json", code=1).json["first_bad"]
    assert (found["name"], found["version"]) == ("part", "2.0")
    assert "uv.lock has 1.1" in project.run("status", code=1).out
    project.run("sync")
    assert project.pin() == {"version": "1.1"} and project.git("diff", "HEAD", "--", "uv.lock") == ""


def test_bisect_finds_the_release_of_a_pin_whose_neighbours_are_harmless(project, served):
    locked_by_uv(project, served, "lib>=1")
    served.publish("part", "2.0", "GOOD = True")
    served.lib("1.1")
    for version in ("1.2", "1.3"):
        served.publish("lib", version, "GOOD = False", ["part"])
    tool(project, "uv", "lock", "--upgrade")
    found = project.run("bisect", "--base", "HEAD", "--json", code=1).json["first_bad"]
    assert (found["name"], found["version"]) == ("lib", "1.2")


def test_a_change_that_leaves_the_lock_stale_or_unjudged_is_not_safe(project, served):
    locked_by_uv(project, served, "lib>=1")
    served.lib("1.1")
    pinned(project, "lib", "1.1")
    assert "uv.lock has 1.0" in project.run("verify", "--base", "HEAD", code=3).out
    project.git("checkout", ".")
    project.write({"pyproject.toml": project.read("pyproject.toml").replace("lib>=1", "lib>=0.9")})
    assert "needs to be updated" in conflict(project.run("verify", "--base", "HEAD", "--json", code=1))
    project.settings({"app": {"uses": ["lib"], "smoke": CHECK}})
    project.commit()
    tool(project, "uv", "lock", "--upgrade")
    assert "no target has `environment: uv.lock`" in project.run("verify", "--base", "HEAD", code=3).out


def test_a_release_that_drops_a_supported_python_is_passed_over(project, served):
    locked_by_uv(project, served, "lib>=1", python="3.9")
    served.lib("1.1", python="3.9"), served.lib("1.2", python="3.10")
    [listed] = project.run("outdated", "--json").json["dependencies"]
    assert listed["newest"]["version"] == "1.1" and "1.2: it drops Python 3.9" in listed["notes"][0]


def test_with_no_build_a_trial_installs_the_project_from_its_own_copy_with_the_extras(project, served):
    more = '[project.optional-dependencies]\ngpu = ["lib"]\n'
    more += BUILD_SYSTEM
    project.write({"backend.py": BACKEND, "src/app.py": "from lib import GOOD\n"})
    locked_by_uv(project, served, more=more)
    with_target(
        project,
        {"file": "uv.lock", "extras": ["gpu"]},
        {"run": "uv run python -c 'import app; assert app.GOOD'"},
    )
    newer_releases(served)
    path = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}  # noqa: PTH120
    assert project.run("bump", "lib", "--json", code=1, env=path).cases("regressed") == ["(command)"]


@pytest.mark.parametrize("file", ["pylock.toml", "requirements.txt"])
def test_a_file_that_uv_compiled_moves_with_its_hashes_and_its_neighbours(project, served, file):
    project.write({"requirements.in": "lib\n"})
    options = ["--generate-hashes", "--emit-index-url"] if file.endswith(".txt") else []
    tool(
        project,
        "uv",
        "pip",
        "compile",
        "requirements.in",
        f"--default-index={served.url}",
        "-o",
        file,
        *options,
    )
    with_target(project, file)
    for name in ("part", "added"):
        served.publish(name, "2.0", "GOOD = True")
    served.lib("1.1", ["part>=2", "added"])
    project.run("bump", "lib", "--commit", env={} if options else {"PIP_INDEX_URL": served.url})
    tool(project, "uv", "venv")
    tool(project, "uv", "pip", "install", "--python=.venv", "--require-hashes", "-r", file)
    installed = sorted(path.name for path in project.root.glob(".venv/lib/*/*/*.dist-info"))
    assert installed == ["added-2.0.dist-info", "lib-1.1.dist-info", "part-2.0.dist-info"]


def test_poetry_locks_and_installs(project, served, monkeypatch):
    monkeypatch.setenv("POETRY_VIRTUALENVS_CREATE", "false")
    own = f'[tool.poetry]\npackage-mode = false\n[[tool.poetry.source]]\nname = "own"\nurl = "{served.url}"\n'
    project.write(
        {"pyproject.toml": pyproject(more=own + '[tool.poetry.group.gpu.dependencies]\nlib = "^1.0"\n')}
    )
    declared = project.read("pyproject.toml")
    tool(project, "poetry", "lock")
    with_target(project, "poetry.lock")
    newer_releases(served)
    project.run("bump", "lib", "--to", "1.1", "--commit")
    assert "lib-1.1-" in project.read("poetry.lock") and "part-1.0-" in project.read("poetry.lock")
    assert project.read("pyproject.toml") == declared and "gpuvendor" not in project.read("poetry.lock")
    tool(project, "poetry", "check", "--lock")


def test_a_missing_tool_is_named_with_how_to_get_it(project, served, tmp_path):
    project.write(
        {"pyproject.toml": pyproject("lib"), "poetry.lock": '[[package]]\nname = "lib"\nversion = "1.0"\n'}
    )
    with_target(project, "poetry.lock")
    folders = [
        folder for folder in os.environ["PATH"].split(":") if not os.access(f"{folder}/poetry", os.X_OK)
    ]
    assert "pipx install poetry" in project.run("test", code=None, env={"PATH": ":".join(folders)}).out


def test_pixi_locks_and_installs(project, served, channel, tmp_path):
    def publish(name, version, script, depends=()):
        channel(name, version, {f"bin/{name}": f"#!/bin/sh\n{script} # {version}\n"}, depends)

    publish("part", "1.0", "true"), publish("lib", "1.0", "part", ["part"])
    platform = "linux-64" if os.uname().machine == "x86_64" else "linux-aarch64"
    manifest = f'[workspace]\nchannels = ["{(tmp_path / "channel").as_uri()}"]\nplatforms = ["{platform}"]\n'
    manifest += '[feature.gpu.dependencies]\nlib = ">=1,<2"\n[environments]\ntest = ["gpu"]\n'
    manifest += (
        '[activation]\nscripts = ["on.sh"]\nenv = {MODE = "default", DATA = "$PIXI_PROJECT_ROOT/on.sh"}\n'
    )
    manifest += '[feature.gpu.target.linux.activation.env]\nMODE = "$BASE-gpu"\n'
    project.write({"pixi.toml": manifest, "on.sh": "export BASE=on\n"})
    tool(project, "pixi", "lock")
    pinned(project, "lib", "1.0", "conda")
    environment = {"file": "pixi.lock", "groups": ["test"]}
    check = {"run": 'lib && [ "$MODE $DATA" = "on-gpu $PWD/on.sh" ]'}
    project.settings({"app": {"uses": ["lib"], "environment": environment, "smoke": check}})
    project.commit()
    publish("part", "2.0", "false"), publish("lib", "1.1", "part", ["part"])
    publish("lib", "1.2", "part", ["part >=2"]), publish("lib", "2.0", "true")
    run = project.run("bump", "lib", "--json", code=1)
    assert run.cases("regressed") == ["(command)"] and "pixi.toml requires <2" in run.out
    project.run("bump", "lib", "--to", "1.1", "--commit")
    assert "lib-1.1-" in project.read("pixi.lock") and "part-1.0-" in project.read("pixi.lock")
    assert project.read("pixi.toml") == manifest
    tool(project, "pixi", "lock", "--check")


def test_one_pixi_lock_is_judged_and_written_for_all_of_its_environments(project, served, channel, tmp_path):
    channel("lib", "1.0", {"bin/lib": "#!/bin/sh\n"})
    platform = "linux-64" if os.uname().machine == "x86_64" else "linux-aarch64"
    manifest = f'[workspace]\nchannels = ["{(tmp_path / "channel").as_uri()}"]\nplatforms = ["{platform}"]\n'
    manifest += '[feature.cpu.dependencies]\nlib = "*"\n[feature.gpu.dependencies]\nlib = "*"\n'
    project.write({"pixi.toml": manifest + '[environments]\ncpu = ["cpu"]\ngpu = ["gpu"]\n'})
    tool(project, "pixi", "lock")
    pinned(project, "lib", "1.0", "conda")
    target = {"uses": ["lib"], "smoke": {"run": "lib"}}
    names = "cpu", "gpu"
    project.settings(
        {name: target | {"environment": {"file": "pixi.lock", "groups": [name]}} for name in names}
    )
    project.commit()
    channel("lib", "1.1", {"bin/lib": "#!/bin/sh\ntrue\n"})
    project.run("bump", "lib")
    assert "lib-1.1-" in project.read("pixi.lock") and "lib-1.0-" not in project.read("pixi.lock")


def test_a_cell_whose_fork_cannot_move_neither_blocks_a_bump_nor_speaks_for_it(project, served):
    served.publish("cap", "1.0", requires=["lib<1.1"]), served.lib("1.1")
    more = '[project.optional-dependencies]\nnew = ["lib>=1.1"]\nold = ["cap"]\n'
    locked_by_uv(project, served, more=more + '[tool.uv]\nconflicts = [[{extra = "new"}, {extra = "old"}]]\n')
    targets = {
        name: {
            "uses": ["lib"],
            "cells": [name],
            "environment": {"file": "uv.lock", "extras": [name]},
            "smoke": CHECK,
        }
        for name in ("new", "old")
    }
    project.settings(targets, matrix={name: {"backend": "host"} for name in targets})
    project.commit()
    served.lib("1.2")
    cells = project.run("bump", "lib", "--json").json["cells"]
    assert {cell["name"]: cell.get("covers", []) for cell in cells} == {"new": ["lib"], "old": []}
    served.lib("1.3")
    project.settings(
        {name: target | {"cells": ["new"]} for name, target in targets.items()},
        matrix={"new": {"backend": "host"}},
    )
    project.commit()
    project.run("bump", "lib", "--dry-run")


def test_a_fork_that_holds_another_version_is_left_alone(project, served):
    served.lib("0.5")
    more = '[project.optional-dependencies]\nnew = ["lib>=1"]\nold = ["lib==0.5"]\n'
    more += '[tool.uv]\nconflicts = [[{extra = "new"}, {extra = "old"}]]\n'
    locked_by_uv(project, served, more=more, environment={"file": "uv.lock", "extras": ["new"]})
    declared = project.read("pyproject.toml")
    served.lib("1.1")
    project.run("bump", "lib")
    assert project.read("pyproject.toml") == declared
    assert re.findall(r"lib-([\d.]+)-py3", project.read("uv.lock")) == ["0.5", "1.1"]
