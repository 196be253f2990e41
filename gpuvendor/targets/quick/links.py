"""Finding a link whose success chooses what a build compiles. A recording takes every link to pass."""

import os
from collections.abc import Sequence
from pathlib import Path

from gpuvendor.targets.includes import CODE
from gpuvendor.targets.quick import recording
from gpuvendor.targets.quick.copy import Copy
from gpuvendor.targets.quick.recording import Recording


def has_probe(copy: Copy, recorded: Recording, compiler: str) -> bool:
    """Whether the build goes on to compile other code when some of its links fail."""
    candidates = _candidates(copy, recorded)
    if not candidates:
        return False
    usual_commands, usually_generated = _to_compile(copy, recorded)

    def is_among(links: Sequence[str]) -> bool:
        again = Copy(copy.scratch.kind, copy.request, copy.jobs, None)
        without = recording.record(again, compiler, failing=links)
        commands, generated = _to_compile(again, without)
        again.discard()
        if (commands, generated) == (usual_commands, usually_generated):
            return False
        new_commands = commands - usual_commands
        if new_commands or not without.run.code:
            return True
        # The build needs one of them, and has stopped there. That may hide what another would choose.
        half = len(links) // 2
        return half > 0 and (is_among(links[:half]) or is_among(links[half:]))

    return is_among(candidates)


def _candidates(copy: Copy, recorded: Recording) -> list[str]:
    """The outputs that no step read. The build's last link is one too, since it may have a fallback."""
    unread = set(recorded.optional_links).difference(copy.trace.read())
    return sorted(recording.portable(copy, path) for path in unread)


def _to_compile(copy: Copy, recorded: Recording) -> tuple[set[str], dict[str, str]]:
    """A build's commands, and the text of the sources and headers that it generated."""
    written = (Path(path) for path in copy.trace.written() if path.endswith(CODE))
    generated = {
        recording.portable(copy, str(path)): recording.portable(copy, os.fsdecode(path.read_bytes()))
        for path in written
        if path.is_file()
    }
    return {recording.spelled(copy, compile) for compile in recorded.compiles}, generated
