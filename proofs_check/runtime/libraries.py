"""The libraries that have no build for Python 3.15, and what a check does without them."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def lacks_build(package: str) -> bool:
    """Whether no extra can bring `package` to this Python. The markers in pyproject.toml say the same."""
    return package in ("cvxpy", "dp_accounting") and sys.version_info >= (3, 15)


def missing(package: str) -> ImportError:
    """The error that says why `package` is not there."""
    reason = "has no build for Python 3.15: use Python 3.14" if lacks_build(package) else "is not installed"
    return ImportError(f"this needs {package}, which {reason}", name=package)


def require(package: str) -> Any:
    """Import `package`, or raise the error that says why it is missing."""
    if find_spec(package) is None:
        raise missing(package)
    return import_module(package)
