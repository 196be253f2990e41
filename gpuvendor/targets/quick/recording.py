"""Getting a build's compile commands and generated files from the build itself, without compiling.

The build runs as it always does, with a launcher in each compiler's place. Unlike a compilation database,
this works for any build system, holds just what the build would make, and sees nvcc in a custom command.
"""

import marshal
import os
import shlex
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec

from gpuvendor.system import files, process
from gpuvendor.system.places import Place
from gpuvendor.targets.quick.launcher import command_line
from gpuvendor.targets.quick.launcher import main as launcher

ATTEMPTS = 4  # each makes real the generators that the one before it tried to run
_LAUNCHER = Path(launcher.__file__).parent
_START = f"import sys; sys.path.append({str(_LAUNCHER.parent)!r}); import launcher.main; launcher.main.main()"
# These differ from run to run, or steer only the build tools.
_NOT_FOR_COMPILERS = (
    "MAKE",
    "GNUMAKE",
    "MFLAGS",
    "CCACHE_",
    "GPUVENDOR_",
    "LD_PRELOAD",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "_",
)


class Site(Protocol):
    """One trial's scratch copy."""

    work: Path  # holds the copy, and all that is built
    top: Path
    pins: Mapping[str, Path]  # the folder of each dependency
    place: Place
    env: Mapping[str, str]  # of its build

    def build(self, env: process.Env) -> process.Finished:
        """Run the project's build from nothing, with these further variables."""

    def run(self, argv: process.Argv, cwd: Path, env: process.Env) -> process.Finished: ...


class Compile(msgspec.Struct, frozen=True):
    """The command that compiles one source."""

    key: str  # of its source and its output, the same in every trial
    program: str
    flags: list[str]
    source: str
    folder: str
    env: dict[str, str]  # where it differs from the build's
    is_required: bool  # the build certainly fails if it does; a Makefile or a script may go on
    time: int  # when the build first ran it, in nanoseconds by the file system's clock
    object: str = ""  # empty if the command also links
    link: list[str] | None = None  # its further arguments, if it links this source and no placeholder

    @property
    def path(self) -> str:
        return os.path.normpath(os.path.join(self.folder, self.source))  # noqa: PTH118

    @property
    def is_nvcc(self) -> bool:
        return self.program.endswith("nvcc")


class Recording(NamedTuple):
    run: process.Finished
    compiles: list[Compile]
    is_faithful: bool = True  # no placeholder can have changed how the build ended
    optional_links: Sequence[str] = ()  # the output of each whose failure the build may survive


def folders(site: Site) -> dict[str, str]:
    """The paths that differ from trial to trial, by name."""
    outside = {name: str(root) for name, root in site.pins.items() if not root.is_relative_to(site.work)}
    return {"work": str(site.work), **{f"pin {name}": root for name, root in outside.items()}}


def portable(site: Site, text: str) -> str:
    return command_line.portable(text, folders(site))


def spelled(site: Site, compile: Compile) -> str:
    """All of a command, in a form that is equal in two trials if they run the same."""
    variables = (f"{name}={value}" for name, value in sorted(compile.env.items()))
    rest = portable(site, "\0".join([compile.folder, *variables, *compile.flags, compile.source]))
    # A compiler that a pin holds is another at each pin, so it keeps the path that tells them apart.
    is_pinned = any(Path(compile.program).is_relative_to(root) for root in site.pins.values())
    return f"{compile.program if is_pinned else portable(site, compile.program)}\0{rest}"


