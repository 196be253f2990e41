"""The refusals and errors that are new in a release's headers. They hint at a break, and need no GPU."""

import re
from collections.abc import Iterator

from gpuvendor.system import cache, console, file_types, trees

_HEADER = re.compile(rf"\.({file_types.HEADERS})$")
_LITERAL = r'"(?:[^"\\\n]|\\.)*"'
_TOKEN = re.compile(rf"(?s)//[^\n]*|/\*.*?\*/|'(?:[^'\\\n]|\\.)'|((?:{_LITERAL}[\s\\]*)+)|(;|\n[ \t]*#)")
_REFUSING = re.compile(r"(?i)error|throw|assert|not_?supported|unsupported|fail|check|invalid|abort")
SHORTEST = 12  # characters; a shorter literal is a name, or a piece of a message


def _messages(code: str) -> Iterator[str]:
    """The string literals of each statement whose own code speaks of an error."""
    is_refusing, end = False, 0
    for token in _TOKEN.finditer(code):
        is_refusing |= bool(_REFUSING.search(code, end, token.start()))
        end = token.end()
        if token[1] and is_refusing:
            text = console.one_line("".join(literal[1:-1] for literal in re.findall(_LITERAL, token[1])), 400)
            if len(text) >= SHORTEST and " " in text:
                yield text
        is_refusing &= not token[2]


def added(old: trees.Tree, new: trees.Tree) -> dict[str, tuple[str, ...]]:
    """By file. A message that only moved is not new."""

    def read(tree: trees.Tree, name: str) -> Iterator[str]:
        is_there = name in tree.files and tree.files[name].kind != "link"
        return _messages((tree.root / name).read_text(errors="replace") if is_there else "")

    note = cache.note("messages", old.name, new.name)
    if (found := cache.load(note, dict[str, tuple[str, ...]])) is None:
        changed = trees.differences(old.files, new.files)
        headers = [name for name in changed if _HEADER.search(name) and name.isprintable()]
        known = {text for name in headers for text in read(old, name)}
        fresh = {
            name: dict.fromkeys(text for text in read(new, name) if text not in known) for name in headers
        }
        found = {name: tuple(texts) for name, texts in fresh.items() if texts}
        cache.store(note, found)
    return found
