"""The kinds of value that manifests and gpuvendor.yaml share."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta

from gpuvendor.system import files

FORMAT = 1

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
DURATION = r"^[0-9]+(\.[0-9]+)? ?[smhdwSMHDW]$"
NAME = r"^[A-Za-z0-9][A-Za-z0-9._+-]*$"
WORD = r"^[^-\s\x00-\x1f][^\x00-\x1f]*$"

# A title is what an error message says was expected.
Name = Annotated[str, Meta(pattern=NAME, title="a name of letters, digits and . _ + -")]
Word = Annotated[str, Meta(pattern=WORD, title="one line that has no leading -")]
Command = Annotated[str, Meta(pattern=r"^\s*[^\s\x00][^\x00]*$", title="a shell command")]
Duration = Annotated[str, Meta(pattern=DURATION, title="a time with a unit, such as 90s, 10m or 3d")]
Percent = Annotated[str, Meta(pattern=r"^[0-9]+(\.[0-9]+)? ?%$", title="a percentage, such as 3% or 2.5%")]
Commit = Annotated[
    str, Meta(pattern=r"^([0-9a-fA-F]{40}|[0-9a-fA-F]{64})$", title="a full commit of 40 hex digits")
]
Digest = Annotated[
    str, Meta(pattern=r"^(sha|SHA)256:[0-9a-fA-F]{64}$", title="sha256: followed by 64 hex digits")
]


class Model(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    def _tidy(self, field: str, value: object) -> None:
        msgspec.structs.force_setattr(self, field, value)

    def _one_of(self, *fields: str) -> None:
        given = [field for field in fields if getattr(self, field) is not None]
        if len(given) != 1:
            raise Invalid(
                given[-1] if given else None,
                f"needs exactly one of {', '.join(fields)}",
                "Keep one of them." if given else "Add one of them.",
            )


class Invalid(Exception):
    """A model's error in one of its keys. The reader adds the file and the line."""

    def __init__(self, key: str | None, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.key, self.cause, self.remedy = key, cause, remedy


def seconds(duration: str) -> float:
    return float(duration[:-1]) * _SECONDS[duration[-1].lower()]


def fraction(percent: str) -> float:
    return float(percent.rstrip("% ")) / 100


def relative_path(key: str, text: str) -> str:
    path = "/".join(part for part in text.split("/") if part not in ("", "."))
    if text.startswith(("/", "~")) or "\\" in text or not files.is_contained(path):
        raise Invalid(
            key,
            f"{text!r} is not a path within the project",
            "Use a relative path with /, without .. or .git.",
        )
    return path


def is_name(text: str) -> bool:
    return re.fullmatch(NAME, text) is not None
