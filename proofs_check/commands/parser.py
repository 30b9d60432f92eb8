"""The options of `unlearn`. Those that are not given are left out, so that their defaults live in the library alone.

Nothing that is imported here may import NumPy, so that `--help` is quick.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

from proofs_check.checking.claim import EFFORTS
from proofs_check.datasets import TASKS
from proofs_check.experiments.contrast import EXPERIMENTS, NETWORKS
from proofs_check.experiments.stream.options import CERTIFIED, EMPIRICAL, PATTERNS

type Add = Callable[..., object]  # a parser's `add_argument`
THOROUGH_MINUTES = 10
READING = ("classes", "label", "id_column", "task", "text", "header", "separator", "decimal", "encoding")
_METHODS = f"The certified ones are {', '.join(CERTIFIED)}. With torch there are also {', '.join(EMPIRICAL)}."


def parser() -> argparse.ArgumentParser:
    """The parser of `unlearn` and of its subcommands."""
    top = argparse.ArgumentParser(
        prog="unlearn",
        description="Check and measure machine unlearning. Each command prints a table, and writes results.json and "
        "a self-contained report.html.",
        epilog="The exit status is 0 if all went well, 1 if a check or a method failed, 2 if the options or the input "
        "cannot be used, and 130 after Ctrl-C.",
    )
    commands = top.add_subparsers(required=True, metavar="COMMAND", dest="command")

    def command(name: str, summary: str, details: str, *option_sets: Callable[[Add], None]) -> None:
        sub = commands.add_parser(
            name, help=summary, description=f"{summary} {details}", argument_default=argparse.SUPPRESS
        )
        for add_options in option_sets:
            add_options(sub.add_argument)
        sub.add_argument("--seed", type=int, metavar="N", help="The seed of every random choice. Default: 0.")
        out = Path("results", name)
        sub.add_argument(
            "--out", type=Path, default=out, metavar="DIR", help="Where to write the report. Default: %(default)s."
        )

    command(
        "demo",
        "Check the paper's two basic bounds and run the default stream.",
        "The bounds are Lemma 2.12 and Theorem 2.13, on every built-in loss. Both parts go in one report.",
    )
    command(
        "verify",
        "Check claims about the algorithms.",
        "It also writes junit.xml, and exits with 1 if a claim is violated or inconclusive.",
        _verify,
        _workers,
    )
    command(
        "stream",
        "Measure how cost grows over a stream of requests.",
        "Each method is judged strong or weak by Definition 2.8. After Ctrl-C or a kill, the same command resumes.",
        _stream,
        _stream_settings,
        _data,
    )
    command(
        "sweep",
        "Run short streams over methods, sizes, epsilons and seeds.",
        "It reports cost and accuracy, with their spread. After Ctrl-C or a kill, the same command resumes.",
        _sweep,
        _stream_settings,
        _data,
        _workers,
    )
    command(
        "audit",
        "Find lower bounds on epsilon, by attacking unlearners.",
        "It exits with 1 if a lower bound is above a certificate's epsilon.",
        _audit,
        _workers,
    )
    command(
        "contrast",
        "Measure deep and federated methods, beside the certified ones.",
        "It needs the empirical extra. After Ctrl-C or a kill, the same command resumes.",
        _contrast,
        _workers,
    )
    return top


def _count_or_file(text: str) -> int | Path:
    return int(text) if text.lstrip("-").replace("_", "").isdecimal() else Path(text)


def split(text: str) -> str | float:  # argparse puts this name in its message
    return "iid" if text.lower() == "iid" else float(text)


def _workers(add: Add) -> None:
    add("--jobs", type=int, default=None, metavar="N", help="How many processes to use. Default: one for each core.")
    add("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead. It needs the cluster extra.")


def _epsilon(add: Add) -> None:
    add("--epsilon", type=float, help="The epsilon that the paper's methods promise. Default: 1.")


def _delta(add: Add) -> None:
    add("--delta", type=float, help="The delta that the certified methods promise. Default: 1e-6.")


def _seeds(add: Add) -> None:
    add("--seeds", type=int, metavar="N", help="How many seeds to run, counting up from the first. Default: 3.")


def _verify(add: Add) -> None:
    add(
        "names",
        nargs="*",
        metavar="CLAIM",
        help="A claim's name, the part of it before a slash, or a shell pattern. Default: every claim.",
    )
    add("--list", action="store_true", dest="listing", help="Show the claims and their statements, and stop.")
    add(
        "--effort",
        choices=EFFORTS,
        help="Try a quarter of the usual number of cases, that number, or four times as many. A thorough run also "
        f"lasts {THOROUGH_MINUTES} minutes, unless the minutes are given.",
    )
    add("--minutes", type=float, help="Keep checking with new seeds for this long. Default: check each claim once.")
    add("--claims", dest="catalogue", metavar="MODULE:NAME", help="Check your own claim, or list of claims, instead.")


def _stream(add: Add) -> None:
    add(
        "--methods",
        nargs="*",
        metavar="NAME",
        help=f"The unlearners to run. {_METHODS} Your own is MODULE:FUNCTION, which takes a loss and returns an "
        "unfitted unlearner. Default: the certified ones that suit the data.",
    )
    add(
        "--requests",
        type=_count_or_file,
        metavar="N|FILE",
        help="How many requests to make, or a log of requests to replay. Default: 1000, or fewer if the records "
        "would run out.",
    )
    _epsilon(add)


def _sweep(add: Add) -> None:
    add(
        "--methods",
        nargs="+",
        metavar="NAME",
        help=f"The unlearners to run. {_METHODS} Default: secret, partitioned and the estimators that suit the data.",
    )
    add(
        "--sizes",
        nargs="+",
        type=int,
        metavar="N",
        help="The numbers of training records. Default: a quarter, a half and all of them.",
    )
    add("--epsilons", nargs="+", type=float, metavar="E", help="The values of epsilon. Default: 0.1, 1 and 10.")
    _seeds(add)
    add("--requests", type=int, metavar="N", help="How many requests each stream has. Default: 100.")


def _stream_settings(add: Add) -> None:
    patterns = " ".join(f"{name}: {meaning}." for name, meaning in PATTERNS.items())
    add("--pattern", choices=PATTERNS, help=f"The kind of requests. {patterns} Default: mixed.")
    add(
        "--group",
        type=int,
        metavar="N",
        help="How many records each request is for. The federated methods take them as one client. Default: 1.",
    )
    add(
        "--budget",
        type=float,
        metavar="SECONDS",
        help="Stop a method once its requests have taken this long. Default: 15, or 2 ms a request if that is more.",
    )
    add("--l2", type=float, help="The strength of the loss's penalty. Default: 0.01.")
    _delta(add)
    add("--steps", type=int, help="The paper's algorithms take this many steps a request, and the noise follows.")
    add("--sigma", type=float, help="The paper's algorithms add this much noise, and the steps follow. Default: 0.007.")
    add(
        "--calibration",
        choices=("exact", "paper"),
        help="Set the noise and the steps by the library's tighter bounds, or by the paper's formulas. Default: exact.",
    )
    add("--xi", type=float, help="At request i the weak variant takes i^(2 xi) times the steps. Default: 1.")


def _data(add: Add) -> None:
    add("--data", metavar="FILE", help="A CSV, TSV, Parquet, svmlight or .npz file. Default: scikit-learn's digits.")
    add("--label", metavar="COLUMN", help="The table's column to predict.")
    add("--id", dest="id_column", metavar="COLUMN", help="The table's column of ids. Default: row numbers, from 0.")
    add("--task", choices=TASKS, help="What the labels are for. Default: found from the labels, as the report says.")
    add(
        "--classes",
        nargs="+",
        metavar="LABEL",
        help="The labels to keep, such as '3 8', or 'all'. Labels that are joined by commas, as in '0,1,2 3,4', form "
        "one class.",
    )
    add("--text", nargs="+", metavar="COLUMN", help="Columns to read as text, though they look like numbers.")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="Whether the table has a header. Without one, its columns are named 1, 2 and so on.",
    )
    add("--separator", metavar="CHARACTER", help="The character between cells. Default: found from the file.")
    add("--decimal", metavar="MARK", help="A point or a comma. It settles numbers that read two ways, such as 1,234.")
    add("--encoding", help="The file's text encoding. Default: UTF-8.")


def _audit(add: Add) -> None:
    add(
        "--methods",
        nargs="+",
        metavar="NAME",
        help=f"The unlearners to audit. {_METHODS} Your own is MODULE:FUNCTION, which takes no arguments and returns "
        "an unfitted unlearner. Default: secret, perfect, logistic-regression and retrain.",
    )
    add("--trials", type=int, metavar="N", help="How many unlearned and retrained models to compare. Default: 1000.")
    add("--confidence", type=float, help="The least chance that each lower bound is right. Default: 0.999.")
    _epsilon(add)
    _delta(add)
    add("--steps", type=int, help="The paper's algorithms take this many steps a request.")


def _contrast(add: Add) -> None:
    add("experiments", nargs="*", metavar="EXPERIMENT", help=f"Any of {', '.join(EXPERIMENTS)}. Default: all.")
    add("--data", help="One of digits, mnist, fashion-mnist, cifar-10 and cifar-100, or an .npz file. Default: digits.")
    add("--folder", metavar="DIR", help="Where the named data are. Default: ~/.cache/convex-unlearning/NAME.")
    add("--download", action="store_true", help="Fetch the named data if they are not there.")
    add("--size", type=int, metavar="N", help="Use this many training records, and at most as many test records.")
    add(
        "--network",
        help=f"One of {', '.join(NETWORKS)}, or your own MODULE:FUNCTION, which takes shape, classes and seed and "
        "returns a module. Default: mlp.",
    )
    _seeds(add)
    add("--clients", nargs="+", type=int, metavar="N", help="The backdoor's numbers of clients. Default: 10.")
    add(
        "--participation",
        type=float,
        metavar="SHARE",
        help="The share of the clients that train in each round. Default: ten clients, or a tenth in the stream.",
    )
    add(
        "--splits",
        nargs="+",
        type=split,
        metavar="iid|BETA",
        help="How the backdoor's records are dealt to clients: evenly, or with this Dirichlet concentration. "
        "Default: iid.",
    )
    add("--rounds", nargs="+", type=int, metavar="N", help="The rounds of training before unlearning. Default: 100.")
    add("--recovery", type=int, metavar="N", help="The rounds of training after unlearning. Default: 10.")
    add(
        "--inset",
        type=int,
        metavar="PIXELS",
        help="How far the backdoor's trigger is from the corner. An inset of 3 suits the CNN. Default: 0.",
    )
    add("--epochs", type=int, metavar="N", help="The epochs of training for the record-level methods. Default: 10.")
    add("--shadows", type=int, metavar="N", help="How many shadow models the attacker trains. Default: 32.")
    add("--requests", type=int, metavar="N", help="How many requests the stream has. Default: 100.")
    add("--learning-rate", type=float, metavar="RATE", help="SGD's step. Default: 0.05, or 0.1 under 5,000 records.")
    add("--batch-size", type=int, metavar="N", help="The records in a batch. Default: 64, or 16 under 5,000 records.")
    add("--device", help="A torch device, such as cpu or cuda:1. Default: the best there is.")
