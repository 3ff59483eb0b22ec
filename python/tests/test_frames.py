"""Other libraries' data, in and out."""

from collections.abc import Callable
from typing import Any

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import firndb
from firndb import Database, Table

COLUMNS: dict[str, list[Any]] = {"id": [1, 2], "name": ["é", None], "price": [0.5, 2.0]}
ROWS = [(1, "é", 0.5), (2, None, 2.0)]


class OnlyAnArray:
    def __init__(self, columns: dict[str, list[Any]]) -> None:
        self.__arrow_c_array__ = pa.record_batch(columns).__arrow_c_array__


def relation(columns: dict[str, list[Any]]) -> Any:
    return duckdb.connect().from_arrow(pa.table(columns))


@pytest.mark.parametrize(
    "make", [pa.table, pa.record_batch, pl.DataFrame, pd.DataFrame, relation, OnlyAnArray]
)
def test_each_library_goes_in(db: Database, make: Callable[[Any], Any]) -> None:
    assert db.create_table("made", make(COLUMNS)).scan().to_tuples() == ROWS
    db.sql("CREATE TABLE declared (id INT, name TEXT, price FLOAT)")
    db.table("declared").append(make(COLUMNS))
    assert db.table("declared").scan().to_tuples() == ROWS


@pytest.mark.parametrize("by_sql", [False, True])
def test_each_library_takes_results(db: Database, by_sql: bool) -> None:
    table = db.create_table("t", pa.table(COLUMNS))
    rows = db.sql("SELECT * FROM t") if by_sql else table.scan()
    for arrow in (pa.table(rows), rows.to_arrow(), pa.record_batch(next(rows.batches()))):
        assert [column.to_pylist() for column in arrow.columns] == list(COLUMNS.values())
    assert pl.DataFrame(rows).rows() == rows.to_polars().rows() == ROWS
    assert list(rows.to_pandas().iloc[0]) == list(pd.DataFrame.from_arrow(rows).iloc[0]) == list(ROWS[0])
    assert duckdb.execute("SELECT * FROM rows").fetchall() == ROWS
    assert duckdb.execute('SELECT * FROM "table"').fetchall() == ROWS


def test_a_filtered_frame_leaves_its_index_behind(db: Database) -> None:
    frame = pd.DataFrame({"id": [1, 2, 3, 4]})
    assert db.create_table("t", frame[frame.id != 2]).scan().to_list() == [{"id": 1}, {"id": 3}, {"id": 4}]


def test_a_slice_and_a_column_of_only_null_go_in(orders: Table) -> None:
    orders.overwrite(pa.table({"id": [5, 6, 7], "status": ["a", None, "c"]}).slice(1))
    orders.append(pl.DataFrame({"id": [8], "status": [None]}))
    assert sorted(orders.scan().to_tuples()) == [(6, None), (7, "c"), (8, None)]


def test_results_are_handed_over_without_a_copy(db: Database) -> None:
    batch = next(db.create_table("t", pa.table({"id": range(1000)})).scan().batches())
    before = pa.total_allocated_bytes()
    one, other = pa.record_batch(batch), pa.table(batch)
    assert one.column(0).buffers()[1].address == other.column(0).chunk(0).buffers()[1].address
    assert pa.total_allocated_bytes() - before < 1000


def test_memory_that_its_owner_changes_later_is_not_kept(db: Database) -> None:
    table, memory = db.create_table("t", pa.schema({"n": pa.uint8()})), bytearray([1, 2])
    with db.transaction():
        table.append(pa.table({"n": pa.Array.from_buffers(pa.uint8(), 2, [None, pa.py_buffer(memory)])}))
        memory[0] = 9
    memory[1] = 9
    assert table.scan().to_tuples() == [(1,), (2,)]


def test_invalid_arrow_is_refused(orders: Table) -> None:
    text = pa.array([b"\xff"]).view(pa.string())
    for data in (pa.table({"status": text}), OnlyAnArray({"status": text})):
        with pytest.raises(firndb.InputError, match="UTF"):
            orders.append(data)
    offsets = pa.array([0, 2, 1, 3], pa.int32()).buffers()[1]
    falling = pa.Array.from_buffers(pa.string(), 3, [None, offsets, pa.py_buffer(b"abc")])
    with pytest.raises(firndb.InputError, match="not valid Arrow"):
        orders.append(pa.table({"status": falling}))
    with pytest.raises(firndb.InputError):
        orders.append(pa.array([1]))
    assert orders.version == 0


def test_invalid_arrow_late_in_a_large_table_is_refused(orders: Table) -> None:
    good, bad = pa.repeat("open", 20_000), pa.array([b"\xff"]).view(pa.string())
    with pytest.raises(firndb.InputError, match="status is not valid Arrow"):
        orders.append(pa.table({"status": pa.chunked_array([*[good] * 30, bad, good])}))
    assert orders.version == 0


def test_a_source_that_fails_writes_nothing(orders: Table) -> None:
    batch = pa.record_batch({"id": [3]})

    def batches() -> Any:
        yield batch
        raise ValueError("the source broke")

    with pytest.raises(firndb.InputError, match="the source broke"):
        orders.append(pa.RecordBatchReader.from_batches(batch.schema, batches()))
    assert orders.version == 0


def test_no_library_is_needed(run: Callable[[str], list[str]]) -> None:
    script = """
        import sys, firndb.dbapi
        rows = db.create_table("t", [{"id": 1}]).scan()
        print(rows.to_list(), len(repr(rows)) > 0, firndb.dbapi.connect(db).cursor().execute("SELECT 2").fetchall())
        print({"pyarrow", "polars", "pandas", "numpy", "duckdb", "typing_extensions"} & set(sys.modules))
    """
    assert run(script) == ["[{'id': 1}] True [(2,)]", "set()"]
