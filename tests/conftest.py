import os
import signal

import pytest
from hypothesis import settings

from tests.pull_requests import PullRequest
from tests.support import Project, Upstream, clear_caches, isolating

pytest_plugins = ["tests.tools"]

settings.register_profile("quick", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("quick")

# Whole folders and files whose tests compile GPU code, run pip or containers, or repeat a run many times.
SLOW = tuple(
    f"tests/{name}"
    for name in (
        *("releases/", "github/test_workflows", "adopt/test_example_project", "adopt/test_adopted_builds"),
        *("analysis/test_machine_code", "kernels/test_kernel_arguments", "executors/"),
        *("system/test_kills", "system/test_full_disk", "system/test_damaged_cache", "system/test_crowds"),
        *("targets/test_cmake", "targets/test_wheel", "targets/test_staleness", "targets/test_warm_and_cold"),
        *("kernels/test_kernels_on_cpu", "kernels/test_kernel_instructions"),
        *("kernels/test_kernel_wheel", "kernels/test_kernel_interop", "kernels/test_kernel_plans"),
        *("environments/test_images", "adopt/test_environment_pins", "sources/test_wheel_sources"),
        *("sources/test_network_faults", "worktree/test_conditions", "system/test_leftovers"),
        *("provenance/test_stand_ins", "checks/test_unreported", "targets/test_hidden_failures"),
        *("checks/test_real_runners", "environments/test_python_packages", "environments/test_groups"),
        *("environments/test_conda_packages", "github/test_pre_commit", "adopt/test_init_submodules"),
        *("targets/test_reuse", "targets/test_compile", "workflows/test_bisect", "workflows/test_cells"),
        *("worktree/test_submodules", "targets/test_proof", "compatibility/test_programs"),
        "workflows/test_verify_sides",
        # These try end to end what the tables in tests/verdict try with no process.
        *("checks/test_known_failures", "provenance/test_use", "targets/test_unresolved_symbols"),
        *(
            "workflows/test_reach",
            "workflows/test_adapted_code",
            "environments/test_engines",
            "environments/test_image_stages",
        ),
    )
)


def pytest_configure():
    # Under nohup or `&` these are ignored, and would stay so in the runs that tests send them to.
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(SLOW):
            item.add_marker("slow")
    # The longest tests start first, so that no core waits for them at the end.
    items.sort(key=lambda item: not item.nodeid.startswith("tests/releases/"))


@pytest.fixture(autouse=True)
def own_machine(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith(("GIT_", "GPUVENDOR_"))]:
        if not name.startswith("GPUVENDOR_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)  # which changes what the tool prints
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)  # it is for this run, and not for a project's pytest
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each run of the tool compiles it again
    for name, value in isolating(home).items():
        monkeypatch.setenv(name, value)
    clear_caches()  # or a test depends on which others its worker ran
    return home


@pytest.fixture
def upstream(tmp_path):
    """A library whose v1.0 and v1.1 are right, and whose v1.2 gives a wrong answer."""
    made = Upstream(tmp_path / "upstream")
    made.release("v1.0", {"LICENSE": "MIT\n", "lib.h": "#define ANSWER 42\n", "cost": "1.0\n"})
    made.release("v1.1", {"lib.h": "#define ANSWER (6 * 7)\n", "new.h": "\n"})
    made.release("v1.2", {"lib.h": "#define ANSWER 41\n"})
    return made


@pytest.fixture
def quick_pytest(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.fixture
def project(tmp_path):
    """An empty repository."""
    return Project(tmp_path / "project")


@pytest.fixture
def app(project, upstream):
    """A committed project that compiles and checks a C program against `lib`, a submodule at v1.0."""
    return project.with_library(upstream)


@pytest.fixture
def pull(project, upstream):
    """Makes the base of a pull request: a committed project with `lib` at v1.0."""
    return PullRequest(project.root, upstream)
