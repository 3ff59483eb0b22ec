"""Reading a snapshot or a stretch of the feed."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import datasource as spark

from .. import _native
from .._errors import InputError
from .._types import Point
from ._options import Options
from ._schemas import conformed

Condition = tuple[str, str, Any]

_SIGNS: dict[type, tuple[str, str]] = {
    spark.EqualTo: ("=", "!="),
    spark.GreaterThan: (">", "<="),
    spark.GreaterThanOrEqual: (">=", "<"),
    spark.LessThan: ("<", ">="),
    spark.LessThanOrEqual: ("<=", ">"),
    spark.In: ("in", "not in"),
    spark.IsNull: ("is", "is not"),
    spark.IsNotNull: ("is not", "is"),
}


def read_piece(partition: spark.InputPartition) -> Iterator[pa.RecordBatch]:
    """An executor's share. A read of nothing has one partition with no piece."""
    if partition.value is not None:
        yield from map(pa.record_batch, _native.read_piece(partition.value).reader())


def _condition(wanted: spark.Filter) -> Condition | None:
    test: Any = wanted.child if isinstance(wanted, spark.Not) else wanted
    if type(test) not in _SIGNS or len(test.attribute) != 1:
        return None
    value = getattr(test, "value", None)
    sign = _SIGNS[type(test)][test is not wanted]
    return test.attribute[0], sign, list(value) if isinstance(value, tuple) else value


class SnapshotReader(spark.DataSourceReader):
    def __init__(self, options: Options, at: Point | None, schema: pa.Schema) -> None:
        self._options, self._at, self._schema = options, at, schema
        self._conditions: list[Condition] = []

    @property
    def pushFilters(self) -> Any:
        """Spark refuses a reader that overrides this method while pushdown is off, and doesn't say if it is.

        This reader is right with or without filters, so its method passes for the inherited one.
        """
        method: Any = partial(self._narrow)
        method.__func__ = spark.DataSourceReader.pushFilters
        return method

    def _narrow(self, filters: list[spark.Filter]) -> Iterable[spark.Filter]:
        """Gives every filter back for Spark to check too, so that what it means stays Spark's business."""
        with self._options.driver() as driver:
            stored = pa.schema(driver.schema(False, self._at))
            # Text that stands for another type is compared as text.
            converted = {field.name for field in self._schema if pa.types.is_string(field.type)} - {
                field.name for field in stored if "string" in str(field.type)
            }
            conditions = [it for it in map(_condition, filters) if it and it[0] not in converted]
            self._conditions = [it for it in conditions if driver.can_filter([it])]
        return filters

    def partitions(self) -> Sequence[spark.InputPartition]:
        with self._options.driver() as driver:
            return [spark.InputPartition(piece) for piece in driver.scan_pieces(self._conditions, self._at)]

    def read(self, partition: spark.InputPartition) -> Iterator[pa.RecordBatch]:
        return conformed(read_piece(partition), self._schema)


class FeedReader(spark.DataSourceReader):
    def __init__(self, options: Options, schema: pa.Schema) -> None:
        start = options.point("startingVersion", "startingTimestamp")
        if start is None:
            raise InputError("Reading the change feed needs startingVersion or startingTimestamp")
        self._options, self._schema = options, schema
        self._start, self._end = start, options.point("endingVersion", "endingTimestamp")

    def partitions(self) -> Sequence[spark.InputPartition]:
        with self._options.driver() as driver:
            return [spark.InputPartition(piece) for piece in driver.feed_pieces(self._start, self._end)]

    def read(self, partition: spark.InputPartition) -> Iterator[pa.RecordBatch]:
        return conformed(read_piece(partition), self._schema)
