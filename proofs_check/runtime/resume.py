"""Keep unfinished work on disk, where the same command finds it again."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Sequence
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import joblib

from proofs_check import report
from proofs_check.report.page import plain
from proofs_check.runtime.workers import Workers


def folder_for(base: str | PathLike[str] | None, *identity: object) -> Path | None:
    """A folder in `base` that is named for the settings and the data, so that other runs never mix with it."""
    if base is None:
        return None
    folder = Path(base, f"unfinished-{joblib.hash((version('convex-unlearning'), identity))[:12]}")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # saved models hold the user's records
    return folder


def discard(folder: Path | None) -> None:
    if folder is not None and folder.exists():
        shutil.rmtree(folder)


def file_name(text: str) -> str:
    """Safe for any text, and still readable."""
    readable = "".join(each for each in text if each.isascii() and each.isalnum())
    digest = hashlib.sha256(text.encode()).hexdigest()
    return f"{readable[:40]}-{digest[:8]}"


def write_json(path: Path, value: Any) -> None:
    """Whole or not at all."""
    draft = path.with_suffix(".draft")
    with open(draft, "w", encoding="utf-8") as file:
        json.dump(value, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def finish(
    tasks: Sequence[Callable[[], Any]], workers: Workers, folder: Path | None, label: str, threads: int | None = 1
) -> list[Any]:
    """The tasks' results as JSON's types, in order. Those that `folder` has are not computed again."""
    saved = [] if folder is None else folder.glob("task-*.json")
    results = {int(path.stem.removeprefix("task-")): json.loads(path.read_text(encoding="utf-8")) for path in saved}
    waiting = [number for number in range(len(tasks)) if number not in results]
    if waiting:
        running = workers.run((tasks[number] for number in waiting), len(waiting), threads)
        for place, result in report.progress(running, label, len(waiting)):
            number = waiting[place]
            # Through JSON, so that a fresh result has the same types as a saved one.
            results[number] = json.loads(json.dumps(plain(result), default=lambda array: array.tolist()))
            if folder is not None:
                write_json(folder / f"task-{number}.json", results[number])
    return [results[number] for number in range(len(tasks))]
