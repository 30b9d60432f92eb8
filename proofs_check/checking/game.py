"""A lower bound on ε, from playing unlearned against retrained through the public interface. See docs/audit.md."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import stats
from scipy.optimize import brentq

from certified import Unlearner
from certified.errors import choice, integer, real
from certified.lifecycle.inputs import Array
from certified.mechanism.calibration import gaussian_log_delta
from proofs_check.checking.claim import Inconclusive
from proofs_check.runtime.workers import Workers
from proofs_check.strategies import moderate_labels

Make = Callable[[], Unlearner]
BATCH = 50  # trials a task
THRESHOLDS = (0.25, 0.5, 0.75, 1.0)  # of the way from the retrained mean to the unlearned one
TAILS = (1.0, 2.0, 3.0)  # standard deviations beyond each mean


@dataclass(frozen=True)
class Game:
    """Records with the ids 0, 1, …, and a planted one with the next id, which is deleted.

    In the `story` "first" it is fitted and then deleted. In "second" another record is deleted before it. In "added"
    it is added after a deletion, and deleted in a batch.
    """

    name: str
    X: Array
    y: Sequence[Any]
    row: Array
    label: Any
    story: str = "first"

    def blank(self) -> Game:
        """With a harmless record in place of the planted one."""
        return replace(self, row=np.zeros_like(self.row), label=self.y[0])

    def fitted(self, make: Make) -> Unlearner:
        rows = np.concatenate([self.X, np.asarray(self.row)[None]])
        return make().fit(rows, np.array([*self.y, self.label]), ids=list(range(len(rows))))

    def play(self, make: Make) -> tuple[Unlearner, Array]:
        """The model after the deletion, and its parameters just before."""
        choice("story", self.story, ("first", "second", "added"))
        planted, added = len(self.y), self.story == "added"
        model = make().fit(self.X, np.array(self.y), ids=list(range(planted))) if added else self.fitted(make)
        if self.story != "first":
            model.delete([0])
        if added:
            model.add(self.row[None], np.array([self.label]), ids=[planted])
        before = np.ravel(model.release_.params).astype(float)
        model.delete([1, planted] if added else [planted])
        return model, before


def planted_games(model: Unlearner, size: int = 50) -> list[Game]:
    """Records that pull as hard as the model's loss allows; without a loss, on unit rows with labels 0 and 1."""
    loss = getattr(model, "loss", None)
    usual, unusual = moderate_labels(loss)[:2] if hasattr(loss, "example_labels") else (0, 1)
    first, second = getattr(loss, "feature_bound", 1.0) * np.eye(2)
    spread, mixed = np.outer(np.linspace(-1, 1, size), first), ([usual, unusual] * size)[:size]
    alike = np.vstack([np.tile(first, (size - 1, 1)), 0 * first])
    return [
        Game("one opposite label", alike, [usual] * (size - 1) + [unusual], first, unusual),
        Game("a feature of its own, deleted second", spread, mixed, second, unusual, "second"),
        Game("an opposite label, added and deleted in a batch", spread, mixed, -first, unusual, "added"),
        Game("an outlier", spread, mixed, 100 * (first + second), unusual),
    ]


@dataclass(frozen=True)
class Audit:
    """Each lower bound exceeds the true ε at `delta` with probability at most 1 − `confidence`."""

    epsilon: float  # assumes only that the trials are independent
    gaussian_epsilon: float  # also assumes Gaussian releases with equal variance on both sides
    ceiling: float  # the most that `epsilon` could be with this many trials
    delta: float
    confidence: float
    game: str
    trials: int
    releases: int


