"""Enforced keys, indexes, reads by key and in order, and exact names."""

import pickle
import random
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

import firndb
import firndb.dbapi
from firndb import Database, DuplicateKeyError, InputError, Table

ANN, BO = {"id": 1, "email": "ann@x", "town": "Ely"}, {"id": 2, "email": "bo@x", "town": "Ely"}


@pytest.fixture
def users(db: Database) -> Table:
    return db.create_table("users", [ANN, BO], primary_key="id", unique="email", indexes={"by_town": "town"})


def listed(table: Table) -> list[tuple[str, str, list[str]]]:
    return [(index["name"], index["kind"], index["columns"]) for index in table.indexes]


@pytest.mark.parametrize(
    "write, key",
    [
        (lambda db, users: users.append([{"id": 1}]), "primary_key"),
        (lambda db, users: users.append([{"id": 3}, {"id": 3}], returning="id"), "primary_key"),
        (lambda db, users: users.merge([{"id": 3, "email": "bo@x"}]), "unique_email"),
        (lambda db, users: users.overwrite([ANN, ANN | {"id": 2}]), "unique_email"),
        (lambda db, users: users.update({"email": "bo@x"}, "id = 1"), "unique_email"),
        (lambda db, users: users.create_index("one_each", "town", kind="unique"), "one_each"),
        (lambda db, users: db.sql("UPDATE users SET id = 2"), "primary_key"),
        (lambda db, users: db.write(lambda tx: tx.sql("INSERT INTO users (id) VALUES (2)")), "primary_key"),
        (lambda db, users: db.create_table("copy", [ANN, ANN], unique=[["id", "town"]]), "unique_id_town"),
    ],
)
def test_a_repeated_value_is_refused_with_the_keys_name(db: Database, users: Table, write, key: str) -> None:
    with pytest.raises(DuplicateKeyError, match=key) as caught:
        write(db, users)
    assert isinstance(caught.value, InputError)
    assert caught.value.key == pickle.loads(pickle.dumps(caught.value)).key == key
    assert (users.version, db.tables()) == (0, ["MAIN.PUBLIC.users"])


def test_a_repeated_value_is_an_integrity_error(db: Database, users: Table) -> None:
    with pytest.raises(firndb.dbapi.IntegrityError) as caught:
        firndb.dbapi.connect(db).cursor().execute("INSERT INTO users (id) VALUES (%s)", (1,))
    assert (caught.value.errno, caught.value.__cause__.key) == (200001, "primary_key")


def test_indexes_are_listed_made_and_dropped(users: Table) -> None:
    primary = "primary_key", "primary key", ["id"]
    assert listed(users) == [
        primary,
        ("unique_email", "unique", ["email"]),
        ("by_town", "secondary", ["town"]),
    ]
    users.drop_index("unique_email")
    users.drop_index("by_town")
    users.append([ANN | {"id": 3}])
    users.create_index("both", ["town", "email"])
    users.cluster_by("town")
    assert listed(users) == [
        primary,
        ("both", "secondary", ["town", "email"]),
        ("clustering", "clustering", ["town"]),
    ]
    users.cluster_by([])
    assert len(users.indexes) == 2
    with pytest.raises(firndb.NotFoundError):
        users.drop_index("by_town")
    with pytest.raises(InputError, match="'unique'"):
        users.create_index("x", "town", kind="hash")


def test_get_gives_one_row_or_none(db: Database, users: Table) -> None:
    assert (users.get(1), users.get(email="bo@x"), users.get(town="Ely", id=2)) == (ANN, BO, BO)
    assert (users.get(3), users.get(None), users.get(email="cy@x")) == (None, None, None)
    with db.transaction():
        users.delete([("id", "=", 1)])
        users.append([{"id": 3}])
        assert (users.get(1), users.get(3)) == (None, {"id": 3, "email": None, "town": None})


@pytest.mark.parametrize(
    "key, by, cause",
    [
        ((), {}, "a value for each"),
        ((1, 2), {}, "a value for each"),
        (("one",), {}, "can't take"),
        ((1,), {"town": "Ely"}, "not both"),
        ((), {"town": "Ely"}, "2 rows"),
        ((), {"age": 1}, "age"),
    ],
)
def test_get_refuses_what_names_no_single_row(users: Table, key, by, cause: str) -> None:
    with pytest.raises(InputError, match=cause):
        users.get(*key, **by)


@pytest.mark.parametrize(
    "value",
    ["a", b"a", True, 1.5, Decimal("1.50"), date(2026, 1, 2), datetime(2026, 1, 2, tzinfo=timezone.utc)],
)
def test_get_takes_the_values_in_the_keys_order(db: Database, value: object) -> None:
    rows = [{"n": 1, "k": value}, {"n": 2, "k": value}]
    assert db.create_table("t", rows, primary_key=["k", "n"]).get(value, 2) == rows[1]


