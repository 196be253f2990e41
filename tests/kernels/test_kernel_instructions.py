"""What nvcc makes of the kernels. tests/releases/test_rocm.py has AMD's side."""

import re
import subprocess

import pytest
from kernel_builds import NATIVE, build


def compiled(nvcc, folder, family, *flags):
    """The PTX of each kernel that multiplies tiles, and what ptxas said."""
    source = NATIVE / "src"
    options = ["-std=c++17", "-cubin", "--keep", "-Werror=all-warnings", "--resource-usage", "-DGV_WAVE=32"]
    command = [nvcc, *options, *flags, f"-I{source}", source / family / "portable.cu"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    entries = (folder / "portable.ptx").read_text().split(".entry ")[1:]
    return [each for each in entries if re.match(r"\w+(6matrix8multiply|9attention)", each)], result.stderr


@pytest.mark.parametrize(("family", "count"), [("conv", 6), ("sdpa", 12)])
def test_sm_90_gets_mma_sync_and_no_spill(nvcc, tmp_path, family, count):
    kernels, usage = compiled(nvcc, tmp_path, family, "-arch=sm_90")
    assert len(kernels) == count
    assert all("mma.sync" in each and "cp.async" in each for each in kernels)
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", usage)) == {"0"}


@pytest.mark.parametrize("flags", [["-arch=sm_75"], ["-arch=sm_90", "-DGV_EMULATE_MFMA"]])
def test_an_old_gpu_or_the_option_gets_the_emulation(nvcc, tmp_path, flags):
    kernels, _ = compiled(nvcc, tmp_path, "conv", *flags)
    assert kernels
    assert all("Emulation" in each and "mma.sync" not in each for each in kernels)


@pytest.mark.parametrize("file", ["scatter.cu", "unsorted.cu"])
def test_a_kernel_that_starts_early_waits_before_it_touches_memory(nvcc, file):
    source = NATIVE / "src"
    command = [nvcc, "-std=c++17", "-ptx", "-arch=sm_90", f"-I{source}", "-o=-", source / "indexing" / file]
    kernels = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split(".entry ")[1:]
    first = {re.search(r"griddepcontrol\.wait|(ld|st|atom|red)\.global", each)[0] for each in kernels}
    assert first == {"griddepcontrol.wait"}


def test_an_instruction_that_cannot_be_emulated_is_refused(tmp_path):
    result = build(tmp_path, GV_EMULATE="wgmma")
    assert "GV_EMULATE is 'wgmma'; it must be mfma or wmma" in result.stdout
