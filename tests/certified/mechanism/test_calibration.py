import math

import mpmath
import pytest
from dp_accounting import gaussian_mechanism
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from certified import gaussian_sigma
from certified.mechanism.calibration import Mechanism


@pytest.mark.parametrize(
    ("epsilon", "delta", "sigma"),
    [
        (0.01, 1e-5, 243.785438),
        (1, 1e-5, 3.73063163),
        (10, 1e-5, 0.49988862),
        (50, 1e-5, 0.149760608),
        (1000, 1e-5, 0.0245817834),
        (1, 1e-18, 8.32199692),
        (1, 1e-300, 36.8654979),
    ],
)
def test_known_values(epsilon, delta, sigma):
    assert gaussian_sigma(sensitivity=2.0, epsilon=epsilon, delta=delta) == pytest.approx(2 * sigma, rel=5e-9)


def test_agrees_with_dp_accounting():
    assert gaussian_sigma(1, 2.5, 1e-7) == pytest.approx(gaussian_mechanism.get_sigma_gaussian(2.5, 1e-7), rel=1e-8)


@given(st.floats(-16, 8), st.floats(-300, -0.01))
def test_sigma_is_enough_and_no_more(log_epsilon, log_delta):
    epsilon = 10**log_epsilon
    delta = 10**log_delta

    def true_delta(sigma):
        with mpmath.workdps(100):
            sigma = mpmath.mpf(sigma)
            e = mpmath.mpf(epsilon)
            return mpmath.ncdf(0.5 / sigma - e * sigma) - mpmath.exp(e) * mpmath.ncdf(-0.5 / sigma - e * sigma)

    sigma = gaussian_sigma(1, epsilon, delta)
    assert true_delta(sigma) <= delta < true_delta(sigma * (1 - 1e-6))


@pytest.mark.parametrize(
    ("name", "value"),
    [("epsilon", v) for v in (0, -1, math.nan, math.inf, "1", True)]
    + [("delta", v) for v in (0, 1, math.nan)]
    + [("sensitivity", v) for v in (-1, math.inf)],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        gaussian_sigma(**{"sensitivity": 1, "epsilon": 1, "delta": 1e-5, name: value})


@pytest.mark.parametrize(("epsilon", "d"), [(0.1, 1), (1, 50), (30, 10_000)])
def test_bounded_noise_stays_within_delta(epsilon, d):
    mechanism = Mechanism.calibrate(epsilon, 1e-5, d, bounded=True)
    assert (1 + math.exp(epsilon)) * stats.chi.sf(mechanism.noise_limit, d) <= 1e-8
    assert 1 / mechanism.shift >= gaussian_sigma(1, epsilon, 1e-5 - 1e-8)
