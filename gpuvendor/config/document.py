"""YAML as it was typed: every scalar is text, and every node knows its place."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from gpuvendor.errors import BadInput

SIZE_LIMIT = 1 << 20
DEPTH_LIMIT = 32
NODE_LIMIT = 100_000  # counted with aliases expanded
_HINTS = {
    "\t": "Indent with spaces, not tabs.",
    "\xa0": "Retype the no-break space on or above that line as a plain one.",
    "```": "Remove the Markdown fence.",
    "<<<<<<<": "Resolve the merge conflict.",
    ": >=": 'Quote a range, as in ">=4,<5".',
}


@dataclass
class Node:
    value: "str | list[Node] | dict[str, Node] | None"
    line: int
    start: int
    end: int
    style: str = ""  # a scalar's quote or block sign, or "flow"
    keys: "dict[str, Node]" = field(default_factory=dict)
    size: int = 1

    def line_of(self, *path: str | None) -> int:
        """The line of the deepest of these keys that is there."""
        node, line = self, self.line
        for key in path:
            if not isinstance(node.value, dict) or key not in node.value:
                break
            node, line = node.value[key], node.keys[key].line
        return line

    def data(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.data() for key, node in self.value.items()}
        return [node.data() for node in self.value] if isinstance(self.value, list) else self.value


def decode_text(data: bytes, file: str) -> str:
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{file}:{line}: the file is not UTF-8", "Save it as UTF-8.") from None


def parse(text: str, file: str) -> Node:
    """The file's one document. Offsets count characters, from after a BOM."""
    events = yaml.parse(text, yaml.CBaseLoader)
    composer = _Composer(events, file)
    try:
        documents = []
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = composer.node(next(events), depth=0)
                if node.value is not None:
                    documents.append(node)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        first = error.context_mark.line + 1 if error.context_mark else line
        opened = f", {error.context} from line {first}" if first != line else ""
        nearby = "".join(text.splitlines()[max(0, line - 2) : line])
        hints = (hint for sign, hint in _HINTS.items() if sign in nearby)
        raise BadInput(
            f"{file}:{line}: not valid YAML: {error.problem}{opened}",
            next(hints, "Check the quotes and the indentation there."),
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise BadInput(f"{file}:{line}: holds a control character", "Save it as plain UTF-8.") from None
    if not documents:
        raise BadInput(f"{file}:1: the file is empty", "Start it with `format: 1`, or remove it.")
    if len(documents) > 1:
        raise BadInput(f"{file}:{documents[1].line}: a second YAML document", "Keep one in a file.")
    return documents[0]


class _Composer:
    def __init__(self, events: Iterator[Any], file: str) -> None:
        self.events = events
        self.file = file
        self.anchors: dict[str, Node] = {}

    def refuse(self, line: int, cause: str, remedy: str) -> BadInput:
        return BadInput(f"{self.file}:{line}: {cause}", remedy)

    def node(self, event: Any, depth: int) -> Node:
        node = Node(None, event.start_mark.line + 1, event.start_mark.index, event.end_mark.index)
        if depth > DEPTH_LIMIT:
            raise self.refuse(node.line, f"nested past the limit of {DEPTH_LIMIT} levels", "Flatten it.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.refuse(
                    node.line, f"*{event.anchor} has no anchor", "Quote text that starts with *."
                )
            return self.anchors[event.anchor]
        if isinstance(event, yaml.ScalarEvent):
            node.style = event.style or ""
            is_null = not node.style and event.value in ("", "~", "null")
            node.value = None if is_null else event.value
        else:
            self.fill(node, event, depth)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def fill(self, node: Node, opening: Any, depth: int) -> None:
        children = []
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            children.append(self.node(event, depth + 1))
            node.size += children[-1].size
            if node.size > NODE_LIMIT:
                raise self.refuse(
                    node.line, f"holds more than the limit of {NODE_LIMIT} values", "Shorten it."
                )
        node.style = "flow" if opening.flow_style else ""
        node.end = event.end_mark.index if opening.flow_style else max(child.end for child in children)  # type: ignore[union-attr]
        if isinstance(opening, yaml.SequenceStartEvent):
            node.value = children
            return
        mapping: dict[str, Node] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                raise self.refuse(key.line, "a key must be text", "Quote text that holds { or [.")
            if key.value in mapping:
                first = node.keys[key.value].line
                raise self.refuse(
                    key.line, f"duplicate key {key.value!r}, first on line {first}", "Keep one."
                )
            mapping[key.value], node.keys[key.value] = value, key
        if merged := mapping.pop("<<", None):
            for base in merged.value if isinstance(merged.value, list) else [merged]:
                if not isinstance(base.value, dict):
                    raise self.refuse(base.line, "<< merges something that has no keys", "Point it at a map.")
                mapping, node.keys = base.value | mapping, base.keys | node.keys
        node.value = mapping
