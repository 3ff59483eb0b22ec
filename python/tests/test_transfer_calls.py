"""Running, watching, stopping and removing pulls and pushes, from Python and from the command."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from conftest import require
from local_postgres import Postgres, find_programs

import firndb
from firndb import Database, Table
from firndb.reports import Step

COMMAND = [sys.executable, "-m", "firndb"]
SECRET = "hunter2"


@pytest.fixture(scope="module")
def server() -> Iterator[Postgres]:
    require(find_programs(), "PostgreSQL")
    with Postgres(fsync="off", max_replication_slots="30") as started:
        yield started


@pytest.fixture
def source(server: Postgres, monkeypatch: pytest.MonkeyPatch) -> str:
    """The name of a new database with two items."""
    for variable in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(variable)
    name = f"d{uuid.uuid4().hex}"
    server.sql(f"CREATE DATABASE {name}")
    server.sql("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1), (2)", name)
    return name


@pytest.fixture
def copy(tmp_path: Path) -> Path:
    return tmp_path / "copy.sqlite"


def firn(*arguments: object, status: int = 0) -> str:
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def findings(db: Database, *flags: str) -> list[tuple[str, str]]:
    command = [*COMMAND, "check", str(db.path), "--format=json", *flags]
    done = subprocess.run(command, capture_output=True, check=False)
    found = json.loads(done.stdout)["findings"]
    assert done.returncode == bool(found) and all(each["remedy"] for each in found)
    return [(each["kind"], each["state"]) for each in found]


def ids(copy: Path, table: str = "orders") -> list[int]:
    """The rows' IDs, or none until the push has made the table."""
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(copy)) as reader:
        return [row[0] for row in reader.execute(f"SELECT id FROM {table} ORDER BY id")]
    return []


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def slots(server: Postgres, source: str) -> int:
    return len(server.sql(f"SELECT 1 FROM pg_replication_slots WHERE database = '{source}'"))


def test_a_push_is_run_listed_and_removed(db: Database, orders: Table, copy: Path) -> None:
    url, heard = f"sqlite:{copy}", []
    done = db.push(orders, url, key="id", progress=lambda step: heard.append((step, threading.get_ident())))
    assert done["rows"] == 2 and ids(copy) == [1, 2]
    assert sum(step["rows"] for step, _ in heard if step["kind"] == "committed") == 2
    assert {thread for _, thread in heard} == {threading.get_ident()}
    [listed] = db.pushes()
    assert (listed["name"], listed["tables"], listed["rows"]) == (done["name"], ["MAIN.PUBLIC.orders"], 2)
    assert (listed["lag"], listed["error"], db.pulls()) == (timedelta(0), None, [])

    db.remove_push(orders, url)
    assert (db.pushes(), db.streams(), ids(copy)) == ([], [], [1, 2])
    db.push("orders", url, name="again", target_table="other")
    db.remove_push("again")
    assert (db.pushes(), ids(copy, "other")) == ([], [1, 2])


def test_a_transaction_refuses_a_push(db: Database, orders: Table, copy: Path) -> None:
    with db.transaction(), pytest.raises(firndb.InputError, match="part of a transaction"):
        db.push(orders, f"sqlite:{copy}")
    assert db.pushes() == []


def test_another_thread_stops_a_follower(db: Database, orders: Table, copy: Path) -> None:
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            run = pool.submit(db.push, orders, f"sqlite:{copy}", follow=True, stop=stop)
            wait_for(lambda: ids(copy) == [1, 2])
            orders.append([{"id": 3, "status": "open"}])
            wait_for(lambda: ids(copy) == [1, 2, 3])
        finally:
            stop.set()
        assert run.result()["rows"] == 3


def test_closing_the_database_ends_a_follower(db: Database, orders: Table, copy: Path) -> None:
    with ThreadPoolExecutor(1) as pool:
        try:
            run = pool.submit(db.push, orders, f"sqlite:{copy}", follow=True)
            wait_for(lambda: ids(copy) == [1, 2])
        finally:
            db.close()
        with pytest.raises(firndb.InputError, match="closed"):
            run.result()


