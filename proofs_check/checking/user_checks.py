"""Checks for your own losses, unlearners and claims, to call from tests."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from certified.losses import Loss
from proofs_check.checking import interface
from proofs_check.checking.claim import Claim, Result
from proofs_check.checking.game import Game, Make
from proofs_check.claims.paper import declared, optimisation


def loss_claims(loss: Loss) -> list[Claim]:
    """The claims that `check_loss` checks.

    Parameters
    ----------
    loss : certified.losses.Loss
        An instance, with the settings that you use.

    Returns
    -------
    list of Claim
        Its declared constants and its derivative, and then Lemma 2.12 and Theorem 2.13 on it.
    """
    if not isinstance(loss, Loss):
        raise TypeError(f"expected an instance of certified.losses.Loss, not {loss!r}")
    label = type(loss).__name__
    penalised = loss
    if not loss.l2:  # such a loss is used with the penalty that the regularized variants add
        penalised = dataclasses.replace(loss, l2=0.05 * loss.row_bound**2 * (loss.curvature or 1))
    return declared.claims(loss, label, examples=400) + optimisation.claims(penalised, label)


def unlearner_claims(
    make: Make, games: Sequence[Game] | None = None, trials: int = 500, label: str | None = None
) -> list[Claim]:
    """The claims that `check_unlearner` checks.

    Parameters
    ----------
    make, games, trials
        As for `check_unlearner`.
    label : str, optional
        The end of each claim's name. By default it is the name of the unlearner's class.

    Returns
    -------
    list of Claim
    """
    if not callable(make):
        raise TypeError(
            "pass a function that returns a fresh unlearner, such as `lambda: Retrain(loss)`, not the unlearner"
        )
    model = make()
    missing = [name for name in ("fit", "add", "delete", "retrained", "save") if not hasattr(model, name)]
    if missing:
        raise TypeError(f"{type(model).__name__} lacks {', '.join(missing)} of the interface certified.Unlearner")
    return interface.claims(interface.Subject(make, games, trials=trials), label or type(model).__name__)


def check_loss(loss: Loss, *, seed: int = 0, effort: str = "default") -> list[Result]:
    """Check that a loss has the constants and the derivative that it declares, and obeys the bounds that follow.

    Parameters
    ----------
    loss : certified.losses.Loss
        An instance, with the settings that you use.
    seed : int, default 0
        Chooses the cases.
    effort : {"quick", "default", "thorough"}, default "default"
        A quarter of the usual number of cases, that number, or four times as many.

    Returns
    -------
    list of Result
        One for each of `loss_claims`.

    Raises
    ------
    AssertionError
        With a counterexample, or with the reason why a claim could not be decided.
    """
    return [claim.check(seed, effort) for claim in loss_claims(loss)]


def check_unlearner(make: Make, *, games: Sequence[Game] | None = None, trials: int = 500) -> list[Result]:
    """Check from outside that an unlearner keeps the rules and its certificate.

    This tries bad requests, searches saved files for a deleted record, measures the noise and runs the `audit`.
    It uses the unlearner's real noise, so a sound one fails a few times in a million. If the certificate says
    ε = δ = 0 and releases repeat, as the estimators' do, they must have the bytes of a fresh fit.

    Parameters
    ----------
    make : callable
        Returns a fresh, unfitted and unseeded unlearner whose releases have certificates.
    games : sequence of Game, optional
        The data to check on, if the unlearner needs data of its own.
    trials : int, default 500
        The audit's trials.

    Returns
    -------
    list of Result
        One for each of `unlearner_claims`.

    Raises
    ------
    AssertionError
        With a counterexample, or with the reason why a claim could not be decided.
    """
    return [claim.check() for claim in unlearner_claims(make, games, trials)]


def parametrize_with_checks(subjects: Iterable[Claim | Loss | Make]) -> Any:
    """A pytest decorator that makes one test of each claim about each subject.

    Decorate ``def test(claim): claim.check()`` with it.

    Parameters
    ----------
    subjects : iterable
        Claims, losses, and functions that return a fresh unlearner.

    Returns
    -------
    pytest.MarkDecorator
    """
    import pytest

    claims: list[Claim] = []
    for subject in subjects:
        if isinstance(subject, Claim):
            claims.append(subject)
        elif isinstance(subject, Loss):
            claims += loss_claims(subject)
        else:
            claims += unlearner_claims(subject)
    return pytest.mark.parametrize("claim", claims, ids=[claim.name for claim in claims])
