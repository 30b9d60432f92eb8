"""Clipped gradient ascent on the leaving clients' records, and how far to go."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from certified.errors import choice, integer, real
from empirical.engine import losses
from empirical.engine.flat_network import flatten
from empirical.federated.fedavg import Averaging
from empirical.lifecycle.records import Records
from empirical.lifecycle.state import State

PROBE = 500  # records on each side that a candidate model is scored on
WORTHWHILE = 1e-3  # a longer step must improve the score by this much


def even_sample(records: Records, size: int, rng: np.random.Generator) -> Tensor:
    """Up to `size` rows, as many from each client as from another while it has them."""
    shuffled = rng.permutation(len(records))
    by_client = shuffled[np.argsort(records.owners[shuffled], kind="stable")]
    owners = records.owners[by_client]
    turns = np.arange(len(owners)) - np.searchsorted(owners, owners) + rng.random(len(owners))
    return records.rows(by_client[np.argsort(turns)[:size]])


class Referee:
    """Scores weights from what the parties hold. Lower is better, and no trigger or test set is involved.

    The score is the mean probability of the leaving records' own labels, plus `caution` times the mean total
    variation between the old and the new predictions on the remaining clients' records, which is the harm. Weights
    that do more harm than `limit` are not taken.
    """

    def __init__(self, state: State, gone: Records, caution: float, limit: float) -> None:
        self._network, self._caution, self._limit = state.network, caution, limit
        rng = state.generator("referee", state.request)
        self._kept, (self._rows, self._labels) = even_sample(state.records, PROBE, rng), gone.sample(PROBE, rng)
        self._before = state.network.logits(state.weights, self._kept).softmax(1)

    def _score(self, weights: Tensor) -> tuple[float, float]:
        """The harm, and the score."""
        harm = float((self._network.logits(weights, self._kept).softmax(1) - self._before).abs().sum(1).mean()) / 2
        recall = float(self._network.logits(None, self._rows).softmax(1).gather(1, self._labels[:, None]).mean())
        return harm, self._caution * harm + recall

    def choose(self, path: Iterator[Tensor]) -> Tensor:
        """The first is taken unless a later one is better. They go ever further, so too much harm ends the search."""
        best = next(path)
        _, least = self._score(best)
        for weights in path:
            harm, score = self._score(weights)
            if not (harm <= self._limit and self._caution * harm < least - WORTHWHILE):
                break
            if score < least - WORTHWHILE:
                best, least = weights, score
        return best


@dataclass(eq=False, kw_only=True)
class Ascending(Averaging):
    """The leaving clients take `ascent_steps` up a loss, with gradients clipped to `ascent_clip`.

    The papers ascend the "training" loss, whose gradient comes from the records that are already wrong, and can make
    the rest more certain. "doubt" is log(1 − p), whose gradient comes from those that are still remembered.

    `caution` is what a point of change to the others' predictions weighs against a point of forgetting, and
    `harm_limit` is the most that they may change.
    """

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

    def _ascent(self, state: State, gone: Records) -> Iterator[Any]:
        """The change to the parameters after each step."""
        network, rng = state.network, state.generator("ascent", state.request)
        change = torch.zeros_like(state.weights[: network.size])
        slope = losses.doubt if self.ascent_loss == "doubt" else self._slope
        for _ in range(self.ascent_steps):
            rows, labels = gone.sample(self.batch_size, rng)
            network.load(network.moved(state.weights, change))
            gradient = flatten(network.backward(rows, labels, change.new_full((len(rows),), 1 / len(rows)), slope))
            change = change + gradient * (self.learning_rate * (self.ascent_clip / gradient.norm()).clamp(max=1))
            yield change


@dataclass(eq=False, kw_only=True)
class GradientAscent(Ascending):
    """The server takes the ascent as it is, up to the step that the referee likes best."""

    ascent_steps: int = 200
    # With SFU's values it would stop before it had forgotten. At a caution near 1, ruining the model would score as well
    # as leaving it alone, for a client whose records are like the others'.
    caution: float = 1.5
    harm_limit: float = 0.5

    def _forget(self, state: State, gone: Records) -> State:
        state, scored = state.renormalised(), {*np.geomspace(1, self.ascent_steps, 40).round().tolist()}
        path = (
            state.network.moved(state.weights, change)
            for step, change in enumerate(self._ascent(state, gone), 1)
            if step in scored
        )
        return state._replace(weights=Referee(state, gone, self.caution, self.harm_limit).choose(path))
