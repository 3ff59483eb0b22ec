"""A push to SQLite beside Python's own `sqlite3`."""

import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import Any

import pytest

import firndb
from firndb import Database, Table
from firndb.reports import Step


def count(copy: Path) -> int:
    with closing(sqlite3.connect(copy)) as reader:
        return reader.execute("SELECT COUNT(*) FROM orders").fetchone()[0]


def test_a_reader_that_closes_meanwhile_loses_no_row(db: Database, orders: Table, tmp_path: Path) -> None:
    copy, stop, seen = tmp_path / "copy.sqlite", threading.Event(), []

    def progress(step: Step) -> None:
        if step["kind"] == "committed" and step["rows"]:
            seen.append(count(copy))
            if len(seen) == 4:
                stop.set()
            else:
                orders.append([{"id": 10 + len(seen), "status": "open"}])

    assert db.push(orders, f"sqlite:{copy}", follow=True, progress=progress, stop=stop)["rows"] == 5
    assert (seen, count(copy)) == ([2, 3, 4, 5], 5)


def test_the_push_has_the_callers_folder_clock_and_errors(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    clock = firndb.Clock()
    with firndb.open("db", clock=clock, exact_names=True) as db:
        orders = db.create_table("orders", [{"id": 1}])
        (elsewhere := tmp_path / "elsewhere").mkdir()
        (elsewhere / "pickle.py").write_text("raise ImportError")
        monkeypatch.chdir(elsewhere)
        assert db.push(orders, "sqlite:copy")["rows"] == count(elsewhere / "copy") == 1
        with pytest.raises(firndb.NotFoundError) as missing:
            db.push("ORDERS", "sqlite:other")
        assert missing.value.errno == 2003
        orders.append([{"id": 2}])
        clock.advance(timedelta(days=100))
        with pytest.raises(firndb.Error, match="is stale"):
            db.push(orders, "sqlite:copy")


def test_a_killed_push_is_an_error(
    db: Database, orders: Table, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    children, start = [], subprocess.Popen

    def spy(*arguments: Any, **options: Any) -> Any:
        children.append(start(*arguments, **options))
        return children[-1]

    monkeypatch.setattr(subprocess, "Popen", spy)
    url = f"sqlite:{tmp_path / 'copy'}"
    with pytest.raises(firndb.StorageError, match="ended with status -9"):
        db.push(orders, url, follow=True, progress=lambda _: children[0].kill())
    db.push(orders, url)
    assert count(tmp_path / "copy") == 2


def test_a_push_ends_with_its_caller(tmp_path: Path) -> None:
    script = """
import firndb, os
db = firndb.open("db")
db.push(db.create_table("t", [{"id": 1}]), "sqlite:copy", follow=True, progress=lambda _: os.kill(os.getpid(), 9))
"""
    # The push shares the caller's standard error, so this waits for both.
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120, check=False)
    assert (done.returncode, done.stderr) == (-signal.SIGKILL, b"")
