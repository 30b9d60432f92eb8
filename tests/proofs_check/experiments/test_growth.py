import numpy as np
import pytest

from proofs_check.experiments.stream.growth import judge

STEADY = np.full(30, 1e-3)


def verdict(cost, count=2000, errors=STEADY, refit=None):
    i = np.arange(1.0, count + 1)
    return judge(cost(i), np.zeros(count, bool) if refit is None else refit(i), errors).verdict


@pytest.mark.parametrize("count", [100, 2000, 100_000])
@pytest.mark.parametrize(
    ("cost", "expected"),
    [
        (lambda i: 0 * i + 10, "strong"),
        (lambda i: 0 * i, "strong"),
        (lambda i: np.log(1 + i), "strong"),
        (lambda i: np.ceil(50 + 20 * np.log(np.log(1e6 * i))), "strong"),
        (lambda i: 100 / i, "strong"),
        (lambda i: np.log(1 + i) ** 2, "neither"),
        (lambda i: np.sqrt(i), "weak"),
        (lambda i: i * np.log(1 + i), "weak"),
        (lambda i: 5 + i, "weak"),
        (lambda i: 10 * i**2, "weak"),
    ],
)
def test_known_growth(cost, expected, count):
    assert verdict(cost, count) == expected


def test_noisy_costs_with_zeros_are_rarely_undecided_and_never_misjudged():
    rng = np.random.default_rng(0)
    for shape, expected in ((lambda i: 1, "strong"), (lambda i: i, "weak")):
        found = [verdict(lambda i: shape(i) * rng.poisson(4, len(i)).astype(float)) for _ in range(100)]  # noqa: B023
        assert set(found) <= {expected, "undecided"}
        assert found.count(expected) >= 50


def test_growth_that_has_only_begun_is_undecided():
    assert verdict(lambda i: 2000 + i) == "undecided"
    assert verdict(lambda i: 1.01**i, count=1000) == "undecided"
    assert verdict(lambda i: i**2, count=10) == "undecided"


def test_a_few_whole_passes_among_far_cheaper_requests_are_not_growth():
    assert verdict(lambda i: np.where(i % 300 == 0, 10, 0.001)) == "strong"


def test_growth_that_stays_under_one_pass_is_still_weak():
    assert verdict(lambda i: i / 10_000) == "weak"


def test_growing_error_is_neither():
    assert verdict(lambda i: 0 * i + 1, errors=np.geomspace(1e-4, 1e-1, 30)) == "neither"


def test_rare_refits_are_left_out_and_constant_ones_are_not():
    assert verdict(lambda i: np.where(i % 500 == 0, 1e6, 1.0), refit=lambda i: i % 500 == 0) == "strong"
    assert verdict(lambda i: i, refit=lambda i: i > 0) == "weak"


def test_the_interval_covers_the_exponent():
    rng, i = np.random.default_rng(0), np.arange(1.0, 2001)
    found = [judge(i**0.7 * rng.gamma(4, size=2000), i < 0, STEADY).exponent for _ in range(200)]
    assert sum(each.low <= 0.7 <= each.high for each in found) >= 170
