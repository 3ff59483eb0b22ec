"""snowflake-connector-python, in both of its major versions."""

import gzip
import json
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from datetime import time as time_of_day
from decimal import Decimal

import pandas as pd
import pyarrow.parquet as pq
import pytest
from snowflake.connector.errors import DatabaseError, OperationalError, ProgrammingError
from snowflake.connector.pandas_tools import write_pandas

VALUES = {
    "7": 7,
    "-12.50::NUMBER(10, 2)": Decimal("-12.50"),
    "12345678901234567890123456789012345678::NUMBER(38, 0)": 12345678901234567890123456789012345678,
    "1.5::FLOAT": 1.5,
    "'snö'": "snö",
    "TRUE": True,
    "TO_BINARY('00ff', 'HEX')": b"\x00\xff",
    "'1969-12-31'::DATE": date(1969, 12, 31),
    "'01:02:03.456'::TIME": time_of_day(1, 2, 3, 456000),
    "'2024-02-29 01:02:03.000004'::TIMESTAMP_NTZ": datetime(2024, 2, 29, 1, 2, 3, 4),
    "'1969-12-31 23:59:58.25'::TIMESTAMP_NTZ": datetime(1969, 12, 31, 23, 59, 58, 250000),
    "'2024-02-29 01:02:03 +00:00'::TIMESTAMP_LTZ": datetime(2024, 2, 29, 1, 2, 3, tzinfo=UTC),
    "'2024-02-29 01:02:03 +02:00'::TIMESTAMP_TZ": datetime(
        2024, 2, 29, 1, 2, 3, tzinfo=timezone(timedelta(hours=2))
    ),
}
ENDLESS = "SELECT SUM(HASH(SEQ8())) FROM TABLE(GENERATOR(ROWCOUNT => 1000000000000))"


def rows(cursor, sql, *arguments):
    return cursor.execute(sql, *arguments).fetchall()


def test_every_type_arrives_with_its_nulls(cursor):
    for text, value in VALUES.items():
        found = rows(cursor, f"SELECT IFF(column1 = 1, {text}, NULL) FROM VALUES (1), (2) ORDER BY column1")
        assert found == [(value,), (None,)], text
    [nested] = rows(cursor, """SELECT PARSE_JSON('"a"'), OBJECT_CONSTRUCT('k', 1), ARRAY_CONSTRUCT(1, 2)""")
    assert [json.loads(text) for text in nested] == ["a", {"k": 1}, [1, 2]]


def test_bound_values_come_back(server):
    values = [7, Decimal("1.25"), 1.5, "it's", True, b"\x00\xff", date(2024, 2, 29), time_of_day(1, 2, 3)]
    values += [datetime(2024, 2, 29, 1, 2, 3, 4), None]
    with server.connect(paramstyle="qmark") as connection:
        cursor = connection.cursor()
        cursor.execute(
            "CREATE TABLE t (a INT, b NUMBER(5, 2), c FLOAT, d TEXT, e BOOLEAN, f BINARY, g DATE, h TIME,"
            " i TIMESTAMP_NTZ, j INT)"
        )
        insert = f"INSERT INTO t VALUES ({', '.join('?' * len(values))})"
        assert cursor.execute(insert, values).rowcount == 1
        cursor.executemany(insert, [values] * 3)
        assert cursor.rowcount == 3
        assert rows(cursor, "SELECT * FROM t WHERE d = ?", ["it's"]) == [tuple(values)] * 4


def test_a_large_result_arrives_whole_and_in_order(cursor):
    cursor.execute(
        "SELECT SEQ8() AS n, REPEAT('x', 100) FROM TABLE(GENERATOR(ROWCOUNT => 200000)) ORDER BY n"
    )
    assert cursor.rowcount == 200000
    assert len(cursor.get_result_batches()) > 1
    assert [row[0] for row in cursor] == list(range(200000))


