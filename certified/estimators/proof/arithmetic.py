"""An exponential with a known error, and numbers of twice float64's precision.

A *pair* stands for the exact sum of two floats, the second below the last bit of the first. It is kept in a complex
number, as `real + imag`, so that NumPy can hold and index it. Only `-` and the functions here apply to a pair.
"""

import math
from fractions import Fraction

import numpy as np

from certified.estimators.compiled import inlined
from certified.estimators.proof.instructions import fma

LOWEST_EXPONENT = -600.0  # a lower argument is raised to this, which changes an exponential by less than 1e-260
_LOG_2 = complex(0.6931471805599453, 2.3190468138462996e-17)
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, and leaves that in the last bits
_INVERSE_FACTORIALS = [Fraction(1, math.factorial(power)) for power in range(25)]
_TAYLOR = np.array([complex(each, each - Fraction(float(each))) for each in _INVERSE_FACTORIALS])


@inlined
def bits_of(value: float) -> int:
    """Floats that are not negative are ordered as their bits are, and a maximum of integers vectorises."""
    return np.float64(value).view(np.int64)  # type: ignore[return-value]


@inlined
def from_bits(bits: int) -> float:
    return np.int64(bits).view(np.float64)


@inlined
def _power_of_two(x: float) -> tuple[float, float]:
    """The whole number k that is nearest to x/log 2, and 2^k."""
    rounded = x * (1 / _LOG_2.real) + _ROUNDER
    bits = (bits_of(rounded) + 1023) << 52
    return rounded - _ROUNDER, from_bits(bits)


@inlined
def exp(x: float) -> float:
    """e^x for x ≤ 700, to within 4 units. Unlike the C library's, it vectorises, and its error is the same everywhere."""
    if x < LOWEST_EXPONENT:
        x = LOWEST_EXPONENT
    power, scale = _power_of_two(x)
    rest = fma(power, -_LOG_2.imag, fma(power, -_LOG_2.real, x))
    total = 0.0
    for term in range(13, -1, -1):
        total = fma(total, rest, _TAYLOR[term].real)
    return total * scale


@inlined
def exact_sum(a: float, b: float) -> complex:
    """a + b as a pair, with no error (Knuth)."""
    total = a + b
    from_b = total - a
    return complex(total, (a - (total - from_b)) + (b - from_b))


@inlined
def exact_product(a: float, b: float) -> complex:
    product = a * b
    return complex(product, fma(a, b, -product))


@inlined
def add(a: complex, b: complex) -> complex:
    """The error is at most one pair's unit of |a| + |b|."""
    leading = exact_sum(a.real, b.real)
    return exact_sum(leading.real, leading.imag + (a.imag + b.imag))


@inlined
def multiply(a: complex, b: complex) -> complex:
    """The relative error is at most one pair's unit."""
    leading = a.real * b.real
    rest = fma(a.real, b.real, -leading) + (a.real * b.imag + a.imag * b.real)
    total = leading + rest
    return complex(total, rest - (total - leading))


@inlined
def divide(a: complex, b: complex) -> complex:
    """The relative error is at most two units."""
    leading = a.real / b.real
    remainder = add(a, -multiply(b, complex(leading, 0.0)))
    return exact_sum(leading, remainder.real / b.real)


@inlined
def pair_exp(x: complex) -> complex:
    """e^x for x ≤ 200, to within 8 + |x| units. A larger x gives NaN."""
    if x.real > 200:
        return complex(np.nan, np.nan)
    if x.real < LOWEST_EXPONENT:
        x = complex(LOWEST_EXPONENT, 0.0)
    power, scale = _power_of_two(x.real)
    rest = add(x, multiply(_LOG_2, complex(-power, 0.0)))
    total = 0j
    for term in range(len(_TAYLOR) - 1, -1, -1):
        total = add(multiply(total, rest), _TAYLOR[term])
    return complex(total.real * scale, total.imag * scale)
