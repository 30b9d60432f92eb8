"""The one training loop: plain SGD, on many models at once where the network is a chain."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from empirical.engine import batched_mlp as chain
from empirical.engine import devices
from empirical.engine.flat_network import Network
from empirical.engine.losses import Slope


class Log(NamedTuple):
    """`entry` gives where a step's update is to be written, if anywhere: whole, or as a chain's stacked factors."""

    entry: Callable[[int], Tensor | None]
    factored: bool


class Lesson(NamedTuple):
    """One model's batches. Each array has a row for each step, and padding has a share of 0."""

    rows: Any  # positions in the caller's data
    targets: Any
    shares: Any  # of the batch's loss
    seed: int  # for dropout

    @classmethod
    def shuffled(cls, rows: Any, targets: Any, batch_size: int, rng: np.random.Generator, epochs: int = 1) -> "Lesson":
        """An epoch's batches differ in size by at most one, so that no step rests on a few leftover records."""
        count = len(rows)
        steps = max(-(-count // batch_size), 1)
        places = np.arange(steps * -(-count // steps)).reshape(-1, steps).T
        used = places < count
        order = np.concatenate([rng.permutation(count)[places * used] for _ in range(epochs)])
        shares = np.concatenate([used / np.maximum(used.sum(axis=1, keepdims=True), 1)] * epochs)
        return cls(rows[order], targets[order], shares, int(rng.integers(2**63)))


@torch.no_grad()
def train(
    network: Network,
    start: Tensor,
    X: Tensor,
    lessons: Iterable[Lesson],
    rate: float,
    slope: Slope,
    log: Log | None = None,
) -> Iterator[Tensor]:
    """Train a model on each lesson, and give their weights in order, some rows at a time.

    `start` is the weights of all, or a row for each. A `log` needs a single lesson.
    """
    chained = network.chain is not None and (log is None or log.factored)
    # As many as keep their weights in a CPU's cache, or a GPU busy.
    together = max((2**22 if network.device.type == "cpu" else 2**27) // network.size, 1) if chained else 1
    lessons, first = iter(lessons), 0
    while some := list(itertools.islice(lessons, together)):
        starts = start.expand(len(some), -1) if start.ndim == 1 else start[first : first + len(some)]
        first += len(some)
        weights = (_together if chained else _alone)(network, starts, X, some, rate, slope, log)
        if not weights.sum().isfinite():
            raise ValueError("training diverged; lower learning_rate, or scale the features")
        yield weights


def _alone(
    network: Network, starts: Tensor, X: Tensor, lessons: list[Lesson], rate: float, slope: Slope, log: Log | None
) -> Tensor:
    (lesson,) = lessons
    used = lesson.shares > 0
    sizes = used.sum(axis=1).tolist()
    columns = (each.split(sizes) for each in _on_device(network, *(array[used] for array in lesson[:3])))
    network.load(starts[0], training=True)
    with devices.seeded(network.device, lesson.seed):
        for step, (rows, targets, shares) in enumerate(zip(*columns, strict=True)):
            for layer in network.normalisers.values():
                layer.train(len(rows) > 1)  # one record has no batch statistics
            if len(rows):
                updates = network.backward(X.index_select(0, rows), targets, shares * -rate, slope)
                for parameter, update in zip(network.parameters, updates, strict=True):
                    parameter.add_(update)
                if log and (entry := log.entry(step)) is not None:
                    torch.cat([update.reshape(-1) for update in updates], out=entry)
    return network.dump()[None]


def _together(
    network: Network, starts: Tensor, X: Tensor, lessons: list[Lesson], rate: float, slope: Slope, log: Log | None
) -> Tensor:
    assert network.chain is not None
    # Longest first, so that the models that still have batches are always the first few.
    order = np.argsort([-len(lesson.rows) for lesson in lessons], kind="stable")
    lengths = np.array([len(lessons[each].rows) for each in order])
    arrays = [_stacked([lessons[each][part] for each in order]) for part in range(3)]
    network.gradients += int(np.count_nonzero(arrays[2]))
    rows, targets, shares, places = _on_device(network, *arrays[:2], arrays[2][..., None] * -rate, order)
    weights = starts.index_select(0, places)
    parameters, X = [each.contiguous() for each in network.split(weights)], X.flatten(1)
    for step, count in enumerate(np.searchsorted(-lengths, -np.arange(lengths[0])).tolist()):
        active = parameters if count == len(lessons) else [each[:count] for each in parameters]
        batch = X.index_select(0, rows[step, :count].view(-1)).view(count, rows.shape[2], X.shape[1])
        values = chain.forward(network.chain, active, batch.mT)
        slopes = slope(values[-1].mT, targets[step, :count]).mul_(shares[step, :count]).mT
        factors = chain.descend(chain.backward(network.chain, active, values, slopes), active)
        if log and (entry := log.entry(step)) is not None:
            entry[:, : rows.shape[2]] = torch.cat(factors, 1)[0]
            entry[:, rows.shape[2] :] = 0
    for target, trained in zip(network.split(weights), parameters, strict=True):
        target[places] = trained if len(lessons) > 1 else trained.clone()
    return weights


def _stacked(arrays: list[Any]) -> Any:
    """By step, then model, then record, padded with zeros."""
    steps, width = (max(array.shape[axis] for array in arrays) for axis in (0, 1))
    stack = np.zeros((steps, len(arrays), width, *arrays[0].shape[2:]), arrays[0].dtype)
    for model, array in enumerate(arrays):
        stack[: len(array), model, : array.shape[1]] = array
    return stack


def _on_device(network: Network, *arrays: Any) -> list[Tensor]:
    return [
        torch.as_tensor(array, dtype=network.dtype if array.dtype.kind == "f" else torch.int64, device=network.device)
        for array in arrays
    ]
