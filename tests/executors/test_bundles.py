import json
import os
import shutil
import venv
import zipfile
from pathlib import Path

import pytest

from tests.support import Project, wheel

CMAKE = """
cmake_minimum_required(VERSION 3.20)
project(app C)
add_library(answer SHARED answer.c)
target_include_directories(answer PRIVATE third_party/lib)
add_executable(app app.c)
target_compile_definitions(app PRIVATE DATA="${CMAKE_SOURCE_DIR}/expected")
target_link_libraries(app answer)
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/empty)
file(CREATE_LINK ${CMAKE_SOURCE_DIR}/expected ${CMAKE_BINARY_DIR}/link SYMBOLIC)
enable_testing()
add_test(NAME answer COMMAND app WORKING_DIRECTORY ${CMAKE_BINARY_DIR}/empty)
add_test(NAME link COMMAND ${CMAKE_COMMAND} -E compare_files link ${CMAKE_SOURCE_DIR}/expected)
"""
READS_ITS_DATA = """
#include <stdio.h>
int answer(void);
int main(void) {
  int expected;
  FILE *file = fopen(DATA, "r");
  return !file || fscanf(file, "%d", &expected) != 1 || answer() != expected;
}
"""
BACKEND = """
import zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    answer = open("third_party/lib/lib.h").read().split("ANSWER")[1].strip()
    members = {
        "app.py": f"def main(): return {answer} != 42",
        "app-1.dist-info/METADATA": "Metadata-Version: 2.1\\nName: app\\nVersion: 1\\n",
        "app-1.dist-info/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
        "app-1.dist-info/entry_points.txt": "[console_scripts]\\ncheck-app = app:main\\n",
        "app-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(f"{folder}/app-1-py3-none-any.whl", "w") as made:
        for name, text in members.items():
            made.writestr(name, text)
    return "app-1-py3-none-any.whl"
"""


class Elsewhere(Project):
    """A machine with no project, no compiler, and nothing of the cache that built the bundle."""

    def __init__(self, root):
        super().__init__(root, init=False)
        self.bundle = root / "cell.bundle"

    def judge(self, code=0, bundle=None, **env):
        shutil.rmtree(os.environ["GPUVENDOR_CACHE_DIR"], ignore_errors=True)
        own = {"GPUVENDOR_CACHE_DIR": str(self.root / ("a cache with a long name " * 4)), "PATH": "/nowhere"}
        return self.run(
            "bundle", "run", bundle or self.bundle, "--json", "--offline", code=code, env=own | env
        )

    def altered(self, change):
        """A copy of the bundle, after `change` has had its table of contents and its other members."""
        with zipfile.ZipFile(self.bundle) as zipped:
            members = {name: zipped.read(name) for name in zipped.namelist()}
        contents = json.loads(members.pop("contents.json"))
        change(contents, members)
        with zipfile.ZipFile(self.root / "altered", "w") as zipped:
            for name, data in (members | {"contents.json": json.dumps(contents)}).items():
                zipped.writestr(name, data)
        return self.root / "altered"


@pytest.fixture
def there(tmp_path):
    return Elsewhere(tmp_path / "there")


def test_a_bundle_gives_the_report_that_compare_gives(app, there):
    (app.root / os.fsdecode(b"caf\xe9")).write_text("a name that is not UTF-8")
    app.commit()
    before = app.snapshot()
    direct = app.run("compare", "lib", "v1.0", "v1.1", "--json").json
    app.run("bundle", "pack", "lib", "v1.0", "v1.1", "-o", there.bundle)
    cells = [cell | {"from_bundle": True} for cell in direct["cells"]]
    assert there.judge().json == direct | {"cells": cells}
    assert (direct["verdict"], app.snapshot()) == ("safe", before)


def test_paths_in_binaries_links_and_ctest_files_follow_the_move(project, upstream, there):
    answer = '#include "lib.h"\nint answer(void) { return ANSWER; }\n'
    project.write({"CMakeLists.txt": CMAKE, "app.c": READS_ITS_DATA, "answer.c": answer, "expected": "42"})
    project.with_library(upstream, target={"build": {"cmake": "."}, "smoke": {"ctest": True}})
    project.run("bundle", "pack", "lib", "v1.0", "v1.2", "-o", there.bundle)
    run = there.judge(code=1)
    assert (run.cases("regressed"), run.cases("passed", "smoke")) == (["answer"], ["link"])


