"""A real log of requests: a table with an action and an id in each row, oldest first."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from proofs_check.datasets import cells

ACTION_COLUMNS = "action", "op", "operation", "request", "type", "event"
ADDS = dict.fromkeys(["add", "insert", "+"], True) | dict.fromkeys(["delete", "remove", "erase", "forget", "-"], False)


class Log(NamedTuple):
    rows: Any  # of the data, for each request
    adds: Any


def read(path: Path, ids: Any, id_column: str | None, encoding: str) -> Log:
    """`ids` has each of the data's rows as text. A record is there at the start unless its first request adds it."""
    wanted = f"an id's column and one of {', '.join(ACTION_COLUMNS)}"
    frame = cells.read(path, wanted, ACTION_COLUMNS.__contains__, cells.Layout(encoding=encoding))
    names, key = list(map(cells.folded, frame.columns)), cells.folded(id_column or "id")
    if key not in names:
        # A column "id" beside one like "customer_id" more likely numbers the requests.
        key = key if any(name != "id" and (key in name or name.endswith("id")) for name in names) else "id"
    keys = cells.text(frame.iloc[:, cells.column(frame, key)])
    options = [cells.text(frame.iloc[:, cells.column(frame, name)]) for name in ACTION_COLUMNS if name in names]
    if not options:
        raise ValueError(f"it needs {wanted}")
    actions = max(options, key=lambda each: each.str.casefold().isin(ADDS).sum())
    if len(frame) == 0:
        raise ValueError("it has no requests")
    adds, rows = actions.str.casefold().map(ADDS), pd.Index(ids).get_indexer(keys)
    if adds.isna().any():
        raise ValueError(f"the {actions.name!r} at {cells.where(adds, adds.isna())} is not one of {', '.join(ADDS)}")
    if (rows < 0).any():
        kind = "in the data's id column" if id_column else "a row number of the data, from 0; for other ids give --id"
        raise ValueError(f"the id at {cells.where(keys, rows < 0)} is not {kind}")
    adds = adds.to_numpy(bool)
    order = np.argsort(rows, kind="stable")
    repeats = order[1:][(np.diff(rows[order]) == 0) & (adds[order[1:]] == adds[order[:-1]])]
    if len(repeats):
        fault = (
            "adds a record that is already there" if adds[repeats.min()] else "deletes a record that is already deleted"
        )
        raise ValueError(f"{frame.index.name} {frame.index[repeats.min()]} {fault}")
    return Log(rows, adds)
