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

from empirical.engine import batched_mlp
from empirical.engine.flat_network import Network
from empirical.engine.training import Log

# Memory is taken in blocks of this many bytes. Large blocks get huge pages, whose faults cost far less.
BLOCK = 2**25


class UpdateLog:
    """The updates of batches of up to `batch_size` records: `memory` bytes of them in memory, and `limit` in all.

    A chain's update is a sum of outer products, and is kept as their factors where that is smaller. The file, in
    `folder`, has no name, so that it goes when the process does.
    """

    def __init__(self, network: Network, batch_size: int, memory: int, limit: int, folder: str | None) -> None:
        self._network = network
        self._limit = limit
        self._folder = folder
        self._widths = batched_mlp.factor_widths(network.chain or [], network.parameters)
        self._factored = 0 < sum(self._widths) * batch_size < network.size
        shape = (sum(self._widths), batch_size) if self._factored else (network.size,)
        # Training writes here when it cannot write to an update's place directly.
        self._staging = network.initial.new_zeros(shape)
        self._blank = self._staging.cpu().numpy().copy()
        self._places_in_memory = memory // self._blank.nbytes
        self._places_in_block = max(min(BLOCK // self._blank.nbytes, self._places_in_memory), 1)
        self._blocks: dict[int, Any] = {}
        self._file: IO[bytes] | None = None
        self.used: set[int] = set()

    def require(self, count: int) -> None:
        """Refuse `count` more updates if they would not fit."""
        places = len(self.used) + count
        needed = places * self._blank.nbytes
        if count and needed > self._limit:
            raise _no_room(needed, f"log_limit is {_size(self._limit)}")
        new_on_disk = places - max(self._places_in_memory, len(self.used))
        if new_on_disk > 0:
            free = shutil.disk_usage(self._folder or tempfile.gettempdir()).free
            if new_on_disk * self._blank.nbytes > free:
                raise _no_room(needed, f"the disk of log_folder has {_size(free)} free")

    def reserve(self, count: int) -> list[int]:
        """Take the lowest free places."""
        free = itertools.filterfalse(self.used.__contains__, itertools.count())
        places = list(itertools.islice(free, count))
        self.used.update(places)
        return places

    @contextlib.contextmanager
    def recording(self, place_of_step: dict[int, int]) -> Iterator[Log]:
        """Give training a log that writes the update of each of these steps to its place."""
        staged_for: list[int] = []

        def flush() -> None:
            if staged_for:
                self.write(staged_for.pop(), self._staging.cpu().numpy())

        def entry(step: int) -> Tensor | None:
            flush()
            place = place_of_step.get(step)
            if place is None:
                return None
            if self._in_memory(place) and self._staging.is_cpu:
                return torch.from_numpy(self._row(place))
            staged_for.append(place)
            return self._staging

        try:
            yield Log(entry=entry, factored=self._factored)
            flush()
        finally:
            self._staging.zero_()

    def add_to(self, total: Tensor, place: int, rows: Tensor) -> None:
        """Add a logged update to `total`. `rows` are its batch's records, which the factors leave out."""
        entry = torch.tensor(self.read(place), device=total.device)
        if not self._factored:
            total += entry
            return
        assert self._network.chain is not None
        kept = entry[None, :, : len(rows)].split(self._widths, 1)
        update = batched_mlp.restore_update(self._network.chain, kept, rows.flatten(1).T[None])
        batched_mlp.add_update(update, self._network.split(total[None]))

    def write(self, place: int, update: Any) -> None:
        """Store an update, given as a NumPy array."""
        if update.shape != self._blank.shape:
            raise ValueError("the log was made with another batch size, or with a network that is written differently")
        if self._in_memory(place):
            self._row(place)[:] = update
        else:
            self._seek(place).write(update.data)

    def read(self, place: int) -> Any:
        """Return an update, as a NumPy array that must not be changed."""
        if self._in_memory(place):
            return self._row(place)
        content = self._seek(place).read(self._blank.nbytes)
        return np.frombuffer(content, self._blank.dtype).reshape(self._blank.shape)

    def keep(self, places: Any) -> None:
        """Overwrite all other updates, and give back the space that is then unused. It is safe to repeat."""
        if len(places) == len(self.used):
            return
        kept = set(places.tolist())
        kept_blocks = {place // self._places_in_block for place in kept if self._in_memory(place)}
        file_end = max(self._offset(max(kept, default=-1) + 1), 0)
        for place in self.used - kept:
            in_a_block = self._in_memory(place) and place // self._places_in_block in self._blocks
            stays_in_file = 0 <= self._offset(place) < file_end
            if in_a_block or stays_in_file:
                self.write(place, self._blank)
        self._blocks = {number: block for number, block in self._blocks.items() if number in kept_blocks}
        if self._file is not None:
            self._file.truncate(file_end)
        self.used = kept

    def _in_memory(self, place: int) -> bool:
        return place < self._places_in_memory

    def _row(self, place: int) -> Any:
        number, row = divmod(place, self._places_in_block)
        if number not in self._blocks:
            self._blocks[number] = np.empty((self._places_in_block, *self._blank.shape), self._blank.dtype)
        return self._blocks[number][row]

    def _offset(self, place: int) -> int:
        """Return where a place is in the file, which is negative for one in memory."""
        return (place - self._places_in_memory) * self._blank.nbytes

    def _seek(self, place: int) -> IO[bytes]:
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._file.seek(self._offset(place))
        return self._file


class Logged:
    """An update that is read when NumPy asks for it, so that saving a log holds one at a time."""

    def __init__(self, log: UpdateLog, place: int) -> None:
        self._log = log
        self._place = place

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._log.read(self._place), dtype)


def _no_room(needed: int, reason: str) -> ValueError:
    return ValueError(
        f"the log of updates would take up to {_size(needed)}, but {reason}; make room, mark fewer records as "
        "removable, or use fewer epochs or larger batches"
    )


def _size(count: int) -> str:
    if count >= 2**30:
        return f"{count / 2**30:,.1f} GiB"
    return f"{count / 2**20:,.3g} MiB"
