"""A target's `environment` as a file that is no lock: pyproject.toml, requirements or environment.yml."""

import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.environments.conftest import pinned
from tests.environments.shipped import BACKEND, BUILD_SYSTEM, CHECK, Index, pyproject, with_target
from tests.support import Project, wheel

pytestmark = pytest.mark.slow


@pytest.fixture
def usual(served, monkeypatch):
    """The index, as the user's own."""
    monkeypatch.setenv("PIP_INDEX_URL", served.url)
    return served


def test_a_range_keeps_its_lower_bound_and_widens_its_upper_only_if_asked(project, usual):
    usual.publish("lib", "0.5", "GOOD = False")
    usual.lib("1.1"), usual.lib("2.1")
    project.write({"pyproject.toml": pyproject("lib>=0.5,<2")})
    with_target(project, "pyproject.toml")
    assert "pyproject.toml requires <2" in project.run("bump", "lib", "--commit").out
    assert (project.pin(), project.read("pyproject.toml")) == ({"version": "1.1"}, pyproject("lib>=0.5,<2"))
    project.run("compare", "lib", "1.1", "0.5", code=1)
    project.run("bump", "lib", "--to", "2.1", "--commit")
    assert project.git("show", "HEAD:pyproject.toml") == pyproject("lib>=0.5,<3").strip()


def test_a_pin_with_a_range_gives_way_to_the_one_that_moves(project, usual):
    usual.publish("part", "2.0", "GOOD = True"), usual.lib("1.1", ["part==2.0"])
    project.write({"pyproject.toml": pyproject("lib", "part")})
    pinned(project, "part", "1.0")
    with_target(project, "pyproject.toml")
    project.run("bump", "lib")
    assert project.pin("part") == {"version": "2.0"}


def test_requirements_bring_their_includes_constraints_and_index(project, usual):
    gpu = Index(usual.folder.with_name("gpu"), usual.url.replace("simple", "gpu"))
    usual.lib("1.1"), usual.lib("1.2")
    gpu.publish("part", "1.0", "GOOD = True"), gpu.publish("part", "2.0", "GOOD = False")
    gpu.lib("1.0+cu128"), gpu.lib("1.1+cu128"), gpu.publish("lib", "1.2+cu128", "GOOD = False")
    project.write({"deps/common.txt": f"--index-url {gpu.url}\n-c held.txt\n", "deps/held.txt": "part<2\n"})
    project.write({"deps/train.txt": "-r common.txt\r\nlib==1.0  # ours\r\n"})
    with_target(project, "deps/train.txt")
    project.run("bump", "lib", code=1)
    project.run("bump", "lib", "--to", "1.1")
    assert project.read("deps/train.txt") == "-r common.txt\r\nlib==1.1  # ours\r\n"


def test_a_pyproject_brings_its_extras_its_groups_and_the_index_that_it_gives_uv(project, served):
    served.publish("tool", "1.0")
    more = '[project.optional-dependencies]\ngpu = ["lib"]\n[dependency-groups]\ntest = ["tool"]\n'
    more += f'[[tool.uv.index]]\nurl = "{served.url}"\ndefault = true\n'
    project.write({"pyproject.toml": pyproject(more=more)})
    environment = {"file": "pyproject.toml", "extras": ["gpu"], "groups": ["test"]}
    with_target(project, environment, {"run": "python -c 'import lib, tool'"}).run("test")


def test_a_group_that_holds_an_older_release_keeps_it(project, usual):
    usual.lib("0.5"), usual.lib("1.1")
    text = pyproject(more='[dependency-groups]\nnew = ["lib==1.0"]\noldest = ["lib==0.5"]\n')
    project.write({"pyproject.toml": text})
    pinned(project, "lib", "1.0")
    targets = {
        group: {"uses": ["lib"], "environment": {"file": "pyproject.toml", "groups": [group]}, "smoke": CHECK}
        for group in ("oldest", "new")
    }
    project.settings(targets)
    project.commit()
    project.run("compare", "lib", "1.0", "1.1", "--target", "oldest", code=3)
    assert "environment keeps lib 0.5 on both sides" in project.run("bump", "lib").out
    assert project.read("pyproject.toml") == text.replace("==1.0", "==1.1")


def test_a_package_that_comes_from_a_url_is_not_called_unsafe(project, usual):
    usual.lib("1.1")
    [present] = usual.folder.rglob("lib-1.0*.whl")
    project.write({"pyproject.toml": pyproject(f"lib @ {present.as_uri()}")})
    with_target(project, "pyproject.toml")
    assert "pyproject.toml takes it from a URL" in project.run("bump", "lib").out
    assert "gpuvendor verify" in project.run("bump", "lib", "--to", "1.1", code=2).err
    assert project.pin() == {"version": "1.0"}


def test_a_cell_chooses_the_python(project, usual):
    wanted = f"3.{sys.version_info.minor + 1}"
    if subprocess.run([find_uv_bin(), "python", "find", wanted], capture_output=True).returncode:
        pytest.skip(f"Python {wanted} is not installed")
    project.write({"pyproject.toml": pyproject("lib")})
    cells = {"later": {"backend": "host", "python": wanted}}
    with_target(
        project, "pyproject.toml", {"run": f"{CHECK['run']} && python -V | grep -F {wanted}."}, matrix=cells
    )
    project.run("test")


