"""`matrix`, and `report` on what real runs of the cells wrote."""

import json

import pytest

from tests.support import APP

MATRIX = {
    "plain": {"backend": "host"},
    "strict": {"backend": "host", "flags": ["-DSTRICT"], "optional": True},
    "compiles": {"backend": "host", "require": "build"},
}


@pytest.fixture
def cells(pull, tmp_path):
    """Runs a command in one cell of a project with three, and gives the file of its report."""
    pull.base("cache").settings(
        {"app": APP | {"build": {"run": "cc $CXXFLAGS -Ithird_party/lib main.c -o app"}}}, matrix=MATRIX
    )
    pull.propose()

    def run(cell, *more, command=("compare", "lib", "v1.0", "v1.1")):
        path = tmp_path / f"{cell}-{len(list(tmp_path.iterdir()))}.json"
        pull.run(*command, "--cell", cell, *more, "--report", path, code=None)
        return path

    return run


def test_the_matrix_has_every_cell_or_those_that_a_change_bears_on(pull, upstream):
    gpu = {"backend": "cuda", "arch": ["sm_90"], "runner": "h100", "optional": True}
    matrix = {"gpu": gpu, "held": {"backend": "rocm", "pins": {"lib": "v1.0"}, "require": "build"}}
    pull.base("cache").settings({"app": APP}, matrix=matrix)
    pull.propose()
    run = pull.run("matrix")
    assert run.out.count("\n") == 1
    rows = [(each["cell"], each["backend"], each["gpu"], each["runner"]) for each in run.json["include"]]
    assert rows == [("gpu", "cuda", True, "h100"), ("held", "rocm", False, "")]
    assert pull.run("matrix", "--base", "HEAD").json == {"include": []}
    pull.run("matrix", "--base", "", code=2)
    pull.edit(pin=upstream.pin("v1.1"))
    assert pull.run("matrix", "--base", "HEAD").json["include"] == run.json["include"][:1]
    pull.settings({"app": APP | {"uses": []}}, matrix=matrix)
    assert len(pull.run("matrix", "--base", "HEAD").json["include"]) == 1  # to say that nothing uses it


def test_safe_needs_every_cell_and_every_gate(pull, cells, tmp_path):
    plain, strict, compiles = map(cells, MATRIX)
    whole = pull.run("report", plain, strict, compiles, "--json").json
    assert (whole["verdict"], whole["not_covered"]) == ("safe", {})

    some = tmp_path / "some.json"
    lacking = pull.run("report", plain, compiles, "--json", "--report", some, code=3)
    assert [each["cell"] for each in lacking.findings("not-run")] == ["strict"]
    pull.run("report", some, strict)

    built = cells("plain", "--require", "build")
    assert json.loads(built.read_text())["verdict"] == "safe"
    [gap] = pull.run("report", built, strict, compiles, "--json", code=3).findings("not-run")
    assert (gap["cell"], gap["gate"]) == ("plain", "smoke")
    pull.run("report", built, strict, compiles, "--require", "smoke", code=3)
    assert "smoke tests did not run" in pull.run("report", built, strict, compiles, "--require", "build").out


def test_one_bad_cell_decides_though_it_was_accepted_and_another_is_missing(pull, cells, upstream):
    upstream.release(
        "v2.0", {"lib.h": "#ifndef STRICT\n#define ANSWER 42\n#else\n#define ANSWER 0\n#endif\n"}
    )
    plain = cells("plain", command=("compare", "lib", "v1.0", "v2.0"))
    strict = cells("strict", "--accept", "to see", command=("bump", "lib", "--to", "v2.0"))
    pull.git("reset", "--hard")
    assert "regressed in strict" in pull.run("report", strict, plain, code=1).out


def test_reports_that_do_not_belong_together_are_refused(pull, cells, tmp_path):
    def refusal(other):
        return pull.run("report", plain, other, code=2).err

    plain = cells("plain")
    assert "other pins" in refusal(cells("strict", command=("compare", "lib", "v1.0", "v1.2")))
    assert "whole cells" in refusal(cells("strict", "--case", "*"))
    (tmp_path / "again.json").write_text("\ufeff" + plain.read_text(), newline="\r\n")
    assert "both report the cell plain" in refusal(tmp_path / "again.json")
    (tmp_path / "empty.json").touch()
    assert "empty.json is empty" in refusal(tmp_path / "empty.json")
    pull.write({"main.c": pull.read("main.c") + "\n"})
    assert "another state of the project" in refusal(cells("strict"))
    pull.propose()
    assert "another state of the project" in refusal(cells("strict"))


def test_up_to_date_merges_only_with_its_like(pull, cells):
    plain, strict = (cells(cell, command=("verify", "--base", "HEAD")) for cell in ("plain", "strict"))
    assert pull.run("report", plain, strict, "--json").json["verdict"] == "up-to-date"
    assert "other pins" in pull.run("report", plain, cells("strict", command=("test",)), code=2).err
