"""Which version a bump chooses, on tags that have the traps of real upstreams."""

import threading

import pytest

from gpuvendor.system import process
from tests.sources.upstreams import Forge, History
from tests.support import serving

FRONTEND = [
    ("main", None, 2000, "v8.1.0-beta . v0.6.1 v0.7_pre_release v0.7 v0.9 v0.9.2 v1.0-pre-release-5 v1.0.0"),
    ("main", "main", 200, "v1.9.0 . v1.10.0 v1.23.0 . v1.24.0-rc1 ."),
]
CUTLASS = [
    ("main", None, 400, "v3.9.2 v4.0.0 v4.2.0 v4.3.0 . . ."),
    ("release/4.3", "v4.3.0", 300, "v4.3.1 v4.3.6"),
    ("main", "main", 200, "v4.6.0 ."),
    ("release/4.6", "v4.6.0", 150, "v4.6.2"),
    ("main", "main", 100, "@v4.7.0 ."),
    ("release/4.2", "v4.2.0", 1, "v4.2.2"),
]
NCCL = [("main", None, 99, "v1.2.3-1+cuda7.5 v2.9.9-1 . v2.27.3-1 v2.30.7-1 nccl4py-v3.1.0 v2.31.0-rc1 .")]
COMPOSABLE = [
    (
        "develop",
        None,
        99,
        "@rocm-5.7.1 @rocm-6.2.2 . rocm-test-09212024 . @rocm-6.10.0 therock-7.9 20250912 .",
    )
]


@pytest.fixture
def pinned(project, tmp_path):
    def made(lines, ref, **policy):
        upstream = History(tmp_path / "history").grow(*lines)
        pin = upstream.pin(ref) if ref in upstream.git("tag").split() else upstream.at(ref)
        project.manifest("lib", {"git": upstream.url}, pin, "copy", policy=policy or None)
        return upstream

    return made


def line(tags):
    return [("main", None, 99, tags)]


@pytest.mark.parametrize(
    ("tags", "pin", "newest"),
    [
        *((FRONTEND, pin, "v1.23.0") for pin in ("v0.6.1", "v0.9", "v0.7_pre_release", "v1.0-pre-release-5")),
        (FRONTEND, "v1.9.0", "v1.23.0"),
        (FRONTEND, "v0.6.1~1", "v1.23.0"),
        (FRONTEND, "v1.10.0~1", "v1.23.0"),
        (FRONTEND, "v1.23.0", None),
        (FRONTEND, "main", None),
        (CUTLASS, "v4.2.0", "v4.7.0"),
        (CUTLASS, "v4.2.2", "v4.7.0"),
        (CUTLASS, "v4.6.2", "v4.7.0"),
        (CUTLASS, "v4.6.0~1", "v4.7.0"),
        (CUTLASS, "v4.7.0", None),
        (CUTLASS, "main", None),
        (NCCL, "v2.9.9-1", "v2.30.7-1"),
        (NCCL, "v2.27.3-1~1", "v2.30.7-1"),
        (NCCL, "v2.30.7-1", None),
        (COMPOSABLE, "rocm-6.2.2", "rocm-6.10.0"),
        (COMPOSABLE, "rocm-6.10.0~1", "rocm-6.10.0"),
        (COMPOSABLE, "rocm-test-09212024", None),
        (COMPOSABLE, "develop", None),
        (line("v1.0 v1.1-1 v2"), "v1.0", None),
        (line("v2.0rc1 v2.0rc2 v2.1rc1"), "v2.0rc1", "v2.0rc2"),
        (line("2023-11-01 2024-07-02"), "2023-11-01", "2024-07-02"),
        (line("1.0 1.1 2024-07-02"), "1.0", "1.1"),
        (line("lib_1_9_0 lib_1_10_0"), "lib_1_9_0", "lib_1_10_0"),
        (line("v1.0-cuda12 v1.1-cuda12 v1.2-cuda11"), "v1.0-cuda12", "v1.1-cuda12"),
        (line("b999 b1000"), "b999", "b1000"),
        (line("2021.01.05 0.6.0"), "0.6.0", None),
        (line("v8.0 v0.6.0 v0.7.0"), "v0.6.0", "v0.7.0"),
        ([*line("0.1 0.6.0"), ("old", "0.1", 200, "2021.01.05")], "0.6.0", None),
        (line("0.6.0 2025.01.05"), "0.6.0", "2025.01.05"),
    ],
)
def test_with_no_policy(project, pinned, tags, pin, newest):
    pinned(tags, pin)
    assert project.newest()[0] == newest


