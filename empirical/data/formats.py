"""Readers of the publishers' formats. Each gives the training images and labels, then the test ones, as bytes."""

import gzip
import math
import struct
import tarfile
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np

from empirical.data.download import IDX_FILES

MAX_BYTES = 2**33
CIFAR_FILES = {
    "cifar-10": ([f"data_batch_{number}.bin" for number in range(1, 6)], ["test_batch.bin"]),
    "cifar-100": (["train.bin"], ["test.bin"]),
}
_DAMAGE = ValueError, EOFError, zlib.error, gzip.BadGzipFile, struct.error, tarfile.TarError


def _find(folder: Path, *names: str) -> Path:
    """In `folder`, or up to two levels down, where unpacking and torchvision put them."""
    for depth in range(3):
        found = [path for name in names for path in folder.glob("*/" * depth + name) if path.is_file()]
        if len(places := sorted({path.parent for path in found})) > 1:
            raise ValueError(f"both {places[0]} and {places[1]} have a {names[0]}; name one as the folder")
        if found:
            return found[0]
    raise FileNotFoundError(f"{folder} has no {' or '.join(names)}")


def idx(folder: Path) -> list[Any]:
    """MNIST's four files, compressed or not. Some programs unpack them with a full stop before `idx`."""
    arrays = []
    for name, axes in zip(IDX_FILES, (3, 1, 3, 1), strict=True):
        path = _find(folder, f"{name}.gz", name, name.replace("-idx", ".idx"))
        try:
            with gzip.open(path) if path.suffix == ".gz" else open(path, "rb") as file:
                magic, *shape = struct.unpack(f">{axes + 1}I", file.read(4 * axes + 4))
                if magic != 0x800 + axes or math.prod(shape) > MAX_BYTES:
                    raise ValueError(
                        f"its header is not that of a {axes}-dimensional array of bytes, of up to {MAX_BYTES >> 30} GiB"
                    )
                values = file.read(math.prod(shape) + 1)
            if len(values) != math.prod(shape):
                raise ValueError("its length is not what its header says")
        except _DAMAGE as error:
            raise ValueError(f"cannot read {path} as an IDX file: {error}") from error
        arrays.append(np.frombuffer(values, np.uint8).reshape(shape))
    return arrays


def cifar(folder: Path, name: str) -> list[Any]:
    """The binary version, as its archive or unpacked. The Python version is a pickle, which could run code."""
    train, test = CIFAR_FILES[name]
    labels, tables = 1 if name == "cifar-10" else 2, {}  # CIFAR-100 has a coarse label before the fine one

    def read(member: str, file: IO[bytes] | None, size: int) -> None:
        if file is None or size % (labels + 3072) or size > MAX_BYTES:
            raise ValueError(f"{member} is not a whole number of records, of up to {MAX_BYTES >> 30} GiB")
        tables[member] = np.frombuffer(file.read(), np.uint8).reshape(-1, labels + 3072)

    path = _find(folder, train[0], f"{name}-binary.tar.gz")
    try:
        if path.name == train[0]:
            for member in train + test:
                with open(path.with_name(member), "rb") as file:
                    read(member, file, path.with_name(member).stat().st_size)
        else:
            with tarfile.open(path) as archive:
                for entry in archive:
                    if (member := Path(entry.name).name) in train + test:
                        read(member, archive.extractfile(entry), entry.size)
        if missing := [member for member in train + test if member not in tables]:
            raise ValueError(f"{missing[0]} is missing")
    except _DAMAGE as error:
        raise ValueError(f"cannot read {path} as {name}: {error}") from error
    parts = [np.concatenate([tables[member] for member in members]) for members in (train, test)]
    return [array for table in parts for array in (table[:, labels:].reshape(-1, 3, 32, 32), table[:, labels - 1])]


def npz(path: str | Path) -> list[Any]:
    """Arrays x_train, y_train, x_test and y_test, or the first two alone, or X and y, in any letter case."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as members:
                if sum(member.file_size for member in members.infolist()) > MAX_BYTES:
                    raise ValueError(f"it unpacks to more than {MAX_BYTES >> 30} GiB")
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                keys = {key.lower(): key for key in archive}
                if len(keys) < len(archive):
                    raise ValueError("two of its arrays have names that differ only in case")
                for layout in (["x_train", "y_train", "x_test", "y_test"], ["x_train", "y_train"], ["x", "y"]):
                    if keys.keys() >= set(layout):
                        return [archive[keys[key]] for key in layout]
                raise ValueError(
                    f"it needs arrays x_train, y_train, x_test and y_test, or X and y, but has {list(archive)}"
                )
        except (zipfile.BadZipFile, *_DAMAGE) as error:
            raise ValueError(f"cannot read {path} as an .npz file of records: {error}") from error


def labels(X: Any, y: Any) -> Any:
    """One label for each row, with whole floats as integers."""
    if X.ndim < 2 or y.shape not in ((len(X),), (len(X), 1)):
        raise ValueError(f"there must be one label for each row, but the shapes are {X.shape} and {y.shape}")
    whole = y.dtype.kind == "f" and ((np.abs(y) < 2**53) & (y == np.round(y))).all()
    return y.ravel().astype(np.int64) if whole else y.ravel()


def held_out(count: int) -> tuple[Any, Any]:
    """The positions of the training and the test records, a fifth, for data that come without a test set."""
    test, train = np.split(np.random.default_rng(0).permutation(count), [count // 5])
    return train, test