def test_describing_runs_nothing(cursor):
    cursor.execute("CREATE TABLE t (price NUMBER(9, 2) NOT NULL)")
    [column] = cursor.describe("SELECT price FROM t")
    assert (column.name, column.precision, column.scale) == ("PRICE", 9, 2)
    cursor.describe("INSERT INTO t VALUES (1)")
    assert rows(cursor, "SELECT * FROM t") == []


def test_errors_have_their_codes(server, cursor):
    with pytest.raises(ProgrammingError) as caught:
        cursor.execute("SELECT * FROM missing")
    assert (caught.value.errno, caught.value.sqlstate) == (2003, "42S02")
    with pytest.raises(DatabaseError):
        server.connect(password="wrong")


def test_a_transaction_is_its_session_s_own(server, cursor):
    cursor.execute("CREATE TABLE t (n INT)")
    with server.connect(autocommit=False) as other:
        other.cursor().execute("INSERT INTO t VALUES (1)")
        assert rows(cursor, "SELECT n FROM t") == []
        other.rollback()
        other.cursor().execute("INSERT INTO t VALUES (2)")
        other.commit()
    assert rows(cursor, "SELECT n FROM t") == [(2,)]


def test_several_statements_give_several_results(cursor):
    assert cursor.execute("SELECT 1; SELECT 'a;b'", num_statements=2).fetchall() == [(1,)]
    assert cursor.nextset().fetchall() == [("a;b",)]
    assert cursor.nextset() is None


def test_an_asynchronous_query_is_fetched_later(connection, cursor):
    cursor.execute_async("SELECT 42")
    query = cursor.sfqid
    while connection.is_still_running(connection.get_query_status_throw_if_error(query)):
        time.sleep(0.02)
    cursor.get_results_from_sfqid(query)
    assert cursor.fetchall() == [(42,)]


def test_a_timeout_cancels(cursor):
    with pytest.raises(ProgrammingError) as caught:
        cursor.execute(ENDLESS, timeout=1)
    assert caught.value.sqlstate == "57014"
    assert rows(cursor, "SELECT 1") == [(1,)]


def test_an_asynchronous_query_is_aborted(connection, cursor):
    cursor.execute_async(ENDLESS)
    query = cursor.sfqid
    assert cursor.abort_query(query)
    while connection.is_still_running(connection.get_query_status(query)):
        time.sleep(0.02)
    assert connection.is_an_error(connection.get_query_status(query))


def test_files_go_up_and_down(cursor, tmp_path):
    (tmp_path / "rows.csv").write_text("1\n2\n")
    (tmp_path / "down").mkdir()
    cursor.execute("CREATE TABLE t (n INT)")
    cursor.execute("CREATE STAGE s")
    assert rows(cursor, f"PUT file://{tmp_path}/rows.csv @s/in")[0][6] == "UPLOADED"
    cursor.execute("COPY INTO t FROM @s/in")
    assert rows(cursor, "SELECT n FROM t ORDER BY n") == [(1,), (2,)]
    cursor.execute(f"GET @s/in file://{tmp_path}/down")
    [fetched] = (tmp_path / "down").rglob("rows.csv.gz")
    assert gzip.decompress(fetched.read_bytes()) == b"1\n2\n"


def test_each_file_of_a_wildcard_keeps_its_name(cursor, tmp_path):
    for name in ["a.csv", "b.csv"]:
        (tmp_path / name).write_text(name)
    cursor.execute("CREATE STAGE s")
    cursor.execute(f"PUT file://{tmp_path}/*.csv @s AUTO_COMPRESS = FALSE")
    cursor.execute(f"PUT file://{tmp_path}/*.csv @s")
    assert [row[0] for row in rows(cursor, "LIST @s")] == ["s/a.csv", "s/a.csv.gz", "s/b.csv", "s/b.csv.gz"]


