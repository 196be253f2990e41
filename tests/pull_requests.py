"""A project whose last commit plays the pull request, and the edits that bots and people make in one."""

import yaml

from tests.support import Project

TAG = {"file": "deps.cmake", "match": r"GIT_TAG (?P<version>[^\s)]+)"}


def cmake(tag):
    return {"deps.cmake": f"FetchContent_Declare(lib GIT_TAG {tag})\n"}


class PullRequest(Project):
    def __init__(self, root, upstream):
        super().__init__(root, init=False)
        self.upstream = upstream

    def base(self, vendor="submodule", **more):
        if "also_pinned_in" in more and not (self.root / "deps.cmake").exists():
            self.write(cmake("v1.0"))
        return self.with_library(self.upstream, vendor, **more)

    def edit(self, file="manifests/lib.yaml", **fields):
        """None removes a key."""
        kept = yaml.safe_load(self.read(file)) | fields
        self.write({file: yaml.safe_dump({key: value for key, value in kept.items() if value is not None})})

    def link(self, tag, path="third_party/lib"):
        """As Dependabot does it: the gitlink, and no file."""
        self.git("update-index", "--add", "--cacheinfo", f"160000,{self.upstream.pin(tag)['commit']},{path}")

    def propose(self, files=None):
        """Commit, and leave the gitlinks as they are staged."""
        links = [line for line in self.git("ls-files", "--stage").splitlines() if line.startswith("160000")]
        self.write(files or {})
        self.git("add", "-A", "--", ".", *(f":!{line.split(chr(9))[1]}" for line in links))
        self.git("commit", "-q", "--allow-empty", "-m", "Propose")

    def verify(self, code, *args, base="HEAD^"):
        run = self.run("verify", "--base", base, "--json", *args, code=code)
        run.verdict, run.reason, run.notes = (
            run.json["verdict"],
            run.json["reason"],
            " ".join(run.json["notes"]),
        )
        run.moves = [
            (each["name"], each["old"]["version"], each["new"]["version"]) for each in run.json["changes"]
        ]
        return run
