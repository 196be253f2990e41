"""Repositories with SHA-256, and settings that git applies only within the project."""

import pytest

from tests.support import Upstream


def test_a_project_with_sha256(project, upstream):
    (project.root / ".git").rename(project.root.with_name("sha1"))
    project.git("init", "-q", "--object-format=sha256")
    project.vendored({"git": upstream.url}, upstream.pin("v1.0")).run("bump", "lib", "--commit")
    assert [row["cell"] for row in project.run("matrix", "--base", "HEAD~").json["include"]] == ["host"]
    assert project.run("verify", "--base", "HEAD~", "--json").json["verdict"] == "safe"


@pytest.fixture
def sha256(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("GIT_DEFAULT_HASH", "sha256")
        made = Upstream(tmp_path / "sha256")
    for tag in ("v1.0", "v1.1"):
        made.release(tag, {"lib.h": tag})
    return made


def test_an_upstream_with_sha256_has_its_log_and_its_dates(project, sha256):
    sha256.git("config", "uploadpack.allowFilter", "true")
    project.vendored({"git": sha256.url}, sha256.pin("v1.0"), policy={"min_age": "0s"})
    [change] = project.run("bump", "lib", "--json").json["changes"]
    assert (change["new"]["version"], [line[11:] for line in change["log"]]) == ("v1.1", ["Release v1.1"])


def test_a_submodule_with_another_hash_than_the_project_s_is_refused(project, sha256):
    project.manifest("lib", {"git": sha256.url}, sha256.pin("v1.0"))
    assert "vendor: copy" in project.refuses("sync")
    assert "vendor: copy" in project.refuses("bump", "lib")
    project.write({"manifests/lib.yaml": None})
    project.settings()
    assert "vendor: copy" in project.refuses("add", sha256.url, "--name", "other")


@pytest.mark.parametrize("vendor", ["copy", "submodule"])
def test_a_mirror_that_is_set_for_the_project_s_folder_alone(project, upstream, tmp_path, vendor):
    gone = (tmp_path / "gone").as_uri()
    (tmp_path / "work").write_text(f'[url "{upstream.url}"]\ninsteadOf = {gone}\n')
    project.git("config", "--global", f"includeIf.gitdir:{tmp_path}/elsewhere/.path", tmp_path / "work")
    project.manifest("lib", {"git": gone}, upstream.pin("v1.0"), vendor)
    assert "cannot reach" in project.refuses("sync", code=4)
    project.git("config", "--global", f"includeIf.gitdir:{project.root}/.path", tmp_path / "work")
    project.run("sync")
    project.commit()
    [change] = project.run("bump", "lib", "--json").json["changes"]
    assert (change["new"]["version"], len(change["log"])) == ("v1.2", 2)


def test_a_setting_after_the_include_still_wins(project, upstream, tmp_path):
    (tmp_path / "work").write_text("[protocol]\nversion = 9\n")
    project.git("config", "--global", f"includeIf.gitdir:{project.root}/.path", tmp_path / "work")
    project.manifest("lib", {"git": upstream.url}, upstream.pin("v1.0"), "copy")
    assert "protocol.version" in project.refuses("outdated", code=4)
    project.git("config", "--global", "protocol.version", "2")
    assert project.newest()[0] == "v1.2"
