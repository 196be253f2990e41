"""Rule 9: a changed kernel must run, and is timed."""

import itertools
import random
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from gpuvendor.checks import sampling
from gpuvendor.config.settings import Gate
from gpuvendor.report import kernels as kernel_words
from gpuvendor.report import outline, words
from gpuvendor.verdict import durations, judge, kernel_names, kernels, noise, perf, static
from gpuvendor.verdict.model import BLOCKING, OPEN, Access, Instructions
from gpuvendor.verdict.reach import Reach
from gpuvendor.verdict.results import (
    Artifacts,
    Kernel,
    Launched,
    Launches,
    Recording,
    Result,
    TrialResult,
    Work,
)
from tests.verdict import trials
from tests.verdict.trials import command, graph, side, step, table

MIB = 1 << 20


def launches(text, memory=0, wobble=lambda: 1, **more):
    """Each word is `name:microseconds`, and may end in `*count`, `@shape` and `#code`, in that order."""
    work, codes, follows, before = {}, {}, {}, ""
    for word in text.split():
        word, _, code = word.partition("#")
        word, _, shape = word.partition("@")
        word, _, count = word.partition("*")
        name, _, time = word.rpartition(":")
        done = work.setdefault(name, {}).get(shape, Work(0, 0))
        count = int(count or 1)
        work[name][shape] = Work(done.launches + count, done.seconds + count * float(time) * 1e-6 * wobble())
        codes[name] = "" if code == "?" else code or "same"
        follows.setdefault(name, set()).add(before)
        before = name
    found = {name: Launched(work[name], codes[name], tuple(follows[name])) for name in work}
    return Launches(found, memory, **more)


class Replay:
    """Samples as the executor does. Each side is a function from a run's number to that run."""

    is_repeated = False

    def __init__(self, old, new, rules, sides):
        self.makers, self.runs, self.taken = (old, new), ([], []), 0
        while len(self.runs[0]) < perf.BATCH and (not self.runs[0] or self.comparison.needs_timing):
            self.record()
            self.comparison = kernels.compare(sides, self.runs, rules)
        if self.comparison.needs_timing:
            timed = sampling.run_perf(self, 2, rules, noise.Expected())
            self.runs = [
                [
                    replace(run, wanted=sample.wanted, batch=sample.batch)
                    for run, sample in zip(*pair, strict=True)
                ]
                for pair in zip(self.runs, timed, strict=True)
            ]

    def record(self):
        for runs, make in zip(self.runs, self.makers, strict=True):
            runs.append(make(len(runs)))

    def sample(self, wanted, count):
        for _ in range(count):
            if self.taken == len(self.runs[0]):
                self.record()
            self.taken += 1
            yield [kernels.measured(self.runs[at][self.taken - 1], self.comparison, at) for at in (0, -1)]


def maker(given):
    if isinstance(given, str):
        given = launches(given)
    if isinstance(given, Launches):
        given = command(launches=given)
    return given if callable(given) else lambda _: given


def built(*entries):
    """Each is `name`, or `name#code`, and may go on with an architecture and object files."""
    found = []
    for entry in entries:
        name, arch, *objects = (*entry.split(), "sm_90")[: max(2, len(entry.split()))]
        name, _, code = name.partition("#")
        found.append(
            Kernel(name, arch, 32, 0, 0, code or "same", objects=tuple(objects), is_empty="empty" in code)
        )
    return Artifacts(kernels=tuple(found))