def audit(
    make: Make,
    *,
    games: Sequence[Game] | None = None,
    trials: int = 1000,
    releases: int = 1,
    delta: float | None = None,
    confidence: float = 0.95,
    seed: int | None = None,
    jobs: int | None = 1,
    scheduler: str | None = None,
) -> Audit:
    """Audit what `make()` builds: a fresh, unfitted unlearner with randomness of its own each time.

    With several `releases`, the deletion is followed by empty requests, and the attacker averages them all.
    `delta` defaults to the certificate's, or to 1e-6 where there is none. A pilot, a quarter as long as the
    trials, picks the game and the test, so the trials themselves are not selected on.

    With a `seed`, each model is built as `make(random_state=...)`, and the result is the same in any number of
    processes, `jobs`, and on a Dask `scheduler`.
    """
    trials, releases = integer("trials", trials, 20, 10**7), integer("releases", releases, 1, 10**6)
    risk = 1 - real("confidence", confidence, 0, 1)
    games = planted_games(make()) if games is None else games
    if delta is None:
        promise = games[0].fitted(make).release_.certificate
        delta = promise.delta if promise is not None and promise.delta < 1 else 1e-6
    delta = real("delta", delta, 0, 1, closed=True)
    seed, workers = seed if seed is None else integer("seed", seed, 0, 2**32), Workers(jobs, scheduler)
    play, short = partial(_play, make, seed, releases), max(trials // (4 * len(games)), 8)
    played = workers.map(
        [partial(play, game, range(number * short, (number + 1) * short)) for number, game in enumerate(games)]
    )
    best = max(
        (_Pilot(game, *sides) for game, sides in zip(games, played, strict=True)), key=lambda pilot: pilot.separation
    )
    numbers = range(len(games) * short, len(games) * short + trials)
    size = min(BATCH, trials // 2)
    played = workers.map(
        [partial(play, best.game, numbers[first : first + size], best.direction) for first in range(0, trials, size)]
    )
    openings = [opening for _, *sides in played if len(set(opening := (*sides[0][:10], *sides[1][:10]))) >= 10]
    if len(set(openings)) < len(openings):
        raise ValueError(
            "trials repeat, as each process has a copy of `make` and of its generator; pass seed=, or jobs=1"
        )
    _, ours, theirs = map(np.concatenate, zip(*played, strict=True))
    bounds = _counting_bound(ours, theirs, best.thresholds, delta, risk), _gaussian_bound(ours, theirs, delta, risk)
    ceiling = _counting_bound(np.ones(trials), np.zeros(trials), [0.5] * len(best.thresholds), delta, risk)
    return Audit(*bounds, ceiling, delta, confidence, best.game.name, trials, releases)


def _play(
    make: Any, seed: int | None, releases: int, game: Game, trials: range, direction: Array | None = None
) -> tuple[Array, ...]:
    """For each trial: the release before the deletion, the unlearned one and the retrained one, perhaps projected."""

    def published(model: Unlearner) -> Array:
        later = (np.ravel(model.delete([]).params) for _ in range(releases - 1))
        return sum(later, np.ravel(model.release_.params).astype(float)) / releases

    rounds = []
    for trial in trials:
        one, other = (
            make if seed is None else partial(make, random_state=(seed << 31) + 2 * trial + side) for side in (0, 1)
        )
        # The reference never saw the planted row, so a `retrained` that fails to forget cannot hide a leak.
        (model, before), (blank, _) = game.play(one), game.blank().play(other)
        rounds.append((before, published(model), published(blank.retrained())))
    before, ours, theirs = (np.array(side) for side in zip(*rounds, strict=True))
    if ours.shape != theirs.shape:  # the shape itself gives the deleted record away
        before, ours, theirs = np.ones((len(trials), 1)), np.ones((len(trials), 1)), np.zeros((len(trials), 1))
    if not (np.isfinite(ours).all() and np.isfinite(theirs).all()):
        raise Inconclusive("a release has a NaN or an infinity")
    sides = before if before.shape == ours.shape else ours, ours, theirs
    # Not a matrix product, which may round equal rows differently and so tell an exact unlearner from itself.
    return sides if direction is None else tuple((side * direction).sum(axis=1) for side in sides)


class _Pilot:
    """A direction to project releases on, how far apart the sides lie along it, and thresholds to test."""

    def __init__(self, game: Game, before: Array, ours: Array, theirs: Array) -> None:
        def separation(direction: Array, rows: slice) -> float:
            a, b = ours[rows] @ direction, theirs[rows] @ direction
            gap, spread = abs(a.mean() - b.mean()), math.sqrt((a.var() + b.var()) / 2)
            return float(gap / (spread + 1e-9 * gap)) if gap else 0.0

        def observed(rows: slice) -> Array:
            variance = ours[rows].var(axis=0) + theirs[rows].var(axis=0)
            weights = 1 / (variance / variance.max() + 1e-12) if variance.any() else 1
            return (ours[rows] - theirs[rows]).mean(axis=0) * weights

        # What remains of a record usually lies along its pull on the model, which shows far above the noise.
        everything, even, odd = slice(None), slice(0, None, 2), slice(1, None, 2)
        pull = (before - theirs).mean(axis=0)
        along_pull = separation(pull, everything)
        along_gap = min(separation(observed(even), odd), separation(observed(odd), even))
        self.game, self.separation = game, max(along_pull, along_gap)
        self.direction = observed(everything) if along_gap > 1.5 * along_pull + 0.5 else pull
        a, b = ours @ self.direction, theirs @ self.direction
        gap = a.mean() - b.mean()
        self.thresholds = [b.mean() + share * gap for share in THRESHOLDS] + [
            side.mean() + math.copysign(count * side.std(), toward)
            for side, toward in ((b, gap), (a, -gap))
            for count in TAILS
        ]


def proportion_bounds(count: Any, total: int, risk: float) -> tuple[Any, Any]:
    """Clopper and Pearson's interval. Each end fails with probability at most `risk`."""
    low = np.where(count > 0, stats.beta.ppf(risk, np.maximum(count, 1), total - count + 1), 0.0)
    return low, np.where(count < total, stats.beta.isf(risk, count + 1, np.maximum(total - count, 1)), 1.0)


def _counting_bound(ours: Array, theirs: Array, thresholds: list[float], delta: float, risk: float) -> float:
    """P(S) ≤ e^ε Q(S) + δ, for S on either side of each threshold and either side as P."""
    counts = [(side[:, None] > thresholds).sum(axis=0) for side in (ours, theirs)]
    (p_low, p_high), (q_low, q_high) = (
        proportion_bounds(count, len(ours), risk / (4 * len(thresholds))) for count in counts
    )
    likely, rare = np.array([p_low, q_low, 1 - p_high, 1 - q_high]), np.array([q_high, p_high, 1 - q_low, 1 - p_low])
    return math.log(max(((likely - delta) / rare).max(), 1.0))


def _gaussian_bound(ours: Array, theirs: Array, delta: float, risk: float) -> float:
    """The ε of two Gaussians whose distance is at the low end of its noncentral t interval."""
    trials, gap = len(ours), abs(ours.mean() - theirs.mean())
    spread, freedom = math.sqrt((ours.var(ddof=1) + theirs.var(ddof=1)) / 2), 2 * trials - 2
    if gap == 0:
        return 0.0
    # Beyond 30 standard deviations nothing changes for a user, and the t law would overflow.
    score = gap / max(spread, gap / 30) * math.sqrt(trials / 2)

    def surprise(shift: float) -> float:
        # The sign of the gap was not fixed in advance, hence half the risk.
        return float(np.nan_to_num(stats.nct.sf(score, freedom, shift * math.sqrt(trials / 2)))) - risk / 2

    if surprise(0) >= 0:
        return 0.0
    shift = brentq(surprise, 0, score / math.sqrt(trials / 2) + 1)
    if delta == 0:
        return math.inf
    if gaussian_log_delta(shift, 0.0) <= math.log(delta):
        return 0.0
    return float(brentq(lambda epsilon: gaussian_log_delta(shift, epsilon) - math.log(delta), 0, 1e4))
