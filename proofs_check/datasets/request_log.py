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
    names = list(map(cells.folded, frame.columns))
    key = _id_column(names, cells.folded(id_column or "id"))
    keys = cells.text(frame.iloc[:, cells.column(frame, key)])
    options = [cells.text(frame.iloc[:, cells.column(frame, name)]) for name in ACTION_COLUMNS if name in names]
    if not options:
        raise ValueError(f"it needs {wanted}")
    actions = max(options, key=lambda each: each.str.casefold().isin(ADDS).sum())
    if len(frame) == 0:
        raise ValueError("it has no requests")
    adds = actions.str.casefold().map(ADDS)
    rows = pd.Index(ids).get_indexer(keys)
    if adds.isna().any():
        raise ValueError(f"the {actions.name!r} at {cells.where(adds, adds.isna())} is not one of {', '.join(ADDS)}")
    if (rows < 0).any():
        kind = "in the data's id column" if id_column else "a row number of the data, from 0; for other ids give --id"
        raise ValueError(f"the id at {cells.where(keys, rows < 0)} is not {kind}")
    log = Log(rows, adds.to_numpy(bool))
    _refuse_repeats(log, frame.index)
    return log


def _id_column(names: list[str], wanted: str) -> str:
    """The log's column of ids has the name of the data's, or else is called id."""
    # A column "id" beside one like "customer_id" more likely numbers the requests.
    rivals = [name for name in names if name != "id" and (wanted in name or name.endswith("id"))]
    return wanted if wanted in names or rivals else "id"


def _refuse_repeats(log: Log, places: Any) -> None:
    """A record's requests must alternate between adding and deleting."""
    order = np.argsort(log.rows, kind="stable")
    same_record = np.diff(log.rows[order]) == 0
    same_action = log.adds[order[1:]] == log.adds[order[:-1]]
    repeats = order[1:][same_record & same_action]
    if len(repeats):
        first = repeats.min()
        fault = "adds a record that is already there" if log.adds[first] else "deletes a record that is already deleted"
        raise ValueError(f"{places.name} {places[first]} {fault}")