def test_a_staged_file_is_replaced_only_when_asked(cursor, tmp_path):
    put = f"PUT file://{tmp_path}/rows.csv @s"
    cursor.execute("CREATE STAGE s")
    (tmp_path / "rows.csv").write_text("old")
    cursor.execute(put)
    (tmp_path / "rows.csv").write_text("new")
    # Version 4 can't be told to skip a file, so it fails instead.
    with suppress(OperationalError):
        assert rows(cursor, put)[0][6] == "SKIPPED"
    assert rows(cursor, "SELECT $1 FROM @s") == [("old",)]
    cursor.execute(f"{put} OVERWRITE = TRUE")
    assert rows(cursor, "SELECT $1 FROM @s") == [("new",)]


def test_a_compressed_file_keeps_its_name(cursor, tmp_path):
    (tmp_path / "rows.packed").write_bytes(gzip.compress(b"1"))
    cursor.execute("CREATE STAGE s")
    cursor.execute(f"PUT file://{tmp_path}/rows.packed @s SOURCE_COMPRESSION = GZIP")
    assert [row[0] for row in rows(cursor, "LIST @s")] == ["s/rows.packed"]


def test_the_server_s_files_are_out_of_reach(cursor, tmp_path):
    with pytest.raises(ProgrammingError, match="outside the places"):
        cursor.execute(f"CREATE STAGE s URL = 'file://{tmp_path}'")


def test_unloaded_parquet_has_the_compression_asked_for(cursor, tmp_path):
    cursor.execute("CREATE STAGE s FILE_FORMAT = (TYPE = PARQUET COMPRESSION = GZIP)")
    cursor.execute("COPY INTO @s FROM (SELECT 1 AS n)")
    cursor.execute(f"GET @s file://{tmp_path}")
    [file] = tmp_path.glob("*.gz.parquet")
    assert pq.read_metadata(file).row_group(0).column(0).compression == "GZIP"


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_frame_goes_in_and_out(connection, cursor, overwrite):
    frame = pd.DataFrame({"ID": [1, 2, 3], "NAME": ["a", None, "c"], "PRICE": [0.5, 1.5, None]})
    frame["SEEN"] = pd.to_datetime(["2024-01-01 01:02:03", None, "1969-01-01 00:00:00"]).as_unit("ns")
    outcome = write_pandas(
        connection,
        frame,
        "T",
        auto_create_table=True,
        overwrite=overwrite,
        chunk_size=2,
        use_logical_type=True,
    )
    assert outcome[:3] == (True, 2, 3)
    found = cursor.execute("SELECT * FROM t ORDER BY id").fetch_pandas_all()
    pd.testing.assert_frame_equal(found, frame, check_dtype=False)
    assert list(cursor.execute("SELECT * FROM t WHERE FALSE").fetch_pandas_all()) == list(frame)


def test_a_number_that_widens_in_a_late_chunk_can_be_fetched(cursor):
    query = f"SELECT IFF(SEQ8() < 150000, 1, {10**20}) FROM TABLE(GENERATOR(ROWCOUNT => 200000))"
    assert sum(number for (number,) in cursor.execute(query)) == 150_000 + 50_000 * 10**20
    assert cursor.execute(query).fetch_arrow_all().num_rows == 200_000


def test_the_server_runs_a_task_that_calls_a_procedure(cursor):
    for statement in [
        "CREATE TABLE orders (id INT)",
        "CREATE TABLE audit (id INT)",
        "CREATE STREAM fresh ON TABLE orders",
        "CREATE PROCEDURE drain() RETURNS INT AS $$ BEGIN INSERT INTO audit SELECT id FROM fresh; END $$",
        "CREATE TASK keeper WHEN SYSTEM$STREAM_HAS_DATA('fresh') AS CALL drain()",
        "ALTER TASK keeper RESUME",
        "INSERT INTO orders VALUES (7)",
    ]:
        cursor.execute(statement)
    while not (rows := cursor.execute("SELECT id FROM audit").fetchall()):
        time.sleep(0.05)
    assert rows == [(7,)]