@pytest.mark.parametrize(
    ("tags", "pin", "policy", "newest", "note"),
    [
        (CUTLASS, "v4.2.0", {"allow": "<4.3"}, "v4.2.2", "v4.7.0 and 5 more: outside policy.allow"),
        (CUTLASS, "v4.3.0", {"allow": "==4.3.*"}, "v4.3.6", ""),
        (CUTLASS, "v4.3.0", {"allow": "<4"}, None, ""),
        (CUTLASS, "v4.6.0~1", {"allow": "<4.4"}, None, "v4.3.6 and 1 more: not known to be ahead"),
        (NCCL, "v2.9.9-1", {"allow": "!=2.30.7"}, "v2.27.3-1", ""),
        (NCCL, "v2.9.9-1", {"allow": "<=2.27.3"}, "v2.27.3-1", ""),
        (NCCL, "v2.9.9-1", {"allow": "==2.27.3-1"}, "v2.27.3-1", ""),
        (CUTLASS, "v4.3.0", {"skip": {"v4.7.0": "hangs"}}, "v4.6.2", "v4.7.0: policy.skip: hangs"),
        (CUTLASS, "v4.3.0", {"skip": {"4.7": ""}}, "v4.6.2", "no reason given"),
        (line("vllm-1.0 vllm-1.1"), "vllm-1.0", {"skip": {"vllm-1.1": "x"}}, None, "policy.skip"),
        (CUTLASS, "v4.3.0", {"min_age": "120d"}, "v4.6.2", "v4.7.0: younger than policy.min_age"),
        (CUTLASS, "v4.3.0", {"min_age": "14w"}, "v4.7.0", ""),
        (COMPOSABLE, "rocm-6.2.2", {"tags": "(rocm|therock)-(?P<version>[0-9.]+)"}, "therock-7.9", ""),
        (line("1.0 1.1 v2.0"), "1.0", {}, "1.1", "v2.0: not spelled like the pin"),
        (line(". ."), "main~1", {}, None, "no release to choose; set policy.tags or policy.branch"),
    ],
)
def test_policies(project, pinned, tags, pin, policy, newest, note):
    pinned(tags, pin, **policy)
    chosen, notes = project.newest()
    assert chosen == newest
    assert note in notes


@pytest.mark.parametrize(
    ("tags", "pin", "named"),
    [
        ("v3.2.1f v3.2.1g", "v3.2.1f", "v3.2.1g"),
        ("v3.2.1 v3.2.1a", "v3.2.1", "v3.2.1a"),
        ("v1.2.3 v1.2.3-1 v1.2.3-2 v1.2.3-10", "v1.2.3", "v1.2.3-10"),
        ("rel-4.0.2 v4.1.0", "rel-4.0.2", "v4.1.0"),
        ("2021.01.05 0.6.0", "2021.01.05", "0.6.0"),
        ("v1.0 v1.70 v1.8", "v1.8", "v1.70: not known to be ahead"),
        ("rel-9.0 v1.0 v1.1rc1 v1.1a1 nightly-2", "v1.0", None),
    ],
)
def test_a_bump_names_the_later_release_that_it_does_not_take(project, pinned, tags, pin, named):
    pinned(line(tags), pin)
    report = project.run("bump", "lib", "--json").json
    assert (report["verdict"], len(report["notes"])) == ("up-to-date", int(bool(named)))
    assert all(f"passed over {named}" in note for note in report["notes"])


def test_a_new_annotated_tag_on_an_old_commit_is_young(project, pinned):
    pinned(line("v1.0 ."), "v1.0", min_age="3d").git("tag", "-am", "Release", "v1.1", "main")
    assert project.newest() == (None, "passed over v1.1: younger than policy.min_age (3d)")


@pytest.mark.parametrize(
    ("pin", "policy", "newest", "note"),
    [
        ("v4.3.0", {"branch": "main"}, "main", ""),
        ("main", {"branch": "main"}, None, ""),
        ("v4.3.0", {"branch": "main", "min_age": "120d"}, "v4.7.0~1", "younger than policy.min_age"),
        ("v4.7.0", {"branch": "main", "min_age": "120d"}, None, "younger than policy.min_age"),
        ("main", {"branch": "release/4.6"}, "v4.6.2", "release/4.6 lacks commits that the pin has"),
        ("v4.6.0", {"branch": "release/4.6", "skip": {"v4.6.2": "hangs"}}, None, "hangs"),
    ],
)
def test_following_a_branch(project, pinned, pin, policy, newest, note):
    upstream = pinned(CUTLASS, pin, **policy)
    chosen, notes = project.newest()
    assert chosen == (newest and upstream.at(newest)["commit"])
    assert note in notes