def verdict(
    old, new, builds=((), ()), gate=None, last="perf", smoke=((), ()), build=trials.BUILDS_APP, **recorded
):
    gates = {"app": ("build", "smoke", "perf")[: 3 if last == "perf" else 2]}
    plan = trials.plan(gates=gates, gate=gate)
    plan = replace(plan, gates={"app": ("build", "smoke")}, timed_by_smoke=("app",), gpu_cells=("a",))
    sides = [
        side(*tests, build=build, artifacts=entries if isinstance(entries, Artifacts) else built(*entries))
        for tests, entries in zip(smoke, builds, strict=True)
    ]
    runs = Replay(maker(old), maker(new), plan.rules, sides).runs if "obstacle" not in recorded else ((), ())
    recorded = {"archs": ("sm_90", "sm_80"), "is_timed": last == "perf"} | recorded
    sides = [
        replace(one, recording=Recording(tuple(own), **recorded))
        for one, own in zip(sides, runs, strict=True)
    ]
    report = words.worded(judge.judge(plan, {"a": [TrialResult({"app": one}) for one in sides]}))
    blocking = [
        f"{found.status} {found.case}" for found in report.findings if found.status in (*BLOCKING, *OPEN)
    ]
    return "; ".join(sorted(blocking)) or report.verdict, report, len(runs[0])


def autotuned(microseconds, code):
    """It spends a fixed time on trials."""
    return lambda run: command(
        launches=launches(f"k:{microseconds}*{10_000 // microseconds + run % 3}#{code}")
    )


TIMES = {
    "the same": ("a:50 b:50", "a:90 b:50", "safe", 1),
    "other code, as fast": ("a:50", "a:51#new", "safe", 6),
    "slower": ("a:50 b:5000", "a:60#new b:5000#new", "regressed kernel/a", 12),
    "code that was not seen is no proof": ("a:50#?", "a:60#?", "regressed kernel/a", 12),
    "the same code in another shape": ("a:50@1", "a:60@2", "regressed kernel/a", 12),
    "the same code, twice as often": ("a:50*2", "a:50*4", "regressed kernel/a", 12),
    "too short to time": ("a:2*500", "a:4*500#new", "safe", 1),
    "short at the old pin only": ("a:2", "a:40#new", "regressed kernel/a", 12),
    "short launches do not hide a long one": (
        "a:2*900@1 a:50@2",
        "a:2*900@1#n a:70@2#n",
        "regressed kernel/a",
        12,
    ),
    "other template arguments": ("s<p1,short>:50", "s<sel,short>:70#n", "regressed kernel/s<sel,short>", 12),
    "each instantiation has its own match": (
        "s<p1,short>:50 s<p1,float>:900",
        "s<sel,short>:70#n s<sel,float>:900#n",
        "regressed kernel/s<sel,short>",
        12,
    ),
    "renamed, with the same code": ("v1::a:50", "v2::a:50", "safe", 1),
    "another kernel in its place": (
        "in:20 old:50 out:20",
        "in:20 new:70 out:20",
        "regressed kernel/new and 1 more",
        12,
    ),
    "a swap elsewhere does not hide it": (
        "in:20 old:50 out:20 big:9000",
        "in:20 new:70 out:20 large:9000",
        "regressed kernel/new and 1 more",
        12,
    ),
    "split, and as fast": ("in:20 a:100", "in:20 a:60#n b:40", "safe", 6),
    "split, and slower": ("in:20 a:100", "in:20 a:90#n b:40", "regressed kernel/a and 1 more", 12),
    "fused: one is slower, and the two are faster": ("a:50 b:50", "a:80#n", "safe", 6),
    "a fusion is lost": ("f:8", "a:8 b:8 c:8", "regressed kernel/a and 3 more", 12),
    "a fusion is lost to a kernel that ran before": (
        "add:40 f:50",
        "add:40 m:50 add:40",
        "regressed kernel/add and 2 more",
        12,
    ),
    "a small step is added": ("a:500", "clear:12 a:500", "safe", 6),
    "a large step is added": ("a:500", "a:500 sort:400", "regressed kernel/sort and 1 more", 12),
    "an autotuner runs it less often": (
        autotuned(50, "1"),
        autotuned(80, "2"),
        "regressed kernel/k, each launch",
        12,
    ),
    "a short launch that is alike does not hide long ones in other shapes": (
        lambda run: command(launches=launches(f"k:2@0 k:50*{9 + run % 3}@1")),
        lambda run: command(launches=launches(f"k:2@0#n k:80*{9 + run % 3}@2#n")),
        "regressed kernel/k, each launch",
        12,
    ),
    "launches that vary are noise": (autotuned(50, "1"), autotuned(49, "1"), "safe", 2),
    "nothing is launched": ("", "", "safe", 1),
    "nothing is launched any more": ("a:50", "", "undecided kernel/(all)", 1),
    "only the new pin launches": ("", "a:50", "safe", 1),
    "more memory": (launches("a:5", 500 * MIB), launches("a:5", 600 * MIB), "regressed memory/peak", 12),
    "an allocator's step": (launches("a:5", 22 * MIB), launches("a:5", 42 * MIB), "safe", 1),
    "a test fails only while it is recorded": (
        command({"t": "failed"}, launches=launches("a:50")),
        command({"t": "failed"}, launches=launches("a:50")),
        "safe",
        1,
    ),
}


