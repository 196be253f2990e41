"""Running the built-in suite on each side."""

import itertools
import queue
import statistics
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from gpuvendor.checks import workers
from gpuvendor.checks.sampling import Wanted
from gpuvendor.checks.workers import Reply, Worker
from gpuvendor.config.settings import Target
from gpuvendor.environments.run import RunEnvironment
from gpuvendor.errors import EnvironmentFault
from gpuvendor.system import cache, console, process
from gpuvendor.verdict.model import Metric
from gpuvendor.verdict.plan import matches
from gpuvendor.verdict.results import Result, Results
from gpuvendor.verdict.statistics import middle_mean

MOST_WORKERS = 6  # for each side
WORKER_MEMORY = 3 << 30  # of the GPU's: a context, cuDNN's kernels and the largest case
MOST_HANGS = 6  # after so many on one side, waiting for the rest would tell nothing new
BLOCKS = 3  # of ABBA, for each pair of processes
RUNS = 5  # in each block
PLANS = 5  # that each process times
PLAN_SECONDS = 0.05  # or as few as two, if they take this long


class Suite:
    def __init__(
        self,
        target: Target,
        sides: Sequence[RunEnvironment],
        only: Sequence[str],
        step: console.Step,
        gpu_memory: int,
    ) -> None:
        self.target, self.sides, self.only, self.step = target, sides, only, step
        self.traces = [cache.temporary() for _ in sides]
        room = min(process.cores(), gpu_memory // WORKER_MEMORY) // len(sides)
        self.width = max(1, min(MOST_WORKERS, room))

    @contextmanager
    def _teams(self, count: int) -> Iterator[list[list[Worker]]]:
        """Fresh workers; a team has one of each side."""
        teams = [[Worker(*each) for each in zip(self.sides, self.traces, strict=True)] for _ in range(count)]
        everyone = list(itertools.chain(*teams))
        try:
            yield teams
        finally:
            process.in_parallel(Worker.close, everyone, len(everyone))

    def _cases(self, gate: str) -> list[str]:
        with closing(Worker(self.sides[0], self.traces[0])) as worker:
            reply = worker.ask("list", gate=gate, families=self.target.suite)
        if "cases" not in reply:
            raise EnvironmentFault(
                f"the suite's worker does not start: {reply['error']}", "Install gpuvendor again."
            )
        return [
            case for case in reply["cases"] if not self.only or any(matches(case, glob) for glob in self.only)
        ]

    def smoke(self, wanted: Sequence[Wanted]) -> list[Results]:
        every = self._cases("smoke") if None in wanted else []
        asked = [every if cases is None else cases for cases in wanted]
        results: list[Results] = [{} for _ in self.sides]
        pending: list[queue.SimpleQueue[str | None]] = [queue.SimpleQueue() for _ in self.sides]
        hung: list[list[str]] = [[] for _ in self.sides]
        width = max(1, min(self.width, max(map(len, asked)) // 4))
        for line, cases in zip(pending, asked, strict=True):
            for case in [*cases, *[None] * width]:
                line.put(case)

        def work(task: tuple[int, Worker]) -> None:
            side, worker = task
            for case in iter(pending[side].get, None):
                if len(hung[side]) >= MOST_HANGS:
                    results[side][case] = Result("skipped", f"not run, after {MOST_HANGS} cases hung")
                    continue
                reply = worker.ask("check", case=case)
                results[side][case] = workers.result(reply)
                hung[side] += [case] * ("hung" in reply)
                self.step.detail = f"{sum(map(len, results))} of {sum(map(len, asked))} cases"

        with self._teams(width) as teams:
            process.in_parallel(
                work, [task for team in teams for task in enumerate(team)], width * len(self.sides)
            )
        return [{case: side[case] for case in cases} for side, cases in zip(results, asked, strict=True)]

    def sample(self, wanted: Wanted, count: int) -> Iterator[Sequence[Results]]:
        """Processes start and plan together, which takes the host's cores; they are timed one at a time."""
        cases = self._cases("perf") if wanted is None else wanted
        for start in range(0, count, self.width):
            with self._teams(min(self.width, count - start)) as teams:
                rounds: list[list[Results]] = [[{} for _ in team] for team in teams]
                for case in cases:
                    self.step.detail = case
                    for timings, measured in zip(rounds, _measure(teams, case), strict=True):
                        for side, each in zip(timings, measured, strict=True):
                            side[case] = each
            yield from rounds


def _measure(teams: list[list[Worker]], case: str) -> list[list[Result]]:
    everyone = list(itertools.chain(*teams))
    replies: dict[Worker, list[Reply]] = {worker: [] for worker in everyone}

    def ask(worker: Worker, op: str, **fields: int) -> None:
        if all(reply.get("status") == "passed" for reply in replies[worker]):
            replies[worker].append(worker.ask(op, case=case, **fields))

    def plan(worker: Worker) -> None:
        """The first plan is not timed: it loads libraries, and fills a disk cache for the next process."""
        for _ in range(1 + PLANS):
            ask(worker, "prepare")
            timed = [reply.get("plan", 0) for reply in replies[worker][1:]]
            if len(timed) > 1 and sum(timed) > PLAN_SECONDS:
                break

    process.in_parallel(plan, everyone, len(everyone))
    for number, team in enumerate(teams):
        first = team[:: -1 if number % 2 else 1]
        for worker in [*first, *reversed(first)] * BLOCKS:
            ask(worker, "time", runs=RUNS)
    process.in_parallel(lambda worker: ask(worker, "release"), everyone, len(everyone))
    return [[_metrics(replies[worker]) for worker in team] for team in teams]


def _metrics(replies: list[Reply]) -> Result:
    if replies[-1].get("status") != "passed":
        return workers.result(replies[-1])
    metrics: dict[Metric, float] = {
        "time": middle_mean([seconds for reply in replies for seconds in reply.get("time", ())]),
        "host": statistics.median(seconds for reply in replies for seconds in reply.get("host", ())),
        "plan": statistics.median_low(reply["plan"] for reply in replies[1:] if "plan" in reply),
        "workspace": max(reply.get("workspace", 0) for reply in replies),
    }
    return Result("passed", metrics=metrics)
