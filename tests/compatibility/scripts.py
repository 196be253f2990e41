"""Scripts that a user could have written against a release, and the facts that they could rely on.

A recorded release holds each script's facts by the name of the step. So add steps, and never change one.
"""

import json
import os
import re
import shutil
import zipfile
from unittest import mock

from tests import launch
from tests.support import APP, BENCH, MAIN, Folder, Project, Upstream, wheel

# Keys whose values a program would branch on. Of the others, only the type is promised.
_MEANINGFUL = re.compile(
    r".*\.(format|verdict|status|state|gate|case|cell|target|metric|backend|vendor|applied|partial|ok"
    r"|identical|bomFormat|specVersion)|\.(changes\[\]\.(old|new)|first_bad)\.\w+"
)
_SETTINGS = ("GPUVENDOR_CELL", "GPUVENDOR_BACKEND", "GPUVENDOR_ARCH", "GPUVENDOR_CASES", "CUDAARCHS")
_DOCUMENTED = re.compile(
    r"GPUVENDOR_(DEP_\w+|CELL|BACKEND|ARCH|JOBS|BUILD_DIR|RESULT|CASES)|CMAKE_BUILD_PARALLEL_LEVEL|MAX_JOBS"
    r"|CXX|CXXFLAGS|CUDACXX|CUDA_HOME|CUDAARCHS|CUDAFLAGS|HIPCXX|HIPFLAGS|ROCM_PATH"
    r"|TRITON_CACHE_DIR|TORCH_EXTENSIONS_DIR"
)
_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}
_ONE_DATE = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2025-01-01T00:00:00Z")


def _facts(value, path=""):
    yield f"{path or '.'} is {_TYPES.get(type(value), 'null')}"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _facts(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _facts(item, f"{path}[]")
    elif _MEANINGFUL.fullmatch(path):
        yield f"{path} = {json.dumps(value)}"


def publish(folder):
    """A git repository, an archive and a wheel, whose commits and digests are the same in every run."""
    with mock.patch.dict(os.environ, _ONE_DATE):
        lib = Upstream(folder / "lib")
        lib.release("v1.0", {"LICENSE": "MIT\n", "lib.h": "#define ANSWER 42\n", "cost": "1.0\n"})
        lib.release("v1.1", {"LICENSE": "MIT, 2025\n", "lib.h": "#define ANSWER (6 * 7)\n"})
        lib.release("v1.2", {"lib.h": "#define ANSWER 41\n"})
        lib.release("v1.3", {"lib.h": "#define ANSWER 42\n", "cost": "2.0\n"})
    with zipfile.ZipFile(folder / "headers-2.0.zip", "w") as archive:
        archive.writestr("headers-2.0/headers.h", "#pragma once\n")
    wheel(folder / "wheels", "gpu-parts", "1.10", {"parts/parts.h": "#pragma once\n"})
    return lib


class Script:
    def __init__(self, folder):
        self.folder, self.lib, self.project = folder, publish(folder), Project(folder / "project")
        self.env = {name: value for name, value in os.environ.items() if not _DOCUMENTED.fullmatch(name)}
        self.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder / "wheels")}
        self.facts, self.reports, self.projects = {}, {}, {}

    def step(self, name, command, **env):
        done = launch.run(command.split(), self.project.root, self.env | env, 600)
        document = json.loads(done.stdout) if done.stdout.startswith("{") else None
        self.facts[name] = sorted({f"exits with {done.returncode}", *(_facts(document) if document else ())})
        if document and "verdict" in document:
            self.reports[name] = done.stdout
            (self.folder / f"{name}.json").write_text(done.stdout)

    def keep_project(self, name):
        patterns = ("gpuvendor.yaml", "manifests/*", "patches/*/*", "CMakeLists.txt")
        paths = (path for pattern in patterns for path in self.project.root.glob(pattern))
        self.projects[name] = {path.relative_to(self.project.root): path.read_bytes() for path in paths}

    def dump(self, gate):
        return f"env -0 > '{self.folder}/{gate}.env'\n"

    def note_variables(self, gate):
        entries = (self.folder / f"{gate}.env").read_text().split("\0")[:-1]
        self.facts[f"variables of {gate}"] = sorted(
            f"{name}={value}" if name in _SETTINGS else name
            for name, _, value in (entry.partition("=") for entry in entries)
            if _DOCUMENTED.fullmatch(name)
        )