@table(TIMES)
def test_times(case):
    old, new, expected, pairs = case
    found, _, taken = verdict(old, new)
    assert (found, taken) == (expected, pairs)


VENDORED = graph(
    step("cc", "main.c lib/lib.h", "main.o"), step("cc", "lib/k.cu", "k.o"), step("ld", "main.o k.o", "app")
)
COVERAGE = {
    "it changed, and ran": (["a"], ["a#n"], "a:5", {}, "safe"),
    "it changed, and did not run": (["a", "b"], ["a", "b#n"], "a:5", {}, "undecided kernel/b"),
    "also with no perf gate": (["a", "b"], ["a", "b#n"], "a:5", {"last": "smoke"}, "undecided kernel/b"),
    "no kernel ran at all": (["b"], ["b#n"], "", {}, "undecided kernel/b"),
    "it is new": (["a"], ["a", "b#n"], "a:5", {}, "undecided kernel/b"),
    "it is new, and does nothing": (["a"], ["a", "b#empty"], "a:5", {}, "safe"),
    "it does nothing in another way": (["b#empty"], ["b#empty2"], "a:5", {}, "safe"),
    "its body is gone": (["b<1>"], ["b<2>#empty"], "a:5", {}, "undecided kernel/b"),
    "it has got a body": (["b#empty"], ["b"], "a:5", {}, "undecided kernel/b"),
    "it is the same": (["a", "b"], ["a", "b"], "a:5", {}, "safe"),
    "it is only renamed": (["a", "b<1>"], ["a", "b<2>"], "a:5", {}, "safe"),
    "another instantiation ran": (["b<1>", "b<2>"], ["b<1>#m", "b<2>#n"], "b<1>:5", {}, "safe"),
    "a namesake ran": (["x::k", "y::k"], ["x::k", "y::k#n"], "x::k:5", {}, "undecided kernel/k"),
    "an overload ran": (["k(int)", "k(v<2>)"], ["k(int)", "k(v<2>)#n"], "k(int):5", {}, "undecided kernel/k"),
    "it is for another GPU": (["b sm_100a"], ["b#n sm_100a"], "a:5", {}, "safe"),
    "only an older GPU's code changed": (["b", "b sm_80"], ["b", "b#n sm_80"], "a:5", {}, "safe"),
    "this GPU runs that code": (["b sm_80"], ["b#n sm_80"], "a:5", {}, "undecided kernel/b"),
    "it is ignored": (
        ["debug_b"],
        ["debug_b#n"],
        "a:5",
        {"gate": Gate(ignore={"kernel/debug_*": "x"})},
        "safe",
    ),
    "it is the pin's own": (["b sm_90 k.o"], ["b#n sm_90 k.o"], "a:5", {"build": VENDORED}, "safe"),
    "the project has it too": (
        ["b"],
        ["b#n sm_90 k.o main.o"],
        "a:5",
        {"build": VENDORED},
        "undecided kernel/b",
    ),
    "--case chose some tests": (["b"], ["b#n"], "a:5", {"has_all_tests": False}, "safe"),
    "the build cannot be read": (["b"], Artifacts(unread="PTX"), "a:5", {}, "undecided kernel/(not read)"),
}


