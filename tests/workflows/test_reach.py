"""A verdict blames only upstream, and says how far it reaches."""

import http.server
import sys

import pytest

from tests.support import APP, serving

CC = APP["build"]["run"]


@pytest.mark.parametrize(("failures", "quiet", "code"), [(1, False, 0), (1, True, 0), (9, False, 4)])
def test_a_server_that_fails_while_the_build_downloads(project, upstream, tmp_path, failures, quiet, code):
    answers = iter([200, *[503] * failures])

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            self.send_response(next(answers, 200))
            self.end_headers()

    with serving(tmp_path, Handler) as url:
        fetch = f"{sys.executable} -c 'import urllib.request as r; r.urlopen(\"{url}\")'" + " 2> log" * quiet
        project.with_library(upstream, target={"build": {"run": f"{fetch} && {CC}"}})
        project.run("bump", "lib", "--to", "v1.1", code=code, env={"no_proxy": "127.0.0.1"})


def test_verify_says_what_a_pull_request_asks_less_of(pull):
    cells = {"a": {"backend": "host", "flags": ["-Wall"]}, "b": {"backend": "host"}}
    pull.base().settings({"app": APP, "more": APP}, matrix=cells, gate={"block": ["licence"]})
    pull.propose()
    gate = {"slowdown": "50%", "ignore": {"x*": "slow"}}
    pull.settings(
        {"app": APP | {"smoke": None}}, matrix={"a": {"backend": "host", "require": "build"}}, gate=gate
    )
    pull.propose()
    assert [note.removeprefix("this change ") for note in pull.verify(0).json["notes"]] == [
        "drops the smoke gate of the target app",
        "drops the target more",
        "runs no gate after build in the cell a",
        "drops -Wall in the cell a",
        "drops the cell b",
        "raises gate.slowdown from 3% to 50%",
        "adds x* to gate.ignore",
        "drops licence from gate.block",
        "in the cell a, `flags` goes from -Wall to none",
        "gpuvendor.yaml differs from HEAD^'s; the new targets and gates were used",
    ]


@pytest.mark.parametrize(("file", "code"), [("local.h", 2), ("notes.txt", 0)])
def test_reports_from_trees_that_differ_in_an_untracked_file(app, tmp_path, file, code):
    build = {"run": f"{CC} $(test ! -e local.h || echo -include local.h)"}
    app.settings({"app": APP | {"build": build}}, matrix={name: {"backend": "host"} for name in "ab"})
    app.commit()
    for cell in "ab":
        app.run("compare", "lib", "v1.0", "v1.1", "--cell", cell, "--report", tmp_path / f"{cell}.json")
        app.write({file: "\n"})
    run = app.run("report", tmp_path / "a.json", tmp_path / "b.json", code=code)
    assert file in run.out + run.err


def test_another_targets_pin_that_cannot_be_fetched_stops_a_bump_unless_it_is_left_out(app, tmp_path):
    pin = {"version": "v1", "commit": "1" * 40}
    app.manifest("private", {"git": (tmp_path / "nowhere").as_uri()}, pin, "cache", path=None)
    app.settings({"app": APP, "other": {"uses": ["private"], "build": {"run": "true"}}})
    app.run("bump", "lib", "--to", "v1.1", code=4)
    other = {"uses": ["private"], "build": {"run": "true"}, "cells": ["inside"]}
    cells = {"host": {"backend": "host"}, "inside": {"backend": "host", "optional": True}}
    app.settings({"app": APP, "other": other}, matrix=cells)
    assert app.run("bump", "lib", "--to", "v1.1", "--json").json["not_covered"].keys() == {"inside"}


def test_verify_names_changes_to_what_the_commands_run_with(pull):
    pull.base().settings({"app": APP}, matrix={"a": {"backend": "host"}})
    pull.propose()
    pull.settings(
        {"app": APP | {"env": {"GTEST_FILTER": "-Slow.*"}}},
        matrix={"a": {"backend": "host", "options": {"WITH_ATTENTION": "OFF"}}},
    )
    pull.propose()
    assert pull.verify(0).json["notes"][:2] == [
        "this change changes the `env` of the target app",
        "this change changes the `options` in the cell a",
    ]


def test_tests_that_never_use_the_pin_do_not_widen_the_verdict(app):
    app.write({"own.c": "int main(void) {}\n"})
    app.settings({"app": APP | {"smoke": None}, "own": APP | {"build": {"run": "cc own.c -o app"}}})
    app.commit()
    assert "safe (build only)" in app.run("compare", "lib", "v1.0", "v1.1").out
