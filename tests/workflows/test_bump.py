import pytest

from tests.support import APP, Upstream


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


def test_a_build_that_breaks_shows_the_compilers_error(app, upstream):
    upstream.release("v1.3", {"lib.h": '#include "gone.h"\n'})
    run = app.run("bump", "lib", code=1)
    assert "gone.h: No such file" in run.out
    assert "reproduce: gpuvendor compare lib v1.0 v1.3" in run.out


def test_nothing_newer_is_up_to_date(project, upstream):
    project.with_library(upstream, tag="v1.2")
    assert project.run("bump", "lib", "--json").json["verdict"] == "up-to-date"


@pytest.mark.parametrize(
    "command", [("bump", "lib", "--to", "v1.1", "--dry-run"), ("compare", "lib", "v1.0", "1.1")]
)
def test_judging_alone_changes_nothing(app, command):
    before = app.snapshot()
    report = app.run(*command, "--json").json
    assert (report["verdict"], report["applied"]) == ("safe", False)
    assert app.snapshot() == before


def test_a_commit_records_the_verdict_the_reason_and_the_log(app):
    report = app.run("bump", "lib", "--commit", "--accept", "we never call it", "--json").json
    assert (report["verdict"], report["applied"], report["accepted"]) == ("unsafe", True, "we never call it")
    message = app.git("log", "-1", "--format=%B")
    assert all(text in message for text in ("unsafe", "we never call it", "Release v1.1", "Release v1.2"))
    assert app.git("status", "--porcelain") == ""


def test_a_downgrade_is_stated(project, upstream):
    project.with_library(upstream, tag="v1.1")
    assert "downgrade" in project.run("bump", "lib", "--to", "v1.0").out


def test_require_build_says_what_did_not_run(app):
    run = app.run("bump", "lib", "--require", "build", "--json")
    assert [finding["gate"] for finding in run.findings("not-required")] == ["smoke"]
    assert "smoke tests did not run" in run.json["reason"]


@pytest.mark.parametrize(
    ("target", "options", "reason"),
    [
        ({"uses": [], "build": {"run": "true"}, "smoke": None}, [], "no target was built against lib"),
        ({"smoke": {"run": "false"}}, [], "nothing passed"),
        ({"build": {"run": "false"}}, [], "at either pin"),
        ({}, ["--require", "perf"], "has a perf gate"),
        ({"build": None}, ["--require", "build"], "has a build gate"),
        ({"perf": {"run": "true"}}, [], "wrote no file"),
    ],
)
def test_without_evidence_the_pin_stays(project, upstream, target, options, reason):
    project.with_library(upstream, target=target)
    report = project.run("bump", "lib", "--to", "v1.1", "--json", *options, code=3).json
    assert reason in report["reason"]
    assert project.pin()["version"] == "v1.0"


def test_a_target_that_reads_the_pin_is_judged_whatever_its_uses_says(project, upstream):
    project.with_library(upstream, target={"uses": []}).run("bump", "lib", code=1)
    project.run("bump", "lib", "--to", "v1.1")


def test_newest_safe_looks_past_bad_releases_on_both_sides(app, upstream):
    upstream.release("v1.3", {"lib.h": "#define ANSWER 42\n"})
    upstream.release("v1.4", {"lib.h": "#error no\n"})
    report = app.run("bump", "lib", "--newest-safe", "--json").json
    assert [(step["pin"]["version"], step["verdict"]) for step in report["tried"]] == [
        ("v1.4", "unsafe"),
        ("v1.3", "safe"),
    ]
    assert app.pin()["version"] == "v1.3"


@pytest.fixture
def pair(project, tmp_path):
    """Two libraries that must be at the same version, and a third that is free."""
    for name in "abc":
        upstream = Upstream(tmp_path / name)
        upstream.release("v1", {"abi": "1"})
        upstream.release("v2", {"abi": "2"})
        project.manifest(name, {"git": upstream.url}, upstream.pin("v1"), "copy")
    project.settings(
        {"app": {"uses": list("abc"), "smoke": {"run": "cat third_party/c/abi && cmp third_party/[ab]/abi"}}}
    )
    project.run("sync")
    project.commit()
    return project


def test_names_are_judged_together(pair):
    pair.run("bump", "a", "b")
    assert [pair.pin(name)["version"] for name in "abc"] == ["v2", "v2", "v1"]


def test_all_judges_each_alone(pair):
    report = pair.run("bump", "--all", "--json", code=1).json
    assert [step["verdict"] for step in report["tried"]] == ["unsafe", "unsafe", "safe"]
    assert [pair.pin(name)["version"] for name in "abc"] == ["v1", "v1", "v2"]


@pytest.mark.parametrize(
    ("gate", "code", "status"), [({}, 0, "warning"), ({"block": ["licence"]}, 1, "regressed")]
)
def test_a_changed_licence_warns_or_blocks(app, upstream, gate, code, status):
    upstream.release("v2.0", {"lib.h": "#define ANSWER 42\n", "EULA.txt": "No.\n"})
    app.settings({"app": APP}, gate=gate)
    assert app.run("bump", "lib", "--json", code=code).cases(status) == ["licence/lib/EULA.txt"]


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["nope"],
        ["lib", "--to", "v9"],
        ["lib", "--all"],
        ["lib", "--case", "x"],
        ["lib", "--cell", "x"],
        ["lib", "--accept", ""],
    ],
)
def test_a_bad_call_changes_nothing(app, arguments):
    before = app.snapshot()
    assert "error" in app.run("bump", *arguments, code=2).err.lower()
    assert app.snapshot() == before


def test_a_line_that_fails_in_the_middle_of_a_script(project, upstream):
    project.with_library(upstream, target={"smoke": {"run": "./app\necho done\n"}})
    assert project.run("bump", "lib", "--json", code=1).cases("regressed") == ["(command)"]


def test_a_file_that_the_build_needs_and_git_ignores(app):
    app.write(
        {".gitignore": "local.h\n*.log\n", "local.h": "", "a.log": "", "main.c": '#include "local.h"\n'}
    )
    [note] = app.run("bump", "lib", "--json", code=3).json["notes"]
    assert note.startswith("git ignores local.h, so no trial has it")


def test_all_reads_the_project_again_only_after_a_trial(project, upstream, tmp_path):
    """Git's log of its own commands shows the work that looks at every dependency."""
    project.settings()
    for number in range(5):
        project.manifest(f"lib{number}", {"git": upstream.url}, upstream.pin("v1.2"), "cache", path=None)
    project.commit()
    run = project.run("bump", "--all", "--json", env={"GIT_TRACE": str(tmp_path / "trace")})
    commands = (tmp_path / "trace").read_text()
    assert run.json["verdict"] == "up-to-date"
    assert (commands.count("git diff "), commands.count("--show-toplevel")) == (1, 2)
