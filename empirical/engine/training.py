"""The one training loop: plain SGD, on many models at once where the network is a chain."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from empirical.engine import batched_mlp, devices
from empirical.engine.flat_network import Network
from empirical.engine.losses import Slope

# Models train together up to this many parameters in all, which fit a CPU's cache or keep a GPU busy.
_CPU_PARAMETERS = 2**22
_GPU_PARAMETERS = 2**27


class Log(NamedTuple):
    """Where training writes its updates.

    Attributes
    ----------
    entry : callable
        Given a step's number, it returns the tensor to write that step's update to, or None.
    factored : bool
        Whether an update is written as a chain's stacked factors, and not whole.
    """

    entry: Callable[[int], Tensor | None]
    factored: bool


class Batches(NamedTuple):
    """One model's minibatches. Each array has a row for each step, and a column for each record of that step.

    Attributes
    ----------
    rows : ndarray
        The records' positions in the caller's data.
    targets : ndarray
        Their labels, or a teacher's logits.
    shares : ndarray
        Their weights in the batch's loss. Padding has a share of 0.
    seed : int
        The seed of dropout.
    """

    rows: Any
    targets: Any
    shares: Any
    seed: int

    @classmethod
    def shuffled(cls, rows: Any, targets: Any, batch_size: int, rng: np.random.Generator, epochs: int = 1) -> "Batches":
        """Deal records into batches that differ in size by at most one, so that no step rests on a few leftovers."""
        count = len(rows)
        steps = max(math.ceil(count / batch_size), 1)
        width = math.ceil(count / steps)
        places = np.arange(steps * width).reshape(-1, steps).T
        used = places < count
        sizes = np.maximum(used.sum(axis=1, keepdims=True), 1)
        order = np.concatenate([rng.permutation(count)[places * used] for _ in range(epochs)])
        shares = np.concatenate([used / sizes] * epochs)
        return cls(rows=rows[order], targets=targets[order], shares=shares, seed=int(rng.integers(2**63)))


@torch.no_grad()
def train(
    network: Network,
    start: Tensor,
    X: Tensor,
    batches: Iterable[Batches],
    rate: float,
    slope: Slope,
    log: Log | None = None,
) -> Iterator[Tensor]:
    """Train one model on each item of `batches`, and yield their weights in order, as some rows at a time.

    `start` is the starting weights of all the models, or has a row for each. A `log` needs a single model.
    """
    if network.chain is not None and (log is None or log.factored):
        budget = _CPU_PARAMETERS if network.device.type == "cpu" else _GPU_PARAMETERS
        group_size = max(budget // network.size, 1)
        train_group = _train_together
    else:
        group_size = 1
        train_group = _train_alone
    waiting = iter(batches)
    done = 0
    while group := list(itertools.islice(waiting, group_size)):
        starts = start.expand(len(group), -1) if start.ndim == 1 else start[done : done + len(group)]
        done += len(group)
        weights = train_group(network, starts, X, group, rate, slope, log)
        if not weights.sum().isfinite():
            raise ValueError("training diverged; lower learning_rate, or scale the features")
        yield weights


def _train_alone(
    network: Network, starts: Tensor, X: Tensor, group: list[Batches], rate: float, slope: Slope, log: Log | None
) -> Tensor:
    """Train a group of one model, through the module itself and autograd."""
    (batches,) = group
    used = batches.shares > 0
    sizes = used.sum(axis=1).tolist()
    all_rows = _on_device(network, batches.rows[used]).split(sizes)
    all_targets = _on_device(network, batches.targets[used]).split(sizes)
    all_shares = _on_device(network, batches.shares[used]).split(sizes)
    network.load(starts[0], training=True)
    with devices.seeded(network.device, batches.seed):
        for step, (rows, targets, shares) in enumerate(zip(all_rows, all_targets, all_shares, strict=True)):
            for layer in network.normalisers.values():
                layer.train(len(rows) > 1)  # One record has no batch statistics.
            if len(rows) == 0:
                continue
            updates = network.backward(X.index_select(0, rows), targets, shares * -rate, slope)
            for parameter, update in zip(network.parameters, updates, strict=True):
                parameter.add_(update)
            if log and (entry := log.entry(step)) is not None:
                torch.cat([update.reshape(-1) for update in updates], out=entry)
    return network.dump()[None]


def _train_together(
    network: Network, starts: Tensor, X: Tensor, group: list[Batches], rate: float, slope: Slope, log: Log | None
) -> Tensor:
    """Train a group of chains, with one batched product for each layer and step."""
    assert network.chain is not None
    # The longest come first, so that the models that still have batches are always the first few.
    order = np.argsort([-len(batches.rows) for batches in group], kind="stable")
    ordered = [group[model] for model in order]
    lengths = np.array([len(batches.rows) for batches in ordered])
    active_counts = np.searchsorted(-lengths, -np.arange(lengths[0])).tolist()

    rows = _on_device(network, _stacked([batches.rows for batches in ordered]))
    targets = _on_device(network, _stacked([batches.targets for batches in ordered]))
    shares = _stacked([batches.shares for batches in ordered])
    step_sizes = _on_device(network, shares[..., None] * -rate)
    network.gradients += int(np.count_nonzero(shares))

    models = _on_device(network, order)
    weights = starts.index_select(0, models)
    parameters = [piece.contiguous() for piece in network.split(weights)]
    X = X.flatten(1)
    width = rows.shape[2]
    active = parameters
    for step, count in enumerate(active_counts):
        if count < len(group):
            active = [parameter[:count] for parameter in parameters]
        batch = X.index_select(0, rows[step, :count].view(-1)).view(count, width, X.shape[1])
        values = batched_mlp.forward(network.chain, active, batch.mT)
        slopes = slope(values[-1].mT, targets[step, :count]).mul_(step_sizes[step, :count]).mT
        update = batched_mlp.backward(network.chain, active, values, slopes)
        factors = batched_mlp.add_update(update, active)
        if log and (entry := log.entry(step)) is not None:
            entry[:, :width] = torch.cat(factors, 1)[0]
            entry[:, width:] = 0
    for piece, trained in zip(network.split(weights), parameters, strict=True):
        # A single model's pieces were contiguous already, so they share memory with `weights`.
        piece[models] = trained if len(group) > 1 else trained.clone()
    return weights


def _stacked(arrays: list[Any]) -> Any:
    """Stack the models' arrays by step, then model, then record, padded with zeros."""
    steps = max(array.shape[0] for array in arrays)
    width = max(array.shape[1] for array in arrays)
    stack = np.zeros((steps, len(arrays), width, *arrays[0].shape[2:]), arrays[0].dtype)
    for model, array in enumerate(arrays):
        stack[: len(array), model, : array.shape[1]] = array
    return stack


def _on_device(network: Network, array: Any) -> Tensor:
    dtype = network.dtype if array.dtype.kind == "f" else torch.int64
    return torch.as_tensor(array, dtype=dtype, device=network.device)
