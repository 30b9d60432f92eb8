"""What every certified unlearner must do."""

import copy
import dataclasses
import math
import os
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

import certified
from certified import losses
from tests.support import EVERY, LOSS, UNLEARNERS, contents, data, interrupted, reachable_bytes


@pytest.fixture(params=EVERY)
def make(request):
    return lambda loss=LOSS: EVERY[request.param](loss)


@pytest.fixture(params=UNLEARNERS)
def declared(request):
    """Those that take a loss."""
    return lambda loss=LOSS: UNLEARNERS[request.param](loss)


@pytest.fixture(params=[np.asarray, sparse.csr_array], ids=["dense", "csr"])
def layout(request):
    return request.param


def test_each_request_has_a_release_a_certificate_and_a_cost(make, layout):
    X, y = data()
    model = make().fit(layout(X), y)
    assert isinstance(model, certified.Unlearner)
    assert model.cost_.refit
    requests = [
        (lambda: model.delete([3, 4]), 28),
        (lambda: model.add(layout(X[:2]), y[:2], ids=["a", "b"]), 30),
        (lambda: model.delete([]), 30),
        (lambda: model.add([], []), 30),
        (lambda: model.delete("a"), 29),
        (lambda: model.add(X[:1], y[:1]), 30),
    ]
    for number, (request, size) in enumerate(requests, 1):
        release = request()
        assert release is model.release_
        assert isinstance(release, certified.Release)
        assert (release.certificate.request, release.certificate.size) == (number, size)
        assert release.certificate.epsilon <= 1
        assert model.cost_.seconds > 0
        assert release.predict(layout(X)).shape == y.shape
    assert model.ids_ == [0, 1, 2, *range(5, 30), "b", 32]


def test_retrained_model_has_the_same_certificate(make):
    X, y = data()
    model = make().fit(X, y)
    for ids in ([1], [2, 3, 4], range(5, 20)):
        model.delete(ids)
        reference = model.retrained()
        assert reference.release_.certificate == model.release_.certificate
        assert reference.ids_ == model.ids_


def test_no_certificate_remembers_a_deleted_outlier(make):
    X, y = data(50)
    certificates = [
        make().fit(np.vstack([X, [length, 0, 0]]), [*y, 1]).delete(50).certificate for length in (0, 1, 100, 1e6)
    ]
    assert len(set(certificates)) == 1


def test_every_deletion_succeeds_down_to_no_records_and_back(make, layout):
    X, y = data(10)
    model = make().fit(layout(X), y)
    initial_sizes = [model.delete(i).certificate.initial_size for i in range(10)]
    assert initial_sizes in ([10, 10, 10, 10, 10, 4, 4, 4, 1, 0], [None] * 10)
    assert np.isfinite(model.release_.params).all()
    assert model.add(X, y).certificate.size == 10


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (lambda m: m.add([[0.1, 0.2, 0.3], [0.7654321, -math.inf, 0]], [0, 1]), "X has.* an infinity"),
        (lambda m: m.add(sparse.csr_array([[0.7654321, math.inf, 0]]), [1]), "X has.* an infinity"),
        (lambda m: m.add([[0.7654321, 0]], [1]), "2 features"),
        (lambda m: m.add([0.7654321, 0, 0], [1]), "shape"),
        (lambda m: m.add([["0.7654321x", 0, 0]], [1]), "real numbers"),
        (lambda m: m.add([[1j, 0, 0]], [1]), "real numbers"),
        (lambda m: m.add(np.ma.masked_equal([[1.0, 0, 0]], 1), [1]), "masked"),
        (lambda m: m.add([[0, 0, 0]], ["7654321x"]), "declared classes|Unknown label type|real numbers"),
        (lambda m: m.add([[0, 0, 0]], [0, 1]), "different lengths"),
        (lambda m: m.add([[0, 0, 0]] * 2, [0, 1], ids=["new", 5]), r"ids\[1\] belongs to a current record"),
        (lambda m: m.add([[0, 0, 0]] * 2, [0, 1], ids=[7654321] * 2), "repeats"),
        (lambda m: m.delete([1, 7654321]), r"ids\[1\] is unknown"),
        (lambda m: m.delete([1, 2, 1]), "repeats"),
        (lambda m: m.delete(np.arange(30) < 2), "is a bool"),
        (lambda m: m.delete([1.0]), "is a float"),
        (lambda m: m.fit([[math.inf]], [1]), "infinity"),
    ],
)
def test_a_bad_request_is_refused_whole(make, request_, message):
    model = make().fit(*data(9))
    before = contents(model)
    with pytest.raises(ValueError, match=message) as error:
        request_(model)
    assert "7654321" not in str(error.value)
    assert contents(model) == before


