import pytest

from tests.support import BENCH

RIGHT, WRONG, BROKEN = "#define ANSWER 42\n", "#define ANSWER 41\n", "#error no\n"


def releases(upstream, *headers):
    for number, header in enumerate(headers):
        upstream.release(f"v2.{number}", {"lib.h": header})
    return "--good", "v2.0", "--bad", f"v2.{len(headers) - 1}"


@pytest.mark.parametrize(
    ("headers", "first", "code"),
    [
        ([RIGHT, RIGHT, RIGHT, BROKEN, RIGHT, WRONG, WRONG], "v2.5", 1),
        ([RIGHT, WRONG, WRONG, BROKEN, WRONG, WRONG], "v2.1", 1),
        ([RIGHT, RIGHT, WRONG, BROKEN, BROKEN], "v2.3", 1),
        ([RIGHT, RIGHT, BROKEN, WRONG], "v2.3", 3),
    ],
)
def test_the_first_bad_release(app, upstream, headers, first, code):
    before = app.snapshot()
    report = app.run("bisect", "lib", *releases(upstream, *headers), "--json", code=code).json
    assert report["first_bad"].items() >= upstream.pin(first).items()
    assert ("could not be judged" in report["reason"]) == (code == 3)
    assert app.snapshot() == before


def test_the_first_bad_commit(app, upstream):
    upstream.release("v2.0", {"lib.h": RIGHT})
    commits = [
        upstream.commit({"lib.h": header + f"// {n}\n"}) for n, header in enumerate([RIGHT] * 2 + [WRONG] * 3)
    ]
    upstream.release("v2.1")
    report = app.run("bisect", "lib", "--good", "v2.0", "--bad", "v2.1", "--json", code=1).json
    assert (report["first_bad"]["commit"], report["first_bad"]["version"]) == (commits[2], None)


def test_ends_that_do_not_differ(app):
    report = app.run("bisect", "lib", "--good", "v1.0", "--bad", "v1.1", "--json", code=3).json
    assert "the ends do not differ" in report["reason"] and report["first_bad"] is None


def test_a_slowdown_is_sought_in_only_the_cases_that_regressed(project, upstream, tmp_path):
    for number, cost in enumerate([1.0, 1.0, 1.2, 1.2]):
        upstream.release(f"v2.{number}", {"lib.h": RIGHT, "cost": str(cost)})
    perf = {"run": f'echo "$GPUVENDOR_CASES" >> {tmp_path}/asked; sh bench.sh'}
    project.write({"bench.sh": BENCH})
    project.with_library(upstream, target={"perf": perf})
    report = project.run("bisect", "lib", "--good", "v2.0", "--bad", "v2.3", "--json", code=1).json
    assert report["first_bad"]["version"] == "v2.2"
    assert {finding["case"] for finding in report["findings"] if finding["gate"] == "perf"} == {"lib"}
    assert (tmp_path / "asked").read_text().split()[-1] == "lib"


def test_it_resumes_after_an_interrupt(project, upstream, tmp_path):
    ends = releases(upstream, *(f"{header}// {n}\n" for n, header in enumerate([RIGHT] * 2 + [WRONG] * 5)))
    log, once = tmp_path / "ran", tmp_path / "once"
    stop = f"if grep -q '// 2' third_party/lib/lib.h && mkdir {once}; then kill -INT $PPID; sleep 60; fi"
    project.with_library(
        upstream, target={"smoke": {"run": f"{stop}; tail -1 third_party/lib/lib.h >> {log}; ./app"}}
    )
    project.run("bisect", "lib", *ends, code=130)
    assert {"// 6", "// 3"} <= set(log.read_text().splitlines())
    log.unlink()
    assert project.run("bisect", "lib", *ends, "--json", code=1).json["first_bad"]["version"] == "v2.2"
    assert not {"// 6", "// 3"} & set(log.read_text().splitlines())


def test_an_untracked_file_whose_name_is_not_utf8(app):
    app.write({"odd\udcff.txt": ""})
    assert "is v1.2" in app.run("bisect", "lib", "--good", "v1.0", "--bad", "v1.2", code=1).out
