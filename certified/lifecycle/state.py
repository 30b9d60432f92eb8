"""Everything that a fitted unlearner holds, and the part of it that may be saved."""

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from certified.interface import Cost
from certified.lifecycle.files import Snapshot
from certified.lifecycle.inputs import Array
from certified.lifecycle.records import Records
from certified.release import Certificate


class State(NamedTuple):
    """Replaced whole by each request, so that a request takes effect in one assignment."""

    records: Records
    request: int
    next_id: int
    initial_size: int = 0  # for the paper's algorithms
    schema: Any = None  # an estimator's `Schema`; otherwise a DataFrame's column names
    plan: Any = None  # an estimator's checked settings
    release: Any = None  # None once withdrawn
    cost: Cost | None = None
    secret: Any = None  # None until rebuilt

    def snapshot(self) -> Snapshot:
        """The current records in insertion order, the counters and the release."""
        ids = self.records.ids
        rows, targets = self.records.take(ids)
        header: dict[str, Any] = {
            "request": self.request,
            "initial_size": self.initial_size,
            "next_id": self.next_id,
            "columns": self.records.columns,
            "schema": self.schema if isinstance(self.schema, tuple | None) else asdict(self.schema),
            "ids": ids,
        }
        arrays = {"targets": targets}
        if isinstance(rows, np.ndarray):
            arrays["rows"] = rows
        else:
            arrays |= {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr}
        if self.release is not None:
            # JSON has no infinity.
            promise = asdict(self.release.certificate)
            header["certificate"] = promise | {"epsilon": None} if math.isinf(promise["epsilon"]) else promise
            arrays |= self.release.arrays()
        return Snapshot(header, arrays)

    @classmethod
    def restore(cls, snapshot: Snapshot, build: Callable[[Array, Certificate], Any]) -> "State":
        header, arrays = snapshot
        if "rows" in arrays:
            rows = arrays["rows"]
        else:
            parts = arrays["data"], arrays["indices"], arrays["indptr"]
            rows = sparse.csr_array(parts, shape=(len(header["ids"]), header["columns"]))
            rows.check_format(full_check=True)
        release = None
        if promise := header.get("certificate"):
            promise = promise | {"epsilon": math.inf} if promise["epsilon"] is None else promise
            release = build(arrays["params"], Certificate(**promise))
        records = Records(rows, arrays["targets"], header["ids"])
        return cls(records, header["request"], header["next_id"], header["initial_size"], release=release)
