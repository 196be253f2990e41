import importlib.util

from tests.support import wheel

PYPROJECT = """
[build-system]
requires = ["toy-headers>=1.0"]
build-backend = "backend"
backend-path = ["."]
"""
BACKEND = """
import zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    from toy_headers import ANSWER

    info = "toy_app-1.dist-info/"
    with zipfile.ZipFile(f"{folder}/toy_app-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("toy_app.py", f"ANSWER = {ANSWER} + {config_settings['offset']}")
        wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\\nName: toy-app\\nVersion: 1\\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(info + "RECORD", "toy_app.py,,\\n")
    return "toy_app-1-py3-none-any.whl"
"""


def test_a_python_project_is_built_against_the_candidate_requirement(project, tmp_path, monkeypatch):
    for version, answer in (("1.0", 40), ("1.1", 39)):
        wheel(
            tmp_path / "wheels", "toy-headers", version, {"toy_headers/__init__.py": f"ANSWER = {answer}\n"}
        )
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    project.write({"pyproject.toml": PYPROJECT, "backend.py": BACKEND})
    others = [{"file": "pyproject.toml", "match": r"toy-headers>=(?P<version>[\d.]+)"}]
    project.manifest(
        "lib", {"pypi": "toy-headers"}, {"version": "1.0"}, "cache", path=None, also_pinned_in=others
    )
    smoke = {"run": "python -c 'import toy_app; assert toy_app.ANSWER == 42'"}
    project.settings(
        {"app": {"uses": ["lib"], "build": {"wheel": ".", "options": {"offset": "2"}}, "smoke": smoke}}
    )
    run = project.run("bump", "lib", "--json", code=1)
    assert (run.cases("passed", "build"), run.cases("regressed", "smoke")) == ([""], ["(command)"])
    assert importlib.util.find_spec("toy_app") is None
