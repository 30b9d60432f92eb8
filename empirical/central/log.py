"""Logged batch updates in numbered places: the first in memory, and the rest in a temporary file."""

import contextlib
import itertools
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from empirical.engine import batched_mlp as chain
from empirical.engine.flat_network import Network
from empirical.engine.training import Log

BLOCK = 2**25  # bytes. Large blocks get huge pages, whose faults cost far less


class UpdateLog:
    """A chain's update is a sum of outer products, and is kept as their factors where that is smaller.

    The file has no name, so that it goes when the process does.
    """

    def __init__(self, network: Network, batch_size: int, memory: int, limit: int, folder: str | None) -> None:
        self._network, self._widths = network, chain.factor_widths(network.chain or [], network.parameters)
        self._factored = 0 < sum(self._widths) * batch_size < network.size
        self._staging = network.initial.new_zeros(
            (sum(self._widths), batch_size) if self._factored else (network.size,)
        )
        self._blank = self._staging.cpu().numpy().copy()
        self._limit, self._folder, self._in_memory = limit, folder, memory // self._blank.nbytes
        self._height = max(min(BLOCK // self._blank.nbytes, self._in_memory), 1)
        self._blocks: dict[int, Any] = {}
        self._file: IO[bytes] | None = None
        self.used: set[int] = set()

    def require(self, count: int) -> None:
        """Refuse `count` more updates if they would not fit."""
        total, each = len(self.used) + count, self._blank.nbytes
        more_disk = (total - max(self._in_memory, len(self.used))) * each
        if count and total * each > self._limit:
            room = f"log_limit is {_size(self._limit)}"
        elif more_disk > 0 and more_disk > (free := shutil.disk_usage(self._folder or tempfile.gettempdir()).free):
            room = f"the disk of log_folder has {_size(free)} free"
        else:
            return
        raise ValueError(
            f"the log of updates would take up to {_size(total * each)}, but {room}; make room, mark fewer records as "
            "removable, or use fewer epochs or larger batches"
        )

    def reserve(self, count: int) -> list[int]:
        places = list(itertools.islice(itertools.filterfalse(self.used.__contains__, itertools.count()), count))
        self.used.update(places)
        return places

    @contextlib.contextmanager
    def recording(self, places: dict[int, int]) -> Iterator[Log]:
        """For training to write the update of each step in `places` to its place."""
        waiting: list[int] = []

        def log(step: int) -> Tensor | None:
            if waiting:
                self.write(waiting.pop(), self._staging.cpu().numpy())
            if (place := places.get(step)) is None:
                return None
            if place < self._in_memory and self._staging.is_cpu:
                return torch.from_numpy(self._row(place))
            waiting.append(place)
            return self._staging

        try:
            yield Log(log, self._factored)
            log(-1)
        finally:
            self._staging.zero_()

    def add_to(self, total: Tensor, place: int, rows: Tensor) -> None:
        """Add a logged update to `total`. `rows` are its batch's records, which the factors leave out."""
        entry = torch.tensor(self.read(place), device=total.device)
        if not self._factored:
            total += entry
            return
        batch = rows.flatten(1).T
        factors = [*entry[None, :, : batch.shape[1]].split(self._widths, 1), batch[None]]
        passed = zip(reversed(self._network.chain or []), factors[1::2], factors[::2], strict=True)
        chain.descend(passed, self._network.split(total[None]))

    def write(self, place: int, update: Any) -> None:
        if update.shape != self._blank.shape:
            raise ValueError("the log was made with another batch size, or with a network that is written differently")
        if place < self._in_memory:
            self._row(place)[:] = update
        else:
            self._seek(place).write(update.data)

    def read(self, place: int) -> Any:
        if place < self._in_memory:
            return self._row(place)
        return np.frombuffer(self._seek(place).read(self._blank.nbytes), self._blank.dtype).reshape(self._blank.shape)

    def keep(self, places: Any) -> None:
        """Overwrite all other updates, and give back the space that is then unused. Safe to repeat."""
        if len(places) == len(self.used):
            return
        kept = set(places.tolist())
        blocks = {place // self._height for place in kept if place < self._in_memory}
        end = max(self._offset(max(kept, default=-1) + 1), 0)
        for place in self.used - kept:
            in_a_block = place < self._in_memory and place // self._height in self._blocks
            if in_a_block or 0 <= self._offset(place) < end:
                self.write(place, self._blank)
        self._blocks = {number: block for number, block in self._blocks.items() if number in blocks}
        if self._file is not None:
            self._file.truncate(end)
        self.used = kept

    def _row(self, place: int) -> Any:
        number, row = divmod(place, self._height)
        if number not in self._blocks:
            self._blocks[number] = np.empty((self._height, *self._blank.shape), self._blank.dtype)
        return self._blocks[number][row]

    def _offset(self, place: int) -> int:
        return (place - self._in_memory) * self._blank.nbytes

    def _seek(self, place: int) -> IO[bytes]:
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._file.seek(self._offset(place))
        return self._file


class Logged:
    """An update that is read when NumPy asks for it, so that saving a log holds one at a time."""

    def __init__(self, log: UpdateLog, place: int) -> None:
        self._log, self._place = log, place

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._log.read(self._place), dtype)


def _size(count: int) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.3g} MiB"
