"""Single-gradient unlearning and its two errors (Thudi, Deza, Chandrasekaran and Papernot 2022)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from certified.errors import integer, real
from certified.lifecycle.inputs import Id
from certified.lifecycle.lock import exclusive
from empirical.central.sgd import Central
from empirical.engine import losses
from empirical.engine.curvature import top_singular_value
from empirical.engine.flat_network import flatten
from empirical.engine.training import Batches
from empirical.lifecycle.records import Records
from empirical.lifecycle.state import State

# `State.memory` has the number of "steps" so far, and every measured "curvature". By each record's serial number, it
# has the record's "exposure", which is the sum of its steps η/b, and the epochs at which it "joined" and "left".
# A record that is still here leaves at this epoch.
NEVER = np.iinfo(np.int64).max


@dataclass(eq=False, kw_only=True)
class UnrollingSGD(Central):
    """Undo a record's steps with one gradient, taken at the initial weights.

    This is the single-gradient unlearning of Thudi, Deza, Chandrasekaran and Papernot (2022). For a record x that was
    seen m times in batches of b, at the learning rate η, a deletion gives w″ = w + (η m/b) ∇L(w₀, x). Start from a
    trained network, since that gradient stands for the later ones only while the weights stay near w₀. Nothing is
    proved about what it forgets.

    Parameters
    ----------
    network : torch.nn.Module
        It maps a batch of records to logits. A copy of it is trained, from the weights that it has.
    sd_strength : float, default=0.0
        γ in the SD loss, which is the training loss plus γ times the logits' standard deviation. The authors' code
        also divides by the number of classes.
    curvature_samples : int, default=1
        How often in an epoch the top singular value of a batch's Hessian is measured, for `unlearning_error`.
    epochs : int, default=10
        The epochs of a fit.
    recovery : int, default=0
        The epochs of training after each deletion.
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
    >>> model = empirical.UnrollingSGD(networks.mlp(digits.shape, 10), epochs=1, random_state=0)
    >>> model = model.fit(digits.X, digits.y)
    >>> release = model.delete([17])
    >>> model.verification_error() < 0.01
    True
    """

    sd_strength: float = 0.0
    curvature_samples: int = 1

    _remembers: ClassVar[bool] = True
    _fixed: ClassVar[tuple[str, ...]] = (
        "learning_rate",
        "batch_size",
        "loss",
        "random_state",
        "sd_strength",
        "curvature_samples",
    )

    def _check_settings(self) -> None:
        super()._check_settings()
        self.sd_strength = real("sd_strength", self.sd_strength, closed=True)
        self.curvature_samples = integer("curvature_samples", self.curvature_samples, 0, 10**6)

    @property
    def _slope(self) -> losses.Slope:
        return losses.with_deviation(super()._slope, self.sd_strength)

    def _welcome(self, state: State, new: dict[Id, int], **marks: Any) -> State:
        if not state.memory:
            state = state.remembering({"steps": np.array(0), "curvature": np.empty(0)})
        extended = {}
        for name, value in {"exposure": 0.0, "joined": state.passes, "left": NEVER}.items():
            added = np.full(len(new), value)
            extended[name] = np.r_[state.memory.get(name, added[:0]), added]
        return state.remembering(extended)

    def _stretches(self, batches: Batches) -> Iterator[Batches]:
        """Cut an epoch into the runs of steps after which the curvature is measured."""
        count = min(max(self.curvature_samples, 1), len(batches.rows))
        for number, steps in enumerate(np.array_split(np.arange(len(batches.rows)), count)):
            yield Batches(
                rows=batches.rows[steps],
                targets=batches.targets[steps],
                shares=batches.shares[steps],
                seed=batches.seed + number,
            )

    def _pass(self, state: State) -> State:
        records = state.records
        batches = self._batches(state, records.labels)
        curvatures = []
        for stretch in self._stretches(batches):
            state = self._train_on(state, stretch, records.slots)
            if self.curvature_samples:
                last_batch = stretch.rows[-1, stretch.shares[-1] > 0]
                rows = records.rows(last_batch)
                labels = torch.as_tensor(records.labels[last_batch], device=self._device)
                curvatures.append(top_singular_value(state.network, state.weights, rows, labels, self._slope))
        exposure = state.memory["exposure"].copy()
        exposure[records.owners] += self.learning_rate * np.bincount(batches.rows.ravel(), batches.shares.ravel())
        return state.remembering(
            {
                "exposure": exposure,
                "steps": np.array(state.memory["steps"] + len(batches.rows)),
                "curvature": np.r_[state.memory["curvature"], curvatures],
            }
        )

    def _forget(self, state: State, gone: Records) -> State:
        network = state.network
        at_start = state._replace(weights=network.initial).renormalised()
        network.load(at_start.weights)
        rows = gone.rows()
        labels = torch.as_tensor(gone.labels, device=self._device)
        exposure = torch.as_tensor(state.memory["exposure"][gone.owners]).to(state.weights)
        change = torch.zeros_like(state.weights[: network.size])
        for first in range(0, len(gone), network.chunk):
            chunk = slice(first, first + network.chunk)
            change += flatten(network.backward(rows[chunk], labels[chunk], exposure[chunk], self._slope))
        left = state.memory["left"].copy()
        left[gone.owners] = state.passes
        state = state._replace(weights=network.moved(state.weights, change))
        return state.remembering({"left": left}).renormalised()

    @exclusive
    def verification_error(self) -> float:
        """Measure how far the weights are from those of training without the deleted records.

        This replays all training so far.

        Returns
        -------
        float
            ‖w″ − w′‖, where w′ is trained from w₀ on the same batches with the deleted records left out of them.
        """
        state = self._current().state
        replay = state._replace(weights=state.network.initial)
        if len(state.records):
            for epoch in range(state.passes):
                replay = self._replay_epoch(replay._replace(passes=epoch))
        difference = state.weights - replay.weights
        return float(difference[: state.network.size].norm())

    def _replay_epoch(self, replay: State) -> State:
        """Repeat an epoch's batches. A record that has gone since is replaced by another, with a share of 0."""
        records = replay.records
        was_present = (replay.memory["joined"] <= replay.passes) & (replay.passes < replay.memory["left"])
        serials = np.flatnonzero(was_present)
        positions = np.minimum(np.searchsorted(records.owners, serials), len(records) - 1)
        still_here = records.owners[positions] == serials
        batches = self._batches(replay, records.labels[positions])
        batches = batches._replace(shares=batches.shares * still_here[batches.rows])
        for stretch in self._stretches(batches):
            replay = self._train_on(replay, stretch, records.slots[positions])
        return replay

    @exclusive
    def unlearning_error(self) -> float:
        """Compute the paper's cheap proxy for the verification error. It is no bound on it.

        Returns
        -------
        float
            η² (t − 1)/2 · ‖w − w₀‖ · σ_avg after t steps, where σ_avg is the mean of the measured curvatures.
        """
        state = self._current().state
        curvatures = state.memory["curvature"]
        if len(curvatures) == 0:
            raise ValueError("the Hessian has not been measured; train with curvature_samples of 1 or more")
        change = state.weights - state.network.initial
        distance = float(change[: state.network.size].norm())
        return float(self.learning_rate**2 * (state.memory["steps"] - 1) / 2 * distance * curvatures.mean())
