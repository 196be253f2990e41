import pytest

from tests.ci.pull_requests import PullRequest


@pytest.fixture
def pull(project, upstream):
    """Makes the base of a pull request: a committed project with `lib` at v1.0."""
    return PullRequest(project.root, upstream)
