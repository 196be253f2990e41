"""HTTP downloads, streamed to the cache's disk."""

import shutil
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

import requests

from gpuvendor.errors import BadInput, EnvironmentFault, NotUpstream
from gpuvendor.system import cache, network

SIZE_LIMIT = 8 << 30


class Download(NamedTuple):
    path: Path
    modified: float | None


def local_path(url: str) -> Path | None:
    return Path(url2pathname(urlsplit(url).path)) if url.startswith("file://") else None


def get(url: str, limit: int = SIZE_LIMIT) -> Download:
    path = cache.temporary() / "download"
    if local := local_path(url):
        if not local.is_file():
            raise NotUpstream(f"there is no file at {url}", "Check the version and the address.")
        return Download(Path(shutil.copyfile(local, path)), local.stat().st_mtime)
    network.require(url)
    for _ in network.attempts():
        try:
            return _stream(url, path, limit)
        except requests.HTTPError as error:
            status = error.response.status_code
            cause = f"the server answered {status}"
            if status in (404, 410):
                raise NotUpstream(f"{url}: {cause}", "Check the version and the address.") from None
            if status < 500 and status != 429:
                break
        except requests.RequestException as error:
            cut = isinstance(error, requests.exceptions.ChunkedEncodingError)
            cause = "the download was cut short" if cut else str(error).rpartition(">: ")[2].strip("'\")")
    raise EnvironmentFault(f"cannot download {url}: {cause}", network.REMEDY)


def _stream(url: str, path: Path, limit: int) -> Download:
    identity = {"Accept-Encoding": "identity"}  # the hash is that of the bytes as they are stored
    with requests.get(url, stream=True, timeout=network.patience(), headers=identity) as response:
        response.raise_for_status()
        stated = response.headers.get("Content-Length", "")
        size = int(stated) if stated.isdecimal() else 0
        with path.open("wb") as file:
            for block in response.iter_content(1 << 20) if size <= limit else ():
                file.write(block)
                if (size := file.tell()) > limit:
                    break
        if size > limit:
            raise BadInput(f"{url} is larger than the limit of {limit >> 20} MiB", "Check the address.")
        try:
            return Download(
                path, parsedate_to_datetime(response.headers.get("Last-Modified", "")).timestamp()
            )
        except ValueError:
            return Download(path, None)
