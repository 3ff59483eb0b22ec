"""Tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

from . import _native, _warnings
from ._errors import InputError
from ._rows import Rows
from ._schema import Schema
from ._types import Data, Filter, Names, Point, listed
from .reports import Index, Version

if TYPE_CHECKING:
    from ._database import Scope


class Counts(NamedTuple):
    """The rows that a write changed."""

    inserted: int
    updated: int
    deleted: int


class Table:
    """A table, found by its name at each call. Outside a transaction, each call commits by itself.

    A write widens a guessed column that its rows don't fit, and gives a `ColumnChangeWarning`. With `evolve` it
    also adds columns, allows NULL, and falls back to text or VARIANT where kinds mix. With `ignore_extra` it
    leaves out the columns that the table lacks. With `dry_run` it gives the counts and warnings, and keeps nothing.
    """

    __slots__ = ("_owner", "name")

    def __init__(self, owner: Scope, name: str) -> None:
        self._owner = owner
        self.name = name

    @property
    def version(self) -> int:
        """0 at creation, and one more for each commit that changed its rows, columns or properties."""
        return self._owner._scope().table(self.name)[0]

    @property
    def num_rows(self) -> int:
        """How many rows the table has. This reads none of them."""
        return self._owner._scope().table(self.name)[1]

    @property
    def key(self) -> list[str]:
        """The columns of the table's primary key or declared key, if it has one."""
        return self._owner._scope().table(self.name)[2]

    @property
    def schema(self) -> Schema:
        """The columns' names and types."""
        return self.scan().schema

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return self.scan().columns

    @property
    def guessed_columns(self) -> list[str]:
        """The columns whose types were guessed from rows, and so widen by themselves."""
        return self._owner._scope().table(self.name)[3]

    @property
    def indexes(self) -> list[Index]:
        """The table's keys and indexes, with those that reads have built by themselves."""
        return self._owner._scope().indexes(self.name)

    def create_index(
        self, name: str, columns: Names, *, kind: Literal["secondary", "unique", "primary key"] = "secondary"
    ) -> None:
        """Builds a secondary index or an enforced key. A key is refused if two rows have one value of it."""
        self._owner._scope().create_index(self.name, name, kind, listed(columns))

    def drop_index(self, name: str) -> None:
        """Drops any of `indexes`. A key is then no longer enforced."""
        self._owner._scope().drop_index(self.name, name)

    def cluster_by(self, columns: Names) -> None:
        """Has compaction keep the rows sorted by these columns. An empty list stops that."""
        self._owner._scope().cluster_by(self.name, listed(columns))

    def __len__(self) -> int:
        return self.num_rows

    def __bool__(self) -> bool:
        """True also if the table has no rows."""
        return True

    @overload
    def append(
        self,
        data: Data,
        *,
        evolve: bool = ...,
        ignore_extra: bool = ...,
        dry_run: bool = ...,
        returning: None = ...,
    ) -> Counts: ...

    @overload
    def append(
        self,
        data: Data,
        *,
        evolve: bool = ...,
        ignore_extra: bool = ...,
        dry_run: bool = ...,
        returning: Names,
    ) -> Rows: ...

    def append(
        self,
        data: Data,
        *,
        evolve: bool = False,
        ignore_extra: bool = False,
        dry_run: bool = False,
        returning: Names | None = None,
    ) -> Counts | Rows:
        """Inserts rows. A column that the rows lack gets its default, or NULL.

        With `returning` it gives those columns as they were stored, row for row, such as an identity's values.
        """
        scope, rules = self._owner._scope(), (evolve, ignore_extra, dry_run)
        if returning is None:
            return _counted(scope.append(self.name, data, rules))
        rows, notes = scope.append_returning(self.name, data, listed(returning), rules)
        _warnings.give(notes)
        return Rows(rows)

    def merge(
        self,
        data: Data,
        on: Names | None = None,
        *,
        dedup: Literal["first", "last"] | None = None,
        evolve: bool = False,
        ignore_extra: bool = False,
        dry_run: bool = False,
    ) -> Counts:
        """Updates rows by key and inserts the rest. A column that the rows lack keeps its value.

        The key is `on`, or else the table's own. If rows repeat a key, `dedup` says which one counts.
        """
        rules = evolve, ignore_extra, dry_run
        return _counted(self._owner._scope().merge(self.name, data, _key(on), (False, dedup, None), rules))

    def mirror(
        self,
        data: Data,
        on: Names | None = None,
        *,
        dedup: Literal["first", "last"] | None = None,
        max_delete: int | str | None = None,
        evolve: bool = False,
        ignore_extra: bool = False,
        dry_run: bool = False,
    ) -> Counts:
        """Makes the table equal to `data`: merges, leaves equal rows alone, and deletes the others.

        It is refused if it would delete more than `max_delete`, a number of rows or a share such as "10%".
        """
        how = True, dedup, None if max_delete is None else str(max_delete)
        rules = evolve, ignore_extra, dry_run
        return _counted(self._owner._scope().merge(self.name, data, _key(on), how, rules))

    def overwrite(
        self,
        data: Data,
        where: Filter | None = None,
        *,
        params: Sequence[object] = (),
        evolve: bool = False,
        ignore_extra: bool = False,
        dry_run: bool = False,
    ) -> Counts:
        """Deletes every row, or those that match, and inserts these. Each new row must match too."""
        rules = evolve, ignore_extra, dry_run
        return _counted(self._owner._scope().overwrite(self.name, data, where, params, rules))

    def apply_changes(
        self,
        changes: Data,
        on: Names | None = None,
        *,
        evolve: bool = False,
        ignore_extra: bool = False,
        dry_run: bool = False,
    ) -> Counts:
        """Applies a stream's rows by key. An update stays an update.

        With `evolve`, the table first takes on the changes to the columns of the stream's table.
        """
        rules = evolve, ignore_extra, dry_run
        return _counted(self._owner._scope().apply_changes(self.name, changes, _key(on), rules))

    def update(self, values: dict[str, Any], where: Filter, *, params: Sequence[object] = ()) -> Counts:
        """Gives columns new values in the rows that match. For expressions, use SQL."""
        return _counted(self._owner._scope().update(self.name, values, where, params))

    def delete(self, where: Filter, *, params: Sequence[object] = ()) -> Counts:
        """Deletes the rows that match. Every row matches an empty list."""
        return _counted(self._owner._scope().delete(self.name, where, params))

    def restore(self, at: Point) -> Counts:
        """Brings back the rows that the table had `at` that moment, as a new version."""
        return _counted(self._owner._scope().restore(self.name, at))

    def get(self, /, *key: object, **by: object) -> dict[str, Any] | None:
        """The row with these values of the table's key, as in `get(7)`, or of other columns, as in `get(email=…)`.

        It gives None if no row has them, and fails if several do.
        """
        if not by:
            return self._owner._scope().get(self.name, None, key)
        if key:
            raise InputError("get takes the key's values or columns as keywords, and not both")
        return self._owner._scope().get(self.name, list(by), list(by.values()))

    def scan(
        self,
        columns: Names | None = None,
        where: Filter | None = None,
        at: Point | None = None,
        *,
        params: Sequence[object] = (),
        order_by: Names | None = None,
        reverse: bool = False,
        limit: int | None = None,
    ) -> Rows:
        """The table's rows, now or `at` a moment in the past, and at most `limit` of them.

        If `where` is SQL, `params` are the values of its `?` marks. Only `order_by` promises an order, with NULL
        last unless `reverse` turns it around. Tuples in `where` on its first column say where to start and to end.
        """
        if reverse and order_by is None:
            raise InputError("reverse turns an order around: give order_by too")
        if limit is not None and limit < 0:
            raise InputError(f"limit takes a number of rows from 0 up, not {limit}")
        order = _key(order_by), reverse, limit
        return Rows(self._owner._scope().scan(self.name, _key(columns), where, params, at, order))

    def head(self, count: int = 5) -> Rows:
        """A few of the table's rows."""
        return self.scan().head(count)

    def scan_polars(self, at: Point | None = None) -> Any:
        """The table as a `polars.LazyFrame`, which reads only the columns and rows that its query needs."""
        return self.scan(at=at).to_polars(lazy=True)

    def changes(self, start: Point, end: Point | None = None, *, columns: Names | None = None) -> Rows:
        """The change feed: each version's changes from `start` to `end`, both included.

        The last columns are `_change_type`, `_commit_version` and `_commit_timestamp`.
        """
        names = None if columns is None else listed(columns)
        return Rows(self._owner._scope().feed(self.name, start, end, names))

    def net_changes(self, start: Point, end: Point | None = None, *, append_only: bool = False) -> Rows:
        """What a stream that started just after `start` would give at `end`, or now."""
        return Rows(self._owner._scope().net_changes(self.name, start, end, append_only))

    def history(self, limit: int | None = None) -> list[Version]:
        """The table's readable versions, newest first."""
        return self._owner._scope().history(self.name, limit)

    @property
    def _firn_rows(self) -> _native.Rows:
        return self.scan()._firn_rows

    def __arrow_c_schema__(self) -> object:
        return self.scan().__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scan().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return f"<firndb.Table {self.name!r}>"


def _key(on: Names | None) -> Sequence[str] | None:
    return None if on is None else listed(on)


def _counted(written: tuple[tuple[int, int, int], list[tuple[str, str]]]) -> Counts:
    counts, notes = written
    _warnings.give(notes)
    return Counts(*counts)
