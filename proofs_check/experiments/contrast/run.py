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

type File = str | PathLike[str]


@dataclass(frozen=True)
class Contrast:
    """What each experiment measured."""

    settings: dict[str, Any]
    results: dict[str, list[Any]]  # for each experiment, what each of its tasks measured
    _setup: Setup = field(compare=False)
    ok = True  # it measures, and has nothing to fail

    def sections(self) -> list[report.Section]:
        about = (
            "Data: {data}, {size:,} training and {test_size:,} test records. Network: {network}, trained by SGD "
            "at a learning rate of {learning_rate:g} in batches of {batch_size}, on {device}. Seeds: {seeds}. "
            "Nothing is proved about the networks here."
        ).format(**self.settings)
        found = [_experiment(name).section(self._setup, results) for name, results in self.results.items()]
        return [report.Section("Set-up", [about]), *found]

    def summary(self) -> str:
        """The tables that the command prints."""
        tables = [block for section in self.sections() for block in section.blocks if isinstance(block, report.Table)]
        return "\n\n".join(f"{table.caption.partition('. ')[0]}\n{table}" for table in tables)

    def write(self, out: File) -> Path:
        """Write the report into the folder `out`, and return its path. What was kept for resuming is removed."""
        page = report.write(out, "Certified and empirical unlearning", self.sections(), {"contrast": self})
        discard(self._setup.folder)
        return page


def _experiment(name: str) -> Any:
    choice("experiment", name, EXPERIMENTS)
    return import_module(f"proofs_check.experiments.contrast.{name}")


def _several(name: str, given: Any, check: Callable[[Any], Any]) -> tuple[Any, ...]:
    """One value or several, as a tuple of the distinct ones."""
    if not isinstance(given, list | tuple | range):
        given = [given]
    values = tuple(dict.fromkeys(map(check, given)))
    integer(f"the number of values for {name}", len(values), 1, 20)
    return values


def _builder(network: str | Callable[..., Any]) -> Callable[..., Any]:
    if isinstance(network, str):
        choice("network", network, NETWORKS)
        return pkgutil.resolve_name(f"empirical.networks:{network}")
    if not callable(network) or hasattr(network, "parameters"):
        raise ValueError("network must be a name, or a function (shape, classes, seed=) that builds a module")
    return network


def _concentration(split: Any) -> float | None:
    return None if split == "iid" else real("a split that is not iid", split, 1e-3, 1e6, closed=True)


def _training(records: int, learning_rate: float | None, batch_size: int | None, device: str | None) -> dict[str, Any]:
    small = records < 5000
    if learning_rate is None:
        learning_rate = 0.1 if small else 0.05
    if batch_size is None:
        batch_size = 16 if small else 64
    return {
        "learning_rate": real("learning_rate", learning_rate),
        "batch_size": integer("batch_size", batch_size, 1, 10**9),
        "device": device,
    }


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
    """Measure the deep and federated methods, beside the certified ones. This is ``unlearn contrast``.

    It needs the ``empirical`` extra.

    Parameters
    ----------
    experiments : str or sequence of str, optional
        Any of "stream", "backdoor", "forgetting", "unrolling" and "private". By default all of them.
    data : str, path or empirical.data.Images, default "digits"
        One of "digits", "mnist", "fashion-mnist", "cifar-10" and "cifar-100", or an .npz file.
    folder : path, optional
        Where the named data are. By default ``~/.cache/convex-unlearning/NAME``.
    download : bool, default False
        Whether to fetch them if they are not there.
    size : int, optional
        Use this many training records, and at most as many test records.
    network : str or callable, default "mlp"
        One of "mlp", "cnn" and "resnet", or a function ``(shape, classes, seed=)`` that returns a module.
    seed : int, default 0
        The first seed.
    seeds : int, default 3
        How many seeds to run.
    clients : int or sequence of int, default 10
        The backdoor's numbers of clients.
    participation : float, optional
        The share of the clients that train in each round. By default ten clients, or a tenth in the stream.
    splits : str, float or a sequence of them, default "iid"
        How the backdoor's records are dealt to clients: "iid", or a Dirichlet concentration.
    rounds : int or sequence of int, default 100
        The rounds of training before unlearning.
    recovery : int, default 10
        The rounds of training after it.
    inset : int, default 0
        How many pixels the backdoor's trigger is from the corner.
    epochs : int, default 10
        The epochs of training for the record-level methods.
    shadows : int, default 32
        How many shadow models the attacker trains.
    requests : int, default 100
        How many requests the stream has.
    learning_rate : float, optional
        By default 0.05, or 0.1 under 5,000 records.
    batch_size : int, optional
        By default 64, or 16 under 5,000 records.
    device : str, optional
        A torch device. By default the best there is.
    jobs, scheduler
        Where to run, as for `audit`.
    resume : path, optional
        A folder to keep progress in, where the same call picks it up.

    Returns
    -------
    Contrast
        ``results[experiment]`` lists what each of its tasks measured. ``summary()`` gives the tables, and
        ``write(folder)`` the report.
    """
    empirical.require("torch")
    from empirical.engine import devices

    if isinstance(experiments, str):
        experiments = [experiments]
    modules = {name: _experiment(name) for name in experiments or EXPERIMENTS}
    build = _builder(network)
    images = data if isinstance(data, empirical.data.Images) else empirical.data.load(data, folder, download=download)
    if size is not None:
        images = images.subset(size)
    first = integer("seed", seed, 0, 2**24)
    workers = Workers(jobs, scheduler)
    if participation is not None:
        participation = real("participation", participation, 1e-9, 1, closed=True)
    training = _training(len(images.y), learning_rate, batch_size, device)
    setup = Setup(
        data=images,
        build=build,
        seeds=range(first, first + integer("seeds", seeds, 1, 1000)),
        clients=_several("clients", clients, lambda each: integer("clients", each, 2, len(images.y))),
        participation=participation,
        splits=_several("splits", splits, _concentration),
        rounds=_several("rounds", rounds, lambda each: integer("rounds", each, 1, 10**5)),
        recovery=integer("recovery", recovery, 0, 10**4),
        inset=integer("inset", inset, 0, 10**4),
        epochs=integer("epochs", epochs, 1, 10**4),
        shadows=integer("shadows", shadows, 4, 10**4),
        requests=integer("requests", requests, 1, 10**5),
        training=training,
    )
    settings = {
        name: value for name, value in vars(setup).items() if name not in ("data", "build", "training", "folder")
    }
    settings |= training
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
    shared = replace(setup, folder=None) if scheduler else setup  # a cluster's workers cannot see the folder
    tasks = {name: module.tasks(shared) for name, module in modules.items()}
    flat = [task for each in tasks.values() for task in each]
    results = iter(finish(flat, workers, setup.folder, "experiments", threads=None))
    return Contrast(settings, {name: [next(results) for _ in each] for name, each in tasks.items()}, setup)
