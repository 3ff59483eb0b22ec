"""DB-API's constructors and type objects, with Snowflake's type codes."""

from datetime import date, datetime, time
from typing import NamedTuple

# By type code.
TYPE_NAMES = (
    *("FIXED", "REAL", "TEXT", "DATE", "TIMESTAMP", "VARIANT", "TIMESTAMP_LTZ", "TIMESTAMP_TZ"),
    *("TIMESTAMP_NTZ", "OBJECT", "ARRAY", "BINARY", "TIME", "BOOLEAN"),
)


class ResultMetadata(NamedTuple):
    """One column of `Cursor.description`."""

    name: str
    type_code: int
    display_size: int | None
    internal_size: int | None
    precision: int | None
    scale: int | None
    is_nullable: bool


class TypeObject:
    """Equal to the code of each of some types."""

    def __init__(self, *names: str) -> None:
        self._codes = [TYPE_NAMES.index(name) for name in names]

    def __eq__(self, other: object) -> bool:
        return other is self or other in self._codes


STRING = TypeObject("TEXT")
BINARY = TypeObject("BINARY")
NUMBER = TypeObject("FIXED", "REAL")
DATETIME = TypeObject("DATE", "TIME", "TIMESTAMP", "TIMESTAMP_LTZ", "TIMESTAMP_NTZ", "TIMESTAMP_TZ")
ROWID = TypeObject()

Date = date
Time = time
Timestamp = datetime
Binary = bytes
DateFromTicks = date.fromtimestamp
TimestampFromTicks = datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> time:
    """The local time of day at that many seconds since 1970."""
    return TimestampFromTicks(ticks).time()
