"""A pull request that changes only a cell's compiler or flags."""

import shutil

import pytest

MAIN = """int main() {
#if defined(__clang__) || defined(BROKEN)
  return 1;
#endif
}
"""


@pytest.fixture
def changed(pull):
    def make(old, new, compiler="$CXX $CXXFLAGS"):
        if not shutil.which("clang++"):
            pytest.skip("clang++ is not installed")
        target = {"build": {"run": f"{compiler} main.cpp -o app"}, "smoke": {"run": "./app"}}
        for cell in (old, new):
            cells = {
                "main": {"backend": "host", "cxx": "g++"} | cell,
                "other": {"backend": "host", "cxx": "g++"},
            }
            pull.settings({"app": target}, matrix=cells)
            pull.commit({"main.cpp": MAIN})
        return pull

    return make


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ({}, {"cxx": "clang++"}, 1),
        ({}, {"flags": ["-DBROKEN"]}, 1),
        ({"flags": ["-O1"]}, {"flags": ["-O2"]}, 0),
        ({"flags": ["-O1"]}, {}, 0),
        ({}, {"cxx": "no-such-compiler", "optional": True}, 3),
    ],
)
def test_each_side_is_built_as_it_says(changed, old, new, code):
    pull = changed(old, new)
    run = pull.verify(code)
    assert [cell["name"] for cell in run.json["cells"] if cell["required"]] == ["main"]
    assert "in the cell main, `" in run.notes
    assert "other" not in pull.run("matrix", "--base", "HEAD^").out


@pytest.mark.parametrize("new", [{"cxx": "clang++"}, {"flags": ["-DBROKEN"]}])
def test_a_build_that_ignores_the_change_is_no_evidence(changed, new):
    assert "nothing was compiled with" in changed({}, new, "g++").verify(3).reason
