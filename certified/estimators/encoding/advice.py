"""What a fit warns of: columns of strings that lose their effect, or that may name people. No value is quoted."""

from collections import defaultdict
from collections.abc import Iterator

from certified.estimators.encoding.census import Census
from certified.estimators.encoding.kinds import MANY_VALUES
from certified.estimators.encoding.schema import Schema
from certified.estimators.encoding.terms import column_of, is_blank

_MUCH_POOLED = 1 / 3  # of the records that have a value
_RECORDS_PER_PERSON = 10  # on average; a column with more for each of its values is not taken for an identifier


def column_advice(schema: Schema, census: Census, has_subjects: bool) -> Iterator[str]:
    """At most one message for each column of strings."""
    # By column, the number of records that hold each value.
    listed: dict[int, list[int]] = defaultdict(list)
    pooled: dict[int, list[int]] = defaultdict(list)
    for term, count in census.records.items():
        if not is_blank(term):
            (listed if term in schema.places else pooled)[column_of(term)].append(count)
    for column, name in enumerate(schema.names or ()):
        if not pooled[column]:
            continue
        if not listed[column]:
            yield _unused(name, census.min_frequency, column in schema.text)
        elif column not in schema.text and len(pooled[column]) > MANY_VALUES:
            yield from _mostly_rare(name, listed[column], pooled[column], census.min_frequency, has_subjects)


def _unused(name: object, least: int, is_text: bool) -> str:
    remedy = "Drop it, or lower min_frequency"
    if not is_text:
        remedy = (
            "Drop it if it identifies people, convert it if it holds numbers or dates, name it in `text` if it is "
            "free text, or lower min_frequency"
        )
    return (
        f"no value of column {name!r} is shared by {least} subjects, so it has no effect and the release lists none. "
        f"{remedy}"
    )


def _mostly_rare(name: object, listed: list[int], pooled: list[int], least: int, has_subjects: bool) -> list[str]:
    """One message, or none."""
    values = len(listed) + len(pooled)
    records = sum(listed) + sum(pooled)
    findings = []
    if not has_subjects and len(pooled) > len(listed) and records <= _RECORDS_PER_PERSON * values:
        findings.append(
            f"It looks like an identifier, yet the release lists {len(listed):,} of its values, since each record "
            "counts as a subject. If it identifies people, drop it and pass it as subjects="
        )
    if sum(pooled) >= _MUCH_POOLED * records:
        findings.append(
            f"It has no effect on {sum(pooled) / records:.0%} of the records that have a value. If its values may be "
            "published, lower min_frequency; or else merge them into broader categories"
        )
    if not findings:
        return []
    opening = f"column {name!r} has many rare values: fewer than {least} subjects share {len(pooled):,} of {values:,}"
    return [". ".join([opening, *findings])]
