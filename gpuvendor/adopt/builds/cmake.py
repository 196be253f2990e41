"""A CMake project, tested with CTest."""

import re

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
    return Recipe(
        name="cmake",
        files=FILES,
        build=build,
        smoke={"ctest": True} if has_ctest else None,
        env=survey.variables(chosen.command, FILES),
        origin=chosen.origin,
    )


def _test_switches(survey: Survey) -> list[str]:
    """The options of the top file that leave the tests out by default."""
    root = survey.texts.get("CMakeLists.txt")
    assert root
    defaults = cmake_options.declared(cmake_syntax.commands(root))
    return [name for name, default in defaults.items() if _TEST_SWITCH.fullmatch(name) and default == "OFF"]
