"""Checks and measurements of unlearning algorithms. Names load on first use, so `unlearn --help` is quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from proofs_check.stream.run import run_stream as run_stream
    from proofs_check.verification import verify as verify

_MODULES = {
    "run_stream": "stream.run",
    "verify": "verification",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
