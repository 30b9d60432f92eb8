"""The checks that `check_unlearner` makes, on the estimators."""

from certified import LogisticRegression, Ridge
from proofs_check.checking import interface

CLAIMS = [
    *interface.claims(interface.Subject(LogisticRegression, trials=45), "logistic-regression"),
    *interface.claims(interface.Subject(Ridge, trials=45), "ridge"),
]
