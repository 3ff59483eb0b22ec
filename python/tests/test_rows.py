"""Results are lazy, and show safely."""

import pyarrow as pa
import pytest

import firndb
from firndb import Database, Table


def test_a_scan_reads_only_when_asked_and_keeps_its_snapshot(db: Database) -> None:
    table = db.create_table("t", pa.table({"id": pa.arange(0, 4_000_000)}))
    db.close()
    with firndb.open(db.path, background_maintenance=False) as again:
        table = again.table("t")
        before = again.io_stats()
        rows = table.scan()
        reader = pa.RecordBatchReader.from_stream(rows)
        assert again.io_stats()["partitions_opened"] == before["partitions_opened"]
        first = reader.read_next_batch()
        early = again.io_stats()["bytes_read"]
        table.overwrite([{"id": 0}])
        assert first.num_rows + reader.read_all().num_rows == rows.to_arrow().num_rows == 4_000_000
        assert early < again.io_stats()["bytes_read"]
    rows.close()
    with pytest.raises(firndb.InputError, match="closed"):
        rows.to_list()


def test_a_query_too_large_to_finish_gives_its_first_rows(db: Database) -> None:
    db.create_table("t", pa.table({"id": range(10_000)}))
    rows = db.sql("SELECT a.id FROM t a, t b, t c")
    assert repr(rows).endswith("(the first 20 rows)")
    assert 0 <= next(iter(rows))["id"] < 10_000


def test_a_large_result_of_sql_is_read_once(db: Database) -> None:
    db.create_table("t", pa.table({"id": range(3000)}))
    rows = db.sql("SELECT a.id, b.id FROM t a, t b")
    repr(rows)
    assert sum(map(len, rows.batches())) == 9_000_000
    with pytest.raises(firndb.InputError, match="only once"):
        rows.to_arrow()


def test_rows_show_as_a_table(orders: Table) -> None:
    orders.overwrite([{"id": 100, "status": "日本"}, {"id": None, "status": "a\n\x1b[2J\u202e"}])
    assert repr(orders.scan(["status", "id"])).splitlines() == [
        "status           | id",
        "-----------------+-----",
        "日本             | 100",
        r"a\n\x1b[2J\u202e | NULL",
    ]


def test_a_notebook_gets_names_and_values_escaped(db: Database) -> None:
    page = db.create_table("t", [{"<b>": "<script>&"}] * 30).scan()._repr_html_()
    assert "<th>&lt;b&gt;</th>" in page
    assert page.count("<td>&lt;script&gt;&amp;</td>") == 20
    assert "<b>" not in page and "<script>" not in page