def test_a_wheel_runs_in_its_environment_and_only_with_the_same_python(project, upstream, there):
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    project.write({"pyproject.toml": system, "backend.py": BACKEND})
    project.with_library(upstream, target={"build": {"wheel": "."}, "smoke": {"run": "check-app"}})
    project.run("bundle", "pack", "lib", "v1.0", "v1.2", "-o", there.bundle)

    def another_install(contents, members):
        for entry in (entry for folder in contents["folders"].values() for entry in folder.values()):
            if entry[0] == "link" and entry[1].startswith("/"):
                entry[1] = "/nowhere/python"

    assert len(there.judge(1, there.altered(another_install)).findings("regressed", "smoke")) == 1
    other = there.altered(lambda contents, members: contents["machine"].update(python="cpython-39"))
    assert "cpython-39" in there.judge(3, other).json["reason"]


def test_a_library_that_was_left_out_is_found_by_its_digest(project, there, tmp_path, monkeypatch):
    def release(folder, version, answer):
        (tmp_path / "big.c").write_text(f"int answer(void) {{ return {answer}; }}")
        assert not os.system(f"cc -shared -fPIC -Wl,-soname,libbig.so {tmp_path}/big.c -o {tmp_path}/big.so")
        library = (tmp_path / "big.so").read_bytes() + os.urandom(1 << 20)
        wheel(folder, "big", version, {"lib/libbig.so": library})

    wheels, forged = tmp_path / "wheels", tmp_path / "forged"
    release(wheels, "1.0", 42), release(wheels, "2.0", 41), release(forged, "1.0", 42)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))
    build = {"run": 'cc main.c -L"$GPUVENDOR_DEP_BIG/lib" -lbig -o app'}
    project.settings({"app": {"uses": ["big"], "build": build, "smoke": {"run": "./app"}}})
    project.manifest("big", {"pypi": "big"}, {"version": "1.0"}, "cache", path=None)
    project.commit({"main.c": "int answer(void);\nint main(void) { return answer() != 42; }\n"})
    whole = there.root / "whole"
    project.run("bundle", "pack", "big", "1.0", "2.0", "-o", whole)
    assert (
        "left out: big 2.0"
        in project.run("bundle", "pack", "big", "1.0", "2.0", "--thin", "-o", there.bundle).out
    )
    assert there.bundle.stat().st_size < 1 << 20 < whole.stat().st_size
    assert there.judge(1, whole, PIP_FIND_LINKS="").findings("regressed", "smoke")
    assert "big 1.0 was left out" in there.judge(3, PIP_FIND_LINKS="").json["reason"]
    assert "digest" in there.judge(3, PIP_FIND_LINKS=str(forged)).json["reason"]
    assert there.judge(1).findings("regressed", "smoke")


def test_a_failed_build_still_gives_its_report_and_its_log(app, upstream, there):
    upstream.release("v2.0", {"lib.h": "#error no longer builds\n"})
    assert "nothing left to run" in app.run("bundle", "pack", "lib", "v1.0", "v2.0", "-o", there.bundle).out
    [finding] = there.judge(code=1).findings("regressed", "build")
    assert "no longer builds" in Path(finding["log"]).read_text()


def test_no_moved_pin_still_gives_its_report(app, there):
    app.run("bundle", "pack", "--base", "HEAD", "-o", there.bundle)
    assert there.judge().json["verdict"] == "up-to-date"


def test_a_case_that_the_move_broke_does_not_pass_for_known(project, upstream, there):
    results = '<testsuite><testcase name="fine"/><testcase name="data">'
    results += '<failure message="no %s"/></testcase></testsuite>'
    # Kept backwards, the path is in no form that could be rewritten.
    build = {"run": "pwd | rev > where"}
    smoke = {"run": f'printf \'{results}\' "$({shutil.which("rev")} where)" > "$GPUVENDOR_RESULT"; exit 1'}
    project.with_library(upstream, target={"build": build, "smoke": smoke})
    project.run("bundle", "pack", "lib", "v1.0", "v1.1", "-o", there.bundle)
    assert there.judge(code=3).cases("undecided") == ["data"]


