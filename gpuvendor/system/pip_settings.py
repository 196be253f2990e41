"""Keeps the user's pip settings from sending a trial's installs out of the trial.

`prefix`, `target`, `root`, `user` and `python` say where pip installs, and clusters often set them.
"""

import configparser
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

LOCATIONS = ("PIP_PREFIX", "PIP_TARGET", "PIP_ROOT", "PIP_USER", "PIP_PYTHON")


def variable(setting: str) -> str:
    """The environment variable that stands for one of pip's settings."""
    return "PIP_" + setting.removeprefix("--").upper().replace("-", "_")


def _files(env: Mapping[str, str]) -> list[str]:
    """pip's configuration files. A later one overrules an earlier one."""
    chosen = env.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return []
    paths = [f"{folder}/pip/pip.conf" for folder in (env.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
    paths.append("/etc/pip.conf")
    if not chosen or not Path(chosen).exists():
        home = env.get("HOME", "")
        paths += [f"{home}/.pip/pip.conf", f"{env.get('XDG_CONFIG_HOME') or home + '/.config'}/pip/pip.conf"]
    first_on_path = env.get("PATH", "").partition(os.pathsep)[0]  # the trial's virtual environment
    return [*paths, f"{first_on_path}/../pip.conf", chosen]


def _configured(env: Mapping[str, str]) -> dict[str, str]:
    """What the files set for `pip install`, as variables."""
    parser = configparser.RawConfigParser()
    with suppress(configparser.Error, UnicodeError):  # pip itself will refuse to run, and say why
        parser.read(_files(env))
    sections = filter(parser.has_section, ("global", "install"))
    return {variable(name): value for section in sections for name, value in parser.items(section)}


def without_locations(env: Mapping[str, str]) -> dict[str, str]:
    """The variables to add to `env` so that pip keeps all of its settings but those."""
    changes = {name: "" for name in LOCATIONS if env.get(name)}  # pip ignores an empty one
    configured = _configured(env)
    if configured.keys() & set(LOCATIONS):
        # No variable can unset what a file sets, so the files are turned off and the rest is passed on.
        for name, value in configured.items():
            if name not in LOCATIONS and not env.get(name):
                changes[name] = value
        changes["PIP_CONFIG_FILE"] = os.devnull
    return changes
