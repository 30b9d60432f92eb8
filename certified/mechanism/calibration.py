"""Exact calibration of Gaussian noise (Balle and Wang 2018, Theorem 8). Nothing here sees data.

The proofs are in docs/theory/descent-to-delete.md, under "Noise".
"""

import math
from dataclasses import dataclass
from functools import lru_cache

from scipy.special import erfcx

from certified.errors import CertificationError, real

# A bound on the log-ratio between a coordinate's sampled and ideal probabilities in `sampler.perturb`.
SAMPLER_ERROR = 2.0**-33


def gaussian_sigma(sensitivity: float, epsilon: float, delta: float) -> float:
    """Return the least noise that makes two Gaussians (ε, δ)-indistinguishable.

    The calibration is exact (Balle and Wang 2018, Theorem 8), so it holds for every ε. The textbook formula is too
    small above ε = 1.

    Parameters
    ----------
    sensitivity : float
        The Euclidean distance between the two means, 0 or more.
    epsilon : float
        ε, finite and above 0.
    delta : float
        δ, strictly between 0 and 1.

    Returns
    -------
    float
        The standard deviation σ on each coordinate, rounded up.

    Examples
    --------
    >>> import certified
    >>> round(certified.gaussian_sigma(1.0, epsilon=1.0, delta=1e-5), 4)
    3.7306
    """
    sensitivity = real("sensitivity", sensitivity, 0, closed=True)
    epsilon = real("epsilon", epsilon)
    delta = real("delta", delta, 0, 1)
    if sensitivity == 0:
        return 0.0
    sigma = sensitivity / gaussian_shift(epsilon, delta)
    if math.isinf(sigma):
        raise ValueError("sigma overflows for this sensitivity, epsilon and delta")
    return math.nextafter(sigma, math.inf)


@lru_cache(maxsize=256)
def gaussian_shift(epsilon: float, delta: float) -> float:
    """Return μ, the largest shift that (ε, δ) hides, in standard deviations and rounded down."""
    log_delta = math.log(delta)
    hidden = 5e-324
    visible = 1e160
    # Bisecting the logarithm covers this whole range in 64 steps.
    for _ in range(64):
        middle = math.sqrt(hidden) * math.sqrt(visible)
        if gaussian_log_delta(middle, epsilon) <= log_delta:
            hidden = middle
        else:
            visible = middle
    return hidden * (1 - 1e-12)


def gaussian_log_delta(shift: float, epsilon: float) -> float:
    """Return log δ, rounded up, where δ = Φ(μ/2 − ε/μ) − e^ε Φ(−μ/2 − ε/μ) and μ is the shift.

    With x = ε/μ − μ/2 and Mills' ratio R, δ = φ(x)(R(x) − R(x+μ)), in which nothing overflows.
    """
    x = epsilon / shift - shift / 2
    if x < -20:
        return 0.0
    if x > 40:
        return -800.0  # This is below the logarithm of every positive float.
    near = _mills_ratio(x)
    far = _mills_ratio(x + shift)
    by_subtraction = math.log(near - far + 1e-14 * near)
    # R is convex with R' = xR − 1, so its tangent bounds the difference where subtraction would cancel.
    by_tangent = math.log(shift) + math.log(1 - x * near + 1e-14)
    rounding = 1e-14 * (1 + x * x)
    return min(by_subtraction, by_tangent) - x * x / 2 - math.log(2 * math.pi) / 2 + rounding


def _mills_ratio(x: float) -> float:
    return math.sqrt(math.pi / 2) * float(erfcx(x / math.sqrt(2)))


@dataclass(frozen=True)
class Mechanism:
    """The noise that gives (ε, δ) for a number of parameters, after paying for the sampler's rounding.

    Attributes
    ----------
    shift : float
        μ, the sensitivity that is hidden, in units of σ.
    noise_limit : float
        t, the length in units of σ beyond which a vector of noise is drawn again. It may be infinite.
    """

    shift: float
    noise_limit: float

    @classmethod
    def calibrate(cls, epsilon: float, delta: float, parameters: int, *, bounded: bool = False) -> "Mechanism":
        """Calibrate for this many parameters. With `bounded`, a thousandth of δ buys a finite `noise_limit`."""
        sampler_error = parameters * SAMPLER_ERROR
        if epsilon <= 4 * sampler_error or delta < 1e-300:
            raise CertificationError(
                f"float64 noise on {parameters:,} parameters needs epsilon above {4 * sampler_error:.3g} "
                "and delta of at least 1e-300"
            )
        # The sampler's error is bounded out to 64σ. The mass beyond is negligible only up to ε = 1000.
        epsilon = min(epsilon, 1000) - 2 * sampler_error
        delta = delta * math.exp(-sampler_error)
        if not bounded:
            return cls(shift=gaussian_shift(epsilon, delta), noise_limit=math.inf)
        # P(|Z| > √d + a) ≤ exp(−a²/2), and cutting off that mass adds (1 + e^ε) times it to δ.
        tail_exponent = math.log(1000 / delta) + epsilon + math.log1p(math.exp(-epsilon))
        noise_limit = math.sqrt(parameters) + math.sqrt(2 * tail_exponent)
        return cls(shift=gaussian_shift(epsilon, 0.999 * delta), noise_limit=noise_limit)
