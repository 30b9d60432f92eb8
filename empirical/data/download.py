"""The publishers' files, and fetching them."""

import hashlib
import http.client
import tempfile
import urllib.error
import urllib.request
from pathlib import Path
from typing import NamedTuple


class Source(NamedTuple):
    """The address of a publisher's folder, and each file's size and SHA-256 by its name."""

    address: str
    files: dict[str, tuple[int, str]]


IDX_FILES = "train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"


def _idx(address: str, *sums: tuple[int, str]) -> Source:
    return Source(address, {f"{name}.gz": expected for name, expected in zip(IDX_FILES, sums, strict=True)})


# The sizes and checksums are those that TensorFlow Datasets records.
SOURCES = {
    "mnist": _idx(
        "https://storage.googleapis.com/cvdf-datasets/mnist",
        (9912422, "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"),
        (28881, "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"),
        (1648877, "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"),
        (4542, "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"),
    ),
    "fashion-mnist": _idx(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
        (26421880, "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"),
        (29515, "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"),
        (4422102, "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"),
        (5148, "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"),
    ),
    "cifar-10": Source(
        "https://www.cs.toronto.edu/~kriz",
        {"cifar-10-binary.tar.gz": (170052171, "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd")},
    ),
    "cifar-100": Source(
        "https://www.cs.toronto.edu/~kriz",
        {"cifar-100-binary.tar.gz": (168513733, "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec")},
    ),
}


def fetch(source: Source, folder: Path) -> None:
    """Download the files that `folder` lacks. A file appears only once it is whole and has the right checksum."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, (size, checksum) in source.files.items():
        if (folder / name).exists():
            continue
        address = f"{source.address}/{name}"
        with tempfile.TemporaryDirectory(dir=folder, prefix=".download.") as drafts:
            draft = Path(drafts, name)
            try:
                received = _download(address, draft, size)
            except (OSError, http.client.HTTPException) as error:
                raise OSError(f"cannot download {address}: {error}; put the file in {folder} yourself") from error
            if received != checksum:
                raise OSError(f"{address} is not the published file: its SHA-256 differs, so it was not kept")
            draft.replace(folder / name)


def _download(address: str, path: Path, size: int) -> str:
    """Write a response to `path`, stopping once it exceeds `size`, and return its SHA-256."""
    try:
        response = urllib.request.urlopen(address, timeout=60)
    except urllib.error.HTTPError as error:
        error.close()  # The error is a response too, and holds its connection open.
        raise
    digest = hashlib.sha256()
    with response, open(path, "wb") as file:
        while file.tell() <= size and (piece := response.read(1 << 20)):
            digest.update(piece)
            file.write(piece)
    return digest.hexdigest()
