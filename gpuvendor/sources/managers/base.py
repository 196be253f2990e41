"""What every kind of environment file can do."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from packaging.utils import canonicalize_name

from gpuvendor.config.environment import Environment
from gpuvendor.config.manifest import Source
from gpuvendor.errors import BadInput
from gpuvendor.sources import requirements, specifiers
from gpuvendor.sources.project_files import Files, beside, is_inside, table
from gpuvendor.system import files as system_files

if TYPE_CHECKING:
    from packaging.requirements import Requirement

# Files that a tool may read to learn what the project's own packages require.
_PACKAGING = re.compile(
    r"(^|/)((pyproject|uv|poetry|pixi)\.toml|setup\.(py|cfg)|\.python-version|\.pixi/config\.toml)$"
    r"|(requirements|constraints).*\.(txt|in)$"
)
_PACKAGE_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


class Package(NamedTuple):
    kind: str  # pypi or conda
    name: str

    @classmethod
    def of(cls, source: Source) -> "Package":
        return cls.pypi(source.address) if source.pypi else cls(source.kind, source.address.lower())

    @classmethod
    def pypi(cls, name: str) -> "Package":
        return cls("pypi", canonicalize_name(name))


Versions = dict[Package, list[str]]  # a lock may hold several of a package, for different Pythons or extras


class Manager:
    """One environment of one state of the project. Subclasses override what their tool does differently."""

    kinds: tuple[str, ...] = ("pypi",)  # of the packages that it installs
    is_lock = False  # it fixes every version, and `install` installs it; else gpuvendor resolves it
    makes_prefix = False  # `install` makes a conda prefix, and not a virtual environment's packages

    def __init__(self, files: Files, environment: Environment) -> None:
        self.files, self.environment, self.file = files, environment, environment.file
        self.folder = posixpath.dirname(self.file) or "."
        self.pyproject = beside(self.file, "pyproject.toml")

    def versions(self) -> Versions:
        """The packages that the file holds at one version."""
        raise NotImplementedError

    def fixed(self) -> Versions:
        """Those packages, and the build requirements that the project holds at one version."""
        if self.pyproject not in self.declaring():
            return self.versions()
        for_build = table(self.files.toml(self.pyproject), "build-system").get("requires", ())
        return exact_versions(requirements.parsed(for_build), self.applies) | self.versions()

    def declaring(self) -> list[str]:
        """The files in which the project states what it requires."""
        return [self.pyproject]

    def statement(self) -> object:
        """All that decides what is installed. It differs between two states only if that may."""
        names = self.own_files()
        for name in list(names):
            if posixpath.basename(name) in _PACKAGE_FILES:
                names += _named_lists(self.files, name)
        names += (beside(self.pyproject, name) for name in (".python-version", "uv.toml"))
        return [
            _pyproject_statement(self.files.toml(name))
            if name.endswith("pyproject.toml")
            else self.files.text(name)
            for name in names
        ]

    def indexes(self, package: str) -> tuple[str, ...]:
        """Where a PyPI package comes from, as pip's options."""
        return ()

    def channels(self) -> tuple[str, ...]:
        return ()

    def conda_specs(self) -> list[str]:
        """What to resolve from conda channels, for a file that is no lock."""
        return []

    def activation(self) -> str:
        """What the file's tool sets when it activates the environment, as a script to run beside the file."""
        return ""

    def pip_arguments(self, root: Path) -> list[str]:
        """What `uv pip compile` is to resolve in a copy of the project, for a file that is no lock."""
        return []

    def pip_lines(self) -> list[str]:
        """The lines in pip's own syntax, for a file that has such."""
        return []

    def pip_options(self) -> tuple[str, ...]:
        """The file's own options for where all of its packages come from."""
        addresses = map(os.path.expandvars, requirements.options_in("\n".join(self.pip_lines())))
        return (*addresses, *self._folder_options())

    def _folder_options(self) -> Iterator[str]:
        """`--no-index`, and the wheel folders, which pip seeks beside the file and then where it runs."""
        for line in self.pip_lines():
            if line == "--no-index":
                yield line
            elif named := re.fullmatch(r"(?:-f|--find-links)[= \t]+([^:]+)", line):
                starts = (*map(posixpath.dirname, self.declaring()), self.folder)
                folders = (self.files.project.root / start / named[1] for start in starts)
                if folder := next(filter(Path.is_dir, folders), None):
                    yield f"--find-links={folder.resolve().as_uri()}"

    def has_uv_indexes(self) -> bool:
        """Whether the file tells uv where its packages come from, so that pip's indexes do not apply."""
        return False

    def own_packages(self) -> list[str]:
        """The folders of the project's own packages that belong in the environment, where the file tells."""
        return []

    def has_pip_part(self) -> bool:
        return True

    def needs_relock(self) -> bool:
        """Whether a tool wrote the file, and must write it again after a move."""
        return self.is_lock

    def is_generated(self, name: str) -> bool:
        """Whether one of the declaring files is a tool's output, which only `relock` may change."""
        return False

    def relock(self, root: Path, wanted: Mapping[Package, str]) -> None:
        """Lock these versions in a copy of the project, and move no more than needed. Raises Unsolvable."""
        raise NotImplementedError

    def install(self, root: Path, destination: Path) -> list[str]:
        """Install a lock from a copy of the project. Leave out its own packages, and return their folders."""
        raise NotImplementedError

    def prefix(self, destination: Path) -> Path:
        """Where `install` puts the environment."""
        return destination

    def own_files(self) -> list[str]:
        return list(dict.fromkeys([self.file, *self.declaring()]))

    def key(self, *, with_parts: bool = True) -> str:
        """A key of all that the tool may read, and of the extras and groups that are chosen."""
        names = sorted({*self.own_files(), *filter(_PACKAGING.search, self.files.names())})
        chosen = self.environment if with_parts or self.makes_prefix else None
        return system_files.key(chosen, [(name, self.files.read(name)) for name in names])

    def requires_python(self) -> str:
        return str(table(self.files.toml(self.pyproject), "project").get("requires-python", ""))

    def python_request(self) -> str:
        """The Python that the project asks for, as uv takes it. It is empty if any will do."""
        chosen = requirements.lines(self.files.text(beside(self.pyproject, ".python-version")))
        return os.environ.get("UV_PYTHON") or (chosen[0] if chosen else self.requires_python())

    def python(self) -> str:
        """The interpreter to lock with."""
        from gpuvendor.sources import uv

        return uv.find_python(self.python_request(), self.files.project.root)

    def python_version(self) -> str:
        from gpuvendor.sources import uv

        return uv.python_version(self.python_request(), self.files.project.root)

    def applies(self, marker: str) -> bool:
        """Whether a marker holds here with the project's Python, which need not be gpuvendor's."""
        return requirements.holds_here(marker, self.python_version() if "python" in marker else "")

    def holds(self, package: Package, version: str) -> bool:
        return any(specifiers.is_same(version, held) for held in self.versions().get(package, ()))

    def holds_another(self, package: Package, version: str) -> bool:
        return package in self.versions() and not self.holds(package, version)

    def _named_tables(self, key: str) -> list[dict[str, Any]]:
        """The packages of a lock in TOML."""
        listed = self.files.toml(self.file).get(key, [])
        if not isinstance(listed, list) or not all(
            isinstance(table(entry).get("name"), str) for entry in listed
        ):
            raise BadInput(
                f"{self.file}: {key}: each must be a table with a name", "Have its tool write it again."
            )
        return listed

    def _packages_in(self, folders: Iterable[str]) -> list[str]:
        """The pyproject.toml of each of these folders that is in the project."""
        return list(filter(is_inside, (beside(self.file, f"{folder}/pyproject.toml") for folder in folders)))

    def _own_package(self) -> list[str]:
        """The folder of the file, if it holds a package that can be built."""
        document = self.files.toml(self.pyproject)
        is_built = "build-system" in document or self.files.read(beside(self.file, "setup.py")) is not None
        is_opted_out = False in (
            table(document, "tool", "uv").get("package"),
            table(document, "tool", "poetry").get("package-mode"),
        )
        return [self.folder] if is_built and not is_opted_out else []


