"""A sample of records in which small clients count as much as large ones."""

import numpy as np
from torch import Tensor

from empirical.lifecycle.records import Records


def even_sample(records: Records, size: int, rng: np.random.Generator) -> Tensor:
    """Draw up to `size` rows, as many from each client as from another while it has them."""
    shuffled = rng.permutation(len(records))
    by_client = shuffled[np.argsort(records.owners[shuffled], kind="stable")]
    owners = records.owners[by_client]
    rank_in_client = np.arange(len(owners)) - np.searchsorted(owners, owners)
    turns = rank_in_client + rng.random(len(owners))  # The fraction breaks ties between clients.
    return records.rows(by_client[np.argsort(turns)[:size]])
