"""What gpuvendor adds to a build or a check must not hide a fault that a build by hand shows."""

import json

import pytest

from tests.c_projects import CMAKE, LISTS
from tests.support import Upstream

pytestmark = pytest.mark.slow


def test_a_run_path_chooses_among_a_pin_s_libraries(project, tmp_path, run):
    upstream = Upstream(tmp_path / "prebuilt")
    for tag, answers in (("v1.0", {"a": 42, "b": 42}), ("v1.1", {"a": "6 * 7", "b": 41})):
        for variant, answer in answers.items():
            (tmp_path / "answer.c").write_text(f"int answer(void) {{ return {answer}; }}")
            run("cc", "-shared", "answer.c", "-o", "made.so", cwd=tmp_path)
            upstream.write({f"{variant}/libanswer.so": (tmp_path / "made.so").read_bytes()})
        upstream.release(tag)
    project.write({"use.c": "int answer(void); int main(void) { return answer() != 42; }"})
    build = "cc use.c -Lthird_party/lib/b -lanswer '-Wl,-rpath,$ORIGIN/third_party/lib/b' -o app"
    project.with_library(upstream, target={"build": {"run": build}})
    project.run("bump", "lib", code=1)


@pytest.mark.parametrize("variable", ["PYTEST_ADDOPTS", "UBSAN_OPTIONS", "VALGRIND_OPTS"])
def test_a_makefile_s_default_for_a_tool_s_variable(project, upstream, variable):
    makefile = f"{variable} ?= strict\ncheck:\n\t./app || test '$({variable})' != strict\n"
    project.write({"Makefile": makefile})
    project.with_library(upstream, target={"smoke": {"run": "make check"}})
    project.run("bump", "lib", code=1)


def test_a_failed_run_leaves_no_target_for_the_next_to_skip(project, upstream):
    project.write({"Makefile": "app.log:\n\t./app > $@\n"})
    project.with_library(upstream, target={"smoke": {"run": "make app.log"}})
    project.run("bump", "lib", code=1)


@pytest.mark.parametrize(
    "source", ['#include "block.h"\n', '#if __has_include("block.h")\n#include "block.h"\n#endif\n']
)
def test_a_new_header_of_the_pin_that_an_unchanged_source_now_finds(project, upstream, source):
    upstream.release("v2.0", {"lib.h": "#define ANSWER 42\n", "block.h": "#error the pin's\n"})
    lists = "add_library(part OBJECT part.c)\ntarget_include_directories(part PRIVATE third_party/lib own)\n"
    project.write({"CMakeLists.txt": LISTS + lists, "apart.c": "int main(void) {}\n", "part.c": source})
    if "__has_include" not in source:
        project.write({"own/block.h": "\n"})
    project.with_library(upstream, target=CMAKE)
    project.run("bump", "lib", "--to", "v1.1", "--commit")
    assert "the pin's" in project.run("bump", "lib", "--require", "build", code=1).out


def test_init_takes_the_build_and_test_presets(project, upstream):
    configure = {"name": "default", "generator": "Ninja Multi-Config", "binaryDir": "out"}
    following = {"name": "fast", "configurePreset": "default", "configuration": "Release"}
    presets = {
        "version": 3,
        "configurePresets": [configure | {"environment": {"STRICT": "1"}}],
        "buildPresets": [following],
        "testPresets": [following],
    }
    tests = 'enable_testing()\nadd_test(NAME strict COMMAND sh -c "$<TARGET_FILE:app> || test -z $STRICT")\n'
    project.write({"CMakeLists.txt": LISTS + tests, "CMakePresets.json": json.dumps(presets)})
    project.with_library(upstream)
    project.commit({"gpuvendor.yaml": None, "apart.c": "int main(void) {}\n"})
    project.run("init")
    assert project.run("bump", "lib", "--json", code=1).cases("regressed") == ["answer", "strict"]