def test_an_exception_of_progress_ends_the_run(db: Database, orders: Table, copy: Path) -> None:
    def progress(step: Step) -> None:
        if step["kind"] == "committed":
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        db.push(orders, f"sqlite:{copy}", follow=True, progress=progress)
    assert ids(copy) == [1, 2] and db.push(orders, f"sqlite:{copy}")["rows"] == 0


def test_ctrl_c_ends_a_follower_that_waits(run: Callable[[str], list[str]]) -> None:
    script = """
        import os, signal, threading
        def progress(step):
            if step["kind"] == "committed":
                threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            db.push(db.create_table("t", [{"id": 1}]), "sqlite:copy", follow=True, progress=progress)
        except KeyboardInterrupt:
            print([(push["rows"], push["error"]) for push in db.pushes()])
    """
    assert run(script) == ["[(1, None)]"]


def test_a_pull_is_followed_listed_and_removed(db: Database, server: Postgres, source: str) -> None:
    url, stop = server.url(source), threading.Event()
    assert db.pull(url, "items", name="shop")["rows"] == 2
    with ThreadPoolExecutor(1) as pool:
        try:
            run = pool.submit(db.pull, url, follow=True, stop=stop)
            server.sql("INSERT INTO items VALUES (3)", source)
            wait_for(lambda: len(db.table("items")) == 3)
        finally:
            stop.set()
        assert run.result()["rows"] == 1
    [listed] = db.pulls()
    assert listed["url"] == f"{url}?sslmode=prefer"
    assert (listed["tables"], listed["rows"], listed["error"]) == (db.tables(), 3, None)
    assert listed["lag"] is not None and slots(server, source) == 1
    db.remove_pull("shop")
    assert (db.pulls(), slots(server, source), len(db.table("items")), findings(db)) == ([], 0, 3, [])


