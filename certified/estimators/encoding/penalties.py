"""Standardising and idf, as factors on each column's penalty.

To fit a column multiplied by s is to fit it as it is with its penalty divided by s². So neither changes a stored row.
Both are coarse, and use only arithmetic that IEEE 754 defines to the bit.
"""

import numpy as np

from certified.estimators.encoding.census import Census
from certified.estimators.encoding.schema import Schema
from certified.estimators.encoding.terms import is_blank
from certified.lifecycle.inputs import Array

_BITS = 8
_UNTIDY = 1 + 2.0**-_BITS * 0.73  # makes up for the truncation, and keeps a variance of 1 away from a threshold
_LEAST_FACTOR = 2.0**-200
_LN_2 = 177  # in 256ths


def _coarse(values: Array) -> Array:
    """Positive values to within 0.5%."""
    fractions, exponents = np.frexp(_UNTIDY * values)
    return np.ldexp(np.floor(2**_BITS * fractions), exponents - _BITS)


def standardising(variances: Array) -> Array:
    """The factors for columns of numbers. As in scikit-learn, a constant column is left as it is."""
    return np.where(variances > 0, _coarse(np.maximum(variances, _LEAST_FACTOR)), 1.0)


def inverse_frequencies(schema: Schema, census: Census) -> Array:
    """A factor for each column of the design: 1/idf² for a word, and 1 for the others.

    The idf is 1 + ln(records/records with the word), with both counts rounded down to powers of two. It is divided by
    its root mean square over a column's words, so that a typical row has length 1, as in scikit-learn.
    """
    factors = np.ones(schema.columns)
    for words, start in filter(None, map(schema.runs.get, schema.text)):
        if is_blank(words[-1]):
            words = words[:-1]
        if not words:
            continue
        counts = np.fromiter(map(census.records.get, words), np.int64, len(words))
        squares = (256 + _LN_2 * (len(census.held).bit_length() - np.frexp(counts)[1].astype(np.int64))) ** 2
        typical = _coarse(np.array(int(squares @ counts) / int(counts.sum())))
        factors[start : start + len(words)] = typical / squares
    return factors
