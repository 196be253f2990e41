"""A copy of this Python, with its loader and libraries, that runs the tracer inside any image."""

import json
import os
import sys
from pathlib import Path

from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile
from elftools.elf.segments import InterpSegment

from gpuvendor.errors import EnvironmentFault
from gpuvendor.system import cache, console, process, tracing, trees

_TRACER = tracing.SUPERVISOR
_LIST = """
import sys
sys.path.append(sys.argv[1])
import encodings.ascii, encodings.latin_1, encodings.utf_8, hashlib, json, os, shutil, supervisor, warnings
named = (getattr(module, "__file__", None) for module in sys.modules.values())
mapped = (line.split(None, 5)[5:] for line in open("/proc/self/maps"))
modules = [os.__file__, *(name for name in named if name and name.startswith(sys.base_prefix))]
print(json.dumps([sys.base_prefix, modules, [rest[0].strip() for rest in mapped if rest]]))
"""


def _library_name(path: Path) -> str | None:
    """A shared library's SONAME, which is the name that the loader looks for."""
    with path.open("rb") as file:
        if file.read(4) != b"\x7fELF":
            return None
        parts = (part for part in ELFFile(file).iter_segments() if isinstance(part, DynamicSegment))
        return next((vars(tag)["soname"] for part in parts for tag in part.iter_tags("DT_SONAME")), None)


def _copied(program: Path) -> trees.Tree:
    listed = process.capture([program, "-IS", "-c", _LIST, _TRACER.parent], timeout=120)
    if listed.code:
        raise EnvironmentFault(f"{program} failed: {console.one_line(listed.err)}", "Install it again.")
    prefix, modules, mapped = json.loads(listed.out)
    wanted = {os.path.relpath(name, prefix): Path(name) for name in modules}
    # Python finds its home by os.py and by this folder, which is on its path.
    extensions = f"{Path(next(iter(wanted))).parent}/lib-dynload"
    wanted |= {f"{extensions}/{_TRACER.name}/{name}": _TRACER / name for name in trees.walk(_TRACER)}
    libraries = (path for path in map(Path, set(mapped)) if path.is_absolute() and path.is_file())
    wanted |= {f"libraries/{name}": path for path in libraries if (name := _library_name(path))}
    with program.open("rb") as file:
        for part in ELFFile(file).iter_segments():
            if isinstance(part, InterpSegment):
                wanted["loader"] = Path(part.get_interp_name())
    folder = cache.temporary()
    for name, path in (wanted | {"bin/python": program}).items():
        trees.put(path.resolve(), folder, name)
    return trees.adopt(folder)


def python() -> tuple[str, ...]:
    """The start of a command line that runs the copy."""
    program = Path(sys.executable).resolve()
    subject = "portable python", program, program.stat().st_mtime_ns, trees.scan(_TRACER), _LIST
    tree = trees.recall(*subject) or trees.remember(_copied(program), *subject)
    if "loader" not in tree.files:  # it is linked statically
        return (f"{tree.root}/bin/python",)
    return f"{tree.root}/loader", "--library-path", f"{tree.root}/libraries", f"{tree.root}/bin/python"
