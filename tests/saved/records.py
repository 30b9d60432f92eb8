"""The records that the pickles in this folder were fitted on. Record 3 was then deleted."""

import numpy as np
import pandas as pd
from scipy import sparse


def table():
    """Twelve rows, with labels of two classes and of three."""
    X = np.sin(np.arange(36.0).reshape(12, 3) ** 2).round(3)
    return X, (X[:, 0] > 0).astype(int), np.arange(12) % 3


def frame():
    return pd.DataFrame(table()[0], columns=["a", "b", "c"]).assign(kind=["x", "y", None, "x"] * 3)


def wide():
    return sparse.csr_array(np.pad(table()[0], ((0, 0), (0, 700))))


def mixed():
    """The table of the files in 2/, which were fitted with `subjects=np.arange(12) // 2`. Subject 1 was then forgotten."""
    found = frame().assign(
        when=pd.date_range("2024-01-01", periods=12, freq="9D"),
        note=["late again", "paid in full", "paid late"] * 4,
    )
    found.loc[::4, "b"] = np.nan
    return found
