"""Losses of a linear model that know their own constants. `Loss` says how to write another."""

from certified.losses.base import Loss
from certified.losses.classification import Binary, Classification
from certified.losses.hinge import SmoothedHinge
from certified.losses.huber import Huber
from certified.losses.logistic import Logistic
from certified.losses.multinomial import Multinomial
from certified.losses.regression import Regression
from certified.losses.squared import Squared

BUILT_IN: tuple[type[Loss], ...] = (Logistic, Multinomial, Squared, Huber, SmoothedHinge)

for _loss in BUILT_IN:
    _loss.__module__ = __name__  # the path that pickles name, and the mark of `Loss.built_in`

__all__ = [
    "BUILT_IN",
    "Binary",
    "Classification",
    "Huber",
    "Logistic",
    "Loss",
    "Multinomial",
    "Regression",
    "SmoothedHinge",
    "Squared",
]
