"""Python and the command follow the rules that SQL does."""

import subprocess
import sys

import pytest

import firndb


@pytest.fixture
def big(db, orders):
    db.sql("CREATE VIEW big AS SELECT id, status FROM orders WHERE id > 1")
    return db.create_stream("big_changes", "big")


def test_a_stream_on_a_view_is_read_acknowledged_and_followed(db, orders, big):
    for n in (3, 4, 5):
        orders.append([{"id": 0, "status": "small"}, {"id": n, "status": "open"}])
    first = big.read("id", max_rows=1)
    assert [row["id"] for row in first] == [3]
    db.acknowledge(first.token)
    replica = db.create_table("replica", [{"id": 2, "status": "open"}])
    orders.update({"status": "paid"}, where=[("id", "=", 2)])
    for step in big.follow(max_rows=1, timeout=0):
        with step as changes:
            replica.apply_changes(changes, on="id")
    assert sorted(replica.scan().to_tuples()) == [(2, "paid"), (4, "open"), (5, "open")]
    assert big.read().to_list() == []


def test_an_exception_leaves_a_views_stream_and_a_broken_one_is_stale(db, orders, big):
    orders.append([{"id": 3, "status": "open"}])
    with pytest.raises(KeyError), big.consume():
        raise KeyError
    assert len(big.read().to_list()) == 1
    db.sql("ALTER TABLE orders RENAME TO old")
    with pytest.raises(firndb.StaleStreamError):
        big.read()


def test_a_default_that_is_an_expression_fills_appends_and_imports(db, tmp_path):
    db.sql(
        "CREATE TABLE t (id INT, loaded TIMESTAMP DEFAULT CURRENT_TIMESTAMP(), tag TEXT DEFAULT UUID_STRING())"
    )
    db.table("t").append([{"id": 1}, {"id": 2}])
    (tmp_path / "more.csv").write_text("id\n3\n4\n")
    subprocess.run(
        [sys.executable, "-m", "firndb", "import", db.path, "t", tmp_path / "more.csv"], check=True
    )
    assert db.sql("SELECT COUNT(loaded), COUNT(DISTINCT loaded), COUNT(DISTINCT tag) FROM t").to_tuples() == [
        (4, 2, 4)
    ]
