"""The requirements that a setup.py states, read without running it."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from gpuvendor.sources import requirements


class Stated(NamedTuple):
    required: list[str]
    extras: dict[str, list[str]]


def _first_branches(node: ast.AST) -> Iterator[ast.AST]:
    """All nodes but those in an `else` or an `elif`, since branches exclude each other."""
    yield node
    for field, value in ast.iter_fields(node):
        if field == "orelse":
            continue
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST):
                yield from _first_branches(child)


def _requirements(node: ast.AST) -> list[str]:
    items = node.elts if isinstance(node, ast.List) else []
    return [
        str(found)
        for found in requirements.parsed(item.value for item in items if isinstance(item, ast.Constant))
    ]


def read(source: str) -> Stated:
    """A list that a dictionary holds under a name is taken for an extra, and any other for required."""
    try:
        nodes = list(_first_branches(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return Stated([], {})
    variables = {
        target.id: node.value
        for node in nodes
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    extras: dict[str, ast.AST] = {}
    for node in nodes:
        if isinstance(node, ast.Dict):
            for key, value in zip(node.keys, node.values, strict=True):
                listed = variables.get(value.id, value) if isinstance(value, ast.Name) else value
                if isinstance(key, ast.Constant) and isinstance(listed, ast.List):
                    extras[str(key.value)] = listed
    others = (node for node in nodes if node not in extras.values())
    versioned = [
        line for node in others for line in _requirements(node) if not line.replace("-", "_").isidentifier()
    ]
    for node in nodes:
        if isinstance(node, ast.keyword) and node.arg == "install_requires":
            listed = (
                variables.get(node.value.id, node.value) if isinstance(node.value, ast.Name) else node.value
            )
            versioned += _requirements(listed)
    return Stated(versioned, {name: _requirements(listed) for name, listed in extras.items()})
