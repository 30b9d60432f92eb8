"""One unlearner's run, written to disk as it goes, and picked up again after Ctrl-C or a kill."""

import itertools
import json
import os
import re
import time
from pathlib import Path
from typing import Any

import numpy as np

import certified
from certified.lifecycle import files
from certified.lifecycle.saving import Saveable
from proofs_check.runtime.resume import write_json

INTERVAL = 5.0  # seconds between saves of the model, or twenty times what a save takes if that is more
COLUMNS = np.dtype([("size", "i8"), ("gradients", "i8"), ("seconds", "f8"), ("refit", "?")])


class Journal:
    """A folder with a run so far.

    requests.csv has a line for each request, samples.jsonl one for each sample, and model-N.npz is after request N.
    """

    def __init__(self, folder: Path, model: object, resumable: bool) -> None:
        """Only the library's own kind of model can be loaded again, and only under the same settings."""
        folder.mkdir(exist_ok=True)
        resumable = resumable and isinstance(model, Saveable)
        self._folder = folder
        self._resumable = resumable
        self._due = time.monotonic() + INTERVAL
        self._requests = folder / "requests.csv"
        self._samples = folder / "samples.jsonl"
        self._about = folder / "run.json"
        self.about: dict[str, Any] = json.loads(self._about.read_text()) if self._about.exists() else {}
        described = re.sub(" at 0x[0-9a-f]+", "", repr(model))
        if not resumable or self.about.get("model") != described:
            self.about = {"model": described}

    def note(self, **facts: Any) -> None:
        """Add these facts to run.json."""
        write_json(self._about, self.about | facts)
        self.about |= facts

    def open(self, model: Any) -> tuple[Any, int]:
        """The last saved model and its request's number, or `model` and 0. Later entries are dropped."""
        served = self.about.get("saved", 0)
        if served:
            code = [name for name in ("network", "loss") if hasattr(model, name)][:1]  # which no file holds
            model = certified.load(self._model(served), **{name: getattr(model, name) for name in code})
        self.note(resumed=[*self.about.get("resumed", []), served + 1] if served else [])
        samples = self.samples(self.about.get("samples", 0))
        self._samples.write_text("".join(json.dumps(each) + "\n" for each in samples))
        self._file = open(self._requests, "a")  # noqa: SIM115
        self._file.truncate(self.about.get("bytes", 0))
        if not served:
            self._file.write(",".join(COLUMNS.names or ()) + "\n")
        self._sampled = len(samples)
        return model, served

    def close(self) -> None:
        self._file.close()

    def request(self, size: int, gradients: int, seconds: float, refit: bool) -> None:
        self._file.write(f"{size},{int(gradients)},{seconds:.6g},{refit:d}\n")

    def sample(self, values: dict[str, Any]) -> None:
        self._file.flush()
        with open(self._samples, "a") as file:
            file.write(json.dumps(values) + "\n")
            file.flush()
            os.fsync(file.fileno())
        self._sampled += 1

    def save_if_due(self, model: Any, served: int) -> None:
        started = time.monotonic()
        if started >= self._due and self._resumable:
            before = self.about.get("saved", 0)
            model.save(self._model(served))
            self.commit(saved=served)
            files.remove(self._model(before))
            self._due = time.monotonic() + max(INTERVAL, 20 * (time.monotonic() - started))

    def commit(self, **facts: Any) -> None:
        """Make the entries so far durable, and note how many there are."""
        self._file.flush()
        os.fsync(self._file.fileno())
        self.note(bytes=self._requests.stat().st_size, samples=self._sampled, **facts)

    def requests(self) -> Any:
        return np.loadtxt(self._requests, COLUMNS, delimiter=",", skiprows=1, ndmin=1)

    def samples(self, count: int | None = None) -> list[dict[str, Any]]:
        with open(self._samples, "a+") as file:
            file.seek(0)
            return [json.loads(line) for line in itertools.islice(file, count)]

    def _model(self, served: int) -> Path:
        return self._folder / f"model-{served}.npz"
