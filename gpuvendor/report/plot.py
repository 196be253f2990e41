"""Where each case's ratio, interval and gate fall on a logarithmic axis, in percent of its width."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gpuvendor.verdict.model import BLOCKING, OPEN, Finding, Measure, Report

# The axis spans the first of these factors, each way, that holds every ratio and gate.
_SPANS = (1.05, 1.1, 1.2, 1.5, 2.0, 4.0)
_MARGIN = 4.0


class Row(NamedTuple):
    finding: Finding
    measure: Measure
    ratio: float
    low: float
    high: float
    limit: float | None
    clipped: bool  # the ratio lies past the end of the axis


class Plot(NamedTuple):
    title: str
    ticks: list[tuple[float, float]]  # position and ratio
    rows: list[Row]


def plots(report: Report) -> list[Plot]:
    """One plot for each cell, target and metric, the worst case first."""
    groups: dict[str, list[tuple[Finding, Measure, float]]] = {}
    for finding in report.findings:
        if (measure := finding.measure) and measure.ratio is not None and not math.isnan(measure.ratio):
            title = f"{finding.cell} {finding.target}: {measure.name}"
            groups.setdefault(title, []).append((finding, measure, measure.ratio))
    return [_plot(title, cases) for title, cases in groups.items()]


def _plot(title: str, cases: Sequence[tuple[Finding, Measure, float]]) -> Plot:
    marks = [value for _, measure, ratio in cases for value in (ratio, measure.limit or 1)]
    span = next((span for span in _SPANS if all(1 / span <= mark <= span for mark in marks)), _SPANS[-1])

    def at(ratio: float) -> float:
        offset = math.log(ratio, span) * (50 - _MARGIN) if ratio > 0 else -math.inf
        return round(min(99.0, max(1.0, 50 + offset)), 2)

    rows = [
        Row(
            finding,
            measure,
            at(ratio),
            at(ratio if measure.low is None else measure.low),
            at(ratio if measure.high is None else measure.high),
            at(measure.limit) if measure.limit else None,
            not 1 / span <= ratio <= span,
        )
        for finding, measure, ratio in cases
    ]
    rows.sort(key=lambda row: (row.finding.status not in (*BLOCKING, *OPEN), -(row.measure.ratio or 0)))
    return Plot(title, [(at(ratio), ratio) for ratio in (1 / span, 1, span)], rows)
