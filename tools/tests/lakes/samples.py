"""The rows that both formats are given."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa

ORDERS = pa.schema([("id", pa.int32()), ("region", pa.string())])
REGIONS = ["north", "a b/c=é%", None]


def orders(ids: list[int]) -> pa.Table:
    return pa.table([ids, [REGIONS[number % 3] for number in ids]], schema=ORDERS)


def every_type() -> pa.Table:
    """A row of values and a row of NULLs. Every column but `id` can partition a table."""
    moment = datetime(2026, 3, 4, 5, 6, 7, 890123, tzinfo=UTC)
    return pa.table(
        {
            "id": pa.array([1, 2], pa.int32()),
            "flag": pa.array([True, None]),
            "big": pa.array([-(2**53) - 1, None]),
            "price": pa.array([Decimal("12.30"), None], pa.decimal128(9, 2)),
            "born": pa.array([date(1969, 12, 31), None]),
            "wall": pa.array([moment.replace(tzinfo=None), None], pa.timestamp("us")),
            "instant": pa.array([moment, None], pa.timestamp("us", "UTC")),
            "code": pa.array(["007", None]),
        }
    )


def nested() -> pa.Table:
    point = pa.struct([("x", pa.int32()), ("y", pa.int32())])
    return pa.table(
        {
            "id": pa.array([1, 2], pa.int32()),
            "spot": pa.array([{"x": 1, "y": 2}, None], point),
            "trail": pa.array([[{"x": 3, "y": 4}], []], pa.list_(point)),
            "tags": pa.array([[("k", 5)], None], pa.map_(pa.string(), pa.int32())),
        }
    )
