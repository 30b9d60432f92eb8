"""The rules that every empirical unlearner keeps."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch import nn

import certified
import empirical
from empirical.lifecycle import checkpoint
from tests.empirical.support import METHODS, blobs, built, small
from tests.support import interrupted

X, Y = blobs()


@pytest.fixture(params=METHODS)
def make(request):
    return lambda network=None, **settings: METHODS[request.param](network or small(), **{"random_state": 0} | settings)


def contents(model):
    header, arrays = model.__getstate__()[1]
    # The log's places are renumbered on loading, and privacy is spent even by a request that fails.
    return header, sorted(
        array.tobytes() for name, array in arrays.items() if name not in ("memory.places", "memory.spent")
    )


def test_the_interface(make):
    model = make().fit(X, Y, ids=[f"r{i}" for i in range(24)])
    assert isinstance(model, certified.Unlearner)
    assert (model.cost_.gradients, model.cost_.refit) == (48, True)
    before = model.release_
    kept = before.params.copy()
    assert np.array_equal(model.delete([]).params, kept)
    release = model.delete(["r1", "r2"])
    assert (release.certificate, release) == (None, model.release_)
    model.add(X[:2], Y[:2], ids=["r1", 7])
    assert model.cost_.gradients == 24
    assert model.ids_ == ["r0", *(f"r{i}" for i in range(3, 24)), "r1", 7]
    assert np.array_equal(before.params, kept)
    with pytest.raises(ValueError, match="read-only"):
        before.params[0] = 1
    np.testing.assert_allclose(before.module()(torch.tensor(X)).detach(), before.decision_function(X), atol=1e-6)
    assert np.array_equal(pickle.loads(pickle.dumps(before)).predict_proba(X), before.predict_proba(X))


def test_retrained_is_a_fit_on_the_current_records(make):
    model = make().fit(X, Y)
    model.delete([3, 5])
    rest = np.delete(np.arange(24), [3, 5])
    retrained = model.retrained()
    assert contents(retrained)[1] == contents(make().fit(X[rest], Y[rest], ids=rest))[1]
    retrained.add(X[:1], Y[:1])
    assert retrained.ids_ == [*rest, 24]


def test_runs_repeat_under_a_seed_and_leave_the_callers_things_alone(make):
    network, rows = built(nn.Linear(20, 8), nn.Dropout(0.3), nn.Linear(8, 3)), X.copy()
    weights, generator = copy.deepcopy(network.state_dict()), torch.get_rng_state()
    one = make(network).fit(torch.from_numpy(rows), torch.tensor(Y))
    rows[:] = 7
    other, third = make(network).fit(X, Y), make(network, random_state=None).fit(X, Y)
    found = [model.delete([0]).params for model in (one, other, third)]
    assert np.array_equal(found[0], found[1])
    assert not np.array_equal(found[0], found[2])
    assert (rows == 7).all()
    assert all(torch.equal(weights[name], value) for name, value in network.state_dict().items())
    assert torch.equal(generator, torch.get_rng_state())


def test_a_bad_request_names_its_cause_and_changes_nothing(make):
    model = make().fit(X, Y)
    before = contents(model)
    for request, message in [
        (lambda: model.delete([0, 99]), r"ids\[1\] is an unknown"),
        (lambda: model.delete([0, 0]), "repeats"),
        (lambda: model.delete(["0"]), "unknown"),
        (lambda: model.add(X[:2], Y[:2], ids=[50, 0]), "id of a current one"),
        (lambda: model.add(X[:2] * [[1], [np.nan]], Y[:2]), "row 1 of X has a NaN"),
        (lambda: model.add(X[:1].astype(float) * 1e200, Y[:1]), "too large for float32"),
        (lambda: model.add(X[:2, :5], Y[:2]), r"shape \(20,\)"),
        (lambda: model.add(X[:2], [0, 3]), "class numbers from 0 to 2"),
        (lambda: model.add(X[:2], ["a", "b"]), "class numbers"),
        (lambda: model.add(X[:2], [0]), "one label for each"),
        (lambda: model.add(X[:2], Y[:2], ids=[50]), "1 ids"),
        (lambda: model.train(-1), "passes"),
    ]:
        with pytest.raises(ValueError, match=message):
            request()
    assert contents(model) == before
    with pytest.raises(AttributeError, match="cannot change"):
        model.learning_rate = 1
    with pytest.raises(certified.NotFittedError):
        make().delete([0])


def test_divergence_is_an_error_and_the_model_stands():
    model = empirical.FineTune(small(), loss="squared", epochs=1, batch_size=2).fit(X, Y)
    before = contents(model)
    with pytest.raises(ValueError, match="diverged"):
        model.add(X * 1e18, Y)
    assert contents(model) == before
    assert model._now.state.records.X.abs().max() < 10


def test_every_record_can_go_and_others_can_come(make):
    model = make().fit(X[:6], Y[:6])
    model.delete(range(5))
    assert np.array_equal(model.delete([5]).params, model.retrained().release_.params)
    assert not np.array_equal(model.release_.params, copy.deepcopy(model).add(X, Y).params)


@pytest.mark.parametrize("place", [0, 12, 23])
def test_a_deleted_record_is_in_no_store_file_or_pickle(make, place, tmp_path):
    rows, ids = X.copy(), [f"r{i}" for i in range(24)]
    rows[place], ids[place] = np.linspace(0.1234567, 0.7654321, 20), "the-one-to-forget"
    model = make().fit(rows, Y, ids=ids)
    old = model._now.state.records.X
    model.add(X, Y)
    model.delete([ids[place]])
    model.save(tmp_path / "model")
    stores = old.numpy().tobytes() + model._now.state.records.X.numpy().tobytes()
    for held in ((tmp_path / "model").read_bytes(), pickle.dumps(model), pickle.dumps(model.release_), stores):
        assert b"the-one" not in held
        assert not any(value.tobytes() in held for value in rows[place])


def test_a_loaded_or_copied_model_goes_on_as_the_unbroken_one(make, tmp_path):
    model = make().fit(X, Y)
    model.delete([1])
    model.add(X[:3], Y[:3])
    model.save(tmp_path / "model")
    others = (
        certified.load(tmp_path / "model", network=small(seed=5)),
        copy.deepcopy(model),
        type(model).from_model(model),
    )
    for each in (model, *others):
        each.delete([2, 25])
        each.add(X[:1], Y[:1])
    assert all(contents(each) == contents(model) for each in others)
    with pytest.raises(ValueError, match="pass the network again"):
        certified.load(tmp_path / "model")
    with pytest.raises(ValueError, match="differs from the saved one"):
        certified.load(tmp_path / "model", network=nn.Linear(20, 3))


def test_an_interrupt_leaves_the_state_before_or_after(make):
    start = make().fit(X[:9], Y[:9])
    for request in (lambda model: model.delete([2]), lambda model: model.add(X[:2], Y[:2])):
        done, line = copy.deepcopy(start), 1
        request(done)
        states = contents(start), contents(done)
        while interrupted(lambda: request(model), line) if (model := copy.deepcopy(start)) else False:  # noqa: B023
            assert torch.is_grad_enabled()
            if contents(model) != states[1]:
                assert contents(model) == states[0]
                request(model)
            assert contents(model) == states[1]
            line += 7 + line // 6
        assert line > 50


# An interrupt on the line that would close a file leaves that to the garbage collector.
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_an_interrupted_save_leaves_the_old_or_the_new_file(tmp_path):
    model, line, seen = METHODS["Amnesiac on disk"](small()).fit(X[:9], Y[:9]), 1, set()
    model.save(tmp_path / "model")
    states = [contents(model)]
    model.delete([0])
    states.append(contents(model))
    while interrupted(lambda: model.save(tmp_path / "model"), line):
        seen.add(states.index(contents(certified.load(tmp_path / "model", network=small()))))
        line += 2
    assert (seen, contents(model)) == ({0, 1}, states[1])


@pytest.mark.parametrize("name", ["Amnesiac on disk", "UL", "UnrollingSGD"])
def test_a_fit_resumes_from_its_checkpoint(name, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    path, make = tmp_path / "fit", lambda **more: METHODS[name](small(), random_state=0, **more)
    whole, model, passes = make().fit(X, Y), make(), []

    def once(state):
        if passes:
            raise MemoryError  # as a crash, which leaves no time to save
        passes.append(state)
        return type(model)._pass(model, state)

    model._pass = once
    with pytest.raises(MemoryError):
        model.fit(X, Y, checkpoint=path)
    for other, rows, message in ((make(learning_rate=0.1), X, "other settings"), (make(), X + 1, "other records")):
        with pytest.raises(ValueError, match=message):
            other.fit(rows, Y, checkpoint=path)
    resumed, passes = make(), []
    resumed._pass = lambda state: passes.append(state.passes) or type(resumed)._pass(resumed, state)
    assert contents(resumed.fit(X, Y, checkpoint=path)) == contents(whole)
    assert (passes, resumed.cost_.gradients, list(tmp_path.iterdir())) == ([1], 48, [])


def test_a_saved_model_is_never_taken_for_a_checkpoint(tmp_path):
    model = empirical.Retrain(small(), epochs=1).fit(X, Y)
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="not a checkpoint"):
        model.fit(X, Y, checkpoint=tmp_path / "model")
    assert (tmp_path / "model").exists()


@pytest.mark.parametrize("name", [name for name in METHODS if name != "FLMACRDP"])
def test_running_statistics_forget_too(name):
    rows, network = X + np.float32(100) * (np.arange(24) < 12)[:, None], built(nn.BatchNorm1d(20), nn.Linear(20, 3))
    model = METHODS[name](network, random_state=0)
    model.fit(rows, Y, **{"clients": np.arange(24) // 12} if model.unit == "client" else {})
    assert model.release_.module()[0].running_mean.mean() > 10
    statistics = model.delete([0] if model.unit == "client" else range(12)).module()[0]
    assert statistics.running_mean.abs().max() < 1
    assert 0 < statistics.running_var.min() <= statistics.running_var.max() <= 1


def test_a_buffer_that_cannot_be_rebuilt_is_refused_by_name():
    network = nn.Sequential(nn.Identity(), nn.utils.parametrizations.spectral_norm(nn.Linear(20, 20)))
    with pytest.raises(ValueError, match=r"FineTune cannot handle layer '1\.parametrizations.*_SpectralNorm"):
        empirical.FineTune(network).fit(X, Y)
    assert empirical.Retrain(network, epochs=1).fit(X, Y).cost_.gradients == 24


class Keeping(nn.Module):
    """It keeps its last input, has a buffer that `state_dict` leaves out, and squeezes its output."""

    def __init__(self, frozen=0):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(20, 20), nn.Linear(20, 20), nn.Linear(20, 3))
        self.layers[frozen].requires_grad_(False)
        self.register_buffer("mixing", torch.randn(20, 20) / 5, persistent=False)

    def forward(self, x):
        self.last = x
        return self.layers(x @ self.mixing).squeeze()


def test_a_module_that_keeps_its_input_keeps_no_record(tmp_path):
    model = empirical.UnrollingSGD(Keeping(), epochs=1).fit(X, Y)
    release = model.delete([7])
    expected = release.decision_function(X[:1])
    assert (model._now.state.network.module.last == 1).all()
    assert (release.module().last == 1).all()
    model.save(tmp_path / "model")
    assert np.array_equal(
        certified.load(tmp_path / "model", network=Keeping()).release_.decision_function(X[:1]), expected
    )
    with pytest.raises(ValueError, match="which parameters are trainable"):
        certified.load(tmp_path / "model", network=Keeping(frozen=1))


def test_a_backbone_in_evaluation_mode_keeps_its_statistics():
    class Frozen(nn.BatchNorm1d):
        def train(self, mode=True):
            return super().train(False)

    statistics = empirical.FineTune(nn.Sequential(Frozen(20), nn.Linear(20, 3))).fit(X + 5, Y).delete([0]).module()[0]
    assert not statistics.running_mean.any()


def test_inference_mode_and_batches_of_one(make):
    network = small() if isinstance(make(), empirical.FLMACRDP) else built(nn.BatchNorm1d(20), nn.Linear(20, 3))
    with torch.inference_mode():
        model = make(network, batch_size=2).fit(X[:5], Y[:5])
        model.delete([0])
    plain = make(network, batch_size=2).fit(X[:5], Y[:5])
    plain.delete([0])
    assert np.array_equal(model.delete([1]).params, plain.delete([1]).params)


def test_from_model_takes_a_new_seed_but_no_setting_that_the_history_rests_on():
    trained = empirical.UnrollingSGD(small(), random_state=0).fit(X, Y)
    assert not np.array_equal(
        *(empirical.Relabel.from_model(trained, random_state=seed).delete([0]).params for seed in (1, 2))
    )
    with pytest.raises(ValueError, match="keeps the trained model's batch_size"):
        empirical.UnrollingSGD.from_model(trained, batch_size=3)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: empirical.FedAvg(nn.Linear), "instance of torch.nn.Module"),
        (lambda: empirical.FedAvg(nn.ReLU()), "trainable parameters"),
        (lambda: empirical.FedAvg(nn.LazyLinear(3)), "lazy"),
        (lambda: empirical.FedAvg(small(), device="cuda:99"), "device 'cuda:99' cannot be used"),
        (lambda: empirical.FedAvg(small(), participation=0), "participation"),
        (lambda: empirical.FedAvg(small()).fit(X[:, :4], Y), r"cannot take records of shape \(4,\)"),
        (lambda: empirical.FedAvg(nn.Linear(20, 1)).fit(X, Y), "two classes or more"),
        (lambda: empirical.FedAvg(small()).fit(X[:0], Y[:0]), "at least one record"),
        (lambda: empirical.FedAvg(small()).fit(X, Y, clients=3), "each record's client"),
        (lambda: empirical.UL.from_model(empirical.FedAvg(small(), rounds=1).fit(X, Y)), "trained as UL"),
        (lambda: empirical.SFU.from_model(empirical.Retrain(small()).fit(X, Y)), "deletes clients"),
    ],
)
def test_bad_settings_name_their_cause(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
