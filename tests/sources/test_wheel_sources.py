"""The pypi source, through the real pip and an index of our own."""

import io
import json
import os
import tarfile
import zipfile

import pytest
from packaging.tags import platform_tags

from gpuvendor.config.manifest import this_platform
from tests.sources.upstreams import Forge
from tests.support import serving, wheel

SOURCE = {"pypi": "Gv_Test.Lib"}
HEADERS = ["include/**"]


@pytest.fixture
def folder(tmp_path):
    for version in ("1.0", "1.9", "1.10", "1.11", "2.0rc1"):
        wheel(tmp_path / "wheels", "gv-test-lib", version, {"include/lib.h": version, "lib/__init__.py": ""})
    wheel(tmp_path / "wheels", "gv-test-lib", "0.9", {"lib/__init__.py": ""})
    return tmp_path / "wheels"


@pytest.fixture
def index(folder, monkeypatch):
    """1.11 is yanked, and only 1.10 and later are young. Gives the paths that were asked for."""
    asked = []

    class Index(Forge):
        def do_GET(self):
            asked.append(self.path)
            if self.path != "/simple/gv-test-lib/":
                return self.answer(403) if self.path.startswith("/bucket") else super().do_GET()
            listed = [
                {
                    "filename": path.name,
                    "url": f"/{path.name}",
                    "hashes": {},
                    "yanked": "-1.11-" in path.name and "it hangs",
                    "requires-python": ">=3.98" if "-1.13-" in path.name else None,
                    "upload-time": f"{2999 if '-1.1' in path.name else 2020}-01-01T00:00:00Z",
                }
                for path in folder.iterdir()
            ]
            page = json.dumps({"meta": {"api-version": "1.1"}, "name": "gv-test-lib", "files": listed})
            return self.answer(200, page.encode(), Content_Type="application/vnd.pypi.simple.v1+json")

    with serving(folder, Index) as server:
        monkeypatch.setenv("PIP_INDEX_URL", f"{server}/simple")
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{server}/bucket")
        yield asked


@pytest.fixture
def plain_index(index, monkeypatch):
    monkeypatch.delenv("PIP_EXTRA_INDEX_URL")
    return index


@pytest.fixture
def lib(project, plain_index):
    """At 1.9, with its digest."""
    project.vendored(SOURCE, {"version": "1.0"}, "cache", include=HEADERS).run("bump", "lib", "--to", "1.9")
    project.commit()
    return project


def test_a_bump_takes_the_newest_release_that_is_not_yanked(lib):
    before = lib.pin()
    lib.run("bump", "lib")
    assert lib.pin()["version"] == lib.read("third_party/lib/include/lib.h") == "1.10"
    assert lib.pin()["digest"] != before["digest"]
    assert lib.files() == ["include/lib.h", "licenses/LICENSE"]
    assert lib.newest("--offline") == (None, "")
    assert "1.11 was yanked: it hangs" in lib.run("bump", "lib", "--to", "v1.11.0").err
    assert lib.pin()["version"] == "1.11"
    assert lib.newest() == (None, "1.11 was yanked, or is not on the index")


def test_min_age_and_an_extra_index_that_answers_403(project, index):
    project.manifest("lib", SOURCE, {"version": "1.0"}, "cache", policy={"min_age": "3d"})
    assert project.newest() == ("1.9", "passed over 1.10: younger than policy.min_age (3d)")


def test_what_cannot_be_had_changes_nothing(lib, cold):
    assert "lib 0.9 has no file that matches include/**" in lib.refuses("bump", "lib", "--to", "0.9")
    assert "no wheel of Gv_Test.Lib 7.7" in lib.refuses("bump", "lib", "--to", "7.7")
    assert "no version '--pre'" in lib.refuses("bump", "lib", "--to=--pre")
    digest = lib.pin()["digest"]
    lib.manifest("lib", SOURCE, {"version": "1.9", "digest": "sha256:" + "0" * 64}, "cache", include=HEADERS)
    assert f"pin.digest: the files of lib 1.9 have the digest {digest}" in lib.refuses("sync")
    lib.manifest("lib", {"pypi": "gv-test-other"}, {"version": "1.9"}, "cache")
    assert "no wheel of gv-test-other" in lib.refuses("outdated")


