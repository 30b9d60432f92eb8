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
from empirical.engine.flat_network import Network
from empirical.engine.modules import private_copy
from empirical.engine.training import Batches, train
from empirical.lifecycle import inputs

# A candidate's own variance is drawn toward that of all candidates, as if by this many more shadows.
_PRIOR_SHADOWS = 16


@dataclass(frozen=True, eq=False)
class Shadows:
    """What models answer on some candidate records, when it is known which of these each model was trained on.

    Make it with `train` or `unlearned`. Then `likelihood_ratios` and `classifier_scores` score each candidate under
    any release that has a ``decision_function``, and `success` says how well the scores did.

    Attributes
    ----------
    X : ndarray of shape (candidates, ...)
        The candidate records.
    y : ndarray of shape (candidates,)
        Their class numbers.
    logits : ndarray of shape (models, candidates, classes)
        The shadow models' answers.
    member : ndarray of shape (models, candidates)
        Whether each model was trained on each candidate.

    Examples
    --------
    >>> import empirical
    >>> from empirical import attacks, data, networks
    >>> digits = data.load("digits")
    >>> network = networks.mlp(digits.shape, 10, [64])
    >>> shadows = attacks.Shadows.train(network, digits.X[:200], digits.y[:200], count=8)
    >>> model = empirical.Retrain(network).fit(digits.X[:100], digits.y[:100])
    >>> shadows.likelihood_ratios(model.release_).shape
    (200,)
    """

    X: Any
    y: Any
    logits: Any
    member: Any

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
        """Train shadow models, together where the network allows. Give them the target's training settings.

        Parameters
        ----------
        network : torch.nn.Module
            Every shadow starts as a copy of it.
        X : array of shape (candidates, ...)
            The candidate records.
        y : array of shape (candidates,)
            Their class numbers.
        background : tuple of two arrays, optional
            Other records and their labels, which every shadow is trained on.
        count : int, default=64
            The number of shadows, at least 4.
        share : float, default=0.5
            The share of the shadows that each candidate is given to.
        epochs : int, default=10
            The epochs of each shadow.
        learning_rate : float, default=0.05
            The step size of plain SGD.
        batch_size : int, default=64
            The most records in a batch.
        seed : int, default=0
            It draws the memberships and the batches.
        device : str, optional
            Where training runs. The default is the best there is.

        Returns
        -------
        Shadows
        """
        X = np.array(inputs.array("X", X))
        learning_rate = real("learning_rate", learning_rate)
        epochs = integer("epochs", epochs, 1, 10**6)
        batch_size = integer("batch_size", batch_size, 1, 10**9)
        model = Network(private_copy(network), inputs.record_shape(X), devices.choose(device))
        candidates = inputs.rows(X, model)
        y = inputs.labels(y, len(X), model.classes)
        rows = candidates
        labels = y
        if background:
            background_X, background_y = background
            background_rows = inputs.rows(background_X, model)
            rows = torch.cat([candidates, background_rows])
            labels = np.concatenate([y, inputs.labels(background_y, len(background_rows), model.classes)])
        member = _memberships(count, len(X), share, seed)

        def batches(shadow: int) -> Batches:
            own = np.r_[np.flatnonzero(member[shadow]), np.arange(len(X), len(rows))]
            return Batches.shuffled(own, labels[own], batch_size, devices.generator(seed, "shadow", shadow), epochs)

        groups = train(model, model.initial, rows, map(batches, range(count)), learning_rate, losses.cross_entropy)
        logits = [model.logits(weights, candidates).cpu().numpy() for group in groups for weights in group]
        return cls(X=X, y=y, logits=np.array(logits), member=member)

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
        """Make shadows that each learn their candidates and then delete them.

        This is for an attacker who knows the method (Hayes et al. 2024). It is the stronger attack on an unlearned
        model, and takes `count` fits.

        Parameters
        ----------
        make : callable
            It takes no argument, and returns a new unlearner like the target.
        X : array of shape (candidates, ...)
            The candidate records.
        y : array of shape (candidates,)
            Their class numbers.
        background : tuple of two arrays
            Other records and their labels, which every shadow is trained on.
        count : int, default=32
            The number of shadows, at least 4.
        share : float, default=0.5
            The share of the shadows that each candidate is given to.
        seed : int, default=0
            It draws the memberships.

        Returns
        -------
        Shadows
        """
        X = np.array(inputs.array("X", X))
        y = np.array(inputs.array("y", y))
        background_X, background_y = background
        background_X = inputs.array("X", background_X)
        background_y = inputs.array("y", background_y)
        member = _memberships(count, len(X), share, seed)
        logits = []
        for own in member:
            model = make().fit(np.concatenate([X[own], background_X]), np.concatenate([y[own], background_y]))
            release = model.delete(range(own.sum()))
            logits.append(_logits(release, X))
        classes = logits[0].shape[1]
        return cls(X=X, y=inputs.labels(y, len(X), classes), logits=np.array(logits), member=member)

    def classifier_scores(self, release: Any) -> Any:
        """Score the candidates by one classifier of all the shadows' answers (Shokri et al. 2017).

        Parameters
        ----------
        release : object with a ``decision_function``
            The model to attack.

        Returns
        -------
        ndarray of shape (candidates,)
            The log-odds that each is a member.
        """
        features = self._features(_logits(release, self.X))
        return self._classifier.decision_function(features)

    def likelihood_ratios(self, release: Any) -> Any:
        """Score each candidate by the likelihood-ratio attack, LiRA (Carlini et al. 2022).

        Each model's confidences are standardised first, so that lowering them all hides nothing. A candidate's own
        variance is drawn toward that of all, as few shadows estimate it badly.

        Parameters
        ----------
        release : object with a ``decision_function``
            The model to attack.

        Returns
        -------
        ndarray of shape (candidates,)
            The log-ratio of two Gaussians, fitted to the shadows' confidence with the candidate and without it.
        """
        shadows = _standardised(self._confidence(self.logits))
        target = _standardised(self._confidence(_logits(release, self.X)))
        return _log_density(target, shadows, self.member) - _log_density(target, shadows, ~self.member)

    def _confidence(self, logits: Any) -> Any:
        """Return log p/(1 − p) of each candidate's label, which is about Gaussian over models."""
        is_label = self.y[:, None] == np.arange(logits.shape[-1])
        own = (logits * is_label).sum(-1, dtype=float)
        others = logsumexp(np.where(is_label, -np.inf, logits), axis=-1)
        return own - others

    def _features(self, logits: Any) -> Any:
        top_three = np.sort(log_softmax(logits, axis=-1), axis=-1)[:, -3:]
        return np.column_stack([self._confidence(logits), top_three, self.y])

    @cached_property
    def _classifier(self) -> Any:
        classifier = HistGradientBoostingClassifier(max_iter=50, max_depth=4, early_stopping=False, random_state=0)
        features = np.vstack([self._features(logits) for logits in self.logits])
        return classifier.fit(features, self.member.ravel())


