"""A case's id, from which it can be made again: `family/word-word/name=value,name=value`.

A word is the value of a field that has a few named ones, or the name of a flag that is set. A field at its
default is left out, so a new field changes no id; numbers above 1 are always there, so that ids read alone.
"""

import dataclasses
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import msgspec

_C = TypeVar("_C")


@cache
def _fields(kind: type) -> list[tuple[str, Any, Any]]:
    """Each field's name, type and default, with the family's own first."""
    hints = get_type_hints(kind)
    fields = sorted(dataclasses.fields(kind), key=lambda field: field.name not in kind.__annotations__)
    return [(field.name, hints[field.name], field.default) for field in fields]


def stated(case: Any) -> dict[str, Any]:
    """The fields that an id, or a `cases` file, spells out."""
    fields = ((name, getattr(case, name), default) for name, _, default in _fields(type(case)))  # type: ignore[arg-type]
    return {
        name: value
        for name, value, default in fields
        if value != default or name in case.always_in_id or (type(value) is int and value > 1)
    }


def write(case: Any) -> str:
    words, numbers, values = [], [], stated(case)
    for name, hint, _ in _fields(type(case)):  # type: ignore[arg-type]
        if (value := values.get(name)) is None:
            continue
        if hint is bool or get_origin(hint) is Literal:
            words.append(name if hint is bool else value)
        else:
            numbers.append(f"{name}={'x'.join(map(str, value)) if isinstance(value, tuple) else value}")
    return f"{case.family}/{'-'.join(words)}/{','.join(numbers)}"


@cache
def _vocabulary(kind: type) -> tuple[dict[str, tuple[str, object]], set[str]]:
    """The field and value that each word stands for, and the fields that hold several numbers."""
    meanings: dict[str, tuple[str, object]] = {}
    for name, hint, _ in _fields(kind):
        if hint is bool:
            meanings[name] = name, True
        elif get_origin(hint) is Literal:
            meanings |= {value: (name, value) for value in get_args(hint)}
    return meanings, {name for name, hint, _ in _fields(kind) if get_origin(hint) is tuple}


def read(kind: type[_C], text: str) -> _C:
    """Raises ValueError for text that is no id of this kind of case."""
    _, words, numbers = text.split("/")
    meanings, tuples = _vocabulary(kind)  # type: ignore[arg-type]
    fields = dict(meanings.get(word, (word, True)) for word in words.split("-"))
    for name, _, value in (pair.partition("=") for pair in numbers.split(",")):
        fields[name] = value.split("x") if name in tuples else value
    return decode(kind, fields, strict=False)


def decode(kind: type[_C], fields: Mapping[str, object], *, strict: bool = True) -> _C:
    """A case from its fields as plain data. Raises ValueError, which names the field at fault."""
    known = [name for name, _, _ in _fields(kind)]  # type: ignore[arg-type]
    if unknown := [name for name in fields if name not in known]:
        raise ValueError(f"there is no field `{unknown[0]}`; the fields are {', '.join(known)}")
    try:
        return msgspec.convert(fields, kind, strict=strict)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error
