"""Writing: executors make partitions, and the driver commits those of the tasks that Spark counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import datasource as spark

from .. import _native
from .._errors import InputError
from ._options import Options

Messages = Sequence[spark.WriterCommitMessage | None]


@dataclass
class Written(spark.WriterCommitMessage):
    permit: bytes
    receipt: bytes
    query: str | None


class Job:
    """One commit's worth of writing."""

    def __init__(self, options: Options, schema: pa.Schema, overwrite: bool) -> None:
        self._options, self._schema, self._overwrite = options, schema, overwrite
        self._permit = b""

    def __getstate__(self) -> dict[str, Any]:
        """Spark also makes a writer only to commit. One that is sent to executors needs a permit."""
        if not self._permit:
            with self._options.driver(create=True) as driver:
                self._permit = driver.permit(self._schema)
        return self.__dict__

    def write(self, batches: Iterator[pa.RecordBatch]) -> Written:
        task = TaskContext.get()
        # Spark's own batches may name nested fields otherwise, and say the session's time zone.
        same = (batch.rename_columns(self._schema.names).cast(self._schema) for batch in batches)
        receipt = _native.write_rows(self._permit, pa.RecordBatchReader.from_batches(self._schema, same))
        return Written(
            self._permit, receipt, task.getLocalProperty("sql.streaming.queryId") if task else None
        )

    def finish(self, messages: Messages, batch: tuple[str, int] | None) -> None:
        receipts = [message.receipt for message in messages if isinstance(message, Written)]
        if len(receipts) < len(messages):
            raise InputError("A task ended without saying what it wrote")
        with self._options.driver() as driver:
            driver.commit(receipts, self._overwrite, batch)
        self.give_up(messages)

    def give_up(self, messages: Messages) -> None:
        permits = {self._permit, *(message.permit for message in messages if isinstance(message, Written))}
        with self._options.driver() as driver:
            for permit in permits - {b""}:
                driver.revoke(permit)


class Writer(spark.DataSourceArrowWriter):
    def __init__(self, options: Options, schema: pa.Schema, overwrite: bool) -> None:
        application, number = options.text("txnAppId"), options.number("txnVersion")
        if (application is None) != (number is None):
            raise InputError("Give both txnAppId and txnVersion, or neither")
        self._batch = None if application is None or number is None else (application, number)
        self._job = Job(options, schema, overwrite)

    def write(self, iterator: Iterator[pa.RecordBatch]) -> Written:
        return self._job.write(iterator)

    def commit(self, messages: Messages) -> None:
        self._job.finish(messages, self._batch)

    def abort(self, messages: Messages) -> None:
        self._job.give_up(messages)


class StreamWriter(spark.DataSourceStreamArrowWriter):
    def __init__(self, options: Options, schema: pa.Schema, overwrite: bool) -> None:
        self._job = Job(options, schema, overwrite)

    def write(self, iterator: Iterator[pa.RecordBatch]) -> Written:
        written = self._job.write(iterator)
        if written.query is None:
            raise InputError(
                "Spark didn't say which query this task is of, so a repeated batch can't be told"
            )
        return written

    def commit(self, messages: Messages, batchId: int) -> None:
        """The query's ID lasts as long as its checkpoint, and only tasks are told it."""
        queries = [message.query for message in messages if isinstance(message, Written) and message.query]
        self._job.finish(messages, (queries[0], batchId) if queries else None)

    def abort(self, messages: Messages, batchId: int) -> None:
        self._job.give_up(messages)
