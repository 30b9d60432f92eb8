"""The options of `unlearn`. Those that are not given are left out, so that their defaults live in the library alone."""

import argparse
from pathlib import Path
from typing import Any

from proofs_check.commands.choices import EFFORTS, EXPERIMENTS, NETWORKS
from proofs_check.experiments.stream.options import CERTIFIED, EMPIRICAL, PATTERNS, TASKS

THOROUGH_MINUTES = 10
READING = "classes", "label", "id_column", "task", "text", "header", "separator", "decimal", "encoding"
_METHODS = f"from {', '.join(CERTIFIED)}; with torch, {', '.join(EMPIRICAL)}"


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="unlearn", description="Check and measure machine unlearning.")
    commands = top.add_subparsers(required=True, metavar="COMMAND", dest="command")
    for name, summary, parts in (
        ("demo", "Check the paper's two basic bounds and run the default stream, in one report.", ()),
        ("verify", "Check claims. Exits with 1 if one is violated or inconclusive.", (_verify, _workers)),
        ("stream", "Measure how cost grows over a stream of requests: strong or weak.", (_stream, _model, _data)),
        ("sweep", "Run short streams over methods, sizes, epsilons and seeds.", (_sweep, _model, _data, _workers)),
        ("audit", "Find lower bounds on epsilon. Exits with 1 if one is above a certificate's.", (_audit, _workers)),
        ("contrast", "Measure deep and federated methods, beside the certified ones.", (_contrast, _workers)),
    ):
        sub = commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        sub.add_argument("--out", type=Path, default=Path("results", name), metavar="DIR", help="default: %(default)s")
        sub.add_argument("--seed", type=int, help="default: 0")
        for part in parts:
            part(sub.add_argument)
    return top


def _count_or_file(text: str) -> int | Path:
    return int(text) if text.lstrip("-").replace("_", "").isdecimal() else Path(text)


def split(text: str) -> str | float:  # argparse puts this name in its message
    return "iid" if text.lower() == "iid" else float(text)


def _workers(add: Any) -> None:
    add("--jobs", type=int, default=None, help="processes; default: one for each core")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster instead")


def _verify(add: Any) -> None:
    add("names", nargs="*", metavar="CLAIM", help="a name, its part before a slash, or a pattern; default: all")
    add("--list", action="store_true", dest="listing", help="show the claims and stop")
    add("--effort", choices=EFFORTS, help=f"thorough also means --minutes {THOROUGH_MINUTES} unless that is given")
    add("--minutes", type=float, help="keep checking with new seeds for this long")
    add("--claims", dest="catalogue", metavar="MODULE:NAME", help="your own claim or list of claims")


def _stream(add: Any) -> None:
    add(
        "--methods",
        nargs="*",
        metavar="NAME",
        help=f"{_METHODS}; or your own MODULE:FUNCTION; default: the certified ones",
    )
    add("--requests", type=_count_or_file, metavar="N|FILE", help="how many (default: 1000), or a log to replay")
    add("--epsilon", type=float, help="default: 1")


def _sweep(add: Any) -> None:
    add("--methods", nargs="+", metavar="NAME", help=f"{_METHODS}; default: secret, partitioned and the estimators")
    add("--sizes", nargs="+", type=int, metavar="N", help="default: a quarter, a half and all of the records")
    add("--epsilons", nargs="+", type=float, metavar="E", help="default: 0.1 1 10")
    add("--seeds", type=int, help="how many; default: 3")
    add("--requests", type=int, help="in each stream; default: 100")


def _model(add: Any) -> None:
    add("--pattern", choices=PATTERNS, help="default: mixed")
    add("--group", type=int, metavar="N", help="records in a request, which are one client; default: 1")
    add("--budget", type=float, metavar="SECONDS", help="for each method; default: 15, or 2 ms a request if more")
    add("--l2", type=float, help="default: 0.01")
    add("--delta", type=float, help="default: 1e-6")
    add("--steps", type=int, help="steps a request; the noise follows")
    add("--sigma", type=float, help="the noise; the steps follow (default: 0.007)")
    add("--calibration", choices=("exact", "paper"), help="default: exact")
    add("--xi", type=float, help="the weak variant takes i^(2 xi) times the steps; default: 1")


def _data(add: Any) -> None:
    add("--data", metavar="FILE", help="CSV, TSV, Parquet, svmlight or .npz; default: scikit-learn's digits")
    add("--label", metavar="COLUMN", help="a table's column to predict")
    add("--id", dest="id_column", metavar="COLUMN", help="its column of ids; default: row numbers from 0")
    add("--task", choices=TASKS, help="default: by the labels, and the report says which")
    add("--classes", nargs="+", metavar="LABEL", help="such as `3 8`, `0,1,2 3,4` or `all`")
    add("--text", nargs="+", metavar="COLUMN", help="columns that are text, though they look like numbers")
    add("--header", action=argparse.BooleanOptionalAction, help="without one, columns are named 1, 2, ...")
    add("--separator", metavar="CHARACTER", help="default: found from the file")
    add("--decimal", metavar="MARK", help="a point or a comma, where a number such as 1,234 reads both ways")
    add("--encoding", help="default: UTF-8")


def _audit(add: Any) -> None:
    add("--methods", nargs="+", metavar="NAME", help=f"{_METHODS}; or your own MODULE:FUNCTION")
    add("--trials", type=int, help="default: 1000")
    add("--confidence", type=float, help="default: 0.999")
    add("--epsilon", type=float, help="default: 1")
    add("--delta", type=float, help="default: 1e-6")
    add("--steps", type=int, help="steps a request, for the paper's algorithms")


def _contrast(add: Any) -> None:
    add("experiments", nargs="*", metavar="EXPERIMENT", help=f"from {', '.join(EXPERIMENTS)}; default: all")
    add("--data", help="digits (default), mnist, fashion-mnist, cifar-10, cifar-100 or an .npz file")
    add("--folder", metavar="DIR", help="where the named data are; default: ~/.cache/convex-unlearning/NAME")
    add("--download", action="store_true", help="fetch them if they are not there")
    add("--size", type=int, help="use this many training records, and at most as many test records")
    add("--network", help=f"{', '.join(NETWORKS)} or your own MODULE:FUNCTION; default: mlp")
    add("--seeds", type=int, help="how many; default: 3")
    add("--clients", nargs="+", type=int, metavar="N", help="default: 10")
    add("--participation", type=float, metavar="SHARE", help="of the clients in a round; default: ten of them")
    add("--splits", nargs="+", type=split, metavar="iid|BETA", help="Dirichlet's concentration; default: iid")
    add("--rounds", nargs="+", type=int, metavar="N", help="before unlearning; default: 100")
    add("--recovery", type=int, metavar="N", help="rounds after it; default: 10")
    add("--inset", type=int, metavar="PIXELS", help="of the trigger from the corner; default: 0, and 3 suits the CNN")
    add("--epochs", type=int, help="for the record-level methods; default: 10")
    add("--shadows", type=int, help="the attacker's models; default: 32")
    add("--requests", type=int, help="in the stream; default: 100")
    add("--learning-rate", type=float, help="default: 0.05, or 0.1 under 5,000 records")
    add("--batch-size", type=int, help="default: 64, or 16 under 5,000 records")
    add("--device", help="such as cpu or cuda:1; default: the best there is")
