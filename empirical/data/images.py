"""Data sets as the networks take them."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from certified.errors import integer
from empirical.data import formats
from empirical.data.download import SOURCES, fetch


@dataclass(frozen=True)
class Images:
    """A data set, divided into training and test records. Get one from `load`, or from `Images.of`.

    Attributes
    ----------
    name : str
        What reports call it.
    classes : tuple
        The original labels, in order.
    X, X_test : ndarray of float32
        The features. Images have shape (records, channels, height, width).
    y, y_test : ndarray of shape (records,)
        The labels, as positions in `classes`.
    """

    name: str
    classes: tuple[Any, ...]
    X: Any
    y: Any
    X_test: Any
    y_test: Any

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one record."""
        return tuple(self.X.shape[1:])

    @classmethod
    def of(cls, X: Any, y: Any, X_test: Any = None, y_test: Any = None, *, name: str = "your data") -> "Images":
        """Make a data set from arrays or CPU tensors.

        Parameters
        ----------
        X : array of shape (records, ...)
            The features. Pixels of 0 to 255 are divided by 255, and an image's last axis of 1 or 3 is taken for its
            channels.
        y : array of shape (records,)
            The labels, of two classes or more.
        X_test, y_test : array, optional
            The test records. Without them, a fifth of the records is held out.
        name : str, default="your data"
            What reports call it.

        Returns
        -------
        Images

        Examples
        --------
        >>> import numpy as np
        >>> from empirical import data
        >>> images = data.Images.of(np.zeros((10, 32, 32, 3)), ["cat", "dog"] * 5)
        >>> images.X.shape, images.classes
        ((8, 3, 32, 32), ('cat', 'dog'))
        """
        X = np.asarray(X)
        y = formats.labels(X, np.asarray(y))
        if X_test is None:
            train, test = formats.held_out(len(y))
            X_test = X[test]
            y_test = y[test]
            X = X[train]
            y = y[train]
        X_test = np.asarray(X_test)
        y_test = formats.labels(X_test, np.asarray(y_test))
        if X.shape[1:] != X_test.shape[1:]:
            raise ValueError(f"training records have shape {X.shape[1:]} and test records {X_test.shape[1:]}")
        classes, labels = np.unique(np.concatenate([y, y_test]), return_inverse=True)
        if classes.dtype.kind == "f":
            raise ValueError("labels must be classes, but some are fractions, NaN or infinite")
        if len(classes) < 2 or 0 in (X.size, X_test.size):
            raise ValueError(f"{name} needs two classes or more, and records to train and to test on")
        if X.dtype.kind not in "biuf" or X_test.dtype.kind not in "biuf":
            raise ValueError("the features must be real numbers")
        scale = _pixel_scale(X)
        return cls(
            name=name,
            classes=tuple(classes.tolist()),
            X=_pixels(X, scale),
            y=labels[: len(y)],
            X_test=_pixels(X_test, scale),
            y_test=labels[len(y) :],
        )

    def subset(self, size: int) -> "Images":
        """Return a smaller data set, drawn at random but always the same.

        Parameters
        ----------
        size : int
            The number of training records. There are at most as many test records.

        Returns
        -------
        Images
        """
        size = integer("size", size, 1, len(self.y))
        train = np.random.default_rng(0).permutation(len(self.y))[:size]
        test = np.random.default_rng(0).permutation(len(self.y_test))[:size]
        return replace(self, X=self.X[train], y=self.y[train], X_test=self.X_test[test], y_test=self.y_test[test])


def _pixel_scale(X: Any) -> int:
    """Return 255 for pixels of 0 to 255, which are often saved as wider integers or as floats, and otherwise 1."""
    could_be_pixels = X.ndim > 2 or X.dtype == np.uint8
    if could_be_pixels and X.min() >= 0 and 127 < X.max() <= 255:
        return 255
    return 1


def _pixels(X: Any, scale: int) -> Any:
    """Return the features over `scale`, with an image's channels first."""
    if X.ndim == 3:
        X = X[:, None]
    elif X.ndim == 4 and X.shape[3] in (1, 3) and X.shape[1] not in (1, 3):
        X = X.transpose(0, 3, 1, 2)
    return np.divide(X, scale, dtype=np.float32, order="C")


def load(
    name: str | os.PathLike[str] = "digits", folder: str | os.PathLike[str] | None = None, *, download: bool = False
) -> Images:
    """Load a data set of images, with pixels in [0, 1].

    Parameters
    ----------
    name : str or path, default="digits"
        "digits" ships with scikit-learn. "mnist" and "fashion-mnist" are read from their four IDX files, compressed
        or not. "cifar-10" and "cifar-100" are read from the binary version, as its archive or unpacked. A path
        that ends in .npz has the arrays x_train, y_train, x_test and y_test, or X and y, of up to 8 GiB.
    folder : str or path, optional
        Where the files of a named data set are, or up to two levels above them. The default is
        ``~/.cache/convex-unlearning/NAME``.
    download : bool, default=False
        Whether to fetch missing files from their publishers. A file is kept only if its SHA-256 is the published one.

    Returns
    -------
    Images

    Examples
    --------
    >>> from empirical import data
    >>> digits = data.load("digits")
    >>> digits.X.shape, digits.X_test.shape
    ((1438, 1, 8, 8), (359, 1, 8, 8))
    """
    key = os.fspath(name).lower()
    if key == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return Images.of(digits.images / 16, digits.target, name="scikit-learn's digits")
    if key not in SOURCES:
        if not key.endswith(".npz"):
            raise ValueError(f"data must be digits, {', '.join(SOURCES)} or an .npz file, not {os.fspath(name)!r}")
        return Images.of(*formats.npz(Path(name)), name=Path(name).name)
    if folder is None:
        folder = Path.home() / ".cache" / "convex-unlearning" / key
    try:
        return _read_published(key, Path(folder))
    except FileNotFoundError as error:
        if not download:
            raise FileNotFoundError(f"{error}; name the folder that has {key}, or ask for a download") from error
    fetch(SOURCES[key], Path(folder))
    return _read_published(key, Path(folder))


def _read_published(name: str, folder: Path) -> Images:
    if name in formats.CIFAR_FILES:
        return Images.of(*formats.cifar(folder, name), name=name)
    return Images.of(*formats.idx(folder), name=name)
