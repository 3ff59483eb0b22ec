"""Following a table's feed.

An offset is a token of a stream, which holds the table's history for the job. So the checkpoint alone says
which stream is the job's, and how far it has come.
"""

import uuid
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import datasource as spark
from pyspark.sql.streaming.datasource import ReadLimit, SupportsTriggerAvailableNow

from .._errors import InputError
from ._options import Options
from ._reading import read_piece
from ._schemas import conformed

Offset = dict[str, str | None]
NO_LIMIT = 1 << 63


class StreamReader(spark.DataSourceStreamReader, SupportsTriggerAvailableNow):
    def __init__(self, options: Options, schema: pa.Schema) -> None:
        options.refuse(("endingVersion", "endingTimestamp"), "is not for a streaming read")
        options.refuse(("skipChangeCommits", "ignoreChanges"), "is not supported: use readChangeFeed")
        self._is_feed, self._ignores_deletes = options.flag("readChangeFeed"), options.flag("ignoreDeletes")
        is_latest = (options.text("startingVersion") or "").lower() == "latest"
        self._start = None if is_latest else options.point("startingVersion", "startingTimestamp")
        self._initial_rows = self._start is None and not is_latest
        self._options, self._schema = options, schema
        self._rows = options.number("maxRowsPerTrigger", 1) or NO_LIMIT
        self._last_commit = NO_LIMIT
        self._stream = options.text("stream") or f"spark_{uuid.uuid4().hex}"

    def prepareForTriggerAvailableNow(self) -> None:
        with self._options.driver() as driver:
            self._last_commit = driver.last_commit()

    def initialOffset(self) -> Offset:
        return {"token": None}

    def latestOffset(self, start: Offset, limit: ReadLimit) -> Offset:
        """Spark asks only once the batch up to `start` is done, so the stream can let go of that.

        Spark's `commit` comes only with the next change, by when the stream of a quiet table could be stale.
        """
        with self._options.driver() as driver:
            if start["token"] is None:
                return {"token": driver.follow(self._stream, self._start, self._initial_rows, self._rows)}
            return {"token": driver.advance(start["token"], self._rows, self._last_commit) or start["token"]}

    def partitions(self, start: Offset, end: Offset) -> Sequence[spark.InputPartition]:
        if end["token"] is None:
            return []
        with self._options.driver() as driver:
            return [
                spark.InputPartition(piece) for piece in driver.stream_pieces(start["token"], end["token"])
            ]

    def read(self, partition: spark.InputPartition) -> Iterator[pa.RecordBatch]:
        batches = read_piece(partition)
        return conformed(batches if self._is_feed else map(self._inserts, batches), self._schema)

    def _inserts(self, changes: pa.RecordBatch) -> pa.RecordBatch:
        kinds = changes.column("_change_type")
        others = set(kinds.unique().to_pylist()) - {"insert", "delete" if self._ignores_deletes else ""}
        if others:
            raise InputError(
                f"Rows of {self._options.table} were updated or deleted, which a stream of new rows can't "
                'show: read it with .option("readChangeFeed", "true")'
            )
        return changes.filter(pc.equal(kinds, "insert"))
