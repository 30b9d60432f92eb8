"""Checks and measurements of unlearning algorithms.

Names load on first use, so that ``unlearn --help`` is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = {
    "Audit": "checking.game",
    "Claim": "checking.claim",
    "Comparison": "checking.claim",
    "Game": "checking.game",
    "Inconclusive": "checking.claim",
    "audit": "checking.game",
    "check_loss": "checking.user_checks",
    "check_unlearner": "checking.user_checks",
    "claim": "checking.search",
    "demo": "commands.demo",
    "loss_claims": "checking.user_checks",
    "parametrize_with_checks": "checking.user_checks",
    "run_audits": "commands.audit",
    "run_contrast": "experiments.contrast.run",
    "run_stream": "experiments.stream.run",
    "sweep": "commands.sweep",
    "unlearner_claims": "checking.user_checks",
    "verify": "commands.verify",
}
_PUBLIC_MODULES = ("oracle", "pep", "strategies")
__all__ = list(_MODULES)

if TYPE_CHECKING:
    from proofs_check import oracle as oracle
    from proofs_check import pep as pep
    from proofs_check import strategies as strategies
    from proofs_check.checking.claim import Claim as Claim
    from proofs_check.checking.claim import Comparison as Comparison
    from proofs_check.checking.claim import Inconclusive as Inconclusive
    from proofs_check.checking.game import Audit as Audit
    from proofs_check.checking.game import Game as Game
    from proofs_check.checking.game import audit as audit
    from proofs_check.checking.search import claim as claim
    from proofs_check.checking.user_checks import check_loss as check_loss
    from proofs_check.checking.user_checks import check_unlearner as check_unlearner
    from proofs_check.checking.user_checks import loss_claims as loss_claims
    from proofs_check.checking.user_checks import parametrize_with_checks as parametrize_with_checks
    from proofs_check.checking.user_checks import unlearner_claims as unlearner_claims
    from proofs_check.commands.audit import run_audits as run_audits
    from proofs_check.commands.demo import demo as demo
    from proofs_check.commands.sweep import sweep as sweep
    from proofs_check.commands.verify import verify as verify
    from proofs_check.experiments.contrast.run import run_contrast as run_contrast
    from proofs_check.experiments.stream.run import run_stream as run_stream
else:  # a type checker that saw `__getattr__` would accept any name

    def __getattr__(name: str) -> object:
        if name in _PUBLIC_MODULES:
            return import_module(f"{__name__}.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_PUBLIC_MODULES]
