import dataclasses
import itertools
import json
from types import SimpleNamespace

import numpy as np
import pytest

import certified
from proofs_check import run_stream
from proofs_check.checking.reference import refined_distance
from proofs_check.datasets import sources
from proofs_check.experiments.stream import plots
from proofs_check.experiments.stream.options import PATTERNS
from proofs_check.experiments.stream.requests import Stream
from tests.support import LOSS

QUICK = {"l2": 0.3, "requests": 150}


def test_the_built_in_methods_get_their_theorems_verdicts():
    runs = run_stream(["secret", "perfect", "regularized", "partitioned", "retrain"], **QUICK | {"requests": 400}).runs
    assert {run.judgement.verdict for run in runs.values()} == {"strong"}
    for sample in (sample for run in runs.values() for sample in run.samples):
        assert sample.true_distance - sample.distance_precision <= sample.certified_distance
        assert sample.excess_risk >= -1e-12


def test_the_estimators_are_measured_on_their_own_objectives():
    for run in run_stream(["logistic-regression", "ridge"], requests=200).runs.values():
        assert not run.refit.any()
        assert run.judgement.verdict == "strong"
        for sample in run.samples:
            assert sample.true_distance + sample.distance_precision <= sample.certified_distance
            assert 0 < sample.excess_risk < 1e-3
            assert sample.test_accuracy > 0.85


@pytest.mark.parametrize(
    ("estimator", "classes"),
    [(certified.Ridge, 2), (certified.LogisticRegression, 2), (certified.LogisticRegression, 3)],
)
def test_an_estimate_that_is_just_outside_its_bound_is_seen_to_be(estimator, classes):
    rng = np.random.default_rng(0)
    centres = []
    model = estimator().fit(rng.normal(size=(200, 4)), rng.integers(classes, size=200))
    model.observer = centres.append
    model.delete([0])
    centre = centres[-1]
    honest = refined_distance(centre)
    assert honest.distance + honest.precision <= centre.bound

    shift = 3 * centre.bound / centre.distance(centre.params + 1)
    moved = centre._replace(model=dataclasses.replace(centre.model, values=centre.model.values + shift))
    wrong = refined_distance(moved)
    assert wrong.distance - wrong.precision > centre.bound


def test_an_estimator_is_warmed_up_on_a_copy():
    deleters = []

    class Watched(certified.Ridge):
        def delete(self, ids):
            deleters.append(self)
            return super().delete(ids)

    model = Watched()
    run_stream([], own={"watched": lambda loss: model}, pattern="delete", requests=3)
    assert [each is model for each in deleters] == [False] * 3 + [True] * 3


def test_a_very_cheap_first_request_is_not_drawn_as_growth():
    own = {"cheap at first": lambda loss: Wrapped(loss, passes=lambda i: 0.001 if i == 1 else 1)}
    runs = run_stream([], own=own, l2=0.3, requests=20).runs
    growth = plots.cost(list(runs.values())).axes[0].lines[0].get_ydata()
    np.testing.assert_allclose(growth, 1)


def test_the_weak_variant_runs_its_whole_schedule_until_the_budget_ends_it():
    result = run_stream(["weak"], steps=1, budget=0.3, l2=0.3)
    run = result.runs["weak"]
    assert not run.finished
    assert run.passes.tolist() == [i * i for i in range(1, len(run.passes) + 1)]
    assert run.samples[-1].request == len(run.passes)
    assert "used up its budget" in result.summary()
    assert run_stream(["weak"], steps=1, l2=0.3, requests=20).runs["weak"].judgement.verdict == "weak"


def test_a_growing_dataset_is_not_a_weak_algorithm_and_refits_stand_apart():
    run = run_stream(["secret"], pattern="add", steps=10, **QUICK | {"requests": 1500}).runs["secret"]
    assert run.gradients[-1] > 4 * run.gradients[0]
    assert (run.judgement.verdict, int(run.refit.sum())) == ("strong", 2)


class Wrapped:
    """A user's unlearner, with no observer and no certificate."""

    def __init__(self, loss, passes=lambda i: 1, drift=0.0):
        self.inner, self.passes, self.drift, self.count = certified.Retrain(loss), passes, drift, 0

    def fit(self, X, y, ids):
        self.inner.fit(X, y, ids)
        self.cost_ = self.inner.cost_

    def served(self, release):
        self.count += 1
        self.cost_ = certified.Cost(self.passes(self.count) * release.certificate.size, 0.0)
        return SimpleNamespace(
            params=release.params + self.drift * self.count, predict=release.predict, certificate=None
        )

    def add(self, X, y, ids):
        return self.served(self.inner.add(X, y, ids))

    def delete(self, ids):
        return self.served(self.inner.delete(ids))


