import pytest
import yaml

from tests.support import Upstream


@pytest.fixture
def ready(project):
    project.settings()
    project.commit()
    return project


def manifest(project, name):
    return yaml.load(project.read(f"manifests/{name}.yaml"), yaml.BaseLoader)


def test_a_git_url_becomes_a_submodule_at_the_newest_release(ready, upstream):
    upstream.release("v8.0-beta")
    assert ready.run("add", upstream.url, "--name", "lib", "--json").json["vendor"] == "submodule"
    assert ready.pin() == upstream.pin("v1.2")
    assert ready.git("status", "--porcelain") == "A  .gitmodules\nA  manifests/lib.yaml\nA  third_party/lib"
    ready.run("status")
    assert ready.run("init", "--json").json["written"] == []


def test_a_copy_of_some_files_is_staged_though_git_ignores_their_kind(ready, upstream):
    ready.commit({".gitignore": "*.h\n"})
    ready.run("add", upstream.url, "--to", "v1.1", "--include", "lib.h", "--path", "vendor/lib")
    assert manifest(ready, "upstream")["vendor"] == "copy"
    assert ready.git("ls-files", "vendor") == "vendor/lib/LICENSE\nvendor/lib/lib.h"


@pytest.mark.parametrize(("typed", "version"), [("v1.0.0", "1.0.0"), ("v{version}", "1.1.0")])
def test_an_archive(ready, forge, typed, version):
    archives = f"{forge.url}/NVIDIA/cutlass/archive/refs/tags"
    ready.run("add", f"{archives}/{typed}.zip")
    assert manifest(ready, "cutlass")["source"] == {"url": f"{archives}/v{{version}}.zip"}
    assert ready.pin("cutlass")["version"] == version
    assert "ANSWER" in ready.read("third_party/cutlass/lib.h")
    assert ready.git("status", "--porcelain") == "A  manifests/cutlass.yaml"


def test_a_pypi_name(ready, forge):
    ready.run("add", "nvidia-cudnn-frontend")
    assert ready.read("third_party/nvidia-cudnn-frontend/include/lib.h") == "// 1.1.0\n"
    ready.run("add", "nvidia-cudnn-frontend==1.0.0", "--name", "old", "--no-path")
    assert (ready.pin("old")["version"], manifest(ready, "old").get("path")) == ("1.0.0", None)
    ready.run("status")


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["github.com/NVIDIA/cutlass"], 2, "no git URL, archive URL or PyPI name"),
        (["URL", "--name", "../x"], 2, "cannot name a dependency"),
        (["URL", "--name", "TAKEN"], 2, "manifests/taken.yaml exists"),
        (["URL", "--path", "src"], 2, "src is not empty"),
        (["URL", "--path", "../out"], 2, "not a path within the project"),
        (["URL", "--to", "v9"], 2, "no tag, branch or commit"),
        (["URL", "--include", "*.cu"], 2, "no file that matches"),
        (["nvidia-cudnn-frontend", "--vendor", "submodule"], 2, "needs a git source"),
        (["URL-gone"], 4, "upstream-gone"),
    ],
)
def test_a_refusal_changes_nothing(ready, upstream, arguments, code, words):
    ready.manifest("taken", {"git": upstream.url}, upstream.pin("v1.0"), "cache", path=None)
    ready.commit({"src/main.c": "\n"})
    before = ready.snapshot()
    assert (
        words in ready.run("add", *(each.replace("URL", upstream.url) for each in arguments), code=code).err
    )
    assert ready.snapshot() == before


def test_an_upstream_without_releases_asks_for_a_ref(ready, tmp_path):
    untagged = Upstream(tmp_path / "untagged")
    commit = untagged.commit({"lib.h": "\n"})
    assert "--to" in ready.run("add", untagged.url, code=2).err
    ready.run("add", untagged.url, "--to", "main")
    assert ready.pin("untagged") == {"commit": commit}


def test_a_failure_half_way_is_undone(ready, upstream):
    before, lock = ready.snapshot(), ready.root / ".git/index.lock"
    lock.touch()
    assert "index.lock" in ready.run("add", upstream.url, code=4).err
    lock.unlink()
    assert ready.snapshot() == before
    ready.run("add", upstream.url)
    ready.run("status")
