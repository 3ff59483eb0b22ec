"""What programs written for Snowflake's connector use beyond DB-API, and the fixtures for their tests."""

import io
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas as pd
import pytest

from firndb import Database, dbapi
from firndb.dbapi import Cursor
from firndb.dbapi.pandas_tools import write_pandas

ENDLESS = "SELECT MAX(UUID_STRING()) FROM TABLE(GENERATOR(ROWCOUNT => 100000000000))"


@pytest.fixture
def cursor(db: Database) -> Iterator[Cursor]:
    with dbapi.connect(db) as connection, connection.cursor() as made:
        yield made.execute("CREATE TABLE t (id INT NOT NULL, name TEXT DEFAULT 'none')")


def rows(cursor: Cursor, table: str = "t") -> list[Any]:
    return cursor.execute(f"SELECT * FROM {table} ORDER BY 1").fetchall()


def test_a_cursor_keeps_the_state_of_a_failure(cursor: Cursor) -> None:
    with pytest.raises(dbapi.ProgrammingError):
        cursor.execute("SELECT * FROM absent")
    assert cursor.sqlstate == "42S02"
    assert cursor.execute("SELECT 1").sqlstate is None


def test_describing_runs_nothing(cursor: Cursor) -> None:
    query = "SELECT id, name, 1 / 0 AS x FROM t WHERE id = %s"
    assert cursor.describe(query, (1,)) == cursor.description
    assert [(it.name, it.type_code) for it in cursor.description or ()] == [("ID", 0), ("NAME", 2), ("X", 0)]
    assert cursor.describe("INSERT INTO t VALUES (1, ?)")[0].name == "number of rows inserted"
    assert rows(cursor) == []


def test_a_stream_runs_as_its_cursors_are_taken(cursor: Cursor) -> None:
    script = io.StringIO("INSERT INTO t VALUES (1, ';'); -- next\nDELETE FROM t;")
    cursors = cursor.connection.execute_stream(script, remove_comments=True)
    assert (next(cursors).rowcount, rows(cursor)) == (1, [(1, ";")])
    assert (len(list(cursors)), rows(cursor)) == (1, [])
    assert cursor.connection.execute_string("INSERT INTO t (id) VALUES (2)", return_cursors=False) == []
    assert rows(cursor) == [(2, "none")]


def test_a_timeout_cancels_only_its_statement(cursor: Cursor) -> None:
    with pytest.raises(dbapi.ProgrammingError, match="^000604: .* timeout of 0.05 s"):
        cursor.execute(ENDLESS, timeout=0.05)
    assert cursor.sqlstate == "57014"
    assert cursor.execute("SELECT 1", timeout=600).fetchall() == [(1,)]


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize("mark", ["%s", "?"])
def test_several_statements_give_several_results(cursor: Cursor, count: int, mark: str) -> None:
    script = f"INSERT INTO t VALUES ({mark}, '?'); SELECT id + {mark} FROM t; DELETE FROM t;"
    assert cursor.execute(script, (1, 10), num_statements=count).rowcount == 1
    assert cursor.nextset() is cursor and cursor.fetchall() == [(11,)]
    assert cursor.nextset() is cursor and cursor.nextset() is None


def test_a_wrong_count_of_statements_runs_none(cursor: Cursor) -> None:
    with pytest.raises(dbapi.ProgrammingError, match="^000008: "):
        cursor.execute("INSERT INTO t (id) VALUES (1); SELECT 1", num_statements=1)
    cursor.execute("SELECT 1; SELECT 2", num_statements=2)
    assert rows(cursor) == [] and cursor.nextset() is None


@pytest.mark.parametrize(
    ("values", "one"),
    [
        ("%s, %s", lambda n: (n, f"n{n}")),
        ("%(n)s, 'n' || %(n)s", lambda n: {"n": n}),
        ("?, LOWER(?)", lambda n: [n, f"N{n}"]),
    ],
)
def test_many_rows_are_one_statement(cursor: Cursor, values: str, one: Any) -> None:
    assert cursor.executemany(f"INSERT INTO t VALUES ({values})", map(one, range(10_000))).rowcount == 10_000
    assert cursor.fetchall() == [(10_000,)]
    assert rows(cursor) == [(n, f"n{n}") for n in range(10_000)]


