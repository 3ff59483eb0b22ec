"""What this machine allows with no table format in the way: the disk, SQLite, Parquet and memory."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from measure import Figures, repeated, seconds

COMMITS = 1000
RECORD = b"r" * 256


def sync_seconds(path: Path) -> list[float]:
    """Write a record into room that is there already, and sync it."""
    with path.open("wb", buffering=0) as file:
        for _ in range(COMMITS):
            file.write(bytes(len(RECORD)))
        os.fsync(file.fileno())
        file.seek(0)

        def commit() -> None:
            file.write(RECORD)
            os.fdatasync(file.fileno())

        return repeated(commit, COMMITS)


def sqlite_seconds(path: Path) -> list[float]:
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("CREATE TABLE orders (key, rest)")
        # No transaction is open, so each row is a commit.
        return repeated(lambda: db.execute("INSERT INTO orders VALUES (?, ?)", (1, "r" * 120)), COMMITS)


def run(folder: Path, file: Path) -> Figures:
    rows = pq.read_table(file)
    parquet = folder / "floor.parquet"
    memory = np.ones(rows.nbytes, dtype=np.uint8)
    return {
        "fdatasync into a prefilled file": sync_seconds(folder / "prefilled"),
        "SQLite, one durable row": sqlite_seconds(folder / "floor.sqlite"),
        "Parquet with zstd, write": [seconds(lambda: pq.write_table(rows, parquet, compression="zstd"))],
        "Parquet with zstd, MB": [parquet.stat().st_size / 1e6],
        "one copy of the table in memory": repeated(memory.copy),
    }
