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
from gpuvendor.sources import requirements, solving

Offers = Sequence[tuple[Dependency, Sequence[Pin]]]  # each with the pins that it may have, newest first


def members(project: Project, group: str) -> list[str]:
    groups = {name: each.manifest.policy.group for name, each in project.dependencies.items()}
    if not (found := [name for name in groups if groups[name] == group]):
        known = sorted(filter(None, set(groups.values())))
        remedy = decode.suggest(group, known) if known else "Give some manifests a `policy.group`."
        raise BadInput(f"--group: no manifest has the policy.group {group!r}", remedy)
    return found


def _by_pip(project: Project, offers: Offers) -> Iterator[Pin | None]:
    wanted, options = [], dict[str, None]()
    for dependency, pins in offers:
        allowed = {Version(pin.label) for pin in pins}
        bounds = [f"=={pins[0].label}"]
        if len(pins) > 1:
            listed = {Version(pin.label) for pin in sources.upstream(project, dependency).releases()}
            others = (each for each in sorted(listed - allowed) if each > min(allowed) and not each.local)
            bounds = [f">={min(allowed).public}", *(f"!={each}" for each in others)]
        wanted.append(dependency.manifest.source.address + ",".join(bounds))
        options |= dict.fromkeys(requirements.index_options(project, dependency))
    solved = {
        each.name: Version(each.version) for each in solving.solve(sys.executable, wanted, list(options))
    }
    for dependency, pins in offers:
        version = solved[canonicalize_name(dependency.manifest.source.address)]
        yield next((pin for pin in pins if Version(pin.label) in (version, Version(version.public))), None)


def _by_conda(project: Project, offers: Offers) -> Iterator[Pin | None]:
    from gpuvendor.sources import channels

    specs = [
        f"{each.manifest.source.address} {'|'.join(f'=={pin.label}' for pin in pins)}"
        for each, pins in offers
    ]
    solved = {each.name.normalized: str(each.version) for each in channels.solve(specs)}
    for dependency, pins in offers:
        yield next(
            (pin for pin in pins if pin.label == solved[dependency.manifest.source.address.lower()]), None
        )


RESOLVERS: dict[str, Callable[[Project, Offers], Iterator[Pin | None]]] = {
    "pypi": _by_pip,
    "conda": _by_conda,
}


def newest(project: Project, offered: Mapping[str, Sequence[Pin]], notes: list[str]) -> dict[str, Pin]:
    """One of the offered pins for each. Environments that share a target with them stay as they are."""
    chosen = {name: pins[0] for name, pins in offered.items()}
    users = (target.uses for target in project.settings.targets.values() if offered.keys() & set(target.uses))
    beside = [
        project.dependency(name) for name in sorted({name for uses in users for name in uses} - set(offered))
    ]
    every = [(project.dependency(name), pins) for name, pins in offered.items()]
    every += [(each, [each.pin]) for each in beside if each.manifest.is_environment]
    for kind, resolver in RESOLVERS.items():
        offers = [(each, pins) for each, pins in every if each.manifest.source.kind == kind]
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
