"""A shared library links although a symbol is missing, as with cuDNN frontend 1.19 and the CUDA driver."""

import shutil

import pytest

CALLS = "#include <math.h>\nint driver(void), host(void), PyErr_Occurred(void);\n#define ANSWER 42\n"
LIBRARY = "-shared -fPIC -Ithird_party/lib own.c -o libown.so.1 -lm"


def compare(project, upstream, old, new, code, build=f"cc {LIBRARY}", smoke=None):
    for tag, call in (("v2.0", old), ("v2.1", new)):
        upstream.release(tag, {"lib.h": f"{CALLS}#define CALL(x) {call}\n"})
    own = '#include "lib.h"\ndouble own(double* x) { return CALL(*x); }\n'
    project.write({"own.c": own, "driver.c": "int driver(void) { return 1; }\n"})
    project.with_library(upstream, tag="v2.0", target={"build": {"run": build}, "smoke": smoke})
    return project.run("compare", "lib", "v2.0", "v2.1", "--json", code=code)


@pytest.mark.parametrize("old", ["1", "host()"])
def test_a_new_symbol_that_nothing_defines(project, upstream, old):
    reason = compare(project, upstream, old, f"{old} + driver()", 3).json["reason"]
    assert "libown.so.1 may no longer load: it needs driver, which nothing that it links defines" in reason
    assert project.run("compare", "lib", "v2.0", "v2.1", "--json", code=3).json["reason"] == reason


def test_passing_tests_do_not_excuse_a_plug_in(project, upstream):
    build = f"cc {LIBRARY}; cc -Ithird_party/lib main.c -o app"
    run = compare(project, upstream, "host()", "host() + driver()", 3, build, {"run": "./app"})
    assert run.cases("undecided") == ["symbol/driver"]


@pytest.mark.parametrize(
    ("new", "build"),
    [
        ("cos(x) + PyErr_Occurred()", f"cc {LIBRARY}"),
        ("cos(x)", f"cc -fuse-ld=gold {LIBRARY}"),
        ("x", "cc -c -fPIC -fsanitize=address,undefined -Ithird_party/lib own.c; cc -shared own.o -o own.so"),
        ("driver()", f"cc {LIBRARY}; cc -shared driver.c -o libdriver.so"),
        ("1", f"cc {LIBRARY}; head -c 100 libown.so.1 > sample.so"),
    ],
    ids=["linked, or Python's", "gold", "a sanitizer's", "of another library of the build", "a damaged file"],
)
def test_symbols_that_will_be_there(project, upstream, new, build):
    if "gold" in build and not shutil.which("ld.gold"):
        pytest.skip("needs the gold linker")
    assert not compare(project, upstream, "0", new, 0, build).findings("warning")
