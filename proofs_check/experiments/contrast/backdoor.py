"""Plant a backdoor through one client, remove the client by each federated method, and let the others train on."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import matplotlib.figure
import numpy as np

import empirical
import empirical.data
from proofs_check.checking.reference import relative_distance
from proofs_check.experiments.contrast.setup import Setup
from proofs_check.report import Figure, Section, Table
from proofs_check.report.style import band, legend, panels, spread

BEFORE = "Before unlearning"
RETRAINED = "Retraining"
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "SFU": ("SFU", {}),
    "Gradient ascent": ("GradientAscent", {}),
    "UL": ("UL", {}),
    "UL, subtraction alone": ("UL", {"distillation_epochs": 0}),
}


class Scenario(NamedTuple):
    clients: int
    beta: float | None  # Dirichlet's concentration, or None for IID
    rounds: int


def _scenarios(setup: Setup) -> list[Scenario]:
    return [Scenario(*each) for each in itertools.product(setup.clients, setup.splits, setup.rounds)]


def _participation(setup: Setup, clients: int) -> float:
    return setup.participation or min(10 / clients, 1.0)


def tasks(setup: Setup) -> list[Callable[[], Any]]:
    empirical.data.with_trigger(setup.data.X[:1], setup.inset)  # refuses what is not images
    return [partial(_measure, setup, scenario, seed) for scenario in _scenarios(setup) for seed in setup.seeds]


def _measure(setup: Setup, scenario: Scenario, seed: int) -> dict[str, Any]:
    clients, beta, rounds = scenario
    data = setup.data
    owners = (
        empirical.data.iid(data.y, clients, seed)
        if beta is None
        else empirical.data.dirichlet(data.y, clients, beta, seed)
    )
    target = int(np.abs(np.bincount(owners) - len(owners) / clients).argmin())  # the client of most typical size
    label = min(9, len(data.classes) - 1)
    X, y = empirical.data.plant_backdoor(data.X, data.y, owners == target, label, seed=seed, inset=setup.inset)
    triggered = empirical.data.with_trigger(data.X_test[data.y_test != label], setup.inset)
    settings: dict[str, Any] = dict(
        setup.training, rounds=rounds, participation=_participation(setup, clients), random_state=seed
    )
    network = setup.network(seed)
    rest = owners != target
    trained, training = setup.fitted(
        f"trained {scenario} {seed}", empirical.UL(network, **settings), X, y, clients=owners
    )
    retrained, retraining = setup.fitted(
        f"retrained {scenario} {seed}", empirical.FedAvg(network, **settings), X[rest], y[rest], clients=owners[rest]
    )
    reference = retrained.release_

    def follow(model: Any, cost: Any, recovery: int) -> dict[str, Any]:
        first = model.release_
        accuracy = []
        attack = []
        for release in itertools.chain([first], (model.train() for _ in range(recovery))):
            accuracy.append(setup.accuracy(release))
            attack.append(np.mean(release.predict(triggered) == label))
        return {
            "accuracy": accuracy,
            "attack": attack,
            "distance": relative_distance(first, reference),
            "passes": cost.gradients / len(y),
            "seconds": cost.seconds,
        }

    found = {BEFORE: follow(trained, training, 0), RETRAINED: follow(retrained, retraining, setup.recovery)}
    for name, (method, own) in METHODS.items():
        model = getattr(empirical, method).from_model(trained, **own)
        model.delete([target])
        found[name] = follow(model, model.cost_, setup.recovery)
    return {"clients": clients, "beta": beta, "rounds": rounds, "seed": seed, "methods": found}


def _title(setup: Setup, scenario: Scenario) -> str:
    clients, beta, rounds = scenario
    split = "IID" if beta is None else f"Dirichlet({beta:g})"
    return f"{clients} clients, {_participation(setup, clients):.0%} a round, {split}, unlearning after {rounds} rounds"


def _table(setup: Setup, scenario: Scenario, runs: list[dict[str, Any]]) -> Table:
    rows = []
    for name in runs[0]:
        own = [run[name] for run in runs]
        at_once = [spread([100 * each[key][0] for each in own], ".2f") for key in ("accuracy", "attack")]
        recovered = [spread([100 * each[key][-1] for each in own], ".2f") for key in ("accuracy", "attack")]
        if name == BEFORE:
            recovered = ["–", "–"]
        costs = [format(np.mean([each[key] for each in own]), ".3g") for key in ("distance", "passes", "seconds")]
        rows.append([name, *at_once, *recovered, *costs])
    later = f"after {setup.recovery} more"
    return Table(
        ["Method", "Accuracy, %", "Attack, %", f"Accuracy {later}", f"Attack {later}", "Distance", "Passes", "Seconds"],
        rows,
        f"Backdoor: {_title(setup, scenario)}. Means over the seeds, with the least and the most. Distance is to the "
        "retrained model's weights, over their length. Passes count gradients alone. The first row's cost is the "
        "training's.",
    )


def _recovery(setup: Setup, groups: dict[Scenario, list[dict[str, Any]]]) -> matplotlib.figure.Figure:
    figure, axes = panels(len(groups), 2, 2.9 * len(groups) + 0.5, sharex=True)
    for (scenario, runs), pair in zip(groups.items(), itertools.batched(axes, 2, strict=True), strict=True):
        for each, key, label in zip(
            pair, ("accuracy", "attack"), ("clean accuracy, %", "attack success, %"), strict=True
        ):
            each.axhline(
                100 * np.mean([run[BEFORE][key] for run in runs]),
                color="#888888",
                linewidth=1,
                linestyle=":",
                label=BEFORE,
            )
            for index, name in enumerate((RETRAINED, *METHODS)):
                band(each, range(setup.recovery + 1), 100 * np.array([run[name][key] for run in runs]), index, name)
            each.set(ylabel=label, xlabel="recovery rounds")
        # A model that subtraction has wrecked would flatten the others' curves.
        typical = 100 * min(run[name]["accuracy"][0] for run in runs for name in ("SFU", "UL", RETRAINED))
        pair[0].set_ylim(
            max(pair[0].get_ylim()[0], typical - 4),
            0.5 + 100 * max(max(each["accuracy"]) for run in runs for each in run.values()),
        )
        pair[0].set_title(_title(setup, scenario), loc="left", fontsize="medium")
    legend(figure, axes[0])
    return figure


def section(setup: Setup, results: list[dict[str, Any]]) -> Section:
    groups = {
        scenario: [each["methods"] for each in results if (each["clients"], each["beta"], each["rounds"]) == scenario]
        for scenario in _scenarios(setup)
    }
    about = (
        "A client of typical size has a 2 × 2 trigger and a false label on 80% of its images. Attack success is the "
        "share of triggered test images of the other classes that get that label; under 10% counts as forgotten. No "
        "method sees the trigger test set. In UL the remaining clients distil, without their labels."
    )
    # A poor model gives the false label to many images, with or without a backdoor.
    if any(run[BEFORE]["attack"][0] - run[RETRAINED]["attack"][0] < 0.1 for runs in groups.values() for run in runs):
        about += " In some runs the backdoor never took hold, so they say nothing about forgetting: train for longer."
    caption = (
        "FedAvg rounds without the client, after each method. Bands span the seeds. Very low accuracies are off the "
        "scale."
    )
    tables = [_table(setup, scenario, runs) for scenario, runs in groups.items()]
    return Section(
        "Removing a client's backdoor", [about, *tables, Figure("recovery", _recovery(setup, groups), caption)]
    )
