import functools
import gzip
import hashlib
import http.server
import io
import struct
import tarfile
import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from empirical import data
from empirical.data import download, formats

rng = np.random.default_rng(0)
GREY = rng.integers(256, size=(6, 5, 4), dtype=np.uint8)
COLOUR = rng.integers(256, size=(6, 3, 32, 32), dtype=np.uint8)
LABELS = np.uint8([0, 1, 2] * 2)
IDX = {
    name: struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape) + array.tobytes()
    for name, array in zip(download.IDX_FILES, (GREY, LABELS, GREY[:2], LABELS[:2]), strict=True)
}


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def check(images, pixels):
    np.testing.assert_allclose(images.X, pixels / 255, rtol=1e-6)
    assert (images.X.dtype, images.y.tolist(), images.y_test.tolist()) == (np.float32, LABELS.tolist(), [0, 1])


@pytest.mark.parametrize(
    ("place", "files"),
    [
        (".", IDX),
        ("MNIST/raw", {f"{name}.gz": gzip.compress(content) for name, content in IDX.items()}),
        ("unpacked", {name.replace("-idx", ".idx"): content for name, content in IDX.items()}),
    ],
)
def test_idx_files(place, files, tmp_path):
    write(tmp_path / place, files)
    check(data.load("MNIST", tmp_path), GREY[:, None])


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("name", formats.CIFAR_FILES)
def test_cifar_files(name, packed, tmp_path):
    table = np.column_stack([*[LABELS * 0 + 7] * (name == "cifar-100"), LABELS, COLOUR.reshape(6, -1)])
    train, (test,) = formats.CIFAR_FILES[name]
    files = {member: part.tobytes() for member, part in zip(train, np.array_split(table, len(train)), strict=True)} | {
        test: table[:2].tobytes()
    }
    if packed:
        with tarfile.open(tmp_path / f"{name}-binary.tar.gz", "w:gz") as archive:
            for member, content in reversed(files.items()):
                entry = tarfile.TarInfo(f"batches/{member}")
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    else:
        write(tmp_path / "batches", files)
    check(data.load(name, tmp_path), COLOUR)


@pytest.mark.parametrize("pixels", [COLOUR, COLOUR.transpose(0, 2, 3, 1), COLOUR.astype(float), COLOUR / 255])
def test_arrays_tensors_and_npz(pixels, tmp_path):
    np.savez(tmp_path / "own.npz", X_train=pixels, y_train=LABELS[:, None], x_test=pixels[:2], Y_test=LABELS[:2] * 1.0)
    check(data.load(tmp_path / "own.npz"), COLOUR)
    check(data.Images.of(*map(torch.tensor, (pixels, LABELS, pixels[:2], LABELS[:2]))), COLOUR)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content[:-1], "its length"),
        (lambda content: content + b"0", "its length"),
        (lambda content: b"<html>" + content, "its header"),
        (lambda content: content[:4] + b"\xff" * 12, "its header"),
        (lambda content: b"", "cannot read"),
    ],
)
def test_a_damaged_file_is_named(change, message, tmp_path):
    write(tmp_path, IDX | {download.IDX_FILES[0]: change(IDX[download.IDX_FILES[0]])})
    with pytest.raises(ValueError, match=f"train-images.*{message}|{message}.*train-images"):
        data.load("mnist", tmp_path)


def test_two_data_sets_in_one_folder_are_not_guessed_between(tmp_path):
    write(tmp_path / "MNIST/raw", IDX)
    write(tmp_path / "FashionMNIST/raw", {f"{name}.gz": gzip.compress(content) for name, content in IDX.items()})
    with pytest.raises(ValueError, match="name one as the folder"):
        data.load("mnist", tmp_path)


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    files = {f"{name}.gz": gzip.compress(content) for name, content in IDX.items()}
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=write(tmp_path / "published", files))
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        sums = {name: (len(content), hashlib.sha256(content).hexdigest()) for name, content in files.items()}
        monkeypatch.setitem(download.SOURCES, "mnist", download.Source(f"http://127.0.0.1:{server.server_port}", sums))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield tmp_path / "published"
        server.shutdown()


def test_a_download_happens_only_when_asked_and_only_once(publisher, tmp_path):
    with pytest.raises(FileNotFoundError, match="ask for a download"):
        data.load("mnist", tmp_path / "here")
    check(data.load("mnist", tmp_path / "here", download=True), GREY[:, None])
    for path in publisher.iterdir():
        path.unlink()
    check(data.load("mnist", tmp_path / "here", download=True), GREY[:, None])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda path: path.write_bytes(b"other"), "SHA-256 differs"), (lambda path: path.unlink(), "404")],
)
def test_a_bad_download_is_not_kept(spoil, message, publisher, tmp_path):
    spoil(publisher / "train-labels-idx1-ubyte.gz")
    with pytest.raises(OSError, match=message):
        data.load("mnist", tmp_path / "here", download=True)
    assert [path.name for path in (tmp_path / "here").iterdir()] == ["train-images-idx3-ubyte.gz"]


@given(st.integers(1, 60), st.sampled_from([1e-3, 0.1, 100]), st.integers(0, 99))
def test_every_client_gets_records(clients, beta, seed):
    y = np.arange(60) % 4
    assert set(data.dirichlet(y, clients, beta, seed)) == set(range(clients))
    assert np.ptp(np.bincount(data.iid(y, clients, seed), minlength=clients)) <= 1


def test_a_small_beta_gives_each_class_to_few_clients():
    y = np.arange(5000) % 10
    largest = [
        np.mean([np.bincount(data.dirichlet(y, 10, beta)[y == k]).max() for k in range(10)]) / 500
        for beta in (0.05, 1000)
    ]
    assert largest[1] < 0.15 < 0.6 < largest[0]


def test_the_backdoor_touches_a_share_of_one_client():
    X = np.zeros((40, 3, 4, 4))
    y = np.zeros(40, int)
    owned = np.arange(40) < 10
    rows, labels = data.plant_backdoor(X, y, owned)
    assert ((labels == 9).sum(), labels[10:].any(), X.any()) == (8, False, False)
    assert np.array_equal(rows.sum(axis=(1, 2, 3)), 12 * (labels == 9))
    assert [np.flatnonzero(data.with_trigger(X, inset)[0, 0]).tolist() for inset in (0, 1)] == [
        [10, 11, 14, 15],
        [5, 6, 9, 10],
    ]
