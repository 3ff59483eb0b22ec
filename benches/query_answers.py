"""Whether Firn and DuckDB gave the same answer."""

import math
from datetime import date, datetime
from decimal import Decimal
from typing import Any

Row = tuple[Any, ...]


def agree(own: Any, other: Any) -> bool:
    """DuckDB's quotients and averages are floats. Firn's are decimals, rounded at each step as Snowflake's are."""
    if isinstance(other, float) and own is not None:
        return math.isclose(float(own), other, rel_tol=1e-6, abs_tol=1e-4)
    if isinstance(other, datetime) and type(own) is date:
        return datetime.combine(own, datetime.min.time()) == other
    return bool(own == other)


def same_row(own: Row, other: Row) -> bool:
    return len(own) == len(other) and all(map(agree, own, other))


def place(row: Row) -> list[tuple[bool, Any]]:
    """A key by which equal rows of the two systems sort alike."""
    return [
        (value is None, round(float(value), 2) if isinstance(value, int | float | Decimal) else str(value))
        for value in row
    ]


def difference(own: list[Row], other: list[Row]) -> str | None:
    """What differs, if anything. Rows that tie in a query's order may come in any order."""
    if len(own) != len(other):
        return f"{len(own)} rows, and DuckDB gave {len(other)}"
    if all(map(same_row, own, other)):
        return None
    pairs = zip(sorted(own, key=place), sorted(other, key=place), strict=True)
    return next((f"{a}, and DuckDB gave {b}" for a, b in pairs if not same_row(a, b)), None)
