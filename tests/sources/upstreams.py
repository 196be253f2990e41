"""Histories, archives and servers that are written for these tests."""

import base64
import io
import subprocess
import tarfile
import time
from urllib.parse import urlsplit

from tests.support import Files, Upstream

DAY = 86400


class History(Upstream):
    """Many dated commits and tags, written by one `git fast-import`."""

    def grow(self, *lines):
        """Each line is a branch, what it starts from, its first commit's age in days, and a tag a commit.

        A `.` is a commit with no tag, and a leading `@` makes an annotated tag.
        """
        script = []
        for branch, start, age, tags in lines:
            for number, tag in enumerate(tags.split()):
                who = f"tests <tests@example.invalid> {int(time.time() - age * DAY) + 60 * number} +0000"
                parent = [f"from {self.git('rev-parse', start + '^0')}"] if start and not number else []
                script += [f"commit refs/heads/{branch}", f"committer {who}", "data 0", *parent]
                script += ["M 644 inline lib.h", "data <<.", f"{branch} {number} {tag}", "."]
                if tag.startswith("@"):
                    script += [f"tag {tag[1:]}", f"from refs/heads/{branch}", f"tagger {who}", "data 0"]
                elif tag != ".":
                    script += [f"reset refs/tags/{tag}", f"from refs/heads/{branch}"]
            feed, script = "\n".join(script).encode() + b"\n", []
            subprocess.run(
                ["git", "fast-import", "--quiet", "--force"], cwd=self.root, input=feed, check=True
            )
        return self

    def at(self, ref):
        return {"commit": self.git("rev-parse", f"{ref}^0")}


def member(name, **fields):
    made = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(made, field, value)
    return made


def tarball(path, files, *more, made_at=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:" + path.suffix[1:].removeprefix("tar")) as tar:
        for entry in more:
            tar.addfile(entry, io.BytesIO(bytes(entry.size)))
        for name, text in files.items():
            tar.addfile(member(name, size=len(text), mtime=made_at), io.BytesIO(text.encode()))
    return path


class Forge(Files):
    """Files, and git repositories by git's first protocol, which sends only the tips of refs.

    It also answers as a proxy would, from its own folder.
    """

    login = None

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def admitted(self):
        self.path = urlsplit(self.path).path
        wanted = self.login and "Basic " + base64.b64encode(self.login.encode()).decode()
        if wanted and self.headers["Authorization"] != wanted:
            self.answer(401, WWW_Authenticate='Basic realm="tests"')
            return False
        return True

    def upload(self, suffix, *options, feed=b""):
        folder = self.translate_path(self.path.removesuffix(suffix))
        argv = ["git", "upload-pack", "--stateless-rpc", *options, folder]
        return subprocess.run(argv, input=feed, capture_output=True).stdout

    def do_GET(self):
        if not self.admitted():
            return
        if self.path.endswith("/info/refs"):
            refs = b"001e# service=git-upload-pack\n0000" + self.upload("/info/refs", "--advertise-refs")
            self.answer(200, refs, Content_Type="application/x-git-upload-pack-advertisement")
        else:
            super().do_GET()

    def do_POST(self):
        feed = self.rfile.read(int(self.headers["Content-Length"]))
        if self.admitted():
            pack = self.upload("/git-upload-pack", feed=feed)
            self.answer(200, pack, Content_Type="application/x-git-upload-pack-result")
