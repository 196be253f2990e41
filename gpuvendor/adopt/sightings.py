"""A pin as one place in the project states it, and the characters there that a bump must move."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from gpuvendor.adopt import addresses
from gpuvendor.adopt.traced import Literal, Traced
from gpuvendor.config.manifest import Source
from gpuvendor.errors import BadInput, Failure
from gpuvendor.sources import versions

ANY_REF = r"[\w.+/-]+"
NUMBER = r"\d[\w.+-]*"
# With a "v" or the like fixed before it, a place can hold a release but never a commit.
DOTTED_NUMBER = r"\d+\.[\w.+-]+"
_HASH_LENGTHS = {"sha1": 40, "sha256": 64}


class Mark(NamedTuple):
    literal: Literal
    offset: int
    text: str
    kind: str  # the name of its group in a pattern
    shape: str  # what the group matches

    @property
    def position(self) -> tuple[str, int]:
        return self.literal.file, self.literal.start + self.offset

    def names(self, tag: str | None) -> bool:
        return bool(tag and self.text in (tag, versions.split(tag)[1]))


class Sighting(NamedTuple):
    name: str
    place: str
    source: Source
    ref: str
    marks: tuple[Mark, ...] = ()
    path: str | None = None  # of a submodule
    branch: str = ""  # a submodule's `branch =`
    remarks: tuple[Mark, ...] = ()  # a comment or a version beside a commit, which may name its release
    allow: str = ""
    note: str = ""


class Skipped(NamedTuple):
    """What looks like a pin and cannot be adopted."""

    name: str
    place: str
    reason: str
    remedy: str


class Indirect(Skipped):
    """A declaration that takes its pin from elsewhere, such as a list or a file that the build reads."""


class NoValue(BadInput):
    """Of a variable that only the running build gives a value."""


Found = Sighting | Skipped


def tried(name: str, place: str, read: Callable[[], Iterable[Sighting]]) -> list[Found]:
    try:
        return list(read())
    except Failure as failure:
        kind = Indirect if isinstance(failure, NoValue) else Skipped
        return [kind(name, place, failure.cause, failure.remedy)]


def mark(value: Traced, kind: str, shape: str) -> Mark:
    if not (origin := value.origin):
        raise BadInput(
            f"{value.text} is put together from pieces, so no one place can be edited",
            "Write it in one piece.",
        )
    return Mark(*origin, value.text, kind, shape)


def _shape(version: str) -> str:
    if re.fullmatch(addresses.COMMIT, version):
        return f"[0-9a-fA-F]{{{len(version)}}}"
    if re.fullmatch("[0-9a-f]{7,}", version):
        return "[0-9a-f]{7,}"
    return DOTTED_NUMBER if re.fullmatch(DOTTED_NUMBER, version) else NUMBER


def _repeats(version: str, values: Iterable[Traced]) -> Iterator[Mark]:
    for value in values:
        for found in addresses.occurrences(version, value.text):
            yield mark(value.group(found, 0), "version", _shape(version))


def of_git(name: str, place: str, url: str, ref: Traced | None, echoes: Sequence[Traced] = ()) -> Sighting:
    """`echoes` are values that may repeat the version."""
    if not ref or not ref.text:
        raise BadInput("it names no tag or commit, so it follows a branch", "Pin a tag or a commit.")
    if not re.fullmatch(ANY_REF, ref.text):
        raise BadInput(f"{ref.text!r} is not a plain tag or commit", "Pin a tag or a commit.")
    number = versions.split(ref.text)[1]
    if re.fullmatch(addresses.COMMIT, ref.text):
        marks = [mark(ref, "commit", _shape(ref.text))]
    elif ref.origin or not number:
        marks = [mark(ref, "version", ANY_REF)]
    else:
        marks = [mark(ref[-len(number) :], "version", _shape(number))]
    if re.fullmatch(DOTTED_NUMBER, number):
        marks += _repeats(number, echoes)
    numbers = [each for each in echoes if each.origin and re.fullmatch(DOTTED_NUMBER, each.text)]
    remarks = tuple(mark(each, "version", DOTTED_NUMBER) for each in numbers if marks[0].kind == "commit")
    return Sighting(name, place, Source(git=addresses.public(url)), ref.text, tuple(marks), remarks=remarks)


def of_archive(
    name: str,
    place: str,
    urls: Sequence[Traced],
    hashes: Sequence[tuple[str, Traced]],
    echoes: Sequence[Traced] = (),
) -> Sighting:
    """`urls` are mirrors of one archive, and each hash comes with the name of its algorithm."""
    served = [url.text for url in urls if url.text.startswith(("https://", "http://", "file://"))]
    if not served:
        raise BadInput("its archive has no https, http or file address", "Give the whole address.")
    url = min(served, key=lambda text: ("mirror" in text, served.index(text)))
    version = addresses.archive_version(url)
    paths = [each.group(addresses.parts(each.text), "path") for each in urls]
    marks = list(_repeats(version, [*paths, *echoes]))
    for algorithm, value in hashes:
        if not (length := _HASH_LENGTHS.get(algorithm.lower())):
            raise BadInput(
                f"its hash is {algorithm}, which a bump cannot compute anew", "State it as SHA256, in hex."
            )
        if not re.fullmatch(shape := f"[0-9a-fA-F]{{{length}}}", value.text):
            raise BadInput(f"its {algorithm} hash is not {length} hex digits", "Mend the hash.")
        marks.append(mark(value, algorithm.lower(), shape))
    return Sighting(name, place, Source(url=addresses.template(url, version)), version, tuple(marks))


def named_hash(value: Traced) -> tuple[str, Traced]:
    """From CMake's ALGORITHM=DIGITS."""
    algorithm = value.text.partition("=")[0]
    return algorithm[:20], value[len(algorithm) + 1 :]
