"""The JSON Schema of both files, for editors. `python -m gpuvendor.config.schema DIR` writes them."""

import json
import sys
from pathlib import Path

import msgspec

from gpuvendor.config.manifest import Manifest
from gpuvendor.config.settings import Settings


def schemas() -> dict[str, str]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{name}.schema.json": json.dumps(dialect | msgspec.json.schema(model), indent=1) + "\n"
        for name, model in (("manifest", Manifest), ("gpuvendor", Settings))
    }


if __name__ == "__main__":
    for file, text in schemas().items():
        Path(sys.argv[1], file).write_text(text)