def record(site: Site, compiler: str, real: Collection[str] = (), failing: Collection[str] = ()) -> Recording:
    """`compiler` builds the hook. The sources with the keys in `real` are compiled as usual.

    The links with the portable outputs in `failing` fail, and Make goes on with what does not need them.
    """
    folder, keys = site.work.with_name("recording"), set(real)
    for _ in range(ATTEMPTS):
        if failed := _prepare(site, folder, compiler, keys, set(failing)):
            return Recording(failed, [], is_faithful=False)
        run = site.build(_variables(site, folder, keeps_going=bool(failing)))
        links = (folder / "links" / name.name for name in (folder / "wanted").iterdir())
        wanted = {key for link in links for key in link.read_text().split()}
        if wanted <= keys or run.was_stopped:
            break
        keys |= wanted
    _restore_temporary_files(site, folder)
    linked = (folder / "optional-links").iterdir()
    optional_links = [os.fsdecode(note.read_bytes()) for note in linked]
    return Recording(run, _compiles(folder), is_faithful=not wanted, optional_links=optional_links)


def _prepare(
    site: Site, folder: Path, compiler: str, real: set[str], failing: set[str]
) -> process.Finished | None:
    """Build the hook and write the launcher's plan. Returns the step that failed, if one did."""
    files.remove(folder)
    for name in ("commands", "links", "optional-links", "wanted", "kept"):
        (folder / name).mkdir(parents=True)
    python = site.place.container.python if site.place.container else [sys.executable]
    (folder / "launcher").write_text(f'exec {shlex.join([*python, "-IS", "-c", _START, str(folder)])} "$@"\n')
    plan = {
        "folders": folders(site),
        "roots": [f"{root}/" for root in (site.top, *site.pins.values())],
        "compiler": compiler,
        "real": real,
        "failing": failing,
    }
    (folder / "plan").write_bytes(marshal.dumps(plan))
    hook: process.Argv = ["-shared", "-fPIC", "-xc", _LAUNCHER / "hook.c", "-o", folder / "hook.so"]
    empty: process.Argv = ["-c", "-xc", os.devnull, "-o", folder / "empty.o"]
    steps = (site.place.capture([compiler, *arguments]) for arguments in (hook, empty))
    return next((step for step in steps if step.code), None)


def _variables(site: Site, folder: Path, *, keeps_going: bool) -> dict[str, str]:
    inherited = site.place.inherited() | dict(site.env)
    # The loader splits LD_PRELOAD at spaces, so the hook's folder, which may have one, is given apart.
    libraries = os.pathsep.join(filter(None, [inherited.get("LD_LIBRARY_PATH"), str(folder)]))
    hook = {"LD_PRELOAD": "hook.so", "LD_LIBRARY_PATH": libraries} if " " in str(folder) else {}
    return {
        "LD_PRELOAD": f"{inherited.get('LD_PRELOAD', '')} {folder / 'hook.so'}".strip(),
        **hook,
        **({"GNUMAKEFLAGS": f"-k {inherited.get('GNUMAKEFLAGS', '')}"} if keeps_going else {}),
        "GPUVENDOR_LAUNCHER": str(folder / "launcher"),
        "TMPDIR": str(site.work / "tmp"),
        "CCACHE_DISABLE": "1",
        "ASAN_OPTIONS": f"{inherited.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0",
    }


def _restore_temporary_files(site: Site, folder: Path) -> None:
    for kept in (folder / "kept").iterdir():
        if not (original := site.work / "tmp" / kept.name).exists():
            kept.rename(original)


def _compiles(folder: Path) -> list[Compile]:
    found: dict[tuple[str, ...], Compile] = {}
    for time, path in sorted((path.stat().st_mtime_ns, path) for path in (folder / "commands").iterdir()):
        fields = marshal.loads(path.read_bytes())
        fields["env"] = {
            name: value for name, value in fields["env"].items() if not name.startswith(_NOT_FOR_COMPILERS)
        }
        found.setdefault((fields["key"], *fields["flags"]), Compile(**fields, time=time))
    return [found[command] for command in sorted(found)]


def possible_probes(compiles: Sequence[Compile], read: Collection[str]) -> set[str]:
    """The keys of the commands whose success may have chosen what else is compiled, or how.

    The build may go on if such a command fails, and no step read an object of it.
    """
    return {compile.key for compile in compiles if not compile.is_required and compile.object not in read}


def is_placeholder(path: str) -> bool:
    return os.access(path, os.R_OK) and bool(launcher.marks(path))
