"""What the tests share."""

import os
import subprocess
import sys
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

import firndb

# Child processes import the same package.
os.environ["PYTHONPATH"] = str(Path(firndb.__file__).parent.parent)


@pytest.fixture
def db(tmp_path: Path) -> Iterator[firndb.Database]:
    with firndb.open(tmp_path / "db") as database:
        yield database


@pytest.fixture
def orders(db: firndb.Database) -> firndb.Table:
    return db.create_table("orders", [{"id": 1, "status": "open"}, {"id": 2, "status": "open"}])


@pytest.fixture
def run(tmp_path: Path) -> Callable[[str], list[str]]:
    """Runs a script in a process of its own, where `db` is open, and gives the lines that it prints."""

    def lines(script: str) -> list[str]:
        whole = "import firndb\ndb = firndb.open('db')\n" + textwrap.dedent(script)
        command = [sys.executable, "-c", whole]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return lines
