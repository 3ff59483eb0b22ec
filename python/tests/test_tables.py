"""Writing, reading, time travel and transactions."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any

import pyarrow as pa
import pytest

import firndb
from firndb import Database, Rows, Table


def rows(read: Rows) -> list[tuple[Any, ...]]:
    return sorted(read.to_tuples())


def test_each_write_counts_its_rows_and_makes_a_version(orders: Table) -> None:
    assert (orders.version, orders.num_rows) == (0, 2)
    assert orders.append([{"id": 3, "status": "new"}]) == (1, 0, 0)
    assert orders.merge([{"id": 1, "status": "paid"}, {"id": 4, "status": "new"}], on=["id"]) == (1, 1, 0)
    assert orders.update({"status": "sent"}, [("status", "=", "new")]).updated == 2
    assert orders.delete([("id", "in", [2, 3])]).deleted == 2
    assert rows(orders.scan()) == [(1, "paid"), (4, "sent")]
    assert orders.mirror([{"id": 1, "status": "paid"}, {"id": 5, "status": "new"}], on="id") == (1, 0, 1)
    assert orders.overwrite([{"id": 9, "status": "x"}]) == (1, 0, 2)
    assert orders.version == 6
    assert [(it["version"], it["inserted"], it["deleted"]) for it in orders.history(2)] == [
        (6, 1, 2),
        (5, 1, 1),
    ]


def test_a_key_that_a_dict_lacks_is_not_null(orders: Table) -> None:
    orders.merge([{"id": 1}, {"id": 2, "status": None}], on="id")
    assert rows(orders.scan()) == [(1, "open"), (2, None)]


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ([], [1, 2, 3, 4]),
        ([("n", "=", 20)], [2]),
        ([("n", "!=", 20)], [1, 3]),
        ([("n", ">", 10), ("n", "<", 30)], [2]),
        ([("n", ">=", 20), ("n", "<=", 30)], [2, 3]),
        ([("n", "not in", [10, 30])], [2]),
        ([("n", "in", [])], []),
        ([("n", "is", None)], [4]),
        ([("n", "is not", None)], [1, 2, 3]),
    ],
)
def test_filters(db: Database, where: list[tuple[str, str, Any]], ids: list[int]) -> None:
    table = db.create_table("t", pa.table({"id": [1, 2, 3, 4], "n": [10, 20, 30, None]}))
    assert sorted(row["id"] for row in table.scan("id", where)) == ids


def test_a_table_takes_its_options(db: Database) -> None:
    schema = pa.schema({"id": pa.int32()})
    table = db.create_table(
        "t", schema, key="id", favour_size=True, properties={"delta.enableChangeDataFeed": True}
    )
    assert (table.key, table.num_rows, table.scan().types) == (["id"], 0, ["Int32"])
    assert ("delta.enableChangeDataFeed", "true") in db.sql("SHOW TBLPROPERTIES t").to_tuples()
    assert db.tables() == ["MAIN.PUBLIC.t"]
    db.drop_table("t")
    assert db.tables() == []


def test_the_past_is_reached_by_version_time_or_statement(db: Database, orders: Table) -> None:
    statement = db.sql("DELETE FROM orders WHERE id = ?", [1]).statement_id
    time = orders.history()[0]["time"]
    orders.delete([])
    for point in (1, time, statement):
        assert rows(orders.scan("id", at=point)) == [(2,)]
    assert [row[:3] for row in orders.net_changes(0, 1).to_tuples()] == [(1, "open", "DELETE")]
    assert [row[:3] for row in orders.changes(1, columns="id").to_tuples()] == [
        (1, "delete", 1),
        (2, "delete", 2),
    ]
    assert orders.restore(0).inserted == 2
    for bad in (-1, True, datetime.max, "monday"):
        with pytest.raises(firndb.InputError):
            orders.scan(at=bad)


def test_a_block_commits_all_that_its_thread_does(db: Database, orders: Table) -> None:
    with db.transaction() as tx, ThreadPoolExecutor() as pool:
        tx.table("orders").append([{"id": 3}])
        orders.append([{"id": 4}])
        assert db.sql("DELETE FROM orders WHERE id < 4").rows_affected == 3
        assert rows(orders.scan("id")) == [(4,)]
        assert pool.submit(lambda: rows(orders.scan("id"))).result() == [(1,), (2,)]
    assert (orders.version, rows(orders.scan("id"))) == (1, [(4,)])
    with pytest.raises(firndb.InputError, match="has ended"):
        tx.sql("DELETE FROM orders")


def test_an_exception_rolls_a_block_back(db: Database, orders: Table) -> None:
    with pytest.raises(KeyError), db.transaction():
        orders.delete([])
        db.create_table("other", [{"a": 1}])
        raise KeyError
    assert (orders.num_rows, len(db.tables())) == (2, 1)


@pytest.mark.parametrize("statement", ["COMMIT", "ROLLBACK", "CREATE TABLE other (a INT)"])
def test_sql_cannot_end_a_block(db: Database, orders: Table, statement: str) -> None:
    with db.transaction():
        orders.delete([])
        with pytest.raises(firndb.InputError, match="would end the transaction"):
            db.sql(statement)
    assert orders.num_rows == 0


def test_a_failed_inner_block_fails_the_outer(db: Database, orders: Table) -> None:
    with pytest.raises(firndb.InputError, match="has ended"), db.transaction():
        orders.delete([])
        with pytest.raises(KeyError), db.transaction():
            raise KeyError
    assert orders.num_rows == 2


def test_a_write_that_conflicts_repeats_rows_that_come_only_once(db: Database, orders: Table) -> None:
    batch = pa.record_batch({"id": [1], "status": ["mine"]})

    def batches() -> Any:
        yield batch
        orders.update({"status": "theirs"}, [])

    assert orders.merge(pa.RecordBatchReader.from_batches(batch.schema, batches()), on="id") == (0, 1, 0)
    assert rows(orders.scan()) == [(1, "mine"), (2, "theirs")]


def test_it_is_a_conflict_if_they_were_too_many_to_keep(db: Database) -> None:
    table = db.create_table("t", [{"id": 0, "blob": b""}])
    batch = pa.record_batch({"id": [0], "blob": [bytes(65 << 20)]})

    def batches() -> Any:
        yield batch
        yield pa.record_batch({"id": [1], "blob": [b""]})
        table.delete([])

    with pytest.raises(firndb.ConflictError):
        table.merge(pa.RecordBatchReader.from_batches(batch.schema, batches()), on="id")
    assert table.num_rows == 0
