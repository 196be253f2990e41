"""How a CMake project is configured: as in a build folder that exists, or its CI, or one of its presets."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gpuvendor.adopt import ci, cmake_syntax
from gpuvendor.adopt.builds.base import Survey, is_of_the_machine, portable
from gpuvendor.adopt.forms.cmake import FILES

_ENTRY = re.compile(r"(?m)^([\w.+-]+):(\w+)=(.*)$")
_DEFINITION = re.compile(r"\0-D\0?([^=:\0]+)(?::\w+)?=([^\0]*)")
# CMake's own variables that a user chooses. Every cache has them, and they are empty unless chosen.
_CHOSEN = re.compile(r"CMAKE_(BUILD_TYPE|TOOLCHAIN_FILE|PREFIX_PATH|(C|CXX|CUDA|HIP)_(FLAGS|ARCHITECTURES))")
# The cell chooses the compilers, and the others do not change what is built.
_NOT_TAKEN = re.compile(r"CMAKE_(\w+_COMPILER|EXPORT_COMPILE_COMMANDS|MAKE_PROGRAM|VERBOSE_MAKEFILE)")
_INSTRUMENTED = re.compile(r"(?i)sanitiz|[atmu]b?san\b|coverage|tidy|fuzz")
_BOOLEANS = dict.fromkeys(("ON", "TRUE", "YES", "1"), "ON") | dict.fromkeys(
    ("OFF", "FALSE", "NO", "0"), "OFF"
)


class Configuration(NamedTuple):
    options: Mapping[str, str] = {}
    preset: str = ""
    origin: str = ""
    command: ci.Command | None = None


def find(survey: Survey) -> Configuration:
    found = _from_build_folder(survey) or _from_ci(survey) or _from_presets(survey) or Configuration()
    options = {name: value for name, value in found.options.items() if not _NOT_TAKEN.fullmatch(name)}
    return found._replace(options=options)


def _plain(value: str) -> str:
    return _BOOLEANS.get(value.upper(), value)


def declared(commands: Iterable[cmake_syntax.Command]) -> dict[str, str]:
    """The default of each option and cache variable that these commands declare."""
    defaults = {}
    for command in commands:
        verb, words = command.name.text.lower(), [argument.text for argument in command.arguments]
        if verb in ("option", "cmake_dependent_option") and words:
            defaults[words[0]] = _plain(words[2]) if words[2:] else "OFF"
        elif verb == "set" and words[2:3] == ["CACHE"] and "FORCE" not in words and "INTERNAL" not in words:
            defaults[words[0]] = _plain(words[1])
    return defaults


def _from_build_folder(survey: Survey) -> Configuration | None:
    """What the newest cache of this project has that a fresh one would not."""
    root = survey.texts.project.root
    caches = [
        path for depth in ("", "*/", "*/*/", "out/build/*/") for path in root.glob(f"{depth}CMakeCache.txt")
    ]
    for cache in sorted(filter(Path.is_file, caches), key=lambda path: -path.stat().st_mtime):
        entries = {
            name: (kind, value) for name, kind, value in _ENTRY.findall(cache.read_text(errors="replace"))
        }
        is_ours = os.path.realpath(entries.get("CMAKE_HOME_DIRECTORY", ("", "/"))[1]) == str(root)
        if is_ours and "SKBUILD" not in entries:
            return Configuration(_chosen(survey, entries), origin=cache.relative_to(root).as_posix())
    return None


def _chosen(survey: Survey, entries: dict[str, tuple[str, str]]) -> dict[str, str]:
    texts = survey.texts.matching(FILES)
    defaults = declared(command for text in texts for command in cmake_syntax.commands(text))
    options = {}
    for name, (kind, value) in entries.items():
        if name in defaults and "$" not in defaults[name]:
            is_chosen = _plain(value) != defaults[name]
        elif name in defaults:  # its default is computed, so a switch is taken and a path is found again
            is_chosen = kind == "BOOL"
        else:
            is_chosen = kind == "UNINITIALIZED" or bool(value and _CHOSEN.fullmatch(name))
        if is_chosen and not is_of_the_machine(name, value):
            options[name] = value.replace(str(survey.texts.project.root), "$PWD")
    if (generator := entries.get("CMAKE_GENERATOR", ("", ""))[1]) == "Ninja":
        options["CMAKE_GENERATOR"] = generator
    return options


def _from_ci(survey: Survey) -> Configuration | None:
    """Of the commands that configure the project, the first that is most like a release with its tests."""

    def rank(found: Configuration) -> tuple[bool, bool, bool]:
        switched_on = " ".join(
            [found.preset, *(name for name, value in found.options.items() if _plain(value) == "ON")]
        )
        return (
            bool(_INSTRUMENTED.search(f"{switched_on} {found.options}")),
            not survey.backend or survey.backend not in switched_on.lower(),
            "test" not in switched_on.lower(),
        )

    found = (_configuration(command) for command in survey.commands if _configures_the_root(command))
    return min((setup for setup in found if setup.options or setup.preset), key=rank, default=None)


def _value_of(option: str, words: list[str]) -> str:
    found = re.search(rf"\0{option}[=\0]?([^\0]+)", "\0".join(words))
    return found[1] if found else ""


def _configures_the_root(command: ci.Command) -> bool:
    program, *words = command.words
    if program != "cmake" or not {"--build", "--install", "-E", "-P", "--version"}.isdisjoint(words):
        return False
    folders = (word for word in words if re.fullmatch(r"[./]+|\$PWD", word))
    return ci.within(command.folder, _value_of("-S", command.words) or next(folders, ".")) == "."


def _configuration(command: ci.Command) -> Configuration:
    options = portable(_DEFINITION.findall("\0".join(command.words)))
    if _value_of("-G", command.words) == "Ninja":
        options["CMAKE_GENERATOR"] = "Ninja"
    preset = _value_of("--preset", command.words)
    return Configuration(options, "" if ci.UNKNOWN in preset else preset, command.file, command)


def _presets(survey: Survey, kind: str) -> dict[str, Any]:
    """By name, such as the `configurePresets`."""
    text = survey.texts.get("CMakePresets.json")
    try:
        return {preset["name"]: preset for preset in json.loads(text.content if text else "")[kind]}
    except (ValueError, KeyError, TypeError):
        return {}


def _family(name: str, presets: dict[str, Any]) -> list[str]:
    """A preset, and all that it inherits from."""
    family = [name]
    for member in family:
        parents = presets.get(member, {}).get("inherits", [])
        family += [
            parent for parent in ([parents] if isinstance(parents, str) else parents) if parent not in family
        ]
    return family


def preset_after(survey: Survey, configure: str, kind: str) -> str:
    """One of the `buildPresets` or `testPresets` for a configure preset; one that CI names, if it can."""
    presets, fitting = _presets(survey, kind), []
    for name in presets:
        stated = (presets.get(member, {}).get("configurePreset") for member in _family(name, presets))
        if not presets[name].get("hidden") and next(filter(None, stated), "") == configure:
            fitting.append(name)
    in_ci = {_value_of("--preset", command.words) for command in survey.commands}
    return min(fitting, key=lambda name: (name not in in_ci, name != configure), default="")


def _from_presets(survey: Survey) -> Configuration | None:
    presets = _presets(survey, "configurePresets")
    names = [name for name in presets if not presets[name].get("hidden") and _suits(name, presets)]
    for word in (survey.backend or "default", "default", "release", ""):
        if name := next((name for name in names if word in name.lower()), ""):
            return Configuration(preset=name, origin="CMakePresets.json")
    return None


def _suits(name: str, presets: dict[str, Any]) -> bool:
    """Whether a preset, with all that it inherits, is for a plain build on Linux."""
    for member in _family(name, presets):
        preset = presets.get(member, {})
        condition = preset.get("condition") or {}
        required = (
            condition.get("rhs") if isinstance(condition, dict) and condition.get("type") == "equals" else ""
        )
        about = f"{member} {preset.get('generator')} {required}"
        if (
            ci.OTHER_PLATFORM.search(about)
            or re.search("Visual Studio|Xcode", about)
            or _INSTRUMENTED.search(about)
        ):
            return False
    return True
