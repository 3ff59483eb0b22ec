"""Connections."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from threading import RLock
from typing import IO, TYPE_CHECKING, Any

from .. import _database, _native
from .._clock import Clock
from .._types import Path
from ._cursor import Cursor
from ._errors import InterfaceError, translated
from ._timeout import limited

if TYPE_CHECKING:
    from typing_extensions import Self

# The statements that start a transaction when autocommit is off.
_WRITES = re.compile(r"(?:INSERT|UPDATE|DELETE|MERGE|TRUNCATE|COPY)\b", re.IGNORECASE)


def _is_write(text: str) -> bool:
    # Splitting leaves out the comments before a statement.
    statements = _native.Session.split(text)
    return bool(statements and _WRITES.match(statements[0]))


class Connection:
    """A session of SQL. Its `with` block closes it, after a commit if autocommit is off and nothing failed."""

    def __init__(self, source: Path | _database.Database, autocommit: bool, clock: Clock | None) -> None:
        self._owned = None
        if not isinstance(source, _database.Database):
            source = self._owned = _database.open(source, clock=clock)
        elif clock is not None:
            raise InterfaceError("An open database has its clock already")
        self._session = source._handle.session()
        self._autocommit = autocommit
        self._is_closed = False
        # A timeout cancels whatever the session runs, so no other thread's statement may run under it.
        self._turn = RLock()

    @contextmanager
    def _running(self, text: str) -> Generator[_native.Session]:
        """The session, with the transaction begun that this statement needs."""
        if self._is_closed:
            raise InterfaceError("The connection is closed")
        with self._turn, translated():
            if not self._autocommit and not self._session.in_transaction() and _is_write(text):
                self._session.execute("BEGIN", ())
            yield self._session

    def _run(self, text: str, values: Sequence[object] = ()) -> _native._Outcome:
        with self._running(text) as session:
            return session.execute(text, values)

    def _describe(self, text: str, values: Sequence[object]) -> _native.Rows:
        with self._turn, translated():
            return self._session.describe(text, values)

    @contextmanager
    def _limited(self, seconds: float | None) -> Generator[None]:
        """Cancels the block's statements after `seconds`. None and 0 set no limit."""
        if seconds is None or not seconds > 0:
            yield
            return
        with self._turn, limited(seconds, self.cancel):
            yield

    @contextmanager
    def _in_one_transaction(self) -> Generator[None]:
        """Makes statements one transaction, unless they will be part of one anyway."""
        with translated():
            is_part = not self._autocommit or self._session.in_transaction()
        if is_part:
            yield
            return
        self._run("BEGIN")
        try:
            yield
        except BaseException:
            self.rollback()
            raise
        self.commit()

    def cursor(self, cursor_class: type[Cursor] = Cursor) -> Cursor:
        """A new cursor. Pass `DictCursor` for rows as dicts."""
        cursor = cursor_class(self)
        cursor._check_open()
        return cursor

    def execute_string(
        self,
        sql_text: str,
        cursor_class: type[Cursor] = Cursor,
        *,
        remove_comments: bool = False,
        return_cursors: bool = True,
        **kwargs: Any,
    ) -> list[Cursor]:
        """Runs each statement of a script, and gives a cursor for each. `kwargs` go to `Cursor.execute`.

        Comments never reach a result, so `remove_comments` makes no difference.
        """
        cursors = list(self._each(sql_text, cursor_class, kwargs))
        return cursors if return_cursors else []

    def execute_stream(
        self,
        stream: IO[str],
        remove_comments: bool = False,
        cursor_class: type[Cursor] = Cursor,
        **kwargs: Any,
    ) -> Iterator[Cursor]:
        """As `execute_string` for a text file, but each statement runs only when its cursor is asked for."""
        return self._each(stream.read(), cursor_class, kwargs)

    def _each(self, script: str, cursor_class: type[Cursor], options: dict[str, Any]) -> Iterator[Cursor]:
        for text in _native.Session.split(script):
            yield self.cursor(cursor_class).execute(text, **options)

    def autocommit(self, mode: bool) -> None:
        """Commits, and says whether a write outside BEGIN commits by itself from now on."""
        self.commit()
        self._autocommit = mode

    def commit(self) -> None:
        """Commits the open transaction, if there is one."""
        self._run("COMMIT")

    def rollback(self) -> None:
        """Rolls back the open transaction, if there is one."""
        self._run("ROLLBACK")

    def cancel(self) -> None:
        """From another thread, makes the running statement fail."""
        self._session.cancel()

    def is_closed(self) -> bool:
        """Whether `close` was called."""
        return self._is_closed

    def close(self) -> None:
        """Rolls back the open transaction, and drops the session's temporary objects."""
        self._is_closed = True
        self._session.close()
        if self._owned is not None:
            self._owned.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception: type[BaseException] | None, *_: object) -> None:
        try:
            if exception is None and not self._autocommit and not self._is_closed:
                self.commit()
        finally:
            self.close()


def connect(
    source: Path | _database.Database,
    *,
    database: str | None = None,
    schema: str | None = None,
    autocommit: bool = True,
    clock: Clock | None = None,
) -> Connection:
    """Starts a session on a folder or an open `Database`, in a `database` and `schema` that exist there."""
    with translated():
        connection = Connection(source, autocommit, clock)
    for kind, name in (("DATABASE", database), ("SCHEMA", schema)):
        if name is not None:
            connection.cursor().execute(f"USE {kind} IDENTIFIER(%s)", (name,))
    return connection
