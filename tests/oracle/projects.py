"""Small projects drawn from a seed, each with an upstream, a release of it, and a way to try both by hand.

A project has three tests, `add`, `scale` and `fast`, each a program of its own. The last is built only if
upstream has a feature. Each finds the truth itself, so the by-hand run needs nothing of gpuvendor.
"""

import random
import sys
from dataclasses import dataclass

TESTS = ("add", "scale", "fast")
PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider"

SYSTEMS = ("script", "script", "make", "make", "make | tee", "cmake", "python", "python")
INCLUSIONS = ("search path", "relative path", "installed copy", "generated header", "static", "shared")
RUNNERS = ("chain", "lines", "script", "pipe", "junit", "pytest", "pytest with results")
HARMLESS = (
    "comment",
    "refactor",
    "readme",
    "new header",
    "version",
    "own example",
    "own probe",
    "new function",
)
BREAKING = (
    "wrong value",
    "one wrong value",
    "syntax error",
    "renamed",
    "moved header",
    "crash",
    "feature off",
)
EXTRAS = ("", "", "banner", "known failure", "copied helper", "namesake")


@dataclass(frozen=True)
class Draw:
    system: str
    inclusion: str
    runner: str
    change: str
    extra: str
    vendor: str

    @property
    def is_python(self):
        return self.system == "python"

    @property
    def is_library(self):
        return self.inclusion in ("static", "shared")

    @property
    def tests(self):
        return (*TESTS, "broken") if self.extra == "known failure" else TESTS


def draw(seed):
    chance = random.Random(seed)
    system, runner, extra = chance.choice(SYSTEMS), chance.choice(RUNNERS), chance.choice(EXTRAS)
    inclusion = "import" if system == "python" else chance.choice(INCLUSIONS)
    if system == "cmake":
        runner = chance.choice((runner, "ctest", "ctest"))
    if extra == "known failure" and runner not in ("junit", "ctest", "pytest with results"):
        extra = ""  # without cases, one failure is the failure of all
    change = chance.choice(chance.choice((HARMLESS, BREAKING)))
    return Draw(system, inclusion, runner, change, extra, chance.choice(("submodule", "copy")))


def _bodies(change):
    add = {"wrong value": "a - b", "refactor": "b + a", "syntax error": "a + + )"}.get(change, "a + b")
    scale = "3 * a" if change in ("wrong value", "one wrong value") else "2 * a"
    return add, scale, "dep_times" if change == "renamed" else "dep_scale"


def _python_upstream(change, version):
    add, scale, name = _bodies(change)
    code = f"VERSION = {version!r}\nFAST = {change != 'feature off'}\n"
    code += f"def dep_add(a, b):\n    return {add}\ndef {name}(a):\n    return {scale}\n"
    if change == "crash":
        code += "def dep_add(a, b):\n    import os\n    os.abort()\n"
    if change == "own probe":
        code += "import subprocess, sys\n"
        code += "subprocess.run([sys.executable, '-Sc', 'import jit'], capture_output=True)\n"
    code += {"comment": "# faster\n", "new function": "def dep_more():\n    pass\n"}.get(change, "")
    return {"depot/__init__.py" if change == "moved header" else "dep/__init__.py": code}


def _c_upstream(drawn, change, version):
    add, scale, name = _bodies(change)
    add = "*(volatile int*)0" if change == "crash" else add
    functions = {"int dep_add(int a, int b)": add, f"int {name}(int a)": scale}
    if change == "new function":
        functions["int dep_more(void)"] = "0"
    header = f'#define DEP_VERSION "{version}"\n#define DEP_FAST {int(change != "feature off")}\n'
    header += "// faster\n" if change == "comment" else ""
    source = ""
    for signature, body in functions.items():
        definition = f"{signature} {{ return {body}; }}\n"
        header += f"{signature};\n" if drawn.is_library else f"static inline {definition}"
        source += definition
    files = {"include/dep/core.h" if change == "moved header" else "include/dep/dep.h": header}
    if drawn.is_library:
        files["src/dep.c"] = source
    probe = "cc -c $(dirname $0)/probe.c -o /dev/null 2> /dev/null || true\n" if change == "own probe" else ""
    return files | {"configure": f"{probe}true\n", "probe.c": "#include <no_such_library.h>\n"}


