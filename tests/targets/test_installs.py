"""Whatever a build or a check installs, the user's Python and gpuvendor's own stay as they were."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from gpuvendor.system import pip_settings, trees
from gpuvendor.targets import venvs
from tests.support import Folder, wheel

pytestmark = pytest.mark.slow

BACKEND = """
import zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    answer = open("third_party/lib/lib.h").read().split("ANSWER")[1].strip()
    with zipfile.ZipFile(f"{folder}/app-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("app.py", f"ANSWER = {answer}")
        wheel.writestr("app-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1\\n")
        wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("app-1.dist-info/RECORD", "")
    return "app-1-py3-none-any.whl"
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
HAS_NEW_HELPER = "python -c 'import helper; assert helper.VERSION == 2'"


class Machine:
    """A user's environment with pip, `helper` 1 and its script, and a copy of gpuvendor's environment."""

    def __init__(self, root):
        self.users, self.tools, self.elsewhere = root / "users", root / "tools", root / "elsewhere"
        for home in (self.users, self.tools):
            venv.create(home, symlinks=True)
            shutil.copytree(venvs.pip_folder(), self.site(home) / "pip")
        # Only pip is copied. gpuvendor's other packages are seen where they are.
        (self.site(self.tools) / "tool.pth").write_text(
            f"import site; site.addsitedir({str(venvs.pip_folder().parent)!r})\n"
        )
        entry = "[console_scripts]\ncheck-app = helper:main\n"
        for version in (1, 2):
            code = f"VERSION = {version}\ndef main():\n    import app\n    return app.ANSWER != 42\n"
            files = {"helper.py": code, f"helper-{version}.dist-info/entry_points.txt": entry}
            wheel(root / "wheels", "helper", str(version), files)
        wheel(root / "wheels", "pip", "99", {"pip/__init__.py": "__version__ = '99'\n"})
        self.env = os.environ | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(root / "wheels")}
        self.env |= {"PATH": f"{self.users}/bin:{os.environ['PATH']}", "VIRTUAL_ENV": str(self.users)}
        self.env |= {"HOME": str(root), "UV_OFFLINE": "1"}
        self.env.pop("PIP_CONFIG_FILE", None)
        pip = [self.users / "bin/python", "-m", "pip"]
        subprocess.run([*pip, "install", "-q", "helper==1"], env=self.env, check=True)
        Folder(self.users).write({"bin/pip": f"#!{self.users}/bin/python\nimport pip.__main__\n"})
        (self.users / "bin/pip").chmod(0o755)

    @staticmethod
    def site(home):
        return next(home.glob("lib/*/site-packages"))

    def hashes(self):
        homes = (self.users, self.tools, self.elsewhere)
        return {home / name: trees.identify(home / name) for home in homes for name in trees.walk(home)}

    def run(self, project, *args, code=0, **env):
        before = self.hashes()
        argv = [self.tools / "bin/python", "-m", "gpuvendor", *args]
        done = subprocess.run(argv, cwd=project.root, env=self.env | env, capture_output=True, text=True)
        assert self.hashes() == before
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def with_target(project, upstream):
    project.write({"backend.py": BACKEND, "pyproject.toml": PYPROJECT})

    def add(build, smoke):
        return project.with_library(upstream, target={"build": build, "smoke": {"run": smoke}})

    return add


def test_each_pin_gets_its_own_install_and_the_users_script_runs_it(machine, with_target):
    project = with_target({"run": "pip install --no-build-isolation ."}, "check-app")
    assert "regressed" in machine.run(project, "bump", "lib", "--dry-run", "--json", code=1)


@pytest.mark.parametrize("build", [None, {"run": "pip3 install helper==2"}, {"wheel": "."}])
def test_upgrades_and_removals_stay_in_the_trial(machine, with_target, build):
    commands = [
        "cat third_party/lib/lib.h",
        "python -m pip uninstall -y helper",
        """python -c 'import os, sys; os.execl(sys.executable, sys.executable, "-m", "pip", "install", "-U",
            "helper")'""",
        HAS_NEW_HELPER,
        "pip install --upgrade pip",
        "python -c 'import pip; assert pip.__version__ == \"99\"'",
    ]
    machine.run(with_target(build, " && ".join(commands)), "test")


@pytest.mark.parametrize("setting", ["PIP_PREFIX", "PIP_TARGET", "~/.config/pip/pip.conf", "users/pip.conf"])
def test_pips_settings_send_no_install_elsewhere(machine, with_target, tmp_path, setting):
    project, env = with_target({"wheel": ".", "isolation": False}, "check-app && pip install helper==2"), {}
    if setting.startswith("PIP_"):
        env[setting] = str(machine.elsewhere)
    else:
        links = machine.env.pop("PIP_FIND_LINKS")  # the file's other settings must still hold
        text = f"[global]\nfind-links = {links}\n[install]\nprefix = {machine.elsewhere}\n"
        Folder(tmp_path).write({setting.removeprefix("~/"): text})
    machine.run(project, "test", **env)


def test_a_user_install_works_and_stays_in_the_trial(machine, with_target):
    settings = machine.users / "pyvenv.cfg"
    settings.write_text(settings.read_text().replace("packages = false", "packages = true"))
    project = with_target({"run": "pip install --user --no-build-isolation ."}, "check-app")
    machine.run(project, "test", PYTHONUSERBASE=str(machine.elsewhere))


def test_a_python_that_is_not_virtual_refuses_to_install(machine, with_target):
    python = Path(sys.executable).resolve()
    pip = f"{python} {machine.site(machine.users)}/pip install --target {machine.elsewhere} helper"
    assert "virtualenv" in machine.run(with_target({"run": pip}, "true"), "build", code=1)


@pytest.mark.skipif(not shutil.which("uv"), reason="uv is not installed")
@pytest.mark.parametrize("is_active", [True, False])
def test_uv_installs_in_the_trial(machine, with_target, is_active):
    install = 'uv pip install --system --no-index -f "$PIP_FIND_LINKS" helper==2'
    project = with_target({"run": f"cat third_party/lib/lib.h && {install}"}, HAS_NEW_HELPER)
    if is_active:
        machine.env |= {"UV_SYSTEM_PYTHON": "1", "UV_PYTHON": str(machine.users / "bin/python")}
    else:
        del machine.env["VIRTUAL_ENV"]
    machine.run(project, "test")


def test_an_environment_that_a_build_names_by_its_path_is_no_evidence(machine, with_target):
    python = f"{machine.users}/bin/python"
    project = with_target({"run": f"{python} -m pip install --no-build-isolation ."}, "check-app")
    project.run("compare", "lib", "v1.2", "v1.1", env=machine.env, code=3)


def test_settings_with_no_location_are_left_to_pip(tmp_path):
    Folder(tmp_path).write({"pip.conf": "[global]\ntimeout = 5\n"})
    assert pip_settings.without_locations({"PIP_CONFIG_FILE": str(tmp_path / "pip.conf")}) == {}
