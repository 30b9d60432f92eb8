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
    unlearner: str  # package:class
    settings: dict[str, Any]
    theorem: str = "none: it is empirical"  # its verdict


CERTIFIED = {
    "secret": Method("certified:PerturbedDescent", {"variant": "secret"}, "strong (Theorem 3.1)"),
    "perfect": Method("certified:PerturbedDescent", {"variant": "perfect"}, "strong (Theorem 3.2)"),
    "regularized": Method("certified:PerturbedDescent", {"variant": "regularized"}, "strong (Theorem 3.4)"),
    "weak": Method("certified:PerturbedDescent", {"variant": "weak"}, "weak (Theorem 3.5)"),
    "partitioned": Method("certified:PartitionedDescent", {}, "strong (PMLR Theorem 14, repaired)"),
    "retrain": Method("certified:Retrain", {}, "strong (every request is a fit)"),
    "logistic-regression": Method("certified:LogisticRegression", {}, "none: cost depends on the data"),
    "ridge": Method("certified:Ridge", {}, "none: cost depends on the data"),
}
ESTIMATORS = {"logistic-regression", "ridge"}
EXACT = {"retrain", *ESTIMATORS}  # they take no ε or δ
EMPIRICAL = {
    "retrain-network": Method("empirical:Retrain", {}),
    "fine-tune": Method("empirical:FineTune", {}),
    "relabel": Method("empirical:Relabel", {}),
    "amnesiac": Method("empirical:Amnesiac", {}),
    "unrolling": Method("empirical:UnrollingSGD", {"curvature_samples": 0}),
    "fedavg": Method("empirical:FedAvg", {}),
    "sfu": Method("empirical:SFU", {"recovery": 1}),
    "ul": Method("empirical:UL", {"recovery": 1}),
    "gradient-ascent": Method("empirical:GradientAscent", {"recovery": 1}),
}
METHODS = CERTIFIED | EMPIRICAL
PRINTED_PARTITIONED = "strong as stated, but its schedule grows like log² i"
