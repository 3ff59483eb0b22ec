"""Reading, consuming and following streams."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import pytest

import firndb
from firndb import Database, Rows, Table


def shown(changes: Rows) -> list[tuple[Any, ...]]:
    return sorted(row[:-1] for row in changes.to_tuples())


def test_reading_moves_nothing_until_it_is_acknowledged(db: Database, orders: Table) -> None:
    stream = db.create_stream("s", orders)
    orders.update({"status": "paid"}, [("id", "=", 1)])
    changes = stream.read()
    assert (
        shown(changes) == shown(stream.read()) == [(1, "open", "DELETE", True), (1, "paid", "INSERT", True)]
    )
    orders.append([{"id": 3}])
    db.acknowledge(changes.token)
    assert shown(stream.read("id")) == [(3, "INSERT", False)]
    assert stream.status()["pending_rows"] == 1


def test_a_stream_takes_its_options(db: Database, orders: Table) -> None:
    orders.delete([("id", "=", 1)])
    assert shown(db.create_stream("a", "orders", at=0).read("id")) == [(1, "DELETE", False)]
    assert shown(db.create_stream("b", "orders", at=0, append_only=True).read()) == []
    assert shown(db.create_stream("c", "orders", initial_rows=True).read("id")) == [(2, "INSERT", False)]
    db.drop_stream("b")
    assert db.streams() == ["MAIN.PUBLIC.a", "MAIN.PUBLIC.c"]


def test_the_offset_moves_with_the_writes_or_neither_happens(db: Database, orders: Table) -> None:
    stream, replica = db.create_stream("s", orders), db.create_table("replica", orders)
    orders.merge([{"id": 2, "status": "paid"}], on="id")
    with pytest.raises(KeyError), stream.consume() as changes:
        replica.apply_changes(changes, on="id")
        raise KeyError
    assert (stream.has_data(), replica.version) == (True, 0)
    with stream.consume() as changes:
        assert replica.apply_changes(changes, on="id") == (0, 1, 0)
    assert not stream.has_data()
    assert sorted(replica.scan().to_tuples()) == [(1, "open"), (2, "paid")]


def test_two_streams_are_consumed_in_one_commit(db: Database, orders: Table) -> None:
    first, second = db.create_stream("a", orders), db.create_stream("b", orders)
    orders.delete([])
    with pytest.raises(KeyError), first.consume():
        with second.consume():
            pass
        raise KeyError
    assert first.has_data() and second.has_data()
    with first.consume(), second.consume():
        pass
    assert not first.has_data() and not second.has_data()


def test_the_later_of_two_consumers_conflicts(db: Database, orders: Table) -> None:
    stream = db.create_stream("s", orders)
    orders.delete([])
    with pytest.raises(firndb.ConflictError), stream.consume() as changes, firndb.open(db.path) as rival:
        orders.append([{"id": 9}])
        rival.acknowledge(changes.token)
    assert orders.num_rows == 0


def test_following_drains_a_backlog_in_steps(db: Database, orders: Table) -> None:
    stream, steps = db.create_stream("s", orders), []
    for number in (3, 4, 5):
        orders.append([{"id": number}])
    for step in stream.follow(max_rows=2, timeout=0):
        with step as changes:
            steps.append(sorted(row["id"] for row in changes))
    assert steps == [[3, 4], [5]]


def test_following_wakes_for_later_commits(db: Database, orders: Table) -> None:
    stream, seen = db.create_stream("s", orders), []
    with ThreadPoolExecutor() as pool:
        pool.submit(orders.append, [{"id": 3}])
        for step in stream.follow(timeout=120):
            with step as changes:
                seen += [row["id"] for row in changes]
            if seen[-1] == 5:
                break
            pool.submit(orders.append, [{"id": seen[-1] + 1}])
    assert seen == [3, 4, 5]
    assert not stream.wait(0.01)


def test_a_transaction_cannot_wait_or_acknowledge(db: Database, orders: Table) -> None:
    stream = db.create_stream("s", orders)
    with stream.consume() as changes:
        for call in (stream.wait, lambda: db.acknowledge(changes.token)):
            with pytest.raises(firndb.InputError, match="within a transaction"):
                call()


def test_a_clock_reaches_staleness(tmp_path: Path) -> None:
    start = datetime(2030, 1, 1, tzinfo=timezone.utc)
    clock = firndb.Clock(start)
    with firndb.open(tmp_path, clock=clock) as db:
        table = db.create_table("t", [{"id": 1}])
        stream = db.create_stream("s", table)
        table.delete([])
        clock.advance(timedelta(days=13))
        assert (clock.now() - start).days == 13
        assert shown(stream.read()) == [(1, "DELETE", False)]
        clock.advance(timedelta(days=2))
        with pytest.raises(firndb.StaleStreamError):
            stream.read()
        with pytest.raises(firndb.NotRetainedError):
            table.scan(at=0)
