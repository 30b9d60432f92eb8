"""Play unlearned against retrained through the public interface. The method is in docs/guides/audit.md."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from certified import Unlearner
from certified.errors import choice, integer, real
from certified.lifecycle.inputs import Array
from proofs_check.checking import lower_bounds
from proofs_check.checking.claim import Inconclusive
from proofs_check.runtime.workers import Workers
from proofs_check.strategies import moderate_labels

type Make = Callable[[], Unlearner]
BATCH = 50  # trials a task
THRESHOLDS = (0.25, 0.5, 0.75, 1.0)  # of the way from the retrained mean to the unlearned one
TAILS = (1.0, 2.0, 3.0)  # standard deviations beyond each mean


@dataclass(frozen=True)
class Game:
    """The data of an audit: some records, and a planted one that is deleted.

    The records have the ids 0, 1, …, and the planted one has the next id.

    Parameters
    ----------
    name : str
        Its name in the audit's result.
    X : ndarray of shape (n_records, ...)
        The records' features.
    y : sequence of length n_records
        Their labels.
    row : ndarray
        The planted record's features.
    label : object
        The planted record's label.
    story : {"first", "second", "added"}, default "first"
        In "first" the planted record is fitted and then deleted. In "second" another record is deleted before it.
        In "added" it is added after a deletion, and then deleted in a batch.
    """

    name: str
    X: Array
    y: Sequence[Any]
    row: Array
    label: Any
    story: str = "first"

    def blank(self) -> Self:
        """The same game with a harmless record in place of the planted one."""
        return replace(self, row=np.zeros_like(self.row), label=self.y[0])

    def fitted(self, make: Make) -> Unlearner:
        """A new model, fitted on the records and the planted one."""
        rows = np.concatenate([self.X, np.asarray(self.row)[None]])
        return make().fit(rows, np.array([*self.y, self.label]), ids=list(range(len(rows))))

    def play(self, make: Make) -> tuple[Unlearner, Array]:
        """A new model at the end of the story, and its parameters just before the planted record's deletion."""
        choice("story", self.story, ("first", "second", "added"))
        planted = len(self.y)
        if self.story == "added":
            model = make().fit(self.X, np.array(self.y), ids=list(range(planted)))
            model.delete([0])
            model.add(self.row[None], np.array([self.label]), ids=[planted])
            last_request = [1, planted]
        else:
            model = self.fitted(make)
            if self.story == "second":
                model.delete([0])
            last_request = [planted]
        before = _parameters(model)
        model.delete(last_request)
        return model, before


def _parameters(model: Unlearner) -> Array:
    return np.ravel(model.release_.params).astype(float)


def planted_games(model: Unlearner, size: int = 50) -> list[Game]:
    """Games whose planted records pull as hard as the model's loss allows.

    A model with no loss gets unit rows, and the labels 0 and 1.
    """
    loss = getattr(model, "loss", None)
    usual, unusual = moderate_labels(loss)[:2] if hasattr(loss, "example_labels") else (0, 1)
    first, second = getattr(loss, "feature_bound", 1.0) * np.eye(2)
    spread = np.outer(np.linspace(-1, 1, size), first)
    mixed = ([usual, unusual] * size)[:size]
    alike = np.vstack([np.tile(first, (size - 1, 1)), 0 * first])
    return [
        Game("one opposite label", alike, [usual] * (size - 1) + [unusual], first, unusual),
        Game("a feature of its own, deleted second", spread, mixed, second, unusual, "second"),
        Game("an opposite label, added and deleted in a batch", spread, mixed, -first, unusual, "added"),
        Game("an outlier", spread, mixed, 100 * (first + second), unusual),
    ]


