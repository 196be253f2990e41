import pytest


@pytest.mark.parametrize("vendor", ["submodule", "copy", "cache"])
def test_a_safe_bump_moves_and_stages_everything(project, upstream, vendor):
    project.with_library(upstream, vendor)
    run = project.run("bump", "lib", "--to", "v1.1", "--json")
    assert (run.json["verdict"], run.json["applied"]) == ("safe", True)
    assert run.json["changes"][0]["new"].items() >= upstream.pin("v1.1").items()
    assert project.pin() == upstream.pin("v1.1")
    assert "6 * 7" in project.read("third_party/lib/lib.h")
    staged = {
        "submodule": ["M  third_party/lib"],
        "copy": ["M  third_party/lib/lib.h", "A  third_party/lib/new.h"],
        "cache": [],
    }
    assert project.git("status", "--porcelain").splitlines() == ["M  manifests/lib.yaml", *staged[vendor]]
    project.run("status")


def test_an_unsafe_bump_changes_nothing_and_says_how_to_reproduce(app):
    before = app.snapshot()
    run = app.run("bump", "lib", "--json", code=1)
    [finding] = run.findings("regressed")
    assert (run.json["verdict"], run.json["applied"], finding["gate"]) == ("unsafe", False, "smoke")
    assert app.snapshot() == before
    assert app.run(*finding["reproduce"].split()[1:], code=1).out.startswith("unsafe")
