"""The `unlearn` command. Each subcommand is one library call, and heavy imports wait until it runs."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import proofs_check
from proofs_check.checking.claim import CATALOGUE
from proofs_check.commands.parser import READING, THOROUGH_MINUTES, parser
from proofs_check.runtime.resolve import resolve

# The exit statuses.
PASSED = 0
FAILED = 1
REFUSED = 2
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `unlearn` with these arguments, or with the process's, and return its exit status."""
    options = vars(parser().parse_args(arguments))
    command = options.pop("command")
    out = options.pop("out")
    try:
        if options.pop("listing", False):
            _list_claims(options.get("names", ()), options.get("catalogue", CATALOGUE))
            return PASSED
        return _run_and_report(command, out, options)
    except (ValueError, OSError, ImportError) as error:
        from proofs_check.report.page import printable

        print("unlearn:", *map(printable, str(error).splitlines()), file=sys.stderr)
        return REFUSED
    except KeyboardInterrupt:
        return INTERRUPTED


def _list_claims(names: Sequence[str], catalogue: str) -> None:
    from proofs_check.commands.verify import select
    from proofs_check.report import Table

    print(Table(["Claim", "Statement"], [[claim.name, claim.statement] for claim in select(names, catalogue)]))


def _run_and_report(command: str, out: Path, options: dict[str, Any]) -> int:
    out.mkdir(parents=True, exist_ok=True)  # before the work, in case it cannot be written
    try:
        result = _run(command, out, options)
        status = PASSED if result.ok else FAILED
    except KeyboardInterrupt as interrupt:
        if command in ("stream", "sweep", "contrast"):
            print("unlearn: interrupted; the same command resumes", file=sys.stderr)
        result = getattr(interrupt, "result", None)  # what was finished is still reported
        if result is None:
            raise
        status = INTERRUPTED
    page = result.write(out)
    print(f"{result.summary()}\n\nReport: {page}")
    return status


def _run(command: str, out: Path, options: dict[str, Any]) -> Any:
    if command in ("stream", "audit") and (methods := options.get("methods")):
        options["own"] = {name: resolve(name) for name in methods if ":" in name}
        options["methods"] = [name for name in methods if ":" not in name]
    match command:
        case "demo":
            return proofs_check.demo(jobs=None, **options)
        case "verify":
            if options.get("effort") == "thorough":
                options.setdefault("minutes", THOROUGH_MINUTES)
            return proofs_check.verify(**options)
        case "stream":
            return proofs_check.run_stream(resume=out, **options)
        case "sweep":
            reading = {name: options.pop(name) for name in READING if name in options}
            return proofs_check.sweep(resume=out, reading=reading, **options)
        case "audit":
            return proofs_check.run_audits(**options)
        case "contrast":
            if ":" in options.get("network", ""):
                options["network"] = resolve(options["network"])
            return proofs_check.run_contrast(resume=out, **options)
