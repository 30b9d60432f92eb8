"""Keep a long fit's progress on disk, so that the same call resumes it."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from certified.lifecycle import files as storage
from empirical.lifecycle.state import State

INTERVAL = 30.0  # seconds between saves, or ten times what a save takes if that is more


@dataclass
class Checkpoint:
    """The file is a saved model. It is also written on Ctrl-C, and removed when the fit ends, as it holds records."""

    path: str | PathLike[str]
    method: type
    snapshot: Callable[[State], storage.Snapshot]
    restore: Callable[[storage.Snapshot], State]
    started: float  # by `time.perf_counter`, less what earlier attempts took
    _latest: State | None = None
    _due: float = 0.0

    def __enter__(self) -> Self:
        if not Path(self.path).resolve().parent.is_dir():
            raise FileNotFoundError(f"cannot keep the checkpoint {self.path}: its folder does not exist")
        self._due = time.monotonic() + INTERVAL
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            storage.remove(self.path)
        elif issubclass(kind, KeyboardInterrupt) and self._latest is not None:
            self._write(self._latest)

    def resume(self, start: State) -> State:
        """Where the fit that begins at `start` had got to."""
        header, arrays = self.snapshot(start)
        initial = {name for name in arrays if name == "params" or name.startswith("initial.")}
        self._fit = {
            "another method or other settings": _digest([storage.public_name(self.method), header["settings"]], []),
            "other records": _digest(header["ids"], [arrays[name] for name in sorted(arrays.keys() - initial)]),
            "other initial weights: build the network under the same torch.manual_seed": _digest(
                None, [arrays[name] for name in sorted(initial)]
            ),
        }
        if not Path(self.path).exists():
            return start
        with storage.read(self.path) as saved:
            if "fit" not in saved.header:
                raise ValueError(f"{self.path} is a saved model and not a checkpoint; name another file")
            for (what, digest), other in zip(self._fit.items(), saved.header["fit"], strict=True):
                if digest != other:
                    raise ValueError(f"{self.path} is the checkpoint of a fit with {what}")
            state = self.restore(saved)
            state.network.gradients, seconds = saved.header["cost"]
        self.started -= seconds
        return state

    def _write(self, state: State) -> None:
        snapshot = self.snapshot(state)
        snapshot.header["cost"] = state.network.gradients, time.perf_counter() - self.started
        snapshot.header["fit"] = list(self._fit.values())
        storage.write(self.path, self.method, snapshot)

    def reached(self, state: State) -> None:
        self._latest, started = state, time.monotonic()
        if started >= self._due:
            self._write(state)
            self._due = time.monotonic() + max(INTERVAL, 10 * (time.monotonic() - started))


def _digest(facts: object, arrays: list[Any]) -> str:
    digest = hashlib.sha256(json.dumps(facts).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
