"""A release in a file of its own, with no record and no code."""

import math
from abc import abstractmethod
from dataclasses import asdict
from typing import Any, Self

from certified.lifecycle import files
from certified.lifecycle.files import File, Snapshot
from certified.lifecycle.inputs import Array
from certified.release import Certificate, Release


class ShippableRelease(Release):
    """A release that is plain data."""

    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """What a saved file needs."""

    @abstractmethod
    def _header(self) -> dict[str, Any]:
        """All the rest but the certificate, for JSON."""

    @classmethod
    @abstractmethod
    def _opened(cls, snapshot: Snapshot, certificate: Certificate, **own: Any) -> Self:
        """The release that gave this header and these arrays. `own` has the code that no file holds."""

    def save(self, path: File) -> None:
        """Write the release to a small file, atomically, for `certified.load`.

        The file holds no record, id, subject, `random_state` or code, so it is the thing to ship. It replaces any
        release at `path`, even a later one, so save the model's current `release_`.

        Parameters
        ----------
        path : str or os.PathLike
            Where to write. A link is followed.

        Raises
        ------
        FileExistsError
            If the path holds anything but an earlier release, such as a saved model with its records.
        """
        assert self.certificate is not None
        header = self._header() | {"certificate": certificate_to_json(self.certificate)}
        files.write_release(path, type(self), Snapshot(header, self.arrays()))


def certificate_to_json(certificate: Certificate) -> dict[str, Any]:
    promise = asdict(certificate)
    if math.isinf(promise["epsilon"]):
        promise["epsilon"] = None  # JSON has no infinity
    return promise


def saved_certificate(snapshot: Snapshot) -> Certificate | None:
    """The last release's certificate, or None if the release was withdrawn."""
    promise = snapshot.header.get("certificate")
    if promise is None:
        return None
    if promise["epsilon"] is None:
        promise = promise | {"epsilon": math.inf}
    return Certificate(**promise)
