"""Checks and measurements of unlearning algorithms. Names load on first use, so `unlearn --help` is quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from proofs_check.auditing import Audit as Audit
    from proofs_check.auditing import Game as Game
    from proofs_check.auditing import audit as audit
    from proofs_check.audits import run_audits as run_audits
    from proofs_check.checks import check_loss as check_loss
    from proofs_check.checks import check_unlearner as check_unlearner
    from proofs_check.checks import loss_claims as loss_claims
    from proofs_check.checks import parametrize_with_checks as parametrize_with_checks
    from proofs_check.checks import unlearner_claims as unlearner_claims
    from proofs_check.contrast.run import run_contrast as run_contrast
    from proofs_check.demonstration import demo as demo
    from proofs_check.evidence import Claim as Claim
    from proofs_check.evidence import Comparison as Comparison
    from proofs_check.evidence import Inconclusive as Inconclusive
    from proofs_check.search import claim as claim
    from proofs_check.stream.run import run_stream as run_stream
    from proofs_check.sweeping import sweep as sweep
    from proofs_check.verification import verify as verify

_MODULES = {
    "Audit": "auditing",
    "Game": "auditing",
    "audit": "auditing",
    "check_loss": "checks",
    "check_unlearner": "checks",
    "loss_claims": "checks",
    "parametrize_with_checks": "checks",
    "unlearner_claims": "checks",
    "Claim": "evidence",
    "Comparison": "evidence",
    "Inconclusive": "evidence",
    "claim": "search",
    "run_stream": "stream.run",
    "run_audits": "audits",
    "run_contrast": "contrast.run",
    "demo": "demonstration",
    "sweep": "sweeping",
    "verify": "verification",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