def adopting(script):
    declared = f"FetchContent_Declare(lib GIT_REPOSITORY {script.lib.url} GIT_TAG v1.0)"
    moving = f"FetchContent_Declare(tip GIT_REPOSITORY {script.lib.url} GIT_TAG main)"
    script.project.commit({"CMakeLists.txt": f"project(app NONE)\nenable_testing()\n{declared}\n{moving}\n"})
    script.step("init", "init --json")
    script.step("add-submodule", f"add {script.lib.url} --name linked --to v1.1 --json")
    script.step("add-copy", f"add {script.lib.url} --name copied --to v1.0 --include *.h --json")
    script.step("add-archive", f"add {script.folder.as_uri()}/headers-2.0.zip --json")
    script.step("add-wheel", "add gpu-parts==1.10 --no-path --json")
    script.project.write({"third_party/copied/lib.h": "#define ANSWER 42 /* edited */\n"})
    script.step("status-edited", "status --json")
    script.step("patch", "patch copied -m comment")
    script.step("sync", "sync --json")
    script.step("status", "status --json")
    script.step("outdated", "outdated lib headers --json")
    script.step("sbom", "sbom")
    script.step("cache", "cache prune --json")
    script.step("doctor", "doctor --json")
    script.keep_project("adopted")


def _app(script, target, **settings):
    script.project.write({"main.c": MAIN})
    script.project.settings({"app": APP | target}, **settings)
    script.project.manifest("lib", {"git": script.lib.url}, script.lib.pin("v1.0"))
    script.project.run("sync")
    script.project.commit()


def judging(script):
    cells = {"one": {"backend": "host"}, "two": {"backend": "host", "optional": True}}
    _app(script, {"perf": {"run": BENCH}}, matrix=cells)
    script.step("build", "build --json")
    script.step("test", "test --json")
    script.step("bench", "bench --json")
    script.step("bump-slower", "bump lib --json")
    script.step("compare", "compare lib v1.0 v1.2 --require smoke --json")
    script.step("bisect", "bisect lib --good v1.0 --bad v1.2 --require smoke --json")
    script.step("bump-safe", "bump lib --to v1.1 --commit --json")
    script.step("matrix", "matrix --base HEAD^")
    script.step("verify-one", "verify --base HEAD^ --cell one --json")
    script.step("verify-two", "verify --base HEAD^ --cell two --require smoke --json")
    script.step("verify-unmoved", "verify --base HEAD --json")
    script.step("report-partial", "report ../verify-one.json --json")
    script.step("bundle-pack", "bundle pack lib v1.1 v1.2 --require smoke -o ../bundle")
    script.step("bundle-run", "bundle run ../bundle --json")
    script.step("bump-accepted", "bump lib --to v1.2 --require smoke --accept known --json")
    script.step("test-failed", "test --json")
    script.keep_project("bumped")


def failing(script):
    _app(script, {"build": {"run": "kill -INT $PPID; sleep 60"}})
    script.step("bad call", "bump --no-such-option")
    script.step("unknown name", "status nothing")
    script.step("interrupted", "build")
    script.step("offline", "outdated --offline --json")
    Folder(script.folder).write({"broken/yaml.py": "raise RuntimeError"})
    script.step("bug", "status", PYTHONPATH=str(script.folder / "broken"), TMPDIR=str(script.folder))


def variables(script):
    targets = {
        "app": {
            "uses": ["lib"],
            "build": {"run": script.dump("build") + APP["build"]["run"]},
            "smoke": {"run": script.dump("smoke")},
            "perf": {"run": script.dump("perf") + BENCH},
        },
        "cmake": {"build": {"cmake": "."}, "smoke": {"run": script.dump("cmake-smoke")}},
    }
    _app(script, {})
    script.project.write({"CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(app NONE)\n"})
    script.project.settings(targets, matrix={"one": {"backend": "host", "cxx": "g++", "flags": ["-O1"]}})
    script.step("test", "test")
    script.step("bench", "bench --target app --case lib")
    for gate in ("build", "smoke", "perf", "cmake-smoke"):
        script.note_variables(gate)


