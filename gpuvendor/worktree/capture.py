"""Turning local edits to vendored files into a patch that the manifest lists."""

import re

from gpuvendor.config import document, edit
from gpuvendor.config.project import Dependency, Project
from gpuvendor.errors import BadInput
from gpuvendor.system import files, trees
from gpuvendor.worktree import lagging, materials, patches, submodule, survey


def capture(project: Project, dependency: Dependency, title: str) -> str:
    """Write the edits as a patch, list it in the manifest, and return its path."""
    manifest = dependency.manifest
    if not manifest.path or survey.is_empty(folder := survey.folder_of(project, dependency)):
        raise BadInput(
            f"{dependency.name} has no files in the project", "Give it a `path`, and run `gpuvendor sync`."
        )
    if lag := lagging.find(project, dependency, project.gitlinks()):
        raise BadInput(f"{dependency.file} is out of date: {lag}", "Run `gpuvendor sync` first.")
    checkout = submodule.inspect(folder)
    tree = materials.prepare(project, dependency).tree
    if checkout and checkout.commit != dependency.pin.commit:
        raise BadInput(
            f"{manifest.path} is not at the pinned commit",
            f"Keep its changes as edits with `git -C {manifest.path} reset {dependency.pin.commit}`.",
        )
    present = survey.present(project, dependency, tree.files)
    names = trees.differences(present, tree.files)
    if not names:
        raise BadInput(f"{manifest.path} has no edits", "Edit the vendored files first.")
    data = patches.difference(tree, folder, names)
    slug = re.sub(r"\W+", "-", title.lower(), flags=re.ASCII).strip("-")[:50] or "local"
    number = len(manifest.patches) + 1
    while True:
        file = f"patches/{dependency.name}/{number:04}-{slug}.patch"
        path = project.root / file
        if not path.exists():
            break
        if path.read_bytes() == data and file not in manifest.patches:
            break  # an interrupted run wrote it
        number += 1
    manifest_text = document.decode_text(materials.read(project, dependency.file), dependency.file)
    text = edit.add_patch(manifest_text, file, dependency.file)
    patched, _ = patches.apply(tree, [patches.Patch(file, data)], dependency.name)
    if differing := trees.differences(patched.files, present):
        raise BadInput(
            f"a patch cannot hold the edits to {survey.few(differing)}", "Undo those, then run it again."
        )
    files.write(files.inside(project.root, file), data)
    files.write(project.root / dependency.file, text.encode())
    survey.remember_placed(project, dependency, patched.files)
    return file
