"""CMake's commands and their arguments, without comments."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuvendor.adopt.texts import Text

_TOKEN = re.compile(
    r"""\#\[(?P<fence>=*)\[.*?(?:\](?P=fence)\]|\Z) | \#[^\n]*
    | \[(?P<level>=*)\[(?P<bracketed>.*?)(?:\](?P=level)\]|\Z)
    | "(?P<quoted>(?:[^"\\]|\\.)*+)"?
    | (?P<bare>(?:[^\s()\#"\\]|\\.)++)
    | (?P<parenthesis>[()])""",
    re.VERBOSE | re.DOTALL,
)


class Argument(NamedTuple):
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Command(NamedTuple):
    source: Text
    name: Argument
    arguments: list[Argument]


def commands(text: Text) -> Iterator[Command]:
    depth, words = 0, list[Argument]()
    for token in _TOKEN.finditer(text.content):
        if token.lastgroup in ("bracketed", "quoted", "bare"):
            word = Argument(token[token.lastgroup], token.start(token.lastgroup))
            words = words if depth else []
            words.append(word)
        elif token["parenthesis"] == "(":
            depth += 1
        elif token["parenthesis"] and depth:
            depth -= 1
            if not depth and words:
                yield Command(text, words[0], words[1:])
                words = []
