"""The named choices of `unlearn stream`. Imports nothing, so that `--help` is quick."""

from typing import Any, NamedTuple

PATTERNS = {
    "mixed": "random additions and deletions",
    "delete": "deletions in random order",
    "window": "a sliding window, which adds a new record and then deletes the oldest",
    "influence": "deletions, starting from the record with the largest gradient at the initial optimum",
    "add": "additions only",
}


class Method(NamedTuple):
    unlearner: str  # a class in `certified`
    settings: dict[str, Any]
    theorem: str  # its verdict


METHODS = {
    "secret": Method("PerturbedDescent", {"variant": "secret"}, "strong (Theorem 3.1)"),
    "perfect": Method("PerturbedDescent", {"variant": "perfect"}, "strong (Theorem 3.2)"),
    "regularized": Method("PerturbedDescent", {"variant": "regularized"}, "strong (Theorem 3.4)"),
    "weak": Method("PerturbedDescent", {"variant": "weak"}, "weak (Theorem 3.5)"),
    "partitioned": Method("PartitionedDescent", {}, "strong (PMLR Theorem 14, repaired)"),
    "retrain": Method("Retrain", {}, "strong (every request is a fit)"),
    "logistic-regression": Method("LogisticRegression", {}, "none: cost depends on the data"),
    "ridge": Method("Ridge", {}, "none: cost depends on the data"),
}
PRINTED_PARTITIONED = "strong as stated, but its schedule grows like log² i"
