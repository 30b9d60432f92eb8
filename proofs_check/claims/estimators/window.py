"""The estimators' window theorem, one premise at a time, and the audit of many releases together."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import mpmath
import numpy as np
from hypothesis import strategies as st
from scipy import sparse

from certified import CertificationError, LogisticRegression, Ridge
from proofs_check import strategies
from proofs_check.checking import interface
from proofs_check.checking.claim import AUDIT, SEARCH, Claim, Comparison
from proofs_check.checking.gaussian import hidden_shift
from proofs_check.checking.reference import true_distance
from proofs_check.checking.search import claim
from proofs_check.strategies import Record

SOURCE = "docs/estimator-theory.md"
LABELS: dict[str, list[Any]] = {"binary": [0, 1], "multinomial": [0, 1, 2], "ridge": [0.0, 1.0, -3.5, 2000.0]}
PADDING = 600  # all-zero columns, enough to make sparse data count as wide


@dataclass(frozen=True)
class Case:
    """Each request is a record to add, or the place among the current records of one to delete."""

    estimator: type
    settings: dict[str, Any]
    layout: str
    groups: list[tuple[Record, int]]
    requests: list[Record | int]

    def columns(self, records: list[Record]) -> tuple[Any, list[Any]]:
        X = np.array([row for row, _ in records])
        if self.layout == "wide":
            X = np.pad(X, ((0, 0), (0, PADDING)))
        return X if self.layout == "dense" else sparse.csr_array(X), [label for _, label in records]

    @property
    def records(self) -> list[Record]:
        return [record for record, count in self.groups for _ in range(count)]


@st.composite
def cases(draw: st.DrawFn, kind: str | None = None) -> Case:
    """Unscaled columns, outliers and duplicates, with enough records that steps are taken without a pass."""
    kind = kind or draw(st.sampled_from(["binary", "multinomial", "ridge"]))
    sizes = [draw(st.sampled_from([1, 1, 0.1, 50, 1e4])) for _ in range(draw(st.integers(1, 2)))]
    rows = st.tuples(*(strategies.coordinates().map(partial(np.multiply, size)).map(float) for size in sizes))
    labels = st.sampled_from(LABELS[kind])
    outliers = st.tuples(rows.map(lambda row: tuple(1000 * x for x in row)), labels)
    groups = draw(
        st.lists(st.tuples(st.tuples(rows, labels), st.sampled_from([40, 1, 5, 300])), min_size=3, max_size=5)
    )
    settings = {
        "alpha" if kind == "ridge" else "C": draw(strategies.scales(-2, 1)),
        "fit_intercept": draw(st.booleans()),
        "noise": draw(st.sampled_from([0.01, 0.3, 3.0])),
        "window": draw(st.sampled_from([8, 3, 1024])),
        "random_state": 0,
    }
    requests = draw(st.lists(st.integers(-9, 9) | st.tuples(rows, labels) | outliers, min_size=2, max_size=8))
    layout = draw(st.sampled_from(["dense", "dense", "sparse", "wide"]))
    return Case(Ridge if kind == "ridge" else LogisticRegression, settings, layout, groups, requests)


def _serve(case: Case, model: Any, absent: int | None = None) -> Iterator[list[int]]:
    """Fit, then serve each request and yield the ids that it deleted. The record `absent` is left out."""
    held = list(range(len(case.records)))
    kept = [key for key in held if key != absent]
    model.fit(*case.columns([case.records[key] for key in kept]), ids=kept)
    for number, request in enumerate(case.requests, len(held)):
        if isinstance(request, int):
            gone = [held.pop(request % len(held))] if len(held) > 1 else []
            model.delete([key for key in gone if key != absent])
            yield gone
        else:
            held.append(number)
            model.add(*case.columns([request]), ids=[number])
            yield []


def exact_optimum(centre: Any) -> Any:
    """Newton's method from the centre, in 50 digits and on the distinct records. None if it does not converge."""
    (rows, targets), release = centre.data(), centre.model
    rows = (rows.toarray() if sparse.issparse(rows) else rows)[
        :, slice(None) if release.active is None else release.active
    ]
    distinct, counts = np.unique(np.column_stack([rows, targets]), axis=0, return_counts=True)
    exact, exp, outputs = np.frompyfunc(mpmath.mpf, 1, 1), np.frompyfunc(mpmath.exp, 1, 1), len(release.values)
    with mpmath.workdps(50):
        params, penalty = exact(release.values), exact(np.ones(release.values.size))
        penalty[-1] *= not (release.schema.classes is None and release.schema.intercept)
        for _ in range(12):
            gradient, hessian = penalty * params.ravel(), np.diag(penalty)
            for record, count in zip(exact(distinct), counts.tolist(), strict=True):
                row, target = record[:-1], record[-1]
                scores = params @ row
                if release.schema.classes is None:
                    residual, curvature = scores - target, np.eye(1)
                else:
                    chances = 1 / (1 + exp(-scores)) if outputs == 1 else exp(scores) / exp(scores).sum()
                    residual = chances - (target if outputs == 1 else np.eye(outputs)[int(target)])
                    curvature = np.diag(chances) - np.outer(chances, chances)
                weight = mpmath.mpf(centre.weight) * count
                gradient = gradient + np.kron(residual, row) * weight
                hessian = hessian + np.kron(curvature, np.outer(row, row)) * weight
            step = mpmath.lu_solve(mpmath.matrix(hessian.tolist()), mpmath.matrix(gradient.tolist()))
            params = params - np.array(list(step), dtype=object).reshape(params.shape)
            if mpmath.norm(step) < 1e-20:
                return params
    return None


