"""Files that released versions wrote open whole. Never write these again: add files for a new format beside them."""

import json
from pathlib import Path

import numpy as np
import pytest

import certified
from tests.empirical.support import small

FILES = sorted(Path(__file__).with_name("saved").glob("*.npz"))
RENUMBERED = "header", "memory.places"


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
        assert sorted(file[name].tobytes() for name in file if name not in RENUMBERED) == sorted(
            arrays[name].tobytes() for name in arrays if name not in RENUMBERED
        )
    assert again | {"arrays": None} == header | {"arrays": None}
    assert not np.array_equal(model.delete([0]).params, arrays["params"])
