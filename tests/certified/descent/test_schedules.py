"""The steps and σ that the unlearners really use, against the formulas written out again."""

import dataclasses
import math
import tracemalloc
from math import ceil, log, sqrt

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from certified import CertificationError, PartitionedDescent, PerturbedDescent, Retrain, losses
from certified.descent import solver
from tests.support import LOSS, UNLEARNERS, data

N = 100
D_PARAMS = 4
EPS = 1.0
DELTA = 1e-5
L = sqrt(2) + 2
M = 0.7
m = 0.2
D = 20
GAMMA = (M - m) / (M + m)


def g(delta):
    return sqrt(log(1 / delta) + EPS) - sqrt(log(1 / delta))


def run(cls=PerturbedDescent, loss=LOSS, **settings):
    """σ, and the steps of the fit and of three deletions."""
    model = cls(loss, epsilon=EPS, delta=DELTA, **settings).fit(*data(N))
    steps = [model.cost_.gradients / N]
    for i in range(1, 4):
        model.delete(i)
        steps.append(model.cost_.gradients / (N - i))
    return model.release_.certificate.sigma, steps


def test_paper_secret():
    sigma, steps = run(steps=7, calibration="paper")
    assert sigma == pytest.approx(4 * sqrt(2) * L * GAMMA**7 / (m * N * (1 - GAMMA**7) * g(DELTA)))
    assert steps == [ceil(7 + log(D * m * N / (2 * L)) / log(1 / GAMMA)), 7, 7, 7]


def test_paper_perfect():
    a = 2 * log(2 / DELTA)
    least = ceil(log(sqrt(2 * D_PARAMS) / ((1 - GAMMA) * (sqrt(a + EPS) - sqrt(a)))) / log(1 / GAMMA))
    sigma, steps = run(variant="perfect", steps=least, calibration="paper")
    q = GAMMA**least
    assert sigma == pytest.approx(8 * L * q / (m * N * (1 - q) * (sqrt(a + 3 * EPS) - sqrt(a + 2 * EPS))))
    assert steps[1:] == [ceil(least + log(log(4 * D_PARAMS * i / DELTA)) / log(1 / GAMMA)) for i in (1, 2, 3)]
    with pytest.raises(CertificationError, match=f"use at least {least} steps"):
        run(variant="perfect", steps=least - 1, calibration="paper")


CONVEX = dataclasses.replace(LOSS, l2=0)
L0 = sqrt(2)
M0 = 0.5


def test_paper_regularized():
    penalty = (L0 * M0**1.5 * sqrt(D_PARAMS * log(1 / DELTA)) / (D * EPS * N * 9)) ** 0.4
    q = (M0 / (M0 + 2 * penalty)) ** 9
    sigma, steps = run(loss=CONVEX, variant="regularized", steps=9, calibration="paper")
    assert sigma == pytest.approx(4 * sqrt(2) * (L0 + penalty * D) * q / (penalty * N * (1 - q) * g(DELTA)))
    assert steps[1:] == [9, 9, 9]


@pytest.mark.parametrize("xi", [1, 1.5, 3])
def test_paper_weak(xi):
    inner = L0**2 * M0 ** ((1 + xi) / xi) * D_PARAMS * log(1 / DELTA) / (D**2 * EPS**2 * N**2 * 2 ** (1 / xi))
    penalty = inner ** (xi / (3 * xi + 1))
    top = 2 * sqrt(2) * M0 ** (1 / (2 * xi)) * (L0 + penalty * D)
    sigma, steps = run(loss=CONVEX, variant="weak", xi=xi, steps=2, calibration="paper")
    assert sigma == pytest.approx(top / (penalty * (2 * penalty) ** (1 / (2 * xi)) * N * g(DELTA)))
    assert steps[1:] == [ceil(2 * i ** (2 * xi)) for i in (1, 2, 3)]


def test_paper_partitioned():
    sigma, passes = run(PartitionedDescent, steps=1, copies=1, calibration="paper", random_state=1)
    assert sigma == pytest.approx(4 * sqrt(2) * L * GAMMA**10 / (m * N * (1 - GAMMA**10) * g(DELTA / 2)))
    assert passes[0] == ceil(10 + log(D * m * N * (1 + 10 * log(2 / DELTA)) / L) / log(1 / GAMMA))
    assert any(passes[1:])
    for i in (1, 2, 3):
        budget = 10 * log(2 * i / DELTA) * (1 + log(1 + 10 * i * log(2 * i / DELTA)) / (10 * log(1 / GAMMA)))
        assert passes[i] == 0 or passes[i] * (N - i) / N == pytest.approx(budget, abs=0.5)


@pytest.mark.parametrize("steps", [1, 5, 20])
def test_the_default_needs_a_ninth_of_the_printed_noise_at_the_same_steps(steps):
    (ours, our_steps) = run(steps=steps)
    (paper, paper_steps) = run(steps=steps, calibration="paper")
    assert our_steps[1:] == paper_steps[1:]
    assert paper / ours > 9


@pytest.mark.parametrize("variant", ["secret", "perfect"])
def test_single_requests_take_exactly_the_steps_asked_for(variant):
    X, y = data(400)
    model = PerturbedDescent(LOSS, variant=variant, steps=8).fit(X[:200], y[:200])
    for i in range(450):
        release = model.add(X[[i]], y[[i]]) if i < 200 else model.delete(i - 200)
        assert model.cost_.gradients == 8 * release.certificate.size


