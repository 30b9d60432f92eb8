"""Files that released versions wrote open whole. Never write these again: add files for a new format beside them."""

import io
import json
import pickle
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest

import certified
from certified.lifecycle.naming import OLD_PATHS
from tests.empirical.support import blobs, small
from tests.saved import records

SAVED = Path(__file__).with_name("saved")
FILES = sorted(SAVED.glob("*.npz"))
SCORES = json.loads((SAVED / "1-scores.json").read_text())
RENUMBERED = "header", "stamp", "memory.places"
RETIRED = {"epsilon", "delta", "window"}


def numbers(arrays):
    return sorted(np.ravel(arrays[name]).tolist() for name in arrays if name not in RENUMBERED)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_released_file_opens_whole_and_serves_requests(path, tmp_path):
    with np.load(path) as file:
        arrays = dict(file)
    header = json.loads(arrays["header"].tobytes())
    model = certified.load(path, **{"network": small()} if header["class"].startswith("empirical.") else {})
    assert model.ids_ == [0, 1, 2, *range(4, 12)]
    model.save(tmp_path / "again")
    with np.load(tmp_path / "again") as file:
        again = json.loads(file["header"].tobytes())
        if "cells" not in again:
            assert numbers(file) == numbers(arrays)
    if "schema" in header:  # an estimator, whose settings are no longer the same ones
        settings = header.pop("settings")
        assert all(again["settings"][name] == settings[name] for name in settings.keys() - RETIRED)
    if header.get("schema"):
        schema = header.pop("schema")
        if schema.pop("categories") is not None:  # format 1 kept the encoded rows, and format 2 keeps the cells
            del header["columns"]
            encoded = []
            retrained = certified.load(tmp_path / "again")
            retrained.observer = lambda centre: encoded.extend(centre.data())
            retrained.refit(min_frequency=1)
            assert [each.tolist() for each in encoded] == [arrays["rows"].tolist(), arrays["targets"].tolist()]
            assert certified.load(tmp_path / "again").release_.values.tolist() == arrays["params"].tolist()
        assert {name: again["schema"][name] for name in schema} == schema
    kept = header.keys() - {"arrays", "version"}
    assert {name: again[name] for name in kept} == {name: header[name] for name in kept}
    assert not np.array_equal(model.delete([0]).params, arrays["params"])


def rows_for(name):
    if name.startswith("empirical"):
        return blobs(12)[0][:2]
    if name == "logistic-wide":
        return records.wide()
    return records.frame() if name in ("logistic-classes", "ridge") else records.table()[0]


def unpickled(name, kind):
    return pickle.loads((SAVED / f"1-{name}.{kind}.pickle").read_bytes())


@pytest.mark.parametrize("name", SCORES)
def test_released_pickles_predict_as_they_did_and_serve_requests(name):
    model = unpickled(name, "model")
    for release in (unpickled(name, "release"), model.release_):
        assert isinstance(release, certified.Release)
        np.testing.assert_allclose(release.decision_function(rows_for(name)), SCORES[name], rtol=1e-5, atol=1e-6)
    assert model.ids_ == [0, 1, 2, *range(4, 12)]
    model.delete([0])
    assert model.ids_ == [1, 2, *range(4, 12)]


def test_a_released_table_lists_its_rare_categories_only_until_its_next_request():
    model = unpickled("ridge", "model")
    assert model.encoded_feature_names_[3:].tolist() == ["kind=x", "kind=y", "kind=None"]
    rows = np.delete(np.arange(12), 3)
    expected = certified.Ridge(**model.get_params()).fit(
        records.frame().iloc[rows], model.__getstate__()[1][1]["targets"]
    )
    assert model.delete([]).params.tobytes() == expected.release_.params.tobytes()
    assert model.encoded_feature_names_[3:].tolist() == ["kind=x"]


@pytest.mark.parametrize("pattern", ["1-[!e]*.pickle", "1-empirical-*.pickle"])
def test_released_pickles_open_in_a_process_that_has_imported_nothing(pattern):
    code = "import pickle, sys; print(*(type(pickle.load(open(path, 'rb'))).__module__ for path in sys.argv[1:]))"
    paths = sorted(SAVED.glob(pattern), reverse=True)
    packages = subprocess.check_output([sys.executable, "-c", code, *paths], text=True).split()
    assert len(packages) == len(paths) > 0
    assert set(packages) <= {"certified", "empirical"}


def test_each_old_path_leads_to_todays_object():
    for module, names in OLD_PATHS.items():
        for name, place in names.items():
            assert getattr(import_module(module), name) is resolve_name(place)


def library_names(data):
    """The library's modules and names that opening this pickle looks up."""
    found = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            if module.partition(".")[0] in ("certified", "empirical"):
                found.add((module, name))
            return super().find_class(module, name)

    Noting(io.BytesIO(data)).load()
    return found


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("kind", ["model", "release"])
def test_old_pickles_name_only_the_table_and_new_ones_only_public_paths(name, kind):
    old = (SAVED / f"1-{name}.{kind}.pickle").read_bytes()
    assert all(attribute in OLD_PATHS[module] for module, attribute in library_names(old))
    new = library_names(pickle.dumps(pickle.loads(old)))
    assert new
    for module, attribute in new:
        assert module in ("certified", "certified.losses", "empirical")
        assert attribute in import_module(module).__all__


SCORES_2 = json.loads((SAVED / "2" / "scores.json").read_text())


@pytest.mark.parametrize("name", SCORES_2)
@pytest.mark.parametrize("suffix", ["npz", "pickle"])
def test_format_2_opens_whole_and_serves_requests(name, suffix):
    def opened(kind):
        path = SAVED / "2" / f"{name}.{kind}.{suffix}"
        if suffix == "npz" and path.exists():  # a pipeline's release is only ever a pickle
            return certified.load(path)
        return pickle.loads(path.with_suffix(".pickle").read_bytes())

    rows = records.table()[0] if name in ("secret", "pipeline") else records.mixed()
    model = opened("model")
    for release in (opened("release"), model.release_):
        np.testing.assert_allclose(release.decision_function(rows), SCORES_2[name], rtol=1e-9, atol=1e-9)
    release = model.forget(0)
    assert model.ids_ == list(range(4, 12))
    if name != "secret":
        assert release.params.tobytes() == model.retrained().release_.params.tobytes()
