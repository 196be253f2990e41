"""Closed streams, too little memory, and too much output."""

import json
import os
import subprocess

import pytest

from gpuvendor.system import process
from tests import launch
from tests.support import APP

COMPARE = ("compare", "lib", "v1.0", "v1.1")


def in_a_shell(monkeypatch, line):
    monkeypatch.setattr(launch, "WRAPPER", ["sh", "-c", line, "sh"])


def test_a_closed_stream_changes_no_exit_code(app, monkeypatch):
    in_a_shell(monkeypatch, 'exec "$@" >&-')
    app.run("status")
    assert "no dependency named" in app.run("bump", "other", code=2).err
    in_a_shell(monkeypatch, 'exec "$@" <&- 2>&-')
    assert app.run(*COMPARE, "--json").json["verdict"] == "safe"


@pytest.mark.parametrize(("streams", "code"), [(["stdout", "stderr"], 4), (["stderr"], 0)])
def test_the_report_is_saved_though_the_reader_has_gone(app, tmp_path, streams, code):
    reader, writer = os.pipe()
    os.close(reader)
    argv = [*launch.TOOL, *COMPARE, "--report", tmp_path / "report.json"]
    done = subprocess.run(argv, cwd=app.root, **dict.fromkeys(streams, writer))
    os.close(writer)
    assert (done.returncode, json.loads((tmp_path / "report.json").read_text())["verdict"]) == (code, "safe")


def test_a_report_that_cannot_be_written_is_refused_before_the_pin_moves(app, tmp_path):
    before = app.snapshot()
    os.mkfifo(tmp_path / "pipe.json")
    for path in ("main.c/deep/report.json", "x" * 250 + ".json", tmp_path / "pipe.json"):
        told = app.run("bump", "lib", "--to", "v1.1", "--report", path, code=2).err
        assert told.startswith("error: ")
        assert str(path) in told
    assert app.snapshot() == before


@pytest.mark.parametrize(("opening", "closing"), [("<system-out>", "</system-out>"), ('<a b="', '"/>')])
def test_running_out_of_memory_is_the_environment_s_fault(app, tmp_path, monkeypatch, opening, closing):
    with (tmp_path / "large.xml").open("w") as file:
        file.writelines([f'<testsuite><testcase name="a">{opening}', "x" * (80 << 20)])
        file.write(f"{closing}</testcase></testsuite>")
    app.settings({"app": APP | {"smoke": {"run": f"ln {tmp_path}/large.xml $GPUVENDOR_RESULT"}}})
    in_a_shell(monkeypatch, 'ulimit -d 200000; exec "$@"')
    assert "error: out of memory" in app.run("test", code=4).err
    (tmp_path / "large.xml").unlink()


def test_a_build_that_prints_too_much_is_told_as_that(app):
    flood = f"truncate -s {process.OUTPUT_LIMIT + 1} /dev/stdout; sleep 600"  # a hole takes no disk
    app.settings({"app": APP | {"build": {"run": flood}}})
    [finding] = app.run("build", "--json", code=1).findings("failed")
    assert finding["detail"] == "stopped, as it printed more than 1 GiB"
