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

DEFAULT_METHODS = ("secret", "perfect", "logistic-regression", "retrain")
# Gentle enough that a planted outlier does not derail a network.
TRAINING = {"learning_rate": 0.01, "batch_size": 16, "epochs": 3, "rounds": 3}


@dataclass(frozen=True)
class Audits:
    """For each method, its `certified_epsilon` or None, and the fields of its `audit`."""

    results: dict[str, dict[str, Any]]

    @property
    def ok(self) -> bool:
        """Whether no lower bound is above a certified ε."""
        return all(
            result["audit"]["epsilon"] <= result["certified_epsilon"]
            for result in self.results.values()
            if result["certified_epsilon"] is not None
        )

    def summary(self) -> str:
        """The table that the command prints."""
        return str(self._table())

    def write(self, out: str | PathLike[str]) -> Path:
        """Write the report into the folder `out`, and return its path."""
        section = report.Section("Unlearned against retrained", [self._table()])
        return report.write(out, "An audit of unlearners", [section], {"audit": self})

    def _table(self) -> report.Table:
        rows = []
        for name, result in self.results.items():
            promised = result["certified_epsilon"]
            bounds = [f"{result['audit'][key]:.2f}" for key in ("epsilon", "gaussian_epsilon", "ceiling")]
            rows.append([name, "none" if promised is None else f"{promised:g}", *bounds, result["audit"]["game"]])
        return report.Table(
            ["Method", "Certified ε", "Audited ε ≥", "If releases are Gaussian", "Ceiling", "Game"],
            rows,
            "Lower bounds on ε. Counting cannot show more than the ceiling. "
            "A low result says that these attacks failed, and no more.",
        )


def audited(make: Make, **settings: Any) -> dict[str, Any]:
    """The audit, and the ε on the certificate of what `make()` builds, if there is one."""
    games = settings.get("games") or planted_games(make())
    certificate = games[0].fitted(make).release_.certificate
    promised = None if certificate is None or math.isinf(certificate.epsilon) else certificate.epsilon
    return {"certified_epsilon": promised, "audit": asdict(audit(make, **settings))}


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
    """Audit several unlearners, and set each lower bound beside the certified ε. This is ``unlearn audit``.

    Parameters
    ----------
    methods : sequence of str, optional
        Names of built-in methods. By default they are secret, perfect, logistic-regression and retrain.
    own : mapping, optional
        Your own methods: for each name, a function of no arguments that returns an unfitted unlearner.
    trials : int, default 1000
        How many unlearned and retrained models to compare for each method.
    confidence : float, default 0.999
        The least chance that each bound is right.
    seed : int, default 0
        Seeds the built-in methods. Your own use their own randomness.
    jobs, scheduler
        Where to run, as for `audit`.
    **noise
        The built-in methods' `epsilon`, `delta` and `steps`.

    Returns
    -------
    Audits
        ``results[name]`` has the method's "certified_epsilon", or None, and under "audit" the fields of an `Audit`.
        `ok` is false if a certificate is refuted. ``summary()`` gives a table, and ``write(folder)`` the report.
    """
    own = own or {}
    makers: dict[str, Make] = {
        name: Recipe(name, loss_for(classes=2, l2=1.0), size=50, features=2, noise=noise, training=TRAINING)
        for name in (DEFAULT_METHODS if methods is None else methods)
    }
    makers.update(own)
    if not makers:
        raise ValueError("there is no method to audit")
    for name, make in makers.items():
        _require_unlearner(name, make)
    results = {}
    for name, make in report.progress(makers.items(), "audits", len(makers)):
        results[name] = audited(
            make,
            seed=None if name in own else seed,
            trials=trials,
            confidence=confidence,
            jobs=jobs,
            scheduler=scheduler,
        )
    return Audits(results)


def _require_unlearner(name: str, make: Make) -> None:
    try:
        make().retrained  # noqa: B018
    except (TypeError, AttributeError) as error:
        raise ValueError(
            f"{name} must be a function of no arguments that returns an unfitted unlearner: {error}"
        ) from error
