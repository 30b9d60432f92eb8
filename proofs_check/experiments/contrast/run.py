"""`unlearn contrast` as a function."""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import empirical
import empirical.data
from certified.errors import choice, integer, real
from proofs_check import report
from proofs_check.experiments.contrast import EXPERIMENTS, NETWORKS
from proofs_check.experiments.contrast.setup import Setup
from proofs_check.runtime import memory
from proofs_check.runtime.resume import discard, finish, folder_for
from proofs_check.runtime.workers import Workers

File = str | PathLike[str]


@dataclass(frozen=True)
class Contrast:
    settings: dict[str, Any]
    results: dict[str, list[Any]]  # for each experiment, what each of its tasks measured
    _setup: Setup = field(compare=False)
    ok = True  # it measures, and has nothing to fail

    def sections(self) -> list[report.Section]:
        about = (
            "Data: {data}, {size:,} training and {test_size:,} test records. Network: {network}, trained by SGD at a learning rate of "
            "{learning_rate:g} in batches of {batch_size}, on {device}. Seeds: {seeds}. Nothing is proved about the networks here."
        ).format(**self.settings)
        found = [_experiment(name).section(self._setup, results) for name, results in self.results.items()]
        return [report.Section("Set-up", [about]), *found]

    def summary(self) -> str:
        tables = [block for section in self.sections() for block in section.blocks if isinstance(block, report.Table)]
        return "\n\n".join(f"{table.caption.partition('. ')[0]}\n{table}" for table in tables)

    def write(self, out: File) -> Path:
        page = report.write(out, "Certified and empirical unlearning", self.sections(), {"contrast": self})
        discard(self._setup.folder)
        return page


def _experiment(name: str) -> Any:
    choice("experiment", name, EXPERIMENTS)
    return import_module(f"proofs_check.experiments.contrast.{name}")


def _several(name: str, given: Any, check: Callable[[Any], Any]) -> tuple[Any, ...]:
    values = tuple(dict.fromkeys(map(check, given if isinstance(given, list | tuple | range) else [given])))
    integer(f"the number of values for {name}", len(values), 1, 20)
    return values


def run_contrast(
    experiments: Sequence[str] = EXPERIMENTS,
    *,
    data: File | empirical.data.Images = "digits",
    folder: File | None = None,
    download: bool = False,
    size: int | None = None,
    network: str | Callable[..., Any] = "mlp",
    seed: int = 0,
    seeds: int = 3,
    clients: int | Sequence[int] = 10,
    participation: float | None = None,
    splits: str | float | Sequence[str | float] = "iid",
    rounds: int | Sequence[int] = 100,
    recovery: int = 10,
    inset: int = 0,
    epochs: int = 10,
    shadows: int = 32,
    requests: int = 100,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    device: str | None = None,
    jobs: int | None = 1,
    scheduler: str | None = None,
    resume: File | None = None,
) -> Contrast:
    """Run the experiments of docs/guides/contrast.md. Progress is kept in the folder `resume`, where the same call picks it up.

    `network` is a name, or a function `(shape, classes, seed=)` that returns a module. A split is "iid" or Dirichlet's β.
    """
    empirical.require("torch")
    from empirical.engine import devices

    modules = {
        name: _experiment(name)
        for name in ([experiments] if isinstance(experiments, str) else experiments or EXPERIMENTS)
    }
    if isinstance(network, str):
        choice("network", network, NETWORKS)
    build = pkgutil.resolve_name(f"empirical.networks:{network}") if isinstance(network, str) else network
    if not callable(build) or hasattr(build, "parameters"):
        raise ValueError("network must be a name, or a function (shape, classes, seed=) that builds a module")
    images = data if isinstance(data, empirical.data.Images) else empirical.data.load(data, folder, download=download)
    images = images if size is None else images.subset(size)
    small, first, workers = len(images.y) < 5000, integer("seed", seed, 0, 2**24), Workers(jobs, scheduler)
    training = {
        "learning_rate": (0.1 if small else 0.05) if learning_rate is None else real("learning_rate", learning_rate),
        "batch_size": (16 if small else 64) if batch_size is None else integer("batch_size", batch_size, 1, 10**9),
        "device": device,
    }
    setup = Setup(
        images,
        build,
        range(first, first + integer("seeds", seeds, 1, 1000)),
        _several("clients", clients, lambda each: integer("clients", each, 2, len(images.y))),
        None if participation is None else real("participation", participation, 1e-9, 1, closed=True),
        _several(
            "splits",
            splits,
            lambda each: None if each == "iid" else real("a split that is not iid", each, 1e-3, 1e6, closed=True),
        ),
        _several("rounds", rounds, lambda each: integer("rounds", each, 1, 10**5)),
        integer("recovery", recovery, 0, 10**4),
        integer("inset", inset, 0, 10**4),
        integer("epochs", epochs, 1, 10**4),
        integer("shadows", shadows, 4, 10**4),
        integer("requests", requests, 1, 10**5),
        training,
    )
    settings = {
        name: value for name, value in vars(setup).items() if name not in ("data", "build", "training", "folder")
    } | training
    settings |= {
        "data": images.name,
        "size": len(images.y),
        "test_size": len(images.y_test),
        "network": getattr(build, "__name__", type(build).__name__),
        "seeds": ", ".join(map(str, setup.seeds)),
        "device": str(devices.choose(device)) if scheduler is None else "the cluster",
    }
    weights = [each.detach().cpu().numpy() for each in setup.network(first).parameters()]
    count = sum(len(module.tasks(setup)) for module in modules.values())
    # A task has the records as given, with a backdoor, and in up to three models; and a sum of updates for each client.
    each_task = 7 * images.X.nbytes + 3 * max(setup.clients) * sum(each.nbytes for each in weights)
    memory.require(workers.local(count) * each_task, f"running {workers.local(count)} of these experiments at once")
    setup = replace(setup, folder=folder_for(resume, list(modules), settings, images, weights))
    tasks = {
        name: module.tasks(replace(setup, folder=None) if scheduler else setup) for name, module in modules.items()
    }
    flat = [task for each in tasks.values() for task in each]
    results = iter(finish(flat, workers, setup.folder, "experiments", threads=None))
    return Contrast(settings, {name: [next(results) for _ in each] for name, each in tasks.items()}, setup)
