"""`unlearn audit` as a function: the audit of several unlearners, beside what each promises."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from proofs_check import report
from proofs_check.checking.game import Make, audit, planted_games
from proofs_check.experiments.stream.methods import Recipe, loss_for

DEFAULT = "secret", "perfect", "logistic-regression", "retrain"
TRAINING = {
    "learning_rate": 0.01,
    "batch_size": 16,
    "epochs": 3,
    "rounds": 3,
}  # which a planted outlier does not derail


@dataclass(frozen=True)
class Audits:
    results: dict[str, dict[str, Any]]

    @property
    def ok(self) -> bool:
        """No lower bound is above a certified ε."""
        return all(
            each["certified_epsilon"] is None or each["audit"]["epsilon"] <= each["certified_epsilon"]
            for each in self.results.values()
        )

    def _table(self) -> report.Table:
        rows = [
            [
                name,
                "none" if each["certified_epsilon"] is None else f"{each['certified_epsilon']:g}",
                *(f"{each['audit'][key]:.2f}" for key in ("epsilon", "gaussian_epsilon", "ceiling")),
                each["audit"]["game"],
            ]
            for name, each in self.results.items()
        ]
        caption = "Lower bounds on ε. Counting cannot show more than the ceiling. A low result says that these attacks failed, and no more."
        return report.Table(
            ["Method", "Certified ε", "Audited ε ≥", "If releases are Gaussian", "Ceiling", "Game"], rows, caption
        )

    def summary(self) -> str:
        return str(self._table())

    def write(self, out: str | PathLike[str]) -> Path:
        return report.write(
            out,
            "An audit of unlearners",
            [report.Section("Unlearned against retrained", [self._table()])],
            {"audit": self},
        )


def audited(make: Make, **settings: Any) -> dict[str, Any]:
    """The audit, and the ε on the certificate of what `make()` builds, if there is one."""
    promise = (settings.get("games") or planted_games(make()))[0].fitted(make).release_.certificate
    certified = None if promise is None or math.isinf(promise.epsilon) else promise.epsilon
    return {"certified_epsilon": certified, "audit": asdict(audit(make, **settings))}


def run_audits(
    methods: Sequence[str] | None = None,
    *,
    own: Mapping[str, Make] | None = None,
    trials: int = 1000,
    confidence: float = 0.999,
    seed: int = 0,
    jobs: int | None = 1,
    scheduler: str | None = None,
    **noise: Any,
) -> Audits:
    """Audit the named `methods`, seeded, and your `own` as they come. `noise` may give `epsilon`, `delta` and `steps`."""
    recipes = [
        Recipe(name, loss_for(2, 1.0), 50, 2, noise, training=TRAINING)
        for name in (DEFAULT if methods is None else methods)
    ]
    subjects: dict[str, tuple[Make, int | None]] = {recipe.name: (recipe, seed) for recipe in recipes}
    subjects |= {name: (make, None) for name, make in (own or {}).items()}
    if not subjects:
        raise ValueError("there is no method to audit")
    for name, (make, _) in subjects.items():
        try:
            make().retrained  # noqa: B018
        except (TypeError, AttributeError) as error:
            raise ValueError(
                f"{name} must be a function of no arguments that returns an unfitted unlearner: {error}"
            ) from error
    settings = {"trials": trials, "confidence": confidence, "jobs": jobs, "scheduler": scheduler}
    return Audits(
        {
            name: audited(make, seed=own_seed, **settings)
            for name, (make, own_seed) in report.progress(subjects.items(), "audits", len(subjects))
        }
    )
