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
_CIFAR_SHAPE = (3, 32, 32)
_NPZ_LAYOUTS = (["x_train", "y_train", "x_test", "y_test"], ["x_train", "y_train"], ["x", "y"])

# A damaged file raises one of these.
_DAMAGE = (ValueError, EOFError, zlib.error, gzip.BadGzipFile, struct.error, tarfile.TarError, zipfile.BadZipFile)


def _find(folder: Path, *names: str) -> Path:
    """Find a file by any of its names, in `folder` or up to two levels down, where unpacking and torchvision put it."""
    for depth in range(3):
        found = [path for name in names for path in folder.glob("*/" * depth + name) if path.is_file()]
        parents = sorted({path.parent for path in found})
        if len(parents) > 1:
            raise ValueError(f"both {parents[0]} and {parents[1]} have a {names[0]}; name one as the folder")
        if found:
            return found[0]
    raise FileNotFoundError(f"{folder} has no {' or '.join(names)}")


def idx(folder: Path) -> list[Any]:
    """Read MNIST's four files, compressed or not."""
    arrays = []
    for name, axes in zip(IDX_FILES, (3, 1, 3, 1), strict=True):
        # Some programs unpack them with a full stop before "idx".
        path = _find(folder, f"{name}.gz", name, name.replace("-idx", ".idx"))
        try:
            arrays.append(_read_idx(path, axes))
        except _DAMAGE as error:
            raise ValueError(f"cannot read {path} as an IDX file: {error}") from error
    return arrays


def _read_idx(path: Path, axes: int) -> Any:
    with gzip.open(path) if path.suffix == ".gz" else open(path, "rb") as file:
        magic, *shape = struct.unpack(f">{axes + 1}I", file.read(4 * axes + 4))
        size = math.prod(shape)
        if magic != 0x800 + axes or size > MAX_BYTES:
            raise ValueError(
                f"its header is not that of a {axes}-dimensional array of bytes, of up to {MAX_BYTES >> 30} GiB"
            )
        values = file.read(size + 1)
    if len(values) != size:
        raise ValueError("its length is not what its header says")
    return np.frombuffer(values, np.uint8).reshape(shape)


def cifar(folder: Path, name: str) -> list[Any]:
    """Read the binary version, as its archive or unpacked. The Python version is a pickle, which could run code."""
    train, test = CIFAR_FILES[name]
    label_bytes = 1 if name == "cifar-10" else 2  # CIFAR-100 has a coarse label before the fine one.
    path = _find(folder, train[0], f"{name}-binary.tar.gz")
    try:
        tables = _read_cifar(path, train + test, label_bytes + math.prod(_CIFAR_SHAPE))
    except _DAMAGE as error:
        raise ValueError(f"cannot read {path} as {name}: {error}") from error
    arrays = []
    for members in (train, test):
        table = np.concatenate([tables[member] for member in members])
        images = table[:, label_bytes:].reshape(-1, *_CIFAR_SHAPE)
        arrays += [images, table[:, label_bytes - 1]]
    return arrays


def _read_cifar(path: Path, members: list[str], record_bytes: int) -> dict[str, Any]:
    """Return each member as a table with a row for each record. `path` is the archive, or the first member."""
    tables = {}

    def read(member: str, file: IO[bytes] | None, size: int) -> None:
        if file is None or size % record_bytes or size > MAX_BYTES:
            raise ValueError(f"{member} is not a whole number of records, of up to {MAX_BYTES >> 30} GiB")
        tables[member] = np.frombuffer(file.read(), np.uint8).reshape(-1, record_bytes)

    if path.name == members[0]:
        for member in members:
            unpacked = path.with_name(member)
            with open(unpacked, "rb") as file:
                read(member, file, unpacked.stat().st_size)
    else:
        with tarfile.open(path) as archive:
            for entry in archive:
                member = Path(entry.name).name
                if member in members:
                    read(member, archive.extractfile(entry), entry.size)
    for member in members:
        if member not in tables:
            raise ValueError(f"{member} is missing")
    return tables


def npz(path: str | Path) -> list[Any]:
    """Read the arrays x_train, y_train, x_test and y_test, or the first two alone, or X and y, in any letter case."""
    with open(path, "rb") as file:
        try:
            return _read_npz(file)
        except _DAMAGE as error:
            raise ValueError(f"cannot read {path} as an .npz file of records: {error}") from error


def _read_npz(file: IO[bytes]) -> list[Any]:
    with zipfile.ZipFile(file) as members:
        if sum(member.file_size for member in members.infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_BYTES >> 30} GiB")
    with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        names = {name.lower(): name for name in archive}
        if len(names) < len(archive):
            raise ValueError("two of its arrays have names that differ only in case")
        for layout in _NPZ_LAYOUTS:
            if names.keys() >= set(layout):
                return [archive[names[name]] for name in layout]
        raise ValueError(f"it needs arrays x_train, y_train, x_test and y_test, or X and y, but has {list(archive)}")


def labels(X: Any, y: Any) -> Any:
    """Return one label for each row, with whole floats as integers."""
    if X.ndim < 2 or y.shape not in ((len(X),), (len(X), 1)):
        raise ValueError(f"there must be one label for each row, but the shapes are {X.shape} and {y.shape}")
    y = y.ravel()
    if y.dtype.kind == "f" and ((np.abs(y) < 2**53) & (y == np.round(y))).all():
        return y.astype(np.int64)
    return y


def held_out(count: int) -> tuple[Any, Any]:
    """Return the positions of the training records and of the test records, a fifth, for data without a test set."""
    test, train = np.split(np.random.default_rng(0).permutation(count), [count // 5])
    return train, test
