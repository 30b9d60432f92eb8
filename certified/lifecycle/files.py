"""The saved file: an uncompressed .npz with a JSON header and numeric arrays. See docs/saving.md."""

import contextlib
import glob
import json
import os
import sys
import tempfile
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

FORMAT = "convex-unlearning"
VERSION = 1


class Snapshot(NamedTuple):
    header: dict[str, Any]
    arrays: Any  # by name. Those of an open file are read when they are asked for


class Loadable(ABC):
    """A class that `load` may build. A user's must be imported already: a file never chooses what to import."""

    @classmethod
    @abstractmethod
    def _load(cls, snapshot: Snapshot) -> Self: ...


def public_name(cls: type) -> str:
    """The package and the class, which stay the same when modules move."""
    return f"{cls.__module__.partition('.')[0]}.{cls.__qualname__}"


def load(path: str | PathLike[str], **own: Any) -> Any:
    """Open a saved model. Pass your own loss or network again, as `loss=` or `network=`: no code is read from the file."""
    with read(path) as snapshot:
        package, _, name = snapshot.header["class"].partition(".")
        if package in ("certified", "empirical"):
            getattr(sys.modules.get(package), name, None)  # the library's own classes load on first use
        candidates = Loadable.__subclasses__()
        for cls in candidates:
            if public_name(cls) == snapshot.header["class"]:
                return cls._load(snapshot, **own)
            candidates += cls.__subclasses__()
    raise ValueError(f"{path} holds a {snapshot.header['class']}; import that class before loading it")


def write(path: str | PathLike[str], cls: type, snapshot: Snapshot) -> None:
    contents = {"arrays": sorted(snapshot.arrays), **snapshot.header}
    header = json.dumps({"format": FORMAT, "version": VERSION, "class": public_name(cls)} | contents).encode()
    # Replacing a link itself would leave the deleted records in the file that it points to.
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: its folder does not exist")
    handle, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(handle, "wb") as file:
            np.savez(file, header=np.frombuffer(header, np.uint8), **snapshot.arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        Path(draft).unlink(missing_ok=True)
    if os.name == "posix":  # or a power cut could bring back the old file, deleted records and all
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def remove(path: str | PathLike[str]) -> None:
    """Remove a saved file, and the drafts of it that killed processes left."""
    target = Path(path).resolve()
    for each in (target, *target.parent.glob(glob.escape(f".{target.name}.") + "?" * 8)):
        each.unlink(missing_ok=True)


@contextlib.contextmanager
def read(path: str | PathLike[str]) -> Iterator[Snapshot]:
    with open(path, "rb") as file, contextlib.ExitStack() as stack:
        try:
            # Checksums come first, since NumPy stops reading a member where its header says.
            with zipfile.ZipFile(file) as members:
                if any(member.compress_type for member in members.infolist()) or members.testzip():
                    raise ValueError("a member is compressed or fails its checksum")
            arrays = stack.enter_context(np.lib.npyio.NpzFile(file, allow_pickle=False))
            header = json.loads(arrays["header"].tobytes())
            name, version = header.pop("format"), header.pop("version")
            if (name, version) == (FORMAT, VERSION) and sorted([*header.pop("arrays"), "header"]) != sorted(arrays):
                raise ValueError("a member is missing")
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError, OSError, RuntimeError) as error:
            raise ValueError(f"{path} is not a saved model, or is truncated or damaged") from error
        if name != FORMAT:
            raise ValueError(f"{path} is not a saved model")
        if version != VERSION:
            raise ValueError(
                f"{path} has format {version}, and this release reads {VERSION}; upgrade convex-unlearning"
            )
        yield Snapshot(header, arrays)
