"""The newest releases of several pins that fit together, as their packages' own requirements say."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence

from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuvendor import sources
from gpuvendor.config import decode
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Dependency, Project
from gpuvendor.errors import BadInput, Unsolvable
from gpuvendor.system import cache

Offers = Sequence[tuple[Dependency, Sequence[Pin]]]  # each with the pins that it may have, newest first


def members(project: Project, group: str) -> list[str]:
    groups = {name: dependency.manifest.policy.group for name, dependency in project.dependencies.items()}
    if not (found := [name for name in groups if groups[name] == group]):
        known = sorted(filter(None, set(groups.values())))
        remedy = decode.suggest(group, known) if known else "Give some manifests a `policy.group`."
        raise BadInput(f"--group: no manifest has the policy.group {group!r}", remedy)
    return found


def _by_pip(project: Project, offers: Offers) -> Iterator[Pin | None]:
    from gpuvendor.sources import uv
    from gpuvendor.sources.pypi import PypiUpstream

    wanted, options = [], dict[str, None]()
    for dependency, pins in offers:
        allowed = {Version(pin.label) for pin in pins}
        bounds = [f"=={pins[0].label}"]
        if len(pins) > 1:
            listed = {Version(pin.label) for pin in sources.upstream(project, dependency).releases()}
            lowest = min(allowed)
            excluded = (other for other in sorted(listed - allowed) if other > lowest and not other.local)
            bounds = [f">={lowest.public}", *(f"!={other}" for other in excluded)]
        wanted.append(dependency.manifest.source.address + ",".join(bounds))
        options |= dict.fromkeys(PypiUpstream(project, dependency).options)
    problem, indexes = uv.Problem(wanted, arguments=uv.WHEELS_ONLY), uv.Indexes(list(options))
    solved = uv.solve(problem, indexes, sys.executable, cache.temporary(), {}, "the group").versions
    for dependency, pins in offers:
        version = Version(solved[canonicalize_name(dependency.manifest.source.address)])
        yield next((pin for pin in pins if Version(pin.label) in (version, Version(version.public))), None)


def _by_conda(project: Project, offers: Offers) -> Iterator[Pin | None]:
    from gpuvendor.sources import channels

    specs = []
    for dependency, pins in offers:
        any_of = "|".join(f"=={pin.label}" for pin in pins)
        specs.append(f"{dependency.manifest.source.address} {any_of}")
    solved = {record.name.normalized: str(record.version) for record in channels.solve(specs)}
    for dependency, pins in offers:
        version = solved[dependency.manifest.source.address.lower()]
        yield next((pin for pin in pins if pin.label == version), None)


RESOLVERS: dict[str, Callable[[Project, Offers], Iterator[Pin | None]]] = {
    "pypi": _by_pip,
    "conda": _by_conda,
}


def newest(project: Project, offered: Mapping[str, Sequence[Pin]], notes: list[str]) -> dict[str, Pin]:
    """Choose one offered pin for each name. Environments that share a target with them keep their pins."""
    chosen = {name: pins[0] for name, pins in offered.items()}
    neighbours: set[str] = set()
    for target in project.settings.targets.values():
        if offered.keys() & set(target.uses):
            neighbours.update(target.uses)
    every = [(project.dependency(name), pins) for name, pins in offered.items()]
    for neighbour in map(project.dependency, sorted(neighbours - offered.keys())):
        if neighbour.manifest.is_environment:
            every.append((neighbour, [neighbour.pin]))
    for kind, resolver in RESOLVERS.items():
        offers = [(dependency, pins) for dependency, pins in every if dependency.manifest.source.kind == kind]
        if len(offers) < 2 or all(len(pins) == 1 for _, pins in offers):
            continue
        try:
            solved = list(resolver(project, offers))
        except Unsolvable as conflict:
            notes.append(f"no releases of the group fit together, so the newest were taken: {conflict}")
            continue
        for (dependency, pins), pin in zip(offers, solved, strict=True):
            if pin and pin != pins[0]:
                chosen[dependency.name] = pin
                notes.append(f"{dependency.name}: passed over {pins[0].label}: it does not fit the others")
    return chosen
