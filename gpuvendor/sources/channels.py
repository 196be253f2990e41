"""Conda packages, through py-rattler, from the channels that the user's conda settings name."""

import asyncio
import functools
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec
import yaml

from gpuvendor.errors import BadInput, EnvironmentFault, Missing, Unsolvable
from gpuvendor.system import cache, console, files, network

try:
    import rattler
    from rattler import exceptions, package_streaming
except ImportError:
    raise Missing(
        "a conda source needs py-rattler, which is not installed",
        "Install gpuvendor with its `conda` extra, or run `pip install py-rattler` beside it.",
    ) from None

T = TypeVar("T")
Record = rattler.RepoDataRecord

DEFAULT_CHANNEL = "conda-forge"
# Later files overrule earlier ones, and their channels come first.
_SETTINGS_FILES = (
    *("/etc/conda/.condarc", "~/.config/conda/.condarc", "~/.conda/.condarc", "~/.condarc", "~/.mambarc"),
    *("$CONDA_PREFIX/.condarc", "$CONDARC"),
)
_FAULTS = (
    *(exceptions.GatewayError, exceptions.FetchRepoDataError, exceptions.InstallerError),
    *(
        exceptions.ExtractError,
        exceptions.IoError,
        exceptions.LinkError,
        exceptions.TransactionError,
        OSError,
    ),
)


class _Settings(msgspec.Struct):
    channels: list[str] | None = None
    default_channels: list[str] | None = None
    channel_alias: str | None = None


def _read(path: Path) -> _Settings:
    try:
        return msgspec.convert(yaml.safe_load(path.read_bytes()) or {}, _Settings)
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise BadInput(f"{path}: {console.one_line(str(error))}", "Correct conda's settings there.") from None


@functools.cache
def channels() -> list[rattler.Channel]:
    paths = (Path(os.path.expandvars(name)).expanduser() for name in reversed(_SETTINGS_FILES))
    read = [_read(path) for path in paths if path.is_file()]
    names = list(filter(None, re.split(r"\s*,\s*", os.environ.get("CONDA_CHANNELS", "").strip())))
    names += [name for each in read for name in each.channels or ()]
    defaults = next((each.default_channels for each in read if each.default_channels), [DEFAULT_CHANNEL])
    aliases = (os.environ.get("CONDA_CHANNEL_ALIAS"), *(each.channel_alias for each in read))
    alias = next(filter(None, aliases), None)
    config = rattler.ChannelConfig(alias.rstrip("/") + "/") if alias else rattler.ChannelConfig()
    named = (each for name in names or ["defaults"] for each in (defaults if name == "defaults" else [name]))
    try:
        return [rattler.Channel(name, config) for name in dict.fromkeys(named) if name != "nodefaults"]
    except exceptions.InvalidChannelError as error:
        raise BadInput(
            f"conda's settings name no usable channel: {error}", "Correct your .condarc."
        ) from None


def addresses() -> list[str]:
    return [channel.base_url for channel in channels()]


def _client() -> rattler.Client:
    return rattler.Client.default_client(max_retries=network.ATTEMPTS - 1)


def _gateway() -> rattler.Gateway:
    config = rattler.SourceConfig(cache_action="force-cache-only" if network.offline else "cache-or-fetch")
    return rattler.Gateway(cache.claim("packages", files.key("conda lists")), config, client=_client())


def _platforms() -> list[rattler.Subdir]:
    return [rattler.Subdir.current(), rattler.Subdir("noarch")]


def _run(work: Callable[[], Awaitable[T]], what: str, seconds: float = network.TRANSFER_SECONDS) -> T:
    async def limited() -> T:
        return await asyncio.wait_for(work(), seconds)

    try:
        return asyncio.run(limited())
    except _FAULTS as error:
        network.require(what)
        raise EnvironmentFault(
            f"cannot get {what}: {console.one_line(str(error)) or 'timed out'}", network.REMEDY
        ) from None


@functools.cache
def builds(name: str) -> list[Record]:
    """Those of the first channel that has the package, the newest build of each version first."""
    found = _run(
        lambda: _gateway().query(channels(), _platforms(), [name], recursive=False),
        f"the versions of {name}",
        10 * network.timeout(),
    )
    every = [record for listed in found for record in listed]
    for address in addresses():
        if own := [record for record in every if f"{record.channel}/".startswith(address)]:
            return sorted(own, key=lambda each: (each.build_number, str(each.timestamp)), reverse=True)
    return every


def machine(cuda: str = "") -> list[rattler.GenericVirtualPackage]:
    """Given a CUDA release, one with no driver passes for having it, or the solver would take CPU builds."""
    detected = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env())
    found = [each.into_generic() for each in detected]
    if cuda and not any(each.name.normalized == "__cuda" for each in found):
        found.append(
            rattler.GenericVirtualPackage(
                rattler.PackageName("__cuda"), rattler.Version(cuda), rattler.BuildString("0")
            )
        )
    return found


def solve(specs: Sequence[str], prefer: Sequence[Record] = (), cuda: str = "") -> list[Record]:
    """The preferred packages stay wherever they can. Raises Unsolvable."""
    try:
        return _run(
            lambda: rattler.solve(
                channels(),
                specs,
                _gateway(),
                _platforms(),
                locked_packages=prefer,
                virtual_packages=machine(cuda),
            ),
            f"what {specs[0]} requires",
        )
    except exceptions.SolverError as error:
        raise Unsolvable(" ".join(re.sub(r"[─│├└]+", " ", str(error)).split())) from None


def unpack(record: Record) -> Path:
    """A temporary folder with a package's files."""
    folder, what = cache.temporary(), f"{record.name.normalized} {record.version}"
    if not record.url.startswith("file:"):
        network.require(what)
    with console.step(f"Fetching {what}"):
        _run(
            lambda: package_streaming.download_and_extract(_client(), record.url, folder, record.sha256), what
        )
    return folder


def install(records: list[Record], folder: Path, prefix: Path, what: str) -> None:
    """Into a folder that will be moved to `prefix`. Files are hard links, and no package's script is run."""
    packages = rattler.PackageCache.new_layered(
        [cache.claim("packages", files.key("conda"))], validation_mode=rattler.ValidationMode.full()
    )

    async def work() -> None:
        present = await packages.index()
        for record in records:
            if not present.contains_record(record) and not record.url.startswith("file:"):
                network.require(f"{record.name.normalized} {record.version}")
        await rattler.install(
            records,
            folder,
            execute_link_scripts=False,
            show_progress=False,
            client=_client(),
            alternative_target_prefix=prefix,
            package_cache=packages,
        )

    _run(work, what)


def installed(prefix: Path) -> list[rattler.PrefixRecord]:
    return [rattler.PrefixRecord.from_path(path) for path in sorted(prefix.glob("conda-meta/*.json"))]
