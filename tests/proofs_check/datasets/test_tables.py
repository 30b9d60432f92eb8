"""A table as people really save it gives the clean file's records, or a message with the cause."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from empirical.data import formats
from proofs_check import run_stream
from proofs_check.datasets import sources
from proofs_check.experiments.stream.requests import Replay

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "key": [f"k{number}" for number in range(60)],
        "income": (rng.normal(size=60) * 2000).round(2),
        "age": np.where(np.arange(60) % 4, rng.integers(18, 80, 60), np.nan),
        "town": rng.choice(["Saint-Lô, Manche", 'the "Hill"', "a;b", "NA", None], 60),
    }
).assign(bought=lambda frame: np.where(frame["income"] > 0, "yes", "no"))
CLEAN = FRAME.to_csv(index=False)
LINES = CLEAN.splitlines(keepends=True)
COLUMNS = {"label": "bought", "id_column": "key"}


def load(tmp_path, content, name="table.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return sources.load(tmp_path / name, **COLUMNS | options)


def written(**columns):
    return FRAME.assign(**{name: FRAME[name].map(form) for name, form in columns.items()}).to_csv(index=False)


def parquet(frame):
    frame.to_parquet(file := io.BytesIO())
    return file.getvalue()


SAVED = {
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "bars": FRAME.to_csv(index=False, sep="|"),
    "all quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "CRLF and a byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": "\n\n"
    + "".join(line + ["", "\n", ",,,,\n", "  \n"][number % 4] for number, line in enumerate(LINES)),
    "a title": "Sales, by customer\nExported:,Monday,,,\n,,,,\n" + CLEAN,
    "a separator hint": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "upper case": LINES[0].upper() + "".join(LINES[1:]),
    "a trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "a saved index": FRAME.to_csv(),
    "a repeated header": "".join(LINES[:30] + LINES[:1] + LINES[30:]),
    "thousands": written(income="{:,.2f}".format),
    "currency": written(income="${:,.2f}".format),
    "padding": written(income=" {} ".format, bought="{} ".format),
    "question marks": written(age=lambda age: "?" if age != age else int(age)),
    "accounting": written(income=lambda value: f" $ {value:,.2f} " if value > 0 else f" $ ({-value:,.2f})"),
    "a line break in the header": CLEAN.replace("income", '"gross\nincome"', 1),
    "files joined, with their marks": "".join([*LINES[:30], "\ufeff" + LINES[0].upper(), *LINES[30:]]),
    "a total without a label": CLEAN + "total,1,,,\n",
}


@pytest.mark.parametrize("how", [*SAVED, "parquet", "parquet with an index", "no header"])
def test_the_same_records(how, tmp_path):
    clean = load(tmp_path, CLEAN)
    if how in SAVED:
        other = load(tmp_path, SAVED[how])
    elif how == "no header":
        other = load(tmp_path, "|a title\n" + "".join(LINES[1:]), header=False, label="5", id_column="1")
    else:
        other = load(tmp_path, parquet(FRAME.set_index("key") if "index" in how else FRAME), "table.parquet")
    np.testing.assert_allclose(other.X, clean.X, atol=1e-12)
    assert (other.y.tolist(), other.classes, other.X.shape) == (clean.y.tolist(), ("no", "yes"), (48, 8))


def test_the_right_values_and_no_training_record_in_the_scales(tmp_path):
    clean, (train, test) = load(tmp_path, CLEAN), formats.held_out(60)
    income, age = (
        (FRAME[name] - FRAME[name][test].mean()) / FRAME[name][test].std(ddof=0) for name in ("income", "age")
    )
    rows = np.column_stack([income, age.fillna(0), age.isna()])[train]
    np.testing.assert_allclose(clean.X[:, :3] / clean.X[:, 3:].sum(axis=1, keepdims=True), rows)
    changed = FRAME.copy()
    changed.loc[train[0], ["income", "town"]] = 1e9, "Elsewhere"
    np.testing.assert_array_equal(load(tmp_path, changed.to_csv(index=False)).X[1:], clean.X[1:])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.encode("cp1252"), {}, "not utf-8 text.*--encoding"),
        (CLEAN.encode("utf-16"), {}, "not utf-8 text"),
        (CLEAN, {"encoding": "nonsense"}, "unknown encoding"),
        (CLEAN, {"label": "sold"}, "is a header with a column 'sold'"),
        (CLEAN, {"id_column": "number"}, "no column 'number'; its columns are 'key'"),
        (CLEAN, {"label": None, "id_column": None}, "for a table, give --label"),
        (CLEAN, {"task": "regression"}, "labels that are finite numbers"),
        ("".join(LINES[1:]), {"label": LINES[1].split(",")[-1].strip(), "id_column": None}, "looks like a record"),
        (CLEAN + "k99,1\n", {}, "line 62 has 2 cells, but line 1 has 5"),
        (CLEAN + "k99,1,2,a,yes,more\n", {}, "line 62 has 6 cells"),
        (CLEAN + 'k99,1,2,"a,yes\nk98,1,2,a,no\n', {}, "line 62 has a stray quotation mark"),
        (CLEAN + "k99,12 euros,2,a,yes\n", {}, "'income' holds numbers, but line 62 has '12 euros'"),
        (CLEAN + "k99,1e999,2,a,yes\n", {}, "infinity.*line 62"),
        (CLEAN + "k5,1,2,a,yes\n", {}, "id at line 62 repeats"),
        (CLEAN + "k99,1,2,a,Yes\n", {}, "differ only in case"),
        (
            written(income=lambda value: f"{int(abs(value)) + 1000:,}", age=lambda _: 3),
            {},
            "reads two ways; give --decimal",
        ),
        ("key;income;bought\n1;1.787;yes\n2;88;no\n", {}, "'1.787', which reads two ways"),
        ("key;price;version;bought\n1;1.200;1.2;yes\n2;950;2.0;no\n", {}, "'1.200', which reads two ways"),
        ('key,w,tags,bought\n1,1.125,"1,2",yes\n2,2,3,no\n', {}, "'1.125', which reads two ways"),
        ('key,w,tags,bought\n1,1.125,"1,2",yes\n2,2,3,no\n', {"decimal": "."}, "'tags' has the other decimal mark"),
        (
            "0,3,Action|Drama\n1,4,War|Crime\n" * 9,
            {"header": False, "label": "1", "id_column": None},
            "give --separator",
        ),
        (written(income=lambda value: "#DIV/0!" if value > 1000 else value), {}, "holds numbers, but line"),
        (parquet(FRAME.assign(town=[[1]] * 60)), {"name": "table.pq"}, "'town' holds lists"),
        (LINES[0], {}, "no records"),
        ("", {}, "none of its first 50 rows"),
        (b"not parquet", {"name": "table.parquet"}, "cannot use .*table.parquet"),
    ],
    ids=lambda each: each if isinstance(each, str) and len(each) < 60 else "",
)
def test_a_message_names_the_cause(content, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, content, **options)


def test_options_settle_what_the_file_cannot(tmp_path):
    np.testing.assert_array_equal(load(tmp_path, CLEAN.encode("cp1252"), encoding="cp1252").X, load(tmp_path, CLEAN).X)
    assert (
        "Read as categories: income, town." in load(tmp_path, CLEAN + "k99,12 euros,2,a,yes\n", text=["income"]).notes
    )
    content = "x,y\n" + "".join(f'"{value}",{number % 2}\n' for number, value in enumerate(["1,000", "2", "3"] * 20))
    large, small = (load(tmp_path, content, label="y", id_column=None, decimal=mark).X for mark in ".,")
    assert np.mean(np.sign(large) == -np.sign(small)) > 0.6


def test_labels_keep_their_spelling_and_missing_ones_are_counted(tmp_path):
    def labelled(name, labels, **options):
        content = f"x,{name}\n" + "".join(f"{number},{labels[number % len(labels)]}\n" for number in range(60))
        return load(tmp_path, content, label=name, id_column=None, **options)

    assert labelled("spam", ["spam", "ham"]).classes == ("ham", "spam")
    assert labelled("y", ["1.1", "1.10"], task="classification").classes == ("1.1", "1.10")
    assert labelled("y", ["NA", "EU"], classes=["NA", "EU"]).classes == ("NA", "EU")
    assert "30 records without a label are left out." in labelled("y", ["a", "b", "\\N", "n/a"], classes=["all"]).notes
    assert "were taken for regression" in labelled("y", range(26)).notes[-1]


def test_two_stray_quotation_marks_swallow_no_records(tmp_path):
    rows = ["text\ty\n", *(f"word\t{number % 2}\n" for number in range(60))]
    rows[10], rows[40] = '"Best TV\t1\n', 'it is 55"\t0\n'
    assert len(load(tmp_path, "".join(rows), label="y", id_column=None).y) == 48


def test_ids_are_not_taken_for_row_numbers(tmp_path):
    (tmp_path / "log.csv").write_text("action,id\ndelete,17\n")
    with pytest.raises(ValueError, match="give --id id"):
        load(tmp_path, CLEAN.replace("key", "ID"), id_column=None, log=tmp_path / "log.csv")


def test_a_tsv_without_quoting_keeps_its_quotation_marks_and_free_text_is_learned(tmp_path):
    content = "".join(
        f'{label}\t"{word}" number {number}\n'
        for number in range(150)
        for label, word in (("spam", "win"), ("ham", "tea"))
    )
    table = load(tmp_path, content, "messages", header=False, label="1", id_column=None)
    assert (len(table.y) + len(table.y_test), table.notes) == (300, ("Read as words: 2.",))
    assert run_stream(["retrain"], data=table, requests=2).runs["retrain"].samples[-1].test_accuracy > 0.95


def test_regression_and_names_that_stay_text(tmp_path):
    frame = FRAME.assign(**{"<b>{0}$\\x$": FRAME["income"] * 2})
    table = load(tmp_path, frame.to_csv(index=False), "<i>{x}.csv", label="income")
    result = run_stream(data=table, requests=20, budget=0.2, steps=400)
    assert (result.ok, "logistic-regression" in result.runs, "Test R²" in result.summary()) == (True, False, True)
    assert result.runs["ridge"].samples[-1].test_accuracy > 0.8
    page = result.write(tmp_path).read_text(encoding="utf-8")
    assert ("<b>" in page, "<i>" in page, "&lt;b&gt;{0}$\\x$" in page) == (False, False, True)


def test_svmlight_stays_sparse(tmp_path):
    X, y = sparse.random_array((60, 40), density=0.3, rng=rng).toarray(), np.arange(60) % 2 * 2 - 1
    dump_svmlight_file(X, y, str(tmp_path / "data.svm"))
    np.savez(tmp_path / "data.npz", X=X, y=y)
    thin, dense = (sources.load(tmp_path / name) for name in ("data.svm", "data.npz"))
    np.testing.assert_allclose(thin.X.toarray(), dense.X)
    runs = [run_stream(["retrain", "ridge"], data=each, requests=8, pattern="influence").runs for each in (thin, dense)]
    assert thin.classes == ("-1", "1")
    assert runs[0]["retrain"].samples[-1].test_accuracy == runs[1]["retrain"].samples[-1].test_accuracy


LOG = "when,action,id\n1,delete,k3\n2,add,k7\n3,delete,k7\n4,add,k3\n5,add,k9\n"


def replay(tmp_path, log, **options):
    (tmp_path / "table.csv").write_text(CLEAN, encoding="utf-8")
    (tmp_path / "log.csv").write_text(log, encoding="utf-8")
    return run_stream(["retrain"], data=tmp_path / "table.csv", requests=tmp_path / "log.csv", **COLUMNS | options)


@pytest.mark.parametrize(
    "log",
    [
        LOG,
        "\ufeffAudit trail\n\n" + LOG.upper().replace("K", "k").replace(",", ";"),
        LOG.replace("id", "key").replace("delete", "erase"),
    ],
)
def test_a_log_is_replayed(log, tmp_path):
    assert replay(tmp_path, log).runs["retrain"].sizes.tolist() == [45, 46, 45, 46, 47]
    table = sources.load(tmp_path / "table.csv", log=tmp_path / "log.csv", **COLUMNS)
    added = [row for _, row in Replay.of(table.log, len(table.y)) if row is not None]
    assert [table.classes[label] for label in table.y[added]] == FRAME["bought"][[7, 3, 9]].tolist()


def test_a_log_of_the_whole_history_starts_from_its_opening_additions(tmp_path):
    result = replay(
        tmp_path, "op,id\n" + "".join(f"{action},k{number}\n" for action in ("add", "delete") for number in range(60))
    )
    assert result.runs["retrain"].sizes.tolist() == list(range(47, 0, -1))
    assert "24 requests for records that are left out or held out" in result.summary()


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (LOG + "6,update,k1\n", {}, "log.csv: the 'action' at line 7"),
        (LOG + "6,delete,k100\n", {}, "id at line 7 is not in the data's id column"),
        (LOG + "6,delete,k7\n", {}, "line 7 deletes a record that is already deleted"),
        (LOG + "6,add,k9\n", {}, "line 7 adds a record that is already there"),
        (LOG, {"id_column": None}, "line 2 is not a row number"),
        (LOG, {"pattern": "add"}, "replayed as it is"),
        ("delete,k3\n", {}, "is a header with an id's column"),
        ("id,key_id,action\nk1,k50,delete\n", {}, "no column 'key'"),
    ],
)
def test_a_bad_log_is_refused_before_anything_runs(log, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        replay(tmp_path, log, **options)
