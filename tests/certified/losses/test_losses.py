import dataclasses
import math

import numpy as np
import pytest
from scipy import sparse

from certified import PerturbedDescent, losses
from certified.descent.objective import Objective

BOUNDS = {"l2": 0.1, "feature_bound": 1.0, "radius": 3.0}
LOSSES = [
    losses.Logistic(**BOUNDS),
    losses.Multinomial(**BOUNDS, classes=range(4)),
    losses.Squared(**BOUNDS, target_bounds=(0, 100)),
    losses.Squared(**BOUNDS, target_bounds=(-100, 1)),
    losses.Huber(**BOUNDS, threshold=0.3),
    losses.SmoothedHinge(**BOUNDS, width=0.5),
]


@pytest.fixture(params=LOSSES, ids=lambda loss: type(loss).__name__)
def loss(request):
    return request.param


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_gradient_matches_finite_differences(loss, layout):
    rng = np.random.default_rng(0)
    y = rng.choice(np.clip(loss.example_labels(), -100, 100), 20)
    objective = Objective.of(loss, layout(rng.normal(size=(20, 3))), y)
    point, direction = rng.normal(size=(2, *objective.shape))
    change = objective.value(point + 1e-5 * direction) - objective.value(point - 1e-5 * direction)
    assert change / 2e-5 == pytest.approx(np.vdot(objective.gradient(point), direction), rel=1e-6)


@pytest.mark.parametrize("bound", [0.1, 1, 10])
@pytest.mark.parametrize("intercept", [True, False])
def test_constants_hold_for_each_record_however_long(loss, bound, intercept):
    loss = dataclasses.replace(loss, feature_bound=bound, fit_intercept=intercept)
    rng = np.random.default_rng(0)
    steepest = sharpest = 0
    for label in loss.example_labels() * 60:
        objective = Objective.of(loss, [[rng.choice([-1e3, 1e3])]], [label])
        a = objective.project(rng.normal(size=objective.shape) * 10 ** rng.uniform(-2, 1))
        b = objective.project(a + 1e-3 * rng.normal(size=objective.shape))
        steepest = max(steepest, np.linalg.norm(objective.gradient(a)))
        change = objective.gradient(a) - objective.gradient(b)
        move = a - b
        sharpest = max(sharpest, np.linalg.norm(change) / max(np.linalg.norm(move), 1e-5))
        assert np.vdot(change, move) >= loss.strong_convexity * np.vdot(move, move) - 1e-15
    assert 0.6 * loss.lipschitz <= steepest <= loss.lipschitz
    assert sharpest <= loss.smoothness


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_long_rows_are_shortened_in_their_own_direction(layout):
    rows = LOSSES[0].rows(layout([[1e200, 1e200], [0, 0], [-1.7e308, 0], [0.6, 0.8], [1e-200, 0]]))
    expected = [[0.5**0.5, 0.5**0.5, 1], [0, 0, 1], [-1, 0, 1], [0.6, 0.8, 1], [1e-200, 0, 1]]
    np.testing.assert_allclose(sparse.csr_array(rows).toarray(), expected, rtol=1e-15)


def test_repeated_sparse_entries_count_together():
    X = sparse.csr_array(([0.6] * 2, [0, 0], [0, 2]), shape=(1, 2))
    assert LOSSES[0].rows(X).toarray().tolist() == [[1, 0, 1]]
    assert X.data.tolist() == [0.6, 0.6]


@pytest.mark.parametrize("target", [-0.001, 100.5, math.nan])
def test_a_target_outside_its_bounds_is_refused(target):
    with pytest.raises(ValueError, match=r"y\[1\] is NaN or outside target_bounds"):
        LOSSES[2].encode([5, target])


@pytest.mark.parametrize(
    ("loss", "name", "value"),
    [
        (LOSSES[0], "l2", -1),
        (LOSSES[0], "feature_bound", 0),
        (LOSSES[0], "radius", math.inf),
        (LOSSES[0], "fit_intercept", "no"),
        (LOSSES[0], "classes", (1, 2, 3)),
        (LOSSES[1], "classes", (1, 1.0, 2)),
        (LOSSES[1], "classes", (1, "a")),
        (LOSSES[1], "classes", 10),
        (LOSSES[2], "target_bounds", (1, 0)),
        (LOSSES[2], "target_bounds", 5),
        (LOSSES[4], "threshold", math.nan),
        (LOSSES[5], "width", 0),
    ],
)
def test_a_bad_setting_is_named(loss, name, value):
    with pytest.raises(ValueError, match=name):
        dataclasses.replace(loss, **{name: value})


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"slope": 0.9}, "exceeds its declared slope"),
        ({"curvature": 0.24}, "exceeds its declared curvature"),
        ({"derivative": lambda self, s, y: np.sin(s) / 5}, "not convex"),
        ({"derivative": lambda self, s, y: s[:, None] * 0}, "shape"),
    ],
)
def test_a_users_loss_that_contradicts_its_constants_is_refused(fault, message):
    with pytest.raises(ValueError, match=message):
        PerturbedDescent(type("Mine", (losses.Logistic,), fault)(**BOUNDS)).fit([[1.0]], [1])


def test_a_users_slope_is_enforced_on_each_record():
    class Weighted(losses.Huber):
        def derivative(self, scores, targets):
            return super().derivative(scores, targets) * np.where(targets == 7.5, 200, 1)

    model = PerturbedDescent(Weighted(**BOUNDS)).fit([[1.0]] * 4, [1.0] * 4)
    with pytest.raises(ValueError, match="exceeds its declared slope on a record"):
        model.add([[1.0]], [7.5])
