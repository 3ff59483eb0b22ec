"""What this machine allows with no table format in the way: the disk, SQLite, Parquet and memory."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from peers import READS, Figures, best_read, seconds

COMMITS = 1000
RECORD = b"r" * 256


def sync_seconds(path: Path, *, prefilled: bool) -> float:
    """The mean seconds of writing a record and syncing it."""
    with path.open("wb", buffering=0) as file:
        file.write(bytes(COMMITS * len(RECORD) if prefilled else 0))
        os.fsync(file.fileno())
        file.seek(0)

        def commit_all() -> None:
            for _ in range(COMMITS):
                file.write(RECORD)
                os.fdatasync(file.fileno())

        return seconds(commit_all) / COMMITS


def sqlite_seconds(path: Path) -> float:
    """The mean seconds of a durable commit of one row."""
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("CREATE TABLE orders (key, rest)")
        rows = [(key, "r" * 120) for key in range(COMMITS)]
        # No transaction is open, so each row is a commit.
        return seconds(lambda: db.executemany("INSERT INTO orders VALUES (?, ?)", rows)) / COMMITS


def run(folder: Path, orders: pa.Table) -> Figures:
    parquet = folder / "orders.parquet"
    memory = np.ones(orders.nbytes, dtype=np.uint8)
    return {
        "fdatasync into a prefilled file": sync_seconds(folder / "prefilled", prefilled=True),
        "fdatasync into a growing file": sync_seconds(folder / "growing", prefilled=False),
        "SQLite, one durable row": sqlite_seconds(folder / "orders.sqlite"),
        "Parquet with zstd, write": seconds(lambda: pq.write_table(orders, parquet, compression="zstd")),
        "Parquet with zstd, scan": best_read(lambda: len(pq.read_table(parquet)), len(orders)),
        "Parquet with zstd, MB": parquet.stat().st_size / 1e6,
        "Arrow, MB": orders.nbytes / 1e6,
        "Arrow, one copy in memory": min(seconds(memory.copy) for _ in range(READS)),
    }
