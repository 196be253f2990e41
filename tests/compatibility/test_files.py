"""Manifests, project files and reports that any release wrote still open, whole.

`projects/every-key` is the one that no command wrote: it uses every key that its release added.
"""

import json
import re
import shutil

import msgspec
import pytest

from gpuvendor.config import document
from gpuvendor.config import project as projects
from gpuvendor.report import document as reports
from gpuvendor.report import files
from tests.compatibility import scripts
from tests.compatibility.record import HERE, RELEASES, REPOSITORY, recorded
from tests.support import Project


def for_each(pattern):
    paths = [path for release in RELEASES for path in sorted(release.glob(pattern))]
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(HERE)))


def stated(value):
    """A model as its file would state it."""
    if isinstance(value, dict):
        return {key: stated(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [stated(item) for item in value]
    return str(value).lower() if isinstance(value, int) else value


def without_additions(new, old):
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: without_additions(item, old[key]) for key, item in new.items() if key in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(without_additions, new, old))
    return new


@for_each("projects/**/*.yaml")
def test_every_key_keeps_its_value(path):
    project = projects.load(path.parent)
    model = project.settings if path.parent == project.root else project.dependency(path.stem).manifest
    assert stated(msgspec.to_builtins(model)) == document.parse(path.read_text(), path.name).data()


@for_each("projects/adopted")
def test_pins_digests_patterns_and_patches_still_match_their_upstreams(path, tmp_path):
    script = scripts.Script(tmp_path)
    project = Project(shutil.copytree(path, tmp_path / "old"))
    for file in (*project.root.glob("manifests/*"), project.root / "CMakeLists.txt"):
        file.write_text(re.sub(r"file://\S*/adopting", tmp_path.as_uri(), file.read_text()))
    project.run("sync", env=script.env)
    listed = project.run("status", "--json", env=script.env).json["dependencies"]
    assert {row["name"]: row["state"] for row in listed} == {
        file.stem: "ok" for file in path.glob("manifests/*")
    }
    assert "edited" in project.read("third_party/copied/lib.h")


@for_each("projects/own")
def test_this_repository_keeps_its_names_or_the_changelog_says_what_replaces_them(path):
    def names(project):
        return {*project.settings.cells, *project.settings.targets, *project.dependencies}

    for name in names(projects.load(path)) - names(projects.load(REPOSITORY)):
        assert f"`{name}`" in (REPOSITORY / "CHANGELOG.md").read_text()


@for_each("reports/*.json")
def test_every_value_of_a_report_survives_a_read_and_a_write(path, tmp_path):
    old, report = json.loads(path.read_text()), reports.load(path)
    for suffix in ("json", "md", "xml", "html"):
        files.save(report, tmp_path / f"report.{suffix}")
        assert old["verdict"] in (tmp_path / f"report.{suffix}").read_text()
    assert without_additions(json.loads((tmp_path / "report.json").read_text()), old) == old


@for_each("reports")
def test_old_reports_merge_to_the_verdict_that_they_had(path):
    then = recorded(path.parent, "merges")
    assert {arguments: scripts.merged(arguments, path) for arguments in then} == then
