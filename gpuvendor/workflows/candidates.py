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
        self.project = project
        self.to = to
        self.group = group
        self.choices = {
            dependency.name: Choice(sources.upstream(project, dependency))
            for dependency in project.select(names)
        }
        self._notes = [] if group else list(self._left_behind())

    @property
    def notes(self) -> list[str]:
        """Which releases have been passed over so far, and why."""
        own = (f"{name}: {note}" for name, choice in self.choices.items() for note in choice.notes)
        return list(dict.fromkeys([*own, *self._notes]))

    def _left_behind(self) -> Iterator[str]:
        """A note for each group of which only some members are bumped."""
        for group in sorted(filter(None, {choice.policy.group for choice in self.choices.values()})):
            if others := [name for name in groups.members(self.project, group) if name not in self.choices]:
                yield f"the group {group} also has {', '.join(others)}; `bump --group {group}` moves all"

    def _offers(self, name: str) -> Iterator[list[Pin]]:
        """The pins to try in batches, ending with the current one.

        A resolver needs them all in one batch. Otherwise they come singly, which spares requests upstream.
        """
        choice = self.choices[name]
        if ref := self.to.get(name):
            pin = trial.resolve(self.project, choice.upstream.dependency, ref)
            if pin == choice.pin:
                choice.notes += choice.upstream.moved_tag(pin)
            yield [pin]
        elif self.group and choice.upstream.has_resolver:
            yield [*choice.candidates(), choice.pin]
        else:
            for pin in choice.candidates():
                yield [pin]
        yield [choice.pin]

    def __iter__(self) -> Iterator[Moves]:
        """Each candidate takes an older release for every pin that the previous one moved."""
        offers = {name: self._offers(name) for name in self.choices}
        offered = {name: next(batches) for name, batches in offers.items()}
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
                older = offered[name][offered[name].index(chosen[name]) + 1 :]
                offered[name] = older or next(offers[name])
