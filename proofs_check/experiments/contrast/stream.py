"""Certified and empirical unlearners on one stream: cost, accuracy, distance to retraining, and ε."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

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
CLIENTS, L2, COMPARISONS = 125, 0.001, 4
AUDIT_RECORDS, AUDIT_PASSES, AUDIT_TRIALS = 12, 3, 100


def _split(setup: Setup) -> tuple[Any, Any, int]:
    """The public quarter of the records, those that come and go, and how many of these a client has."""
    order = np.random.default_rng(setup.seeds[0]).permutation(len(setup.data.y))
    public, private = np.split(order, [len(order) // 4])
    return public, private, max(len(private) // CLIENTS, 1)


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
    if not (layers := [layer for layer in module.modules() if isinstance(layer, torch.nn.Linear)]):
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
    (public, private, group), data, seed = _split(setup), setup.data, setup.seeds[0]
    parts = [data.X[private], data.X_test]
    if name not in EMPIRICAL:
        encode = _features(setup, public) if name == HEAD else lambda X: X
        parts = [normalize(encode(X).reshape(len(X), -1).astype(float)) for X in parts]
    dataset = Dataset(data.name, tuple(map(str, data.classes)), parts[0], data.y[private], parts[1], data.y_test)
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
        parts[0][0].size,
        network=network,
        training=training,
    )
    run = Bench(dataset, loss, stream, setup.requests, np.inf, setup.folder, COMPARISONS).run(
        name, recipe.seeded(seed), recipe.theorem
    )

    # The audit fits hundreds of models, so it is played on a few of the records, with a small network.
    X, y = dataset.X[: AUDIT_RECORDS + 1], dataset.y[: AUDIT_RECORDS + 1].tolist()
    game = Game("a wrong label", X[:-1], y[:-1], X[-1], (y[-1] + 1) % len(data.classes))
    brief = training | {
        "epochs": AUDIT_PASSES,
        "rounds": AUDIT_PASSES,
        "participation": 1.0,
        "local_epochs": 1,
        "device": "cpu",
    }
    small = networks.mlp(data.shape, len(data.classes), [16]) if name in EMPIRICAL else None
    found = audited(
        replace(recipe, size=AUDIT_RECORDS, network=small, training=brief), games=[game], trials=AUDIT_TRIALS, seed=seed
    )
    return found | {
        "method": name,
        "passes": run.passes,
        "seconds": run.seconds,
        "verdict": run.judgement.verdict,
        "samples": list(map(asdict, run.samples)),
    }


def _series(result: dict[str, Any], key: str) -> Any:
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
        accuracy, promised = 100 * _series(each, "test_accuracy")[1], each["certified_epsilon"]
        rows.append(
            [
                each["method"],
                f"{np.mean(each['passes']):.3g}",
                f"{1e3 * np.mean(each['seconds']):,.1f}",
                each["verdict"],
                f"{accuracy[-1]:.1f} ({accuracy.min():.1f})",
                f"{100 * _series(each, 'disagreement')[1].mean():.1f}",
                f"{distances.mean():.2g}" if len(distances := _series(each, "retrained_distance")[1]) else "–",
                f"{each['audit']['epsilon']:.2f}",
                "none" if promised is None else f"{promised:g}",
            ]
        )
    public, _, group = _split(setup)
    about = (
        f"One stream of {setup.requests} random requests under seed {setup.seeds[0]}, each for a client of {group} records to join or leave. Record-level "
        "methods get that client's records as one batch. SFU, UL and gradient ascent take one recovery round. A network is "
        f"first trained on {len(public):,} other, public records. The empirical methods start from it, and {HEAD} is "
        "certified logistic regression on its last hidden layer. The other certified methods are linear in the pixels."
    )
    caveat = (
        f"The audit plays {AUDIT_TRIALS} trials on {AUDIT_RECORDS} of the records and one with a wrong label, and cannot show an ε above "
        f"{results[0]['audit']['ceiling']:.2f} (the dotted line). There the networks have 16 hidden units and {AUDIT_PASSES} epochs or rounds. It tells "
        "unlearning from retraining by any difference, including extra training. The certified ε is that of the same method unseeded."
    )
    table = Table(
        ["Method", "Passes", "ms", "Growth", "Accuracy, %", "Differing, %", "Distance", "Audited ε ≥", "Certified ε"],
        rows,
        "The contrast. Cost is the mean over the requests. Growth is judged by Definition 2.8, which says nothing of "
        "forgetting or of how large a steady error is. Accuracy is the last "
        f"release's, with the lowest that was sampled. {COMPARISONS} releases are compared with retraining, by their test "
        "predictions and by their weights over those weights' length.",
    )
    return Section(
        "Certified against empirical, on one stream",
        [about, Figure("contrast", _figure(results), "Certified methods have solid lines."), table, caveat],
    )
