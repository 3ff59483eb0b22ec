"""Cursors."""

from __future__ import annotations

import re
import sys
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .. import _native
from . import _frames
from ._errors import Error, InterfaceError, ProgrammingError, Warning, translated
from ._parameters import Parameters, bound_sets, prepared, split
from ._types import TYPE_NAMES, ResultMetadata

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._connection import Connection


_COUNTS_ROWS = re.compile(r"(?:INSERT|UPDATE|DELETE|MERGE)\b", re.IGNORECASE)
_WRONG_STATEMENT_COUNT = 8, "0A000"


def _described(rows: _native.Rows) -> list[ResultMetadata]:
    return [
        ResultMetadata(name, TYPE_NAMES.index(kind), None, None, precision, scale, is_nullable)
        for name, _, kind, is_nullable, precision, scale in rows.columns()
    ]


class Cursor:
    """Runs statements, and gives their rows as tuples."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        self._is_closed = False
        self._later: deque[_native._Outcome] = deque()
        self._reset()

    def _reset(self) -> None:
        self.description: list[ResultMetadata] | None = None
        self.sfqid: str | None = None
        """The last statement's ID."""
        self.sqlstate: str | None = None
        """The SQLSTATE of the last statement, if it failed."""
        self.messages: list[tuple[type[Warning], str]] = []
        """The last statement's notices."""
        self._rows: _native.Rows | None = None
        self._batches: Iterator[_native.Batch] = iter(())
        self._partial: _native.Batch | None = None
        self._taken = 0
        self._count: int | None = None

    def _check_open(self) -> None:
        if self._is_closed or self.connection.is_closed():
            raise InterfaceError("The cursor or its connection is closed")

    def _result(self) -> _native.Rows:
        self._check_open()
        if self._rows is None:
            raise ProgrammingError("No statement has given rows to this cursor")
        return self._rows

    @contextmanager
    def _executing(self) -> Generator[None]:
        """Forgets the last results, and keeps the state of a failure."""
        self._check_open()
        self._reset()
        self._later.clear()
        try:
            with translated():
                yield
        except Error as error:
            self.sqlstate = error.sqlstate
            raise

    def _show(self, outcome: _native._Outcome) -> None:
        self._rows, self.sfqid, self._count, notices = outcome
        self._batches = self._rows.reader()
        self.messages = [(Warning, notice) for notice in notices]
        self.description = _described(self._rows)

    def _whole(self, text: str, values: Sequence[object]) -> _native._Outcome:
        """Runs a statement and computes all its rows, which otherwise happens as they are fetched."""
        rows, statement_id, count, notices = self.connection._run(text, values)
        with translated():
            return rows.collect(), statement_id, count, notices

    def execute(
        self,
        command: str,
        params: Parameters = None,
        *,
        timeout: float | None = None,
        num_statements: int | None = None,
    ) -> Self:
        """Runs one statement, whose marks may be `%s`, `%(name)s`, `?` or `:1`.

        After `timeout` seconds it is cancelled. With `num_statements` the text has that many statements, or with 0 any
        number. They run up to the first failure. The cursor has the first one's result, and `nextset` moves on.
        """
        with self._executing():
            statements = [prepared(command, params)]
            if num_statements is not None:
                statements = split(*statements[0]) or statements
                if num_statements not in (0, len(statements)):
                    message = (
                        f"The text has {len(statements)} statements, and num_statements is {num_statements}"
                    )
                    raise ProgrammingError(message, *_WRONG_STATEMENT_COUNT)
            run = self._whole if timeout or len(statements) > 1 else self.connection._run
            with self.connection._limited(timeout):
                first, *later = [run(*statement) for statement in statements]
            self._show(first)
            self._later.extend(later)
        return self

    def nextset(self) -> Self | None:
        """Moves to the result of the next statement of `num_statements`. Gives None after the last."""
        self._check_open()
        self._reset()
        if not self._later:
            return None
        self._show(self._later.popleft())
        return self

    def describe(self, command: str, params: Parameters = None) -> list[ResultMetadata]:
        """The columns that a statement would give, without running it. A `?` with no value counts as NULL."""
        with self._executing():
            self.description = _described(self.connection._describe(*prepared(command, params)))
        return self.description

    def executemany(
        self, command: str, seq_of_params: Iterable[Parameters], *, timeout: float | None = None
    ) -> Self:
        """Runs a statement for each set of parameters, all in one transaction. INSERT … VALUES runs only once."""
        with self._executing():
            sets, connection = list(seq_of_params), self.connection
            if bound := self._bound(command, sets):
                with connection._limited(timeout), connection._running(command) as session:
                    self._show(session.execute_many(*bound))
            else:
                with connection._in_one_transaction(), connection._limited(timeout):
                    self._count = sum(self.execute(command, params).rowcount for params in sets)
        return self

    def _bound(self, command: str, sets: Sequence[Parameters]) -> tuple[str, list[Sequence[object]]] | None:
        """The write and its values, if all sets can be bound to one statement."""
        statements = _native.Session.split(command)
        bound = (
            bound_sets(command, sets) if sets and statements and _COUNTS_ROWS.match(statements[0]) else None
        )
        if bound and bound[0] != command:
            try:
                self.connection._describe(bound[0], bound[1][0])
            except ProgrammingError:
                # A literal may stand where a bound value may not, as after INTERVAL.
                return None
        return bound

    @property
    def rowcount(self) -> int:
        """The rows that the last statement changed or gave. For a query, asking computes all of them."""
        if self._count is None:
            if self._rows is None:
                return -1
            rest = list(self._take())
            self._count, self._batches = self._taken, iter(rest)
        return self._count

    def _take(self, most: int = sys.maxsize) -> Iterator[_native.Batch]:
        """The next rows, up to `most` of them."""
        while most > 0:
            with translated():
                batch, self._partial = self._partial or next(self._batches, None), None
            if batch is None:
                return
            if len(batch) > most:
                batch, self._partial = batch.slice(0, most), batch.slice(most, len(batch))
            self._taken += len(batch)
            most -= len(batch)
            yield batch

    def _converted(self, rows: list[tuple[Any, ...]]) -> list[Any]:
        whole = [column.scale == 0 for column in self.description or ()]
        return [
            tuple(int(v) if is_whole and v is not None else v for v, is_whole in zip(row, whole))
            for row in rows
        ]

    def fetchmany(self, size: int | None = None) -> list[Any]:
        """The next `size` rows, by default `arraysize`."""
        self._result()
        batches = self._take(self.arraysize if size is None else size)
        with translated():
            return [row for batch in batches for row in self._converted(batch.to_tuples())]

    def fetchone(self) -> Any:
        """The next row, or None."""
        return next(iter(self.fetchmany(1)), None)

    def fetchall(self) -> list[Any]:
        """The remaining rows."""
        return self.fetchmany(sys.maxsize)

    def fetch_arrow_all(self, force_return_table: bool = False) -> Any:
        """The remaining rows as a `pyarrow.Table`, or None if there are none and no table is forced."""
        table = _frames.table_of(self._result(), self._take())
        return table if table.num_rows or force_return_table else None

    def fetch_arrow_batches(self) -> Iterator[Any]:
        """The remaining rows, a `pyarrow.Table` at a time."""
        rows = self._result()
        return (_frames.table_of(rows, [batch]) for batch in self._take())

    def fetch_pandas_all(self) -> Any:
        """The remaining rows as a `pandas.DataFrame`."""
        return _frames.frame_of(self._result(), self._take())

    def fetch_pandas_batches(self) -> Iterator[Any]:
        """The remaining rows, a `pandas.DataFrame` at a time."""
        rows = self._result()
        return (_frames.frame_of(rows, [batch]) for batch in self._take())

    def setinputsizes(self, sizes: object) -> None:
        """Has no effect, as DB-API allows."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Has no effect, as DB-API allows."""

    def close(self) -> None:
        """Releases the last result."""
        self._is_closed = True
        self._rows, self._batches, self._partial = None, iter(()), None
        self._later.clear()

    def __iter__(self) -> Iterator[Any]:
        return iter(self.fetchone, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class DictCursor(Cursor):
    """Gives rows as dicts."""

    def _converted(self, rows: list[tuple[Any, ...]]) -> list[Any]:
        names = [column.name for column in self.description or ()]
        return [dict(zip(names, row)) for row in super()._converted(rows)]
