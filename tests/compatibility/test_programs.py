"""A program that was written against any release keeps working. Additions pass; other changes fail."""

import pytest

from tests.compatibility import interface, scripts
from tests.compatibility.record import RELEASES, recorded


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_every_command_and_function_takes_what_it_took(release):
    now = interface.commands() | interface.functions()
    broken = []
    for name, then in recorded(release, "interface").items():
        if name not in now:
            broken.append(f"{name} is gone")
            continue
        broken += [f"{name}: lost: {fact}" for fact in then["accepts"] if fact not in now[name]["accepts"]]
        broken += [
            f"{name}: now requires {argument}"
            for argument in now[name]["requires"]
            if argument not in then["requires"]
        ]
    assert broken == []


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.slow) if name in scripts.SLOW else name
        for name in scripts.SCRIPTS
    ],
)
def test_a_script_gets_the_same_exit_codes_json_and_variables(name, tmp_path):
    if scripts.LACKS_TOOLCHAIN.get(name):
        pytest.skip(f"the {name} toolchain is not installed")
    scripts.SCRIPTS[name](script := scripts.Script(tmp_path))
    promised = [step for release in RELEASES for step in recorded(release, "scripts").get(name, {}).items()]
    assert promised
    assert [
        f"{step}: {fact}" for step, facts in promised for fact in facts if fact not in script.facts[step]
    ] == []
