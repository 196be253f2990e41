import pytest

from tests.support import Upstream


@pytest.fixture
def compare(project, tmp_path):
    def compare(old, new, code, timeout="60s", **gate):
        upstream = Upstream(tmp_path / "upstream")
        upstream.release("v1", {"test.sh": old})
        upstream.release("v2", {"test.sh": new})
        project.manifest("lib", {"git": upstream.url}, upstream.pin("v1"), "cache")
        smoke = {"run": ". third_party/lib/test.sh", "timeout": timeout}
        project.settings({"app": {"uses": ["lib"], "smoke": smoke}}, gate=gate)
        run = project.run("compare", "lib", "v1", "v2", "--json", code=code)
        return {finding["case"]: finding["status"] for finding in run.json["findings"]}

    return compare