@pytest.mark.parametrize(
    ("policy", "told"),
    [
        ({"branch": "developp"}, "no branch 'developp' | Did you mean develop?"),
        ({"tags": "v(?P<version>.*)"}, "manifests/lib.yaml: policy.tags: matches none of upstream's 6 tags"),
    ],
)
def test_a_policy_that_fits_nothing_is_an_error(project, pinned, policy, told):
    pinned(COMPOSABLE, "rocm-6.2.2", **policy)
    assert told in project.refuses("outdated")


def test_to_takes_any_tag_branch_or_commit(project, pinned):
    upstream = pinned(COMPOSABLE, "rocm-6.2.2")
    release, between = upstream.pin("rocm-6.10.0"), upstream.at("rocm-6.10.0~1")
    for ref, pin in [
        ("6.10.0", release),
        ("develop", upstream.at("develop")),
        (release["commit"].upper(), release),
        (between["commit"][:9], between),
        ("rocm-test-09212024", upstream.pin("rocm-test-09212024")),
    ]:
        project.run("bump", "lib", "--to", ref)
        assert project.pin() == pin
    assert "Did you mean rocm-6.2.2?" in project.refuses("bump", "lib", "--to", "rocm-6.2.3")
    assert "has no commit" in project.refuses("bump", "lib", "--to", "1" * 40)
    assert "is a tag object" in project.refuses(
        "bump", "lib", "--to", upstream.git("rev-parse", "rocm-5.7.1")
    )


@pytest.mark.parametrize(
    ("pin", "to", "said"),
    [("v4.3.0", "v4.2.2", "downgrade"), ("main", "v4.7.0", "lacks 1 of"), ("v4.7.0", "release/4.2", "lacks")],
)
def test_no_step_back_is_silent(project, pinned, pin, to, said):
    pinned(CUTLASS, pin)
    assert said in project.run("bump", "lib", "--to", to, "--dry-run").out


def test_10000_tags_take_no_more_processes_or_notes_than_10(project, tmp_path, monkeypatch):
    started, spawn, counts = [], process.spawn, []
    monkeypatch.setattr(process, "spawn", lambda argv, **how: started.append(argv) or spawn(argv, **how))
    for count in (10, 10_000):
        upstream = History(tmp_path / str(count)).grow(*line("v1.0 . v1.1"), ("main", "main", 1, "."))
        head = upstream.at("main")["commit"]
        upstream.write({".git/packed-refs": "".join(f"{head} refs/tags/v2.{n}\n" for n in range(count))})
        project.manifest("lib", {"git": upstream.url}, upstream.at("v1.1~1"), policy={"min_age": "3d"})
        started.clear()
        note = f"passed over v2.{count - 1} and {count - 1} more: younger than policy.min_age (3d)"
        assert project.newest() == ("v1.1", note)
        counts.append(len(started))
    assert counts[0] == counts[1]


def test_outdated_asks_all_upstreams_at_once(project, upstream, tmp_path):
    everyone = threading.Barrier(12, timeout=60)

    class Waiting(Forge):
        def do_GET(self):
            everyone.wait()
            self.path = "/upstream/info/refs"
            super().do_GET()

    project.settings()
    with serving(tmp_path, Waiting) as server:
        for number in range(everyone.parties):
            project.manifest(f"lib{number}", {"git": f"{server}/{number}"}, upstream.pin("v1.0"))
        assert project.run("outdated").out.count("-> v1.2") == everyone.parties


def test_one_failing_upstream_hides_no_other(project, upstream, tmp_path):
    project.manifest("gone", {"git": (tmp_path / "gone").as_uri()}, upstream.pin("v1.0"))
    project.manifest("lib", {"git": upstream.url}, upstream.pin("v1.0"))
    run = project.run("outdated", code=4)
    assert run.out.split() == ["gone", "v1.0", "unknown", "lib", "v1.0", "->", "v1.2"]
    assert "gone: cannot reach" in run.err
