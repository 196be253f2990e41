"""Versions of the GPU stack that no other form reads, as in variables. They are only listed."""

import re
from collections.abc import Iterator
from itertools import islice

from gpuvendor.adopt import addresses, pin_sites, stack
from gpuvendor.adopt.pin_sites import Found, Mention
from gpuvendor.adopt.project_files import ProjectFiles, Text

_FILES = (
    r"[^/]*(docker|container)file[^/]*|[^/]*makefile[^/]*|Jenkinsfile|CMakeLists\.txt|WORKSPACE[^/]*|\.env[^/]*"
    r"|[^/]*\.(sh|bash|ps1|bat|ya?ml|cmake|mk|bzl|bazel|bazelrc|toml|cfg|hcl|env|def|nix)"
    r"|([^/]*(requirements|constraints)[^/]*/)*[^/]*(requirements|constraints)[^/]*\.(txt|in)"
    r"|(requirements|constraints)/[^/]+\.(txt|in)|(devcontainer|versions?)\.json"
    r"|[^/]*(setup|build|matrix|version)[^/]*\.py"
)
_NUMBER = r"v?\d+(?:\.[\w*]+)+(?:[+~-][\w.+~-]+)?"
_VALUE = rf"(?:{_NUMBER}|[0-9a-f]{{7,40}}|\d+\.?)(?![\w.])"
_VARIABLE = r"\$\{(\w+)(?::?-([^{}]*))?\}|\$(\w+)"
_SETTING = re.compile(
    r"""(?<![\w/-])(?P<name>[A-Za-z_][\w-]{0,80}+)(?:["']?[ \t]*(?:[:?]?=|:)[ \t]*|[ \t]+)[\["']{0,2}"""
    rf"""(?:\$\{{\w+:?[-=]["']?)?(?P<value>{_VALUE})"""
)
_NAMES_A_VERSION = re.compile(r"(?i)[-_](version|ver|commit|tag|ref|rev|revision|sha|hash|branch)s?($|[-_])")
# Not pins: what a build demands of any version, and the GPUs that it compiles for.
_NAMES_A_BOUND = re.compile(r"(?i)(^|[-_])(min|minimum|max|maximum|required|supported|arch|archs)($|[-_])")
_IMAGE = re.compile(
    r"(?<![\w./:@-])(?P<name>[\w.-]++(?::\d+)?(?:/[\w.-]++)+)(?P<value>:[\w${](?:[\w.${}-]|:-)*|@sha256:\w+)"
)
_PACKAGE = re.compile(
    r"(?<![\w./$-])(?P<name>[a-z][\w.-]{1,80}+)(?:\[[^]\n]{0,99}\])?(?:[ \t]*[=~]==?[ \t]*|=)"
    r"(?P<value>\d+\.[\w.*+~-]+|\$\{\w[^{}\n]{0,99}\}|\$\w+)"
)
_ADDRESS = re.compile(r"""(?:https?|ssh)://[^\s"'<>|;,)]{1,500}""")
_REPOSITORY = re.compile(r"""(?<!\w)(?P<name>\w{1,40})_REPO(?:SITORY)?=["']?\w+://\S+""")
_REF_OPTION = re.compile(rf"""(?:-b|--branch|checkout)[= \t]+["']?({_VALUE})""")
_DOWNLOAD = re.compile(rf"(?i)(?:{addresses.ARCHIVE}|\.(?:whl|deb|rpm|run|json|conda))(?:$|[?#])|@")

_MOST = 500  # of one form in one file; a file with more is a table of releases
_INSTALLED = "init adopts only exact pins, of the PyPI packages that it knows and in conda files"