def upstream(drawn, is_new):
    """The files of one release. A file that the new one drops is None."""
    change, version = (drawn.change, "1.1.0") if is_new else ("", "1.0.0")
    version = version if change == "version" or drawn.extra == "banner" else "1.0.0"
    files = _python_upstream(change, version) if drawn.is_python else _c_upstream(drawn, change, version)
    files["README"] = "Now faster.\n" if change == "readme" else "A library.\n"
    files["examples/helper.h"] = f"// {change == 'own example'}\n#define CHECK(x) return !(x)\n"
    files["contrib/include/stdio.h"] = "#error only for another platform\n"
    if change == "new header":
        files["include/dep/more.h"] = "\n"
    return dict.fromkeys(upstream(drawn, False)) | files if is_new else files


_CHECKS = {
    "add": "dep_add(2, 3) == 5",
    "scale": "dep_scale(4) == 8",
    "fast": "dep_add(1, 1) == 2",
    "broken": "dep_add(0, 0) == 1",
}


def _python_sources(drawn):
    banner = "print('dep', VERSION)\n" if drawn.extra == "banner" else ""
    start = f"import sys\nsys.path.insert(0, 'third_party/dep')\nfrom dep import *\n{banner}"
    files = {f"{name}.py": f"{start}sys.exit(not {_CHECKS[name]})\n" for name in drawn.tests}
    files["fast.py"] = files["fast.py"].replace("sys.exit", "if not FAST:\n    sys.exit(77)\nsys.exit")
    return files


def _c_sources(drawn):
    header = {"relative path": '"third_party/dep/include/dep/dep.h"', "generated header": '"made/all.h"'}
    start = f"#include <stdio.h>\n#include {header.get(drawn.inclusion, '<dep/dep.h>')}\n"
    files = {}
    if drawn.extra == "copied helper":
        files["helper.h"] = upstream(drawn, False)["examples/helper.h"]
        start += '#include "helper.h"\n'
    if drawn.extra == "namesake":
        files["dep.h"] = "int the_projects_own(void);\n"
        start += '#include "dep.h"\n'
    banner = 'printf("dep %s\\n", DEP_VERSION); ' if drawn.extra == "banner" else ""
    for name in drawn.tests:
        files[f"{name}.c"] = f"{start}int main(void) {{ {banner}return !({_CHECKS[name]}); }}\n"
    return files


def _preparation(drawn):
    """The commands that make upstream ready for use, and the options with which it is then used."""
    include = "-Ithird_party/dep/include"
    compiling = "cc -fPIC -c third_party/dep/src/dep.c -o dep.o"
    commands, options = {
        "search path": ("true", include),
        "relative path": ("true", "-I."),
        "installed copy": ("mkdir -p prefix && cp -r third_party/dep/include prefix", "-Iprefix/include"),
        "generated header": (
            "mkdir -p made && cat third_party/dep/include/dep/dep.h | tr -d @ > made/all.h",
            "-I.",
        ),
        "static": (f"{compiling} && ar rcs libdep.a dep.o", f"{include} libdep.a"),
        "shared": (f"{compiling} && cc -shared dep.o -o libdep.so", f"{include} -L. -ldep -Wl,-rpath,."),
    }[drawn.inclusion]
    return f"sh third_party/dep/configure && {commands}", options


