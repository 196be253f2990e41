"""A CMake project, tested with CTest."""

import re
import shlex

from gpuvendor.adopt import cmake_syntax
from gpuvendor.adopt.builds import cmake_options
from gpuvendor.adopt.builds.base import Recipe, Survey
from gpuvendor.adopt.forms.cmake import FILES

_ENABLES_CTEST = r"^\s*(enable_testing\s*\(|include\s*\(\s*CTest\b)"
_TEST_SWITCH = re.compile(r"(?i)(\w+_)?(unit_?)?test(s|ing)?")


def find(survey: Survey) -> Recipe | None:
    root = survey.texts.get("CMakeLists.txt")
    if not root or not survey.says(root.file, r"^\s*project\s*\("):
        return None
    chosen = cmake_options.find(survey)
    options = dict(chosen.options)
    has_ctest = survey.says(root.file, _ENABLES_CTEST)
    if has_ctest:
        options = options | {name: "ON" for name in _test_switches(survey) if name not in options}
    build: dict[str, object] = {"cmake": "."}
    if chosen.preset:
        build["preset"] = chosen.preset
    if options:
        build["options"] = options
    smoke: dict[str, object] | None = {"ctest": True} if has_ctest else None
    building, testing = (
        cmake_options.preset_after(survey, chosen.preset, kind) for kind in ("buildPresets", "testPresets")
    )
    if chosen.preset and building and testing:  # they have their own folder, configuration and variables
        defines = (f"-D{name}={value}" for name, value in options.items())
        configure = shlex.join(["cmake", "--preset", chosen.preset, *defines]).replace("$PWD", "'\"$PWD\"'")
        build = {"run": f"{configure} && cmake --build --preset {shlex.quote(building)}"}
        smoke = {"run": f'ctest --preset {shlex.quote(testing)} --output-junit "$GPUVENDOR_RESULT"'}
    return Recipe(
        name="cmake",
        files=FILES,
        build=build,
        smoke=smoke,
        env=survey.variables(chosen.command, FILES),
        origin=chosen.origin,
    )


def _test_switches(survey: Survey) -> list[str]:
    """The options of the top file that leave the tests out by default."""
    root = survey.texts.get("CMakeLists.txt")
    assert root
    defaults = cmake_options.declared(cmake_syntax.commands(root))
    return [name for name, default in defaults.items() if _TEST_SWITCH.fullmatch(name) and default == "OFF"]
