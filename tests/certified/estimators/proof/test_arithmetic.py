"""Each operation, and each loss's kernels, are within the error that the bounds allow them."""

import numpy as np
import pytest

from certified.estimators.proof import arithmetic, losses
from certified.estimators.proof.bounds import PAIR_UNIT, UNIT
from certified.estimators.proof.compensated import PAIRS
from certified.estimators.proof.losses import logit, poisson, softmax
from proofs_check.claims.estimators.precise import MP, exact

COUNT = 2000
exp = np.frompyfunc(MP.exp, 1, 1)


def value(pairs):
    return exact(pairs.real) + exact(pairs.imag)


def as_pairs(leading, rng):
    """With second parts of up to half the first's last bit."""
    return leading + 1j * np.spacing(leading) * rng.choice([-0.5, 0.5, 0.3], leading.shape) * rng.uniform(
        0.9, 1, leading.shape
    )


@pytest.fixture
def operands():
    """A third of them cancel in a sum, and a third have the first digits at which rounding is coarsest."""
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(2, COUNT)) * 10.0 ** rng.integers(-20, 20, (2, COUNT))
    right[::3] = -left[::3] * (1 + 2.0 ** -rng.integers(1, 60, len(left[::3])))
    left[1::3], right[1::3] = rng.uniform(1, 1.01, (2, len(left[1::3])))
    return as_pairs(left, rng), as_pairs(right, rng)


def test_the_sum_and_product_of_two_floats_are_exact(operands):
    for left, right in zip(*(each.real[:500] for each in operands), strict=True):
        assert value(arithmetic.exact_sum(left, right)) == MP.mpf(left) + right
        assert value(arithmetic.exact_product(left, right)) == MP.mpf(left) * right


@pytest.mark.parametrize(("name", "units"), [("add", 1), ("multiply", 1), ("divide", 2)])
def test_an_operation_on_pairs(name, units, operands):
    found = getattr(PAIRS, name)(*operands)
    left, right = map(value, operands)
    true = getattr(np, name)(left, right)
    size = abs(left) + abs(right) if name == "add" else abs(true)
    assert 0 < (abs(value(found) - true) / size).max() <= units * PAIR_UNIT
    assert (abs(found.imag) <= np.spacing(abs(found.real)) / 2).all()


def arguments(highest):
    """Also those halfway between multiples of log 2, where the series converges most slowly."""
    rng = np.random.default_rng(0)
    halfway = (rng.integers(-860, highest / np.log(2) - 1, 600) + 0.5) * np.log(2) + rng.normal(size=600) / 1000
    return np.r_[halfway, rng.uniform(-600, highest, 600), rng.normal(size=600), 0, -600, highest, 1e-300]


def test_the_exponential_is_within_four_units():
    points = arguments(700)
    found = np.array([arithmetic.exp(point) for point in points])
    assert abs(found / exp(exact(points)) - 1).max() <= 4 * UNIT
    assert 0 < arithmetic.exp(-1e300) < 1e-260


def test_the_exponential_of_a_pair_is_within_its_units():
    points = as_pairs(arguments(199), np.random.default_rng(1))
    errors = abs(value(PAIRS.exp(points)) / exp(value(points)) - 1)
    assert (errors <= (8 + abs(points.real)) * PAIR_UNIT).all()
    assert np.isnan(PAIRS.exp(np.array([201.0]))).all()


LOSSES = {"logit": logit.LOSS, "softmax": softmax.loss(3), "softmax-10": softmax.loss(10), "poisson": poisson.LOSS}


def means(name, scores):
    odds = exp(exact(scores))
    return odds if name == "poisson" else odds / (odds.sum(axis=-1, keepdims=True) + (name == "logit"))


def hessian(name, scores):
    found = means(name, scores)
    return np.diag(found) - np.outer(found, found) * (name != "poisson")


@pytest.fixture(params=LOSSES)
def name(request):
    return request.param


@pytest.fixture
def scores(name):
    """In multiples of 2^-40, so that their differences are exact. The bounds pay for those as errors of the scores."""
    rng = np.random.default_rng(0)
    found = rng.normal(size=(100, LOSSES[name].outputs)) * rng.choice([0.01, 1, 25], (100, 1))
    return np.rint(found * 2**40) / 2**40


def test_a_losss_residuals_are_within_its_own_units(name, scores):
    loss = LOSSES[name]
    targets = np.arange(len(scores)) % 2 * 1.0
    true = means(name, scores) - (np.eye(loss.outputs)[targets.astype(int)] if loss.outputs > 1 else targets[:, None])
    growth = np.array([[loss.growth(row.max()) if loss.growth else 1] for row in scores])
    plain = np.empty_like(scores)
    losses.residuals(loss.kind, scores, targets, plain)
    paired, _ = loss.precisely(PAIRS, scores + 0j, targets)
    for found, unit in ((plain, UNIT), (value(paired), PAIR_UNIT)):
        beyond = np.maximum(abs(found - true) - unit * abs(true), 0) / growth
        assert np.linalg.norm(beyond.astype(float), axis=1).max() <= loss.own_units * unit


def test_a_losss_factor_and_curvature_are_those_of_its_hessian(name, scores):
    loss = LOSSES[name]
    factor = np.empty((loss.outputs, loss.outputs))
    for row in scores[:30]:
        losses.factor(loss.kind, row, factor)
        true = hessian(name, row)
        sizes = abs(factor.T) @ abs(factor)
        assert (abs(exact(factor.T) @ exact(factor) - true) <= 2 * loss.own_units * UNIT * sizes + 1e-75).all()
        growth = loss.growth(row.max()) if loss.growth else 1
        assert np.linalg.norm(true.astype(float), 2) <= loss.curvature * growth * (1 + 1e-12)


def test_a_losss_drift_bounds_the_change_of_its_hessian_and_is_within_its_rate(name, scores):
    loss = LOSSES[name]
    rng = np.random.default_rng(1)
    shares = []
    for row in scores[:30]:
        moved = row + rng.choice([-0.1, 0.1], loss.outputs)
        drift = losses.drift(loss.kind, moved[None], row[None], np.ones(1))
        assert drift <= loss.curvature_rate * 0.1 * (1 + 1e-9)
        for direction in np.eye(loss.outputs):
            before, after = (direction @ hessian(name, each) @ direction for each in (row, moved))
            if before > 1e-50:
                shares.append(abs(MP.log(after / before)) / (drift + 1e-12))
    assert 0.95 < max(shares) <= 1