def test_a_version_that_was_edited_without_its_digest_is_found(lib):
    lib.manifest("lib", SOURCE, lib.pin() | {"version": "1.10"}, "cache", include=HEADERS)
    assert "pin.digest" in lib.refuses("sync")


def test_a_wheel_folder_or_an_installed_copy_spares_the_download(lib, plain_index, tmp_path, monkeypatch):
    def elsewhere(name, **env):
        lib.git("clean", "-qfdx")
        return {"GPUVENDOR_CACHE_DIR": tmp_path / name, **env}

    plain_index.clear()
    page = {"PIP_FIND_LINKS": "../wheels " + os.environ["PIP_INDEX_URL"]}
    lib.run("sync", "--offline", env=elsewhere("folder", **page))
    with zipfile.ZipFile(tmp_path / "wheels/gv_test_lib-1.9-py3-none-any.whl") as zipped:
        zipped.extractall(tmp_path / "site")
    monkeypatch.syspath_prepend(tmp_path / "site")
    lib.run("sync", env=elsewhere("installed"))
    assert (lib.read("third_party/lib/include/lib.h"), plain_index) == ("1.9", [])
    (tmp_path / "site/include/lib.h").write_text("edited")
    assert "--offline is set" in lib.refuses("sync", "--offline", code=4, env=elsewhere("edited"))


def test_pip_s_other_settings(project, plain_index, tmp_path):
    project.manifest("lib", SOURCE, {"version": "1.0"}, "copy")
    (tmp_path / "constraints").write_text("gv-test-lib==1.9\n")
    told = project.refuses("sync", code=4, env={"PIP_CONSTRAINT": tmp_path / "constraints"})
    assert "pip's constraints rule out" in told
    constrained = {"PIP_CONSTRAINT": tmp_path / "constraints"}
    (tmp_path / "constraints").write_text("other==1\ngv.test.lib<1.10\ngv-test-lib<1; os_name == 'nt'\n")
    assert project.newest(env=constrained) == ("1.9", "passed over 1.10: outside pip's constraints (<1.10)")
    assert (
        project.run("bump", "lib", "--newest-safe", "--dry-run", "--json", env=constrained).json["verdict"]
        == "safe"
    )
    (tmp_path / "pip.conf").write_text("[global]\nquiet = 2\nno-binary = :all:\nrequire-virtualenv = true\n")
    assert project.newest(env={"PIP_CONFIG_FILE": tmp_path / "pip.conf"})[0] == "1.10"


def test_machine_code_has_a_digest_for_each_platform(project, plain_index, folder):
    wheel(folder, "gv-test-lib", "3.0", {"bin/tool": b"\x7fELF"})
    project.vendored(SOURCE, {"version": "1.0"}, "cache").run("bump", "lib", "--to", "3.0")
    assert list(project.pin()["digest"]) == [this_platform()]


@pytest.mark.parametrize("include", [None, ["lib"]])
def test_a_module_for_one_python_is_taken_only_by_include(project, plain_index, folder, include):
    module = "lib/_native.cpython-311-x86_64-linux-gnu.so"
    wheel(folder, "gv-test-lib", "3.0", {module: b"\x7fELF", "lib/lib.h": ""})
    project.vendored(SOURCE, {"version": "3.0"}, "cache", include=include)
    assert project.files() == [module] * bool(include) + ["lib/lib.h", "licenses/LICENSE"]


