"""A requirements file, with all that it includes.

One that pip-compile or uv wrote says which package needs each of the others, and those move with it.
"""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from gpuvendor.config.environment import Environment
from gpuvendor.sources import requirements
from gpuvendor.sources.managers import base
from gpuvendor.sources.managers.base import Manager, Package, Versions
from gpuvendor.sources.project_files import Files, temporary_file

# An exact requirement, its hashes, and the indented comments below it.
_ENTRY = re.compile(
    r"(?m)^(?P<name>[A-Za-z0-9][\w.-]*)(?P<extras>\[[^]\n]*\])?[ \t]*==[ \t]*(?P<version>[\w.+!]+)"
    r"(?P<marker>[ \t]*;[^\n\\#]*?)?(?P<hashes>(?:(?:[ \t]|\\\r?\n)+--hash[= ]\S+)*)"
    r"(?P<comments>[ \t]*(?:#[^\n]*)?\r?(?:\n|\Z)(?:[ \t]+#[^\n]*\n)*)"
)


def _is_derived(entry: re.Match[str]) -> bool:
    """Whether the file has it only because other packages need it, and not since the project asks for it."""
    return "# via" in entry["comments"] and not re.search(r"-[rc] |\(", entry["comments"])


def _applies(entry: re.Match[str]) -> bool:
    return not entry["marker"] or requirements.holds_here(entry["marker"].strip(" \t;"))


class RequirementsFile(Manager):
    def __init__(self, files: Files, environment: Environment) -> None:
        super().__init__(files, environment)
        # pip is run at the project's root, and takes a path such as `-e .` from there.
        self.folder, self.pyproject = ".", "pyproject.toml"
        self.is_lock = any("--hash" in line for line in self.pip_lines())  # then every package must have them

    def declaring(self) -> list[str]:
        return requirements.included(self.files, self.file)

    def pip_lines(self) -> list[str]:
        return [line for name in self.declaring() for line in requirements.lines(self.files.text(name))]

    def versions(self) -> Versions:
        return base.exact_versions(requirements.parsed(self.pip_lines()))

    def indexes(self, package: str) -> tuple[str, ...]:
        return requirements.indexes_in(self.files, self.file, package)

    def pip_arguments(self, root: Path) -> list[str]:
        return [str(root / self.file)]

    def needs_relock(self) -> bool:
        return self.is_lock or any("# via" in self.files.text(name) for name in self.declaring())

    def relock(self, root: Path, wanted: Mapping[Package, str]) -> None:
        from gpuvendor.sources import uv

        texts = {name: os.fsdecode((root / name).read_bytes()) for name in self.declaring()}
        entries = [entry for text in texts.values() for entry in _ENTRY.finditer(text) if _applies(entry)]
        held = {Package.pypi(entry["name"]): entry["version"] for entry in entries}
        asked = []
        for entry in entries:
            is_free = _is_derived(entry) and Package.pypi(entry["name"]) not in wanted
            asked.append(
                entry["name"] + (entry["extras"] or "") + ("" if is_free else f"=={entry['version']}")
            )
        output = temporary_file("requirements.txt", base.pins(held))  # whose versions uv keeps where it can
        arguments = [f"--output-file={output}", "--no-header"]
        if self.is_lock:
            arguments.append("--generate-hashes")
        indexes, listed = uv.Indexes(self.pip_options()), temporary_file("requirements.in", asked)
        indexes.run(
            "compile", *arguments, listed, python=self.python(), cwd=root, what=f"the packages of {self.file}"
        )
        solved = {Package.pypi(entry["name"]): entry for entry in _ENTRY.finditer(output.read_text())}
        for name, text in texts.items():
            edited = _with_solution(text, solved, wanted)
            if name == self.file:
                added = [entry[0] for package, entry in solved.items() if package not in held]
                edited = _appended(edited, added)
            (root / name).write_bytes(os.fsencode(edited))

    def install(self, root: Path, destination: Path) -> list[str]:
        from gpuvendor.sources import uv

        arguments = "--require-hashes", f"--requirement={self.file}"
        what = f"the packages of {self.file}"
        uv.Indexes(self.pip_options()).run(
            "install", *arguments, python=destination / "bin/python", cwd=root, what=what
        )
        return []


def _line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _with_solution(text: str, solved: Mapping[Package, re.Match[str]], wanted: Iterable[Package]) -> str:
    """Give each entry that has moved its new version and hashes."""

    def moved(entry: re.Match[str]) -> str:
        package = Package.pypi(entry["name"])
        new = solved.get(package)
        if not new or not _applies(entry):
            return entry[0]
        version = new["version"] if "+" in entry["version"] else new["version"].partition("+")[0]
        if version == entry["version"] and package not in wanted:
            return entry[0]
        hashes = new["hashes"].replace("\n", _line_end(text))
        start = text[entry.start() : entry.start("version")]
        return start + version + (entry["marker"] or "") + hashes + entry["comments"]

    return _ENTRY.sub(moved, text)


def _appended(text: str, entries: list[str]) -> str:
    if entries and not text.endswith("\n"):
        entries = ["\n", *entries]
    return text + "".join(entries).replace("\n", _line_end(text))


MANAGER = RequirementsFile
