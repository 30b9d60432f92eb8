"""One look for every figure."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct under colour blindness, and six more.
COLOURS = (
    "#0072B2",
    "#009E73",
    "#E69F00",
    "#D55E00",
    "#CC79A7",
    "#000000",
    "#56B4E9",
    "#8C564B",
    "#7F3C8D",
    "#999933",
    "#117777",
    "#888888",
    "#332288",
)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def panels(rows: int, columns: int, height: float, **shared: Any) -> tuple[Figure, list[Any]]:
    """A figure as wide as the page, and its axes row by row."""
    figure = Figure(figsize=(10, height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.grid(color="#e8e8e8", linewidth=0.6)
        each.set_axisbelow(True)
    return figure, axes


def literal(text: str) -> str:
    """Keep Matplotlib from reading a user's text as mathematics."""
    return text.replace("$", r"\$")


def spread(values: Any, form: str) -> str:
    """The mean, with the least and the most if they differ."""
    mean, low, high = (format(float(each(values)), form) for each in (np.mean, np.min, np.max))
    return mean if low == high else f"{mean} ({low} to {high})"


def band(axes: Any, x: Any, runs: Any, index: int, label: str, middle: Any = None) -> None:
    """The mean of some runs' curves, or `middle`, in a band that spans them."""
    axes.plot(x, np.mean(runs, axis=0) if middle is None else middle, marker=".", color=colour(index), label=label)
    axes.fill_between(x, np.min(runs, axis=0), np.max(runs, axis=0), color=colour(index), alpha=0.15, linewidth=0)


def legend(figure: Figure, axes: Any) -> None:
    """Of one panel's lines, under all the panels."""
    lines, labels = axes.get_legend_handles_labels()
    figure.legend(lines, labels, loc="outside lower center", ncols=len(lines) if len(lines) <= 6 else 5, frameon=False)
