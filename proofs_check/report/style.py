"""One look for every figure."""

from typing import Any

from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct under colour blindness, and four more.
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
)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def panels(rows: int, columns: int, height: float, **shared: Any) -> tuple[Figure, list[Any]]:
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
