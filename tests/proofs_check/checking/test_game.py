import itertools
import math
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from certified import PerturbedDescent, gaussian_sigma
from proofs_check import Game, audit
from proofs_check.claims.paper.unlearners import TIGHT

GAME = [Game("one record", np.zeros((1, 1)), [0], np.ones(1), 1)]


class Leaky:
    """Publishes what it was fitted on, plus noise, for ever. Its true ε is the noise's."""

    def __init__(self, draw):
        self.draw = draw

    def fit(self, X, y, ids):
        self.total = X.sum()
        self.delete([])
        return self

    def delete(self, ids):
        self.release_ = SimpleNamespace(params=np.array([self.total + self.draw()]), certificate=None)
        return self.release_

    def retrained(self):
        return Leaky(self.draw).fit(np.zeros(1), [], [])


def seeded(**settings):
    seeds = itertools.count()
    return lambda: PerturbedDescent(TIGHT, steps=6, random_state=next(seeds), **settings)


def test_reaches_most_of_the_certified_epsilon_on_a_tight_instance():
    found = audit(seeded(epsilon=4.0, delta=1e-5), trials=3000, delta=1e-5)
    assert 0.8 * 4 <= found.gaussian_epsilon <= 4
    assert 0.5 < found.epsilon < found.gaussian_epsilon


def test_averaging_releases_strips_noise_that_covers_only_one():
    make = partial(Leaky, partial(np.random.default_rng(0).normal, 0, gaussian_sigma(1, 1, 1e-5)))
    one, many = (audit(make, games=GAME, trials=100, releases=count, delta=1e-5) for count in (1, 300))
    assert one.epsilon <= 1 < 2 < many.epsilon


@pytest.mark.parametrize(("kind", "delta"), [("normal", 0.05), ("laplace", 0.0)])
def test_false_accusations_stay_within_the_error_rate(kind, delta):
    rng = np.random.default_rng(0)
    draw = partial(getattr(rng, kind), 0, gaussian_sigma(1, 1, delta) if delta else 1)
    found = [audit(partial(Leaky, draw), games=GAME, trials=200, delta=delta, confidence=0.9) for _ in range(150)]
    assert sum(each.epsilon > 1 for each in found) <= 15
    assert max(each.epsilon for each in found) > 0.2
    assert not delta or sum(each.gaussian_epsilon > 1 for each in found) <= 15


def test_a_leak_without_noise_gives_the_most_that_the_trials_can_show():
    found = audit(partial(Leaky, lambda: 0), games=GAME, trials=100, delta=0)
    low = (0.05 / 40) ** (1 / 100)
    assert found.epsilon == pytest.approx(math.log(low / (1 - low)))


def test_a_reference_that_does_not_forget_cannot_hide_a_leak():
    class Colluding(Leaky):
        def retrained(self):
            return self

    assert audit(partial(Colluding, lambda: 0), games=GAME, trials=100).epsilon > 2