@pytest.mark.parametrize("name", ["secret-exact", "partitioned-exact", "retrain", "logistic"])
@pytest.mark.parametrize("request_", [lambda m: m.delete([0, 7]), lambda m: m.add([[1, 0, 0]], [1])], ids=["-", "+"])
def test_an_interrupt_leaves_the_state_before_or_after(name, layout, request_):
    X, y = data(9)
    loss = dataclasses.replace(LOSS, l2=50.0)

    def fitted():
        model = EVERY[name](loss, random_state=0).fit(layout(X), y)
        model.delete(4)
        return model

    model = fitted()
    states = [contents(model), (request_(model), contents(model))[1]]
    seen = set()
    for line in range(1, 10**6, 5):
        model = fitted()
        if not interrupted(lambda: request_(model), line):  # noqa: B023
            break
        seen.add(states.index(contents(model)))
        assert model.delete(1).certificate.size == len(model.ids_)
    assert seen == {0, 1}


@pytest.mark.parametrize("place", [0, 5, 11])
def test_a_deleted_record_is_not_in_memory_a_file_or_a_pickle(make, layout, place, tmp_path):
    X, y = data(12)
    X[place] = 0.123456789, -0.23456789, 0.3456789
    ids = [f"the-one-to-forget-{i}" if i == place else i for i in range(12)]
    traces = [b"the-one-to-forget", *(value.tobytes() for value in X[place])]
    model = make().fit(layout(X), y, ids=ids)

    def holders():
        model.save(tmp_path / "model")
        return reachable_bytes(model), (tmp_path / "model").read_bytes(), pickle.dumps(model)

    assert all(trace in held for held in holders() for trace in traces)
    model.delete(ids[place])
    assert not any(trace in held for held in holders() for trace in traces)


def test_only_the_release_differs_between_files_with_different_pasts(make, layout):
    X, y = data(12)
    files = []
    for place, key in [(0, "x"), (12, "a much longer id")]:
        ids = [*range(place), key, *range(place, 12)]
        model = make().fit(layout(np.insert(X, place, 1 + place, axis=0)), np.insert(y, place, place > 0), ids=ids)
        model.delete(key)
        header, arrays = contents(model)
        del arrays["params"]
        files.append((header, arrays))
    assert files[0] == files[1]


def test_purge_drops_the_noise_free_iterate(make):
    model, centres = make(), []
    model.observer = lambda centre: centres.append(centre.params.tobytes())
    model.fit(*data())
    model.observer = None
    model.purge()
    assert model.release_.certificate.sigma == 0 or centres[0] not in reachable_bytes(model)
    assert model.delete(0).certificate.request == 1


def test_the_callers_arrays_are_neither_kept_nor_written(make, layout):
    X, y = data()
    X = layout(5 * X)
    values = X if isinstance(X, np.ndarray) else X.data
    original = values.copy()
    model = make().fit(X, y)
    model.add(X, y)
    model.delete([0, 31])
    np.testing.assert_array_equal(values, original)
    before = contents(model)
    values[:], y[:] = 0, 0
    assert contents(model) == before


def test_a_release_is_immutable_and_on_a_grid(make):
    release = make().fit(*data()).delete(0)
    for each in (release, pickle.loads(pickle.dumps(release))):
        with pytest.raises(ValueError, match="WRITEABLE"):
            each.params.flags.writeable = True
        with pytest.raises(AttributeError):
            each.params = None
    if release.certificate.epsilon:
        assert not (release.params / 2.0 ** math.floor(math.log2(release.certificate.sigma) - 10) % 1).any()


def test_copies_loads_and_forks_draw_their_own_noise(make, tmp_path):
    model = make().fit(*data())
    model.save(tmp_path / "model")
    copies = [copy.deepcopy(model), copy.copy(model), *(certified.load(tmp_path / "model") for _ in range(2))]
    releases = [each.delete(0).params.tobytes() for each in copies]
    if (child := os.fork()) == 0:
        try:
            (tmp_path / "fork").write_bytes(model.delete(0).params.tobytes())
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    releases += [(tmp_path / "fork").read_bytes(), model.delete(0).params.tobytes()]
    assert len(set(releases)) == (6 if model.release_.certificate.epsilon else 1)


@pytest.mark.parametrize("name", [name for name in UNLEARNERS if name != "retrain"])
def test_noise_has_the_certified_size_and_hides_the_certified_shift(name):
    X, y = data(6, 2000)
    model, centres = UNLEARNERS[name](dataclasses.replace(LOSS, l2=2.0)), []
    model.observer = lambda centre: centres.append(centre.params.copy())
    releases = [model.fit(X, y).release_, model.delete(0), model.delete([]), model.retrained().release_]
    noises = [(r.params - centre) / r.certificate.sigma for r, centre in zip(releases, centres, strict=True)]
    np.testing.assert_allclose(np.cov(noises), np.eye(4), atol=0.2)  # six standard errors
    for promise in (release.certificate for release in releases):
        assert promise.sigma >= certified.gaussian_sigma(promise.sensitivity, promise.epsilon, promise.delta)
    assert np.linalg.norm(centres[2] - centres[3]) <= promise.sensitivity or name.startswith("partitioned")


