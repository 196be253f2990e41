"""The project's own packages. An environment only lists them, and each trial installs them from its copy."""

import json
from collections.abc import Iterable
from pathlib import Path

from gpuvendor.system.places import Place

_FILE = "own-packages.json"


def record(prefix: Path, folders: Iterable[str]) -> None:
    (prefix / _FILE).write_text(json.dumps(list(dict.fromkeys(folders))))


def of(place: Place) -> list[str]:
    """Their folders, from the project's root."""
    paths = (Path(prefix, _FILE) for prefix in place.folders)
    return [folder for path in paths if path.exists() for folder in json.loads(path.read_bytes())]
