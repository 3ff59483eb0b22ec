"""Databases and transactions."""

from __future__ import annotations

import os
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar, Token
from datetime import datetime
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from . import _frames, _native, _warnings
from ._child_push import Opening
from ._clock import Clock
from ._errors import InputError, MaintenanceWarning
from ._rows import Result
from ._stream import Stream
from ._table import Table
from ._transfers import Transfers
from ._types import Data, Names, Path, Point, listed
from .reports import Backup, Collection, Compaction, IoStats, MaintenanceFailure, Salvage, Verification

if TYPE_CHECKING:
    from typing_extensions import Self

T = TypeVar("T")

# For each database, the transaction whose `with` block this thread or task is in.
_BLOCKS: ContextVar[Mapping[Database, _native.Scope] | None] = ContextVar("firndb", default=None)


def _literal(text: str) -> str:
    """The text as a string of SQL's."""
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def _finder(frames: Mapping[str, Data] | None) -> Callable[[str], object]:
    """Finds a frame by name, among `frames` or else among the variables of the caller of `sql`."""
    if frames is not None:
        return lambda name: _frames.named(name, [frames])
    caller = sys._getframe(2)

    def find(name: str) -> object:
        # A variable for a table is left out, so that it can't stand in for a table that the statement doesn't see.
        scopes = [
            {key: it for key, it in list(scope.items()) if _frames.is_frame(it) and not isinstance(it, Table)}
            for scope in (caller.f_locals, caller.f_globals)
        ]
        return _frames.named(name, scopes)

    return find


class Scope(ABC):
    """The calls that a database and a transaction both have."""

    @abstractmethod
    def _scope(self) -> _native.Scope: ...

    @abstractmethod
    def transaction(self) -> Transaction: ...

    def create_table(
        self,
        name: str,
        data: Data,
        *,
        key: Names = (),
        primary_key: Names = (),
        unique: str | Sequence[Names] = (),
        indexes: Mapping[str, Names] | None = None,
        cluster_by: Names = (),
        favour_size: bool = False,
        properties: Mapping[str, object] | None = None,
        strict: bool = False,
        evolve: bool = False,
    ) -> Table:
        """Creates a table whose version 0 has the columns and rows of `data`.

        `primary_key` is enforced, and so is each item of `unique`: a column, or a list of columns. `key` only names the
        columns that merges will match on. `indexes` has the columns of each secondary index by its name, and
        compaction keeps the rows sorted by `cluster_by`.

        `favour_size` compresses harder. The types of rows count as guesses, which later writes may widen, unless
        `strict` is set. Those of a schema alone are always strict. With `evolve`, a column whose values mix kinds
        becomes text or VARIANT.
        """
        texts = {
            setting: str(value).lower() if isinstance(value, bool) else str(value)
            for setting, value in (properties or {}).items()
        }
        keys = {
            "key": listed(key),
            "primary_key": listed(primary_key),
            "unique": [[unique]] if isinstance(unique, str) else [listed(each) for each in unique],
            "indexes": [(index, listed(columns)) for index, columns in (indexes or {}).items()],
            "cluster_by": listed(cluster_by),
        }
        self._scope().create_table(name, data, keys, favour_size, texts, (strict, evolve))
        return Table(self, name)

    def table(self, name: str) -> Table:
        """The table of this name, which must exist."""
        self._scope().table(name)
        return Table(self, name)

    def tables(self) -> list[str]:
        """The full name of every table."""
        return self._scope().tables()

    def drop_table(self, name: str) -> None:
        """Drops a table. SQL's UNDROP brings it back, within its retention."""
        self._scope().drop_table(name)

    def create_stream(
        self,
        name: str,
        table: str | Table,
        *,
        append_only: bool = False,
        initial_rows: bool = False,
        at: Point | None = None,
    ) -> Stream:
        """Creates a stream that starts now, or `at` a moment in the past.

        With `initial_rows`, it gives the rows that the table had then until it is first consumed.
        """
        source = table.name if isinstance(table, Table) else table
        self._scope().create_stream(name, source, append_only, initial_rows, at)
        return Stream(self, name)

    def stream(self, name: str) -> Stream:
        """The stream of this name, which must exist."""
        self._scope().has_data(name)
        return Stream(self, name)

    def streams(self) -> list[str]:
        """The full name of every stream."""
        return self._scope().streams()

    def drop_stream(self, name: str) -> None:
        """Drops a stream."""
        self._scope().drop_stream(name)


