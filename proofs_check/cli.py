"""The `unlearn` command. Each subcommand is one library call, and heavy imports wait until it runs."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from proofs_check.options import CATALOGUE, EFFORTS
from proofs_check.stream.options import METHODS, PATTERNS

THOROUGH_MINUTES = 10


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="unlearn", description="Check and measure machine unlearning.")
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Any, summary: str) -> Any:
        # Options that are not given are left out, so that their defaults live in the library alone.
        sub = commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        sub.add_argument("--out", type=Path, default=Path("results", name), metavar="DIR", help="default: %(default)s")
        sub.add_argument("--seed", type=int, help="default: 0")
        sub.set_defaults(run=run)
        return sub.add_argument

    command("demo", _demo, "Check the paper's two basic bounds and run the default stream, in one report.")

    add = command("verify", _verify, "Check claims. Exits with 1 if one is violated or inconclusive.")
    add("names", nargs="*", metavar="CLAIM", help="a name, its part before a slash, or a pattern; default: all")
    add("--list", action="store_true", dest="listing", help="show the claims and stop")
    add("--effort", choices=EFFORTS, help=f"thorough also means --minutes {THOROUGH_MINUTES} unless that is given")
    add("--minutes", type=float, help="keep checking with new seeds for this long")
    add("--jobs", type=int, default=None, help="processes; default: one for each core")
    add("--claims", dest="catalogue", metavar="MODULE:NAME", help="your own claim or list of claims")

    add = command("stream", _stream, "Measure how cost grows over a stream of requests: strong or weak.")
    add(
        "--methods",
        nargs="*",
        metavar="NAME",
        help=f"from {', '.join(METHODS)} (default: all), or your own MODULE:FUNCTION",
    )
    add("--pattern", choices=PATTERNS, help="default: mixed")
    add("--requests", type=int, help="default: 1000")
    add(
        "--budget",
        type=float,
        metavar="SECONDS",
        help="for each method; default: 15, or 2 ms a request if that is more",
    )
    add("--data", metavar="FILE", help="an .npz; default: scikit-learn's digits, even against odd")
    add("--classes", nargs="+", metavar="LABEL", help="such as `3 8`, `0,1,2 3,4` or `all`")
    add("--l2", type=float, help="default: 0.01")
    add("--epsilon", type=float, help="default: 1")
    add("--delta", type=float, help="default: 1e-6")
    add("--steps", type=int, help="steps a request; the noise follows")
    add("--sigma", type=float, help="the noise; the steps follow (default: 0.007)")
    add("--calibration", choices=("exact", "paper"), help="default: exact")
    add("--xi", type=float, help="the weak variant takes i^(2 xi) times the steps; default: 1")
    return top


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(parser().parse_args(arguments))
    run, out = options.pop("run"), options.pop("out")
    try:
        if options.pop("listing", False):
            return _list(options.get("names", ()), options.get("catalogue", CATALOGUE))
        out.mkdir(parents=True, exist_ok=True)  # before the work, in case it cannot be written
        try:
            result, status = run(**options), 0
        except KeyboardInterrupt as interrupt:  # what was finished is still reported
            if not (result := getattr(interrupt, "result", None)):
                raise
            status = 130
        print(result.summary())
        print(f"\nReport: {result.write(out)}")
    except (ValueError, OSError) as error:
        print(f"unlearn: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return status or int(not result.ok)


def _list(names: Sequence[str], catalogue: str) -> int:
    from proofs_check.report import Table
    from proofs_check.verification import select

    print(Table(["Claim", "Statement"], [[each.name, each.statement] for each in select(names, catalogue)]))
    return 0


def _demo(**options: Any) -> Any:
    from proofs_check.demonstration import demo

    return demo(jobs=None, **options)


def _verify(**options: Any) -> Any:
    from proofs_check.verification import verify

    if options.get("effort") == "thorough":
        options.setdefault("minutes", THOROUGH_MINUTES)
    return verify(**options)


def _stream(methods: Sequence[str] | None = None, **options: Any) -> Any:
    from proofs_check.naming import resolve
    from proofs_check.stream.run import run_stream

    own: dict[str, Any] = {name: resolve(name) for name in methods or () if ":" in name}
    return run_stream(methods and [name for name in methods if name not in own], own=own, **options)