def _build(drawn):
    """The build's own files, and its command."""
    prepare, options = _preparation(drawn)
    has_fast = "grep -rqs 'DEP_FAST 1' third_party/dep/include"
    always = [name for name in drawn.tests if name != "fast"]
    if drawn.system == "script":
        lines = [prepare, *(f"cc {name}.c {options} -o {name}" for name in always)]
        return {
            "build.sh": "\n".join([*lines, f"if {has_fast}; then cc fast.c {options} -o fast; fi\n"])
        }, "sh -e build.sh"
    if drawn.system != "cmake":
        rules = (
            f"all: {' '.join(always)} $(shell {has_fast} && echo fast)\nready:\n\t{prepare} && touch ready\n"
        )
        rules += f"%: %.c ready\n\tcc $< {options} -o $@\n.SUFFIXES:\n"
        return {"Makefile": rules}, drawn.system.replace("| tee", "2>&1 | tee build.log")
    folder, _, library = options.partition(" ")
    linked = (
        "${CMAKE_SOURCE_DIR}/" + ("libdep.a" if drawn.inclusion == "static" else "libdep.so")
        if library
        else ""
    )
    lists = f"""cmake_minimum_required(VERSION 3.20)
        project(app C)
        enable_testing()
        set(here WORKING_DIRECTORY ${{CMAKE_SOURCE_DIR}})
        execute_process(COMMAND sh prepare.sh ${{here}} COMMAND_ERROR_IS_FATAL ANY)
        execute_process(COMMAND sh -c "{has_fast}" ${{here}} RESULT_VARIABLE SLOW)
        set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${{CMAKE_SOURCE_DIR}})
        include_directories({folder.removeprefix("-I")})
        set(names {" ".join(always)})
        if(NOT SLOW)
          list(APPEND names fast)
        endif()
        foreach(name ${{names}})
          add_executable(${{name}} ${{name}}.c)
          target_link_libraries(${{name}} {linked})
          add_test(NAME ${{name}} COMMAND ${{name}})
        endforeach()
    """
    return {"CMakeLists.txt": lists, "prepare.sh": prepare}, "cmake -S . -B build && cmake --build build"


def invocation(drawn, name):
    """The command of one test. It ends with 77 where the test is not there to run."""
    return f"{sys.executable} -S {name}.py" if drawn.is_python else f"sh try.sh {name}"


def _smoke(drawn):
    """The runner's own files, and the target's `smoke`."""
    commands = {name: invocation(drawn, name) for name in drawn.tests}
    optional = f"{{ {commands['fast']} || test $? = 77; }}"
    in_turn = [commands["add"], commands["scale"], optional]
    if drawn.runner == "ctest":
        return {}, {"ctest": True}
    if drawn.runner in ("chain", "lines"):
        return {}, {"run": (" && " if drawn.runner == "chain" else "\n").join(in_turn)}
    if drawn.runner in ("script", "pipe"):
        command = "sh -e run.sh" if drawn.runner == "script" else "sh run.sh | tee test.log"
        return {"run.sh": "\n".join(in_turn) + "\n"}, {"run": command}
    if drawn.runner == "junit":
        script = 'status=0\nrow() {\n  name=$1; shift; "$@" >&2\n  case $? in\n    0) body= ;;\n'
        script += "    77) body='<skipped/>' ;;\n    *) body='<failure/>'; status=1 ;;\n  esac\n"
        script += "  echo \"<testcase name='$name'>$body</testcase>\"\n}\n{ echo '<testsuite>'\n"
        script += "".join(f"row {name} {command}\n" for name, command in commands.items())
        script += "echo '</testsuite>'; } > \"$GPUVENDOR_RESULT\"\nexit $status\n"
        return {"run.sh": script}, {"run": "sh run.sh"}
    module = "import subprocess, pytest\n"
    for name, command in commands.items():
        module += f"def test_{name}():\n    code = subprocess.call({command!r}.split())\n"
        module += "    if code == 77:\n        pytest.skip()\n    assert code == 0\n"
    results = ' --junitxml="$GPUVENDOR_RESULT"' if drawn.runner == "pytest with results" else ""
    return {"test_all.py": module}, {"run": PYTEST + results}


def project(drawn):
    """The project's files, its target, and the command that builds it by hand."""
    runner_files, smoke = _smoke(drawn)
    target = {"uses": ["dep"], "smoke": smoke}
    if drawn.is_python:
        return _python_sources(drawn) | runner_files, target, "true"
    build_files, command = _build(drawn)
    target["build"] = {"cmake": "."} if drawn.system == "cmake" else {"run": command}
    files = {"try.sh": 'test -e "$1" || exit 77\nexec ./"$1"\n'}
    return _c_sources(drawn) | build_files | runner_files | files, target, command
