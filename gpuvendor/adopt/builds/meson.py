"""A Meson project, tested with `meson test`."""

import configparser
import re
import shlex

from gpuvendor.adopt.builds.base import Recipe, Survey, portable

FILES = r"meson\.build|meson[._]options(\.txt)?|[^/]*\.wrap"
_FOLDER = "build-gpuvendor"
_TEST = (
    f"meson test -C {_FOLDER} --print-errorlogs && ended=0 || ended=$?; "
    f'cp {_FOLDER}/meson-logs/testlog.junit.xml "$GPUVENDOR_RESULT"; exit $ended'
)


def find(survey: Survey) -> Recipe | None:
    if not survey.says("meson.build", r"^\s*project\s*\("):
        return None
    options, origin = _from_build_folder(survey) or _from_ci(survey)
    setup = shlex.join(["meson", "setup", _FOLDER, *(f"-D{name}={value}" for name, value in options.items())])
    has_tests = any(survey.texts.matching(r"meson\.build", r"(?m)^[^#\n]*\btest\s*\("))
    return Recipe(
        name="meson",
        files=FILES,
        build={"run": f"{setup} && meson compile -C {_FOLDER} -j $GPUVENDOR_JOBS --ninja-args=-k0"},
        smoke={"run": _TEST} if has_tests else None,
        origin=origin if options else "",
    )


def _from_build_folder(survey: Survey) -> tuple[dict[str, str], str] | None:
    root = survey.texts.project.root
    for path in sorted(root.glob("*/meson-private/cmd_line.txt")):
        saved = configparser.ConfigParser(delimiters="=", interpolation=None)
        saved.optionxform = str  # type: ignore[assignment,method-assign]
        try:
            saved.read_string(path.read_text(errors="replace"))
            return portable(saved["options"].items()), path.relative_to(root).as_posix()
        except (configparser.Error, KeyError):
            continue
    return None


def _from_ci(survey: Survey) -> tuple[dict[str, str], str]:
    for command in survey.commands:
        if command.words[:2] == ["meson", "setup"] and command.folder == ".":
            line = re.sub(r"\0--werror\b", "\0-Dwerror=true", "\0".join(command.words))
            return portable(
                re.findall(r"\0(?:-D\0?|--(?=buildtype))([^=\0]+)[=\0]([^\0]*)", line)
            ), command.file
    return {}, ""
