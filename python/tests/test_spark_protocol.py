"""The data source's readers and writers, called as Spark calls them, with no Spark to start."""

import pickle
import shutil
from datetime import date
from types import SimpleNamespace

import pyarrow as pa
import pytest
from drift import Replica, dumps, same_rows
from pyspark import TaskContext
from pyspark.sql.pandas.types import from_arrow_schema

import firndb
from firndb.spark._source import FirnSource


def source(folder, **options):
    return FirnSource({"path": str(folder), "table": "orders", **options})


def tasks(writer, rows):
    return [pickle.loads(pickle.dumps(writer)).write(iter(rows.to_batches()))]


def write(db, rows, overwrite, **options):
    rows = pa.table(rows)
    writer = source(db.path, **options).writer(from_arrow_schema(rows.schema), overwrite)
    writer.commit(tasks(writer, rows))


def next_batch(folder, start=None, **options):
    """The IDs in the batch that a query would run after a restart from this offset, and the batch's end."""
    loaded = source(folder, **options)
    reader = loaded.streamReader(loaded.schema())
    start = start or reader.initialOffset()
    end = reader.latestOffset(start, reader.getDefaultReadLimit())
    batches = [batch for part in reader.partitions(start, end) for batch in reader.read(part)]
    return sorted(id for batch in batches for id in batch["id"].to_pylist()), end


def ids(table):
    return sorted(row["id"] for row in table.scan().to_list())


@pytest.mark.parametrize(
    "condition, replaced",
    [
        ("id = 1 or id = 2 and paid", [1]),
        ("(id = 1 or id = 2) and not paid", [2]),
        ("2 < ID", [3]),
        ("id not between 2 and 2", [1, 3]),
        ("paid != true", [2]),
        ("not paid <=> true", [2, 3]),
        ("paid <=> null", [3]),
        ("id not in (1, null)", []),
        ("`the note` in ('it\\'s', \"a\\\\\\u0062\")", [1, 2]),
        ("`the note` = 'it''s' or `the note` is null", [1, 3]),
        ("date >= date '2026-01-02' and date < '2026-01-03'", [2]),
        ("true", [1, 2, 3]),
        ("false", []),
    ],
)
def test_replace_where_reads_sparks_sql(db, condition, replaced):
    days = [date(2026, 1, day) for day in (1, 2, 3)]
    rows = pa.table(
        {"id": [1, 2, 3], "paid": [True, False, None], "the note": ["it's", "a\\b", None], "date": days}
    )
    table = db.create_table("orders", rows)
    write(db, rows.slice(0, 0), True, replaceWhere=condition)
    assert ids(table) == [id for id in (1, 2, 3) if id not in replaced]


@pytest.mark.parametrize(
    "condition", ["", "id =", "id % 2 = 0", "id = status", "year(id) = 1", "id = 1e3", "id = 'a", "(" * 9999]
)
def test_replace_where_refuses_what_it_cannot_read(db, orders, condition):
    with pytest.raises(firndb.InputError, match="The option replaceWhere takes"):
        write(db, {"id": [1]}, True, replaceWhere=condition)


@pytest.mark.parametrize(
    "option, value",
    [
        ("replaceOn", "true"),
        ("replaceUsing", "id"),
        ("targetAlias", "t"),
        ("partitionOverwriteMode", "DYNAMIC"),
        ("dataChange", "false"),
        ("overwriteSchema", "true"),
        ("delta.appendOnly", "true"),
        ("delta.constraints.positive", "id > 0"),
        ("versionAsOf", "0"),
        ("where", "id = 1"),
    ],
)
def test_a_write_refuses_the_options_that_it_cannot_honour(db, orders, option, value):
    with pytest.raises(firndb.InputError, match=f"The option {option} "):
        write(db, {"id": [7], "status": ["new"], "note": ["x"]}, True, **{option: value})
    assert orders.version == 0


@pytest.mark.filterwarnings("ignore::firndb.ColumnChangeWarning")
@pytest.mark.parametrize("seed", range(3))
def test_drifting_dumps_are_written_and_replicated(db, seed):
    first, *later = dumps(seed)
    write(db, pa.Table.from_pylist(first), True)
    replica = Replica(db, db.table("orders"))
    for version, dump in enumerate(later, db.table("orders").version + 1):
        write(db, pa.Table.from_pylist(dump), True, evolve="true")
        assert same_rows(db.table("orders"), dump) and db.table("orders").version == version
        replica.catch_up()


@pytest.mark.parametrize("option", ["evolve", "mergeSchema"])
def test_columns_change_only_with_the_commit_of_the_rows(db, orders, option):
    rows = pa.table({"id": [7.5], "note": ["x"]})
    with pytest.raises(firndb.InputError, match="note.*evolve"):
        write(db, rows, False)
    failed, first, second = (
        source(db.path, **{option: "true"}).writer(from_arrow_schema(rows.schema), False) for _ in range(3)
    )
    failed.abort(tasks(failed, rows))
    written = tasks(first, rows), tasks(second, rows)
    assert orders.version == 0
    with pytest.warns(firndb.ColumnChangeWarning):
        first.commit(written[0])
    assert (orders.version, orders.columns) == (1, ["id", "status", "note"])
    second.commit(written[1])
    assert ids(orders) == [1, 2, 7.5, 7.5]


@pytest.mark.parametrize("option", ["ignoreExtra", "ignore_extra"])
def test_a_write_can_leave_extra_columns_out(db, orders, option):
    write(db, {"id": [7], "note": ["x"]}, False, **{option: "true"})
    assert (ids(orders), orders.columns) == ([1, 2, 7], ["id", "status"])


