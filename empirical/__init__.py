"""Deep and federated unlearners on PyTorch. They have the interface of `certified`, and no certificate.

Names load on first use, so the data readers and the channel's arithmetic work without torch.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

import certified  # noqa: F401  (it lets pickles of earlier versions find their classes)

if TYPE_CHECKING:
    from empirical.central.amnesiac import Amnesiac as Amnesiac
    from empirical.central.baselines import FineTune as FineTune
    from empirical.central.baselines import Relabel as Relabel
    from empirical.central.baselines import Retrain as Retrain
    from empirical.central.unrolling import UnrollingSGD as UnrollingSGD
    from empirical.federated.ascent import GradientAscent as GradientAscent
    from empirical.federated.distillation import UL as UL
    from empirical.federated.fedavg import FedAvg as FedAvg
    from empirical.federated.sfu import SFU as SFU
    from empirical.private.learner import FLMACRDP as FLMACRDP
    from empirical.release import Release as Release

_MODULES = {
    "Amnesiac": "central.amnesiac",
    "FineTune": "central.baselines",
    "Relabel": "central.baselines",
    "Retrain": "central.baselines",
    "UnrollingSGD": "central.unrolling",
    "GradientAscent": "federated.ascent",
    "UL": "federated.distillation",
    "FedAvg": "federated.fedavg",
    "SFU": "federated.sfu",
    "FLMACRDP": "private.learner",
    "Release": "release",
}
_PUBLIC_MODULES = ("attacks", "data", "networks")
__all__ = list(_MODULES)


def require(*packages: str) -> None:
    """Raise an `ImportError` that says what to install, unless these packages of the extra are there."""
    for package in packages:
        if find_spec(package) is not None:
            continue
        remedy = "in a clone of convex-unlearning, run `pip install '.[empirical]'`"
        if package == "dp_accounting" and sys.version_info >= (3, 15):
            remedy = f"it has no build for Python 3.15, so use Python 3.14 and, {remedy}"
        raise ImportError(f"this needs {package}: {remedy}", name=package)


if not TYPE_CHECKING:  # a type checker that saw `__getattr__` would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name in _PUBLIC_MODULES:
            return import_module(f"{__name__}.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        require("torch")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_PUBLIC_MODULES]