def _standardised(confidences: Any) -> Any:
    centred = confidences - confidences.mean(-1, keepdims=True)
    return centred / (confidences.std(-1, keepdims=True) + 1e-12)


def _log_density(target: Any, shadows: Any, chosen: Any) -> Any:
    """For each candidate, fit a Gaussian to its chosen shadows, and return its log-density at the target, plus a constant."""
    mean = shadows.mean(0, where=chosen)
    freedom = chosen.sum(0) - 1
    squares = ((shadows - mean) ** 2).sum(0, where=chosen)
    prior_squares = _PRIOR_SHADOWS * squares.sum() / freedom.sum()
    variance = (squares + prior_squares) / (freedom + _PRIOR_SHADOWS) + 1e-12
    return -((target - mean) ** 2 / variance + np.log(variance)) / 2


def _memberships(count: int, candidates: int, share: float, seed: int) -> Any:
    """Put every candidate in the same number of models: in at least two, and out of at least two."""
    count = integer("count", count, 4, 10**5)
    share = real("share", share, 0, 1)
    inside = min(max(round(share * count), 2), count - 2)
    lots = devices.generator(seed, "members").random((count, candidates))
    return lots.argsort(axis=0) < inside


def _logits(release: Any, X: Any) -> Any:
    scores = np.asarray(release.decision_function(X))
    if scores.ndim == 2:
        return scores
    # A linear model of two classes has one score, which is the second class's logit.
    return np.outer(scores, [0, 1])