def _kernel(script, cell, command):
    _app(script, {"build": {"run": script.dump("build") + command}}, matrix={"gpu": cell})
    script.project.commit({"kernel.cu": '#include "lib.h"\n__global__ void set(int* x) { *x = ANSWER; }\n'})
    script.step(f"compare-{cell['backend']}", "compare lib v1.0 v1.2 --require build --json")
    script.note_variables("build")


def cuda(script):
    cell = {"backend": "cuda", "arch": ["sm_90"], "flags": ["-O1"]}
    _kernel(script, cell, '"$CUDACXX" -arch=sm_90 -Ithird_party/lib -c kernel.cu')


def rocm(script):
    script.env["ROCM_PATH"] = os.environ["ROCM_PATH"]
    cell = {"backend": "rocm", "arch": ["gfx942"], "flags": ["-O1"]}
    options = '--rocm-path="$ROCM_PATH" -x hip --offload-arch=gfx942 -include hip/hip_runtime.h'
    _kernel(script, cell, f'"$HIPCXX" {options} -Ithird_party/lib -c kernel.cu')


def installing(script):
    """Pins that are installed, a group of them, and a target's `env` and `requires`."""
    project, wheels = script.project, script.folder / "wheels"
    wheel(wheels, "checker", "1.0", {"checker.py": "EXPECTED = 42\n"})
    for name, answers in (("left", (40, 40, 39)), ("right", (2, 2))):
        for minor, answer in enumerate(answers):
            wheel(wheels, name, f"1.{minor}", {f"{name}.py": f"VALUE = {answer}  # 1.{minor}\n"})
        policy = {"group": "pair"}
        project.manifest(name, {"pypi": name}, {"version": "1.0"}, "environment", path=None, policy=policy)
    check = 'python -c "import checker, left, right; assert left.VALUE + right.VALUE == checker.$NAME"'
    target = {"uses": ["left", "right"], "requires": ["checker"], "env": {"NAME": "EXPECTED"}}
    project.settings({"app": target | {"smoke": {"run": check}}})
    project.commit()
    script.step("group-unsafe", "bump --group pair --json")
    script.step("group-newest-safe", "bump --group pair --newest-safe --commit --json")
    script.keep_project("installed")


def compiling(script):
    _app(script, {})
    script.project.settings({"app": {"uses": ["lib"], "build": {"compile": ["*.c"], "flags": ["-Wall"]}}})
    script.project.commit()
    script.step("bump-compiled", "bump lib --to v1.1 --require build --json")
    script.keep_project("compiled")


SCRIPTS = {
    script.__name__: script
    for script in (adopting, judging, failing, variables, cuda, rocm, installing, compiling)
}
SLOW = ("cuda", "rocm", "installing")
LACKS_TOOLCHAIN = {"cuda": not shutil.which("nvcc"), "rocm": "ROCM_PATH" not in os.environ}
# Arguments of `gpuvendor report`, in the folder of a release's reports.
MERGES = (
    "verify-one.json",
    "verify-one.json verify-two.json",
    "verify-one.json verify-two.json --require smoke",
    "report-partial.json verify-two.json --require smoke",
    "verify-unmoved.json",
    "bump-slower.json",
    "bump-accepted.json --require smoke",
    "compare-cuda.json --require build",
    "test-failed.json",
    "bench.json",
    "verify-one.json compare.json",
)


def merged(arguments, reports):
    done = launch.run(["report", "--json", *arguments.split()], reports, dict(os.environ), 60)
    report = json.loads(done.stdout or "{}")
    keys = ("cell", "target", "gate", "case", "status")
    findings = sorted(" ".join(finding[key] for key in keys) for finding in report.get("findings", ()))
    return {"exit": done.returncode, "verdict": report.get("verdict"), "findings": findings}
