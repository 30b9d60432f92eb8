"""Saving, loading, pickling and copying, for every unlearner. All four go through one `Snapshot`."""

import sys
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from certified.errors import NotFittedError
from certified.lifecycle import files
from certified.lifecycle.files import File, SeenFiles, Snapshot
from certified.lifecycle.ids import counter_past
from certified.lifecycle.index import IndexLabels
from certified.lifecycle.lock import Guard, exclusive
from certified.lifecycle.naming import LIBRARY, export, public_name
from certified.lifecycle.shipping import ShippableRelease, saved_certificate


class Saveable(ABC):
    """A model that can be saved, pickled and copied. A subclass says how to take a snapshot and how to open one."""

    _guard: Guard
    _seen: SeenFiles  # emptied by a fit, and handed on to whatever takes over the records

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        export(cls)

    @abstractmethod
    def _settings(self) -> dict[str, Any]:
        """The settings as objects, for a pickle or a copy."""

    @abstractmethod
    def _configure(self, settings: dict[str, Any]) -> None:
        """Make an empty instance an unfitted model with these `_settings`."""

    @classmethod
    @abstractmethod
    def _unfitted(cls, snapshot: Snapshot, **own: Any) -> Self:
        """An unfitted model with a file's settings. `own` has the code that no file holds."""

    @abstractmethod
    def _current_snapshot(self) -> Snapshot | None:
        """The fitted state and its settings as plain data, or None before a fit."""

    @abstractmethod
    def _open(self, snapshot: Snapshot) -> None:
        """Take the fitted state from a snapshot in the current format."""

    @classmethod
    def _from_format_1(cls, snapshot: Snapshot) -> Snapshot:
        """Bring an old snapshot up to date. A class whose own part has changed extends this."""
        header = snapshot.header
        labels = IndexLabels(named=True)  # the file does not say whether its numbers are positions
        changes = {"index": labels.to_json([]), "next_id": counter_past(header["next_id"], header["ids"])}
        return Snapshot(header | changes, snapshot.arrays)

    @classmethod
    def _upgraded(cls, snapshot: Snapshot) -> Snapshot:
        # The pickles of format 1 have no version.
        return cls._from_format_1(snapshot) if snapshot.header.get("version", 1) == 1 else snapshot

    def _not_fitted(self) -> NotFittedError:
        return NotFittedError(f"this {type(self).__name__} is not fitted; call fit first")

    @exclusive
    def save(self, path: File) -> None:
        """Write the model to one file, atomically, for `certified.load`.

        The file holds the settings, the current records, the counters and the last release, so it is as sensitive
        as the data. A certified model's holds no secret state. Drafts that killed saves left beside it are removed.

        Parameters
        ----------
        path : str or os.PathLike
            Where to write. A link is followed.

        Raises
        ------
        ChangedFileError
            If this model, or the one it was copied from, read or wrote the file, and it has changed since.
        FileExistsError
            If the path holds a release, which someone may ship.
        """
        snapshot = self._current_snapshot()
        if snapshot is None:
            raise self._not_fitted()
        files.write(path, type(self), snapshot, self._seen)

    @exclusive
    def __getstate__(self) -> tuple[Any, ...]:
        contents = None
        if (snapshot := self._current_snapshot()) is not None:
            arrays = {name: np.asarray(array) for name, array in snapshot.arrays.items()}
            contents = (snapshot.header | {"version": files.VERSION}, arrays)
        return self._settings(), contents, self._seen.stamps.copy()

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        settings, contents, *stamps = saved  # the pickles of format 1 have no stamps
        self._configure(settings)
        self._seen = SeenFiles(*stamps)
        if contents is not None:
            self._open(self._upgraded(Snapshot(*contents)))


def load(path: File, **own: Any) -> Any:
    """Open a model or a release that `save` wrote. No code is read from the file.

    Parameters
    ----------
    path : str or os.PathLike
        The file, from this version of the library or an earlier one.
    **own
        What a file cannot hold: a loss of your own as `loss=`; a pipeline's `steps=`, if any is frozen or your own;
        or an empirical model's architecture as `network=`, with its `device=` if you wish. `empirical`, or a model
        class of your own, must be imported already.

    Returns
    -------
    Unlearner or Release
        Whichever was saved. A model is ready for requests, and remembers the file, so that `save` can refuse to undo
        another's deletion. A release only predicts.

    Raises
    ------
    ValueError
        If the file is damaged, is not a saved model, or has a newer format.
    """
    seen = SeenFiles()
    with files.read(path, seen) as saved:
        if saved.header.get("kind") == files.RELEASE:
            kind = _class_named(saved.header["class"], ShippableRelease, path)
            return kind._opened(saved, saved_certificate(saved), **own)
        cls = _class_named(saved.header["class"], Saveable, path)
        snapshot = cls._upgraded(saved)
        model = cls._unfitted(snapshot, **own)
        model._open(snapshot)
    model._seen = seen
    return model


def _class_named(name: str, base: type, path: File) -> Any:
    """A file never chooses what to import."""
    package, _, short_name = name.partition(".")
    if package in LIBRARY:
        getattr(sys.modules.get(package), short_name, None)  # the library's own classes load on first use
    candidates: list[type] = base.__subclasses__()
    for cls in candidates:
        if public_name(cls) == name:
            return cls
        candidates += cls.__subclasses__()
    raise ValueError(f"{path} holds a {name}; import that class before loading it")