@table(COVERAGE)
def test_a_changed_kernel_must_run(case):
    old, new, launched, more, expected = case
    assert verdict(launched, launched, (old, new), **more)[0] == expected


BOTH = [command({"t": "passed", "u": "passed"})]


def test_launches_are_compared_only_between_the_same_tests():
    fewer, flaky = command({"t": "passed", "u": "skipped"}), command({"t": "passed", "u": "failed"})
    old = replace(flaky, launches=launches("a:50", 100 * MIB))
    new = replace(BOTH[0], launches=launches("a:50*2 b:90", 200 * MIB))
    assert verdict(old, new, smoke=([fewer], BOTH))[0] == "safe"
    assert "regressed kernel/" in verdict(old, new, smoke=([flaky, *BOTH * 9], BOTH))[0]


GAPS = {
    "no recorder": ("", {"obstacle": "ROCm"}),
    "a profiler": (launches("a:5", error="MULTIPLE_SUBSCRIBERS"), {}),
    "the variable was dropped": ("a:5", {"has_lost_variable": True}),
    "the tests stopped": (command({"t": "failed"}, launches=launches("a:5")), {"smoke": (BOTH, BOTH)}),
    "the command failed": (command(code=1, launches=launches("a:5")), {}),
}


@table(GAPS)
def test_a_gap_in_the_record_keeps_the_perf_gate_open(case):
    run, more = case
    found, report, _ = verdict(run, run, (["a"], ["a#n"]), **more)
    assert found == "not-run kernel/(not recorded)"
    assert "the perf gate did not run" in report.reason
    found, report, _ = verdict(run, run, (["a"], ["a#n"]), last="smoke", **more)
    assert (found, [item.status for item in report.findings if item.case == kernels.UNRECORDED]) == (
        "safe",
        ["warning"],
    )


def test_the_first_lines_count_the_kernels():
    builds = ["a", "b<1>", "b<2>", "c"], ["a", "b<1>#m", "b<2>#n", "c"]
    _, report, _ = verdict("a:50 b<1>:50 jit:2", "a:50 b<1>:50#m jit:2#n", builds)
    assert outline.summary(report)[-1] == (
        "The project has 4 kernels: 2 changed, and the tests launched 1 of those. "
        "Of all the kernels that ran, 1 was the same at both pins, 1 was timed, 1 was too short to time."
    )


def test_a_kernel_counts_as_launched_by_another_targets_tests():
    reaches = [Reach(side(check=None, artifacts=built(entry))) for entry in ("a", "a#n")]
    assert kernels.counts(reaches, {"a"}, None).launched == 1


@pytest.mark.parametrize("seed", range(6))
def test_noise_blocks_nothing_and_hides_nothing(seed):
    draw = random.Random(seed)
    times = {f"k{number}": draw.choice((3, 15, 80, 900)) for number in range(12)} | {"slow": 40}

    def side_of(code, factor):
        text = " ".join(
            f"{name}:{time * (factor if name == 'slow' else 1)}#{code}" for name, time in times.items()
        )
        return lambda _: command(launches=launches(text, wobble=lambda: draw.lognormvariate(0, 0.015)))

    assert verdict(side_of("1", 1), side_of("2", 1))[0] == "safe"
    assert verdict(side_of("1", 1), side_of("2", 1.2))[0] == "regressed kernel/slow"


@pytest.mark.parametrize("seed", range(20))
def test_each_kernel_has_one_match(seed):
    draw = random.Random(seed)
    old, new = (
        {f"{draw.choice('fg')}<{', '.join(draw.sample('abcde', 2))}>" for _ in range(draw.randrange(9))}
        for _ in "on"
    )
    matches = kernel_names.matched(old, new)
    assert sorted(name for match in matches for name in match.old) == sorted(old)
    assert sorted(name for match in matches for name in match.new) == sorted(new)


def instructions(matrix=0, copies=0, **widths):
    accesses = (Access("loads", int(bits[1:]), count) for bits, count in widths.items())
    return Instructions(100, tuple(accesses), matrix, copies)


