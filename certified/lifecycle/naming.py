"""The names under which classes appear in saved files and pickles, which must outlive any move of a module."""

import sys
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType

LIBRARY = ("certified", "empirical")

# Each module that a pickle of version 0.2.0 can name, with where each of its names is now.
OLD_PATHS = {
    "certified.constants": {"Constants": "certified.descent.constants:Constants"},
    "certified.estimators.logistic": {"LogisticRegression": "certified:LogisticRegression"},
    "certified.estimators.release": {"LinearRelease": "certified:LinearRelease"},
    "certified.estimators.ridge": {"Ridge": "certified:Ridge"},
    "certified.estimators.schema": {"_from_text": "certified.estimators.encoding.schema:_from_text"},
    "certified.losses.hinge": {"SmoothedHinge": "certified.losses:SmoothedHinge"},
    "certified.losses.huber": {"Huber": "certified.losses:Huber"},
    "certified.losses.logistic": {"Logistic": "certified.losses:Logistic"},
    "certified.losses.multinomial": {"Multinomial": "certified.losses:Multinomial"},
    "certified.losses.squared": {"Squared": "certified.losses:Squared"},
    "certified.partitioned": {"PartitionedDescent": "certified:PartitionedDescent"},
    "certified.perturbed": {"PerturbedDescent": "certified:PerturbedDescent"},
    "certified.release": {"Certificate": "certified:Certificate", "Release": "certified:Release"},
    "certified.retrain": {"Retrain": "certified:Retrain"},
    "certified.storage": {"Snapshot": "certified.lifecycle.files:Snapshot"},
    "empirical.central.amnesiac": {"Amnesiac": "empirical:Amnesiac"},
    "empirical.central.baselines": {
        "FineTune": "empirical:FineTune",
        "Relabel": "empirical:Relabel",
        "Retrain": "empirical:Retrain",
    },
    "empirical.central.unrolling": {"UnrollingSGD": "empirical:UnrollingSGD"},
    "empirical.federated.ascent": {"GradientAscent": "empirical:GradientAscent"},
    "empirical.federated.distillation": {"UL": "empirical:UL"},
    "empirical.federated.fedavg": {"FedAvg": "empirical:FedAvg"},
    "empirical.federated.sfu": {"SFU": "empirical:SFU"},
    "empirical.private.learner": {"FLMACRDP": "empirical:FLMACRDP"},
    "empirical.release": {"Release": "empirical:Release"},
}


class OldPathFinder:
    """Stands in for the modules of `OLD_PATHS`. It is the last of Python's finders, so a real module comes first."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in OLD_PATHS else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave the module's creation to Python."""

    def exec_module(self, module: ModuleType) -> None:
        for name, place in OLD_PATHS[module.__name__].items():
            setattr(module, name, resolve_name(place))


def public_name(cls: type) -> str:
    """The package and the class, as a saved file has them."""
    package = cls.__module__.partition(".")[0]
    return f"{package}.{cls.__qualname__}"


def export[T: type](cls: T) -> T:
    """Make pickles name the class by its package, if it is one of the library's public classes."""
    package = cls.__module__.partition(".")[0]
    if package in LIBRARY and cls.__qualname__ in sys.modules[package].__all__:
        cls.__module__ = package
    return cls