class Commit(NamedTuple):
    """A commit's place among the database's, its time, and the version that it gave each table, by full name.

    A transaction that changed nothing has no number, no time and no versions.
    """

    number: int | None
    time: datetime | None
    versions: dict[str, int]


class Transaction(Scope):
    """Reads the database as it was at its start, plus its own writes. `Database.transaction` starts one."""

    def __init__(self, database: Database, scope: _native.Scope, is_outermost: bool) -> None:
        self._database = database
        self._native = scope
        self._is_outermost = is_outermost
        self._entries: list[Token[Mapping[Database, _native.Scope] | None]] = []

    def _scope(self) -> _native.Scope:
        return self._native

    def transaction(self) -> Transaction:
        """A nested block of this transaction. An exception in the block rolls back the whole transaction."""
        return Transaction(self._database, self._native, False)

    def sql(
        self, text: str, params: Sequence[object] = (), *, frames: Mapping[str, Data] | None = None
    ) -> Result:
        """Runs one statement in the transaction. A statement that would end it, such as CREATE, is refused."""
        return Result(*self._native.execute(text, params, _finder(frames)))

    @property
    def committed(self) -> Commit:
        """The commit, once the transaction has made it."""
        commit = self._native.committed()
        if commit is None:
            raise InputError("The transaction has not committed")
        return Commit(*commit)

    def commit(self) -> Commit:
        """Makes the writes durable and visible, or raises `ConflictError`. A `with` block calls this."""
        if not self._is_outermost:
            raise InputError("This is part of an outer transaction, which alone can commit")
        _warnings.give(self._native.commit())
        return self.committed

    def rollback(self) -> None:
        """Undoes the writes, unless the transaction has ended. A `with` block calls this on an exception."""
        self._native.rollback()

    def __enter__(self) -> Self:
        self._entries.append(_BLOCKS.set({**(_BLOCKS.get() or {}), self._database: self._native}))
        return self

    def __exit__(self, exception: type[BaseException] | None, *_: object) -> None:
        _BLOCKS.reset(self._entries.pop())
        if exception is not None:
            self.rollback()
        elif self._is_outermost:
            self.commit()


