"""CMake's commands and their arguments, without comments, and patterns that find them again."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuvendor.adopt.project_files import Text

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

    @property
    def opening(self) -> str:
        """A pattern for the start of such a command."""
        return rf"^[ \t]*(?i:{self.name.text})\s*\("

    @property
    def gap(self) -> str:
        """A pattern for further arguments, with comments and quoted text passed over whole."""
        if "#[" in self.source.content[self.name.end : self.arguments[-1].end]:
            return r'(?>[^)#"]|#\[=*\[(?s:.*?)\]=*\]|#.*\n|"[^"]*")*?'
        return r'(?:[^)#"]|#.*\n|"[^"]*")*?'

    def step(self, after: Argument, before: Argument) -> str:
        """A pattern for the way from one argument to a later one."""
        is_next = re.fullmatch(r'\s+"?', self.source.content[after.end : before.start])
        return r'\s+"?' if is_next else rf'"?\s{self.gap}(?:"|\[=*\[)?'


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