def test_a_declared_type_goes_by_the_values(db):
    table = db.create_table("orders", pa.schema([pa.field("id", pa.int8(), nullable=False)]))
    write(db, {"id": [7.0]}, False)
    with pytest.raises(firndb.InputError, match="300"):
        write(db, {"id": [300]}, False)
    assert (ids(table), table.schema) == ([7], {"id": "Int8"})


@pytest.mark.parametrize("new, overwrite", [([2, 1], False), ([2, 2], False), ([2, 2], True)])
def test_a_write_that_repeats_a_key_fails_at_its_commit(db, new, overwrite):
    table = db.create_table("orders", [{"id": 1}], primary_key="id")
    with pytest.raises(firndb.DuplicateKeyError) as caught:
        write(db, {"id": new}, overwrite)
    assert (caught.value.key, ids(table)) == ("primary_key", [1])
    write(db, {"id": [2]}, overwrite)
    assert table.get(2) == {"id": 2}


def test_options_that_would_change_nothing_pass(db, orders):
    options = {"mergeSchema": "true", "overwriteSchema": "true", "partitionOverwriteMode": "static"}
    write(db, {"id": [7], "status": ["new"]}, True, dataChange="true", **options)
    assert next_batch(db.path, ignoreChanges="false", maxFilesPerTrigger="1")[0] == [7]


@pytest.mark.parametrize(
    "option", ["skipChangeCommits", "ignoreChanges", "ignoreFileDeletion", "excludeRegex"]
)
def test_a_stream_refuses_the_options_that_it_cannot_honour(db, orders, option):
    with pytest.raises(firndb.InputError, match=f"The option {option} "):
        next_batch(db.path, **{option: "true"})


def test_the_feed_has_deltas_older_name_too(db, orders):
    assert "_change_type" in source(db.path, readChangeData="true").schema().names


@pytest.mark.parametrize("has_write_time_feed", [False, True])
@pytest.mark.parametrize("options", [{}, {"replaceWhere": "id > 2"}])
def test_ignoring_deletes_passes_no_overwrite(db, has_write_time_feed, options):
    properties = {"delta.enableChangeDataFeed": has_write_time_feed}
    orders = db.create_table("orders", [{"id": 0}], properties=properties)
    orders.overwrite([{"id": 1}, {"id": 2}])
    first, offset = next_batch(db.path, ignoreDeletes="true")
    orders.delete([("id", "=", 1)])
    with db.transaction():
        orders.append([{"id": 3}, {"id": 4}])
        orders.delete([("id", "=", 4)])
    second, offset = next_batch(db.path, offset, ignoreDeletes="true")
    assert (first, second) == ([1, 2], [3])
    orders.append([{"id": 5}])
    write(db, {"id": [6]}, True, **options)
    third, offset = next_batch(db.path, offset, ignoreDeletes="true", maxRowsPerTrigger="1")
    assert third == [5]
    with pytest.raises(firndb.InputError, match="replaced in version 5"):
        next_batch(db.path, offset, ignoreDeletes="true")


def restore(backup, folder):
    shutil.rmtree(folder)
    shutil.copytree(backup, folder)


def test_a_sink_notices_that_its_table_or_its_checkpoint_went_back(tmp_path, monkeypatch):
    task = SimpleNamespace(getLocalProperty={"sql.streaming.queryId": "query"}.get)
    monkeypatch.setattr(TaskContext, "get", lambda: task)
    folder = tmp_path / "db"

    def commit(number, overwrite=False):
        rows = pa.table({"id": [number]})
        writer = source(folder).streamWriter(from_arrow_schema(rows.schema), overwrite)
        writer.commit(tasks(writer, rows), number)
        with firndb.open(folder) as db:
            return ids(db.table("orders"))

    commit(0)
    with firndb.open(folder) as db:
        db.backup(tmp_path / "backup")
    assert [commit(1), commit(2), commit(2)] == [[0, 1], [0, 1, 2], [0, 1, 2]]
    with pytest.raises(
        firndb.InputError, match="has this query's batch 2, but the checkpoint is only at batch 1"
    ):
        commit(1)
    restore(tmp_path / "backup", folder)
    with pytest.raises(firndb.InputError, match="lacks this query's batches from 1 to 2"):
        commit(3)
    with firndb.open(folder) as db:
        db.sql('create or replace table "orders" ("id" int)')
    with pytest.raises(firndb.InputError, match="lacks this query's batches from 0 to 2"):
        commit(3)
    assert commit(3, overwrite=True) == [3]


def test_a_source_refuses_an_offset_that_a_restore_undid(tmp_path):
    folder = tmp_path / "db"

    def append(*numbers):
        with firndb.open(folder) as db:
            for number in numbers:
                db.table("orders").append([{"id": number}])

    with firndb.open(folder) as db:
        db.create_table("orders", [{"id": 0}])
    _, kept = next_batch(folder)
    with firndb.open(folder) as db:
        db.backup(tmp_path / "backup")
    append(1, 2)
    _, undone = next_batch(folder, kept)
    restore(tmp_path / "backup", folder)
    # First the new history is shorter than the offset's, and then longer.
    for numbers in ([11], [12, 13, 14, 15]):
        append(*numbers)
        with pytest.raises(firndb.InputError, match="restore from a backup"):
            next_batch(folder, undone)
    assert next_batch(folder, kept)[0] == [11, 12, 13, 14, 15]
