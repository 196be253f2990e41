"""Conda packages, through py-rattler, from the channels that the user's conda settings name."""

import asyncio
import functools
import hashlib
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
import yaml

from gpuvendor.errors import BadInput, EnvironmentFault, Missing, Unsolvable
from gpuvendor.sources import archives, download
from gpuvendor.system import cache, console, files, network, process, trees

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
DOWNLOADS_AT_ONCE = 8
# Later files overrule earlier ones, and their channels come first.
_SETTINGS_FILES = (
    "/etc/conda/.condarc",
    "~/.config/conda/.condarc",
    "~/.conda/.condarc",
    "~/.condarc",
    "~/.mambarc",
    "$CONDA_PREFIX/.condarc",
    "$CONDARC",
)
_FAULTS = (
    exceptions.GatewayError,
    exceptions.FetchRepoDataError,
    exceptions.InstallerError,
    exceptions.ExtractError,
    exceptions.IoError,
    exceptions.LinkError,
    exceptions.TransactionError,
    OSError,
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
    names = [name.strip() for name in os.environ.get("CONDA_CHANNELS", "").split(",") if name.strip()]
    alias, defaults = os.environ.get("CONDA_CHANNEL_ALIAS"), None
    for settings in map(_read, filter(Path.is_file, paths)):
        names += settings.channels or []
        alias = alias or settings.channel_alias
        defaults = defaults or settings.default_channels
    config = rattler.ChannelConfig(alias.rstrip("/") + "/") if alias else rattler.ChannelConfig()
    named: list[str] = []
    for name in names or ["defaults"]:
        named += (defaults or [DEFAULT_CHANNEL]) if name == "defaults" else [name]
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
    """A package's builds in the first channel that has it, the newest build of each version first."""
    found = _run(
        lambda: _gateway().query(channels(), _platforms(), [name], recursive=False),
        f"the versions of {name}",
        10 * network.timeout(),
    )
    every = [record for listed in found for record in listed]
    for address in addresses():
        if own := [record for record in every if f"{record.channel}/".startswith(address)]:
            return sorted(own, key=lambda record: (record.build_number, str(record.timestamp)), reverse=True)
    return every


def machine(cuda: str = "") -> list[rattler.GenericVirtualPackage]:
    """This machine's virtual packages. With no driver, claim `cuda`, or the solver would take CPU builds."""
    detected = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env())
    found = [package.into_generic() for package in detected]
    if cuda and not any(package.name.normalized == "__cuda" for package in found):
        found.append(
            rattler.GenericVirtualPackage(
                rattler.PackageName("__cuda"), rattler.Version(cuda), rattler.BuildString("0")
            )
        )
    return found


def solve(specs: Sequence[str], prefer: Sequence[Record] = (), cuda: str = "") -> list[Record]:
    """Find packages that meet the specs, keeping the preferred ones where possible. Raises Unsolvable."""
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


def _title(record: Record) -> str:
    return f"{record.name.normalized} {record.version}"


async def _check_limits(archive: Path) -> None:
    """Read through the package's list of members, since rattler would unpack any size. Raises Refused."""
    limits = archives.Limits(archive)
    package = await package_streaming.PackageArchive.from_path(archive)
    sections: tuple[Literal["info", "pkg"], ...] = ("pkg", "info")
    for section in sections:
        async for member in package.stream(section):
            limits.admit(member.name, member.size)


def extract(record: Record, folder: Path) -> None:
    """Download a package, check its hash and its unpacked size, and unpack it into a folder."""
    what = _title(record)
    downloaded = cache.temporary() / ("package.conda" if record.url.endswith(".conda") else "package.tar.bz2")
    local = download.local_path(record.url)
    if not local:
        network.require(what)

    async def work() -> None:
        archive = local or downloaded
        if not local:
            await package_streaming.download_to_path(_client(), record.url, downloaded)
        with archive.open("rb") as file:
            if record.sha256 not in (None, hashlib.file_digest(file, "sha256").digest()):
                raise OSError("it does not have the SHA-256 that the channel lists")
        await _check_limits(archive)
        package_streaming.extract(archive, folder)

    try:
        _run(work, what)
    except archives.Refused as refusal:
        raise BadInput(f"the conda package {what} {refusal}", archives.REMEDY) from None
    downloaded.unlink(missing_ok=True)


def cached_package(record: Record) -> Path:
    """The folder of a package's files. Each has a cache entry of its own, so each is pruned on its own."""
    name = f"{record.name.normalized}-{record.version}-{record.build}"  # what rattler looks for
    entry = files.key("conda package", name, record.sha256 or record.url)
    return (
        trees.obtain_folder("packages", entry, _title(record), lambda root: extract(record, root / name))
        / name
    )


def install(records: list[Record], folder: Path, prefix: Path, what: str) -> None:
    """Install into a folder that will be moved to `prefix`. Files are hard links, and no script is run."""
    # rattler keeps lock files beside the packages, so it gets a folder of links to them.
    links = cache.temporary()
    packages = process.in_parallel(cached_package, records, DOWNLOADS_AT_ONCE)
    for record, package in zip(records, packages, strict=True):
        (links / package.name).symlink_to(package)
        # A revision number and the hash. Without them rattler would download the package again.
        (links / f"{package.name}.lock").write_bytes(bytes(8) + (record.sha256 or b""))
    _run(
        lambda: rattler.install(
            records,
            folder,
            execute_link_scripts=False,
            show_progress=False,
            client=_client(),
            alternative_target_prefix=prefix,
            package_cache=rattler.PackageCache.new_layered(
                [links], validation_mode=rattler.ValidationMode.skip()
            ),
        ),
        what,
    )


def installed(prefix: Path) -> list[rattler.PrefixRecord]:
    return [rattler.PrefixRecord.from_path(path) for path in sorted(prefix.glob("conda-meta/*.json"))]
