"""Single-gradient unlearning: does its proxy follow the verification error, and what does the SD loss do to both?"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import matplotlib.figure
import numpy as np
from scipy import stats

import empirical
from proofs_check.experiments.contrast.setup import Setup
from proofs_check.report import Figure, Section, Table
from proofs_check.report.style import band, colour, legend, panels, spread

STRENGTHS = 0.0, 0.1, 0.3, 1.0, 2.0
SHARES = 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0  # of an epoch on the second half of the data
SLOWER = 5  # fine-tuning's learning rate is this many times smaller


def tasks(setup: Setup) -> list[Callable[[], Any]]:
    return [partial(_measure, setup, strength, seed) for strength in STRENGTHS for seed in setup.seeds]


def _measure(setup: Setup, strength: float, seed: int) -> dict[str, Any]:
    data = setup.data
    settings: dict[str, Any] = dict(setup.training, sd_strength=strength, random_state=seed)
    first, second = np.array_split(np.random.default_rng(seed).permutation(len(data.y)), 2)
    start = empirical.UnrollingSGD(setup.network(seed), epochs=setup.epochs, curvature_samples=0, **settings)
    start.fit(data.X[first], data.y[first])
    settings["learning_rate"] /= SLOWER
    points = []
    for share in SHARES:
        rows = second[: max(int(share * len(second)), 2)]
        model = empirical.UnrollingSGD(start.release_.module(), epochs=1, curvature_samples=5, **settings)
        model.fit(data.X[rows], data.y[rows])
        proxy = model.unlearning_error()
        release = model.delete(range(min(settings["batch_size"], len(rows) // 2)))
        steps = math.ceil(len(rows) / settings["batch_size"])
        points.append(
            {
                "steps": steps,
                "proxy": proxy,
                "verification": model.verification_error(),
                "accuracy": setup.accuracy(release),
            }
        )
    return {"strength": strength, "seed": seed, "points": points}


def _correlations(proxy: Any, verification: Any) -> list[str]:
    if not (np.ptp(proxy) and np.ptp(verification)):
        return ["–", "–"]
    return [
        f"{measure(proxy.ravel(), verification.ravel()).statistic:.2f}" for measure in (stats.pearsonr, stats.spearmanr)
    ]


def _values(results: list[dict[str, Any]], key: str) -> Any:
    """One measurement, by strength, seed and share."""
    values = [[point[key] for point in result["points"]] for result in results]
    return np.reshape(values, (len(STRENGTHS), -1, len(SHARES)))


def _table(results: list[dict[str, Any]]) -> Table:
    proxy = _values(results, "proxy")
    verification = _values(results, "verification")
    accuracy = _values(results, "accuracy")
    rows = [
        [
            f"{strength:g}",
            spread(p[:, -1], ".2g"),
            spread(v[:, -1], ".2g"),
            spread(100 * a[:, -1], ".1f"),
            *_correlations(p, v),
        ]
        for strength, p, v, a in zip(STRENGTHS, proxy, verification, accuracy, strict=True)
    ]
    steps = [point["steps"] for point in results[0]["points"]]
    return Table(
        ["SD strength γ", "Unlearning error", "Verification error", "Accuracy, %", "Pearson", "Spearman"],
        [*rows, ["all", "–", "–", "–", *_correlations(proxy, verification)]],
        f"Unrolling SGD. Errors and accuracy are after {steps[-1]} steps: means over the seeds, with the least and "
        f"the most. The correlations of the two errors are over the seeds and {steps[0]} to {steps[-1]} steps.",
    )


def _figure(results: list[dict[str, Any]]) -> matplotlib.figure.Figure:
    proxy = _values(results, "proxy")
    verification = _values(results, "verification")
    figure, (scatter, errors, right) = panels(1, 3, 3.6)
    for index, strength in enumerate(STRENGTHS):
        scatter.plot(
            proxy[index].ravel(),
            verification[index].ravel(),
            "o",
            markersize=4,
            color=colour(index),
            label=f"γ = {strength:g}",
        )
    scatter.set(xlabel="unlearning error", ylabel="verification error")
    if (proxy > 0).any() and (verification > 0).any():
        scatter.set(xscale="log", yscale="log")
        errors.set(yscale="log")
    band(errors, STRENGTHS, proxy[..., -1].T, 5, "unlearning error")
    band(errors, STRENGTHS, verification[..., -1].T, 7, "verification error")
    errors.set(xlabel="γ")
    errors.legend(frameon=False)
    band(right, STRENGTHS, 100 * _values(results, "accuracy")[..., -1].T, 5, "accuracy")
    right.set(xlabel="γ", ylabel="accuracy, %")
    legend(figure, scatter)
    return figure


def section(setup: Setup, results: list[dict[str, Any]]) -> Section:
    about = (
        "The network is trained on half of the data, which gives w₀. It is fine-tuned on the other half at "
        f"1/{SLOWER} of the learning rate, and then as many of those records as make a batch are deleted by the "
        "single gradient."
    )
    return Section(
        "Unrolling SGD",
        [about, _table(results), Figure("unrolling", _figure(results), "Each point is a run. Bands span the seeds.")],
    )
