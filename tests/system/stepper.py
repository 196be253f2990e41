"""The tool, run so that it signals itself just before one of its steps.

    python stepper.py list FILE ARGUMENT...      # writes the steps of a whole run to FILE
    python stepper.py SIGNAL STEP ARGUMENT...

A step is a change to the disk that another run could see, or the start of a process that may make one.
It is named by its call stack, so that the order of threads does not matter. A loop gives two steps.
"""

import os
import signal
import sys
import tempfile
import threading
import time
import zlib
from collections import Counter
from pathlib import Path

import gpuvendor.cli
from gpuvendor.system import trees

PACKAGE = str(Path(gpuvendor.__file__).parent)
QUESTIONS = {"rev-parse", "status", "ls-files", "ls-tree", "ls-remote", "cat-file", "--list", "--version"}
QUESTIONS |= {"for-each-ref", "rev-list", "log", "diff", "var", "check-ignore", "version"}


def changes_something(event, args):
    if event == "subprocess.Popen":
        return not QUESTIONS & set(map(str, args[1]))
    if event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR) and not isinstance(args[0], int):
        path = args[0]
    elif event in ("os.rename", "os.symlink"):
        path = args[1]
    elif event in ("os.remove", "os.rmdir", "os.mkdir") and os.path.lexists(args[0]) != (event == "os.mkdir"):
        path = args[0]
    else:
        return False
    path = Path(os.fsdecode(path))  # a relative one is of a folder that is being removed
    return path.is_absolute() and not {"runs", "guard", "locks", "null", "__pycache__"} & set(path.parts)


def stack():
    """Nothing within a scan, which saves its hashes or not by the age of the files."""
    frame, places = sys._getframe(), []
    while frame := frame.f_back:
        if frame.f_code is trees.scan.__code__:
            return []
        if frame.f_code.co_filename.startswith(PACKAGE):
            places.append(f"{Path(frame.f_code.co_filename).stem}:{frame.f_lineno}")
    return places


def main():
    action, which = sys.argv[1:3]
    del sys.argv[1:3]
    listing = os.open(which, os.O_WRONLY | os.O_CREAT | os.O_APPEND) if action == "list" else None
    seen = Counter()

    def watch(event, args):
        if not changes_something(event, args) or not (places := stack()):
            return
        place = f"{event}@{places[0]}/{zlib.crc32(' '.join(places).encode()):x}"
        seen[place] += 1
        step = f"{place}#{seen[place]}"
        if listing and seen[place] <= 2:
            os.write(listing, f"{step} {' '.join(places)}\n".encode())
        elif step == which:
            os.kill(os.getpid(), signal.Signals[action])
            if threading.current_thread() is not threading.main_thread():
                time.sleep(0.05)  # the main thread takes the signal

    tempfile.gettempdir()  # which tries a file out, in whichever thread is the first to ask
    sys.addaudithook(watch)
    gpuvendor.cli.main()


if __name__ == "__main__":
    main()
