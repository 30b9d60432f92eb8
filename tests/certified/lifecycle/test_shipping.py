"""A release's file predicts on its own, holds nothing of the records, and is never confused with a model's."""

import dataclasses
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import certified
from certified import losses
from tests.support import EVERY, LOSS, data

X, Y = data(60)
FRAME = pd.DataFrame(X, columns=["a", "b", 3])
SEED = 0x1234567890ABCDEF


@pytest.mark.parametrize("name", EVERY)
@pytest.mark.parametrize("rows", [X, FRAME, sparse.csr_array(X)], ids=["array", "frame", "sparse"])
def test_a_release_comes_back_whole_and_with_nothing_else(name, rows, tmp_path):
    names = [f"zebedee {key}" for key in range(60)]
    release = EVERY[name](LOSS, random_state=SEED).fit(rows, Y, ids=names, subjects=names).forget(names[0])
    release.save(tmp_path / "release")
    loaded = certified.load(tmp_path / "release")
    assert type(loaded) is type(release)
    assert loaded.certificate == release.certificate
    asked = FRAME.iloc[:, ::-1] if rows is FRAME else rows
    assert loaded.decision_function(asked).tobytes() == release.decision_function(asked).tobytes()
    assert np.array_equal(loaded.predict(asked), release.predict(asked))
    traces = [b"zebedee", b'"random_state"', str(SEED).encode(), *(cell.tobytes() for cell in X[X != 0])]
    written = (tmp_path / "release").read_bytes()
    assert not any(trace in written for trace in traces)
    assert len(written) < 4000


def test_another_process_predicts_from_a_raw_frame_without_a_compiler(tmp_path):
    frame = pd.DataFrame({"income": X[:, 0] * 1e4, "country": np.where(Y, "Peru", "Chad")})
    model = certified.LogisticRegression().fit(frame, np.where(Y, "yes", "no"))
    model.release_.save(tmp_path / "release")
    frame.to_pickle(tmp_path / "frame")
    program = """
import json, sys, certified, pandas
release = certified.load(sys.argv[1] + "/release")
print(json.dumps(release.predict_proba(pandas.read_pickle(sys.argv[1] + "/frame")).tolist()))
assert not {"numba", "llvmlite", "flint"} & set(sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True)
    assert json.loads(printed) == model.predict_proba(frame).tolist()


def test_a_loss_of_your_own_is_passed_again(tmp_path):
    @dataclasses.dataclass(frozen=True)
    class Mine(losses.Logistic):
        pass

    loss = Mine(l2=0.2, feature_bound=1.0, radius=10.0)
    release = certified.Retrain(loss).fit(X, Y).release_
    release.save(tmp_path / "release")
    with pytest.raises(ValueError, match="pass it again"):
        certified.load(tmp_path / "release")
    assert np.array_equal(certified.load(tmp_path / "release", loss=loss).predict(X), release.predict(X))


@pytest.mark.parametrize("kind", ["model", "link", "pickle", "truncated"])
def test_a_release_does_not_replace_what_may_hold_the_records(kind, tmp_path):
    model = certified.Retrain(LOSS).fit(X, Y)
    path = tmp_path / "model"
    model.save(path)
    if kind == "link":
        path = tmp_path / "link"
        path.symlink_to(tmp_path / "model")
    elif kind != "model":
        path.write_bytes(pickle.dumps(model) if kind == "pickle" else path.read_bytes()[:-30])
    before = path.read_bytes()
    with pytest.raises(FileExistsError, match="not a release"):
        model.release_.save(path)
    assert path.read_bytes() == before


def test_a_release_is_replaced_by_a_later_one_and_never_by_a_model(tmp_path):
    model = certified.Retrain(LOSS).fit(X, Y)
    path = tmp_path / "release"
    path.touch()
    model.release_.save(path)
    model.delete(0).save(path)
    with pytest.raises(FileExistsError, match="holds a release"):
        model.save(path)
    assert certified.load(path).certificate.size == 59


def test_a_pickle_is_called_one_and_converts_to_a_file(tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(certified.Retrain(LOSS).fit(X, Y).release_))
    with pytest.raises(ValueError, match="looks like a pickle"):
        certified.load(tmp_path / "pickle")
    pickle.loads((tmp_path / "pickle").read_bytes()).save(tmp_path / "release")
    assert certified.load(tmp_path / "release").certificate.size == 60
