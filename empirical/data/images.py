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
    """Features are float32, with images as (records, channels, height, width). Labels are positions in `classes`."""

    name: str
    classes: tuple[Any, ...]
    X: Any
    y: Any
    X_test: Any
    y_test: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.X.shape[1:])

    @classmethod
    def of(cls, X: Any, y: Any, X_test: Any = None, y_test: Any = None, *, name: str = "your data") -> "Images":
        """From arrays or CPU tensors. Pixels of 0 to 255 are divided by 255, and a last axis of 1 or 3 is taken for the channels.

        Without a test set, a fifth of the records is held out.
        """
        X = np.asarray(X)
        y = formats.labels(X, np.asarray(y))
        if X_test is None:
            train, test = formats.held_out(len(y))
            X, y, X_test, y_test = X[train], y[train], X[test], y[test]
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
        # Pixels of 0 to 255 are often saved as wider integers or as floats.
        top = 255 if (X.ndim > 2 or X.dtype == np.uint8) and X.min() >= 0 and 127 < X.max() <= 255 else 1
        return cls(
            name, tuple(classes.tolist()), _pixels(X, top), labels[: len(y)], _pixels(X_test, top), labels[len(y) :]
        )

    def subset(self, size: int) -> "Images":
        """With `size` training records and at most as many test records, drawn at random but always the same."""
        kept = np.random.default_rng(0).permutation(len(self.y))[: integer("size", size, 1, len(self.y))]
        tested = np.random.default_rng(0).permutation(len(self.y_test))[:size]
        return replace(self, X=self.X[kept], y=self.y[kept], X_test=self.X_test[tested], y_test=self.y_test[tested])


def _pixels(X: Any, top: int) -> Any:
    if X.ndim == 3:
        X = X[:, None]
    elif X.ndim == 4 and X.shape[3] in (1, 3) and X.shape[1] not in (1, 3):
        X = X.transpose(0, 3, 1, 2)
    return np.divide(X, top, dtype=np.float32, order="C")


def load(
    name: str | os.PathLike[str] = "digits", folder: str | os.PathLike[str] | None = None, *, download: bool = False
) -> Images:
    """scikit-learn's "digits"; "mnist", "fashion-mnist", "cifar-10" or "cifar-100"; or the path of an .npz file.

    The four named sets are read from `folder`, by default ~/.cache/convex-unlearning/NAME. With `download`, files
    that it lacks are fetched from their publishers.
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
    place = Path.home() / ".cache" / "convex-unlearning" / key if folder is None else Path(folder)

    def read() -> Images:
        return Images.of(*(formats.cifar(place, key) if key in formats.CIFAR_FILES else formats.idx(place)), name=key)

    try:
        return read()
    except FileNotFoundError as error:
        if not download:
            raise FileNotFoundError(f"{error}; name the folder that has {key}, or ask for a download") from error
    fetch(SOURCES[key], place)
    return read()