def test_a_python_that_is_not_installed_is_named(project, usual):
    project.write({"pyproject.toml": pyproject("lib")})
    with_target(project, "pyproject.toml", matrix={"future": {"backend": "host", "python": "3.99"}})
    run = project.run("test", code=None)
    assert run.code and "no Python 3.99" in run.out


def test_a_conda_file_brings_its_channels_its_python_and_its_pip_part(project, usual, channel, tmp_path):
    (tmp_path / ".condarc").unlink()
    python = f'#!/bin/sh\nexec {Path(sys.executable).resolve()} "$@"\n'
    channel("python", "3.11.0", {"bin/python": python})
    channel("driver", "12.4", {"share/driver": "12"}), channel("driver", "13.0", {"share/driver": "13"})
    for version, driver in (("1.0.0", "12"), ("1.1.0", "12"), ("2.0.0", "13")):
        channel("comms", version, {"bin/comms": f"#!/bin/sh\necho {version}\n"}, [f"driver {driver}.*"])
    text = f"channels: [{(tmp_path / 'channel').as_uri()}, nodefaults]\ndependencies:\n"
    text += "  - python=3.11\n  - driver=12\n  - comms=1.0.0\n  - pip:\n      - lib==1.0\n"
    text += "variables:\n  MODE: a $b\n"
    project.write({"environment.yml": text})
    pinned(project, "comms", "1.0.0", "conda")
    check = {"run": f"comms && [ \"$MODE\" = 'a $b' ] && {CHECK['run']}"}
    project.settings({"app": {"uses": ["comms"], "environment": "environment.yml", "smoke": check}})
    project.commit()
    [finding] = project.run("bump", "comms", "--json", code=1).findings("regressed")
    assert "driver" in finding["detail"]
    project.run("bump", "comms", "--to", "1.1.0")
    assert project.read("environment.yml") == text.replace("1.0.0", "1.1.0")


@pytest.mark.parametrize("is_pinned", [False, True])
def test_verify_tries_the_release_that_a_wider_range_lets_in(project, usual, is_pinned):
    usual.publish("part", "2.0", "GOOD = False")
    project.write({"pyproject.toml": pyproject("lib", "part<2")})
    if is_pinned:
        pinned(project, "part", "1.0")
    with_target(project, "pyproject.toml")
    project.write({"pyproject.toml": pyproject("lib", "part<3")})
    assert project.run("verify", "--base", "HEAD", "--json", code=1).cases("regressed") == ["(command)"]


def test_a_bump_tries_the_release_that_the_new_pin_lets_in(project, usual):
    usual.publish("part", "2.0", "GOOD = False")
    usual.lib("0.9", ["part<2"])
    project.write({"requirements.txt": "lib==0.9\n"})
    with_target(project, "requirements.txt")
    pinned(project, "lib", "0.9")
    project.commit()
    assert "part (1.0 to 2.0)" in project.run("bump", "lib", code=1).out


def test_a_conda_file_is_read_as_conda_reads_it_and_a_wider_range_is_tried(project, channel):
    (
        channel("part", "1.0", {"bin/part": "#!/bin/sh\n"}),
        channel("part", "2.0", {"bin/part": "#!/bin/sh\nfalse\n"}),
    )
    for build, version in enumerate(("1.0.0", "1.1.0")):
        channel("lib", version, {"bin/lib": f"#!/bin/sh\npart # {version}\n"}, build=build)
    project.write({"environment.yml": "dependencies:\n  - lib=1.0.0=0\n  - part 1.0\n"})
    pinned(project, "lib", "1.0.0", "conda")
    project.settings({"app": {"uses": ["lib"], "environment": "environment.yml", "smoke": {"run": "lib"}}})
    project.commit()
    project.run("bump", "lib", "--commit")
    assert project.read("environment.yml") == "dependencies:\n  - lib==1.1.0\n  - part 1.0\n"
    project.write({"environment.yml": project.read("environment.yml").replace("part 1.0", "part")})
    assert project.run("verify", "--base", "HEAD", "--json", code=1).cases("regressed") == ["(command)"]


def test_verify_judges_a_moved_build_requirement(project, usual):
    usual.publish("lib", "1.1", "GOOD = False")
    more = '[build-system]\nrequires = ["lib==1.0"]\n[tool.uv]\npackage = false\n'
    project.write({"pyproject.toml": pyproject(more=more)})
    with_target(project, "pyproject.toml")
    project.write({"pyproject.toml": pyproject(more=more.replace("1.0", "1.1"))})
    assert project.run("verify", "--base", "HEAD", "--json", code=1).cases("regressed") == ["(command)"]


def test_requirements_bring_their_wheel_folder_and_the_pins_of_an_editable_package(tmp_path, served):
    project = Project(tmp_path / "my project")
    for version in ("1.0", "1.1"):
        wheel(project.root / "wheels", "lib", version, {"lib.py": f"GOOD = {version}\n"})
    project.write({"pyproject.toml": pyproject("lib==1.0", more=BUILD_SYSTEM), "backend.py": BACKEND})
    project.write({"requirements.txt": "--no-index\n--find-links wheels\n-e .\n"})
    with_target(project, "requirements.txt").run("bump", "lib")
    assert '"lib==1.1"' in project.read("pyproject.toml")