def distance(case: Case) -> Iterator[Comparison]:
    model, centres = case.estimator(**case.settings), list[Any]()
    model.observer = centres.append
    try:
        for _ in _serve(case, model):
            centre, promise = centres[-1], centres[-1].model.certificate
            if promise.sigma:
                optimum, scales = exact_optimum(centre), np.nan_to_num(centre.model.scales, posinf=0)
                found = (
                    math.inf
                    if optimum is None
                    else np.linalg.norm(((optimum - centre.model.values) * scales).astype(float))
                )
                yield Comparison(float(found), min(centre.bound, promise.distance), 1e-18, f"request {promise.request}")
    except CertificationError:  # no release, so no promise
        return


def _pairs(case: Case) -> Iterator[tuple[Any, Any]]:
    """From the first deletion of an original record on, the centres of the stream with it and without it."""
    models, centres = [case.estimator(**case.settings) for _ in range(2)], (list[Any](), list[Any]())
    for model, found in zip(models, centres, strict=True):
        model.observer = found.append
    deleted = False
    try:
        for gone, _ in zip(_serve(case, models[0]), _serve(case, models[1], absent=0), strict=True):
            if deleted := deleted or gone == [0]:
                yield centres[0][-1], centres[1][-1]
    except CertificationError:
        return


def _deleting_the_first(case: Case) -> Case:
    settings = case.settings | {"window": 3}
    return Case(case.estimator, settings, case.layout, case.groups, [*case.requests[:1], 0, *case.requests[1:], 1, 2])


def window(case: Case) -> Iterator[Comparison]:
    squares, refitted = 0.0, False
    for ours, theirs in _pairs(case):
        promise, where = ours.model.certificate, f"request {ours.model.certificate.request}"
        same = promise == theirs.model.certificate and ours.model.schema == theirs.model.schema
        if not (same and np.array_equal(ours.model.noise_scale, theirs.model.noise_scale)):
            yield Comparison(math.inf, 0, case=f"{where}: the noise or the shape remembers the record")
        if refitted := refitted or promise.request % case.settings["window"] == 0:
            differ = ours.params.tobytes() != theirs.params.tobytes()
            yield Comparison(math.inf if differ else 0, 0, case=f"{where}: the centres' bytes after a window's refit")
        elif promise.sigma:
            squares += (ours.distance(theirs.params) / promise.sigma) ** 2
            yield Comparison(
                math.sqrt(squares), hidden_shift(1.0, 1e-6), case=f"{where}: the shifts so far, in units of σ"
            )


def large(seed: int, scale: float) -> Iterator[Comparison]:
    """Data large enough for the float32 shortcut, against scikit-learn's optimum."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(8100, 128)) * np.geomspace(0.3, 0.003, 128)
    y, centres = X[:, 0] + rng.normal(size=len(X)) / 4 > 0, list[Any]()
    model = LogisticRegression(random_state=seed).fit(X[:8000], y[:8000])
    model.observer = centres.append
    for i in range(math.ceil(60 * scale)):
        model.delete(i) if i % 3 else model.add(X[[8000 + i // 3]], y[[8000 + i // 3]])
        if i % 4 == 3:
            found, precision = true_distance(centres[-1])
            yield Comparison(found, centres[-1].bound + precision, case=f"request {i + 1}")


def budget(case: tuple[float, float, int]) -> Comparison:
    epsilon, delta, size = case
    promise = (
        LogisticRegression(epsilon=epsilon, delta=delta, window=size).fit([[0.0], [1.0]], [0, 1]).release_.certificate
    )
    return Comparison(math.sqrt(size) * 2 * promise.distance / promise.sigma, hidden_shift(epsilon, delta))


def _subject(estimator: type, trials: int, releases: int = 1, **settings: Any) -> interface.Subject:
    build = partial(estimator, **interface.BUDGET, **settings)
    return interface.Subject(build, seeded=lambda seed: build(random_state=seed), trials=trials, releases=releases)


NEAR = "Before noise, every release is within its computed bound of the optimum, rounding included."
BUDGETS = st.tuples(strategies.scales(-1, 1), strategies.scales(-9, -2), st.sampled_from([1024, 1, 7, 50_000]))
CLAIMS = [
    *(
        claim(f"estimator-distance/{kind}", NEAR, source=SOURCE, cases=cases(kind), examples=40)(distance)
        for kind in ("binary", "multinomial", "ridge")
    ),
    claim(
        "estimator-window",
        "After a deletion the noise is that of the stream without the record, and from the next refit so are the centres.",
        source=SOURCE,
        cases=cases().map(_deleting_the_first),
        examples=60,
    )(window),
    claim(
        "estimator-budget",
        "A window of releases, each within its distance, composes to (ε, δ).",
        source=SOURCE,
        cases=BUDGETS,
        examples=40,
    )(budget),
    Claim("estimator-distance/large", NEAR, SOURCE, SEARCH, large),
    *interface.claims(_subject(LogisticRegression, 100), "logistic-regression"),
    *interface.claims(_subject(Ridge, 100), "ridge"),
    # The large noise leaves the solver the most room to stop short of the optimum.
    Claim(
        "audit-of-many",
        "Averaging 40 releases, over two windows and more, gains nothing beyond (ε, δ).",
        SOURCE,
        AUDIT,
        partial(interface.audited, _subject(LogisticRegression, 120, 40, window=16, noise=0.3)),
    ),
]