@pytest.mark.parametrize("variant", ["secret", "perfect", "regularized", "weak"])
def test_giving_sigma_finds_the_fewest_steps(variant):
    model = PerturbedDescent(LOSS, variant=variant, sigma=1e-3).fit(*data(N))
    assert model.release_.certificate.sigma == model.delete(0).certificate.sigma == 1e-3
    fewer, enough = (
        PerturbedDescent(LOSS, variant=variant, steps=steps).fit(*data(N)).release_.certificate.sigma
        for steps in (model.steps_ - 1, model.steps_)
    )
    assert enough <= 1e-3 < fewer


def test_the_perfect_variant_refuses_too_few_steps_and_needs_no_secret():
    with pytest.raises(CertificationError, match="use at least 6 steps"):
        run(variant="perfect", steps=2)
    model = PerturbedDescent(LOSS, variant="perfect", steps=7).fit(*data(N))
    model.purge()
    model.delete(0)
    assert (model.cost_.gradients, model.cost_.refit) == (7 * 99, False)


@pytest.mark.parametrize("calibration", ["exact", "paper"])
@pytest.mark.parametrize(("l2", "steps"), [(0.2, 2000), (1e25, 1)], ids=["underflow", "M=m"])
def test_sigma_stays_above_rounding_error(calibration, l2, steps):
    sigma, _ = run(loss=dataclasses.replace(LOSS, l2=l2), steps=steps, calibration=calibration)
    assert 1e-13 < sigma < 1e-9


@pytest.mark.parametrize("name", [name for name in UNLEARNERS if not name.startswith(("regularized", "weak"))])
def test_a_hopeless_condition_number_is_refused_at_once(name):
    with pytest.raises(CertificationError, match="condition number"):
        UNLEARNERS[name](dataclasses.replace(LOSS, l2=1e-12)).fit(*data())


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"epsilon": value}, "epsilon") for value in (0, math.nan, math.inf, 1e-16)]
    + [({"delta": value}, "delta") for value in (0, 1)]
    + [
        ({"steps": 0}, "steps"),
        ({"steps": 2.5}, "steps"),
        ({"steps": 3, "sigma": 1}, "not both"),
        ({"sigma": 1e-30}, "rounding"),
        ({"variant": "strong"}, "variant"),
        ({"calibration": "tight"}, "calibration"),
        ({"xi": 2}, "xi applies"),
        ({"random_state": np.random.default_rng(0)}, "random_state"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        PerturbedDescent(LOSS, **settings).fit(*data())


def test_a_huge_epsilon_gives_scikit_learns_coefficients_as_the_size_changes():
    X, y = data(N)
    X = LOSS.rows(X)
    model = PerturbedDescent(LOSS, epsilon=1e12, steps=60).fit(X[:, :3], y)
    for start in (0, 30):
        release = model.delete(range(start))
        peer = LogisticRegression(alpha=m * (N - start), fit_intercept=False, solver="newton-cholesky", tol=1e-12)
        np.testing.assert_allclose(release.params, peer.fit(X[start:], y[start:]).coef_[0], atol=1e-9)


def test_the_intercept_is_finite_noised_and_bounded_when_one_class_is_left():
    model = PerturbedDescent(LOSS, steps=10).fit(np.zeros((100, 1)), [0] + [1] * 99)
    release = model.delete(0)
    again = model.retrained().release_
    optimum = Retrain(LOSS).fit(np.zeros((99, 1)), [1] * 99).release_.params[-1]
    assert optimum * m == pytest.approx(1 / (1 + math.exp(optimum)))
    assert abs(release.params[-1] - optimum) < 7 * release.certificate.sigma
    assert len({release.params[-1], again.params[-1], *(model.delete([]).params[-1] for _ in range(3))}) > 1


def test_nearly_collinear_float32_features_with_a_tiny_penalty_are_certified():
    X, y = data(50, 1)
    X = np.hstack([X, X * (1 + 1e-6)]).astype(np.float32) / 4
    loss = losses.Squared(l2=1e-5, feature_bound=1.0, radius=1e3, target_bounds=(0, 1), fit_intercept=False)
    release = Retrain(loss).fit(X, y).release_
    X = X.astype(float)
    exact = np.linalg.solve(X.T @ X / 50 + 1e-5 * np.eye(2), X.T @ y / 50)
    assert np.linalg.norm(release.params - exact) <= release.certificate.distance < 1e-4


def test_adding_and_deleting_huge_rows_grows_neither_error_nor_memory():
    model = PerturbedDescent(LOSS, steps=2).fit(*data())
    centres = []

    def churn(pairs):
        for _ in range(pairs):
            model.add([[1e6, -1e6, 1e6]], [1], ids="huge")
            model.delete("huge")
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    early = churn(300)
    late = churn(1500)
    tracemalloc.stop()
    assert late - early < 20_000
    model.observer = centres.append
    promise = model.delete([]).certificate
    ((params, _, objectives),) = centres
    assert np.linalg.norm(params - solver.minimise(*objectives())[0]) <= promise.distance


def test_a_partitioned_request_touches_few_parts_and_keeps_the_others():
    model = PartitionedDescent(LOSS, copies=2, random_state=0).fit(*data(900))
    params = []
    for i in range(30):
        params.append(model._state.secret.params.copy())
        holding = {slot // 30 for slot, key in enumerate(model._state.secret.sample.slots) if key == i}
        model.delete(i)
        assert set(np.flatnonzero((params[-1] != model._state.secret.params).any(axis=1))) == holding
        assert i not in model._state.secret.sample.slots
        assert model.cost_.gradients <= len(holding) * 30 * 20


def test_retraining_gives_equal_bytes_after_different_histories():
    X, y = data(200, 20)
    model = Retrain(LOSS).fit(X[:150], y[:150])
    model.delete([0, 1, 2])
    model.add(X[150:], y[150:])
    assert model.delete(3).params.tobytes() == Retrain(LOSS).fit(X[4:], y[4:]).release_.params.tobytes()
