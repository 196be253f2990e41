"""The bill of materials, against CycloneDX's published schema."""

import base64
import json
import shutil
from importlib import metadata
from pathlib import Path

import pytest
from click.testing import CliRunner

from gpuvendor.analysis import licence_terms
from gpuvendor.cli import gpuvendor
from gpuvendor.config import project as projects
from gpuvendor.errors import BadInput
from gpuvendor.report import licences, sbom

RESTRICTION = "This software may not be used commercially.\n"
MIT = Path(__file__).parents[2] / "LICENSE"
COMMIT, X86, ARM = "a1" * 20, "b2" * 32, "c3" * 32
MANIFESTS = {
    "tiles": f"""
source: {{git: "https://me:hunter2@github.com/Example/tiles.git"}}
vendor: copy
path: third_party/tiles
pin: {{version: v1.10, commit: {COMMIT}}}
patches: [patches/a fix.patch]
""",
    "tip": f"""
source: {{git: "git@example.org:team/tip.git"}}
vendor: cache
pin: {{commit: {COMMIT}}}
""",
    "wheel": f"""
source: {{pypi: Some_Wheel}}
vendor: cache
pin: {{version: 9.1+cu13, digest: {{linux-x86_64: "sha256:{X86}", linux-aarch64: "sha256:{ARM}"}}}}
""",
    "archive": f"""
source: {{url: "https://example.org/a b/v{{version}}.tar.gz?token=hunter2"}}
vendor: cache
pin: {{version: "2.0", digest: "sha256:{X86}"}}
""",
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUVENDOR_CACHE_DIR", str(tmp_path / "cache"))
    root = tmp_path / "app"
    for folder in ("manifests", "patches", "third_party/tiles/extra"):
        (root / folder).mkdir(parents=True)
    (root / "gpuvendor.yaml").write_text("format: 1\n")
    for name, text in MANIFESTS.items():
        (root / f"manifests/{name}.yaml").write_text("format: 1" + text)
    (root / "patches/a fix.patch").write_text("--- a/x\n")
    shutil.copy(MIT, root / "third_party/tiles/LICENSE")
    (root / "third_party/tiles/extra/EULA.txt").write_bytes(b"Our own terms \xff")
    (root / "third_party/tiles/COPYING").symlink_to(root / "gpuvendor.yaml")
    return root


def render(root):
    return sbom.render(projects.load(root), dict.fromkeys(MANIFESTS) | {"tiles": root / "third_party/tiles"})


def test_it_is_valid(root):
    validation = pytest.importorskip("cyclonedx.validation.json")
    from cyclonedx.schema import SchemaVersion

    validator = validation.JsonStrictValidator(SchemaVersion.V1_6)
    assert validator.validate_str(render(root)) is None
    assert validator.validate_str(render(root).replace('"unofficial"', '"other"')) is not None


def test_it_states_pins_licences_and_patches(root):
    text = render(root)
    archive, tiles, tip, wheel = json.loads(text)["components"]
    assert "hunter2" not in text
    assert (tiles["version"], tiles["purl"]) == ("v1.10", f"pkg:github/example/tiles@{COMMIT}")
    assert tiles["pedigree"]["commits"] == [{"uid": COMMIT}]
    assert base64.b64decode(tiles["pedigree"]["patches"][0]["diff"]["text"]["content"]) == b"--- a/x\n"
    mit, own = (entry["license"] for entry in tiles["licenses"])
    assert (mit["id"], own["name"]) == ("MIT", "extra/EULA.txt")
    assert base64.b64decode(own["text"]["content"]) == b"Our own terms \xff"
    assert tip["externalReferences"] == [{"type": "vcs", "url": "ssh://example.org/team/tip.git"}]
    assert wheel["purl"] == "pkg:pypi/some-wheel@9.1%2Bcu13"
    assert [entry["content"] for entry in wheel["hashes"]] == [X86, ARM]
    assert archive["externalReferences"][0]["url"].startswith("https://example.org/a%20b/v2.0.tar.gz")
    assert "not read" in archive["properties"][-1]["value"]


@pytest.mark.parametrize(
    ("before", "after"),
    [(RESTRICTION * 100, ""), (RESTRICTION, ""), ("", RESTRICTION)],
    ids=["quoted", "before", "after"],
)
def test_a_licence_with_further_terms_is_not_that_licence(tmp_path, before, after):
    (tmp_path / "LICENSE").write_text(before + MIT.read_text() + after)
    assert [found.spdx for found in licences.find(tmp_path)] == [None]


def test_a_licence_with_a_term_changed_is_not_that_licence(tmp_path):
    (tmp_path / "LICENSE").write_text(MIT.read_text().replace("free of charge", "for research only"))
    assert [found.spdx for found in licences.find(tmp_path)] == [None]


@pytest.mark.parametrize(
    ("package", "name"),
    [("click", "BSD-3-Clause"), ("pygments", "BSD-2-Clause"), ("cyclonedx-python-lib", "Apache-2.0")],
)
def test_the_licences_of_real_packages(package, name):
    [file] = (file for file in metadata.files(package) if file.name.startswith("LICENSE"))
    assert licence_terms.spdx(file.read_binary()) == name


def test_a_missing_patch_is_named(root):
    (root / "patches/a fix.patch").unlink()
    with pytest.raises(BadInput, match=r"manifests/tiles\.yaml: patches: patches/a fix\.patch"):
        render(root)


def test_the_command(root, monkeypatch):
    monkeypatch.chdir(root)
    printed = CliRunner().invoke(gpuvendor, ["sbom"], catch_exceptions=False)
    assert json.loads(printed.stdout) == json.loads(render(root))
    assert "wheel is listed without licences" in printed.stderr
    CliRunner().invoke(gpuvendor, ["sbom", "-o", "bom.json"], catch_exceptions=False)
    assert (root / "bom.json").read_text() == printed.stdout
