"""Upstreams that rewrite their history, or their own files."""

import pytest

from tests.support import APP, Project


@pytest.mark.parametrize("vendor", ["submodule", "copy"])
def test_a_fresh_clone_moves_on_from_a_commit_that_is_gone(project, upstream, tmp_path, vendor):
    upstream.release("gone", {"lost.h": "\n"})
    project.with_library(upstream, vendor, tag="gone").git("clone", "-q", ".", tmp_path / "clone")
    upstream.git("reset", "-q", "--hard", "v1.2")
    upstream.git("tag", "-d", "gone")
    upstream.git("reflog", "expire", "--expire=now", "--all")
    upstream.git("gc", "--quiet", "--prune=now")
    clone, cold = Project(tmp_path / "clone", init=False), {"GPUVENDOR_CACHE_DIR": str(tmp_path / "cold")}
    assert "--accept" in clone.run("bump", "lib", "--to", "v1.1", env=cold, code=2).err
    clone.run("bump", "lib", "--to", "1" * 40, "--accept", "no such commit", env=cold, code=2)
    if vendor == "copy":
        clone.write({"third_party/lib/lib.h": "edited"})
        assert (
            "local edits"
            in clone.run("bump", "lib", "--to", "v1.1", "--accept", "gone", env=cold, code=2).err
        )
        clone.git("checkout", "third_party/lib")
    report = clone.run("bump", "lib", "--to", "v1.1", "--accept", "gone", "--json", env=cold).json
    assert (report["verdict"], report["applied"], clone.pin()) == ("inconclusive", True, upstream.pin("v1.1"))
    clone.run("status", env=cold)


def test_a_dependency_that_renames_its_own_header_gets_both_verdicts(project, upstream):
    for tag, answer in (("v2.0", 42), ("v2.1", "(42)"), ("v2.2", 41)):
        upstream.release(tag, {"conf.h": f"// {tag}\n", "lib.h": f"#define ANSWER {answer}\n"})
    build = f"mv third_party/lib/conf.h third_party/lib/conf.h.included && {APP['build']['run']}"
    project.with_library(upstream, target={"build": {"run": build}}, tag="v2.0")
    project.run("bump", "lib", code=1)
    project.run("bump", "lib", "--to", "v2.1")
