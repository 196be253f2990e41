"""The failures that the tool expects. Each has a cause, a remedy and an exit code."""


class Failure(Exception):
    exit_code = 2

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return self.cause


class BadInput(Failure):
    """The command line, one of the project's files, or what upstream serves is wrong."""


class NotUpstream(BadInput):
    """Upstream answered, and has no such version or commit."""


class EnvironmentFault(Failure):
    """The network, the disk or the machine failed. Never the dependency's fault."""

    exit_code = 4


class Missing(EnvironmentFault):
    """This machine lacks a toolchain, an engine or a GPU. A gate that needs it is reported as not run."""


class Unsolvable(Exception):
    """No set of packages meets the pins and what they require. The message names the conflict."""


class Unreadable(Exception):
    """A file that a build or a check wrote cannot be used. The message says why."""
