"""The one place that prints. Results go to standard output, progress to standard error."""

import os
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from gpuvendor.system import secrets

HEARTBEAT_SECONDS = 20

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def redact(text: str) -> str:
    return secrets.mask(text)


def plain(text: str) -> str:
    """Text that is fit to show: no credentials, and nothing that a terminal would obey."""
    return _CONTROL.sub("\ufffd", redact(_COLOUR.sub("", text)).replace("\r\n", "\n").replace("\r", "\n"))


def cleaned(value: Any) -> Any:
    """Apply `plain` to every text in a JSON value, since reports get published."""
    if isinstance(value, dict):
        return {plain(key): cleaned(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [cleaned(item) for item in value]
    return plain(value) if isinstance(value, str) else value


def one_line(text: str, width: int = 400) -> str:
    line = " ".join(plain(text[: width * 20]).split())
    return line if len(line) <= width else line[: width - 3] + "..."


def say(text: str = "", colour: str | None = None, *, err: bool = False) -> None:
    lines = plain(text).split("\n")
    # A CI runner obeys a line that starts with "::" or holds "##[", whoever wrote it.
    shown = "\n".join(re.sub(r"^(\s*)::", r"\1: :", line).replace("##[", "## [") for line in lines)
    try:
        click.secho(shown, fg=colour, bold=bool(colour) or None, err=err)
    except BrokenPipeError:
        if not err:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # a run goes on when nobody reads its progress


def emit(document: str) -> None:
    """Print a machine-readable document as it is."""
    click.echo(document.encode("utf-8", "replace"))


def note(text: str) -> None:
    say(text, err=True)


def table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


class Step:
    """A long step. Its owner keeps `detail` current, and the heartbeat shows it."""

    detail = ""


@contextmanager
def step(title: str) -> Iterator[Step]:
    current, started, done = Step(), time.monotonic(), threading.Event()

    def beat() -> None:
        while not done.wait(HEARTBEAT_SECONDS):
            note(f"  {title}: {time.monotonic() - started:.0f} s  {one_line(current.detail, 70)}".rstrip())

    note(title)
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield current
    finally:
        done.set()
