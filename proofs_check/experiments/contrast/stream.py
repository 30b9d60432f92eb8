"""Certified and empirical unlearners on one stream: cost, accuracy, distance to retraining, and ε."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

import matplotlib.figure
import numpy as np
import torch
from sklearn.preprocessing import normalize

import empirical
from empirical import networks
from proofs_check.checking.game import Game
from proofs_check.commands.audit import audited
from proofs_check.datasets.sources import Dataset
from proofs_check.experiments.contrast.setup import Setup
from proofs_check.experiments.stream.measure import Bench
from proofs_check.experiments.stream.methods import Recipe, loss_for
from proofs_check.experiments.stream.options import EMPIRICAL
from proofs_check.experiments.stream.requests import Stream
from proofs_check.report import Figure, Section, Table
from proofs_check.report.style import colour, legend, panels

HEAD = "frozen-features"  # logistic regression on a network that was trained on the public records
METHODS = HEAD, "logistic-regression", "secret", *EMPIRICAL
CLIENTS = 125
L2 = 0.001
COMPARISONS = 4  # releases that are compared with retraining
AUDIT_RECORDS = 12
AUDIT_PASSES = 3
AUDIT_TRIALS = 100


class _Split(NamedTuple):
    public: Any  # the rows that are never deleted, a quarter of all
    private: Any  # those that come and go
    group: int  # how many of these a client has


def _split(setup: Setup) -> _Split:
    order = np.random.default_rng(setup.seeds[0]).permutation(len(setup.data.y))
    public, private = np.split(order, [len(order) // 4])
    return _Split(public, private, group=max(len(private) // CLIENTS, 1))


def tasks(setup: Setup) -> list[Callable[[], Any]]:
    if len(setup.data.y) < 40:
        raise ValueError("the stream needs 40 training records or more")
    return [partial(_measure, setup, name) for name in METHODS]


def _pretrained(setup: Setup, public: Any) -> Any:
    seed = setup.seeds[0]
    model = empirical.Retrain(setup.network(seed), epochs=4 * setup.epochs, random_state=seed, **setup.training)
    return model.fit(setup.data.X[public], setup.data.y[public]).release_.module().cpu()


def _features(setup: Setup, public: Any) -> Callable[[Any], Any]:
    """What a network's last layer sees, after training on the public records alone."""
    module = _pretrained(setup, public)
    layers = [layer for layer in module.modules() if isinstance(layer, torch.nn.Linear)]
    if not layers:
        raise ValueError("the frozen features are the inputs of the network's last linear layer, and it has none")

    @torch.no_grad()
    def features(X: Any) -> Any:
        seen: list[Any] = []
        with layers[-1].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            for some in torch.tensor(X).split(256):
                module(some)
        return torch.cat(seen).numpy()

    return features


def _measure(setup: Setup, name: str) -> dict[str, Any]:
    public, private, group = _split(setup)
    data = setup.data
    seed = setup.seeds[0]
    X = data.X[private]
    X_test = data.X_test
    if name not in EMPIRICAL:
        encode = _features(setup, public) if name == HEAD else np.asarray
        X, X_test = (normalize(encode(each).reshape(len(each), -1).astype(float)) for each in (X, X_test))
    dataset = Dataset(data.name, tuple(map(str, data.classes)), X, data.y[private], X_test, data.y_test)
    loss = loss_for(len(data.classes), 10 * L2 if name == "secret" else L2)
    stream = Stream.over(dataset, "mixed", loss, seed, group)
    training = setup.training | {
        "epochs": setup.epochs,
        "rounds": setup.rounds[-1],
        "participation": setup.participation or 0.1,
        "local_epochs": 2,
    }
    network = _pretrained(setup, public) if name in EMPIRICAL else None
    recipe = Recipe(
        "logistic-regression" if name == HEAD else name,
        loss,
        group * len(stream.initial),
        X[0].size,
        network=network,
        training=training,
    )
    bench = Bench(dataset, loss, stream, setup.requests, budget=np.inf, folder=setup.folder, comparisons=COMPARISONS)
    run = bench.run(name, recipe.seeded(seed), recipe.theorem)
    return _audit(setup, recipe, dataset) | {
        "method": name,
        "passes": run.passes,
        "seconds": run.seconds,
        "verdict": run.judgement.verdict,
        "samples": list(map(asdict, run.samples)),
    }


def _audit(setup: Setup, recipe: Recipe, dataset: Dataset) -> dict[str, Any]:
    """It fits hundreds of models, so it is played on a few of the records, with a small network."""
    classes = len(setup.data.classes)
    *labels, true_label = dataset.y[: AUDIT_RECORDS + 1].tolist()
    game = Game(
        "a wrong label", dataset.X[:AUDIT_RECORDS], labels, dataset.X[AUDIT_RECORDS], (true_label + 1) % classes
    )
    brief = {"epochs": AUDIT_PASSES, "rounds": AUDIT_PASSES, "participation": 1.0, "local_epochs": 1, "device": "cpu"}
    network = networks.mlp(setup.data.shape, classes, [16]) if recipe.name in EMPIRICAL else None
    small = replace(recipe, size=AUDIT_RECORDS, network=network, training=recipe.training | brief)
    return audited(small, games=[game], trials=AUDIT_TRIALS, seed=setup.seeds[0])


