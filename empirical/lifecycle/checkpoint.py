"""Keep a long fit's progress on disk, so that the same call resumes it."""

import contextlib
import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from certified.errors import ChangedFileError
from certified.lifecycle import files
from certified.lifecycle.files import File, SeenFiles, Snapshot
from certified.lifecycle.naming import public_name
from empirical.lifecycle.state import State

INTERVAL = 30.0  # seconds between saves, or ten times what a save takes if that is more


@dataclass
class Checkpoint:
    """The file is a saved model. It is also written on Ctrl-C, and removed when the fit ends, as it holds records.

    A file that anyone else has written since the fit began is neither replaced nor removed.
    """

    path: File
    method: type
    snapshot: Callable[[State], Snapshot]
    restore: Callable[[Snapshot], State]
    started: float  # by `time.perf_counter`, less what earlier attempts took
    _latest: State | None = None
    _due: float = 0.0  # for the next save, by `time.monotonic`
    _seen: SeenFiles = field(default_factory=SeenFiles)

    def __enter__(self) -> Self:
        if not Path(self.path).resolve().parent.is_dir():
            raise FileNotFoundError(f"cannot keep the checkpoint {self.path}: its folder does not exist")
        self._due = time.monotonic() + INTERVAL
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            with contextlib.suppress(ChangedFileError):  # then it is no longer this fit's to remove
                files.remove(self.path, self._seen)
        elif issubclass(kind, KeyboardInterrupt) and self._latest is not None:
            self._write(self._latest)

    def resume(self, start: State) -> State:
        """Where the fit that begins at `start` had got to."""
        header, arrays = self.snapshot(start)
        initial = {name for name in arrays if name == "params" or name.startswith("initial.")}
        self._fit = {
            "another method or other settings": _digest([public_name(self.method), header["settings"]], []),
            "other records": _digest(header["ids"], [arrays[name] for name in sorted(arrays.keys() - initial)]),
            "other initial weights: build the network under the same torch.manual_seed": _digest(
                None, [arrays[name] for name in sorted(initial)]
            ),
        }
        if not Path(self.path).exists():
            self._seen.expect(self.path)
            return start
        with files.read(self.path, self._seen) as saved:
            if "fit" not in saved.header:
                raise ValueError(f"{self.path} is a saved model and not a checkpoint; name another file")
            for (what, digest), other in zip(self._fit.items(), saved.header["fit"], strict=True):
                if digest != other:
                    raise ValueError(f"{self.path} is the checkpoint of a fit with {what}")
            state = self.restore(saved)
            state.network.gradients, seconds = saved.header["cost"]
        self.started -= seconds
        # The digests cover the rows and ids, and not what the caller's frame calls them.
        return state._replace(index_labels=start.index_labels, names=start.names)

    def _write(self, state: State) -> None:
        snapshot = self.snapshot(state)
        snapshot.header["cost"] = state.network.gradients, time.perf_counter() - self.started
        snapshot.header["fit"] = list(self._fit.values())
        files.write(self.path, self.method, snapshot, self._seen)

    def reached(self, state: State) -> None:
        """Note the end of a round or epoch, and save it if a save is due."""
        self._latest = state
        started = time.monotonic()
        if started >= self._due:
            self._write(state)
            self._due = time.monotonic() + max(INTERVAL, 10 * (time.monotonic() - started))


def _digest(facts: object, arrays: list[Any]) -> str:
    digest = hashlib.sha256(json.dumps(facts).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
