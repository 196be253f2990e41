"""pyproject.toml or setup.py alone. uv resolves what the project's metadata requires."""

import posixpath
from pathlib import Path

from gpuvendor.sources import requirements
from gpuvendor.sources.managers import base
from gpuvendor.sources.managers.base import Manager, Versions
from gpuvendor.sources.project_files import beside, table


class Pyproject(Manager):
    def versions(self) -> Versions:
        document = self.files.toml(self.pyproject)
        stated = list(table(document, "project").get("dependencies", ()))
        for extra in self.environment.extras:
            stated += table(document, "project", "optional-dependencies").get(extra, ())
        for group in self.environment.groups:
            stated += table(document, "dependency-groups").get(group, ())
        return base.exact_versions(requirements.parsed(stated))

    def declaring(self) -> list[str]:
        project = table(self.files.toml(self.pyproject), "project")
        if project and not {"dependencies", "optional-dependencies"} & set(project.get("dynamic", ())):
            return [self.pyproject]
        dynamic = table(self.files.toml(self.pyproject), "tool", "setuptools", "dynamic", "dependencies")
        listed = dynamic.get("file", [])
        names = ["setup.py", "setup.cfg", *([listed] if isinstance(listed, str) else listed)]
        return [self.pyproject, *(beside(self.file, name) for name in names)]

    def indexes(self, package: str) -> tuple[str, ...]:
        return requirements.indexes_in(self.files, self.pyproject, package)

    def pip_arguments(self, root: Path) -> list[str]:
        arguments = [posixpath.basename(self.file)]
        arguments += [f"--extra={extra}" for extra in self.environment.extras]
        return arguments + [f"--group={group}" for group in self.environment.groups]

    def has_uv_indexes(self) -> bool:
        settings = table(self.files.toml(self.pyproject), "tool", "uv")
        return "index-url" in settings or any(
            not index.get("explicit") for index in settings.get("index", ())
        )

    def own_packages(self) -> list[str]:
        return self._own_package()


MANAGER = Pyproject
