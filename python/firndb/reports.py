"""The types of the dicts that calls report with. A pair of numbers is a range with both ends included."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, TypedDict


class Version(TypedDict):
    """One entry of `Table.history`."""

    version: int
    time: datetime
    operations: list[str]
    inserted: int
    updated: int
    deleted: int
    bytes_added: int
    bytes_removed: int


class Index(TypedDict):
    """One entry of `Table.indexes`, with what its files take on disk.

    Its `kind` is "primary key", "unique", "secondary", "clustering", "declared key" or "implicit".
    """

    name: str
    kind: str
    columns: list[str]
    bytes: int


class StreamStatus(TypedDict):
    """A stream's backlog, and why it can't be read if it can't."""

    pending_rows: int
    oldest_pending: datetime | None
    stale_after: datetime | None
    problem: str | None


class ColumnChange(TypedDict, total=False):
    """One entry of `Stream.column_changes`. Each has a `kind`, the `column` and a `message`.

    "added" also has its `type` and the value of its `old_rows`, "renamed" has `old_name`, "retyped" has `type` and
    `old_type`, "nullable" says whether it is `nullable` now, and "dropped" has no more.
    """

    kind: str
    column: str
    message: str
    type: str
    old_rows: Any
    old_name: str
    old_type: str
    nullable: bool


class IoStats(TypedDict):
    """Running totals of one handle's file access."""

    bytes_read: int
    bytes_written: int
    syncs: int
    partitions_opened: int
    bucket_requests: int
    bucket_bytes_read: int


class Compaction(TypedDict):
    """What `Database.optimize` read and wrote."""

    partitions_read: int
    files_written: int
    rows: int
    bytes_written: int


class Holding(TypedDict):
    """Files that stay, and what holds them. If streams or a clone do, `names` has their names."""

    table: str | None
    holder: str
    names: list[str]
    files: int
    bytes: int


class Collection(TypedDict):
    """What `Database.vacuum` removed and kept."""

    files_removed: int
    bytes_freed: int
    log_bytes: int
    kept: list[Holding]


class Backup(TypedDict):
    """What `Database.backup` copied."""

    commits: int
    files_copied: int
    bytes_copied: int
    files_kept: int
    files_removed: int


class Affected(TypedDict):
    """Versions of a table that need a damaged file."""

    table: str
    versions: tuple[int, int]


class Damage(TypedDict):
    """One fault that `verify` found."""

    file: Path
    byte: int | None
    message: str
    affected: list[Affected]


class Verification(TypedDict):
    """What `verify` checked. The database is sound if `damage` is empty."""

    commits: int
    partitions: int
    bytes_read: int
    damage: list[Damage]
    unchecked: list[str]


class MaintenanceFailure(TypedDict):
    """Maintenance whose last attempt failed. `message` says which work it was, and why it failed."""

    time: datetime
    message: str


class Salvage(TypedDict):
    """What `salvage` saved: tables with their rows, and streams with the tables of their pending changes.

    Each loss has a `kind`: "commits" (with `commits`), "rows" (with `table`, `rows`, `row_ids` and `cause`),
    "changes" (with `stream` and `cause`) or "key", which the saved rows no longer satisfy (with `table` and `cause`).
    """

    tables: list[tuple[str, int]]
    pending: list[tuple[str, str]]
    losses: list[dict[str, Any]]


class Step(TypedDict, total=False):
    """What a pull or a push tells `progress`. Each has a `kind`.

    "copying" has the `table` and its `rows` so far. "committed" has the `rows` that changed, and their `lag` if that
    is known. "waiting", for the other side to come back, and "notice" have a `message`.
    """

    kind: str
    table: str
    rows: int
    lag: timedelta | None
    message: str


class Transferred(TypedDict):
    """The name of the pull or the push that ran, and how many rows this run copied or changed."""

    name: str
    rows: int


class Transfer(TypedDict):
    """One entry of `Database.pulls` or `Database.pushes`.

    `tables` are those that a pull fills, or the one that a push reads. `rows` counts all of its runs. `lag` is None
    where it is unknown, and `error` says why the last run failed, if it did.
    """

    name: str
    url: str
    tables: list[str]
    rows: int
    lag: timedelta | None
    error: str | None
