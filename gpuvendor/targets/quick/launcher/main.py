"""Runs in a compiler's place: notes the command, and writes a placeholder for its output.

What the build needs an answer from, such as a configure check, is compiled as usual. Every placeholder ends
in marks that name the sources it stands for, and these pass through archives and links.
"""
# ruff: noqa: PTH100 PTH103 PTH109 PTH113 PTH114 PTH118 PTH119 PTH120 PTH122 PTH123 PTH202 PTH208
# Importing pathlib would slow its start, which every compile pays for.

import hashlib
import marshal
import os
import re
import signal
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

from .command_line import CommandLine, expanded, portable

MARK = b"\0gpuvendor-placeholder:"
_LARGEST_PLACEHOLDER = 32 << 20  # an archive of thousands of them is smaller


def digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:24]


def marks(path: str) -> set[bytes]:
    """The keys of the sources that a file stands for; none if it is real."""
    if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_PLACEHOLDER:
        return set()
    with open(path, "rb") as file:
        data = file.read()
    return set(re.findall(MARK + rb"([0-9a-f]{24})", data)) if data[:4] in (b"\x7fELF", b"!<ar") else set()


def _ancestors() -> Iterator[tuple[list[str], set[str], list[str]]]:
    """The command, variables and logs of each process of the build above this one, the nearest first."""
    pid = os.getppid()
    try:
        while b"GPUVENDOR_LAUNCHER=" in (variables := _of_process(pid, "environ")):
            yield (
                os.fsdecode(_of_process(pid, "cmdline")).split("\0"),
                set(os.fsdecode(variables).split("\0")),
                _logs(pid),
            )
            pid = int(_of_process(pid, "stat").rpartition(b")")[2].split()[1])
    except OSError:
        return


