"""`verify`, when more changes than a pin: manifests come, go and are renamed, and cells have pins."""

import shutil

from tests.support import APP

# Two cases, so that one that fails on both sides would pass for known beside the other.
TWO_CASES = """
./app && sh helper.sh || failure='<failure/>'
cases="<testcase name='fine'/><testcase name='app'>$failure</testcase>"
echo "<testsuite>$cases</testsuite>" > $GPUVENDOR_RESULT
test -z "$failure"
"""


def with_helper(pull, vendor="cache"):
    pull.write({"check.sh": TWO_CASES, "helper.sh": "test -e third_party/helper/lib.h"})
    pull.manifest("helper", {"git": pull.upstream.url}, pull.upstream.pin("v1.0"), vendor)
    return pull.base("cache", target={"smoke": {"run": "sh check.sh"}})


def test_the_old_side_is_the_bases_project(pull, upstream):
    pull.base("cache").edit(pin=upstream.pin("v1.2"))
    pull.propose({"main.c": pull.read("main.c").replace("42", "41")})
    assert pull.verify(0).cases("passed", "smoke")


def test_the_old_side_has_a_dependency_that_was_removed_or_put_elsewhere(pull, upstream):
    with_helper(pull).edit(pin=upstream.pin("v1.2"))
    pull.edit("manifests/helper.yaml", path="elsewhere")
    pull.write({"helper.sh": "test -e elsewhere/lib.h"})
    assert pull.verify(1, base="HEAD").cases("regressed") == ["app"]
    pull.write({"manifests/helper.yaml": None, "helper.sh": ""})
    run = pull.verify(1, base="HEAD")
    assert (run.cases("regressed"), "helper.yaml is gone" in run.notes) == (["app"], True)


def test_a_held_dependency_is_at_its_gitlink_though_its_manifest_lags(pull, upstream):
    with_helper(pull, "submodule").link("v1.1", "third_party/helper")
    pull.propose({"helper.sh": "test -e third_party/helper/new.h"})
    pull.edit(pin=upstream.pin("v1.2"))
    assert pull.verify(1, base="HEAD").cases("regressed") == ["app"]


def test_a_renamed_manifest_is_known_by_its_path(pull, upstream, tmp_path):
    pull.base("cache").git("mv", "manifests/lib.yaml", "manifests/fork.yml")
    pull.settings({"app": APP | {"uses": ["fork"]}})
    assert pull.verify(0, base="HEAD").verdict == "up-to-date"
    fork = shutil.copytree(upstream.root, tmp_path / "fork")
    pull.edit("manifests/fork.yml", source={"git": fork.as_uri()}, pin=upstream.pin("v1.2"))
    run = pull.verify(1, base="HEAD")
    assert (run.moves, "gpuvendor.yaml differs" in run.notes) == ([("fork", "v1.0", "v1.2")], True)


def test_a_new_dependency_that_a_target_uses_is_not_vouched_for(pull, upstream):
    pull.base().manifest("more", {"git": upstream.url}, upstream.pin("v1.2"), "cache")
    assert "more is new" in pull.verify(0, base="HEAD").notes
    pull.settings({"app": APP | {"uses": ["lib", "more"]}})
    assert "more is new" in pull.verify(3, base="HEAD").reason


def test_a_pin_that_moves_as_its_manifest_comes_or_goes_is_not_up_to_date(pull, upstream):
    pull.base().settings({"app": APP | {"uses": []}})
    pull.propose({"manifests/lib.yaml": None})
    pull.link("v1.2")
    assert "has moved" in pull.verify(3).reason
    assert "no manifest" in pull.verify(0, base="HEAD").notes
    pull.git("checkout", "HEAD^", "--", "manifests", "gpuvendor.yaml")
    assert pull.verify(1, base="HEAD").moves == [("lib", "v1.0", "v1.2")]


def test_a_submodule_with_no_manifest_cannot_ride_along(pull, upstream):
    pull.base("cache").link("v1.0", "other")
    pull.propose()
    pull.link("v1.2", "other")
    pull.edit(pin=upstream.pin("v1.1"))
    assert "the submodule other" in pull.verify(3, base="HEAD").reason


def pinning(pull, **refs):
    matrix = {name: {"backend": "host", "pins": {"lib": ref} if ref else {}} for name, ref in refs.items()}
    pull.settings({"app": APP}, matrix=matrix)


def statuses(run):
    return {each["cell"]: each["status"] for each in run.json["findings"] if each["gate"] == "smoke"}


def test_a_cells_own_pin_is_judged_in_that_cell(pull, upstream):
    pinning(pull.base("cache"), main=None, held="v1.1")
    pull.propose()
    pinning(pull, main=None, renamed="v1.2")
    run = pull.verify(1, base="HEAD")
    assert (run.moves, statuses(run)) == ([("lib", "v1.1", "v1.2")], {"renamed": "regressed"})
    pull.edit(pin=upstream.pin("v1.1"))
    run = pull.verify(1, base="HEAD")
    assert statuses(run) == {"main": "passed", "renamed": "regressed"}
    assert "in the cell renamed, lib goes from v1.1 to v1.2" in run.notes


def test_a_cells_move_is_no_evidence_for_the_manifests(pull, upstream):
    pinning(pull.base("cache"), only="v1.0")
    pull.propose()
    pinning(pull, only="v1.1")
    pull.edit(pin=upstream.pin("v1.2"))
    assert "manifest's move is not judged" in pull.verify(3, base="HEAD").reason


def test_a_cell_that_stays_at_the_old_pin_or_is_new_has_no_move(pull, upstream):
    pinning(pull.base("cache"), main=None, stays=None)
    pull.propose()
    pinning(pull, main=None, stays="v1.0", added="v1.2")
    pull.edit(pin=upstream.pin("v1.1"))
    assert statuses(pull.verify(0, base="HEAD")) == {"main": "passed"}