class Database(Scope, Transfers):
    """An open folder, which `open` gives. Threads may share it, and processes may share the folder."""

    def __init__(self, path: Path, handle: _native.Handle, opening: Opening) -> None:
        self.path = path
        self._opening = opening
        self._handle = handle
        self._own = _native.Scope(handle)
        self._session = handle.session()

    def _scope(self) -> _native.Scope:
        blocks = _BLOCKS.get()
        return blocks.get(self, self._own) if blocks else self._own

    def _in_transaction(self) -> bool:
        return self._scope() is not self._own

    def transaction(self) -> Transaction:
        """Starts a transaction. Within another transaction's `with` block, it gives a nested block of that one.

        Inside its `with` block, this thread's calls on the database, its tables and its streams belong to it.
        """
        scope = self._scope()
        if scope is not self._own:
            return Transaction(self, scope, False)
        return Transaction(self, scope.begin(), True)

    def write(self, work: Callable[[Transaction], T], *, timeout: float | None = None) -> T:
        """Calls `work` as if in a transaction's `with` block, and again after each conflict. Gives its last result.

        After two conflicts it gets its turn, so a long write finishes beside short ones. Once `timeout` seconds
        have passed it neither waits nor tries again, and raises `WriteTimeoutError`. `work` is not interrupted.
        """

        def attempt(scope: _native.Scope) -> T:
            with Transaction(self, scope, False) as transaction:
                return work(transaction)

        outcome, notes = self._scope().retry(attempt, timeout)
        _warnings.give(notes)
        return outcome

    def sql(
        self, text: str, params: Sequence[object] = (), *, frames: Mapping[str, Data] | None = None
    ) -> Result:
        """Runs one statement. `params` are the values of its `?` marks, or of `:1`, `:2` and so on.

        A name that no table has may be a key of `frames`, or without those a variable of the caller's that holds a frame.
        """
        scope = self._scope()
        return Result(
            *(self._session if scope is self._own else scope).execute(text, params, _finder(frames))
        )

    def create_dynamic_table(
        self,
        name: str,
        query: str,
        *,
        target_lag: str | None = "1 minute",
        refresh_mode: Literal["auto", "incremental", "full", "adaptive"] = "auto",
    ) -> Table:
        """Creates and fills a table that refreshes keep equal to `query`. One that exists gets the new definition.

        `target_lag` is how stale `firn run` may let it get, or "downstream". With None, only `refresh` updates it.
        """
        schedule = "SCHEDULER = DISABLE" if target_lag is None else f"TARGET_LAG = {_literal(target_lag)}"
        options = f"{schedule} REFRESH_MODE = {_literal(refresh_mode)}"
        self.sql(
            f"CREATE OR ALTER DYNAMIC TABLE IDENTIFIER({_literal(name)}) {options} AS\n{query}", frames={}
        )
        return Table(self, name)

    def refresh(self, table: str | Table, *others: str | Table) -> Result:
        """Brings dynamic tables up to date in one commit, with all that are connected to them. A row tells of each."""
        names = (each.name if isinstance(each, Table) else each for each in (table, *others))
        listed_names = ", ".join(f"IDENTIFIER({_literal(name)})" for name in names)
        return self.sql(f"ALTER DYNAMIC TABLE {listed_names} REFRESH", frames={})

    def acknowledge(self, token: str) -> None:
        """Moves a stream's offset to the end of the read that gave `token`. It is safe to repeat."""
        self._scope().acknowledge(token)

    def maintain(self) -> None:
        """Compacts every table, saves a checkpoint and vacuums, as the background thread does when due."""
        self._handle.maintain()

    def optimize(self, table: str) -> Compaction:
        """Compacts one table. No stream or feed shows it."""
        return self._handle.optimize(table)

    def vacuum(self, *, dry_run: bool = False) -> Collection:
        """Removes the files that nothing needs, or with `dry_run` only reports them."""
        return self._handle.vacuum(dry_run)

    def maintenance_failure(self) -> MaintenanceFailure | None:
        """The latest failure of maintenance that has not succeeded since, whichever process it happened in."""
        return self._handle.maintenance_failure()

    def backup(self, path: Path) -> Backup:
        """Copies the database with its history and streams, or brings an earlier backup up to date."""
        return self._handle.backup(path)

    def io_stats(self) -> IoStats:
        """Running totals of this handle's file access."""
        return self._handle.io_stats()

    def close(self) -> None:
        """Finishes the maintenance that is due. Later calls are refused, and open transactions can't commit.

        If this handle's maintenance has failed, closing gives a `MaintenanceWarning`.
        """
        self._session.close()
        if failure := self._handle.close():
            warnings.warn(failure, MaintenanceWarning, stacklevel=2)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<firndb.Database {str(self.path)!r}>"


def open(
    path: Path,
    *,
    create: bool = True,
    read_only: bool = False,
    plain_reads: bool = False,
    background_maintenance: bool = True,
    clock: Clock | None = None,
    bucket: str | None = None,
    bucket_cache_bytes: int | None = None,
    exact_names: bool = False,
) -> Database:
    """Opens the database in a folder, making one if the folder is missing or empty.

    With `plain_reads` files aren't mapped, so that a failing disk gives an error instead of SIGBUS.
    With `bucket`, an `s3://` URL, a new database keeps its partitions there.
    With `exact_names`, a call finds a table or a stream only by a name in the same case. SQL keeps its own rules.
    """
    time = None if clock is None else clock._clock
    flags = read_only, plain_reads, background_maintenance
    handle = _native.Handle(path, create, *flags, time, bucket, bucket_cache_bytes, exact_names)
    opening = Opening(os.path.realpath(path), *flags, time, bucket_cache_bytes, exact_names)
    return Database(path, handle, opening)


def verify(path: Path) -> Verification:
    """Checks every file of a database, while any writers go on."""
    return _native.verify(path)


def salvage(damaged: Path, out: Path) -> Salvage:
    """Copies what can be read of a damaged database into a new one, and says what is lost."""
    return _native.salvage(damaged, out)
