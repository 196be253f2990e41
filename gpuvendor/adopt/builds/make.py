"""A Makefile, or a `configure` script that writes one, tested with its `check` or `test` goal."""

import re
import shlex

from gpuvendor.adopt.builds.base import Recipe, Survey, portable

FILES = r"(GNUm|M|m)akefile(\.am|\.in)?|[^/]*\.mk|configure(\.ac)?"


def find(survey: Survey) -> Recipe | None:
    makefile = next(filter(survey.says, ("GNUmakefile", "makefile", "Makefile")), "")
    if makefile in survey.texts.names:
        steps = []
    elif survey.says("configure.ac") or "configure" in survey.texts.names:
        makefile = "Makefile.in"
        steps = ["./configure"] if "configure" in survey.texts.names else ["autoreconf -fi", "./configure"]
    else:
        return None
    commands = (
        command for command in survey.commands if command.words[0] == "make" and command.folder == "."
    )
    command = next(commands, None)
    words = command.words if command else []
    assignments = (re.fullmatch(r"(\w+)=(.*)", word) for word in words)
    variables = portable((found[1], found[2]) for found in assignments if found)
    make = shlex.join(["make", "-k", *(f"{name}={value}" for name, value in variables.items())])
    goals = [goal for goal in ("check", "test") if survey.says(makefile, f"^{goal} *:(?!=)")]
    if survey.says("Makefile.am", r"^\s*TESTS\b"):
        goals = ["check"]
    env = survey.variables(command, FILES)
    return Recipe(
        name="make",
        files=FILES,
        build={"run": " && ".join([*steps, f"{make} -j$GPUVENDOR_JOBS" if _is_parallel(survey) else make])},
        smoke={"run": f"{make} {goals[0]}"} if goals else None,
        env=env,
        origin=command.file if command and (variables or env) else "",
        may_be_a_front=True,
    )


def _is_parallel(survey: Survey) -> bool:
    """Whether CI runs make with several jobs. A Makefile that was never run so may lack prerequisites."""
    makes = (command.words for command in survey.commands if command.words[0] == "make")
    return any(word.startswith(("-j", "--jobs")) for words in makes for word in words)
