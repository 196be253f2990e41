"""Channels are found where conda finds them."""

import os

import pytest

from gpuvendor.sources import conda_settings


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".condarc", "channels: [own]\ncustom_channels: {own: 'file:///mirror/'}"),
        (".condarc", "channels: ['file://${MIRROR}/own']"),
        (".condarc", "channels: [all]\ncustom_multichannels: {all: ['file:///mirror/own']}"),
        ("miniforge/.condarc", "channels: ['file:///mirror/own']"),
        (".conda/condarc.d/work.yml", "channels: ['file:///mirror/own']\nchannel_priority: false"),
    ],
)
def test_a_channel_is_found(tmp_path, monkeypatch, file, text):
    for name in [name for name in os.environ if name.startswith(("CONDA", "MAMBA"))]:
        monkeypatch.delenv(name)
    for name, value in {
        "HOME": tmp_path,
        "MIRROR": "/mirror",
        "CONDA_EXE": tmp_path / "miniforge/bin/conda",
    }.items():
        monkeypatch.setenv(name, str(value))
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(text)
    settings = conda_settings.load.__wrapped__()
    assert settings.resolved(["first"])[:2] == ["first", "file:///mirror/own"]
    assert settings.resolved(["first", "nodefaults"]) == ["first"]
