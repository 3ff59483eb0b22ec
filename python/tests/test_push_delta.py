"""Other programs read what a push writes to Delta."""

from datetime import date, datetime, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any

import deltalake
import polars as pl
import pyarrow as pa
import pytest
import s3

import firndb
from firndb import Database, Table

Rows = list[dict[str, Any]]
both_forms = pytest.mark.parametrize("plain", [False, True])


def by_id(rows: Any) -> Rows:
    return sorted(pa.table(rows).to_pylist(), key=lambda row: row["id"])


def read(place: Path | str, options: dict[str, str] | None = None) -> Rows:
    """The rows, on which deltalake and Polars agree."""
    table = deltalake.DeltaTable(place, storage_options=options)
    rows = by_id(table.to_pyarrow_table(engine="datafusion"))
    assert by_id(pl.read_delta(str(place), storage_options=options).to_arrow()) == rows
    return rows


def feed(place: Path, version: int, column: str = "status") -> list[tuple[Any, ...]]:
    changes = by_id(deltalake.DeltaTable(place).load_cdf(starting_version=version).read_all())
    return sorted((row["id"], row["_change_type"], row[column]) for row in changes)


@pytest.fixture
def table(db: Database) -> Table:
    return db.create_table("t", [{"id": id, "status": "open"} for id in range(40)])


@pytest.fixture
def lake(tmp_path: Path) -> Path:
    return tmp_path / "lake"


@both_forms
def test_the_table_and_its_feed(db: Database, table: Table, lake: Path, plain: bool) -> None:
    db.push(table, f"delta:{lake}", key="id", plain=plain)
    table.merge([{"id": 1, "status": "paid"}, {"id": 40, "status": "new"}], "id")
    table.delete("id = 2")
    db.push(table, f"delta:{lake}", key="id", plain=plain)
    assert read(lake) == by_id(table.scan())
    assert feed(lake, 1) == [
        (1, "update_postimage", "paid"),
        (1, "update_preimage", "open"),
        (2, "delete", "open"),
        (40, "insert", "new"),
    ]
    assert len(feed(lake, 0)) == 44
    assert deltalake.DeltaTable(lake).protocol().min_reader_version == (1 if plain else 3)


@both_forms
def test_checkpoints_and_compaction(db: Database, table: Table, lake: Path, plain: bool) -> None:
    for id in range(25):
        db.push(table, f"delta:{lake}", key="id", plain=plain)
        table.update({"status": "paid"}, f"id = {id}")
    db.push(table, f"delta:{lake}", key="id", plain=plain)
    assert len(feed(lake, 1)) == 50
    for version in range(20):
        (lake / f"_delta_log/{version:020}.json").unlink()
    assert read(lake) == by_id(table.scan())


@both_forms
def test_changes_of_columns(db: Database, lake: Path, plain: bool) -> None:
    first = pa.table({"id": pa.array([1, 2, 3], pa.int32()), "status": ["open"] * 3, "old": [0] * 3})
    table = db.create_table("t", first)
    db.push(table, f"delta:{lake}", key="id", plain=plain)
    for statement in [
        "ALTER TABLE t ADD COLUMN note TEXT",
        "ALTER TABLE t ADD COLUMN size INT DEFAULT 7",
        "ALTER TABLE t RENAME COLUMN status TO state",
        "ALTER TABLE t ALTER COLUMN id SET DATA TYPE BIGINT",
        "ALTER TABLE t DROP COLUMN old",
        "DELETE FROM t WHERE id = 2",
    ]:
        db.sql(statement)
        db.push(table, f"delta:{lake}", key="id", plain=plain)
        assert read(lake) == by_id(table.scan()), statement
    assert feed(lake, 1, table.columns[1]) == [(2, "delete", "open")]
    assert len(feed(lake, 0, table.columns[1])) == 4


