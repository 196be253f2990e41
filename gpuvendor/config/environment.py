"""A target's `environment`: the file that the project's Python packages are installed from."""

import re
from pathlib import PurePosixPath

from gpuvendor.config import values
from gpuvendor.config.values import Invalid, Model, Name, Word

# By the module of `sources.managers` that handles it: the names that such a file has.
FILE_NAMES = {
    "uv_lock": r"uv\.lock",
    "poetry_lock": r"poetry\.lock",
    "pixi_lock": r"pixi\.lock",
    "pylock": r"pylock(\.[^.]+)?\.toml",
    "pyproject": r"pyproject\.toml|setup\.py",
    "conda_file": r"(?!.*conda-lock).+\.ya?ml",
    "requirements_file": r".+\.(txt|in)|requirements.*\.lock",
}
_WITHOUT_PARTS = ("conda_file", "requirements_file")


def kind_of(file: str) -> str | None:
    name = PurePosixPath(file).name
    return next((kind for kind, pattern in FILE_NAMES.items() if re.fullmatch(pattern, name)), None)


class Environment(Model, frozen=True):
    """A lock or a file of requirements, and the optional parts of it that are installed."""

    file: Word
    extras: tuple[Name, ...] = ()
    groups: tuple[Name, ...] = ()

    def __post_init__(self) -> None:
        self._tidy("file", values.relative_path("file", self.file))
        kind = kind_of(self.file)
        if not kind:
            raise Invalid(
                None,
                f"{self.file} is no kind of file that gpuvendor can install an environment from",
                "Name a uv.lock, poetry.lock, pixi.lock, pylock.toml, environment.yml, "
                "requirements file or pyproject.toml.",
            )
        if kind in _WITHOUT_PARTS and (self.extras or self.groups):
            raise Invalid("file", f"{self.file} has no extras or groups", "Remove those keys.")
        if kind == "pixi_lock" and (self.extras or len(self.groups) > 1):
            raise Invalid("file", "pixi installs one environment", "Name it alone, as in `groups: [test]`.")