@pytest.mark.parametrize(
    "kind, value",
    [
        ("TIMESTAMP_TZ", datetime(2026, 1, 2, tzinfo=timezone(timedelta(hours=2)))),
        ("VARIANT", "7"),
        ("OBJECT", {"a": 1}),
    ],
)
def test_get_finds_a_value_as_it_was_written(db: Database, kind: str, value: object) -> None:
    db.sql(f"CREATE TABLE t (n INT, k {kind})")
    table = db.table("t")
    table.append([{"n": 1, "k": value}])
    table.create_index("both", ["k", "n"], kind="primary key")
    assert table.get(k=value) == table.get(value, 1) == table.scan().to_list()[0]


@pytest.mark.parametrize("keys", [{}, {"primary_key": "k"}, {"cluster_by": "k"}])
def test_a_range_comes_in_order_with_either_form_of_filter(db: Database, keys) -> None:
    numbers = random.Random(1).sample(range(20_000), 20_000)
    rows = pa.table({"k": [f"{n:05}" for n in numbers], "n": numbers})
    table = db.create_table("t", rows[:19_990], **keys)
    table.append(rows[19_990:])

    def read(where, **order) -> list[int]:
        return [n for (n,) in table.scan("n", where, order_by="k", **order).to_tuples()]

    assert read(None) == sorted(numbers)
    for where in [("k", ">=", "00100"), ("k", "<", "00200")], "k >= '00100' AND n < 200":
        assert read(where) == list(range(100, 200))
        assert read(where, limit=3) == [100, 101, 102]
        assert read(where, reverse=True, limit=3) == [199, 198, 197]
        assert [len(table.scan(where=where, limit=most)) for most in (0, 7, 500)] == [0, 7, 100]


def test_a_lazy_frames_filter_comes_after_the_limit(users: Table) -> None:
    first = users.scan(order_by="id", limit=1).to_polars(lazy=True)
    assert [len(first.filter(id=id).collect()) for id in (1, 2)] == [1, 0]


@pytest.mark.parametrize("order", [{"reverse": True}, {"limit": -1}, {"order_by": "age"}, {"order_by": []}])
def test_a_bad_order_is_refused(users: Table, order) -> None:
    with pytest.raises(InputError):
        users.scan(**order)


def test_an_append_returns_identity_values_row_for_row(db: Database) -> None:
    db.sql("CREATE TABLE t (id INT AUTOINCREMENT, name TEXT, n INT DEFAULT 7)")
    table = db.table("t")
    table.cluster_by("name")
    returned = table.append(
        [{"name": "z"}, {"name": "a"}, {"name": "m", "n": 1}], returning=["id", "name", "n"]
    )
    assert returned.to_tuples() == [(1, "z", 7), (2, "a", 7), (3, "m", 1)] == sorted(table.scan().to_tuples())
    assert table.append([], returning="id").to_list() == []


def test_exact_names_never_reach_another_case(db: Database) -> None:
    db.create_stream("feed_aB", db.create_table("tenant_aB", [{"id": 1}], key="id"))
    assert db.table("tenant_Ab").get(1) == {"id": 1}
    with firndb.open(db.path, exact_names=True) as exact:
        table, stream, rows = Table(exact, "tenant_Ab"), firndb.Stream(exact, "feed_Ab"), [{"id": 2}]
        for call in (
            lambda: exact.table("tenant_Ab"),
            lambda: exact.table("main.public.tenant_aB"),
            lambda: exact.drop_table("tenant_Ab"),
            lambda: exact.drop_stream("feed_Ab"),
            lambda: exact.optimize("tenant_Ab"),
            lambda: exact.create_stream("s", "tenant_Ab"),
            lambda: exact.write(lambda tx: tx.table("tenant_Ab")),
            lambda: table.append(rows),
            lambda: table.merge(rows),
            lambda: table.delete("true"),
            lambda: table.restore(0),
            lambda: table.get(1),
            lambda: table.scan(at=0),
            lambda: table.changes(0),
            lambda: table.net_changes(0),
            lambda: table.cluster_by("id"),
            lambda: stream.wait(0),
            lambda: stream.consume().__enter__(),
            table.scan,
            table.history,
            stream.read,
            stream.has_data,
            stream.status,
        ):
            with pytest.raises(firndb.NotFoundError):
                call()
        exact.create_table("tenant_Ab", rows, primary_key="id").append([{"id": 3}])
        assert (len(table), len(exact.table("tenant_aB"))) == (2, 1)


def test_salvage_reports_a_key_that_the_saved_rows_break(tmp_path: Path) -> None:
    with firndb.open(tmp_path / "db", background_maintenance=False) as db:
        users = db.create_table("users", [ANN], unique="email")
        users.update({"email": "the lost address"}, [])
        users.append([ANN | {"id": 2}])
    [log] = (it for it in (tmp_path / "db/log").iterdir() if b"the lost address" in it.read_bytes())
    log.write_bytes(log.read_bytes().replace(b"the lost address", b"the torn address"))
    [loss] = (it for it in firndb.salvage(db.path, tmp_path / "out")["losses"] if it["kind"] == "key")
    assert loss["table"] == "MAIN.PUBLIC.users" and "ann@x" in loss["cause"]
