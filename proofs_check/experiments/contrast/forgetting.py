"""Forget a rare class by Amnesiac's three methods, and attack what is left."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import matplotlib.figure
import numpy as np

import empirical
from empirical import attacks
from proofs_check.checking.reference import relative_distance
from proofs_check.experiments.contrast.setup import Setup
from proofs_check.report import Figure, Section, Table
from proofs_check.report.style import band, legend, panels, spread

RARE = 100  # records of the class that are trained on
CANDIDATES = 600  # records of the class that are attacked
EPOCHS = 4  # after deleting
ORIGINAL = "Original"
RETRAINED = "Retrained"
METHODS = "Fine-tuning", "Relabelling", "Amnesiac"
ATTACKS = {"shadow": "Shadow", "ratio": "LiRA"}


def _label(setup: Setup) -> int:
    return min(3, len(setup.data.classes) - 1)


def tasks(setup: Setup) -> list[Callable[[], Any]]:
    if np.count_nonzero(setup.data.y == _label(setup)) < 8 or _label(setup) not in setup.data.y_test:
        raise ValueError("the class that is to be forgotten needs 8 training records, and one to test on")
    return [partial(_measure, setup, seed) for seed in setup.seeds]


def _measure(setup: Setup, seed: int) -> dict[str, Any]:
    data = setup.data
    label = _label(setup)
    rng = np.random.default_rng(seed)
    network = setup.network(seed)
    pool = rng.permutation(np.flatnonzero(data.y == label))[:CANDIDATES]
    others = np.flatnonzero(data.y != label)
    rare = min(RARE, len(pool) // 4)
    background = (data.X[others], data.y[others])
    settings: dict[str, Any] = dict(setup.training, epochs=setup.epochs)
    shadows = attacks.Shadows.train(
        network,
        data.X[pool],
        data.y[pool],
        background=background,
        count=setup.shadows,
        share=rare / len(pool),
        seed=seed,
        **settings,
    )

    def score(release: Any) -> dict[str, float]:
        right = release.predict(data.X_test) == data.y_test
        return {"forgotten": right[data.y_test == label].mean(), "rest": right[data.y_test != label].mean()}

    def judge(release: Any) -> dict[str, Any]:
        scores = {"shadow": shadows.classifier_scores(release), "ratio": shadows.likelihood_ratios(release)}
        return score(release) | scores | {"distance": relative_distance(release, reference)}

    # Ids start with the rare records. Some others are removable too, to follow the damage further.
    rows = np.r_[pool[:rare], rng.permutation(others)]
    removable = rare + len(others) // (4 * settings["batch_size"])
    model = empirical.Amnesiac(network, recovery=0, random_state=seed, **settings)
    model.fit(data.X[rows], data.y[rows], removable=np.arange(len(rows)) < removable)
    reference = empirical.Retrain(network, random_state=seed, **settings).fit(*background).release_
    again = empirical.Retrain(network, random_state=seed + 2**32, **settings).fit(*background).release_
    releases = {ORIGINAL: [model.release_], RETRAINED: [again], "Fine-tuning": list(_fine_tuned(model, label))}
    releases["Relabelling"] = [model.release_] + [
        empirical.Relabel.from_model(model, relabel_epochs=epochs).delete_class(label)
        for epochs in range(1, EPOCHS + 1)
    ]

    logged = model.logged_batches_
    steps = setup.epochs * math.ceil(len(rows) / settings["batch_size"])
    damage = [score(model.release_) | {"share": 0.0}]
    stops = {*np.linspace(0, rare, 6).astype(int).tolist()[1:], *np.linspace(rare, removable, 5).astype(int).tolist()}
    for done, count in itertools.pairwise([0, *sorted(stops)]):
        release = model.delete(range(done, count))
        subtracted = (logged - model.logged_batches_) / steps
        damage.append(score(release) | {"share": subtracted})
        if count == rare:
            releases["Amnesiac"] = list(_fine_tuned(model, None))
            share = subtracted

    mean = data.X[pool].mean(axis=0)
    pictures = {
        name: attacks.invert(each[min(1, len(each) - 1)], label, seed=seed).mean(axis=0)
        for name, each in releases.items()
    }
    return {
        "seed": seed,
        "member": np.arange(len(pool)) < rare,
        "share": share,
        "damage": damage,
        "methods": {name: [judge(release) for release in each] for name, each in releases.items()},
        "likeness": {name: _correlation(picture, mean) for name, picture in pictures.items()},
        "pictures": {"The class's mean": mean} | pictures if seed == setup.seeds[0] and mean.ndim == 3 else {},
    }


def _fine_tuned(trained: Any, label: int | None) -> Iterator[Any]:
    model = empirical.FineTune.from_model(trained, recovery=0)
    yield model.release_ if label is None else model.delete_class(label)
    for _ in range(EPOCHS):
        yield model.train()


def _correlation(picture: Any, mean: Any) -> float:
    return float(np.corrcoef(picture.ravel(), mean.ravel())[0, 1]) if picture.std() and mean.std() else 0.0


def _success(results: list[dict[str, Any]], name: str, epoch: int, attack: str) -> attacks.Success:
    """Over the candidates of all the seeds."""
    member = np.concatenate([each["member"] for each in results])
    scores = np.concatenate([each["methods"][name][epoch][attack] for each in results])
    return attacks.success(scores, member, 0.01 if np.count_nonzero(~member) >= 500 else 0.05)


def _tables(results: list[dict[str, Any]]) -> list[Table]:
    kept = []
    attacked = []
    shown = [
        (ORIGINAL, 0),
        (RETRAINED, 0),
        ("Amnesiac", 0),
        *((name, epoch) for name in METHODS for epoch in (1, EPOCHS)),
    ]
    for name, epoch in sorted(shown, key=lambda each: [ORIGINAL, RETRAINED, *METHODS].index(each[0])):
        own = [each["methods"][name][epoch] for each in results]
        row = [name, str(epoch) if name in METHODS else "–"]
        inverted_at = 1 if name in METHODS else 0
        likeness = spread([each["likeness"][name] for each in results], ".2f") if epoch == inverted_at else "–"
        accuracies = [spread([100 * each[key] for each in own], ".1f") for key in ("forgotten", "rest")]
        kept.append([*row, *accuracies, spread([each["distance"] for each in own], ".2f"), likeness])
        found = [_success(results, name, epoch, attack) for attack in ATTACKS]
        intervals = [interval for each in found for interval in (each.auc, each.true_positive_rate)]
        attacked.append(row + ["{:.2f} ({:.2f} to {:.2f})".format(*interval) for interval in intervals])
    measures = ("AUC", f"TPR at {found[0].false_positive_rate:.0%} FPR")
    return [
        Table(
            ["Model", "Epochs", "Forgotten class, %", "Other classes, %", "Distance", "Inversion's likeness"],
            kept,
            "Forgetting a class. Means over the seeds, with the least and the most. Distance is to a retrained "
            "model's weights, over their length; the row Retrained is a second one, with other batches. Likeness is "
            "the inverted picture's correlation with the class's mean.",
        ),
        Table(
            ["Model", "Epochs", *(f"{attack} {measure}" for attack in ATTACKS.values() for measure in measures)],
            attacked,
            "Membership inference on the deleted records against unseen ones of their class, over all the seeds, "
            "with 95% intervals.",
        ),
    ]


def _curves(results: list[dict[str, Any]]) -> matplotlib.figure.Figure:
    figure, axes = panels(2, 2, 6, sharex=True)
    for index, name in enumerate((*METHODS, ORIGINAL, RETRAINED)):
        epochs = [epoch if name in METHODS else 0 for epoch in range(EPOCHS + 1)]
        for each, key in zip(axes, ("forgotten", "rest"), strict=False):
            band(
                each,
                range(EPOCHS + 1),
                [[100 * run["methods"][name][epoch][key] for epoch in epochs] for run in results],
                index,
                name,
            )
        for each, attack in zip(axes[2:], ATTACKS, strict=True):
            value, low, high = zip(*(_success(results, name, epoch, attack).auc for epoch in epochs), strict=True)
            band(each, range(EPOCHS + 1), [low, high], index, name, value)
    titles = (
        "Accuracy on the forgotten class, %",
        "Accuracy on the other classes, %",
        "Shadow attack's AUC",
        "LiRA's AUC",
    )
    for each, title in zip(axes, titles, strict=True):
        each.set(title=title, xticks=range(EPOCHS + 1))
    axes[2].set_xlabel("epochs after the deletion")
    axes[3].set_xlabel("epochs after the deletion")
    legend(figure, axes[0])
    return figure


def _damage(results: list[dict[str, Any]]) -> matplotlib.figure.Figure:
    figure, (axes,) = panels(1, 1, 3.2)
    shares = 100 * np.mean([[point["share"] for point in run["damage"]] for run in results], axis=0)
    for index, (key, name) in enumerate((("rest", "other classes"), ("forgotten", "forgotten class"))):
        band(axes, shares, [[100 * point[key] for point in run["damage"]] for run in results], index, name)
    axes.axvline(
        100 * np.mean([run["share"] for run in results]),
        color="#888888",
        linewidth=1,
        linestyle=":",
        label="the whole class is deleted",
    )
    axes.set(xlabel="batches subtracted, % of all", ylabel="accuracy, %")
    legend(figure, axes)
    return figure


def _pictures(pictures: dict[str, Any]) -> matplotlib.figure.Figure:
    figure, axes = panels(1, len(pictures), 2)
    for each, (name, values) in zip(axes, pictures.items(), strict=True):
        picture = np.moveaxis(np.array(values), 0, -1)
        picture = (picture - picture.min()) / (np.ptp(picture) or 1)
        each.imshow(picture if picture.shape[-1] == 3 else picture.mean(axis=-1), cmap="gray_r")
        each.set_title(name, fontsize="medium")
        each.set_axis_off()
    return figure


def section(setup: Setup, results: list[dict[str, Any]]) -> Section:
    about = (
        f"The network is trained for {setup.epochs} epochs with only {sum(results[0]['member'])} records of class "
        f"{setup.data.classes[_label(setup)]}, which are then deleted. They were in "
        f"{np.mean([each['share'] for each in results]):.0%} of the batches. The attacker has {setup.shadows} shadow "
        "models for each seed, and does not know the unlearning method. Amnesiac at epoch 0 is the subtraction alone."
    )
    if any(each["methods"][ORIGINAL][0]["forgotten"] < 0.1 for each in results):
        about += (
            " In some runs the class was never learned, so its accuracy says nothing about forgetting: "
            "train for longer."
        )
    blocks: list[Any] = [
        about,
        *_tables(results),
        Figure("forgetting", _curves(results), "Bands span the seeds above, and are 95% intervals below."),
        Figure(
            "damage",
            _damage(results),
            "Amnesiac without fine-tuning, as the class's records and then others are deleted.",
        ),
    ]
    if pictures := results[0]["pictures"]:
        blocks.append(
            Figure(
                "inversion",
                _pictures(pictures),
                "Model inversion of the forgotten class, one epoch after the deletion.",
            )
        )
    return Section("Forgetting a class, and attacks on what is left", blocks)
