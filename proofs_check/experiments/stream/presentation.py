"""The tables and text of a stream's report."""

import math
from typing import Any

import numpy as np

from proofs_check.experiments.stream import plots
from proofs_check.experiments.stream.growth import DRIFT
from proofs_check.experiments.stream.measure import Run
from proofs_check.experiments.stream.options import CERTIFIED, EXACT, PATTERNS
from proofs_check.report import Figure, Section, Table
from proofs_check.report.page import printable

SWAMPED = 0.1  # an excess risk that is a good part of what there is to learn


def _number(value: float, form: str = ".3g") -> str:
    if math.isnan(value):
        return "–"
    return f"{value:,.0f}" if form == ".3g" and value >= 1000 else format(value, form)


def verdicts(runs: list[Run]) -> Table:
    rows = []
    for run in runs:
        p = run.judgement.exponent
        growth = "–" if math.isnan(p.value) else f"{p.value:z.2f} ({p.low:z.2f} to {p.high:z.2f})"
        served = f"{len(run.sizes):,}" + ("" if run.finished else ", ended by budget")
        rows.append(
            [run.name, served, growth, _number(run.judgement.logarithmic, ".2f"), run.judgement.verdict, run.theorem]
        )
    return Table(
        ["Unlearner", "Requests", "Exponent p (95%)", "p of log i", "Measured", "The theorem says"],
        rows,
        "Verdicts by Definition 2.8. The cost of request i is fitted as Cᵢ/C₁ ∝ iᵖ over requests √N to N, of N "
        "served. An unlearner is strong if p is no more than a logarithm's over the same requests. A request counts "
        "as one pass at least, unless that would hide a clear growth.",
    )


def costs(runs: list[Run], settings: dict[str, Any]) -> Table:
    rows = []
    score, form = ("Test accuracy", ".1%") if settings["classes"] else ("Test R²", ".3f")
    for run in runs:
        last = run.samples[-1]
        refits = int(run.refit.sum())
        rows.append(
            [
                run.name,
                _number(run.fit_passes),
                _number(run.passes[~run.refit].mean() if refits < len(run.refit) else math.nan),
                f"{refits:,} × {_number(run.passes[run.refit].mean())}" if refits else "none",
                _number(1e3 * float(np.mean(run.seconds))),
                _number(last.sigma, ".2g"),
                _number(last.excess_risk, ".1e"),
                _number(math.exp(run.judgement.log_drift.value), ".2g"),
                _number(last.test_accuracy, form),
            ]
        )
    return Table(
        ["Unlearner", "Fit", "Mean request", "Refits", "Mean ms", "σ", "Excess risk", "Error drift", score],
        rows,
        "Cost, in passes over the current data, with refits apart; the time includes them. σ, excess risk and "
        f"accuracy are the last release's. Drift is the late error over the early one, each multiplied by the squared "
        f"share of the data that is left, as the theorems allow; above {DRIFT:g} it counts as growth.",
    )


def _task(settings: dict[str, Any]) -> str:
    classes = settings["classes"]
    if not classes:
        return "Regression, on standardised targets."
    shown = [*classes[:20], "…"] if len(classes) > 20 else classes
    return f"Classes: {' | '.join(shown)}."


def notes(settings: dict[str, Any], runs: list[Run], failures: dict[str, str]) -> list[str]:
    found = [printable(each) for each in (_task(settings), *settings["notes"])] if settings["notes"] else []
    found += [f"“{printable(name)}” has no result: {printable(why)}." for name, why in failures.items()]
    for run in runs:
        name = f"“{printable(run.name)}”"
        if run.judgement.verdict != "strong":
            found.append(f"For {name}, {run.judgement.reason}.")
        if run.resumed:
            found.append(
                f"{name} was resumed at request {', '.join(f'{each:,}' for each in run.resumed)}. A refit there, to "
                "rebuild its secret state, counts in its mean time."
            )
        if not run.finished:
            found.append(
                f"{name} used up its budget of {settings['budget']:g} s at request {len(run.sizes):,}, and nothing "
                "later is drawn or fitted."
            )
        if np.median([sample.excess_risk for sample in run.samples]) > SWAMPED:
            found.append(f"The excess risk of {name} is so large throughout that its not growing says little.")
    return [
        *found,
        "A verdict is about cost and error over the measured requests. It does not test that anything is forgotten.",
    ]


def _setup(settings: dict[str, Any]) -> str:
    noise = "the default σ"
    if settings["steps"]:
        noise = f"I = {settings['steps']} steps"
    elif settings["sigma"]:
        noise = f"σ = {settings['sigma']:g}"
    setup = (
        "Data: {data}; {initial_size:,} initial records of {features:,} features, scaled to unit length, and "
        "{test_size:,} test records. {task} Stream: {requests:,} requests of {group:,} record{s}, {how}, "
        "seed {seed}. Loss: {loss}. "
    ).format(
        **settings,
        task=_task(settings),
        s="s" if settings["group"] > 1 else "",
        how=PATTERNS.get(settings["pattern"], "replayed from a log"),
    )
    if (CERTIFIED.keys() - EXACT) & set(settings["built_in"]):
        setup += (
            f"The paper's unlearners use ε = {settings['epsilon']:g}, δ = {settings['delta']:g}, seeded noise, "
            f"{noise} and the {settings['calibration']} calibration. Their fits use an accelerated solver and their "
            "requests use plain gradient descent, so a fit can cost less than a request. "
        )
    if exact := [name for name in settings["built_in"] if name in EXACT]:
        setup += f"These are exact, and take no ε or δ: {', '.join(exact)}."
    return setup.rstrip()


def sections(settings: dict[str, Any], runs: list[Run], failures: dict[str, str]) -> list[Section]:
    setup = _setup(settings)
    if not runs:
        return [Section("How cost grows over the stream", [setup, " ".join(notes(settings, runs, failures))])]
    cost = Figure(
        "cost",
        plots.cost(runs),
        "Measured cost of each request, averaged over neighbouring requests on the logarithmic axis. Any stars are "
        "refits, and a square marks a run that the budget ended. The grey line is 1 + log i, for reference. "
        "In the first panel, as in the verdicts, a request counts as one pass at least, unless that would hide a "
        "clear growth.",
    )
    quality = Figure(
        "accuracy",
        plots.accuracy(runs, regression=not settings["classes"]),
        "Sampled releases. Excess risk is that of the release, projected on the ball, over the exact optimum of the "
        "current records. Values below 10⁻¹² are rounding, and are drawn there.",
    )
    blocks: list[str | Table | Figure] = [quality]
    if observed := [run for run in runs if not math.isnan(run.samples[0].true_distance)]:
        blocks.append(
            Figure(
                "distance",
                plots.distance(runs, observed),
                "The distance from the noise-free parameters to their optimum (points), and the certified bound that "
                "the noise hides (line). A hollow triangle is an upper bound, for a distance too small to measure. "
                "For a partitioned unlearner the optimum is the mean of its parts' optima. For an estimator the line "
                "is the bound that decided the rounding, and each coefficient is weighed by its scale.",
            )
        )
    return [
        Section(
            "How cost grows over the stream",
            [setup, verdicts(runs), " ".join(notes(settings, runs, failures)), cost, costs(runs, settings)],
        ),
        Section("Accuracy and distance over the stream", blocks),
    ]
