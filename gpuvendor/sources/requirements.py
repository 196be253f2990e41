"""What a project's requirement lines say besides the version: where to look, and for which Pythons."""

import re
from collections.abc import Iterator

from gpuvendor.config.project import Dependency, Project
from gpuvendor.system import files

SIZE_LIMIT = 16 << 20
# From a requirement's version on: an environment marker that leaves out the newer Pythons.
_PYTHON_LIMIT = r"""[^\n;"'#]*;[^\n,#]*?(python_(?:full_)?version\s*(?:<=?|==)\s*\\?["'][\d.*]+\\?["'])"""
_LONG = {"-i": "--index-url", "-f": "--find-links"}
_OPTION = re.compile(
    r"""(?<!\S)(--extra-index-url|--index-url|--find-links|-i|-f)[= \t]+["']?((?:https?|file)://[^\s"']+)"""
)


def python_limit(onwards: str) -> str | None:
    found = re.match(_PYTHON_LIMIT, onwards[:1000])
    return found[1].replace("\\", "") if found else None


def holds_here(marker: str) -> bool:
    from packaging.markers import Marker

    try:
        return Marker(marker).evaluate()
    except ValueError:
        return False


def name_pattern(package: str) -> str:
    """A regular expression for any spelling of a distribution's name."""
    return rf"(?<![\w.-])(?i:{'[-_.]+'.join(map(re.escape, re.split('[-_.]+', package)))})(?![\w.-])"


def read(project: Project, file: str) -> str:
    """One of the project's files, with plain line ends. It is empty if it is not there."""
    path = files.inside(project.root, file)
    data = files.read(path, SIZE_LIMIT, file) if path.is_file() else b""
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def index_options(project: Project, dependency: Dependency) -> tuple[str, ...]:
    """pip's options from the files that state the pin: on lines of their own, or in the same command."""
    named = re.compile(name_pattern(dependency.manifest.source.address))

    def options(file: str) -> Iterator[str]:
        for line in re.sub(r"(?m)(^|\s)#.*|\\\n", " ", read(project, file)).splitlines():
            for command in re.split(r"&&|\|\|", line):
                if _OPTION.match(command.lstrip()) or named.search(command):
                    # An address with a variable could send a secret anywhere, so it is left out.
                    found = ((name, url) for name, url in _OPTION.findall(command) if "$" not in url)
                    yield from (f"{_LONG.get(name, name)}={url}" for name, url in found)

    stating = dict.fromkeys(other.file for other in dependency.manifest.also_pinned_in)
    return tuple(dict.fromkeys(option for file in stating for option in options(file)))


def extras(project: Project, dependency: Dependency) -> str:
    """The extras that the project's files ask for, such as `[cuda12]`, without which jax has no GPU code."""
    asked = re.compile(rf"{name_pattern(dependency.manifest.source.address)}\[([\w, .-]+)\]\s*[=>~]=")
    texts = (read(project, other.file) for other in dependency.manifest.also_pinned_in)
    lists = (found for text in texts for found in asked.findall(re.sub(r"(?m)(^|\s)#.*", "", text)))
    names = sorted({name for found in lists for name in re.findall(r"\w[\w.-]*", found)})
    return f"[{','.join(names)}]" if names else ""
