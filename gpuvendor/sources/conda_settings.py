"""The user's conda settings, from the files and the variables that conda and mamba read."""

import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import yaml

from gpuvendor.errors import BadInput
from gpuvendor.system import console

DEFAULT_CHANNEL = "conda-forge"
# Each may have a .condarc, a condarc and a condarc.d. Later files overrule earlier ones.
_FOLDERS = (
    "/etc/conda",
    "/var/lib/conda",
    "$CONDA_ROOT",
    "$MAMBA_ROOT_PREFIX",
    "$XDG_CONFIG_HOME/conda",
    "~/.config/conda",
    "~/.conda",
)


class Settings(msgspec.Struct):
    channels: list[str] | None = None
    default_channels: list[str] | None = None
    channel_alias: str | None = None
    channel_priority: str | None = None
    custom_channels: dict[str, str] | None = None
    custom_multichannels: dict[str, list[str]] | None = None

    def over(self, earlier: "Settings") -> "Settings":
        return Settings(
            channels=[*(self.channels or ()), *(earlier.channels or ())],
            default_channels=self.default_channels or earlier.default_channels,
            channel_alias=self.channel_alias or earlier.channel_alias,
            channel_priority=self.channel_priority or earlier.channel_priority,
            custom_channels=(earlier.custom_channels or {}) | (self.custom_channels or {}),
            custom_multichannels=(earlier.custom_multichannels or {}) | (self.custom_multichannels or {}),
        )

    def resolved(self, first: Sequence[str]) -> list[str]:
        """The names or addresses of the channels, in order. With `nodefaults`, `first` are the only ones."""
        names = list(first) if "nodefaults" in first else [*first, *(self.channels or ["defaults"])]
        several = {"nodefaults": [], "defaults": self.default_channels or [DEFAULT_CHANNEL]}
        several |= self.custom_multichannels or {}
        found = []
        for name in (member for listed in names for member in several.get(listed, [listed])):
            server = (self.custom_channels or {}).get(name.partition("/")[0])
            found.append(os.path.expandvars(f"{server.rstrip('/')}/{name}" if server else name))
        return list(dict.fromkeys(found))


def _in_folder(folder: Path) -> list[Path]:
    return [folder / ".condarc", folder / "condarc", *sorted(folder.glob("condarc.d/*.y*ml"))]


def _files() -> Iterator[Path]:
    folders = list(_FOLDERS)
    if program := os.environ.get("CONDA_EXE"):  # which is in bin/ of conda's own installation
        folders.insert(folders.index("$CONDA_ROOT"), str(Path(program).parent.parent))
    for folder in map(os.path.expandvars, folders):
        yield from _in_folder(Path(folder).expanduser())
    yield from (Path.home() / ".condarc", Path.home() / ".mambarc")
    if prefix := os.environ.get("CONDA_PREFIX"):
        yield from _in_folder(Path(prefix))
    yield Path(os.environ.get("CONDARC", "")).expanduser()


def _read(path: Path) -> Settings:
    try:
        document = yaml.safe_load(path.read_bytes()) or {}
        if isinstance(document, dict) and isinstance(document.get("channel_priority"), bool):
            document["channel_priority"] = str(document["channel_priority"])
        return msgspec.convert(document, Settings)
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise BadInput(f"{path}: {console.one_line(str(error))}", "Correct conda's settings there.") from None


@functools.cache
def load() -> Settings:
    settings = Settings()
    for path in _files():
        if path.is_absolute() and path.is_file():
            settings = _read(path).over(settings)
    named = [name.strip() for name in os.environ.get("CONDA_CHANNELS", "").split(",") if name.strip()]
    return Settings(
        channels=named,
        channel_alias=os.environ.get("CONDA_CHANNEL_ALIAS"),
        channel_priority=os.environ.get("CONDA_CHANNEL_PRIORITY"),
    ).over(settings)
