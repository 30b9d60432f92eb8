"""Replace a file in one durable step, one writer at a time, and leave no draft of it behind."""

import contextlib
import errno
import glob
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

_DRAFT_ENDING = "[a-z0-9_]" * 8  # as `tempfile` makes them


def lock_path(target: Path) -> Path:
    return target.with_name(f".{target.name}.lock")


@contextlib.contextmanager
def sole_writer(target: Path) -> Iterator[None]:
    """Wait for other writers of `target`, and remove the drafts that killed ones left, which hold deleted records.

    The operating system frees the lock of a killed process. A live writer holds it for as long as its draft exists.
    """
    from filelock import FileLock  # only those who save wait for the import

    with FileLock(lock_path(target)):
        for path in target.parent.glob(glob.escape(f".{target.name}.") + _DRAFT_ENDING):
            if _is_draft(path):
                path.unlink()
        yield


def replace(target: Path, fill: Callable[[IO[bytes]], None]) -> None:
    """Have `fill` write a draft that only its owner can read, and put that in the place of `target`."""
    handle, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(handle, "wb") as file:
            fill(file)
            file.flush()
            _sync(file.fileno())
        os.replace(draft, target)
    finally:
        Path(draft).unlink(missing_ok=True)
    # Otherwise a power cut could bring back the old file, deleted records and all. Windows cannot open a folder.
    if sys.platform != "win32":
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            _sync(folder)
        finally:
            os.close(folder)


def _is_draft(path: Path) -> bool:
    """Whether the file is empty or begins as a saved model does, and so is no stranger with a draft's name."""
    if path.is_symlink() or not path.is_file():
        return False
    with open(path, "rb") as file:
        start = file.read(40)
    return not start or (start.startswith(b"PK") and b"header.npy".startswith(start[30:]))


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # where fsync leaves the data in the drive's cache
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):  # a network share has only fsync
                raise
