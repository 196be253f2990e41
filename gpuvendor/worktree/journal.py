"""The one write to the user's tree. It is recorded first, so that the next run can finish it."""

import json
from collections.abc import Sequence

import msgspec

from gpuvendor.config.project import Project
from gpuvendor.errors import EnvironmentFault, Failure
from gpuvendor.system import console, files
from gpuvendor.worktree import materials, moves, staging
from gpuvendor.worktree.moves import Move


class _Journal(msgspec.Struct):
    moves: tuple[Move, ...]
    message: str | None
    head: str | None
    edits: tuple[str, ...] = ()  # the user's changes that belong in the commit


def _head(project: Project) -> str | None:
    return project.repository.head() if project.repository else None


def apply(
    project: Project, planned: Sequence[Move], message: str | None = None, edits: Sequence[str] = ()
) -> None:
    """Carry the moves out, stage those that change a pin, and with a message commit them."""
    journal = _Journal(tuple(planned), message, _head(project), tuple(edits))
    files.write(project.journal, json.dumps(msgspec.to_builtins(journal)).encode())
    try:
        _carry_out(project, journal)
    except (Failure, OSError):
        if project.journal.exists():
            console.note("The write is unfinished. Fix the error below, and the next run finishes it.")
        raise


def recover(project: Project) -> None:
    """Finish or undo the write of a run that died. The caller holds the lock."""
    give_up = f"To give it up, remove {project.journal} and run `gpuvendor sync --force`."
    try:
        journal = msgspec.convert(json.loads(project.journal.read_bytes()), _Journal)
    except (ValueError, msgspec.ValidationError):
        raise EnvironmentFault("the record of an unfinished write is damaged", give_up) from None
    try:
        same_commit = _head(project) == journal.head
        journal.moves = tuple(filter(None, (_resumed(project, move, same_commit) for move in journal.moves)))
        _carry_out(project, journal)
    except (Failure, OSError):
        if project.journal.exists():
            console.note(f"An earlier run's write is still unfinished. {give_up}")
        raise


def _resumed(project: Project, move: Move, same_commit: bool) -> Move | None:
    now, what = project.dependencies.get(move.new.name), f"move of {move.new.name} to {move.new.pin.label}"
    if not now or now.pin not in (move.old.pin, move.new.pin) or now.manifest.path != move.new.manifest.path:
        console.note(f"Giving up the interrupted {what}, as its manifest has changed since.")
        return None
    if now.pin != move.new.pin and not same_commit:  # the verdict says nothing of this commit
        console.note(f"Undoing the interrupted {what}, which was judged on another commit.")
        return moves.undoing(project, move)
    console.note(f"Finishing the interrupted {what}.")
    return move


def _carry_out(project: Project, journal: _Journal) -> None:
    for move in journal.moves:
        moves.move_files(project, move)
    for file, change in moves.text_edits(journal.moves).items():
        if (data := materials.read(project, file)) != (changed := change(data)):
            files.write(project.root / file, changed)
    moved = [move for move in journal.moves if move.old != move.new]
    names = {move.new.name for move in moved}
    others = [dependency for name, dependency in project.dependencies.items() if name not in names]
    still_used = {
        patch for each in (*others, *(move.new for move in moved)) for patch in each.manifest.patches
    }
    for patch in {patch for move in moved for patch in move.dropped} - still_used:
        files.inside(project.root, patch).unlink(missing_ok=True)
    if project.repository:
        staging.register(project, [(move.old, move.new) for move in journal.moves])
        staging.stage(project, moved)
        if journal.message and moved and _head(project) == journal.head:
            try:
                staging.commit(project, moved, journal.message, journal.head, journal.edits)
            except staging.NotCommitted:
                project.journal.unlink()
                raise
    project.journal.unlink()
