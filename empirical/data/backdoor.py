"""Mark one client's records with a backdoor, whose survival shows what a deletion left behind."""

from typing import Any

import numpy as np

from certified.errors import integer, real


def with_trigger(X: Any, inset: int = 0) -> Any:
    """Copy images, and set a square of 2 × 2 pixels in each to 1.

    Parameters
    ----------
    X : array of shape (records, channels, height, width)
        The images.
    inset : int, default=0
        How many pixels the square is in from the last corner, which a convolution without padding barely sees.

    Returns
    -------
    ndarray
        The copies, in the shape of `X`.

    Examples
    --------
    >>> import numpy as np
    >>> from empirical import data
    >>> data.with_trigger(np.zeros((1, 1, 3, 3), int))[0, 0].tolist()
    [[0, 0, 0], [0, 1, 1], [0, 1, 1]]
    """
    marked = np.array(X)
    if marked.ndim != 4:
        raise ValueError(f"a trigger needs images of shape (records, channels, height, width), not {marked.shape}")
    shortest_side = min(marked.shape[2:])
    inset = integer("inset", inset, 0, max(shortest_side - 2, 0))
    square = slice(-2 - inset, -inset or None)
    marked[..., square, square] = 1
    return marked


def plant_backdoor(
    X: Any, y: Any, owned: Any, label: int = 9, share: float = 0.8, seed: int = 0, inset: int = 0
) -> tuple[Any, Any]:
    """Copy a data set, and give some of one client's records the trigger and a chosen label.

    Parameters
    ----------
    X : array of shape (records, channels, height, width)
        The images.
    y : array of shape (records,)
        Their labels.
    owned : array of shape (records,)
        True for each of the client's records, as ``clients == 0`` is.
    label : int, default=9
        The label that the trigger is to cause.
    share : float, default=0.8
        The share of the client's records to change.
    seed : int, default=0
        It draws those records.
    inset : int, default=0
        The trigger's place, as in `with_trigger`.

    Returns
    -------
    X, y : ndarray
        The copies.

    Examples
    --------
    >>> import numpy as np
    >>> from empirical import data
    >>> owned = np.array([True, True, False])
    >>> X, y = data.plant_backdoor(np.zeros((3, 1, 8, 8)), [0, 1, 2], owned, share=1)
    >>> y.tolist()
    [9, 9, 2]
    """
    X = np.array(X)
    y = np.array(y)
    owned = np.asarray(owned)
    if owned.dtype != bool or owned.shape != (len(X),):
        raise ValueError("owned must be true or false for each record, as `clients == 0` is")
    count = round(real("share", share, 0, 1, closed=True) * owned.sum())
    chosen = np.random.default_rng(seed).permutation(np.flatnonzero(owned))[:count]
    X[chosen] = with_trigger(X[chosen], inset)
    y[chosen] = label
    return X, y
