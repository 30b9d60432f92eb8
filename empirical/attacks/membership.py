"""Membership inference from shadow models: by a classifier (Shokri et al. 2017), or record by record (Carlini et al. 2022)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax, logsumexp
from sklearn.ensemble import HistGradientBoostingClassifier
from torch import nn

from certified.errors import integer, real
from empirical.engine import devices, losses
from empirical.engine.flat_network import Network, private_copy
from empirical.engine.training import Lesson, train
from empirical.lifecycle import inputs


@dataclass(frozen=True, eq=False)
class Shadows:
    """What models answer on some candidate records, when it is known which of these each model was trained on."""

    X: Any
    y: Any
    logits: Any  # by model, candidate and class
    member: Any  # by model and candidate

    @classmethod
    @torch.inference_mode(False)
    def train(
        cls,
        network: nn.Module,
        X: Any,
        y: Any,
        *,
        background: tuple[Any, Any] | None = None,
        count: int = 64,
        share: float = 0.5,
        epochs: int = 10,
        learning_rate: float = 0.05,
        batch_size: int = 64,
        seed: int = 0,
        device: str | None = None,
    ) -> "Shadows":
        """Train `count` models together, each on all of the `background` and on a `share` of the candidates."""
        X, rate = np.array(inputs.array("X", X)), real("learning_rate", learning_rate)
        epochs, batch_size = integer("epochs", epochs, 1, 10**6), integer("batch_size", batch_size, 1, 10**9)
        model = Network(private_copy(network), inputs.record_shape(X), devices.choose(device))
        parts = [(inputs.rows(each, model), labels) for each, labels in [(X, y), *([background] if background else [])]]
        rows = torch.cat([each for each, _ in parts])
        labels = np.concatenate([inputs.labels(given, len(each), model.classes) for each, given in parts])
        member = _memberships(count, len(X), share, seed)

        def lesson(number: int) -> Lesson:
            own = np.r_[np.flatnonzero(member[number]), np.arange(len(X), len(rows))]
            return Lesson.shuffled(own, labels[own], batch_size, devices.generator(seed, "shadow", number), epochs)

        trained = train(model, model.initial, rows, map(lesson, range(count)), rate, losses.cross_entropy)
        logits = [model.logits(weights, parts[0][0]).cpu().numpy() for some in trained for weights in some]
        return cls(X, labels[: len(X)], np.array(logits), member)

    @classmethod
    def unlearned(
        cls,
        make: Callable[[], Any],
        X: Any,
        y: Any,
        *,
        background: tuple[Any, Any],
        count: int = 32,
        share: float = 0.5,
        seed: int = 0,
    ) -> "Shadows":
        """For an attacker who knows the method (Hayes et al. 2024): each shadow learns its candidates and deletes them."""
        X, y, rest, labels = (
            np.array(inputs.array(name, each)) for name, each in zip("XyXy", (X, y, *background), strict=True)
        )
        member, logits = _memberships(count, len(X), share, seed), []
        for own in member:
            model = make().fit(np.concatenate([X[own], rest]), np.concatenate([y[own], labels]))
            logits.append(_logits(model.delete(range(own.sum())), X))
        return cls(X, inputs.labels(y, len(X), logits[0].shape[1]), np.array(logits), member)

    def classifier_scores(self, release: Any) -> Any:
        """For each candidate, the log-odds of membership by one classifier of all the shadows' answers."""
        return self._classifier.decision_function(self._features(_logits(release, self.X)))

    def likelihood_ratios(self, release: Any) -> Any:
        """For each candidate, the log-ratio of two Gaussians fitted to the shadows' confidence with it and without it.

        Each model's confidences are standardised first, so that lowering them all hides nothing. A candidate's own
        variance is drawn toward that of all, as few shadows estimate it badly.
        """
        known, seen = (self._confidence(each) for each in (self.logits, _logits(release, self.X)))
        known, seen = (
            (each - each.mean(-1, keepdims=True)) / (each.std(-1, keepdims=True) + 1e-12) for each in (known, seen)
        )
        densities = []
        for side in (self.member, ~self.member):
            mean, freedom = known.mean(0, where=side), side.sum(0) - 1
            squares = ((known - mean) ** 2).sum(0, where=side)
            variance = (squares + 16 * squares.sum() / freedom.sum()) / (freedom + 16) + 1e-12
            densities.append(-((seen - mean) ** 2 / variance + np.log(variance)) / 2)
        return densities[0] - densities[1]

    def _confidence(self, logits: Any) -> Any:
        """log p/(1 − p) of the candidate's label, which is about Gaussian over models."""
        own = self.y[:, None] == np.arange(logits.shape[-1])
        return (logits * own).sum(-1, dtype=float) - logsumexp(np.where(own, -np.inf, logits), axis=-1)

    def _features(self, logits: Any) -> Any:
        top = np.sort(log_softmax(logits, axis=-1), axis=-1)[:, -3:]
        return np.column_stack([self._confidence(logits), top, self.y])

    @cached_property
    def _classifier(self) -> Any:
        classifier = HistGradientBoostingClassifier(max_iter=50, max_depth=4, early_stopping=False, random_state=0)
        return classifier.fit(np.vstack([self._features(each) for each in self.logits]), self.member.ravel())


def _memberships(count: int, candidates: int, share: float, seed: int) -> Any:
    """Every candidate is in the same number of models, at least two, and out of at least two."""
    count = integer("count", count, 4, 10**5)
    inside = min(max(round(real("share", share, 0, 1) * count), 2), count - 2)
    return devices.generator(seed, "members").random((count, candidates)).argsort(axis=0) < inside


def _logits(release: Any, X: Any) -> Any:
    scores = np.asarray(release.decision_function(X))
    return scores if scores.ndim == 2 else np.outer(scores, [0, 1])  # a linear model of two classes has one score
