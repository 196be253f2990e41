"""The build systems that `init` can write a target for. Each module's `find` recognises one."""

from gpuvendor.adopt import ci
from gpuvendor.adopt.builds import cmake, database, make, meson, python
from gpuvendor.adopt.builds.base import Recipe, Survey
from gpuvendor.adopt.project_files import ProjectFiles

# In this order, since each may be only a front for one before it, as a Makefile that runs CMake is.
BUILD_SYSTEMS = (python.find, cmake.find, meson.find, make.find, database.find)


def recipes(texts: ProjectFiles, backend: str) -> list[Recipe]:
    """The build that the project ships, and any other that has tests of its own."""
    survey = Survey(texts, backend, ci.commands(texts))
    found = [recipe for find in BUILD_SYSTEMS if (recipe := find(survey))]
    return found[:1] + [recipe for recipe in found[1:] if recipe.smoke and not recipe.may_be_a_front]
