"""The forms in which projects pin their dependencies. Each module's `find` reads one."""

from gpuvendor.adopt.forms import cmake, mentions, pin_file, rapids, requirement, rows, starlark, submodule

FORMS = (
    submodule.find,
    cmake.find,
    rows.find,
    starlark.find,
    rapids.find,
    pin_file.find,
    requirement.find,
    mentions.find,  # last, since it lists what the others have not read
)
