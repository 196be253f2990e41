"""Seeded upstreams, and projects that pin them for gpuvendor, git and peru alike."""

import functools
import http.server
import random
import socket
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple


class Upstream(NamedTuple):
    url: str
    tag: str
    commit: str


def git(folder: Path, *args: str | Path, feed: str = "") -> str:
    done = subprocess.run(
        ["git", *args], cwd=folder, input=feed, text=True, check=True, stdout=subprocess.PIPE
    )
    return done.stdout.strip()


@functools.cache
def _lines() -> list[str]:
    chance = random.Random(0)
    words = [f"{chance.getrandbits(8 + number % 32):x}_t" for number in range(2000)]
    return [" ".join(chance.choices(words, k=8)) + ";\n" for _ in range(5000)]


def upstream(
    folder: Path, *, files: int, lines: int = 100, commits: int = 1, tags: int = 1, stem: str = ""
) -> Upstream:
    """A packed repository of headers. Each later commit rewrites a tenth of the lines of five of them."""
    folder.mkdir(parents=True)
    git(folder, "init", "-q", "--bare", "--template=", "--initial-branch=main")
    chance = random.Random(folder.name)

    pool, salt = _lines(), folder.name
    with subprocess.Popen(
        ["git", "fast-import", "--quiet"], cwd=folder, stdin=subprocess.PIPE, text=True
    ) as child:
        assert child.stdin
        for commit in range(commits):
            child.stdin.write(
                f"commit refs/heads/main\ncommitter b <b@example.invalid> {commit} +0000\ndata 0\n"
            )
            for number in chance.sample(range(files), 5) if commit else range(files):
                body = random.Random(f"{salt}{number}").choices(pool, k=lines)
                body[::10] = chance.choices(pool, k=len(body[::10]))
                text = f"// {salt} {number}\n{''.join(body)}"
                child.stdin.write(
                    f"M 644 inline include/part{number // 25}/{stem}{number}.h\ndata {len(text)}\n{text}"
                )
    head = git(folder, "rev-parse", "main")
    names = sorted(f"v1.{number}" for number in range(tags))
    (folder / "packed-refs").write_text("".join(f"{head} refs/tags/{name}\n" for name in names))
    git(folder, "repack", "-adfq")  # with deltas and a bitmap, as a server keeps it
    return Upstream(folder.as_uri(), "v1.0", head)


def release(pin: Upstream, header: str) -> None:
    """Have the pin's upstream release v1.1, with one header changed."""
    feed = (
        f"commit refs/tags/v1.1\ncommitter b <b@example.invalid> 9 +0000\ndata 0\nfrom {pin.commit}\n"
        f"M 644 inline include/part0/{header}\ndata 4\nnew\n"
    )
    git(Path(pin.url.removeprefix("file://")), "fast-import", "--quiet", feed=feed)


def project(folder: Path, pins: Mapping[str, Upstream], vendor: str = "submodule") -> Path:
    """A committed project whose dependencies are not checked out."""
    (folder / "manifests").mkdir(parents=True)
    git(folder, "init", "-q")
    (folder / "gpuvendor.yaml").write_text("format: 1\n")
    for name, pin in pins.items():
        (folder / f"manifests/{name}.yaml").write_text(
            f"format: 1\nsource:\n  git: {pin.url}\nvendor: {vendor}\npath: third_party/{name}\n"
            f"pin:\n  version: {pin.tag}\n  commit: {pin.commit}\n"
        )
    imports = "".join(f"  {name}: third_party/{name}\n" for name in pins)
    modules = "".join(
        f"git module {name}:\n  url: {pin.url}\n  rev: {pin.commit}\n" for name, pin in pins.items()
    )
    (folder / "peru.yaml").write_text(f"imports:\n{imports}{modules}")
    linked = {f"third_party/{name}": pin for name, pin in pins.items() if vendor == "submodule"}
    entries = (f'[submodule "{path}"]\n\tpath = {path}\n\turl = {pin.url}\n' for path, pin in linked.items())
    (folder / ".gitmodules").write_text("".join(entries))
    git(folder, "add", "-A")
    links = "".join(f"160000 {pin.commit}\t{path}\n" for path, pin in linked.items())
    git(folder, "update-index", "--index-info", feed=links)
    git(folder, "commit", "-qm", "Pin the dependencies")
    return folder


@contextmanager
def git_daemon(folder: Path) -> Iterator[str]:
    """The URL of git's own server for the repositories in a folder, on the loopback address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    program = Path(git(folder, "--exec-path"), "git-daemon")
    options = ("--export-all", f"--base-path={folder}", f"--listen={address[0]}", f"--port={address[1]}")
    with subprocess.Popen([program, "--log-destination=none", *options]) as daemon:
        try:
            while daemon.poll() is None and not _listens(address):
                time.sleep(0.02)
            yield f"git://{address[0]}:{address[1]}"
        finally:
            daemon.terminate()


def _listens(address: tuple[str, int]) -> bool:
    with socket.socket() as client:
        return client.connect_ex(address) == 0


class _Handler(http.server.SimpleHTTPRequestHandler):
    delay = 0.0

    def do_GET(self) -> None:
        time.sleep(self.delay if "/info/refs" in self.path else 0)
        super().do_GET()

    def log_message(self, format: str, *args: object) -> None:
        pass


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serving(folder: Path, delay: float = 0) -> Iterator[str]:
    """The URL of a loopback server, which lists a repository's tags only after the delay."""
    handler = functools.partial(type("Handler", (_Handler,), {"delay": delay}), directory=str(folder))
    with _Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