@pytest.mark.parametrize("name", [name for name in UNLEARNERS if name != "retrain"])
def test_seeded_noise_repeats_and_promises_nothing(name, tmp_path):
    runs = []
    for _ in range(2):
        model = EVERY[name](LOSS, random_state=3).fit(*data())
        runs.append([model.delete(ids).params.tobytes() for ids in ([0], [], [])])
    assert runs[0] == runs[1]
    assert len(set(runs[0])) == 3
    model.save(tmp_path / "model")
    promise = certified.load(tmp_path / "model").release_.certificate
    assert (promise.epsilon, promise.delta) == (math.inf, 1)
    assert promise.covers.startswith("Nothing")


def test_settings_cannot_change(declared):
    model = declared().fit(*data())
    for name in {setting.name for setting in dataclasses.fields(model)} - {"executor"}:  # no bound depends on that
        with pytest.raises(AttributeError, match=f"{name} cannot change"):
            setattr(model, name, 2)
    with pytest.raises(AttributeError):
        model.loss.l2 = 1e-9


def test_use_before_fit(make, tmp_path):
    model = pickle.loads(pickle.dumps(make()))
    for use in (lambda: model.delete(0), lambda: model.release_, lambda: model.save(tmp_path / "m"), model.retrained):
        with pytest.raises(certified.NotFittedError):
            use()


def test_declared_classes_outlive_their_last_record(declared):
    loss = losses.Multinomial(l2=0.5, feature_bound=1.0, radius=5.0, classes=["a", "b", "c"])
    X, y = data()
    model = declared(loss).fit(X, ["c", *np.array(["a", "b"])[y[1:]]])
    assert model.delete(0).params.shape == (4, 3)


def test_requests_from_threads_are_served_one_at_a_time(make):
    model = make().fit(*data())
    with ThreadPoolExecutor(4) as pool:
        releases = list(pool.map(model.delete, range(8)))
    assert sorted((r.certificate.request, r.certificate.size) for r in releases) == [(i, 30 - i) for i in range(1, 9)]


class Failing(losses.Logistic):
    """Breaks on demand, as a user's loss might."""

    broken = False

    def derivative(self, scores, targets):
        return super().derivative(scores, targets) * (math.nan if Failing.broken else 1)


def test_an_erasure_stands_when_the_rest_cannot_be_certified(declared, monkeypatch, tmp_path):
    X, y = data(8)
    model = declared(Failing(l2=0.2, feature_bound=1.0, radius=10.0)).fit(X, y)
    before = contents(model)
    monkeypatch.setattr(Failing, "broken", True)
    with pytest.raises(certified.CertificationError, match="did not converge"):
        model.add(*data(60))
    assert contents(model) == before
    with pytest.raises(certified.CertificationError, match="erased and the old release is withdrawn"):
        model.delete([0, 1, 2])
    model.save(tmp_path / "model")
    for each in (model, certified.load(tmp_path / "model", loss=model.loss)):
        assert each.ids_ == [3, 4, 5, 6, 7]
        with pytest.raises(certified.CertificationError, match="withdrawn"):
            _ = each.release_
    monkeypatch.setattr(Failing, "broken", False)
    assert model.delete([]).certificate.request == 2


def test_a_call_from_inside_a_request_is_refused_and_undoes_nothing_silently(declared, monkeypatch, tmp_path):
    model = declared().fit(*data())
    before = contents(model)
    with monkeypatch.context() as patch:
        # As a signal handler that saves a checkpoint would.
        patch.setattr(losses.Logistic, "derivative", lambda *_: model.save(tmp_path / "checkpoint"))
        with pytest.raises(RuntimeError, match="inside one of its own calls"):
            model.delete(range(20))
    assert contents(model) == before
    model.observer = lambda _: model.ids_
    with pytest.raises(RuntimeError, match="inside one of its own calls"):
        model.delete(7)
    assert len(model.ids_) == model.release_.certificate.size == 29


def test_fit_warns_when_most_rows_are_scaled_down(declared, layout):
    X, y = data()
    unit = (X + 1) / np.linalg.norm(X + 1, axis=1, keepdims=True)
    with pytest.warns(certified.FeatureBoundWarning, match="feature_bound=1 .* Divide the columns") as caught:
        declared().fit(layout(unit * np.where(np.arange(30) < 16, 50, 1)[:, None]), y)
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        declared().fit(layout(unit * np.where(np.arange(30) < 15, 50, 1)[:, None]), y)
        declared().fit(layout(unit * (1 + 1e-3)), y).retrained()
