"""Times a verdict on a uv.lock against the same installs and test runs by hand.

    python benchmarks/environments.py [--package numpy --old 2.2.5 --new 2.2.6 --tests 'COMMAND']

The project is made here: it locks the package and pytest, and by default runs two of NumPy's own test
modules. uv's cache is filled first, so that neither way downloads. It exits with 1 if the first verdict
takes more than 1.25 times as long as by hand, or if the second installs anything.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from uv import find_uv_bin

LIMIT = 1.25
# NumPy's tests keep files in the temporary folder, which the two sides must not share.
TESTS = (
    'TMPDIR=$(mktemp -d -p "$PWD") '
    "pytest -q --pyargs numpy.lib.tests.test_function_base numpy.lib.tests.test_histograms"
)


def run(command, cwd, **env):
    done = subprocess.run(command, shell=True, cwd=cwd, env=os.environ | env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"`{command}` failed:\n{done.stdout}{done.stderr}")
    return done


def make_project(root, options):
    (root / "manifests").mkdir(parents=True)
    needs = json.dumps([options.package, *options.requires])
    python = f"3.{sys.version_info.minor}"
    (root / "pyproject.toml").write_text(
        f'[project]\nname = "app"\nversion = "0"\nrequires-python = "=={python}.*"\ndependencies = {needs}\n'
    )
    manifest = {"format": 1, "source": {"pypi": options.package}, "vendor": "environment"}
    (root / "manifests/lib.yaml").write_text(json.dumps(manifest | {"pin": {"version": options.old}}))
    target = {"uses": ["lib"], "environment": "uv.lock", "smoke": {"run": options.tests}}
    # By default a passing command is repeated for up to a minute, in search of rare faults.
    settings = {"format": 1, "targets": {"tests": target}, "gate": {"repeat_budget": "0s"}}
    (root / "gpuvendor.yaml").write_text(json.dumps(settings))
    run(f"{find_uv_bin()} lock --upgrade-package {options.package}=={options.old}", root)
    run("git init -q && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm Lock", root)


def by_hand(root, folder, options, tests):
    """Install and test each side in a copy of its own, as CI would on two branches."""
    uv = find_uv_bin()
    for side in ("old", "new"):
        copy = shutil.copytree(root, folder / side)
        if side == "new":
            run(f"{uv} lock --upgrade-package {options.package}=={options.new}", copy)
        run(f"{uv} sync --locked && . .venv/bin/activate && {tests}", copy)


def timed(work):
    started = time.monotonic()
    result = work()
    return time.monotonic() - started, result


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--package", default="numpy")
    parser.add_argument("--old", default="2.2.5")
    parser.add_argument("--new", default="2.2.6")
    parser.add_argument("--requires", nargs="*", default=["pytest", "hypothesis"])
    parser.add_argument("--tests", default=TESTS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        root, cache = folder / "project", str(folder / "cache")
        make_project(root, options)
        by_hand(root, folder / "warming", options, "true")
        hand, _ = timed(lambda: by_hand(root, folder / "hand", options, options.tests))
        bump = f"{sys.executable} -m gpuvendor bump lib --to {options.new} --dry-run"
        first, _ = timed(lambda: run(bump, root, GPUVENDOR_CACHE_DIR=cache))
        second, again = timed(lambda: run(bump, root, GPUVENDOR_CACHE_DIR=cache))
    installs = again.stderr.count("Installing") + again.stderr.count("Locking")
    print(f"by hand         {hand:6.1f} s")
    print(f"first verdict   {first:6.1f} s   {first / hand:.2f} times that, of at most {LIMIT}")
    print(f"second verdict  {second:6.1f} s   {installs} environments installed or locked")
    sys.exit(first > LIMIT * hand or installs > 0)


if __name__ == "__main__":
    main()
