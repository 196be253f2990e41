"""Records the installed gpuvendor, once, when it is released: `python -m tests.compatibility.record`.

It needs nvcc and ROCM_PATH. The folder that it writes is named after the version, and is never edited.
"""

import json
import os
import tempfile
from importlib import metadata
from pathlib import Path

from tests.compatibility import interface, scripts
from tests.support import Folder, isolating

HERE = Path(__file__).parent
REPOSITORY = HERE.parents[1]
# Two releases were numbered 0.1.0. The later one's folder has its commit in its name.
RELEASES = sorted(path.parent for path in HERE.glob("*/interface.json"))


def recorded(release, name):
    return json.loads((release / f"{name}.json").read_text())


def record(release, work):
    def save(name, document):
        release.write({f"{name}.json": json.dumps(document, indent=1) + "\n"})

    facts = {}
    for name, play in scripts.SCRIPTS.items():
        play(script := scripts.Script(work / name))
        facts[name] = script.facts
        release.write({f"reports/{step}.json": text for step, text in script.reports.items()})
        for project, files in script.projects.items():
            release.write({f"projects/{project}/{path}": data for path, data in files.items()})
    save("scripts", facts)
    save("merges", {merge: scripts.merged(merge, release.root / "reports") for merge in scripts.MERGES})
    own = (REPOSITORY / "gpuvendor.yaml", *REPOSITORY.glob("manifests/*.yaml"))
    release.write({f"projects/own/{path.relative_to(REPOSITORY)}": path.read_bytes() for path in own})
    save("interface", interface.commands() | interface.functions())


if __name__ == "__main__":
    folder = HERE / metadata.version("gpuvendor")
    if folder in RELEASES:
        raise SystemExit(f"{folder} is recorded already.")
    with tempfile.TemporaryDirectory(prefix="gpuvendor-release-") as work:
        os.environ.update(isolating(Path(work)))
        record(Folder(folder), Path(work))