def test_the_commands_run_appear_and_remove(
    tmp_path: Path, server: Postgres, source: str, copy: Path
) -> None:
    folder, url, target = tmp_path / "new", server.url(source), f"sqlite:{copy}"
    assert "caught up after 2 rows" in firn("pull", folder, url, "items")
    assert "caught up after 2 rows" in firn("push", folder, "items", target, "--key=id")
    firn("push", folder, "items", f"delta:{tmp_path / 'lake'}", "--plain", "--name=lake")
    assert ids(copy, "items") == [1, 2] and firn("check", folder) == ""
    report = json.loads(firn("inspect", folder, "--format=json"))
    assert [(each["rows"], each["lag_seconds"]) for each in report["pushes"]] == [(2, 0), (2, 0)]
    assert report["pulls"][0]["lag_seconds"] > 0 and report["pulls"][0]["definition"]["url"].startswith(url)
    assert all(words in firn("inspect", folder) for words in ("pulls:", "pushes:", "lag seconds"))

    firn("push", folder, "items", target, "--remove")
    firn("push", folder, "--remove", "--name=lake")
    firn("pull", folder, url, "--remove")
    report = json.loads(firn("inspect", folder, "--format=json"))
    assert (report["pulls"], report["pushes"], report["streams"], slots(server, source)) == ([], [], [], 0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_commands_cleanly(
    db: Database, server: Postgres, source: str, copy: Path, number: signal.Signals
) -> None:
    for words, has_run in [
        (["pull", str(db.path), server.url(source)], db.tables),
        (["push", str(db.path), "items", f"sqlite:{copy}"], lambda: ids(copy, "items")),
    ]:
        with subprocess.Popen([*COMMAND, *words, "--follow"], stdout=subprocess.PIPE, text=True) as follower:
            try:
                wait_for(has_run)
                follower.send_signal(number)
                assert follower.communicate(timeout=60)[0].endswith("stopped after 2 rows\n")
            finally:
                follower.kill()
        assert follower.returncode == 0
    assert findings(db) == []


@pytest.mark.parametrize(
    "line",
    [
        "pull URL db",
        "pull db URL URL",
        "pull db URL --patience=0s",
        "pull db URL --remove",
        "pull db URL --name URL",
        "pull db URL --patience URL",
        "push db URL orders",
        "push db orders URL extra URL",
        "push db orders URL --patience=0s",
        "push db orders URL --remove",
        "push db orders sqlite:copy --key URL",
        "URL",
    ],
)
def test_no_error_has_the_password(
    orders: Table, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, line: str
) -> None:
    monkeypatch.chdir(tmp_path)
    # Nothing can listen on port 0.
    urls = [
        "postgresql://u:{}@127.0.0.1:0/d",
        "postgresql://127.0.0.1:0/d?password={}",
        "nonsense://u:{}@127.0.0.1:0",
    ]
    for url in [*urls, "postgresql://u:{}/#@127.0.0.1:x/d", "host=127.0.0.1 port=0 password={}"]:
        words = [url.format(SECRET) if word == "URL" else word for word in line.split()]
        done = subprocess.run([*COMMAND, *words], capture_output=True, text=True, timeout=120, check=False)
        assert done.returncode in (1, 2) and SECRET not in (done.stdout + done.stderr).lower(), url
    for path in tmp_path.rglob("*"):
        assert SECRET not in path.name and (path.is_dir() or SECRET.encode() not in path.read_bytes())


def test_check_finds_a_push_that_lags_fails_or_has_lost_its_source(
    db: Database, orders: Table, copy: Path
) -> None:
    db.push(orders, f"sqlite:{copy}", key="id")
    assert findings(db, "--lag=0s") == []
    orders.append([{"id": 3, "status": "open"}])
    assert (findings(db), findings(db, "--lag=0s")) == ([], [("push", "behind")])
    copy.write_text("This is no database, though it is long enough to have a header. " * 100)
    with pytest.raises(firndb.Error):
        db.push(orders, f"sqlite:{copy}", patience=0)
    assert findings(db) == [("push", "failed")] and db.pushes()[0]["error"]
    db.drop_table("orders")
    assert findings(db) == [("push", "broken")]


def test_check_finds_a_push_whose_stream_is_stale(tmp_path: Path, copy: Path) -> None:
    with firndb.open(
        tmp_path / "db", clock=firndb.Clock(datetime.now(timezone.utc) - timedelta(days=100))
    ) as db:
        orders = db.create_table("orders", [{"id": 1}])
        db.push(orders, f"sqlite:{copy}")
        orders.append([{"id": 2}])
    assert findings(db) == [("push", "stale")]
    firn("push", db.path, "orders", f"sqlite:{copy}", "--resync")
    assert findings(db) == [] and ids(copy) == [1, 2]


def test_check_finds_a_pull_that_lags_fails_or_has_lost_a_table(
    db: Database, server: Postgres, source: str
) -> None:
    url = server.url(source)
    db.pull(url)
    assert (findings(db), findings(db, "--lag=0s")) == ([], [("pull", "behind")])
    wait_for(lambda: not server.sql("SELECT 1 FROM pg_replication_slots WHERE active"))
    server.sql(
        f"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = '{source}'"
    )
    with pytest.raises(firndb.Error, match="resync"):
        db.pull(url)
    assert findings(db) == [("pull", "failed")]
    db.drop_table("items")
    assert findings(db) == [("pull", "broken")]
    db.pull(url, resync=True)
    assert findings(db) == [] and len(db.table("items")) == 2


@pytest.mark.parametrize("statement", ["DROP SCHEMA d.s", "DROP DATABASE d", "CREATE OR REPLACE SCHEMA d.s"])
def test_a_slot_is_not_left_behind_silently(
    db: Database, server: Postgres, source: str, statement: str
) -> None:
    db.sql("CREATE DATABASE d")
    db.sql("CREATE SCHEMA d.s")
    db.pull(server.url(source), name="d.s.shop", into="d.s")
    [[slot]] = server.sql(f"SELECT slot_name FROM pg_replication_slots WHERE database = '{source}'")
    assert [slot in notice for notice in db.sql(statement).notices] == [True]
    assert findings(db) == [("pull", "abandoned")]


def test_a_removed_pull_leaves_nothing_to_tell_of(db: Database, server: Postgres, source: str) -> None:
    db.sql("CREATE SCHEMA s")
    db.pull(server.url(source), name="s.shop", into="s")
    db.remove_pull(server.url(source))
    assert not db.sql("DROP SCHEMA s").notices and findings(db) == []
