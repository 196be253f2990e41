"""The moves that a bump may try, from the newest down."""

from collections.abc import Iterator, Mapping, Sequence

from gpuvendor import sources
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Project
from gpuvendor.sources import groups
from gpuvendor.sources.choice import Choice
from gpuvendor.trials import trial

Moves = dict[str, tuple[Pin, Pin]]


class Candidates:
    def __init__(
        self, project: Project, names: Sequence[str], to: Mapping[str, str], group: str | None
    ) -> None:
        self.project, self.to, self.group = project, to, group
        self.choices = {each.name: Choice(sources.upstream(project, each)) for each in project.select(names)}
        self._notes = [] if group else list(self._left_behind())

    @property
    def notes(self) -> list[str]:
        """On what was passed over so far."""
        own = (f"{name}: {note}" for name, choice in self.choices.items() for note in choice.notes)
        return list(dict.fromkeys([*own, *self._notes]))

    def _left_behind(self) -> Iterator[str]:
        for group in sorted(filter(None, {choice.policy.group for choice in self.choices.values()})):
            if others := [name for name in groups.members(self.project, group) if name not in self.choices]:
                yield f"the group {group} also has {', '.join(others)}; `bump --group {group}` moves all"

    def _offers(self, name: str) -> Iterator[list[Pin]]:
        """A resolver needs all of them at once. Else one at a time asks less of upstream."""
        choice = self.choices[name]
        if ref := self.to.get(name):
            pin = trial.resolve(self.project, choice.upstream.dependency, ref)
            choice.notes += choice.upstream.moved_tag(pin) if pin == choice.pin else ()
            yield [pin]
        elif self.group and choice.upstream.manifest.source.kind in groups.RESOLVERS:
            yield [*choice.candidates(), choice.pin]
        else:
            yield from ([pin] for pin in choice.candidates())
        yield [choice.pin]

    def __iter__(self) -> Iterator[Moves]:
        """In each after the first, every pin that moved has an older release."""
        offers = {name: self._offers(name) for name in self.choices}
        offered = {name: next(each) for name, each in offers.items()}
        while True:
            chosen = {name: pins[0] for name, pins in offered.items()}
            if self.group:
                chosen = groups.newest(self.project, offered, self._notes)
            moves = {
                name: (choice.pin, chosen[name])
                for name, choice in self.choices.items()
                if not choice.upstream.is_same(choice.pin, chosen[name])
            }
            if not moves:
                return
            yield moves
            for name in moves:
                offered[name] = offered[name][offered[name].index(chosen[name]) + 1 :] or next(offers[name])
