"""JSON Schemas of manifests and gpuvendor.yaml. `python -m gpuvendor.config.schema [DIR]` writes them."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from gpuvendor.config.manifest import Manifest
from gpuvendor.config.settings import Settings


def _as_typed(schema: Any) -> Any:
    """Widen a schema to what gpuvendor accepts: any scalar as text (`1.10`), and one item as a list."""
    if isinstance(schema, list):
        return [_as_typed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _as_typed(item) for key, item in schema.items()}
    if schema.get("type") == "string":
        return schema | {"type": ["string", "number", "boolean"]}
    return {"anyOf": [schema, schema["items"]]} if schema.get("type") == "array" else schema


def schemas() -> dict[str, str]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{name}.schema.json": json.dumps(dialect | _as_typed(msgspec.json.schema(model)), indent=1) + "\n"
        for name, model in (("manifest", Manifest), ("gpuvendor", Settings))
    }


if __name__ == "__main__":
    for file, text in schemas().items():
        Path(sys.argv[1] if sys.argv[1:] else "docs/schema", file).write_text(text)
