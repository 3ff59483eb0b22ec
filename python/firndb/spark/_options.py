"""The options of a read or a write, and the database that they name."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from urllib.parse import unquote, urlparse

from .. import _native
from .._errors import InputError
from .._types import Point
from ._predicates import parse_time

PIECE_ROWS = 1 << 20
LEASE_HOURS = 24


class Options:
    def __init__(self, given: Mapping[str, str]) -> None:
        self._given = {name.lower(): value for name, value in given.items()}
        path, table = self.text("path"), self.text("table")
        if not path or not table:
            raise InputError(
                'Name the table and its database\'s folder: .option("table", name) and .load(folder)'
            )
        if "://" in path and not path.startswith("file:"):
            raise InputError(
                "The path is the database's folder on the driver, also if its partitions are in a bucket"
            )
        self.folder = os.path.abspath(unquote(urlparse(path).path) if path.startswith("file:") else path)
        self.table = table

    def text(self, name: str) -> str | None:
        return self._given.get(name.lower())

    def flag(self, name: str, *, default: bool = False) -> bool:
        text = (self.text(name) or str(default)).lower()
        if text not in ("true", "false"):
            raise InputError(f"The option {name} is true or false, not {text!r}")
        return text == "true"

    @property
    def reads_feed(self) -> bool:
        """Delta has an older name for the option."""
        return self.flag("readChangeFeed") or self.flag("readChangeData")

    def number(self, name: str, least: int = 0) -> int | None:
        text = self.text(name)
        if text is not None and not (text.isdecimal() and least <= int(text) < 1 << 63):
            raise InputError(f"The option {name} is a whole number from {least} up, not {text!r}")
        return None if text is None else int(text)

    def point(self, version: str, timestamp: str) -> Point | None:
        """The moment that one of two options gives. A time with no zone is in the driver's."""
        text = self.text(timestamp)
        if text is None:
            return self.number(version)
        if self.text(version) is not None:
            raise InputError(f"Give {version} or {timestamp}, not both")
        try:
            return parse_time(text).astimezone()
        except (ValueError, OverflowError):
            raise InputError(
                f"The option {timestamp} is a time such as 2026-01-31 08:00:00, not {text!r}"
            ) from None

    def refuse(self, names: tuple[str, ...], why: str) -> None:
        for name in names:
            if self.text(name) is not None:
                raise InputError(f"The option {name} {why}")

    def refuse_flags(self, names: tuple[str, ...], why: str) -> None:
        self.refuse(tuple(filter(self.flag, names)), why)

    def starting_with(self, prefix: str) -> tuple[str, ...]:
        return tuple(name for name in self._given if name.startswith(prefix))

    @contextmanager
    def driver(self, *, create: bool = False) -> Iterator[_native.Driver]:
        """Spark runs each step of the driver's in a process of its own, so each opens the database."""
        lease = timedelta(hours=min(self.number("leaseHours", 1) or LEASE_HOURS, 1 << 20))
        rows = self.number("rowsPerTask", 1) or PIECE_ROWS
        handle = _native.Handle(self.folder, create, False, False, True, None, None, None, False)
        try:
            yield _native.Driver(handle, self.table, lease, rows)
        finally:
            handle.close()
