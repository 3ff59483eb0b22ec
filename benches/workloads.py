"""One table is loaded, scanned and changed in four ways, and each change is read. src/workloads.rs is the same in Rust."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from measure import READS, Figures, Usage, disk_reads, evict, megabytes, repeated, seconds
from systems import SYSTEMS, Firn, Result, System

SMALL_MERGES = 20
SINGLE_COMMITS = 200
MIN_ROWS = 1000


@dataclass
class Change:
    """What a step writes, one table to a commit, and the rows that those replace."""

    new: list[pa.Table]
    old: list[pa.Table]


def replaced(rows: pa.Table, name: str, values: pa.Array) -> pa.Table:
    return rows.set_column(rows.schema.get_field_index(name), rows.field(name), values)


class Run:
    """One system and one table. Inputs and their digests are made first, so background work gets few pauses."""

    def __init__(self, folder: Path, system: str, file: Path, changed_column: str) -> None:
        self.rows = rows = pq.read_table(file)
        if len(rows) < MIN_ROWS:
            raise ValueError(f"the workloads need at least {MIN_ROWS} rows, not {len(rows)}")
        self.key = rows.column_names[0]
        self.system: System = SYSTEMS[system](folder, self.key)
        self.figures: Figures = {}
        self.checker = duckdb.connect()
        self.done: list[Change] = []

        def updates(positions: list[int], each: int, value: str) -> Change:
            # One pass, since each `take` would copy the table's chunks together.
            taken = rows.take(positions)
            old = [taken.take(list(range(at, at + each))) for at in range(0, len(positions), each)]
            return Change([replaced(it, changed_column, pa.repeat(value, each)) for it in old], old)

        # The amounts shrink only for a trial on a small table.
        large, small = min(len(rows) // 4, 6000), min(len(rows) // 80, 100)
        scattered = random.Random(1).sample(range(len(rows)), 3 * large + SMALL_MERGES * small)
        self.merge = updates(scattered[:large], large, "merged")
        self.small_merges = updates(scattered[large : -2 * large], small, "churned")
        self.cold_merge = updates(scattered[-2 * large : -large], large, "cold")
        self.later_merge = updates(scattered[-large:], large, "later")
        self.append = Change([self.under_new_keys(rows.slice(0, 100_000).combine_chunks(), 1)], [])
        leading = self.under_new_keys(rows.slice(0, SINGLE_COMMITS), 2)
        self.singles = Change([leading.take([row]) for row in range(SINGLE_COMMITS)], [])
        self.loaded_digest = self.digest([rows])

    def under_new_keys(self, rows: pa.Table, nth: int) -> pa.Table:
        keys = rows[self.key]
        is_text = pa.types.is_string(keys.type)
        return replaced(
            rows,
            self.key,
            pc.binary_join_element_wise(keys, str(nth), "") if is_text else pc.add(keys, nth * 10**9),
        )

    def digest(self, result: Result) -> int:
        """The sum of the rows' hashes, over the table's own columns."""
        names = self.rows.column_names
        tables = [pa.table(part).select(names) for part in result if len(part)]
        if not tables:
            return 0
        row = ", ".join(f'"{name}"' for name in names)
        [(total,)] = (
            self.checker.from_arrow(pa.concat_tables(tables)).aggregate(f"sum(hash({row}))").fetchall()
        )
        return int(total)

    def check(self, label: str, read: Callable[[], Result], expected: int) -> None:
        if self.digest(read()) != expected:
            raise RuntimeError(f"{type(self.system).__name__} gave the wrong rows in '{label}'")

    def check_scan(self, label: str) -> None:
        changed = sum(self.digest(change.new) - self.digest(change.old) for change in self.done)
        self.check(label, self.system.scan, self.loaded_digest + changed)

    def load(self) -> None:
        self.figures["load"] = [seconds(lambda: self.system.create(self.rows))]
        self.figures["size, MB"] = [megabytes(self.system.folder)]

    def write(self, change: Change, label: str) -> None:
        self.system.mark()
        write = self.system.upsert if change.old else self.system.append
        self.figures[label] = [seconds(partial(write, rows)) for rows in change.new]
        self.done.append(change)

    def read(self, label: str, times: int = READS) -> None:
        fetched = disk_reads()
        self.figures[label] = repeated(self.system.changes, times)
        if times == 1:
            self.figures[f"{label}: from the disk, MB"] = [disk_reads() - fetched]
        new, old = self.done[-1].new, self.done[-1].old if self.system.gives_old_images else []
        self.check(label, self.system.changes, self.digest(new + old))

    def add_up(self, label: str, write: str, read: str) -> None:
        self.figures[label] = [self.figures[write][0] + self.figures[read][0]]

    def reopen_cold(self) -> None:
        self.system.close()
        evict(self.system.folder)
        self.system.open()


def whole(folder: Path, system: str, file: Path, changed_column: str) -> Figures:
    run = Run(folder, system, file, changed_column)
    figures, usage = run.figures, Usage()
    run.load()
    figures["scan"] = repeated(run.system.scan)
    run.write(run.merge, "merge 6,000 scattered rows")
    run.read("read those changes")
    run.add_up("that merge and that read", "merge 6,000 scattered rows", "read those changes")
    figures["growth from that merge, MB"] = [megabytes(folder) - figures["size, MB"][0]]
    for change, write_label, read_label in [
        (run.small_merges, "merge 100 rows", "read 20 such merges"),
        (run.append, "append 100,000 rows", "read that append"),
        (run.singles, "commit one row", "read 200 such commits"),
    ]:
        run.write(change, write_label)
        run.read(read_label)

    reopenings = [(seconds(run.system.close), seconds(run.system.open)) for _ in range(READS)]
    figures["reopen"] = [opening for _, opening in reopenings]
    figures["scan after all that"] = repeated(run.system.scan)
    run.check_scan("scan after all that")
    if isinstance(run.system, Firn):
        figures["close"] = [max(closing for closing, _ in reopenings)]
        figures["deferred work"] = [seconds(run.system.db.maintain)]
        run.check_scan("deferred work")
    run.system.close()
    return figures | usage.figures()


def short(folder: Path, system: str, file: Path, changed_column: str) -> Figures:
    """The writes that `whole` times only once, the reads with a cold page cache, and a merge that isn't the first."""
    run = Run(folder, system, file, changed_column)
    run.load()
    run.write(run.merge, "merge 6,000 scattered rows")
    run.reopen_cold()
    run.read("read those changes, cold", 1)
    run.add_up("that merge and that cold read", "merge 6,000 scattered rows", "read those changes, cold")
    run.write(run.append, "append 100,000 rows")
    run.reopen_cold()
    run.figures["scan, cold"] = [seconds(run.system.scan)]
    run.check_scan("scan, cold")
    run.write(run.later_merge, "merge 6,000 more")
    run.reopen_cold()
    run.write(run.cold_merge, "merge 6,000, cold")
    run.reopen_cold()
    run.figures["a cold merge and a cold read"] = [
        run.figures["merge 6,000, cold"][0] + seconds(run.system.changes)
    ]
    run.check_scan("merge 6,000, cold")
    run.system.close()
    return run.figures


def favouring_size(folder: Path, file: Path) -> Figures:
    rows = pq.read_table(file)
    Firn(folder, rows.column_names[0]).create(rows, favour_size=True)
    return {"size when favouring size, MB": [megabytes(folder)]}