def test_a_users_unlearner_is_judged_by_measurement_and_its_name_stays_text(tmp_path):
    own = {
        "_<script>$\\frac$": Wrapped,
        "linear": lambda loss: Wrapped(loss, passes=lambda i: i),
        "drifting": lambda loss: Wrapped(loss, drift=1e-4),
    }
    result = run_stream([], own=own, **QUICK)
    assert [run.judgement.verdict for run in result.runs.values()] == ["strong", "weak", "neither"]
    page = result.write(tmp_path).read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "_&lt;script&gt;" in page
    saved = json.loads((tmp_path / "results.json").read_text(), parse_constant=pytest.fail)
    assert saved["stream"]["runs"]["linear"]["gradients"] == result.runs["linear"].gradients.tolist()


@pytest.mark.parametrize("pattern", PATTERNS)
def test_streams_are_valid_and_repeat(pattern):
    stream = Stream.over(sources.load(), pattern, LOSS, 1)
    requests, held = list(itertools.islice(stream, 1400)), set(range(len(stream.initial)))
    assert requests == list(itertools.islice(Stream.over(sources.load(), pattern, LOSS, 1), 1400))
    for key, row in requests:
        assert (key in held) == (row is None)
        held ^= {key}
    change = len(held) - len(stream.initial)
    assert {"mixed": abs(change) < 80, "window": change == 0, "add": change == 1400}.get(pattern, change == -1400)


def test_the_most_influential_records_go_first():
    digits = sources.load()
    order = Stream.over(digits, "influence", LOSS, 0).order
    optimum = certified.Retrain(LOSS).fit(digits.X, digits.y).release_.params
    moves = [
        np.linalg.norm(certified.Retrain(LOSS).fit(digits.X, digits.y).delete(int(row)).params - optimum)
        for row in order[[0, len(order) // 2, -1]]
    ]
    assert moves[0] > moves[1] > moves[2]


X, Y = np.arange(240.0).reshape(60, 2, 2), np.arange(60) % 3


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": X, "Y": Y},
        {"X_train": X.reshape(60, 4), "y_train": Y[:, None]},
        {"X": X.astype(np.uint8), "y": Y.astype(float)},
        {"X": X * 1e300, "y": Y.astype(str), "notes": np.zeros(3)},
        {"X": np.asfortranarray(X), "y": Y.astype("S1")},
    ],
)
def test_files_as_people_save_them_give_the_same_records(arrays, tmp_path):
    np.savez(tmp_path / "clean.npz", X=X, y=Y)
    np.savez_compressed(tmp_path / "other.npz", **arrays)
    clean, other = (sources.load(tmp_path / name, [2, 0]) for name in ("clean.npz", "other.npz"))
    np.testing.assert_allclose(other.X, clean.X)
    np.testing.assert_allclose(np.linalg.norm(other.X, axis=1), 1)
    assert (other.y.tolist(), other.classes, len(other.y_test)) == (clean.y.tolist(), ("2", "0"), 8)


@pytest.mark.parametrize(
    ("arrays", "classes", "message"),
    [
        ({"images": X, "labels": Y}, None, "needs arrays .* but has"),
        ({"X": X, "x": X, "y": Y}, None, "differ only in case"),
        ({"X": X, "y": Y[1:]}, None, "one label for each row"),
        ({"X": X, "y": np.eye(3)[Y]}, None, "one label for each row"),
        ({"X": X, "y": Y * 0}, None, "from 2 to 1,000 classes"),
        ({"X": np.where(X == 9, np.nan, X), "y": Y}, None, "row 2 has a NaN"),
        ({"X": X.astype(object), "y": Y}, None, "Object arrays"),
        ({"X": X[:4], "y": Y[:4]}, None, "too few records"),
        ({"X": X, "y": Y}, [1, 7], "no class '7'"),
        ({"X": X, "y": Y}, [1, 1], "no label in two classes"),
        ({"x_train": X, "y_train": Y, "x_test": X[:, 0], "y_test": Y}, None, "test rows have 2"),
    ],
)
def test_a_bad_file_gets_a_message_with_the_cause(arrays, classes, message, tmp_path):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        sources.load(tmp_path / "data.npz", classes)
