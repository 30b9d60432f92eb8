"""The table and the figure of a sweep's report."""

from collections import defaultdict
from typing import Any, NamedTuple

import matplotlib.figure
import numpy as np

from proofs_check.experiments.stream.options import METHODS
from proofs_check.report import Figure, Section, Table
from proofs_check.report.style import colour, legend, panels, spread

type Point = dict[str, Any]


class _Cell(NamedTuple):
    """What the points that differ only in their seed have in common."""

    method: str
    size: int
    epsilon: float


def _cells(points: list[Point]) -> dict[_Cell, list[Point]]:
    cells = defaultdict(list)
    for point in points:
        cells[_Cell(point["method"], point["size"], point["epsilon"])].append(point)
    return cells


def _measurements(points: list[Point]) -> list[str]:
    failures = [point["failure"] for point in points if "failure" in point]
    if failures:
        return [failures[0], "", "", ""]
    forms = {"passes": ".3g", "milliseconds": ".3g", "score": ".3f"}
    numbers = [spread([point[name] for point in points], form) for name, form in forms.items()]
    verdicts = {point["verdict"] + ("" if point["finished"] else ", ended by budget") for point in points}
    return [*numbers, "; ".join(sorted(verdicts))]


def table(points: list[Point]) -> Table:
    rows = [
        [cell.method, f"{cell.size:,}", f"{cell.epsilon:g}", *_measurements(seeds)]
        for cell, seeds in _cells(points).items()
    ]
    return Table(
        ["Method", "Records", "ε", "Passes", "Milliseconds", "Test score", "Verdict"],
        rows,
        "The mean over the seeds, with the least and the most. "
        "Cost is a request's; the score is the last release's accuracy, or R².",
    )


def _figure(settings: dict[str, Any], points: list[Point]) -> matplotlib.figure.Figure:
    cells = {cell: seeds for cell, seeds in _cells(points).items() if not any("failure" in each for each in seeds)}
    size = max(settings["sizes"])
    epsilon = settings["epsilons"][len(settings["epsilons"]) // 2]

    def draw(axes: Any, measurement: str, along: str, title: str) -> None:
        """One line for each method, at the largest size or at the middle ε."""
        ticks = settings[f"{along}s"]
        for method in settings["methods"]:
            middle = _Cell(method, size, epsilon)
            line = [
                (tick, np.mean([point[measurement] for point in cells[cell]]))
                for tick in ticks
                if (cell := middle._replace(**{along: tick})) in cells
            ]
            axes.plot(*np.reshape(line, (-1, 2)).T, marker="o", color=colour(list(METHODS).index(method)), label=method)
        axes.set(title=title, xscale="log", xlabel="records" if along == "size" else "ε")
        if cells and measurement != "score":
            axes.set_yscale("log")
        axes.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
        axes.set_xticks([], minor=True)

    figure, (time, passes, score) = panels(1, 3, 3.8)
    draw(time, "milliseconds", "size", f"Milliseconds a request, ε = {epsilon:g}")
    draw(passes, "passes", "epsilon", f"Passes a request, {size:,} records")
    draw(score, "score", "size", f"Test score, ε = {epsilon:g}")
    legend(figure, time)
    return figure


def section(settings: dict[str, Any], points: list[Point]) -> Section:
    about = "Data: {data}. Each point is a stream of {requests:,} requests, run with {seeds} seeds.".format(**settings)
    figure = Figure("sweep", _figure(settings, points), "Means over the seeds.")
    return Section("Cost and accuracy by size and ε", [about, *settings["notes"], figure, table(points)])