@both_forms
def test_types_and_their_statistics(db: Database, lake: Path, plain: bool) -> None:
    moment = datetime(2024, 5, 6, 7, 8, 9, 123456)
    flat = {
        "flag": pa.array([True, None]),
        "small": pa.array([255, None], pa.uint8()),
        "huge": pa.array([2**64 - 1, None], pa.uint64()),
        "single": pa.array([0.1, None], pa.float32()),
        "double": pa.array([float("inf"), 1.5]),
        "price": pa.array([Decimal("12345678901234567890123456.78"), None], pa.decimal128(38, 2)),
        "text": pa.array(["é" * 100, None], pa.large_string()),
        "raw": pa.array([b"\0\xff", None]),
        "day": pa.array([date(2024, 5, 6), None]),
        "local": pa.array([moment, None], pa.timestamp("us")),
        "instant": pa.array([moment.replace(tzinfo=timezone.utc), None], pa.timestamp("ns", "Asia/Tokyo")),
    }
    nested = {
        "items": pa.array([[1, None], None], pa.large_list(pa.uint16())),
        "point": pa.array([{"x": 1, "tags": ["a"]}, None]),
        "pairs": pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.uint8())),
    }
    rows = pa.table({"id": [1, 2], **flat, **nested})
    db.push(db.create_table("t", rows), f"delta:{lake}", key="id", plain=plain)
    assert read(lake) == rows.to_pylist()
    frame = pl.read_delta(str(lake)).sort("id")
    for name in flat:
        is_first = pl.col(name) == pl.lit(frame[name].head(1)).first()
        assert pl.scan_delta(str(lake)).filter(is_first).collect()["id"].to_list() == [1], name
    assert db.push("t", f"delta:{lake}", key="id", plain=plain, resync=True)["rows"] == 0


def test_a_variant_is_its_json(db: Database, lake: Path) -> None:
    db.sql("""CREATE TABLE t AS SELECT 1 AS "id", PARSE_JSON('{"a": 1}') AS "v" UNION ALL SELECT 2, NULL""")
    db.push("t", f"delta:{lake}", key="id")
    assert read(lake) == [{"id": 1, "v": '{"a":1}'}, {"id": 2, "v": None}]


@both_forms
def test_deltalake_may_tend_the_table_but_not_change_it(
    db: Database, table: Table, lake: Path, plain: bool
) -> None:
    for id in range(3):
        table.update({"status": "paid"}, f"id = {id}")
        db.push(table, f"delta:{lake}", key="id", plain=plain)
    deltalake.DeltaTable(lake).optimize.compact()
    deltalake.DeltaTable(lake).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    deltalake.DeltaTable(lake).create_checkpoint()
    table.delete("id = 1")
    db.push(table, f"delta:{lake}", key="id", plain=plain)
    assert read(lake) == by_id(table.scan())

    deltalake.DeltaTable(lake).update({"status": "'wrong'"}, predicate="id = 9")
    deltalake.DeltaTable(lake).create_checkpoint()
    with pytest.raises(firndb.Error, match="its rows were changed"):
        db.push(table, f"delta:{lake}", key="id", plain=plain)
    assert db.push(table, f"delta:{lake}", key="id", plain=plain, resync=True)["rows"] == 1
    assert read(lake) == by_id(table.scan())


def test_a_resync_takes_over_anothers_table(db: Database, table: Table, lake: Path) -> None:
    deltalake.write_deltalake(lake, pa.table({"id": [1, 1, None], "status": ["open"] * 3}))
    assert db.push(table, f"delta:{lake}", key="id", resync=True)["rows"] == 41
    table.delete("id = 1")
    db.push(table, f"delta:{lake}", key="id")
    assert read(lake) == by_id(table.scan())


def test_in_a_bucket(db: Database, table: Table, url: str, proxy: s3.Proxy, s3_port: int) -> None:
    db.push(table, f"delta:{url}", key="id")
    for id in range(9):
        # A delivery puts five objects, and the commit is the last. Each in turn loses its answer.
        proxy.fail("PUT", "lose the answer", times=int(id < 5), after=id)
        table.update({"status": "paid"}, f"id = {id}")
        assert db.push(table, f"delta:{url}", key="id")["rows"] == 1
    proxy.fail("PUT", "deny")
    table.delete("id = 20")
    with pytest.raises(firndb.Error, match="AccessDenied"):
        db.push(table, f"delta:{url}", key="id")
    proxy.mend()
    db.push(table, f"delta:{url}", key="id")
    options = {name: value for name, value in s3.settings(s3_port).items() if "KEY" in name or "URL" in name}
    assert read(url, {**options, "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1"}) == by_id(table.scan())