def test_neither_an_sdist_nor_the_project_s_own_python_is_run(project, plain_index, folder, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')".encode()
    with tarfile.open(folder / "gv_test_lib-5.0.tar.gz", "w:gz") as sdist:
        script = tarfile.TarInfo("gv_test_lib-5.0/setup.py")
        script.size = len(code)
        sdist.addfile(script, io.BytesIO(code))
    named_like_the_requirement = {
        "Gv_Test.Lib==5.0+a.tar.gz": (folder / "gv_test_lib-5.0.tar.gz").read_bytes()
    }
    project.write({"pip.py": code, **named_like_the_requirement})
    for version in ("5.0", "5.0+a.tar.gz"):
        project.manifest("lib", SOURCE, {"version": version}, "copy")
        assert "no wheel of" in project.refuses("sync", env={"PIP_NO_BINARY": "gv-test-lib"})
    assert not (tmp_path / "ran").exists()


def test_the_index_of_a_requirements_file_is_asked_and_a_stale_lock_is_told(project, tmp_path):
    for version in ("1.0", "1.1"):
        wheel(tmp_path / "site/gv-test-lib", "gv-test-lib", f"{version}+cu128", {"lib.h": version})
    stated = [{"file": "app/requirements.txt", "match": r"lib==(?P<version>[\w.+]+)"}]
    with serving(tmp_path / "site") as server:
        text = f"# --index-url {server}/old\r\n--extra-index-url \\\r\n  {server}\r\ngv-test-lib==1.0\r\n"
        lock = '[[package]]\nname = "gv-test-lib"\nversion = "1.0"\n'
        project.write(
            {"app/requirements.txt": text, "uv.lock": lock, "poetry.lock": lock.replace("1.0", "1.1")}
        )
        project.vendored(SOURCE, {"version": "1.0"}, "cache", also_pinned_in=stated)
        [change] = project.run("bump", "lib", "--json").json["changes"]
    assert project.read("app/requirements.txt") == text.replace("==1.0", "==1.1")
    assert change["notes"] == ["uv.lock is stale: it has Gv_Test.Lib 1.0; run `uv lock` after the move"]


def test_a_line_for_older_pythons_is_never_moved(project, plain_index):
    project.write({"requirements.txt": 'gv-test-lib==1.0 ; python_version <= "3.8"\n'})
    stated = [{"file": "requirements.txt", "match": r"lib==(?P<version>[\d.]+)"}]
    project.vendored(SOURCE, {"version": "1.0"}, "cache", also_pinned_in=stated)
    assert "requirements.txt:1: is only for python_version" in project.refuses("bump", "lib", "--to", "1.9")


def test_a_403_from_the_main_index_is_a_failure(project, index):
    project.manifest("lib", SOURCE, {"version": "1.0"}, "cache")
    swapped = {
        "PIP_INDEX_URL": os.environ["PIP_EXTRA_INDEX_URL"],
        "PIP_EXTRA_INDEX_URL": os.environ["PIP_INDEX_URL"],
    }
    assert "403" in project.refuses("outdated", code=4, env=swapped)


def test_releases_for_a_newer_python(project, plain_index, folder):
    for version, tag in {
        "1.12": "cp399-cp399-any",
        "1.13": "py3-none-any",
        "1.14": "cp399-cp399-win32",
    }.items():
        tag = tag.replace("cp399-any", f"cp399-{next(iter(platform_tags()))}")
        made = wheel(folder, "gv-test-lib", version, {"include/lib.h": version})
        made.rename(folder / made.name.replace("py3-none-any", tag))
    project.vendored(SOURCE, {"version": "1.10"}, "cache", include=HEADERS)
    assert project.newest() == ("1.13", "")
    for version in ("1.12", "1.13"):
        project.run("bump", "lib", "--to", version)
        assert project.read("third_party/lib/include/lib.h") == version
    project.manifest("lib", SOURCE, {"version": "1.10"}, "cache", policy={"min_age": "3d"})
    assert project.newest() == (None, "passed over 1.13 and 1 more: younger than policy.min_age (3d)")
    project.write({"requirements.txt": "gv-test-lib==1.10\n"})
    stated = [{"file": "requirements.txt", "match": r"lib==(?P<version>[\d.]+)"}]
    project.manifest("lib", SOURCE, {"version": "1.10"}, "cache", also_pinned_in=stated)
    newest, notes = project.newest()
    assert newest is None
    assert "passed over 1.12: its wheels need Python 3.99; take it with --to" in notes


def test_min_age_takes_no_wheel_of_unknown_age(project, plain_index, folder, tmp_path):
    project.manifest("lib", SOURCE, {"version": "1.0"}, "cache", policy={"min_age": "3d"})
    wheel(tmp_path / "site/gv-test-lib", "gv-test-lib", "1.10", {"lib.h": ""})
    local = {"PIP_FIND_LINKS": tmp_path / "site/gv-test-lib"}
    assert project.newest(env=local)[0] == "1.9"  # the index knows that 1.10 is young
    told = project.refuses("outdated", env=local | {"PIP_NO_INDEX": 1})
    assert "policy.min_age: 1.10 is in a wheel folder" in told
    with serving(tmp_path / "site") as server:
        told = project.refuses("outdated", env={"PIP_INDEX_URL": server})
    assert f"policy.min_age: {server}/gv-test-lib/ does not date its wheels" in told
