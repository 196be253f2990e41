"""Files that hold one commit or tag and no address, as PyTorch's `ci_commit_pins/*.txt` do."""

import re
from collections.abc import Iterator
from functools import partial

from gpuvendor.adopt import addresses, sightings, traced
from gpuvendor.adopt.sightings import Found, Sighting
from gpuvendor.adopt.texts import Text, Texts
from gpuvendor.errors import BadInput

# Upstreams on GitHub, by the names that such files give them.
KNOWN = {
    "aiter": "ROCm/aiter",
    "aotriton": "ROCm/aotriton",
    "cccl": "NVIDIA/cccl",
    "composable-kernel": "ROCm/composable_kernel",
    "cudnn-frontend": "NVIDIA/cudnn-frontend",
    "cutlass": "NVIDIA/cutlass",
    "flash-attention": "Dao-AILab/flash-attention",
    "flashinfer": "flashinfer-ai/flashinfer",
    "nccl": "NVIDIA/nccl",
    "nvbench": "NVIDIA/nvbench",
    "nvshmem": "NVIDIA/nvshmem",
    "nvtx": "NVIDIA/NVTX",
    "rccl": "ROCm/rccl",
    "rocm-composable-kernel": "ROCm/composable_kernel",
    "triton": "triton-lang/triton",
}

_IN_PIN_FOLDER = r"(?:[^/]*[-_.])?pins?/[^/]+"
_SUFFIX = r"[-_.](commit|hash|pin|sha|rev|revision|ref|tag|version)"
_LEAD = r"\A(?:\s|#.*\n)*"
_CONTENT = re.compile(rf"{_LEAD}({sightings.ANY_REF})(?:\s|#.*+)*+")


def find(texts: Texts) -> Iterator[Found]:
    for text in texts.matching(rf"(?i:{_IN_PIN_FOLDER}|[^/]+{_SUFFIX}(\.txt)?)"):
        if not (line := _CONTENT.fullmatch(text.content)):
            continue
        name = re.sub(rf"^\.|({_SUFFIX})?(\.txt)?$", "", text.file.rpartition("/")[2].lower())
        upstream = KNOWN.get(re.sub(r"-(cu\d+|rocm\d+)$", "", name.replace("_", "-")))
        is_pin = re.search(f"(?i)(^|/){_IN_PIN_FOLDER}$", text.file) or re.fullmatch(
            addresses.COMMIT, line[1]
        )
        if upstream or is_pin:  # and not, say, the project's own version
            place = text.place(line.start(1))
            yield from sightings.tried(name, place, partial(_read, text, line, name, upstream))


def _read(text: Text, line: re.Match[str], name: str, upstream: str | None) -> Iterator[Sighting]:
    if not upstream:
        raise BadInput(
            "the file gives no address, and its name is not that of a known library",
            "Write its manifest by hand, with `also_pinned_in`.",
        )
    url, ref = f"https://github.com/{upstream}", traced.typed(text.file, line.start(1), line[1], _LEAD)
    found = sightings.of_git(name, text.place(line.start(1)), url, ref)
    yield found._replace(note=f"its upstream, {url}, is guessed from the file's name")
