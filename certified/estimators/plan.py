"""An estimator's settings, checked. They stay in force from one fit to the next."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from certified.errors import flag, integer, optional_seed, real
from certified.estimators.proof.prover import Settings
from certified.estimators.weights import ClassWeight, checked_class_weight
from certified.lifecycle.frames import Names, plain_labels


class Plan(NamedTuple):
    """The settings of the last fit."""

    given: dict[str, Any]
    checked: Settings
    class_weight: ClassWeight
    standardize: bool
    text: Names
    min_frequency: int

    @classmethod
    def of(cls, given: dict[str, Any], alpha: float) -> "Plan":
        checked = Settings(
            alpha=alpha,
            intercept=flag("fit_intercept", given["fit_intercept"]),
            noise=real("noise", given["noise"], 1e-12, 1e6, closed=True),
            seed=optional_seed(given["random_state"]),
        )
        return cls(
            given=copy.deepcopy(given),
            checked=checked,
            class_weight=checked_class_weight(given.get("class_weight")),
            standardize=flag("standardize", given["standardize"]),
            text=_column_names(given["text"]),
            min_frequency=integer("min_frequency", given["min_frequency"], 1, 2**31),
        )

    @property
    def weightless_classes(self) -> set[Any]:
        if not isinstance(self.class_weight, dict):
            return set()
        return {label for label, weight in self.class_weight.items() if not weight}

    def to_json(self) -> dict[str, Any]:
        saved = {name: np.asarray(value).tolist() for name, value in self.given.items() if name != "text"}
        if isinstance(self.class_weight, dict):  # JSON's keys are all text
            saved["class_weight"] = [list(pair) for pair in self.class_weight.items()]
        return saved | {"text": list(self.text)}


def settings_from_json(saved: dict[str, Any]) -> dict[str, Any]:
    """A constructor's arguments, from `Plan.to_json`."""
    settings = saved | {"text": _column_names(saved.get("text", ()))}
    if isinstance(saved.get("class_weight"), list):
        settings["class_weight"] = dict(saved["class_weight"])
    return settings


def _column_names(text: Any) -> Names:
    if isinstance(text, str):
        return (text,)
    if not isinstance(text, Iterable):
        raise ValueError(f"text must be a list of columns' names, not {text!r}")
    return tuple(plain_labels(list(text)))