LOSSES = {
    "halved": (
        instructions(b16=32, b32=1),
        instructions(b8=64, b32=1),
        ["narrower loads: 32 of 16 bits -> 64 of 8 bits"],
    ),
    "one more": (instructions(b128=4), instructions(b32=1, b128=4), []),
    "one fewer": (instructions(b32=1, b128=4), instructions(b32=1, b128=3), []),
    "wider": (instructions(b32=4), instructions(b128=1), []),
    "lost": (
        instructions(matrix=8, copies=4),
        instructions(copies=2),
        ["lost its matrix instructions: 8 -> 0", "fewer asynchronous copies: 4 -> 2"],
    ),
}


@table(LOSSES)
def test_what_the_instructions_lost(case):
    old, new, expected = case
    [change] = static.changes(
        [Kernel("k<1>", "sm_90", 8, 0, 0, "1", old)], [Kernel("k<2>", "sm_90", 8, 0, 0, "2", new)]
    )
    assert kernel_words.losses(change) == expected


def took(*seconds, total=None, **more):
    cases = {f"t{number}": Result("passed", seconds=time, **more) for number, time in enumerate(seconds)}
    return replace(command(cases), command=Result("passed", seconds=total or sum(seconds)))


DURATIONS = {
    "many times longer": ([took(0.01)] * 4, [took(6)] * 4, "far-slower"),
    "twice as long": ([took(5)] * 4, [took(10)] * 4, "safe"),
    "by less than a second": ([took(0.01)] * 4, [took(0.9)] * 4, "safe"),
    "a cold cache": ([took(0.1)] * 2, [took(9), took(0.1)], "safe"),
    "the machine became busy": ([took(0.1), took(9), took(9)], [took(9)] * 3, "safe"),
    "all of them, each a little": ([took(*[0.01] * 20)] * 4, [took(*[0.5] * 20)] * 4, "far-slower"),
    "more tests": ([took(0.1)] * 4, [took(0.1, 9)] * 4, "safe"),
    "upstream's own": ([took(0.1, owner="lib")] * 4, [took(9, owner="lib")] * 4, "safe"),
}


@table(DURATIONS)
def test_a_test_that_takes_far_longer(case):
    old, new, expected = case
    assert trials.outcome(side(*old), side(*new)) == expected


def test_one_slow_run_is_only_a_doubt():
    statuses = [
        {
            found.status
            for found in trials.judged(side(*[took(0.1)] * runs), side(*[took(9)] * runs)).findings
            if found.case == "t0"
        }
        for runs in (1, 4)
    ]
    assert statuses == [{"undecided"}, {"regressed"}]


def far_slower(seconds):
    """Sample as the smoke gate does. `seconds` takes a run's side, and its place among all the runs."""
    places = itertools.count()

    def smoke(wanted):
        return [cases != () and took(seconds(side, next(places))) for side, cases in enumerate(wanted)]

    def doubts(runs):
        return tuple(judged.case for judged in durations.judge(*runs) if judged.status == "undecided")

    runner = SimpleNamespace(smoke=smoke, is_repeated=True)
    rules = trials.plan(gate=Gate(repeat_budget="1h", time_budget="1h")).rules
    runs = sampling.run_smoke(runner, 2, rules, noise.Expected(), doubts)
    return [judged.status for judged in durations.judge(*runs)], len(runs[0])


def test_no_busy_stretch_makes_a_test_far_slower():
    for start, end in itertools.combinations(range(22), 2):
        busy = range(start, end)
        assert far_slower(lambda _, place, busy=busy: 5 if place in busy else 0.1)[0] == []
    assert far_slower(lambda side, _: 5 if side else 0.1) == (["regressed"], 3)


def test_a_test_that_is_sometimes_slow_at_the_old_pin_takes_more_runs():
    old = iter([0.1, 5, *[0.1] * 6])
    assert far_slower(lambda side, _: 5 if side else next(old)) == (["regressed"], 8)
