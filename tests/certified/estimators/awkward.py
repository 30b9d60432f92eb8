"""Ordinary tables that are hard on a solver. Each gives its rows, and the score that the labels are drawn from."""

import numpy as np


def _pay(rng, size):
    salary = np.round(rng.lognormal(10.8, 0.5, size))
    bonus = np.round(rng.lognormal(8.5, 0.8, size))
    return salary, bonus, (salary - 55_000) / 20_000 - (bonus - 6000) / 8000


def total(rng, size):
    salary, bonus, score = _pay(rng, size)
    return np.c_[salary, bonus, salary + bonus], score


def copy(rng, size):
    salary, bonus, score = _pay(rng, size)
    return np.c_[salary, bonus, salary], score


def monthly(rng, size):
    salary, bonus, score = _pay(rng, size)
    return np.c_[salary, bonus, salary / 12], score


def _times(rng, size, unit):
    start = 1_700_000_000 + rng.integers(3e7, size=size)
    duration = rng.integers(60, 7200, size)
    return start * unit, (start + duration) * unit, (duration - 3600) / 1500 + (start - 1_715_000_000) / 2e7


def seconds(rng, size):
    start, end, score = _times(rng, size, 1.0)
    return np.c_[start, end], score


def milliseconds(rng, size):
    start, end, score = _times(rng, size, 1e3)
    return np.c_[start, end], score


def milliseconds_and_duration(rng, size):
    start, end, score = _times(rng, size, 1e3)
    return np.c_[start, end, end - start, start], score


def constant_timestamp(rng, size):
    salary, bonus, score = _pay(rng, size)
    return np.c_[salary, bonus, np.full(size, 1_700_000_000_123.0)], score


def yyyymmdd(rng, size):
    year, month, day = (rng.integers(low, high, size) for low, high in ((2021, 2025), (1, 13), (1, 29)))
    return np.c_[10_000 * year + 100 * month + day, year, month] * 1.0, year - 2022.5 + (month - 6) / 4


def _outlier(value, agrees):
    def table(rng, size):
        salary, bonus, score = _pay(rng, size)
        salary[5] = value
        score[5] = 5 if agrees else -5
        return np.c_[salary, bonus], score

    return table


def separable(rng, size):
    X = rng.normal(size=(size, 3)) * [1, 100, 1e4]
    return X, 1e6 * X[:, 0]


def nanoseconds_copied(rng, size):
    start, end, score = _times(rng, size, 1e9)
    return np.c_[start, end, start], score


TABLES = {
    **{each.__name__: each for each in (total, copy, monthly, seconds, milliseconds, milliseconds_and_duration)},
    **{each.__name__: each for each in (constant_timestamp, yyyymmdd, separable)},
    **{f"outlier-{value:g}-{agrees}": _outlier(value, agrees) for value in (1e10, 1e12) for agrees in (True, False)},
}
EXTREME = {"nanoseconds_copied": nanoseconds_copied, "outlier-1e20": _outlier(1e20, True)}


def labelled(table, size, classes, seed=0):
    """With `classes` of 0, for regression."""
    rng = np.random.default_rng(seed)
    X, score = table(rng, size)
    noisy = score + rng.logistic(size=size) / 2
    return X, np.digitize(noisy, np.quantile(noisy, np.arange(1, classes) / classes)) if classes else noisy
