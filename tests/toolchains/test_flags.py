import shlex
import shutil
import subprocess

import pytest

from gpuvendor import toolchains
from gpuvendor.config.settings import Cell


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("flags", [("-include", "cstdint"), ("--include=cstdint", "-D", "WIDE")])
def test_nvcc_takes_a_header_that_the_cell_includes_everywhere(tmp_path, flags):
    env = toolchains.find(Cell(backend="cuda", flags=flags)).env
    (tmp_path / "k.cu").write_text("__global__ void k(std::uint32_t* out) { *out = 1; }\n")
    subprocess.run([env["CUDACXX"], *shlex.split(env["CUDAFLAGS"]), "-c", "k.cu"], cwd=tmp_path, check=True)
