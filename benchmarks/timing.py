"""Timing whole commands in turn, and printing what was measured as Markdown."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

# A child's peak memory starts at its parent's, so the parent is a bare interpreter.
_STOPWATCH = """
import os, sys, time
started = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    cpu: float  # of the command and of all that it waited for
    mib: float  # the peak of its largest process


def run(*argv: str | Path, cwd: Path, env: Mapping[str, str | Path] | None = None) -> Cost:
    full = os.environ | {name: str(value) for name, value in (env or {}).items()}
    done = subprocess.run(
        [sys.executable, "-ISc", _STOPWATCH, *argv], cwd=cwd, env=full, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{' '.join(map(str, argv))} failed in {cwd}:\n{done.stderr[-3000:]}")
    return Cost(*map(float, done.stdout.split()))


def median(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def in_turn(rivals: Mapping[str, Callable[[], Cost]], rounds: int) -> dict[str, Cost]:
    """Each round starts with another rival, so that none always has the same neighbour."""
    names = list(rivals)
    costs: dict[str, list[Cost]] = {name: [] for name in names}
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            costs[name].append(rivals[name]())
    return {name: median(costs[name]) for name in names}


def goal(measured: float, at_most: float) -> str:
    return f"at most {at_most:.3g}: {'met' if measured <= at_most else 'MISSED'}"


def table(title: str, heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (heads, *rows)]
    print(f"## {title}\n", lines[0], "|---" * len(heads) + "|", *lines[1:], "", sep="\n", flush=True)


def against(title: str, costs: Mapping[str, Cost], goals: Mapping[str, float]) -> None:
    """A table of commands, each beside the first."""
    base = next(iter(costs.values())).seconds
    rows = [
        (
            *(name, f"{cost.seconds:.3f}", f"{cost.cpu:.3f}", f"{cost.seconds / base:.2f}"),
            goal(cost.seconds / base, goals[name]) if name in goals else "",
        )
        for name, cost in costs.items()
    ]
    table(title, ("command", "seconds", "CPU seconds", "time over the first", "goal"), rows)
