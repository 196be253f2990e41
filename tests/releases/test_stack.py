"""Real conda packages, toolkits and Python packages as pins."""

import pytest

from tests.environments.conftest import pinned
from tests.support import Upstream

FORMAT = '#include <fmt/format.h>\nint main() { return fmt::format("{:>4}", 42) != "  42"; }\n'
COMPRESS = "#include <zstd.h>\nint main(void) { return ZSTD_versionNumber() != ZSTD_VERSION_NUMBER; }\n"
# Like the frontend's v0.6, it forgets to return in a branch that only an old cuDNN takes.
FRONTEND = """#include <cudnn.h>
inline cudnnStatus_t set_comparison(int mode) {
#if CUDNN_VERSION >= 8400
  return mode ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
#else
  if (mode) return CUDNN_STATUS_NOT_SUPPORTED;
  LAST
#endif
}
"""


@pytest.mark.parametrize(
    ("name", "old", "new", "vendor", "source", "flags"),
    [
        ("fmt", "10.2.1", "11.2.0", "cache", FORMAT, "-I$GPUVENDOR_DEP_FMT/include -L$GPUVENDOR_DEP_FMT/lib"),
        ("zstd", "1.5.6", "1.5.7", "environment", COMPRESS, ""),
    ],
    ids=["fmt as files", "zstd as an environment"],
)
def test_a_conda_package(project, shared_cache, name, old, new, vendor, source, flags):
    pytest.importorskip("rattler")
    pinned(project, name, old, "conda", vendor=vendor)
    project.write({"main.cpp": source})
    build = {"run": f"g++ {flags} main.cpp -l{name} -o app"}
    project.settings({"app": {"uses": [name], "build": build, "smoke": {"run": "./app"}}})
    [change] = project.run("bump", name, "--to", new, "--json").json["changes"]
    assert any(file.startswith(f"lib/lib{name}.so.") for file in change["files_read"])


def test_a_library_that_only_the_compiler_loads_is_no_evidence(project, shared_cache):
    pytest.importorskip("rattler")
    pinned(project, "zstd", "1.5.6", "conda")
    project.write({"main.c": "int main(void) { return 0; }\n"})
    project.settings(
        {"app": {"uses": ["zstd"], "build": {"run": "cc main.c -o app"}, "smoke": {"run": "./app"}}}
    )
    project.run("bump", "zstd", "--to", "1.5.7", code=3)


def test_each_side_compiles_with_its_own_nvcc(project, shared_cache):
    pinned(project, "nvcc", "13.0.88", package="nvidia-cuda-nvcc")
    project.write({"scale.cu": "__global__ void scale(int* x) { *x *= __CUDACC_VER_MINOR__ + 2; }\n"})
    target = {"uses": ["nvcc"], "build": {"compile": ["scale.cu"]}}
    project.settings({"app": target}, matrix={"gpu": {"backend": "cuda", "arch": ["sm_90"]}})
    [cell] = project.run("bump", "nvcc", "--to", "13.1.115", "--json").json["cells"]
    [kernel] = cell["builds"][0]["kernels"]
    assert cell["toolchain"]["cuda"] == "13.1.115" and "cuda (13.0.88 to 13.1.115)" in cell["notes"][0]
    assert not kernel["identical"] and kernel["old"]["registers"] and kernel["new"]["spill"] == 0


def test_a_missing_return_that_only_cudnn_8_3_shows(ours, tmp_path):
    """With the `cudnn-8` cell and its pin of cuDNN, on a frontend of our own."""
    pytest.importorskip("rattler")
    upstream = Upstream(tmp_path / "frontend")
    upstream.release("v0.6", {"include/frontend.h": FRONTEND.replace("LAST", "")})
    upstream.release(
        "v0.6.1", {"include/frontend.h": FRONTEND.replace("LAST", "return CUDNN_STATUS_SUCCESS;")}
    )
    ours.manifest("frontend", {"git": upstream.url}, upstream.pin("v0.6.1"), "cache", path=None)
    settings = ours.read("gpuvendor.yaml").replace("[cudnn-frontend-v0,", "[frontend,")
    settings = settings.replace("suite: [conv]\n", "build: {compile: [conv.cpp]}\n")
    ours.write(
        {"gpuvendor.yaml": settings, "conv.cpp": "#include <frontend.h>\nauto used = set_comparison;\n"}
    )
    run = ours.run("compare", "frontend", "v0.6.1", "v0.6", "--cell", "cudnn-8", "--json", code=1)
    [finding] = run.findings("regressed", "build")
    assert "frontend.h" in finding["detail"] and "return" in finding["detail"]
