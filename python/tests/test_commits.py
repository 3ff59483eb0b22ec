"""What a commit tells, and functions that run again after conflicts."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import firndb
from firndb import Database, InputError, Table, Transaction


def interfere(orders: Table) -> None:
    """Commits a change of every row, from outside this thread's transaction."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(orders.update, {"status": "rival"}, []).result()


def test_a_commit_tells_its_versions_and_time(db: Database, orders: Table) -> None:
    db.create_table("untouched", orders)
    with db.transaction() as tx:
        db.sql("DELETE FROM orders WHERE id = 1")
        with pytest.raises(InputError, match="not committed"):
            _ = tx.committed
    assert tx.committed.versions == {"MAIN.PUBLIC.orders": 1}
    assert tx.committed.time == orders.history()[0]["time"]
    later = db.transaction()
    later.table("orders").delete([])
    assert later.commit().number > tx.committed.number
    assert db.transaction().commit() == (None, None, {})


def test_a_function_runs_again_after_a_conflict(db: Database, orders: Table) -> None:
    attempts = []

    def work(tx: Transaction) -> str:
        attempts.append(tx)
        status = orders.get(id=1)["status"]
        db.sql("UPDATE orders SET status = ? WHERE id = 1", [status + "!"])
        if len(attempts) == 1:
            interfere(orders)
        return status

    assert (db.write(work), orders.get(id=1)["status"]) == ("rival", "rival!")
    assert attempts[1].committed.versions == {"MAIN.PUBLIC.orders": 2}
    with pytest.raises(InputError, match="has ended"):
        attempts[0].tables()


@pytest.mark.parametrize(
    "end, error",
    [
        (lambda tx: 1 / 0, ZeroDivisionError),
        (Transaction.rollback, InputError),
        (Transaction.commit, InputError),
    ],
)
def test_a_function_that_fails_writes_nothing(db: Database, orders: Table, end, error) -> None:
    with pytest.raises(error):
        db.write(lambda tx: (orders.delete([]), end(tx)))
    assert len(orders) == 2


def test_a_function_cannot_be_retried_within_a_transaction(db: Database) -> None:
    with db.transaction(), pytest.raises(InputError, match="within a transaction"):
        db.write(lambda tx: None)


def test_a_timeout_ends_the_attempts(db: Database, orders: Table) -> None:
    with pytest.raises(firndb.WriteTimeoutError):
        db.write(lambda tx: (orders.delete([]), interfere(orders)), timeout=0)
    assert len(orders) == 2


def test_warnings_and_purges_follow_the_commit(db: Database, orders: Table, tmp_path: Path) -> None:
    (tmp_path / "in").mkdir()
    file = tmp_path / "in/a.csv"
    file.write_text("3,new\n")
    db.sql(f"CREATE STAGE files URL = '{file.parent.as_uri()}/'")

    def work(tx: Transaction) -> bool:
        tx.sql("COPY INTO orders FROM @files PURGE = TRUE")
        orders.append([{"id": 4.5}])
        return file.exists()

    with pytest.warns(firndb.ColumnChangeWarning):
        assert db.write(work)
    assert (len(orders), file.exists()) == (4, False)


def test_a_long_write_finishes_beside_short_ones(db: Database, orders: Table) -> None:
    done, committed = threading.Event(), threading.Event()

    def short_writes() -> None:
        while not done.is_set():
            orders.update({"status": "short"}, [("id", "=", 1)])
            committed.set()

    def backfill(_: Transaction) -> None:
        orders.update({"status": "filled"}, [])
        # An attempt loses unless the short writes are made to wait.
        for _round in range(2):
            committed.clear()
            committed.wait(0.2)

    with ThreadPoolExecutor(1) as pool:
        rival = pool.submit(short_writes)
        try:
            db.write(backfill, timeout=60)
        finally:
            done.set()
        rival.result()
    assert orders.get(id=2)["status"] == "filled"


def test_ctrl_c_ends_a_wait_for_anothers_turn(run: Callable[[str], list[str]]) -> None:
    script = """
        import os, signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        table = db.create_table("t", [{"n": 0}])
        has_turn, done, attempts = threading.Event(), threading.Event(), []
        def work(tx):
            attempts.append(table.update({"n": 1}, []))
            if len(attempts) > 2:
                has_turn.set()
                return done.wait()
            rival = threading.Thread(target=table.update, args=({"n": 2}, []))
            rival.start()
            rival.join()
            # A slow attempt earns a long turn.
            time.sleep(len(attempts) - 1)
        holder = threading.Thread(target=db.write, args=(work,))
        holder.start()
        has_turn.wait()
        try:
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            table.update({"n": 3}, [])
        except KeyboardInterrupt:
            print("interrupted", table.scan().to_tuples())
        done.set()
        holder.join()
        print(len(attempts), table.scan().to_tuples())
    """
    assert run(script) == ["interrupted [(2,)]", "3 [(1,)]"]
