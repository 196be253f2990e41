"""Lists of archives, one `name;url;hash` a line, as onnxruntime keeps."""

import re
from collections.abc import Iterator
from functools import partial

from gpuvendor.adopt import sightings, traced
from gpuvendor.adopt.sightings import Found, Sighting
from gpuvendor.adopt.texts import Text, Texts

_ROW = re.compile(
    r'(?m)^[ \t]*(?P<row>"?(?P<name>\w[\w.+-]*)"?[ \t]*[;,][ \t]*"?(?P<url>\w+://[^;,"\s]+)"?[ \t]*[;,][ \t]*'
    r'"?(?P<hash>[0-9a-fA-F]{32,}))\b'
)
_ALGORITHMS = {32: "MD5", 40: "SHA1", 64: "SHA256", 128: "SHA512"}


def find(texts: Texts) -> Iterator[Found]:
    for text in texts.matching(
        r"(?i:[^/]*(dep|third|external|archive|version|package)[^/]*\.(txt|csv))", "://"
    ):
        for row in _ROW.finditer(text.content):
            yield from sightings.tried(row["name"], text.place(row.start()), partial(_read, text, row))


def _read(text: Text, row: re.Match[str]) -> Iterator[Sighting]:
    whole, start = traced.typed(text.file, row.start("row"), row["row"], r"^[ \t]*"), row.start("row")
    url, digits = (whole[row.start(group) - start : row.end(group) - start] for group in ("url", "hash"))
    algorithm = _ALGORITHMS.get(len(digits.text), "SHA1")
    yield sightings.of_archive(row["name"], text.place(start), [url], [(algorithm, digits)])