def _of_process(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()


def _logs(pid: int) -> list[str]:
    """Where a process's standard output and error go."""
    return [os.path.realpath(f"/proc/{pid}/fd/{number}").removeprefix(f"/proc/{pid}/") for number in (1, 2)]


def _needs_real_output(words: list[str]) -> bool:
    """Whether a process configures, or is a compiler cache, which must never be given a placeholder."""
    programs = [os.path.basename(word) for word in words[:2]]
    if programs[0] == "cmake":
        return {"--build", "--install", "-E", "-P"}.isdisjoint(words)
    return "cache" in programs[0] or "configure" in programs or ("meson" in programs and "setup" in words)


class Launch:
    def __init__(self, folder: str, program: str, arguments: list[str]) -> None:
        self.folder, self.program, self.arguments = folder, program, arguments
        with open(f"{folder}/plan", "rb") as file:
            self.plan: dict[str, Any] = marshal.load(file)
        self.line = CommandLine(expanded(arguments))
        ancestors = list(_ancestors())
        self.ancestors = [words for words, _, _ in ancestors]
        self.given = ancestors[-1][1] if ancestors else set()  # the variables that the build began with
        self.builders = {os.path.basename(words[0]) for words in self.ancestors}
        self.logs = _logs(os.getpid())
        # Those of the nearest make or Python, whose own may be captured as pip does, or else of the build.
        self.usual_logs = self.logs
        for words, _, logs in ancestors:
            self.usual_logs = logs
            if os.path.basename(words[0]).startswith(("make", "gmake", "python")):
                break

    def run(self) -> None:
        line = self.line
        if (
            (line.has_other_mode and not line.lists_headers)
            or not line.is_understood()
            or self._may_be_a_probe()
            or any(map(_needs_real_output, self.ancestors))
        ):
            self.compile_as_usual()
        outputs = {source: self._output_of(source) for source in line.sources}
        if not all(self._may_put_off(source, output) for source, output in outputs.items()):
            self.compile_as_usual()
        if line.lists_headers:  # as FindCUDA does before each compile. Nothing here is built twice
            self._write_rule(line.output, line.sources)
            return
        keys = {source: self._note(source, output) for source, output in outputs.items()}
        if any(key in self.plan["real"] for key in keys.values()):
            self.compile_as_usual()
        if line.compiles_only and outputs:
            for source, output in outputs.items():
                self._write_object(output, {keys[source].encode()})
                if line.wants_depfile:
                    self._write_rule(line.depfile or os.path.splitext(output)[0] + ".d", [source], output)
            return
        standing_for = {key.encode() for key in keys.values()}.union(*map(marks, self._linked()))
        if not standing_for:
            self.compile_as_usual()
        if self._may_be_a_link_probe():
            self._note_link(os.path.realpath(line.output or "a.out"))
        if {"-dlink", "--device-link", "-r", "-lib", "--lib"}.isdisjoint(line.flags):
            self._write_linked(line.output or "a.out", standing_for)
        else:
            self._write_object(line.output or "a_dlink.o", standing_for)

    def compile_as_usual(self) -> NoReturn:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # which Python ignores
        os.execv(self.program, [self.program, *self.arguments])

    def _is_required(self) -> bool:
        return "ninja" in self.builders or "CMakeFiles/" in self.line.output

    def _may_be_a_probe(self) -> bool:
        """Whether its messages are kept from the build's log, as those of a compile that may fail are."""
        is_captured = bool(self.line.sources) and self.logs != self.usual_logs and not self._is_required()
        return is_captured or self.logs[1] == os.devnull

    def _may_be_a_link_probe(self) -> bool:
        """Whether the build may go on if this link fails, and no one source's command could try it again."""
        is_one_command = bool(self.line.sources) and self._own_link() is not None
        return not (self._is_required() or is_one_command)

    def _note_link(self, output: str) -> None:
        if portable(output, self.plan["folders"]) in self.plan["failing"]:
            sys.exit(1)
        with open(f"{self.folder}/optional-links/{os.getpid()}", "wb") as file:
            file.write(os.fsencode(output))

    def _output_of(self, source: str) -> str:
        stem = os.path.splitext(os.path.basename(source))[0]
        return self.line.output or (f"{stem}.o" if self.line.compiles_only else "a.out")

    def _may_put_off(self, source: str, output: str) -> bool:
        """Only for the project's own build: pip, for one, would keep another package's wheel in its cache."""
        if not os.path.realpath(output).startswith(self.plan["folders"]["work"] + "/"):
            return False
        roots = tuple(self.plan["roots"])
        if os.path.realpath(source).startswith(roots):
            return True
        is_scheduled = not self.builders.isdisjoint(("make", "gmake", "ninja"))
        return is_scheduled and any(root in f"{flag}/" for flag in self.line.flags for root in roots)

    def _note(self, source: str, output: str) -> str:
        """Save the command for one source, and return the key that it has in every trial."""
        key = digest(portable(f"{os.path.abspath(source)}\0{os.path.abspath(output)}", self.plan["folders"]))
        record = {
            "key": key,
            "program": os.path.abspath(self.program),
            "flags": self.line.flags,
            "source": source,
            "folder": os.getcwd(),
            "env": {name: value for name, value in os.environ.items() if f"{name}={value}" not in self.given},
            "is_required": self._is_required(),
            "object": os.path.realpath(output) if self.line.compiles_only else "",
            "link": self._own_link(),
        }
        with open(f"{self.folder}/commands/{key}-{os.getpid()}", "wb") as file:
            marshal.dump(record, file)
        self._keep_temporary_files([os.getcwd(), source, *self.line.flags])
        return key

    def _own_link(self) -> list[str] | None:
        """What the command links its source with, if that one source is all that it lacks."""
        line = self.line
        if line.compiles_only or len(line.sources) > 1 or any(map(marks, self._linked())):
            return None
        return [*line.inputs, *line.link_flags]

    def _keep_temporary_files(self, words: list[str]) -> None:
        """Hard-link the temporary folders that the command names, since the build will delete them."""
        temporary = self.plan["folders"]["work"] + "/tmp/"
        for name in set(re.findall(re.escape(temporary) + r"([^/\0]+)", "\0".join(words))):
            for parent, folders, names in os.walk(temporary + name):
                kept = f"{self.folder}/kept/{parent.removeprefix(temporary)}"
                os.makedirs(kept, exist_ok=True)
                links = (inner for inner in folders if os.path.islink(f"{parent}/{inner}"))
                for file in {*names, *links}.difference(os.listdir(kept)):
                    try:
                        os.link(f"{parent}/{file}", f"{kept}/{file}", follow_symlinks=False)
                    except (FileExistsError, FileNotFoundError):  # another job got there first
                        continue

    def _linked(self) -> Iterator[str]:
        yield from self.line.inputs
        flags = self.line.link_flags
        yield from (part for flag in flags if flag.startswith("-Wl,") for part in flag.split(","))
        for folder in (flag[2:] for flag in flags if flag.startswith("-L")):
            for name in (flag[2:] for flag in flags if flag.startswith("-l")):
                yield from (f"{folder}/lib{name}.so", f"{folder}/lib{name}.a")

    def _write_object(self, output: str, keys: set[bytes]) -> None:
        with open(f"{self.folder}/empty.o", "rb") as empty, open(output, "wb") as file:
            file.write(empty.read() + b"".join(MARK + key for key in keys))

    def _write_rule(self, depfile: str, sources: list[str], output: str = "placeholder.o") -> None:
        target, *inputs = (path.replace(" ", "\\ ") for path in (output, *sources))
        with open(depfile, "wb") as file:
            file.write(os.fsencode(f"{target} : {' '.join(inputs)}\n"))

    def _write_linked(self, output: str, keys: set[bytes]) -> None:
        """It keeps the run path that the build asked for, which `cmake --install` looks for and rewrites."""
        name = digest(os.path.abspath(output))
        with open(f"{self.folder}/links/{name}", "wb") as file:
            file.write(b" ".join(keys))
        flags = [
            flag for flag in self.line.link_flags if re.match(r"-shared$|-Wl,-(rpath|soname)[,=].", flag)
        ]
        wanted = "".join(f"\\{byte:03o}" for byte in os.fsencode(f"{self.folder}/wanted/{name}"))
        source = os.path.join(os.path.dirname(__file__), "placeholder.c")
        argv = [self.plan["compiler"], "-fPIC", f'-DWANTED="{wanted}"', "-xc", source, "-o", output, *flags]
        if os.spawnv(os.P_WAIT, argv[0], argv):
            sys.exit(1)
        with open(output, "ab") as file:
            file.write(b"".join(MARK + key for key in keys))


def main() -> None:
    del os.environ["GPUVENDOR_LAUNCHER"]  # so that the compiler, and the compilers that it starts, do compile
    Launch(sys.argv[1], sys.argv[2], sys.argv[3:]).run()
