import pytest

from tests.adopt.forge import RELEASES, Forge
from tests.support import serving, wheel


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    root = tmp_path_factory.mktemp("forge")
    for number in RELEASES:
        wheel(root / "wheels", "nvidia-cudnn-frontend", number, {"include/lib.h": f"// {number}\n"})
    with serving(root) as url:
        yield Forge(root, url)


@pytest.fixture
def forge(own_machine, served, monkeypatch):
    """NVIDIA/cutlass, NVIDIA/cudnn-frontend and the latter's wheel, at 1.0.0 and 1.1.0. Tests share them."""
    for path in ("NVIDIA/cutlass", "NVIDIA/cudnn-frontend"):
        if not (served.root / path).exists():
            served.publish(path)
    served.mirror()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(served.root / "wheels"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return served