def _series(result: dict[str, Any], key: str) -> Any:
    """The requests at which `key` was sampled, and its values there."""
    return np.reshape([(each["request"], each[key]) for each in result["samples"] if each[key] is not None], (-1, 2)).T


def _figure(results: list[dict[str, Any]]) -> matplotlib.figure.Figure:
    figure, (cost, accuracy, distance, epsilon) = panels(2, 2, 7.6)
    for index, each in enumerate(results):
        style = {
            "color": colour(index),
            "linestyle": "--" if each["method"] in EMPIRICAL else "-",
            "linewidth": 1.5,
            "label": each["method"],
        }
        numbers = np.arange(1, len(each["passes"]) + 1)
        cost.plot(numbers, np.cumsum(each["passes"]) / numbers, **style)
        accuracy.plot(*_series(each, "test_accuracy") * [[1], [100]], **style)
        distance.plot(*_series(each, "disagreement") * [[1], [100]], marker=".", **style)
        epsilon.barh(index, each["audit"]["epsilon"], 0.6, color=colour(index))
        if each["certified_epsilon"] is not None:
            epsilon.plot(each["certified_epsilon"], index, "k|", markersize=11, markeredgewidth=2, clip_on=False)
    cost.set(title="Passes over the data, mean of the requests so far", xscale="log", yscale="log", xlabel="request")
    accuracy.set(title="Test accuracy, %", xlabel="request")
    # By the logarithm of the error, so that one ruined model does not flatten the others' curves.
    accuracy.set_yscale("function", functions=(lambda y: -np.log(np.maximum(102 - y, 1)), lambda y: 102 - np.exp(-y)))
    accuracy.set_yticks([0, 50, 70, 80, 85, 90, 93, 95, 97, 99, 100])
    accuracy.autoscale(axis="y")
    distance.set(title="Predictions that differ from retraining's, %", xlabel="request")
    distance.set_yscale("symlog", linthresh=1)
    distance.set_yticks([0, 1, 10, 100], ["0", "1", "10", "100"])
    distance.set_ylim(-0.1, 100)
    epsilon.axvline(results[0]["audit"]["ceiling"], color="#888888", linewidth=1, linestyle=":")
    epsilon.set_yticks(range(len(results)), [each["method"] for each in results])
    epsilon.set(
        title="ε: audited at least (bar), certified at most (mark)", ylim=(len(results) - 0.5, -0.5), xlim=(0, None)
    )
    legend(figure, cost)
    return figure


def section(setup: Setup, results: list[dict[str, Any]]) -> Section:
    rows = []
    for each in results:
        _, accuracy = _series(each, "test_accuracy")
        _, disagreement = _series(each, "disagreement")
        _, distances = _series(each, "retrained_distance")
        promised = each["certified_epsilon"]
        rows.append(
            [
                each["method"],
                f"{np.mean(each['passes']):.3g}",
                f"{1e3 * np.mean(each['seconds']):,.1f}",
                each["verdict"],
                f"{100 * accuracy[-1]:.1f} ({100 * accuracy.min():.1f})",
                f"{100 * disagreement.mean():.1f}",
                f"{distances.mean():.2g}" if len(distances) else "–",
                f"{each['audit']['epsilon']:.2f}",
                "none" if promised is None else f"{promised:g}",
            ]
        )
    public, _, group = _split(setup)
    about = (
        f"One stream of {setup.requests} random requests under seed {setup.seeds[0]}, each for a client of {group} "
        "records to join or leave. Record-level methods get that client's records as one batch. SFU, UL and gradient "
        f"ascent take one recovery round. A network is first trained on {len(public):,} other, public records. The "
        f"empirical methods start from it, and {HEAD} is certified logistic regression on its last hidden layer. The "
        "other certified methods are linear in the pixels."
    )
    caveat = (
        f"The audit plays {AUDIT_TRIALS} trials on {AUDIT_RECORDS} of the records and one with a wrong label, and "
        f"cannot show an ε above {results[0]['audit']['ceiling']:.2f} (the dotted line). There the networks have 16 "
        f"hidden units and {AUDIT_PASSES} epochs or rounds. It tells unlearning from retraining by any difference, "
        "including extra training. The certified ε is that of the same method unseeded."
    )
    table = Table(
        ["Method", "Passes", "ms", "Growth", "Accuracy, %", "Differing, %", "Distance", "Audited ε ≥", "Certified ε"],
        rows,
        "The contrast. Cost is the mean over the requests. Growth is judged by Definition 2.8, which says nothing of "
        "forgetting or of how large a steady error is. Accuracy is the last release's, with the lowest that was "
        f"sampled. {COMPARISONS} releases are compared with retraining, by their test predictions and by their "
        "weights over those weights' length.",
    )
    return Section(
        "Certified against empirical, on one stream",
        [about, Figure("contrast", _figure(results), "Certified methods have solid lines."), table, caveat],
    )
