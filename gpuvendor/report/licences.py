"""A dependency's licence files, and the SPDX name of those that are a common licence and little else."""

import re
from pathlib import Path
from typing import NamedTuple

from gpuvendor.sources import selection
from gpuvendor.system import files, trees

SIZE_LIMIT = 16 << 20

# The most characters, and the words in order. A longer text only quotes the licence, or adds terms to it.
_COMMON = {
    "MIT": (
        1400,
        r"permission is hereby granted, free of charge.*portions of the software\. the software is",
    ),
    "BSD-3-Clause": (1800, r"redistributions in binary form.*distribution\. (\S+ )?neither the name.*as is"),
    "BSD-2-Clause": (1500, r"redistributions in binary form.*with the distribution\. this software is"),
    "Apache-2.0": (10600, r"^.{0,200}apache license version 2\.0, january 2004.*end of terms and conditions"),
}


class Licence(NamedTuple):
    file: str
    content: bytes
    spdx: str | None


def find(folder: Path) -> list[Licence]:
    found = []
    for name in sorted(filter(selection.is_licence, trees.walk(folder))):
        path = folder / name
        if path.is_file() and path.resolve().is_relative_to(folder.resolve()):
            content = files.read(path, SIZE_LIMIT, str(path))
            found.append(Licence(name, content, _spdx(content)))
    return found


def _spdx(content: bytes) -> str | None:
    text = " ".join(re.sub(r"[*#]", " ", content.decode(errors="replace")).lower().split())
    fitting = (
        name for name, (most, words) in _COMMON.items() if len(text) <= most and re.search(words, text)
    )
    return next(fitting, None)
