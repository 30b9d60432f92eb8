"""The paper's unlearners, checked from outside as a user's would be."""

import dataclasses
from functools import partial
from typing import Any

from certified import PartitionedDescent, PerturbedDescent, Retrain, losses
from proofs_check.checking import interface
from proofs_check.checking.claim import AUDIT, Claim
from proofs_check.checking.game import planted_games
from proofs_check.checking.interface import BUDGET, Subject

# Where this loss is linear, the planted record moves the optimum as far, and descent follows as slowly, as the
# bounds allow.
TIGHT = losses.Huber(l2=1.0, feature_bound=1.0, radius=2.0, threshold=1.0)


def _subject(unlearner: Any, trials: int, **settings: Any) -> Subject:
    build = partial(unlearner, TIGHT, **settings)
    return Subject(build, seeded=lambda seed: build(random_state=seed), trials=trials)


def _gaussian_audit() -> Claim:
    subject = _subject(PerturbedDescent, trials=1200, steps=6, epsilon=60.0)
    subject = dataclasses.replace(subject, own_games=planted_games(subject.make(), size=400)[:1])
    return Claim(
        "gaussian-audit",
        "Knowing that releases are Gaussian, an attack comes near the certified ε and not past it.",
        "docs/guides/audit.md",
        AUDIT,
        partial(interface.audited, subject, gaussian=True),
    )


SUBJECTS = {
    "secret": _subject(PerturbedDescent, trials=300, steps=6, **BUDGET),
    "perfect": _subject(PerturbedDescent, trials=150, variant="perfect", steps=6, **BUDGET),
    "regularized": _subject(PerturbedDescent, trials=150, variant="regularized", steps=6, **BUDGET),
    "weak": _subject(PerturbedDescent, trials=150, variant="weak", steps=6, **BUDGET),
    "partitioned": _subject(PartitionedDescent, trials=150, copies=1, steps=1, **BUDGET),
    "retrain": _subject(Retrain, trials=40),
}
CLAIMS = [
    *(claim for label, subject in SUBJECTS.items() for claim in interface.claims(subject, label)),
    _gaussian_audit(),
]
