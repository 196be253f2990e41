"""OCI registries, through the ORAS client, with the credentials of `docker login` and its relatives."""

import base64
import functools
import hashlib
import os
import re
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urljoin

import oras.auth
import oras.container
import oras.defaults
import requests

from gpuvendor.errors import EnvironmentFault, NotUpstream
from gpuvendor.system import cache, console, network

PAGE_LIMIT = 1000
_HUB = oras.defaults.registry
_MANIFESTS = {"Accept": ", ".join(oras.defaults.default_manifest_accepted_media_types)}
_LOGINS = (
    "$REGISTRY_AUTH_FILE",
    "$DOCKER_CONFIG/config.json",
    "$XDG_RUNTIME_DIR/containers/auth.json",
    "~/.config/containers/auth.json",
    "~/.apptainer/docker-config.json",
)


class Name(NamedTuple):
    host: str
    path: str

    @staticmethod
    def of(image: str) -> "Name":
        parsed = oras.container.Container(image)
        if parsed.registry in (_HUB.index_name, _HUB.index_hostname):
            return Name(_HUB.index_name, f"{parsed.namespace or 'library'}/{parsed.repository}")
        return Name(parsed.registry, parsed.api_prefix)

    @property
    def is_plain(self) -> bool:
        """Whether to use plain HTTP, as for a registry on this machine."""
        return bool(re.fullmatch(r"(localhost|127(\.\d+){3})(:\d+)?", self.host))

    def __str__(self) -> str:
        return f"{self.host}/{self.path}"


class _Session(requests.Session):
    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        options["timeout"] = network.timeout()
        return super().send(request, **options)


class _Repository:
    def __init__(self, image: str) -> None:
        self.image, self.name, self.session = image, Name.of(image), _Session()
        host = _HUB.default_v2_registry["host"] if self.name.host == _HUB.index_name else self.name.host
        self.url = f"{'http' if self.name.is_plain else 'https'}://{host}/v2/{self.name.path}/"
        self.login: dict[str, str] = {}

    def backend(self, kind: str) -> Any:
        auth = oras.auth.get_auth_backend(kind, self.session, self.name.is_plain)
        who = oras.container.Container(str(self.name))
        who.registry = _HUB.index_server if self.name.host == _HUB.index_name else who.registry
        paths = (Path(os.path.expandvars(name)).expanduser() for name in _LOGINS)
        auth.load_configs(who, [str(path) for path in paths if path.is_file()])
        return auth

    def _log_in(self, challenge: requests.Response) -> None:
        is_basic = challenge.headers.get("Www-Authenticate", "").lower().startswith("basic")
        auth = self.backend("basic" if is_basic else "token")
        if not is_basic or hasattr(auth, "_basic_auth"):
            self.login = auth.authenticate_request(challenge, {})[0]

    def get(self, address: str, what: str) -> requests.Response:
        network.require(what)
        url = urljoin(self.url, address)
        for _ in network.attempts():
            try:
                answer = self.session.get(url, headers=_MANIFESTS | self.login)
                if answer.status_code == 401:
                    self._log_in(answer)
                    answer = self.session.get(url, headers=_MANIFESTS | self.login)
            except requests.RequestException as error:
                cause = network.cause(str(error))
                continue
            if answer.ok:
                return answer
            if answer.status_code == 404:
                raise NotUpstream(f"the registry does not have {what}", "Check the image's name and its tag.")
            cause = f"the registry answered {answer.status_code}"
            if not network.TRANSIENT.search(cause):
                break
        raise EnvironmentFault(f"cannot get {what}: {console.one_line(cause)}", network.REMEDY)

    def document(self, answer: requests.Response) -> Any:
        try:
            return answer.json()
        except ValueError:
            raise EnvironmentFault(
                f"{self.name.host} is no OCI registry", "Check the image's name."
            ) from None


_repository = functools.cache(_Repository)


def credentials(image: str) -> tuple[str, str] | None:
    """The user's name and password for the image's registry."""
    if not (encoded := getattr(_repository(image).backend("basic"), "_basic_auth", None)):
        return None
    user, _, password = base64.b64decode(encoded).decode().partition(":")
    return user, password


@functools.cache
def tags(image: str) -> list[str]:
    """List an image's tags. Offline, return those of the last run that asked."""
    record, repository = cache.note("tags", image), _repository(image)
    if network.offline and (known := cache.load(record, list[str])):
        return known
    found: list[str] = []
    page: str | None = "tags/list"
    for _ in range(PAGE_LIMIT):
        if not page:
            cache.store(record, found)
            return found
        answer = repository.get(page, f"the tags of {image}")
        found += map(str, repository.document(answer).get("tags") or ())
        page = answer.links.get("next", {}).get("url")
    raise EnvironmentFault(f"the tags of {image} fill more than {PAGE_LIMIT} pages", "Name one with --to.")


@functools.cache
def digest(image: str, reference: str) -> str:
    """The digest that a tag has today, for all platforms. Offline, the one of the last run that asked."""
    record = cache.note("image digest", image, reference)
    if network.offline and (known := cache.load(record, str)):
        return known
    content = _repository(image).get(f"manifests/{reference}", f"{image}:{reference}").content
    found = f"sha256:{hashlib.sha256(content).hexdigest()}"
    cache.store(record, found)
    return found


def created(image: str, reference: str) -> str:
    """When the image says that it was built; for one of several platforms, the first."""
    repository, what = _repository(image), f"{image}:{reference}"
    manifest = repository.document(repository.get(f"manifests/{reference}", what))
    if platforms := manifest.get("manifests"):
        manifest = repository.document(repository.get(f"manifests/{platforms[0]['digest']}", what))
    config = manifest.get("config", {}).get("digest")
    return str(repository.document(repository.get(f"blobs/{config}", what)).get("created") or "")