def find(texts: ProjectFiles) -> Iterator[Found]:
    for text in texts.matching(_FILES, f"(?i){stack.WORDS}"):
        if text.file.endswith(".json") and '"packages"' in text.content:
            continue  # rapids-cmake's, which has a form of its own
        by_name: dict[str, dict[int, Mention]] = {}
        for offset, name, reason, remedy in sorted((*_images(text), *_settings(text), *_addresses(text))):
            if text.line(offset) not in text.declaring and not text.is_commented(offset):
                by_name.setdefault(name, {})[text.line(offset)] = Mention(
                    name, text.place(offset), reason, remedy
                )
        for first, *more in map(dict.values, by_name.values()):
            lines = ", ".join(mention.place.rpartition(":")[2] for mention in more[:8])
            yield first._replace(reason=f"{first.reason}; see also line {lines}") if more else first


def _of_stack(form: re.Pattern[str], text: Text) -> Iterator[re.Match[str]]:
    return islice((match for match in form.finditer(text.content) if stack.NAMED.search(match[0])), _MOST)


def _expanded(text: Text, value: str) -> str:
    """With the defaults that the file gives its variables, as by a Dockerfile's ARG."""

    def default(variable: re.Match[str]) -> str:
        name = variable[1] or variable[3]
        given = re.search(rf"""(?<![\w-]){name}=["']?([\w.+-]+)""", text.content)
        return given[1] if given else variable[2] or variable[0]

    return re.sub(_VARIABLE, default, value[:200])


def _images(text: Text) -> Iterator[tuple[int, str, str, str]]:
    for match in _of_stack(_IMAGE, text):
        is_label = re.search(r"[@/]$", text.line_before(match.start())) or text.file.endswith(
            (".bzl", ".bazel")
        )
        if not is_label and re.search(r"\d", tag := _expanded(text, match["value"][1:])):
            reason = f"the container image {match['name']}:{tag} is in no FROM or `image:` line"
            name = match["name"] if stack.NAMED.search(match["name"]) else f"{match['name']}:{tag}"
            if stack.NAMED.search(name):
                yield match.start(), name, reason, pin_sites.BY_HAND


def _settings(text: Text) -> Iterator[tuple[int, str, str, str]]:
    # As FA_BRANCH, whose name says nothing, beside an FA_REPO that is flash-attention's.
    short = tuple(f"{match['name']}_" for match in _of_stack(_REPOSITORY, text))
    settings = _SETTING.finditer(text.content)
    for match in islice(
        (
            setting
            for setting in settings
            if stack.NAMED.search(setting["name"]) or setting["name"].startswith(short)
        ),
        _MOST,
    ):
        is_plain = re.fullmatch(f"(?i){stack.WORDS}", match["name"]) and "." in match["value"]
        is_matrix = is_plain and re.search(r"\.ya?ml$", text.file) and ":" in match[0]
        if (is_matrix or _NAMES_A_VERSION.search(match["name"])) and not _NAMES_A_BOUND.search(match["name"]):
            reason = f"it is set to {match['value']}, but nothing here says which source that is a version of"
            yield match.start(), match["name"], reason, pin_sites.BY_HAND
    for match in _of_stack(_PACKAGE, text):
        is_code = re.search(r"\b(if|elif|assert|and|or)\s+$", text.line_before(match.start()))
        if stack.NAMED.search(match["name"]) and not is_code and not _NAMES_A_VERSION.search(match["name"]):
            reason = f"version {_expanded(text, match['value'])}: {_INSTALLED}"
            yield match.start(), match["name"], reason, pin_sites.BY_HAND


def _addresses(text: Text) -> Iterator[tuple[int, str, str, str]]:
    """Downloads of a release, and clones of a tag or a commit."""
    for match in _of_stack(_ADDRESS, text):
        path = addresses.parts(match[0])["path"]
        end = text.content.find("\n", match.end())
        line = text.line_before(match.end()) + text.content[match.end() : end if end >= 0 else None]
        is_download = _DOWNLOAD.search(path) and re.search(r"\d[._]\d|[0-9a-f]{7}|[${]", path)
        is_clone = re.search(r"\bgit\b.*\bclone\b", line) and _REF_OPTION.search(line)
        if (is_download or is_clone) and (library := stack.NAMED.search(path)):
            reason = "a version of it is fetched from an address that a bump cannot edit"
            yield match.start(), library[0].strip("/-_.").lower(), reason, pin_sites.BY_HAND
