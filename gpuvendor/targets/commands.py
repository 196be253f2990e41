"""`build: {commands: FILE}`: the commands of a compile_commands.json, run as they stand."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

import msgspec

from gpuvendor.errors import BadInput
from gpuvendor.system import files, process, tools
from gpuvendor.targets.own import Own
from gpuvendor.targets.scratch import Scratch

SIZE_LIMIT = 256 << 20


class _Entry(msgspec.Struct):
    directory: str
    file: str
    command: str = ""
    arguments: list[str] = []


class Commands(Own):
    may_download = False
    is_linked = False

    def commands(self, scratch: Scratch) -> Iterator[process.Argv]:
        assert self.target.build and self.target.build.commands
        name, folder = self.target.build.commands, scratch.slot.work / "commands"
        entries = _load(scratch.root / name, name)
        folder.mkdir(exist_ok=True)
        lines = ["rule run", "  command = /bin/sh $in", "  description = Compiling $source"]
        for number, entry in enumerate(entries):
            (folder / f"{number}.sh").write_bytes(os.fsencode(_script(scratch, name, entry)))
            source = re.sub(r"[^\w./-]", "_", entry.file)
            lines += [f"build {number}.done: run {number}.sh", f"  source = {source}"]
        (folder / "build.ninja").write_text("".join(f"{line}\n" for line in lines))
        yield process.shell(
            f'{shlex.quote(tools.NINJA)} -C {shlex.quote(str(folder))} -k0 -j"$GPUVENDOR_JOBS"'
        )


def _load(path: Path, name: str) -> list[_Entry]:
    try:
        data = files.read(path, SIZE_LIMIT, name).removeprefix(b"\xef\xbb\xbf")
        return msgspec.json.decode(data, type=list[_Entry])
    except FileNotFoundError:
        remedy = "Generate it. If git ignores it, name it under `include_ignored` in gpuvendor.yaml."
        raise BadInput(f"{name}: the project has no such file", remedy) from None
    except (OSError, UnicodeError, msgspec.DecodeError) as error:
        raise BadInput(f"{name} is no compilation database: {error}", "Generate it again.") from None


def _script(scratch: Scratch, name: str, entry: _Entry) -> str:
    """The entry's command, with each path into the working tree leading into the scratch copy."""
    original = re.compile(re.escape(str(scratch.layout.original)) + r"(?![\w.-])")

    def moved(text: str) -> str:
        return original.sub(lambda _: str(scratch.top), text)

    def expanded(words: list[str]) -> Iterator[str]:
        for word in map(moved, words):
            if word.startswith("@") and (folder / word[1:]).is_file():
                yield from map(moved, shlex.split((folder / word[1:]).read_text(errors="surrogateescape")))
            else:
                yield word

    folder = Path(os.path.normpath((scratch.root / name).parent / moved(entry.directory)))
    try:
        words = list(expanded(entry.arguments or shlex.split(entry.command)))
    except ValueError as error:
        raise BadInput(
            f"{name}: the command for {entry.file} cannot be read: {error}", "Generate it again."
        ) from None
    outputs = [folder / words[at + 1] for at, word in enumerate(words[:-1]) if word in ("-o", "-MF")]
    for path in (folder, *(output.parent for output in outputs)):
        if not Path(os.path.normpath(path)).is_relative_to(scratch.top):
            raise BadInput(
                f"{name}: the command for {entry.file} runs or writes in {path}, outside the project",
                "Generate it again, from a build folder within this checkout.",
            )
        path.mkdir(parents=True, exist_ok=True)
    return f"cd {shlex.quote(str(folder))} && exec {shlex.join(words)}\n"