def has_dynamic_requirements(document: Mapping[str, Any]) -> bool:
    """Whether a pyproject.toml leaves it to other files to say what the package requires."""
    project = table(document, "project")
    return not project or bool({"dependencies", "optional-dependencies"} & set(project.get("dynamic", ())))


def _named_lists(files: Files, name: str) -> Iterator[str]:
    """The requirements files that a package's metadata may be read from."""
    if name.endswith("pyproject.toml") and not has_dynamic_requirements(files.toml(name)):
        return
    for word in re.findall(r"[\w./-]+", files.text(name)):
        listed = beside(name, word)
        if word.endswith((".txt", ".in")) and _PACKAGING.search(word) and is_inside(listed):
            yield from requirements.included(files, listed)


def _pyproject_statement(document: Mapping[str, Any]) -> object:
    """The parts of a pyproject.toml that say what is installed."""
    keys = ("dependencies", "optional-dependencies", "requires-python")
    tools = table(document, "tool")
    poetry = [table(tools, "poetry").get(key) for key in ("dependencies", "group", "extras", "source")]
    return (
        [table(document, "project").get(key) for key in keys],
        document.get("dependency-groups"),
        table(document, "build-system").get("requires"),
        (tools.get("uv"), tools.get("pixi"), poetry),
    )


def exact_versions(
    stated: Iterable["Requirement"], holds: requirements.Holds = requirements.holds_here
) -> Versions:
    """The packages that requirements hold at one version on this machine."""
    found: Versions = {}
    for requirement in stated:
        if requirement.marker and not holds(str(requirement.marker)):
            continue
        for clause in requirement.specifier:
            if clause.operator in ("==", "===") and "*" not in clause.version:
                found.setdefault(Package.pypi(requirement.name), []).append(clause.version)
    return found


def locked_versions(entries: Sequence[Mapping[str, object]]) -> Versions:
    """The versions in a lock's list of PyPI packages."""
    found: Versions = {}
    for entry in entries:
        if "version" in entry:
            found.setdefault(Package.pypi(str(entry["name"])), []).append(str(entry["version"]))
    return found


def with_line_ends(text: str, like: str) -> str:
    return text.replace("\n", "\r\n") if "\r\n" in like else text


def pins(wanted: Mapping[Package, str]) -> list[str]:
    return [f"{package.name}=={version}" for package, version in wanted.items()]
