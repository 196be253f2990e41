"""Edits to a YAML file that change only the bytes of what moved."""

import json
import re
from collections.abc import Callable
from typing import Any

from gpuvendor.config import document
from gpuvendor.config.document import Node
from gpuvendor.config.manifest import Pin
from gpuvendor.errors import BadInput


def scalar(value: str, style: str = "") -> str:
    """Text as YAML, in the given quotes if they can hold it."""
    if not style and re.fullmatch(r"\w([\w./+:-]*[\w./+-])?", value, re.ASCII) and value != "null":
        return value
    if style != '"' and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return json.dumps(value, ensure_ascii=False)


def _inline(value: str | dict[str, str], style: str) -> str:
    if isinstance(value, str):
        return scalar(value, style)
    entries = ", ".join(f"{scalar(key, style)}: {scalar(item, style)}" for key, item in value.items())
    return "{" + entries + "}"


def set_pin(text: str, pin: Pin, file: str) -> str:
    editor = _Editor(text, file)
    values = {"commit": pin.commit, "digest": pin.digest, "version": pin.version}
    for key, value in values.items():
        stated = editor.root.data()["pin"].get(key)
        if isinstance(value, dict) and isinstance(stated, dict):
            for platform, digest in value.items():
                editor.put(("pin", key), platform, digest)
            for platform in stated.keys() - value.keys():
                editor.remove(("pin", key), platform)  # that digest belonged to the old version
        elif value is None:
            editor.remove(("pin",), key)
        else:
            editor.put(("pin",), key, value)
    return editor.saved


def drop_patch(text: str, is_dropped: Callable[[str], bool], file: str) -> str:
    editor = _Editor(text, file)
    listed = editor.root.data().get("patches") or []
    patches = [listed] if isinstance(listed, str) else listed
    positions = [number for number, patch in enumerate(patches) if is_dropped(patch)]
    if positions and len(positions) == len(patches):
        editor.remove((), "patches")
    else:
        for position in reversed(positions):
            editor.remove(("patches",), position)
    return editor.saved


def add_patch(text: str, patch: str, file: str) -> str:
    editor = _Editor(text, file)
    editor.append("patches", patch)
    return editor.saved


class _Editor:
    """Edits YAML as text. Each edit is parsed again, and refused unless it gives the expected data."""

    def __init__(self, text: str, file: str) -> None:
        self.text = text.removeprefix("\ufeff")
        self.file = file
        self.bom = text.removesuffix(self.text)
        self.root = document.parse(text, file)
        self.newline = next((ending for ending in ("\r\n", "\r") if ending in text), "\n")

    @property
    def saved(self) -> str:
        return self.bom + self.text

    def locate(self, path: tuple[str, ...]) -> tuple[Node, Any, Any]:
        """The node at a path, the whole document as data, and the node's part of that data."""
        node: Any = self.root
        part = whole = self.root.data()
        for key in path:
            node, part = node.value[key], part[key]
        return node, whole, part

    def splice(self, start: int, end: int, new: str, expected: Any, line: int) -> None:
        text = self.text[:start] + new + self.text[end:]
        try:
            root = document.parse(text, self.file)
        except BadInput:
            root = None
        if root is None or root.data() != expected:
            raise BadInput(
                f"{self.file}:{line}: this value cannot be edited in place",
                "Write it as a plain `key: value`, with no anchor, alias or block sign.",
            )
        self.text, self.root = text, root

    def line_start(self, offset: int) -> int:
        return max(self.text.rfind("\n", 0, offset), self.text.rfind("\r", 0, offset)) + 1

    def line_end(self, offset: int) -> int:
        """Where the line that holds the text before this offset ends."""
        offset = len(self.text[:offset].rstrip("\r\n"))
        return offset + len(re.split(r"[\r\n]", self.text[offset:], maxsplit=1)[0])

    def insert(self, parent: Node, sibling: Node, entry: str, expected: Any, *, after: int | None) -> None:
        """Add an entry that is laid out like its sibling: before it, or after an offset."""
        lead = self.text[self.line_start(sibling.start) : sibling.start]
        if parent.style == "flow" and after is None:
            at, new = sibling.start, f"{entry}, "
        elif parent.style == "flow" and after is not None:
            at, new = after, f", {entry}"
        elif after is None:
            at, new = sibling.start, entry + self.newline + lead
        else:
            at, new = self.line_end(after), self.newline + lead + entry
        self.splice(at, at, new, expected, sibling.line)

    def put(self, path: tuple[str, ...], key: str, value: str | dict[str, str]) -> None:
        parent, whole, part = self.locate(path)
        assert isinstance(parent.value, dict)
        if part.get(key) == value or (key != "version" and str(part.get(key)).lower() == value):
            return
        part[key] = value
        first = next(iter(parent.keys.values()))
        if node := parent.value.get(key):
            gap = " " if node.start == node.end else ""
            style = node.style if isinstance(node.value, str) else first.style
            self.splice(node.start, node.end, gap + _inline(value, style), whole, node.line)
        else:
            entry = f"{scalar(key, first.style)}: {_inline(value, first.style)}"
            self.insert(parent, first, entry, whole, after=None if key == "version" else self.last(parent))

    def last(self, parent: Node) -> int:
        """The offset at which a collection's last value ends."""
        assert isinstance(parent.value, dict | list)
        nodes = parent.value.values() if isinstance(parent.value, dict) else parent.value
        return max(node.end for node in nodes)

    def append(self, key: str, value: str) -> None:
        root, whole, _ = self.locate(())
        assert isinstance(root.value, dict)
        listed = whole.get(key) or []
        items = [listed, value] if isinstance(listed, str) else [*listed, value]
        whole[key] = items
        node = root.value.get(key)
        first = next(iter(root.keys.values()))
        inline = f"[{', '.join(scalar(item, first.style) for item in items)}]"
        if node is None:
            self.insert(root, first, f"{scalar(key, first.style)}: {inline}", whole, after=self.last(root))
        elif isinstance(node.value, list) and node.value:
            self.insert(
                node, node.value[-1], scalar(value, node.value[-1].style), whole, after=self.last(node)
            )
        else:
            gap = " " if node.start == node.end else ""
            self.splice(node.start, node.end, gap + inline, whole, node.line)

    def remove(self, path: tuple[str, ...], key: str | int) -> None:
        parent, whole, part = self.locate(path)
        if isinstance(key, str) and part.get(key) is None:
            return
        del part[key]
        node = parent.value[key]  # type: ignore[index]
        assert isinstance(node, Node)
        start = parent.keys[key].start if isinstance(key, str) else node.start
        end = node.end
        if parent.style == "flow":
            if comma := re.match(r"\s*,[ \t]*", self.text[end:]):
                end += comma.end()
            else:
                start = len(self.text[:start].rstrip().removesuffix(","))
        elif comment := self.text[end : self.line_end(end)].strip():
            start = self.line_start(start) + len(self.text[self.line_start(start) : start].split("-")[0])
            end = self.text.index(comment, end)  # the user's comment stays, on a line of its own
        else:
            start, end = self.line_start(start), self.line_end(end) + len(self.newline)
        self.splice(start, end, "", whole, node.line)
