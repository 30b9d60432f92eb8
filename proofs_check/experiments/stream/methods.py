"""Build the named unlearners for a data set."""

import dataclasses
import pkgutil
from dataclasses import dataclass, field
from typing import Any

import empirical
from certified import losses
from certified.errors import choice, real
from proofs_check.experiments.stream.options import CERTIFIED, EMPIRICAL, ESTIMATORS, METHODS, PRINTED_PARTITIONED

TRAINING = {"learning_rate": 0.5, "batch_size": 32, "epochs": 20, "rounds": 50}  # for rows of unit length


def loss_for(classes: int, l2: float) -> losses.Loss:
    """On rows of unit length. With no classes, for standardised targets."""
    shared: dict[str, Any] = {"l2": real("l2", l2), "feature_bound": 1.0, "radius": l2**-0.5}
    if classes == 0:
        return losses.Huber(**shared)
    family = losses.Logistic if classes == 2 else losses.Multinomial
    return family(**shared, classes=tuple(range(classes)))


def suited(classes: int) -> list[str]:
    """The certified methods that can learn this many classes, or regression for none."""
    if classes == 2:
        return list(CERTIFIED)
    unsuited = "logistic-regression" if classes == 0 else "ridge"
    return [name for name in CERTIFIED if name != unsuited]


@dataclass(frozen=True)
class Recipe:
    """Calling it builds the method `name`, for `size` records of `features` numbers."""

    name: str
    loss: losses.Loss
    size: int
    features: int
    noise: dict[str, Any] = field(default_factory=dict)  # epsilon, delta, steps, sigma, calibration
    xi: float = 1.0
    network: Any = None  # by default an MLP with 64 hidden units
    training: dict[str, Any] = field(default_factory=TRAINING.copy)

    def __post_init__(self) -> None:
        choice("method", self.name, tuple(METHODS))
        classes = len(getattr(self.loss, "classes", ()))
        if self.name == "ridge" and self.name not in suited(classes):
            raise ValueError("ridge regresses on labels 0 and 1, so it needs two classes")
        if classes == 0 and self.name not in suited(classes):
            raise ValueError(f"{self.name} needs classes")
        if self.name in EMPIRICAL and self.network is None:
            empirical.require("torch")
            from empirical.networks import mlp

            object.__setattr__(self, "network", mlp([self.features], classes, [64]))

    @property
    def theorem(self) -> str:
        """The verdict that the theory gives it."""
        if self.name == "partitioned" and self.noise.get("calibration") == "paper":
            return PRINTED_PARTITIONED
        return METHODS[self.name].theorem

    def __call__(self, random_state: int | None = None) -> Any:
        build = pkgutil.resolve_name(METHODS[self.name].unlearner)
        settings = METHODS[self.name].settings
        if self.name in EMPIRICAL:
            accepted = {each.name for each in dataclasses.fields(build)}
            training = {name: value for name, value in self.training.items() if name in accepted}
            return build(self.network, **settings, **training, random_state=random_state)
        if self.name == "retrain":
            return build(self.loss)
        if self.name in ESTIMATORS:
            # The same penalty as the others, at the initial size.
            return build(alpha=self.loss.l2 * self.size, random_state=random_state)
        xi = self.xi if self.name == "weak" else 1.0
        return build(self.loss, **settings, **self.noise, random_state=random_state, xi=xi)

    def seeded(self, seed: int) -> Any:
        """With noise of its own among the methods."""
        return self(len(CERTIFIED) * seed + list(METHODS).index(self.name))
