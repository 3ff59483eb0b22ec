"""Pulls from PostgreSQL, and pushes to Delta Lake, PostgreSQL and SQLite."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from threading import Event

from . import _child_push, _native
from ._errors import InputError
from ._table import Table
from ._types import Names, listed
from ._watch import Watch
from .reports import Step, Transfer, Transferred


def _name(table: str | Table) -> str:
    return table.name if isinstance(table, Table) else table


class Transfers(ABC):
    """A database's calls for pulls and pushes."""

    _handle: _native.Handle
    _opening: _child_push.Opening

    @abstractmethod
    def _in_transaction(self) -> bool: ...

    def _transfers(self) -> _native.Transfers:
        if self._in_transaction():
            raise InputError("Pulls and pushes commit by themselves, so they can't be part of a transaction")
        return _native.Transfers(self._handle)

    def pull(
        self,
        url: str,
        tables: Names = (),
        *,
        name: str | None = None,
        into: str | None = None,
        resync: bool = False,
        follow: bool = False,
        patience: float | None = None,
        progress: Callable[[Step], object] | None = None,
        stop: Event | None = None,
    ) -> Transferred:
        """Copies the `tables` of a PostgreSQL database, or all of them, and from then on brings their changes.

        The tables go `into` a schema. `resync` recovers from a lost slot, and writes only what differs.

        It returns once it has caught up, or with `follow` once `stop` is set. Without `follow` it waits `patience`
        seconds for a server that is down. `progress` is called on this thread with each step. Its exception, or
        Ctrl-C, ends the run and is raised. What was committed stays, and the next run goes on from there.
        """
        watch = Watch(follow, patience, progress, stop)
        return self._transfers().pull(url, listed(tables), name, into, resync, watch)

    def push(
        self,
        table: str | Table,
        url: str,
        *,
        key: Names = (),
        name: str | None = None,
        target_table: str | None = None,
        plain: bool = False,
        resync: bool = False,
        follow: bool = False,
        patience: float | None = None,
        progress: Callable[[Step], object] | None = None,
        stop: Event | None = None,
    ) -> Transferred:
        """Keeps a table at a `delta:`, `postgresql://` or `sqlite:` URL equal to a table or a view.

        The target's rows are found by `key`. In PostgreSQL and SQLite, `target_table` names its table. A `plain` Delta
        table has no deletion vectors. `resync` mends a target that was changed, or a stale stream, by writing the
        difference. The other arguments are as for `pull`.

        A push to SQLite runs in a child process, so that this one may use the file through `sqlite3` meanwhile.
        """
        watch = Watch(follow, patience, progress, stop)
        transfers = self._transfers()
        push = _child_push.Push(_name(table), url, list(listed(key)), name, target_table, plain, resync)
        if url.startswith("sqlite:"):
            return _child_push.run(self._opening, push, watch, self._handle.io_stats)
        return transfers.push(*push, watch)

    def remove_pull(self, url_or_name: str, *, force: bool = False) -> None:
        """Removes a pull with its slot, and keeps its tables. With `force`, it does so even if the server is down."""
        self._transfers().remove_pull(url_or_name, force)

    def remove_push(self, table_or_name: str | Table, url: str | None = None) -> None:
        """Removes a table's push to `url`, or else the push of this name, with its stream. The target stays."""
        self._transfers().remove_push(_name(table_or_name), url)

    def pulls(self) -> list[Transfer]:
        """Every pull, with its lag."""
        return _native.Transfers(self._handle).statuses(True)

    def pushes(self) -> list[Transfer]:
        """Every push, with its lag."""
        return _native.Transfers(self._handle).statuses(False)
