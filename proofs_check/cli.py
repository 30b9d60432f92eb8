"""The `unlearn` command. Each subcommand is one library call, and heavy imports wait until it runs."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import proofs_check
from proofs_check.commands.choices import CATALOGUE
from proofs_check.commands.parser import READING, THOROUGH_MINUTES, parser
from proofs_check.runtime.resolve import resolve


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(parser().parse_args(arguments))
    command, out = options.pop("command"), options.pop("out")
    try:
        if options.pop("listing", False):
            return _list(options.get("names", ()), options.get("catalogue", CATALOGUE))
        out.mkdir(parents=True, exist_ok=True)  # before the work, in case it cannot be written
        try:
            result, status = _run(command, out, options), 0
        except KeyboardInterrupt as interrupt:  # what was finished is still reported
            if command in ("stream", "sweep", "contrast"):
                print("unlearn: interrupted; the same command resumes", file=sys.stderr)
            if not (result := getattr(interrupt, "result", None)):
                raise
            status = 130
        page = result.write(out)
        print(f"{result.summary()}\n\nReport: {page}")
    except (ValueError, OSError, ImportError) as error:
        from proofs_check.report.page import printable

        print("unlearn:", *map(printable, str(error).splitlines()), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return status or int(not result.ok)


def _list(names: Sequence[str], catalogue: str) -> int:
    from proofs_check.commands.verify import select
    from proofs_check.report import Table

    print(Table(["Claim", "Statement"], [[each.name, each.statement] for each in select(names, catalogue)]))
    return 0


def _run(command: str, out: Path, options: dict[str, Any]) -> Any:
    if command in ("stream", "audit") and (methods := options.get("methods")):
        options["own"] = {name: resolve(name) for name in methods if ":" in name}
        options["methods"] = [name for name in methods if ":" not in name]
    match command:
        case "demo":
            return proofs_check.demo(jobs=None, **options)
        case "verify":
            options.setdefault("minutes", THOROUGH_MINUTES * (options.get("effort") == "thorough"))
            return proofs_check.verify(**options)
        case "stream":
            return proofs_check.run_stream(resume=out, **options)
        case "sweep":
            reading = {name: options.pop(name) for name in READING if name in options}
            return proofs_check.sweep(resume=out, reading=reading, **options)
        case "audit":
            return proofs_check.run_audits(**options)
    if ":" in options.get("network", ""):
        options["network"] = resolve(options["network"])
    return proofs_check.run_contrast(resume=out, **options)
