"""The libraries that have no build for Python 3.15, and what a check does without them."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def lacks_build(package: str) -> bool:
    """Whether no extra can bring `package` to this Python. The markers in pyproject.toml say the same."""
    return package in ("cvxpy", "dp_accounting") and sys.version_info >= (3, 15)


def require(package: str) -> Any:
    """Import `package`, or raise an `ImportError` that says how to get it."""
    if find_spec(package) is not None:
        return import_module(package)
    if lacks_build(package):
        raise ImportError(f"this needs {package}, which has no build for Python 3.15: use Python 3.14", name=package)
    raise ImportError(f"this needs {package}, which is not installed", name=package)
