"""The saved file: an uncompressed .npz with a JSON header and numeric arrays.

Each save of a model gives the file a random stamp. A model remembers the stamps of the files that it read or wrote,
and so can tell when another has saved in the meantime. A hash of the contents would do that too, but would leave a
model with something computed from records that it has since deleted.
"""

import contextlib
import json
import os
import pickle
import secrets
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

import numpy as np

from certified.errors import ChangedFileError
from certified.lifecycle import disk
from certified.lifecycle.naming import public_name

FORMAT = "convex-unlearning"
VERSION = 2
RELEASE = "release"  # the "kind" of a file that holds a release alone

type File = str | os.PathLike[str]

_DAMAGE = (zipfile.BadZipFile, ValueError, KeyError, EOFError, OSError, RuntimeError)


class Snapshot(NamedTuple):
    """All that is saved of a model or a release."""

    header: dict[str, Any]
    arrays: Any  # by name. Those of an open file are read when they are asked for


@dataclass
class SeenFiles:
    """The files that a model has read or written, each with the stamps that it may have if nobody else has saved."""

    stamps: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def copy(self) -> Self:
        return type(self)(self.stamps.copy())

    def expect(self, path: File, *stamps: str) -> None:
        """With no stamp, any file that appears at `path` is someone else's."""
        # Under both names, since a link can be pointed at another file.
        self.stamps[os.path.abspath(path)] = stamps
        self.stamps[os.path.realpath(path)] = stamps

    def check(self, path: File) -> tuple[str, ...]:
        """Refuse a file that was seen and has changed since. Returns its stamp, if it was seen and is still there."""
        if not os.path.exists(path):
            return ()
        expected = [stamps for seen, stamps in self.stamps.items() if _same_file(seen, path)]
        if not expected:
            return ()
        with open(path, "rb") as file:
            stamp = _stamp(file)
        if not any(stamp in stamps for stamps in expected):
            raise ChangedFileError(
                f"{path} has changed since this model read or wrote it, and replacing it could bring back deleted "
                "records. Load it again, repeat your requests on the loaded model, and save that. This model may "
                "still hold those records, so do not save it elsewhere"
            )
        return (stamp,)


def write(path: File, cls: type, snapshot: Snapshot, seen: SeenFiles) -> None:
    """Replace the file in one step, unless it is among `seen` and has changed, or is a release."""
    stamp = secrets.token_bytes(16)
    members = _members(cls, snapshot)
    members["stamp"] = np.frombuffer(stamp, np.uint8)
    target = _target(path)
    with disk.sole_writer(target):
        if _is_release(target):
            raise FileExistsError(
                f"{path} holds a release, and whoever ships it would now ship the model's records. "
                "Use another path, or save `release_` and not the model"
            )
        old = seen.check(target)
        if old:
            seen.expect(path, *old, stamp.hex())  # an interrupt can leave either version
        disk.replace(target, lambda file: np.savez(file, **members))
        seen.expect(path, stamp.hex())


def write_release(path: File, cls: type, snapshot: Snapshot) -> None:
    """Replace an earlier release or an empty file in one step. Anything else may be the only copy of the records."""
    members = _members(cls, Snapshot(snapshot.header | {"kind": RELEASE}, snapshot.arrays))
    target = _target(path)
    with disk.sole_writer(target):
        if target.exists() and target.stat().st_size and not _is_release(target):
            raise FileExistsError(
                f"{path} is not a release, and may hold a model's records. Use another path, or remove the file first"
            )
        disk.replace(target, lambda file: np.savez(file, **members))


def _members(cls: type, snapshot: Snapshot) -> dict[str, Any]:
    header = {"format": FORMAT, "version": VERSION, "class": public_name(cls), "arrays": sorted(snapshot.arrays)}
    return {"header": np.frombuffer(json.dumps(header | snapshot.header).encode(), np.uint8), **snapshot.arrays}


def _target(path: File) -> Path:
    # Replacing a link itself would leave the deleted records in the file that it points to.
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: its folder does not exist")
    return target


def _is_release(target: Path) -> bool:
    with contextlib.suppress(*_DAMAGE), open(target, "rb") as file, np.lib.npyio.NpzFile(file) as members:
        # Only a model has a stamp, which saves reading a header that lists all its ids.
        return "stamp" not in members and json.loads(members["header"].tobytes())["kind"] == RELEASE
    return False


def remove(path: File, seen: SeenFiles | None = None) -> None:
    """Remove a saved file with its drafts and its lock, unless it is among `seen` and has changed."""
    target = Path(path).resolve()
    with disk.sole_writer(target):
        if seen is not None:
            seen.check(target)
        target.unlink(missing_ok=True)
    disk.lock_path(target).unlink(missing_ok=True)


@contextlib.contextmanager
def read(path: File, seen: SeenFiles) -> Iterator[Snapshot]:
    """Open a file of this format or an earlier one, and note it in `seen`."""
    with open(path, "rb") as file, contextlib.ExitStack() as stack:
        try:
            # Checksums come first, since NumPy stops reading a member where its header says.
            with zipfile.ZipFile(file) as members:
                if any(member.compress_type for member in members.infolist()) or members.testzip():
                    raise ValueError("a member is compressed or fails its checksum")
            arrays = stack.enter_context(np.lib.npyio.NpzFile(file, allow_pickle=False))
            header = json.loads(arrays["header"].tobytes())
            ours = header.pop("format") == FORMAT
            known = header["version"] in range(1, VERSION + 1)
            if ours and known and set(header.pop("arrays")) != set(arrays) - {"header", "stamp"}:
                raise ValueError("a member is missing")
        except _DAMAGE as error:
            file.seek(0)
            hint = ". It looks like a pickle, which only `pickle.load` opens" if file.read(1) == pickle.PROTO else ""
            raise ValueError(f"{path} is not a saved model, or is truncated or damaged{hint}") from error
        if not ours:
            raise ValueError(f"{path} is not a saved model")
        if not known:
            raise ValueError(
                f"{path} has format {header['version']}, and this release reads up to {VERSION}; "
                "upgrade convex-unlearning"
            )
        seen.expect(path, _stamp(file))
        yield Snapshot(header, arrays)


def _stamp(file: IO[bytes]) -> str:
    """What tells this version of an open file from every other."""
    with contextlib.suppress(*_DAMAGE), np.lib.npyio.NpzFile(file, allow_pickle=False) as members:
        return members["stamp"].tobytes().hex()
    # Format 1 has no stamp, but each of its saves made a new file.
    status = os.fstat(file.fileno())
    return f"file {status.st_ino} of {status.st_mtime_ns}"


def _same_file(one: File, other: File) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False
