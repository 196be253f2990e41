"""Confidence intervals for paired log ratios.

The unit is a pair of processes, one old and one new, since runs within a process share its luck: where
its memory lies, and which cores it got. From ten pairs on, a fifth is trimmed from each end (Tukey and
McLaughlin's interval), so that a disturbed pair neither moves the estimate nor widens it for long.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

TRIM = 0.2
TRIM_FROM = 10
# A verdict is safe only if every case is, so the chance of clearing a slow one needs no correction.
FALSE_PASS = 0.001
# Any one case can make it unsafe, so this chance is shared out among them.
FALSE_ALARM = 0.01


class Interval(NamedTuple):
    ratio: float
    low: float
    high: float


def middle_mean(times: Sequence[float]) -> float:
    """Without the outer tenths. A small kernel's times alternate between two values, so a median jumps."""
    cut = len(times) // 10
    return fmean(sorted(times)[cut : len(times) - cut])


def interval(log_ratios: Sequence[float], cases: int) -> Interval:
    import numpy as np  # here, since these take longer to import than most commands take to run
    from scipy.special import stdtrit

    ordered, count = np.sort(log_ratios), len(log_ratios)
    cut = int(TRIM * count) if count >= TRIM_FROM else 0
    kept = ordered[cut : count - cut]
    centre = float(kept.mean())
    if count < 2:
        return Interval(math.exp(centre), 0.0, math.inf)
    error = math.sqrt(np.clip(ordered, kept[0], kept[-1]).var() * count / (len(kept) * (len(kept) - 1)))
    low, high = stdtrit(len(kept) - 1, [FALSE_ALARM / cases, 1 - FALSE_PASS]) * error + centre
    return Interval(*(math.exp(min(bound, 700.0)) for bound in (centre, low, high)))


def chance_of_excess(events: int, runs: int, other_events: int, other_runs: int) -> float:
    """The chance that one side has at least so many of the events, if both have the same rate."""
    from scipy.special import bdtrc

    return float(bdtrc(events - 1, events + other_events, runs / (runs + other_runs))) if events else 1.0
