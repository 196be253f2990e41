"""Recognises the user's secrets, so that no output, log, report or bundle repeats them."""

import functools
import os
import re
import threading
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote, unquote

MASK = "***"
SHORTEST = 6  # characters; masking a shorter value would garble ordinary text
SHORTEST_WORD = 8  # for one that is all letters or all digits

_SECRET_NAME = re.compile(
    r"(?i)(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY)(_|\d|$)"
    r"|(^|_)((?<!CACHE_)KEY|PASS|PAT|JWT|AUTH|AUTHORIZATION|WEBHOOK|COOKIE)(_|\d|$)"
)
_USERINFO = re.compile(r"(?<=://)([^/\s]{1,2000})@")
_IN_REQUEST = re.compile(
    r"(?i)([?&][\w-]{0,40}(?:token|key|secret|signature|sig|password)=|authorization: \w+ )[^&\s'\"]+"
)
# Hugging Face's and GitHub's tokens, which their clients also keep in files.
_TOKEN = re.compile(r"\b(hf_[A-Za-z0-9]{34,}|gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{60,})")
_ASSIGNMENT = re.compile(r"""(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*("[^"]*"|'[^']*'|\S*)""")

_known: dict[str, str] = {}  # by value: the variable that held it
_seen: set[tuple[str, str]] = set()
_files: set[Path] = set()
_lock = threading.Lock()


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def _secrets_in(name: str, value: str) -> list[str]:
    """The password of an address, and the value of a variable with a name such as HF_TOKEN."""
    found = [unquote(userinfo.partition(":")[2]) for userinfo in _USERINFO.findall(value)]
    if is_secret_name(name) and not (value.startswith("/") and os.path.lexists(value)):
        found += map(str.strip, value.splitlines())  # a private key is printed line by line
    return [
        secret
        for secret in found
        if len(secret) >= (SHORTEST_WORD if secret.isalpha() or secret.isdigit() else SHORTEST)
    ]


def learn(variables: Mapping[str, str]) -> None:
    """Remember the secrets among these variables for the rest of the run."""
    with _lock:
        for name, value in variables.items() - _seen:
            _seen.add((name, value))
            for secret in _secrets_in(name, value):
                _known[secret] = _known[quote(secret, safe="", errors="surrogateescape")] = name


@functools.cache
def _learn_environment() -> None:
    learn(os.environ)


def learn_dotenv(path: Path) -> None:
    """Remember the secrets of a file such as .env, which tests load for themselves."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        assignments = _ASSIGNMENT.findall(file.read(1 << 20))
    variables = {name: value.strip("\"'") for name, value in assignments}
    learn(variables)
    if any(_secrets_in(name, value) for name, value in variables.items()):
        with _lock:
            _files.add(path)


def files() -> set[Path]:
    """The files in which `learn_dotenv` found a secret."""
    with _lock:
        return set(_files)


def known() -> dict[str, str]:
    """Each secret, with the variable that held it."""
    _learn_environment()
    with _lock:
        return dict(_known)


def mask(text: str) -> str:
    for secret in sorted(known(), key=len, reverse=True):
        text = text.replace(secret, MASK)
    text = _USERINFO.sub(f"{MASK}@", text)
    text = _IN_REQUEST.sub(rf"\1{MASK}", text)
    return _TOKEN.sub(MASK, text)


def without_login(text: str) -> str:
    """Remove the user and password from HTTP addresses. An SSH address needs its user, which is no secret."""
    return re.sub(r"(?i)(https?://)[^/\s]+@", r"\1", text)