def test_a_bundle_that_is_not_whole_or_does_not_fit_is_never_safe(app, there):
    app.run("bundle", "pack", "lib", "v1.0", "v1.1", "-o", there.bundle)
    data = there.bundle.read_bytes()
    there.write({"short": data[: len(data) // 2], "flipped": data[:99] + bytes([data[99] ^ 1]) + data[100:]})
    assert "cut short" in there.judge(2, "short").err
    assert "damaged" in there.judge(2, "flipped").err

    def first_folder(contents):
        return next(iter(contents["folders"].values()))

    def below_a_link(contents, members):
        first_folder(contents).update({"out": ["link", str(there.root), 0], "out/escaped": ["link", "x", 0]})

    for code, said, change in [
        (2, "is not whole", lambda contents, members: members.popitem()),
        (2, "is not whole", lambda contents, members: members.update({min(members): b"other bytes"})),
        (2, "packed by gpuvendor 0.0.1", lambda contents, members: contents.update(gpuvendor="0.0.1")),
        (2, "packed by another commit", lambda contents, members: contents.update(code="other", report=0)),
        (2, "damaged", lambda contents, members: contents.pop("report")),
        (2, "outside", lambda contents, members: first_folder(contents).update({"../up": ["folder", "", 0]})),
        (2, "", below_a_link),
        (3, "linux-s390x", lambda contents, members: contents["machine"].update(platform="linux-s390x")),
        (3, "no GPU", lambda contents, members: contents["jobs"][0]["cell"].update(backend="rocm")),
    ]:
        run = there.judge(code, there.altered(change))
        assert said in run.err + run.out
    assert not (there.root / "escaped").is_symlink()


@pytest.mark.parametrize("args", [[], ["lib", "v1.0"], ["lib", "v1.0", "v1.1", "--base", "HEAD"]])
def test_pack_takes_one_move(project, args):
    assert "NAME OLD NEW" in project.run("bundle", "pack", *args, "-o", "out", code=2).err


def packed_bytes(bundle):
    with zipfile.ZipFile(bundle) as zipped:
        return b"".join(map(zipped.read, zipped.namelist()))


def test_the_users_files_and_variables_stay_behind(project, upstream, there):
    env = {"HF_TOKEN": "$CI_HF", "LEVEL": "$$5 $CI_LEVEL", "HEADER": "$GPUVENDOR_DEP_LIB/lib.h"}
    smoke = './app && test -f "$HEADER" && test "$HF_TOKEN $LEVEL" = \'their-token $5 low\''
    project.with_library(upstream, target={"env": env, "smoke": {"run": smoke}})
    project.write({".env": "KEY=made-up-dotenv\n", "notes.txt": "made-up-notes"})
    mine = {"CI_HF": "made-up-token", "CI_LEVEL": "made-up-level", "OTHER_TOKEN": "made-up-other"}
    said = project.run("bundle", "pack", "lib", "v1.0", "v1.1", "-o", there.bundle, env=mine).out
    assert b"made-up" not in packed_bytes(there.bundle)
    assert "left out: notes.txt" in said and "$CI_LEVEL" in said
    assert "needs $CI_HF" in there.judge(3).json["reason"]
    notes = there.judge(CI_HF="their-token", CI_LEVEL="low").json["notes"]
    assert "the checks ran without the files that git does not track: .env, notes.txt" in notes


def test_ignored_files_that_trials_get_are_packed_unless_they_hold_secrets(app, there):
    settings = app.read("gpuvendor.yaml") + "include_ignored: [local]\n"
    app.commit({".gitignore": "local\n", "gpuvendor.yaml": settings})
    app.write({"local/.env": "HF_TOKEN=made-up-dotenv\n", "local/data": "wanted-data"})
    app.run("bundle", "pack", "lib", "v1.0", "v1.1", "-o", there.bundle)
    packed = packed_bytes(there.bundle)
    assert b"wanted-data" in packed and b"made-up" not in packed


def test_a_check_that_needs_an_untracked_file_is_no_evidence(project, upstream, there):
    cases = '<testsuite><testcase name="a"/><testcase name="b"/><testcase name="c">%s</testcase></testsuite>'
    smoke = f"""./app; printf '{cases}' "$(test -f extra || echo '<skipped/>')" > "$GPUVENDOR_RESULT" """
    project.with_library(upstream, target={"smoke": {"run": smoke}})
    project.write({"extra": ""})
    project.run("bundle", "pack", "lib", "v1.0", "v1.1", "-o", there.bundle)
    assert "extra" in there.judge(3).json["reason"]


def test_a_secret_that_the_build_wrote_down_is_not_packed(project, upstream, there):
    build = {"run": "env > settings && cc -Ithird_party/lib main.c -o app"}
    project.write({"compose.yml": "password: postgres\n"})
    project.with_library(upstream, target={"build": build})
    pack = "bundle", "pack", "lib", "v1.0", "v1.1", "-o", there.bundle
    assert "value of HF_TOKEN" in project.run(*pack, code=2, env={"HF_TOKEN": "made-up-token"}).err
    assert not there.bundle.exists()
    project.run("cache", "prune", "--all")
    project.run(*pack, env={"DB_PASSWORD": "postgres"})


def test_checks_run_on_the_python_of_the_machine_that_runs_them(project, upstream, there, tmp_path):
    project.with_library(upstream, target={"smoke": {"run": "./app && python -c 'import only_there'"}})
    project.run("bundle", "pack", "lib", "v1.0", "v1.1", "-o", there.bundle)
    venv.create(tmp_path / "theirs", symlinks=True)
    (next(tmp_path.glob("theirs/lib/*/site-packages")) / "only_there.py").touch()
    there.judge(PATH=f"{tmp_path}/theirs/bin")
