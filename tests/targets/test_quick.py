"""`--require compile`, and the search for a break that every comparison starts with."""

import json
import shutil

import pytest

from tests.support import Upstream

pytestmark = pytest.mark.slow

HEADER = """\
static inline int twice(int x) { return 2 * x; }
static inline int half(int x) { return x / 2; }
"""
FASTER = HEADER.replace("2 * x", "x + x")
USER = '#include "lib.h"\nint {0}(void) {{ return {1}(2); }}\n'.format
MAIN = "int main(void) { return 0; }\n"
MAKEFILE = """\
CFLAGS = -Werror=implicit-function-declaration -Ithird_party/lib
app: $(patsubst %.c,%.o,$(wildcard *.c))
\t$(CC) $^ -o $@
"""


@pytest.fixture
def lib(tmp_path):
    made = Upstream(tmp_path / "lib")
    made.release("v1.0", {"lib.h": HEADER, "jit.h": "int jit(void);\n"})
    made.release("v1.1", {"lib.h": FASTER})
    made.release("v1.2", {"lib.h": HEADER.replace("half", "halve")})
    made.release("v1.3", {"lib.h": "int twice(int);\nint half(int);\n"})
    made.release("v1.4", {"lib.h": FASTER, "jit.h": "int jit(int);\n"})
    return made


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Gives the sources that were really compiled since it was last called, in order."""
    log, spy = tmp_path / "compiled", tmp_path / "spy"
    spy.write_text(
        f'#!/bin/sh\ncase " $* " in *"/cc1 -E "*) ;; */cc1\\ *) echo "$*" >> {log};; esac\nexec "$@"\n'
    )
    spy.chmod(0o755)
    log.touch()
    monkeypatch.setenv("CPPFLAGS", f"-wrapper {spy}")

    def since():
        lines = log.read_text().splitlines()
        log.write_text("")
        return [next(word for word in line.split() if word.endswith(".c")) for line in lines]

    return since


@pytest.fixture
def made(project, lib):
    project.with_library(lib, target={"build": {"run": "make"}})
    sources = {"a.c": USER("a", "twice"), "y.c": USER("y", "half"), "z.c": USER("z", "half")}
    project.commit(sources | {"Makefile": MAKEFILE, "main.c": MAIN})
    return project


def bump(project, to, *options, code=0):
    return project.run("bump", "lib", "--to", to, "--dry-run", "-j1", *options, code=code)


def test_only_affected_sources_are_compiled_once_and_nothing_is_linked(made, compiles):
    run = bump(made, "v1.3", "--require", "compile")
    assert run.out.startswith("safe (compile only)")
    assert "To build it in full and run the smoke tests too" in run.out
    assert "of 4 sources, 3 compiled, 1 proved unaffected" in run.out
    assert sorted(compiles()) == ["a.c", "y.c", "z.c"]
    made.write({"a.c": USER("edited", "twice")})
    bump(made, "v1.3", "--require", "compile")
    assert compiles() == ["a.c"], "a later run goes on from what an earlier one compiled"
    assert "undefined reference" in bump(made, "v1.3", "--require", "build", code=1).out


@pytest.mark.parametrize("options", [("--require", "compile"), ()])
def test_a_break_is_found_first_and_every_file_to_fix_is_named(made, compiles, options):
    run = bump(made, "v1.2", "--json", *options, code=1)
    assert "y.c does not compile at the new pin" in run.err
    [cause] = run.findings("regressed", "build")[0]["facts"]["causes"]
    assert cause["own"] == [{"file": "y.c", "line": 2}, {"file": "z.c", "line": 2}]
    # y.c at the new pin, at the old, and by make itself, which shows that the build does stop there.
    assert compiles() == ["y.c", "y.c", "z.c", "a.c", "y.c"]


def test_a_source_that_fails_at_both_pins_is_no_break(made):
    made.commit({"a.c": USER("a", "never_there")})
    assert "never_there" in bump(made, "v1.1", "--require", "compile", code=3).out


def test_a_failure_that_the_build_puts_up_with_is_left_to_the_full_build(made):
    made.commit({"y.c": None, "z.c": None, "try/z.c": USER("z", "half")})
    made.commit({"Makefile": MAKEFILE + "\t-$(CC) $(CFLAGS) -c try/z.c\n"})
    run = bump(made, "v1.2", "--require", "compile", "--json", code=3)
    assert "in full, as its build does not stop at try/z.c" in run.err
    assert run.cases("undecided") == ["try/z.c"]


@pytest.mark.parametrize(
    ("probe", "options"),
    [
        ("int value = absent;\n", "-c"),
        (MAIN, "-labsent"),
        (MAIN, "-c && cc probe.o -labsent"),
        (MAIN, "main.c"),
    ],
)
def test_the_code_that_a_failed_probe_chooses_is_judged(made, probe, options):
    script = f"""
        if cc probe.c {options} -o probe.out; then FOUND=1; else FOUND=0; fi
        cc -Werror=implicit-function-declaration -Ithird_party/lib -DFOUND=$FOUND -c k.c
    """
    made.settings({"app": {"uses": ["lib"], "build": {"run": "sh build.sh"}}})
    made.write({"a.c": None, "y.c": None, "z.c": None})
    source = f"#if FOUND\n{USER('k', 'twice')}#else\n{USER('k', 'half')}#endif\n"
    made.commit({"build.sh": script, "probe.c": probe, "k.c": source})
    assert "half" in bump(made, "v1.2", "--require", "compile", code=1).out


@pytest.mark.parametrize(
    "recipe",
    [
        "-$(CC) main.o -labsent -o found\n\t$(CC) $(CFLAGS) $$(test -f found && echo -DFOUND) -c k.c",
        "$(MAKE) found && F=-DFOUND; $(CC) main.o -o needed && $(CC) $(CFLAGS) $$F -c k.c",
        "$(MAKE) found && F=-DFOUND; $(CC) $(CFLAGS) $$F -c k.c",
        "$(MAKE) found && echo '#define FOUND 1' > config.h || :\n\t$(CC) $(CFLAGS) -c k.c",
    ],
)
def test_the_code_that_a_failed_link_of_make_s_chooses_is_judged(made, recipe):
    rules = f"all: main.o\n\t: > config.h\n\t{recipe}\nfound:\n\t$(CC) main.o -labsent -o $@\n"
    source = f'#include "config.h"\n#if FOUND\n{USER("k", "twice")}#else\n{USER("k", "half")}#endif\n'
    made.write({"a.c": None, "y.c": None, "z.c": None})
    made.commit({"Makefile": f"{MAKEFILE.splitlines()[0]}\n{rules}", "k.c": source})
    assert "half" in bump(made, "v1.2", "--require", "compile", code=1).out


@pytest.mark.parametrize(
    "recipe",
    [
        "$(CC) main.o -labsent -o app || $(CC) $(CFLAGS) main.o k.c -o app",
        "$(CC) $(CFLAGS) main.c -labsent -o app || $(CC) $(CFLAGS) main.c k.c -o app",
        "$(CC) $(CFLAGS) main.c a.c -labsent -o app || $(CC) $(CFLAGS) main.c k.c -o app",
        "$(CC) $(CFLAGS) -DFAST -c k.c || $(CC) $(CFLAGS) -c k.c",
        "$(CC) $(CFLAGS) -fabsent -c a.c || $(CC) $(CFLAGS) -c k.c",
        "$(CC) -fabsent -c main.c || $(CC) $(CFLAGS) -c k.c",
    ],
)
def test_the_code_that_the_last_step_falls_back_on_is_judged(made, recipe):
    source = f"#if FAST\n#error not here\n#else\n{USER('k', 'half')}#endif\n"
    made.write({"y.c": None, "z.c": None})
    made.commit({"Makefile": f"{MAKEFILE.splitlines()[0]}\nall: main.o\n\t{recipe}\n", "k.c": source})
    assert "half" in bump(made, "v1.2", "--require", "compile", code=1).out


def test_the_code_that_a_probe_chooses_only_at_the_new_pin_is_judged(made):
    script = """
        flags="-Werror=implicit-function-declaration -Ithird_party/lib"
        if cc $flags -c probe.c; then FOUND=1; else FOUND=0; fi
        cc $flags -DFOUND=$FOUND -c k.c
    """
    made.settings({"app": {"uses": ["lib"], "build": {"run": "sh build.sh"}}})
    made.write({"a.c": None, "y.c": None, "z.c": None})
    source = "#if FOUND\nint never = built_before;\n#endif\nint k;\n"
    made.commit({"build.sh": script, "probe.c": USER("probe", "halve"), "k.c": source})
    assert "built_before" in bump(made, "v1.2", "--require", "compile", code=1).out


@pytest.mark.parametrize(
    "makefile",
    [
        "all: first a.o\nfirst: main.o\n\t$(CC) main.o -o first\n",
        "all: main.o\n\t$(CC) main.o -o first\n\t$(CC) $(CFLAGS) -c a.c\n",
        "all: main.o a.o\n\tif $(CC) main.o a.o -o last; then echo linked; fi\n",
    ],
)
def test_a_link_that_cannot_choose_flags_needs_no_full_build(made, makefile):
    made.commit({"Makefile": f"{MAKEFILE.splitlines()[0]}\n{makefile}"})
    assert bump(made, "v1.1", "--require", "compile").out.startswith("safe (compile only)")


def test_a_header_that_the_build_rewrites_between_compiles(made):
    step = "\techo '#define CALL {0}' > config.h && $(CC) $(CFLAGS) -c k.c -o {0}.o\n".format
    makefile = f"{MAKEFILE.splitlines()[0]}\nall:\n{step('half')}{step('twice')}"
    made.commit({"Makefile": makefile, "k.c": f'#include "config.h"\n{USER("k", "CALL")}'})
    assert "in full, as k.c" in bump(made, "v1.2", "--require", "compile", code=1).err


@pytest.mark.parametrize("removed", ["made.c", "made.h"])
def test_a_file_that_the_build_removes_does_not_hide_a_break(made, removed):
    steps = f"\ttouch made.h && cp y.c made.c\n\t$(CC) $(CFLAGS) -include made.h -c made.c\n\trm {removed}\n"
    made.commit({"Makefile": f"{MAKEFILE.splitlines()[0]}\nall:\n{steps}"})
    run = bump(made, "v1.2", "--require", "compile", code=1)
    assert "half" in run.out
    assert "made.c: No such file" not in run.err


def test_a_source_that_gets_the_pin_through_a_precompiled_header(made):
    steps = "\t$(CC) $(CFLAGS) all.h -o all.h.gch\n\t$(CC) $(CFLAGS) -fpch-preprocess -include all.h -c k.c\n"
    made.write({"all.h": '#include "lib.h"\n', "k.c": "int k(void) { return half(2); }\n"})
    made.commit({"Makefile": f"{MAKEFILE.splitlines()[0]}\nall:\n{steps}"})
    bump(made, "v1.1", "--require", "compile")
    bump(made, "v1.2", "--require", "compile", code=1)


def test_a_release_that_no_longer_configures(project, lib):
    lib.release("v2.0", {"CMakeLists.txt": ""})
    lib.release("v2.1", {"CMakeLists.txt": "cmake_minimum_required(VERSION 99.0)\n"})
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nadd_subdirectory(third_party/lib)\n"
    project.write({"CMakeLists.txt": f"{lists}add_executable(app main.c)\n"})
    project.with_library(lib, target={"build": {"cmake": "."}}, tag="v2.0")
    assert "CMake 99" in bump(project, "v2.1", "--require", "compile", "--json", code=1).out


def test_a_copy_in_the_pins_place_is_no_evidence(made, lib, tmp_path, monkeypatch):
    (tmp_path / "system").mkdir()
    shutil.copy(made.root / "third_party/lib/lib.h", tmp_path / "system")
    monkeypatch.setenv("CPATH", str(tmp_path / "system"))
    lib.release("v2.0", {"lib.h": None, "include/lib.h": FASTER})
    run = bump(made, "v2.0", "--require", "compile", "--json", code=3)
    assert [finding["code"] for finding in run.findings("undecided")] == ["other-copy"]


def test_an_extension_whose_cmake_folder_is_temporary(project, lib):
    setup = '[build-system]\nrequires = ["scikit-build-core"]\nbuild-backend = "scikit_build_core.build"\n'
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nconfigure_file(made.h.in made.h)\n"
    lists += "include_directories(third_party/lib ${CMAKE_BINARY_DIR})\nadd_library(app SHARED a.c b.c)\n"
    project.write({"pyproject.toml": f'{setup}[project]\nname = "app"\nversion = "1"\n', "made.h.in": ""})
    project.write({"CMakeLists.txt": f"{lists}install(TARGETS app)\n", "b.c": '#include "made.h"\n'})
    project.write({"a.c": f'#include "made.h"\n{USER("a", "twice")}'})
    project.with_library(lib, target={"build": {"wheel": ".", "isolation": False}})
    assert (
        "of 2 sources, 1 compiled, 1 proved unaffected" in bump(project, "v1.1", "--require", "compile").out
    )


@pytest.mark.parametrize("options", [("--require", "compile"), ()])
def test_a_changed_header_that_nothing_read(made, options):
    made.commit({"kernels/k.cuh": '#include "jit.h"\n'})
    bump(made, "v1.1", *options)
    assert bump(made, "v1.4", "--json", *options, code=3).cases("undecided") == ["kernels/k.cuh"]
    made.write({"gpuvendor.yaml": made.read("gpuvendor.yaml") + "  ignore: {kernels/*: not shipped}\n"})
    bump(made, "v1.4", *options)


def test_a_list_of_sources_needs_the_rest_or_the_real_build(made):
    listed = {"uses": ["lib"], "build": {"compile": ["a.c"]}}
    made.settings({"some": listed})
    assert bump(made, "v1.1", "--json", code=3).cases("undecided") == ["y.c", "z.c"]
    made.settings({"some": listed, "app": {"uses": ["lib"], "build": {"run": "make"}}})
    bump(made, "v1.1")


def test_a_merged_report_does_not_take_a_compile_for_a_build(made, tmp_path):
    saved = tmp_path / "report.json"
    bump(made, "v1.3", "--require", "compile", "--report", saved)
    assert made.run("report", saved, "--require", "compile").out.startswith("safe (compile only)")
    assert made.run("report", saved, "--require", "build", "--json", code=3).findings("not-run", "link")
    assert json.loads(saved.read_text())["cells"][0]["sources"]["app"]["compiled"] == 3


def test_hip_code_that_only_the_device_compiles(project, lib, hip):
    source = '#include "lib.h"\n#ifdef __HIP_DEVICE_COMPILE__\nstatic_assert(DEVICE == 1);\n#endif\n'
    for tag, value in (("v2.0", 1), ("v2.1", 2)):
        lib.release(tag, {"lib.h": f"#define DEVICE {value}\n"})
    project.write({"k.hip": source})
    build = f"{' '.join(map(str, hip))} -std=c++17 --offload-arch=gfx942 -Ithird_party/lib -c k.hip"
    project.with_library(lib, target={"build": {"run": build}}, tag="v2.0")
    assert (
        "k.hip does not compile at the new pin" in bump(project, "v2.1", "--require", "compile", code=1).err
    )


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("gate", ["compile", "build"])
def test_nvccs_error_in_a_header_is_at_the_line_that_includes_it(project, lib, gate):
    lib.release("v2.0", {"lib.h": '#include "inner.h"\n', "inner.h": "int x = not_declared;\n"})
    project.write({"k.cu": '#include "own.h"\n', "own.h": '\n\n#include "lib.h"\n'})
    project.with_library(lib, target={"build": {"run": "nvcc -Ithird_party/lib -c k.cu"}})
    run = bump(project, "v2.0", "--require", gate, "--json", code=1)
    assert run.findings("regressed", "build")[0]["facts"]["causes"][0]["own"] == [
        {"file": "own.h", "line": 3}
    ]
