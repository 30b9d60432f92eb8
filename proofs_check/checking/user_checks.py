"""Checks for your own losses, unlearners and claims, to call from tests."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from certified.losses import Loss
from proofs_check.checking.claim import Claim, Result
from proofs_check.checking.game import Game, Make
from proofs_check.claims import interface
from proofs_check.claims.paper import declared, optimisation


def loss_claims(loss: Loss) -> list[Claim]:
    """The declared constants first, then the bounds that rest on them."""
    if not isinstance(loss, Loss):
        raise TypeError(f"expected an instance of certified.losses.Loss, not {loss!r}")
    label = type(loss).__name__
    # Without a penalty of its own, a loss is used with the one that the regularized variants add.
    penalised = loss if loss.l2 else dataclasses.replace(loss, l2=0.05 * loss.row_bound**2 * (loss.curvature or 1))
    return declared.claims(loss, label, examples=400) + optimisation.claims(penalised, label)


def unlearner_claims(
    make: Make, games: Sequence[Game] | None = None, trials: int = 500, label: str | None = None
) -> list[Claim]:
    """`make()` returns a fresh, unfitted and unseeded unlearner. Give `games` if it needs data of its own."""
    if not callable(make):
        raise TypeError(
            "pass a function that returns a fresh unlearner, such as `lambda: Retrain(loss)`, not the unlearner"
        )
    model = make()
    if missing := [name for name in ("fit", "add", "delete", "retrained", "save") if not hasattr(model, name)]:
        raise TypeError(f"{type(model).__name__} lacks {', '.join(missing)} of the interface certified.Unlearner")
    return interface.claims(interface.Subject(make, games, trials=trials), label or type(model).__name__)


def check_loss(loss: Loss, *, seed: int = 0, effort: str = "default") -> list[Result]:
    """Raise `AssertionError`, with a counterexample, unless the loss is what it declares."""
    return [each.check(seed, effort) for each in loss_claims(loss)]


def check_unlearner(make: Make, *, games: Sequence[Game] | None = None, trials: int = 500) -> list[Result]:
    """Raise `AssertionError`, with a counterexample, if what `make()` builds breaks the rules or its certificate."""
    return [each.check() for each in unlearner_claims(make, games, trials)]


def parametrize_with_checks(subjects: Iterable[Claim | Loss | Make]) -> Any:
    """A pytest decorator that runs `def test(claim): claim.check()` for each claim about each subject."""
    import pytest

    claims: list[Claim] = []
    for subject in subjects:
        if isinstance(subject, Claim):
            claims.append(subject)
        else:
            claims += loss_claims(subject) if isinstance(subject, Loss) else unlearner_claims(subject)
    return pytest.mark.parametrize("claim", claims, ids=[each.name for each in claims])
