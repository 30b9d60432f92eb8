"""The figures of a stream's report. Every point drawn was measured."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter, PercentFormatter

from proofs_check.experiments.stream.growth import binned, judged_costs, usual_requests
from proofs_check.experiments.stream.measure import LEAST_ERROR, Run
from proofs_check.experiments.stream.options import METHODS
from proofs_check.report.style import colour, literal, panels

DASHES = ("-", (0, (4, 2)), (0, (1.5, 1.5)))  # so that equal lines stay visible


def _line(runs: list[Run], run: Run) -> dict[str, Any]:
    """A built-in method always has the same look, and the user's own get others."""
    own = [each.name for each in runs if each.name not in METHODS]
    index = [*METHODS, *own].index(run.name)
    return {"color": colour(index), "linestyle": DASHES[index % len(DASHES)], "linewidth": 1.6}


def _legend(figure: Figure, runs: list[Run], guides: Sequence[Line2D] = ()) -> None:
    lines = [Line2D([], [], **_line(runs, run)) for run in runs]
    names = [literal(run.name) for run in runs] + [str(guide.get_label()) for guide in guides]
    figure.legend([*lines, *guides], names, loc="outside lower center", ncols=4, frameon=False)
    _plain_ticks(figure)


def _plain_ticks(figure: Figure) -> None:
    for each in figure.axes:
        each.set_xlim(left=0.9)
        if each.get_yscale() == "log":  # two decades at least, so that whole powers of ten can label it
            low, high = each.get_ylim()
            each.set_ylim(min(low, high / 100), high * 1.3)
            each.yaxis.set_minor_formatter(NullFormatter())
        each.xaxis.set_minor_formatter(NullFormatter())


def _column(run: Run, name: str) -> Any:
    return np.array([getattr(sample, name) for sample in run.samples])


def cost(runs: list[Run]) -> Figure:
    figure, axes = panels(1, 3, 4.0, sharex=True)
    for run in runs:
        numbers = np.arange(1, len(run.sizes) + 1)
        usual = usual_requests(run.refit)
        judged = judged_costs(run.passes, usual)
        first = next(passes for passes in judged[usual] if passes)
        for each, values in zip(axes, (judged / first, run.passes, run.seconds * 1e3), strict=True):
            x, y = binned(numbers[usual], values[usual], 40)
            each.plot(x, np.where(y > 0, y, np.nan), **_line(runs, run))
            each.plot(numbers[~usual][:500], values[~usual][:500], "*", color=_line(runs, run)["color"], markersize=8)
            if not run.finished:
                each.plot(x[-1], y[-1], "s", color=_line(runs, run)["color"], markersize=5)
    span = np.geomspace(1, max(len(run.sizes) for run in runs), 50)
    guides = axes[0].plot(span, 1 + np.log(span), color="#bbbbbb", linewidth=1, label="1 + log i")
    for each, title in zip(axes, ("Growth, $C_i/C_1$", "Passes over the current data", "Milliseconds"), strict=True):
        each.set(xscale="log", yscale="log", xlabel="request i", title=title)
    _legend(figure, runs, guides)
    return figure


def accuracy(runs: list[Run], regression: bool) -> Figure:
    figure, (risk, test) = panels(1, 2, 3.9, sharex=True)
    for run in runs:
        numbers = _column(run, "request")
        style = _line(runs, run) | {"marker": ".", "markersize": 4, "linewidth": 1}
        risk.plot(numbers, np.maximum(_column(run, "excess_risk"), LEAST_ERROR), **style)
        test.plot(numbers, _column(run, "test_accuracy"), **style)
    risk.set(xscale="log", xlabel="request i", title="Excess risk")
    if any(np.isfinite(_column(run, "excess_risk")).any() for run in runs):
        risk.set(yscale="log")
    test.set(xlabel="request i", title="Test R²" if regression else "Test accuracy")
    if not regression:
        test.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    _legend(figure, runs)
    return figure


def distance(runs: list[Run], observed: list[Run]) -> Figure:
    columns = min(len(observed), 3 if len(observed) < 7 else 4)
    rows = math.ceil(len(observed) / columns)
    figure, axes = panels(rows, columns, 2.3 * rows + 0.4, sharex=True)
    for each, run in zip(axes, observed, strict=False):
        shade = _line(runs, run)["color"]
        numbers = _column(run, "request")
        true = _column(run, "true_distance")
        precision = _column(run, "distance_precision")
        clear = true > 2 * precision
        each.plot(numbers, _column(run, "certified_distance"), color=shade, linewidth=1.4, marker="_")
        each.plot(numbers[clear], true[clear], "o", color=shade, markersize=3)
        each.plot(numbers[~clear], (true + precision)[~clear], "v", color=shade, markersize=4, fillstyle="none")
        each.set(xscale="log", yscale="log", title=literal(run.name))
    for each in axes[len(observed) :]:
        each.remove()
    for each in axes[len(observed) - columns : len(observed)]:  # the lowest panel of each column
        each.tick_params(labelbottom=True)
    _plain_ticks(figure)
    figure.supxlabel("request i", fontsize="medium")
    figure.supylabel("distance to the optimum", fontsize="medium")
    return figure
