import math

import numpy as np
import pytest
from scipy import special, stats

from certified.mechanism import sampler


def test_the_sampler_is_gaussian_into_the_tails():
    draws = sampler.standard_normal(sampler.entropy(0), 2_000_000)
    assert stats.kstest(draws, "norm").pvalue > 0.001
    edge = -special.ndtri(2.0**-17)
    assert stats.binomtest(int((np.abs(draws) > edge).sum()), len(draws), 2.0**-16).pvalue > 0.001
    tail = sampler.standard_normal(sampler.entropy(0), 100_000, depth=1)
    assert stats.kstest(np.abs(tail), stats.truncnorm(edge, np.inf).cdf).pvalue > 0.001


def test_the_sampler_has_no_largest_value():
    words = iter([0] * 200 + [2**62])
    (draw,) = sampler.standard_normal(lambda _: next(words).to_bytes(8, "little"), 1)
    assert special.log_ndtr(-draw) == pytest.approx(-(200 * 16 + 2) * math.log(2))


def test_low_bits_and_the_sign_of_zero_do_not_show_the_centre():
    a, b = (sampler.perturb(np.full(20_000, centre), 1.0, sampler.entropy(0)) for centre in (-1e-300, 1e-300))
    assert (a == 0).any()
    assert a.tobytes() == b.tobytes()


def test_long_noise_is_drawn_again():
    lengths = [
        np.linalg.norm(sampler.perturb(np.zeros(4), 1.0, sampler.entropy(i), noise_limit=1.5)) for i in range(50)
    ]
    assert 1.3 < max(lengths) <= 1.501
