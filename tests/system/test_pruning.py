"""The cache stays bounded though nobody prunes it."""

import os
import time

import pytest

from gpuvendor.system.pruning import DAY


@pytest.mark.parametrize(
    ("days_unused", "setting", "is_removed"),
    [(31, "", True), (29, "", False), (8, "7", True), (99, "0", False)],
)
def test_a_run_that_adds_to_the_cache_removes_what_is_long_unused(
    app, cache, days_unused, setting, is_removed
):
    (old := cache / "builds" / ("a" * 24)).mkdir()
    for path in (old, *cache.glob("locks/*")):
        os.utime(path, (0, time.time() - days_unused * DAY))
    app.run("compare", "lib", "v1.0", "v1.1", "--require", "build", env={"GPUVENDOR_CACHE_DAYS": setting})
    assert old.exists() != is_removed
