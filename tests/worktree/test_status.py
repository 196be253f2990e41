"""What `status` says of each way that a tree can differ from its pins."""

import shutil


def states(run):
    return {each["name"]: each["state"] for each in run.json["dependencies"]}


def test_each_state_and_the_sync_that_mends_it(project, upstream):
    project.settings()
    for name in ("ok", "missing", "stale", "disagrees"):
        project.manifest(name, {"git": upstream.url}, upstream.pin("v1.0"), "cache")
    project.run("sync")
    shutil.rmtree(project.root / "third_party/missing")
    project.manifest("stale", {"git": upstream.url}, upstream.pin("v1.1"), "cache")
    project.write({"pins.txt": "v0.9\n"})
    other = [{"file": "pins.txt", "match": r"(?P<version>v\S+)"}]
    project.manifest("disagrees", {"git": upstream.url}, upstream.pin("v1.0"), "cache", also_pinned_in=other)
    assert list(states(project.run("status", "--json", code=1)).items()) == [
        (name, name) for name in ("disagrees", "missing", "ok", "stale")
    ]
    assert list(states(project.run("sync", "--json")).values()) == ["synced", "synced", "unchanged", "synced"]
    assert project.run("status", "--json").json["ok"]
    assert project.read("pins.txt") == "v1.0\n"


def test_an_upstream_out_of_reach_hides_no_other_row(app, upstream):
    app.manifest("copied", {"git": upstream.url}, upstream.pin("v1.1"), "copy")
    app.run("sync")
    app.run("cache", "prune", "--all")
    run = app.run("status", "--json", "--offline", code=4)
    assert states(run) == {"copied": "unknown", "lib": "ok"} and not run.json["ok"]
