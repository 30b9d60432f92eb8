"""The parts of a report, and writing them out. Users' text is escaped everywhere."""

import base64
import contextlib
import contextvars
import json
import math
import os
import platform
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from importlib.metadata import version
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import matplotlib.figure
import numpy as np
from tqdm import tqdm


def printable(text: str) -> str:
    """With a question mark for each character that could steer a terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""

    def __str__(self) -> str:
        lines = [list(map(printable, row)) for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        return "\n".join("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines)


@dataclass(frozen=True)
class Figure:
    name: str  # of its files
    drawing: matplotlib.figure.Figure
    caption: str


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[str | Table | Figure]
    listings: dict[str, str] = field(default_factory=dict)  # title: verbatim text


_QUIET = contextvars.ContextVar("quiet", default=False)


def progress[T](items: Iterable[T], label: str, total: int | None) -> Iterable[T]:
    """Show a bar, on a terminal only."""
    return tqdm(items, desc=label, total=total, leave=False, disable=_QUIET.get() or not sys.stderr.isatty())


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """No bars, as inside a task that has one already."""
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)


def environment() -> dict[str, str]:
    """The versions and the machine that results came from."""
    names = ["convex-unlearning", "numpy", "scipy", "hypothesis"]
    if find_spec("cvxpy") is not None:  # it has no build for Python 3.15
        names.append("cvxpy")
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    return {name: version(name) for name in names} | {"Python": platform.python_version(), "on": machine}


def plain(value: Any) -> Any:
    """`value` as strict JSON's types, with null for NaN and infinity.

    Finite arrays stay, to be listed one at a time.
    """
    if is_dataclass(value):
        return {each.name: plain(getattr(value, each.name)) for each in fields(value) if not each.name.startswith("_")}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value if np.isfinite(value).all() else plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def draw(figure: Figure, folder: Path) -> str:
    """Write it as PDF and SVG. Returns the SVG in base 64."""
    with matplotlib.rc_context({"pdf.fonttype": 42, "svg.hashsalt": figure.name}):
        figure.drawing.savefig(folder / f"{figure.name}.pdf", metadata={"CreationDate": None})
        figure.drawing.set_layout_engine("none")  # laying it out again would take as long as drawing it
        figure.drawing.savefig(folder / f"{figure.name}.svg", metadata={"Date": None})
    return base64.b64encode((folder / f"{figure.name}.svg").read_bytes()).decode()


def write(out: str | PathLike[str], title: str, sections: Sequence[Section], results: dict[str, Any]) -> Path:
    """Write results.json, report.html, and each figure as SVG and PDF. Returns the report's path."""
    folder = Path(out)
    setting = environment()
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "results.json", "w", encoding="utf-8") as file:
        everything = plain(results | {"environment": setting})
        json.dump(everything, file, allow_nan=False, default=lambda array: array.tolist())
    figures = [block for section in sections for block in section.blocks if isinstance(block, Figure)]
    images = {figure.name: draw(figure, folder) for figure in figures}
    templates = jinja2.Environment(loader=jinja2.PackageLoader("proofs_check.report", "."), autoescape=True)
    page = templates.get_template("page.html").render(title=title, sections=sections, images=images, setting=setting)
    (folder / "report.html").write_text(page, encoding="utf-8")
    return folder / "report.html"
