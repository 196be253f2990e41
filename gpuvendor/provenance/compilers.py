"""Whether a cell's compilers and flags were really used. A Makefile may name its own."""

from collections.abc import Iterable, Mapping, Sequence

from gpuvendor.system.tracing import Process


def used(processes: Iterable[Process], settings: Mapping[str, Sequence[str]]) -> set[str]:
    """Those of the settings of which a word is in some command that compiles or links, but CMake's probes."""
    found: set[str] = set()
    for each in processes if settings else ():
        is_shell = each.argv[1:2] == ["-c"] and each.name.endswith(("sh", "busybox"))
        if "/CMakeFiles/" not in each.folder and not is_shell and {"-c", "-o"} & set(each.argv):
            line = f" {' '.join(each.argv)} "
            found |= {
                name
                for name, words in settings.items()
                if any(
                    f" {word} " in line or (word[0] == "/" and each.program.endswith(word)) for word in words
                )
            }
    return found
