"""The new warnings of a real build, of an incremental one, of the quick check, and of Python."""

import pytest

from tests.c_projects import CMAKE, LISTS
from tests.runners import PYTEST

pytestmark = pytest.mark.slow

AGED = "[[deprecated]] int aged(void) { return 0; }\nint main(void) { return aged(); }\n"
MAIN = '#include "lib.h"\nint main(void) { return answer() != 42; }\n'
ANSWER = "static int answer(void) { return 42; }\n"


def new_warnings(project, *options):
    run = project.run("compare", "lib", "v2.0", "v2.1", "--json", *options)
    return [found["detail"] for found in run.findings("warning") if found["code"] == "new-warning"]


def test_a_new_deprecation_is_shown_at_the_projects_line(project, upstream):
    upstream.release("v2.0", {"lib.h": ANSWER})
    upstream.release("v2.1", {"lib.h": f'[[deprecated("use result")]] {ANSWER}'})
    project.with_library(upstream, target=CMAKE, tag="v2.0")
    project.commit({"CMakeLists.txt": LISTS, "apart.c": AGED, "main.c": MAIN})
    expected = ["'answer' is deprecated: use result [-Wdeprecated-declarations]\nat main.c:2"]
    assert new_warnings(project, "--require", "compile") == expected
    assert new_warnings(project) == expected
    project.commit({"main.c": '#include "lib.h"\nint main(void) { return 0; }\n'})
    assert new_warnings(project) == []


FAST = "import warnings\ndef twice(x):\n    {}\n    return 2 * x\n".format
TESTS = """\
import fast, pytest, errors
@pytest.mark.parametrize("mode", ["ok", "fail"])
def test_twice(mode):
    errors = fast.twice(0)
    assert not errors
"""


@pytest.mark.usefixtures("quick_pytest")
@pytest.mark.parametrize(
    ("warning", "code"),
    [
        ('"this is old.\\nIt will fail in 3.0", DeprecationWarning', 0),
        ('"this is slow", UserWarning', 0),
        ('"the kernel failed, so the CPU is used", UserWarning', 3),
    ],
)
def test_only_the_message_of_a_warning_that_is_no_deprecation_can_tell_of_a_failure(
    project, upstream, warning, code
):
    upstream.release("v2.0", {"fast.py": FAST("pass")})
    upstream.release("v2.1", {"fast.py": FAST(f"warnings.warn({warning}, stacklevel=2)")})
    target = {"env": {"PYTHONPATH": "third_party/lib"}, "smoke": {"run": f"{PYTEST} test_fast.py"}}
    project.with_library(upstream, target=target, tag="v2.0")
    project.commit({"test_fast.py": TESTS, "errors.py": "import fast\nfast.twice(1)\n"})
    assert "test_fast.py:4" in project.run("bump", "lib", code=code).out


@pytest.mark.parametrize(("printed", "code"), [("done", 0), ("a check failed", 3)])
def test_a_deprecation_of_several_lines_ends_at_its_source_line(project, upstream, printed, code):
    warning = 'warnings.warn("this is old.\\n\\nIt will fail in 3.0", FutureWarning, stacklevel=2)'
    upstream.release("v2.0", {"fast.py": FAST("pass")})
    upstream.release("v2.1", {"fast.py": FAST(f"{warning}; print({printed!r})")})
    target = {"env": {"PYTHONPATH": "third_party/lib"}, "smoke": {"run": "python use.py"}}
    project.with_library(upstream, target=target, tag="v2.0")
    project.commit({"use.py": "import fast\nfast.twice(1)\n"})
    project.run("bump", "lib", code=code)