@dataclass(frozen=True)
class Audit:
    """The result of `audit`. Each lower bound exceeds the true ε with probability at most 1 − `confidence`.

    Attributes
    ----------
    epsilon : float
        A lower bound on ε that assumes only that the trials are independent.
    gaussian_epsilon : float
        A lower bound that also assumes Gaussian releases with equal variance on both sides.
    ceiling : float
        The most that `epsilon` could be with this many trials.
    delta : float
        The δ at which both bounds hold.
    confidence : float
        As given to `audit`.
    game : str
        The name of the game that the pilot chose.
    trials, releases : int
        As given to `audit`.
    """

    epsilon: float
    gaussian_epsilon: float
    ceiling: float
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
    """Find lower bounds on an unlearner's ε, by trying to tell its releases from retrained ones.

    A pilot, a quarter as long as the trials, picks the game and the test, so the trials themselves are not
    selected on. A low result is no proof of unlearning: it says that these attacks failed.

    Parameters
    ----------
    make : callable
        Returns a fresh, unfitted unlearner, with randomness of its own each time.
    games : sequence of Game, optional
        The data to play on. By default four games are made to suit the unlearner's loss.
    trials : int, default 1000
        How many unlearned and retrained models to compare. At least 20.
    releases : int, default 1
        With more than one, the deletion is followed by empty requests, and the attacker averages the releases.
    delta : float, optional
        By default the certificate's δ, or 1e-6 where there is none.
    confidence : float, default 0.95
        The least chance that each bound is right.
    seed : int, optional
        With a seed, each model is built as ``make(random_state=...)``, and the result is the same wherever it runs.
    jobs : int or None, default 1
        The number of local processes, or None for one a core.
    scheduler : str, optional
        The address of a Dask cluster to run on instead.

    Returns
    -------
    Audit

    Raises
    ------
    ValueError
        If trials repeat, because each process has a copy of the generator that `make` uses.
    Inconclusive
        If a release has a NaN or an infinity.
    """
    trials = integer("trials", trials, 20, 10**7)
    releases = integer("releases", releases, 1, 10**6)
    risk = 1 - real("confidence", confidence, 0, 1)
    if games is None:
        games = planted_games(make())
    if delta is None:
        certificate = games[0].fitted(make).release_.certificate
        delta = certificate.delta if certificate is not None and certificate.delta < 1 else 1e-6
    delta = real("delta", delta, 0, 1, closed=True)
    if seed is not None:
        seed = integer("seed", seed, 0, 2**32)
    workers = Workers(jobs, scheduler)
    play = partial(_play, make, seed, releases)

    # Trials are numbered on from the pilots', so that no two share a seed.
    pilot_trials = max(trials // (4 * len(games)), 8)
    pilots = workers.map(
        [
            partial(play, game, range(number * pilot_trials, (number + 1) * pilot_trials))
            for number, game in enumerate(games)
        ]
    )
    attack = max(map(_plan_attack, games, pilots, strict=True), key=lambda attack: attack.separation)

    numbers = range(len(games) * pilot_trials, len(games) * pilot_trials + trials)
    size = min(BATCH, trials // 2)
    batches = workers.map(
        [
            partial(play, attack.game, numbers[first : first + size], attack.direction)
            for first in range(0, trials, size)
        ]
    )
    _refuse_repeats(batches)
    unlearned = np.concatenate([batch.unlearned for batch in batches])
    retrained = np.concatenate([batch.retrained for batch in batches])
    midpoints = [0.5] * len(attack.thresholds)
    return Audit(
        epsilon=lower_bounds.by_counting(unlearned, retrained, attack.thresholds, delta, risk),
        gaussian_epsilon=lower_bounds.if_gaussian(unlearned, retrained, delta, risk),
        ceiling=lower_bounds.by_counting(np.ones(trials), np.zeros(trials), midpoints, delta, risk),
        delta=delta,
        confidence=confidence,
        game=attack.game.name,
        trials=trials,
        releases=releases,
    )


class _Releases(NamedTuple):
    """Each has a row of parameters for each trial, or a number once it is projected."""

    before: Array  # just before the deletion
    unlearned: Array
    retrained: Array


def _play(
    make: Any, seed: int | None, releases: int, game: Game, trials: range, direction: Array | None = None
) -> _Releases:
    def maker(trial: int, side: int) -> Any:
        return make if seed is None else partial(make, random_state=(seed << 31) + 2 * trial + side)

    def published(model: Unlearner) -> Array:
        first = _parameters(model)
        later = (np.ravel(model.delete([]).params) for _ in range(releases - 1))
        return sum(later, first) / releases

    played = []
    for trial in trials:
        model, before = game.play(maker(trial, side=0))
        # The reference never saw the planted row, so a `retrained` that fails to forget cannot hide a leak.
        blank, _ = game.blank().play(maker(trial, side=1))
        played.append((before, published(model), published(blank.retrained())))
    found = _Releases(*map(np.array, zip(*played, strict=True)))

    if found.unlearned.shape != found.retrained.shape:  # the shape itself gives the deleted record away
        ones = np.ones((len(trials), 1))
        found = _Releases(before=ones, unlearned=ones, retrained=0 * ones)
    if not (np.isfinite(found.unlearned).all() and np.isfinite(found.retrained).all()):
        raise Inconclusive("a release has a NaN or an infinity")
    if found.before.shape != found.unlearned.shape:
        found = found._replace(before=found.unlearned)
    if direction is None:
        return found
    # Not a matrix product, which may round equal rows differently and so tell an exact unlearner from itself.
    return _Releases(*((side * direction).sum(axis=1) for side in found))


def _refuse_repeats(batches: list[_Releases]) -> None:
    """The bounds need independent trials, so two batches must not open with the same noisy releases."""
    openings = [(*batch.unlearned[:10], *batch.retrained[:10]) for batch in batches]
    noisy = [opening for opening in openings if len(set(opening)) >= 10]
    if len(set(noisy)) < len(noisy):
        raise ValueError(
            "trials repeat, as each process has a copy of `make` and of its generator; pass seed=, or jobs=1"
        )


class _Attack(NamedTuple):
    game: Game
    direction: Array  # to project releases on
    separation: float  # of the two sides in the pilot, in standard deviations
    thresholds: list[float]


def _plan_attack(game: Game, pilot: _Releases) -> _Attack:
    def separation(direction: Array, rows: slice) -> float:
        unlearned = pilot.unlearned[rows] @ direction
        retrained = pilot.retrained[rows] @ direction
        gap = abs(unlearned.mean() - retrained.mean())
        spread = math.sqrt((unlearned.var() + retrained.var()) / 2)
        return float(gap / (spread + 1e-9 * gap)) if gap else 0.0

    def observed_gap(rows: slice) -> Array:
        variance = pilot.unlearned[rows].var(axis=0) + pilot.retrained[rows].var(axis=0)
        weights = 1 / (variance / variance.max() + 1e-12) if variance.any() else 1
        return (pilot.unlearned[rows] - pilot.retrained[rows]).mean(axis=0) * weights

    everything = slice(None)
    even = slice(0, None, 2)
    odd = slice(1, None, 2)
    # What remains of a record usually lies along its pull on the model, which shows far above the noise.
    pull = (pilot.before - pilot.retrained).mean(axis=0)
    along_pull = separation(pull, everything)
    # The observed gap is fitted to noise too, so it is judged on trials that it was not found from.
    along_gap = min(separation(observed_gap(even), odd), separation(observed_gap(odd), even))
    direction = observed_gap(everything) if along_gap > 1.5 * along_pull + 0.5 else pull
    thresholds = _thresholds(pilot.unlearned @ direction, pilot.retrained @ direction)
    return _Attack(game, direction, max(along_pull, along_gap), thresholds)


def _thresholds(unlearned: Array, retrained: Array) -> list[float]:
    gap = unlearned.mean() - retrained.mean()
    thresholds: list[float] = [retrained.mean() + share * gap for share in THRESHOLDS]
    for side, toward_the_other in ((retrained, gap), (unlearned, -gap)):
        thresholds += [side.mean() + math.copysign(count * side.std(), toward_the_other) for count in TAILS]
    return thresholds