AWARE = datetime(2030, 1, 2, 3, 4, 5, 6, timezone(timedelta(hours=2)))
PLAIN = [None, True, -1, 2**70, 0.1, Decimal("1.50"), "it's \\ %s"]


@pytest.mark.parametrize(
    ("cell", "values"),
    [
        ("%s", [*PLAIN, date(2030, 1, 2), AWARE, time(1, 2), timedelta(hours=30)]),
        ("%s / 3 || '%%'", [1, 0.5, Decimal("1.50"), None]),
        ("HEX_ENCODE(%s)", [b"a", bytearray(b"b"), "c"]),
        ("'2030-01-01'::DATE + INTERVAL %s", ["1 day", "2 days"]),
        ("'<%s>'", [1, 2]),
        ("2 IN (%s)", [[1, 2], [3]]),
    ],
)
def test_many_rows_are_what_each_would_be(cursor: Cursor, cell: str, values: list[object]) -> None:
    cursor.execute("CREATE TABLE u LIKE t")
    cursor.executemany(f"INSERT INTO t VALUES (%s, {cell})", enumerate(values))
    for params in enumerate(values):
        cursor.execute(f"INSERT INTO u VALUES (%s, {cell})", params)
    assert rows(cursor) == rows(cursor, "u")


def test_a_frame_is_written_in_chunks(
    cursor: Cursor, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (scratch := tmp_path / "it's 100% scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    frame = pd.DataFrame({"id": range(5)})
    done = write_pandas(cursor.connection, frame, "t", "main", "public", 2, quote_identifiers=False)
    assert done[:3] == (True, 3, 5) and [file[1:4] for file in done[3]][-1] == ("LOADED", 1, 1)
    assert rows(cursor) == [(n, "none") for n in range(5)]
    assert cursor.execute("SHOW STAGES").fetchall() == [] and list(scratch.iterdir()) == []
    assert write_pandas(cursor.connection, frame[:0], "T", quote_identifiers=False)[::2] == (True, 0)


def test_a_frame_makes_or_replaces_its_table(cursor: Cursor) -> None:
    naive = AWARE.replace(tzinfo=None)
    values = (1, 0.1, 'x"', naive, AWARE, b"\xff", True, Decimal("1.50"), naive.date())
    frame = pd.DataFrame([values], columns=['a "?" %s', *"bcdefghi"])
    for overwrite, count in [(False, 1), (False, 2), (True, 1)]:
        write_pandas(cursor.connection, frame, "my table", auto_create_table=True, overwrite=overwrite)
        assert rows(cursor, '"my table"') == [values] * count
    assert [it.name for it in cursor.description or ()] == list(frame)
    assert len(cursor.execute("SHOW TABLES").fetchall()) == 2


def test_a_bad_row_fails_a_frame_or_is_skipped(cursor: Cursor) -> None:
    cursor.execute("INSERT INTO t VALUES (9, 'old')")
    frame = pd.DataFrame({"ID": ["1", "x"], "NAME": ["a", None]})
    for bad in [frame, frame.rename(columns={"NAME": "OTHER"})[:1]]:
        with pytest.raises(dbapi.ProgrammingError):
            write_pandas(cursor.connection, bad, "T", overwrite=True)
        assert rows(cursor) == [(9, "old")]
    assert write_pandas(cursor.connection, frame, "T", overwrite=True, on_error="continue")[:3] == (
        False,
        1,
        1,
    )
    assert rows(cursor) == [(1, "a")]


def test_the_fixtures_give_each_test_a_database_with_a_clock(tmp_path: Path) -> None:
    (tmp_path / "conftest.py").write_text('pytest_plugins = ["firndb.pytest_plugin"]')
    (tmp_path / "test_it.py").write_text("""
import datetime, firndb, pytest

@pytest.mark.parametrize("again", range(2))
def test_it(firn_db, firn_clock, firn_connection, again):
    firn_connection.execute_string("CREATE TABLE t (a INT); CREATE STREAM s ON TABLE t; INSERT INTO t VALUES (1)")
    firn_clock.advance(datetime.timedelta(days=15))
    with pytest.raises(firndb.StaleStreamError):
        firn_db.sql("SELECT * FROM s")
""")
    command = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path / 'temporary'}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False)
    assert "2 passed" in done.stdout, done.stdout
