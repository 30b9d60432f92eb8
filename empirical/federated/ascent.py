"""Clipped gradient ascent on the leaving clients' records."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from certified.errors import choice, integer, real
from empirical.engine import losses
from empirical.engine.flat_network import flatten
from empirical.federated.fedavg import Averaging
from empirical.federated.referee import Referee
from empirical.lifecycle.records import Records
from empirical.lifecycle.state import State

# `GradientAscent` scores up to this many of its steps, spaced evenly in their logarithm.
_SCORED_STEPS = 40


@dataclass(eq=False, kw_only=True)
class Ascending(Averaging):
    """The base of `GradientAscent` and `SFU`, which describe these settings."""

    ascent_loss: str = "doubt"
    ascent_steps: int = 20
    ascent_clip: float = 1.0
    caution: float = 2.0
    harm_limit: float = 0.02

    def _check_settings(self) -> None:
        super()._check_settings()
        choice("ascent_loss", self.ascent_loss, ("doubt", "training"))
        self.ascent_steps = integer("ascent_steps", self.ascent_steps, 1, 10**6)
        self.ascent_clip = real("ascent_clip", self.ascent_clip)
        self.caution = real("caution", self.caution, closed=True)
        self.harm_limit = real("harm_limit", self.harm_limit, 0, 1, closed=True)

    def _ascent(self, state: State, gone: Records) -> Iterator[Tensor]:
        """Yield the whole change to the parameters so far, after each step."""
        network = state.network
        rng = state.generator("ascent", state.request)
        change = torch.zeros_like(state.weights[: network.size])
        slope = losses.doubt if self.ascent_loss == "doubt" else self._slope
        for _ in range(self.ascent_steps):
            rows, labels = gone.sample(self.batch_size, rng)
            shares = change.new_full((len(rows),), 1 / len(rows))
            network.load(network.moved(state.weights, change))
            gradient = flatten(network.backward(rows, labels, shares, slope))
            clipping = (self.ascent_clip / gradient.norm()).clamp(max=1)
            change = change + gradient * (self.learning_rate * clipping)
            yield change


@dataclass(eq=False, kw_only=True)
class GradientAscent(Ascending):
    """Forget clients by clipped gradient ascent on their records.

    Training is that of `FedAvg`. The server takes the ascent as it is, up to the step with the lowest score. It cannot
    forget without harming the other clients, and nothing is proved about what it forgets.

    Parameters
    ----------
    network : torch.nn.Module
        It maps a batch of records to logits. A copy of it is trained, from the weights that it has.
    ascent_loss : {"doubt", "training"}, default="doubt"
        The loss to ascend. The papers use "training", whose gradient comes from the records that are already wrong,
        and can make the rest more certain. "doubt" is log(1 − p) for the label's probability p, whose gradient comes
        from the records that are still remembered.
    ascent_steps : int, default=200
        The steps that the leaving clients take.
    ascent_clip : float, default=1.0
        The length to which the ascent's gradients are clipped.
    caution : float, default=1.5
        A candidate's score is the mean probability of the leaving records' labels, plus this times the harm. The harm
        is the mean total variation of the predictions on the other clients' records.
    harm_limit : float, default=0.5
        The most harm that is allowed to any candidate but the first.
    rounds : int, default=100
        The rounds of a fit.
    participation : float, default=1.0
        The share of the clients that takes part in a round.
    local_epochs : int, default=1
        The epochs that a client trains for in a round.
    recovery : int, default=0
        The rounds of training after each deletion.
    learning_rate : float, default=0.05
        The step size of plain SGD.
    batch_size : int, default=64
        The most records in a batch.
    loss : {"cross-entropy", "squared"}, default="cross-entropy"
        The training loss. The squared one is taken on one-hot labels.
    device : str, optional
        Where the records stay and training runs. The default is CUDA, then Apple's GPU, then the CPU.
    random_state : int, optional
        It makes runs repeat, on one device with one number of threads.

    Examples
    --------
    >>> import empirical
    >>> from empirical import data, networks
    >>> digits = data.load("digits")
    >>> model = empirical.GradientAscent(networks.mlp(digits.shape, 10), rounds=2)
    >>> model = model.fit(digits.X, digits.y, clients=data.iid(digits.y, 3))
    >>> release = model.delete([0])
    >>> sorted(model.ids_)
    [1, 2]
    """

    ascent_steps: int = 200
    # With SFU's values it would stop before it had forgotten. At a caution near 1, ruining the model would score as well
    # as leaving it alone, for a client whose records are like the others'.
    caution: float = 1.5
    harm_limit: float = 0.5

    def _forget(self, state: State, gone: Records) -> State:
        state = state.renormalised()
        scored_steps = set(np.geomspace(1, self.ascent_steps, _SCORED_STEPS).round().tolist())
        candidates = (
            state.network.moved(state.weights, change)
            for step, change in enumerate(self._ascent(state, gone), 1)
            if step in scored_steps
        )
        referee = Referee(state, gone, self.caution, self.harm_limit)
        return state._replace(weights=referee.choose(candidates))
