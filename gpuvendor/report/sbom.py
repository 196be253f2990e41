"""A CycloneDX 1.6 bill of materials. With no time or serial number, the same pins give the same bytes."""

import base64
import json
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gpuvendor.config.project import Dependency, Project
from gpuvendor.errors import BadInput
from gpuvendor.report import licences
from gpuvendor.sources import package_urls
from gpuvendor.system import console, files

PATCH_LIMIT = 16 << 20

Json = dict[str, Any]


def render(project: Project, folders: Mapping[str, Path | None]) -> str:
    """`folders` says where each dependency's files are, or None if they are not on this machine."""
    tool = {"type": "application", "name": "gpuvendor", "version": metadata.version("gpuvendor")}
    components = [_component(project, found, folders[name]) for name, found in project.dependencies.items()]
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": {"components": [tool]},
            "component": {"type": "application", "bom-ref": "project", "name": project.root.name},
        },
        "components": components,
        "dependencies": [{"ref": "project", "dependsOn": [part["bom-ref"] for part in components]}],
    }
    return json.dumps(document, indent=1)


def _component(project: Project, dependency: Dependency, folder: Path | None) -> Json:
    manifest, pin = dependency.manifest, dependency.pin
    has_files = manifest.source.traits.has_files
    purl, reference = package_urls.identity(dependency)
    digests = pin.digest if isinstance(pin.digest, dict) else {"": pin.digest} if pin.digest else {}
    properties = {
        "vendor": manifest.vendor,
        "path": manifest.path,
        "commit": pin.commit,
        **{f"digest:{platform}".rstrip(":"): digest for platform, digest in digests.items()},
        "licences": "not read: the files were not on this machine" if has_files and not folder else None,
    }
    pedigree = {
        "commits": [{"uid": pin.commit}] if pin.commit else [],
        "patches": [_patch(project, dependency, patch) for patch in manifest.patches],
    }
    return _present(
        {
            "type": "library" if has_files else "container",
            "bom-ref": f"pin:{dependency.name}",
            "name": dependency.name,
            "version": pin.version or pin.commit,
            "purl": purl,
            "hashes": [
                {"alg": "SHA-256", "content": digest.removeprefix("sha256:")}
                for digest in dict.fromkeys(digests.values())
            ],
            "licenses": [{"license": _licence(found)} for found in licences.find(folder)] if folder else [],
            "externalReferences": [{"type": reference[0], "url": reference[1]}] if reference else [],
            "pedigree": _present(pedigree),
            "properties": [
                {"name": f"gpuvendor:{key}", "value": text} for key, text in _present(properties).items()
            ],
        }
    )


def _present(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value}


def _attachment(content: bytes) -> Json:
    return {"contentType": "text/plain", "encoding": "base64", "content": base64.b64encode(content).decode()}


def _licence(licence: licences.Licence) -> Json:
    file = console.plain(licence.file)
    return {
        **({"id": licence.spdx} if licence.spdx else {"name": file}),
        "text": _attachment(licence.content),
        "properties": [{"name": "gpuvendor:file", "value": file}],
    }


def _patch(project: Project, dependency: Dependency, patch: str) -> Json:
    try:
        content = files.read(files.inside(project.root, patch), PATCH_LIMIT, patch)
    except OSError as error:
        raise BadInput(
            f"{dependency.file}: patches: {patch}: {error.strerror}", "Restore it, or take it off the list."
        ) from None
    return {"type": "unofficial", "diff": {"url": quote(patch), "text": _attachment(content)}}
