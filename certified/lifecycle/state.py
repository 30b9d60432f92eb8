"""Everything that a fitted unlearner holds, and the part of it that may be saved."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from certified.interface import Cost
from certified.lifecycle.files import Snapshot
from certified.lifecycle.ids import ids_from_json, ids_to_json
from certified.lifecycle.index import IndexLabels
from certified.lifecycle.inputs import Id
from certified.lifecycle.records import Records
from certified.lifecycle.shipping import certificate_to_json
from certified.lifecycle.subjects import Subjects

if TYPE_CHECKING:  # Python 3.12 has no defaults for type variables
    SchemaT = TypeVar("SchemaT", default=Any)
    PlanT = TypeVar("PlanT", default=Any)
    ReleaseT = TypeVar("ReleaseT", default=Any)
    SecretT = TypeVar("SecretT", default=Any)
    RecordsT = TypeVar("RecordsT", default=Any)
else:
    SchemaT, PlanT, ReleaseT, SecretT, RecordsT = map(TypeVar, ("SchemaT", "PlanT", "ReleaseT", "SecretT", "RecordsT"))


class State(NamedTuple, Generic[SchemaT, PlanT, ReleaseT, SecretT, RecordsT]):  # noqa: UP046
    """Replaced whole by each request, so that a request takes effect in one assignment.

    The records, labels and subjects change in place. The request's journal undoes that if the assignment never comes.
    """

    records: RecordsT  # `Records`, or an estimator's `SlottedRecords`
    index_labels: IndexLabels
    subjects: Subjects  # `subjects.by_id.get(id)` is a current record's subject, or None if it is its own
    next_id: int  # for the next record that comes without an id
    schema: SchemaT  # how a caller's columns become rows: an estimator's `Schema`, or just a frame's column names
    plan: PlanT  # an estimator's checked settings
    request: int = 0  # the number served
    initial_size: int = 0  # for the paper's algorithms
    release: ReleaseT | None = None  # None once withdrawn
    cost: Cost | None = None
    secret: SecretT = None  # type: ignore[assignment]  # None until rebuilt, which the type must allow


def header_of(state: State, ids: list[Id]) -> dict[str, Any]:
    """Who the records with these `ids` are, the counters and the certificate."""
    header: dict[str, Any] = {
        "request": state.request,
        "initial_size": state.initial_size,
        "next_id": state.next_id,
        "ids": ids_to_json(ids),
        "index": state.index_labels.to_json(ids),
        "subjects": state.subjects.to_json(ids),
    }
    if state.release is not None:
        header["certificate"] = certificate_to_json(state.release.certificate)
    return header


def state_around[S, P, R](
    header: dict[str, Any], ids: list[Id], records: Any, schema: S, plan: P, release: R | None
) -> State[S, P, R, Any, Any]:
    """The state whose `header_of` this is."""
    return State(
        records=records,
        index_labels=IndexLabels.from_json(header["index"], ids),
        subjects=Subjects.from_json(header.get("subjects"), ids),
        next_id=header["next_id"],
        schema=schema,
        plan=plan,
        request=header["request"],
        initial_size=header["initial_size"],
        release=release,
    )


def snapshot_of(state: State) -> Snapshot:
    """The current records in the order they came, the counters and the release. The schema is the caller's to add."""
    ids = state.records.ids
    rows, targets = state.records.everything()
    header = header_of(state, ids) | {"columns": state.records.columns}
    arrays = {"targets": targets}
    if isinstance(rows, np.ndarray):
        arrays["rows"] = rows
    else:
        arrays |= {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr}
    if state.release is not None:
        arrays |= state.release.arrays()
    return Snapshot(header, arrays)


def saved_state[S, P, R](
    snapshot: Snapshot, schema: S, plan: P, release: R | None, store: Callable[[Any, Any, list[Id]], Any] = Records
) -> State[S, P, R, Any, Any]:
    """The state that `snapshot_of` saved, around the parts that only the caller can rebuild."""
    header, arrays = snapshot
    ids = ids_from_json(header["ids"])
    if "rows" in arrays:
        rows = arrays["rows"]
    else:
        parts = arrays["data"], arrays["indices"], arrays["indptr"]
        rows = sparse.csr_array(parts, shape=(len(arrays["targets"]), header["columns"]))
        rows.check_format(full_check=True)
    return state_around(header, ids, store(rows, arrays["targets"], ids), schema, plan, release)
