"""Exact calibration of Gaussian noise (Balle and Wang 2018, Theorem 8). Nothing here sees data."""

import math
from dataclasses import dataclass
from functools import lru_cache

from scipy.special import erfcx

from certified.errors import CertificationError, real

# A bound on the log-ratio between a coordinate's sampled and ideal probabilities: see `noise.perturb`.
SAMPLER_ERROR = 2.0**-33


def gaussian_sigma(sensitivity: float, epsilon: float, delta: float) -> float:
    """The least σ, rounded up, that makes two Gaussians `sensitivity` apart (ε, δ)-indistinguishable."""
    sensitivity = real("sensitivity", sensitivity, 0, closed=True)
    sigma = sensitivity / gaussian_shift(real("epsilon", epsilon), real("delta", delta, 0, 1))
    if math.isinf(sigma):
        raise ValueError("sigma overflows for this sensitivity, epsilon and delta")
    return math.nextafter(sigma, math.inf) if sensitivity else 0.0


@lru_cache(maxsize=256)
def gaussian_shift(epsilon: float, delta: float) -> float:
    """μ: the largest shift, in standard deviations and rounded down, that (ε, δ) hides."""
    low, high, goal = 5e-324, 1e160, math.log(delta)
    for _ in range(64):
        middle = math.sqrt(low) * math.sqrt(high)
        low, high = (middle, high) if gaussian_log_delta(middle, epsilon) <= goal else (low, middle)
    return low * (1 - 1e-12)


def gaussian_log_delta(shift: float, epsilon: float) -> float:
    """log δ, rounded up, for δ = Φ(μ/2 − ε/μ) − e^ε Φ(−μ/2 − ε/μ).

    With x = ε/μ − μ/2 and Mills' ratio R, δ = φ(x)(R(x) − R(x+μ)), in which nothing overflows.
    """
    x = epsilon / shift - shift / 2
    if x < -20:
        return 0.0
    if x > 40:
        return -800.0  # below the log of every positive float
    near, far = (math.sqrt(math.pi / 2) * float(erfcx(at / math.sqrt(2))) for at in (x, x + shift))
    # R is convex with R' = xR − 1, so the tangent bounds the difference where subtraction would cancel.
    gap = min(math.log(near - far + 1e-14 * near), math.log(shift) + math.log(1 - x * near + 1e-14))
    return gap - x * x / 2 - math.log(2 * math.pi) / 2 + 1e-14 * (1 + x * x)


@dataclass(frozen=True)
class Mechanism:
    """The noise that gives (ε, δ) for a number of parameters, after paying for the sampler's rounding."""

    shift: float  # μ = sensitivity/σ
    reach: float  # longer noise, in units of σ, is drawn again

    @classmethod
    def calibrate(cls, epsilon: float, delta: float, parameters: int, *, bounded: bool = False) -> "Mechanism":
        """With `bounded`, a thousandth of δ buys a sure bound on the noise's length."""
        error = parameters * SAMPLER_ERROR
        if epsilon <= 4 * error or delta < 1e-300:
            raise CertificationError(
                f"float64 noise on {parameters:,} parameters needs epsilon above {4 * error:.3g} "
                "and delta of at least 1e-300"
            )
        # The sampler's error is bounded out to 64σ. The mass beyond is negligible only up to this ε.
        epsilon, delta, reach = min(epsilon, 1000) - 2 * error, delta * math.exp(-error), math.inf
        if bounded:
            # P(|Z| > √d + a) ≤ exp(−a²/2), and cutting off that mass adds (1 + e^ε) times it to δ.
            surprise = math.log(1000 / delta) + epsilon + math.log1p(math.exp(-epsilon))
            delta, reach = 0.999 * delta, math.sqrt(parameters) + math.sqrt(2 * surprise)
        return cls(gaussian_shift(epsilon, delta), reach)
