"""A secret stays where the user keeps it: no output, log, report, commit or cache file repeats it."""

import os
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuvendor.system import secrets


@pytest.fixture(autouse=True)
def nothing_known(monkeypatch):
    monkeypatch.setattr(secrets, "_known", {})
    monkeypatch.setattr(secrets, "_seen", set())


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("HF_TOKEN", "made-up-value", True),
        ("AWS_SECRET_ACCESS_KEY", "made/up+value", True),
        ("PGPASSWORD", "made7up", True),
        ("ngc_api_key", "made-up-value", True),
        ("GH_PAT", "made-up-value", True),
        ("TOKENIZERS_PARALLELISM", "not-a-secret", False),
        ("MAX_TOKENS", "not-a-secret", False),
        ("CACHE_KEY", "not-a-secret", False),
        ("GIT_AUTHOR_NAME", "not-a-secret", False),
        ("SSH_AUTH_SOCK", os.devnull, False),
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "true", False),
        ("DB_PASSWORD", "passed", False),
    ],
)
def test_which_variables_are_secret(name, value, is_secret):
    secrets.learn({name: value})
    assert secrets.mask(f"got {value}.") == ("got ***." if is_secret else f"got {value}.")


def test_passwords_in_addresses_and_lines_of_keys():
    secrets.learn({"https_proxy": "http://me:made%40up@127.0.0.1:9", "DEPLOY_KEY": "line-one\r\nline-two\n"})
    assert secrets.mask("made@up made%40up line-two") == "*** *** ***"


@given(st.from_regex(r"[!-)+.0-~]{8,40}", fullmatch=True), st.text(max_size=20), st.text(max_size=20))
def test_no_text_keeps_a_secret(secret, before, after):
    secrets.learn({"SOME_TOKEN": secret})
    assert secret not in secrets.mask(before + secret + after)


def test_what_a_failing_test_prints_is_masked_everywhere(project, upstream, tmp_path, own_machine):
    said = "$HF_TOKEN $SERVICE_KEY $DOTENV_TOKEN"
    failure = (
        f'<testsuite><testcase name=\\"t[{said}]\\"><failure message=\\"{said}\\"/></testcase></testsuite>'
    )
    passing = failure.replace("failure", "system-out")
    smoke = f'. ./.env; echo "{passing}" > "$GPUVENDOR_RESULT"\n'
    smoke += f'./app || {{ echo "401 for {said}"; echo "{failure}" > "$GPUVENDOR_RESULT"; exit 1; }}'
    project.write({".gitignore": ".env\n", ".env": "export DOTENV_TOKEN='made_up*3'\n"})
    project.with_library(upstream, target={"smoke": {"run": smoke}, "env": {"SERVICE_KEY": "$CI_SERVICE"}})
    project.commit({"gpuvendor.yaml": project.read("gpuvendor.yaml") + "include_ignored: [.env]\n"})
    reports = [tmp_path / f"report.{suffix}" for suffix in ("json", "md", "xml", "html")]
    env = {"HF_TOKEN": "made_up*1", "CI_SERVICE": "made_up*2"}
    run = project.run("bump", "lib", "--dry-run", *(f"--report={path}" for path in reports), env=env, code=1)
    logs = list(own_machine.glob("cache/logs/*"))
    assert "401 for *** *** ***" in logs[0].read_text()
    for text in (run.out, run.err, *(path.read_text() for path in (*reports, *logs))):
        assert "made" not in text.replace("made ", "")


def test_nor_does_the_commit_message_have_it(project, upstream):
    project.with_library(
        upstream, target={"smoke": {"run": './app || { echo "401 for $HF_TOKEN"; exit 1; }'}}
    )
    project.run("bump", "lib", "--accept", "known", "--commit", env={"HF_TOKEN": "made-up-value"})
    assert "401 for ***" in project.git("log", "-1", "--format=%B")


def test_the_cache_is_private_and_has_no_password_of_origin(app, own_machine):
    cache = own_machine / "cache"
    (cache / "slots").chmod(0o755)  # as an earlier release made it
    app.git("remote", "add", "origin", "http://me:made-up-origin@127.0.0.1/app.git")  # never contacted
    app.run("bump", "lib", "--to", "v1.1", "--dry-run")
    assert {stat.S_IMODE(path.stat().st_mode) for path in cache.iterdir() if path.is_dir()} == {0o700}
    assert not [path for path in cache.rglob("*") if path.is_file() and b"made-up" in path.read_bytes()]
