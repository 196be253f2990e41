"""`init`, then `bump NAME --require build`, on other projects: `adoption.py FOLDER [PROJECT...]`.

A source release has lost its submodules, so each vendored tree becomes a submodule again. Its upstream
has two commits: the tree of the older release, which is the pin, and that of the newer one.
FOLDER keeps the downloads. Run it with nvcc on PATH, and a `python` there with PyTorch 2.9 for CUDA.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import timing

LIMIT_SECONDS = 900
# The two releases, and the vendored trees. The first is the one that is bumped.
PROJECTS = {
    "lightgbm": (
        "4.5.0",
        "4.6.0",
        [f"external_libs/{name}" for name in ("fmt", "eigen", "fast_double_parser")],
    ),
    "xgboost": ("2.0.3", "3.0.5", ["cpp_src/dmlc-core"]),
    "flash-attn": ("2.7.4.post1", "2.8.3", ["csrc/cutlass", "csrc/composable_kernel"]),
    "natten": ("0.17.5", "0.20.1", ["third_party/cutlass"]),
    "llama-cpp-python": ("0.3.15", "0.3.16", ["vendor/llama.cpp"]),
}
_GIT = ("git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid")
_NO_GIT = shutil.ignore_patterns(".git", ".gitmodules", "*.egg-info", "__pycache__")


def git(folder: Path, *args: str | Path) -> None:
    subprocess.run(
        [*_GIT, "-c", "protocol.file.allow=always", *args], cwd=folder, check=True, capture_output=True
    )


def release(kept: Path, name: str, version: str) -> Path:
    """pip unpacks a source release and then asks it for metadata. That step may fail, and is not needed."""
    folder = kept / f"{name}=={version}"
    if not any(folder.glob("pip-download-*/*/PKG-INFO")):
        folder.mkdir(parents=True, exist_ok=True)
        options = ("--no-deps", "--no-binary=:all:", "--no-build-isolation", "--no-clean", f"--dest={folder}")
        argv = [sys.executable, "-m", "pip", "download", *options, folder.name]
        pip = subprocess.run(argv, env=os.environ | {"TMPDIR": str(folder)}, capture_output=True, text=True)
        if not any(folder.glob("pip-download-*/*/PKG-INFO")):
            sys.exit(pip.stderr)
    return next(folder.glob("pip-download-*/*/PKG-INFO")).parent


def repository(kept: Path, name: str, work: Path) -> Path:
    *versions, vendored = PROJECTS[name]
    releases = [release(kept, name, version) for version in versions]
    project = Path(shutil.copytree(releases[0], work / name, ignore=_NO_GIT))
    git(project, "init")
    for path in vendored:
        (upstream := work / Path(path).name).mkdir()
        git(upstream, "init")
        for number, source in enumerate(releases, 1):
            git(upstream, "rm", "-r", "--ignore-unmatch", ".")
            shutil.copytree(source / path, upstream, ignore=_NO_GIT, dirs_exist_ok=True)
            git(upstream, "add", "--force", ".")
            git(upstream, "commit", "--allow-empty", "-m", f"As in {name} {versions[number - 1]}")
            git(upstream, "tag", f"v{number}.0")
        shutil.rmtree(project / path)
        git(project, "submodule", "add", "--force", upstream, path)
        git(project / path, "checkout", "v1.0")
    git(project, "add", "--force", ".")
    git(project, "commit", "-m", f"{name} {versions[0]}")
    return project


def timed(project: Path, *args: str) -> tuple[str, str]:
    """The time that a command took, and the first line of its answer."""
    env = os.environ | {name: str(project.with_name(name)) for name in ("GPUVENDOR_CACHE_DIR", "CCACHE_DIR")}
    argv, started = (
        ["timeout", str(LIMIT_SECONDS), sys.executable, "-m", "gpuvendor", *args],
        time.monotonic(),
    )
    spent = sum(os.times()[2:4])
    done = subprocess.run(argv, cwd=project, env=env, stdout=subprocess.PIPE, text=True)
    print(done.stdout, file=sys.stderr)
    first = (
        "stopped" if done.returncode == 124 else done.stdout.partition("\n")[0] or f"exit {done.returncode}"
    )
    return f"{time.monotonic() - started:.0f} s ({sum(os.times()[2:4]) - spent:.0f} s of CPU)", first


def main(kept: Path, names: list[str]) -> None:
    rows = []
    for name in names:
        with tempfile.TemporaryDirectory() as work:
            project, bumped = repository(kept, name, Path(work)), Path(PROJECTS[name][2][0]).name
            adopting, _ = timed(project, "init")
            print((project / "gpuvendor.yaml").read_text(), file=sys.stderr)
            rows.append((name, adopting, bumped, *timed(project, "bump", bumped, "--require", "build")))
    timing.table("From init to a verdict", ("project", "init", "dependency", "bump", "answer"), rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:] or list(PROJECTS))
