"""The manifest, the gitlink and a CMake tag may each say anything, on each side. No move may slip through."""

import itertools
import random

from gpuvendor.config import project as projects
from gpuvendor.errors import BadInput
from gpuvendor.verdict.model import Report
from gpuvendor.workflows import verify
from tests.pull_requests import TAG, cmake

STATES = list(itertools.product(("v1.0", "v1.1", "v1.2"), repeat=3))


def test_a_question_that_could_end_well_is_about_every_place_that_moved(pull, upstream):
    def state(manifest, gitlink, tag):
        pull.edit(pin=upstream.pin(manifest))
        pull.link(gitlink)
        pull.write(cmake(tag))

    pull.base(also_pinned_in=[TAG])
    outcomes = set()
    for old, new in random.Random(6).sample(list(itertools.product(STATES, STATES)), 80):
        state(*old)
        pull.propose()
        state(*new)
        moved = {(was, now) for was, now in zip(old[1:], new[1:], strict=True) if was != now}
        try:
            asked = verify.question(projects.load(pull.root), "HEAD")
        except BadInput:
            assert len({now for was, now in zip(old, new, strict=True) if was != now}) > 1
            outcomes.add("refused")
            continue
        if asked.findings if isinstance(asked, Report) else asked.obstacles:
            outcomes.add("open")
        elif isinstance(asked, Report):
            assert (asked.verdict, moved) == ("up-to-date", set()), (old, new)
            outcomes.add("up-to-date")
        else:
            judged = tuple(side.moved["lib"].dependency.pin.version for side in (asked.old, asked.new))
            assert moved == {judged}, (old, new)
            outcomes.add("judged")
    assert outcomes == {"refused", "open", "up-to-date", "judged"}
