"""Container images of the GPU stack: a Dockerfile's FROM, through its ARGs, and `image:` in CI files."""

import re
from collections.abc import Iterator
from functools import partial

from gpuvendor.adopt import pin_sites, stack, traced
from gpuvendor.adopt.pin_sites import Found, PinSite, Skipped, Span
from gpuvendor.adopt.project_files import ProjectFiles, Text
from gpuvendor.adopt.traced import Traced, escape
from gpuvendor.config.manifest import Pin, Source
from gpuvendor.errors import BadInput
from gpuvendor.worktree.other_pins import Claim

_FROM = r"^[ \t]*(?i:FROM)[ \t]+(?:--\S+[ \t]+)*"
_KEY = r"""^(?:[^#\n]*[\s{,])?"?(?:image|container)"?:[ \t]*["']?"""
_LEADS = {r"[^/]*(docker|container)file[^/]*": _FROM, r"[^/]*\.ya?ml|\.?devcontainer\.json": _KEY}
_ARG = r"""^[ \t]*(?i:ARG)[ \t]+{}=["']?""".format
_VALUE = r"""(?P<value>(?:\$\{[^\s{}]{1,200}\}|[^\s"',{}]){1,500})"""
_VARIABLE = r"\$\{(?P<name>\w+)(?::?-(?P<default>[^{}]*))?\}|\$(?P<bare>\w+)"
_REFERENCE = re.compile(
    r"(?P<name>(?:[\w.-]+(?::\d+)?/)?[\w./-]+)(?::(?P<tag>\w[\w.-]*))?(?:@sha256:(?P<digest>[0-9a-f]{64}))?"
)
_NUMBER = r"\d+(?:\.\d+)*"
_MOST = 100  # in one file


def find(texts: ProjectFiles) -> Iterator[Found]:
    for files, lead in _LEADS.items():
        for text in texts.matching(files, f"(?i){stack.WORDS}"):
            reader = _Reader(text, lead)
            found = [entry for match in reader.matches for entry in reader.read(match)]
            yield from (entry for entry in found if isinstance(entry, Skipped))
            yield from _leading([entry for entry in found if isinstance(entry, PinSite)])


def _leading(sites: list[PinSite]) -> Iterator[Found]:
    """Where one ARG numbers two flavours of an image, the pin is the one that has the compilers."""
    owners: dict[tuple[object, ...], PinSite] = {}
    for site in sorted(sites, key=lambda site: "devel" not in site.ref):
        owner = owners.setdefault((site.source.address, site.spans[0].position), site)
        if owner.ref == site.ref:
            yield site
        else:
            reason = f"{site.ref} shares its ARG with {owner.ref}, whose bumps move its tag too, unjudged"
            yield Skipped(site.name, site.place, reason, "To judge it, give it an ARG of its own.")


class _Reader:
    def __init__(self, text: Text, lead: str) -> None:
        self.text, self.lead = text, lead
        self.matches = list(re.finditer(lead + _VALUE, text.content, re.MULTILINE))[:_MOST]
        self.settings: dict[str, list[Traced]] = {}
        self.lines: set[int] = set()  # that the reference in hand is read from
        self.name, self.steps = "", 0
        for match in re.finditer(_ARG(r"(?P<name>\w+)") + _VALUE, text.content, re.MULTILINE):
            self.settings.setdefault(match["name"], []).append(self._typed(match, _ARG(match["name"])))

    def _typed(self, match: re.Match[str], lead: str) -> Traced:
        return traced.typed(self.text.file, match.start("value"), match["value"], lead)

    def _expanded(self, value: Traced) -> Traced:
        self.lines.update(self.text.line(origin[0].start) for origin in value.origins[:1] if origin)
        return value.substitute(_VARIABLE, partial(self._variable, value))

    def _variable(self, within: Traced, match: re.Match[str]) -> Traced:
        """Only an ARG above the first FROM counts there."""
        self.steps += 1
        if self.steps > traced.DEPTH_LIMIT**2:
            raise BadInput(f"{match[0]} is set from itself, or from too many variables", "Flatten it.")
        settings = self.settings.get(match["name"] or match["bare"], ())
        above = [
            setting
            for setting in settings
            if setting.origin and setting.origin[0].start < self.matches[0].start()
        ]
        if above:
            return self._expanded(above[-1])
        return within.group(match, "default" if match["default"] else 0)

    def read(self, match: re.Match[str]) -> list[Found]:
        self.lines, self.steps = set(), 0
        place = self.text.place(match.start("value"))
        self.name = match["value"][:80]
        found = pin_sites.tried("", place, partial(self._sites, match, place))
        return [entry._replace(name=self.name) for entry in found]

    def _sites(self, match: re.Match[str], place: str) -> Iterator[PinSite]:
        value = self._expanded(self._typed(match, self.lead))
        parts = _REFERENCE.fullmatch(value.text)
        is_image = "/" in value.text or ":" in value.text  # and no earlier stage
        if not is_image or not stack.NAMED.search(value.text):
            return
        self.name = f"{parts['name'].rpartition('/')[2]}-image" if parts else self.name
        number = re.search(_NUMBER, parts["tag"] or "") if parts else None
        if self.lead == _KEY and not number:
            return  # such a key has many uses
        self.text.declaring |= self.lines
        if not parts:
            raise BadInput(f"no ARG above the first FROM completes {value.text}", pin_sites.BY_HAND)
        if not number:
            raise BadInput("its tag has no version number", "Give it a tag that has one.")
        spans = list(self._repeated(self._version(value.group(parts, "tag"), number, parts["name"])))
        if parts["digest"]:
            spans.append(pin_sites.span(value.group(parts, "digest"), "sha256", "[0-9a-f]{64}"))
        yield PinSite(
            self.name, place, Source(image=parts["name"]), parts["tag"], tuple(spans), is_environment=True
        )

    def _version(self, tag: Traced, number: re.Match[str], image: str) -> Span:
        """The whole tag where it is typed in one piece, and otherwise its number."""
        if tag.origin:
            before, after = map(escape, (tag.text[: number.start()], tag.text[number.end() :]))
            is_alone = self.text.content.count(f"{image}:") < 2
            return pin_sites.span(
                tag, "version", r"[\w.-]+" if is_alone else rf"{before}[\d.]+{after}(?![\w.-])"
            )
        span = pin_sites.span(tag.group(number, 0), "version", r"[\d.]+")
        if not Claim("", 0, "version", span.text, 0).agrees(Pin(version=tag.text)):
            raise BadInput(f"{tag.text} is built from several values", "Put the whole tag in one ARG.")
        return span

    def _repeated(self, span: Span) -> Iterator[Span]:
        """A stage may give the ARG the same value again."""
        yield span
        for value in (value for values in self.settings.values() for value in values):
            other = value.origin[0] if value.origin else span.literal
            if other != span.literal and other._replace(start=span.literal.start) == span.literal:
                self.text.declaring.add(self.text.line(other.start))
                yield span._replace(literal=other)
