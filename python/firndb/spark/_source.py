"""The data source, which picks a reader or a writer by the options."""

import pyarrow as pa
from pyspark.sql import datasource as spark
from pyspark.sql.types import StructType

from ._following import StreamReader
from ._options import Options
from ._reading import FeedReader, SnapshotReader
from ._schemas import arrow_schema, spark_schema
from ._writing import StreamWriter, Writer

FEED_OPTIONS = "startingVersion", "startingTimestamp", "endingVersion", "endingTimestamp"
SNAPSHOT_OPTIONS = "versionAsOf", "timestampAsOf"


class FirnSource(spark.DataSource):
    # Tasks are told the session's time zone only if it has been set.
    default_zone = "UTC"
    # The columns that `load` found. None if the user gave a schema, and so chose among them.
    _loaded: list[str] | None = None

    @classmethod
    def name(cls) -> str:
        return "firn"

    def schema(self) -> StructType:
        options = Options(self.options)
        with options.driver() as driver:
            rows = driver.schema(options.reads_feed, options.point(*SNAPSHOT_OPTIONS))
        self._loaded = pa.schema(rows).names
        return spark_schema(pa.schema(rows))

    def reader(self, schema: StructType) -> spark.DataSourceReader:
        options = Options(self.options)
        if options.reads_feed:
            options.refuse((*SNAPSHOT_OPTIONS, "where"), "is not for the change feed")
            return FeedReader(options, arrow_schema(schema))
        options.refuse(FEED_OPTIONS, 'needs .option("readChangeFeed", "true")')
        return SnapshotReader(options, options.point(*SNAPSHOT_OPTIONS), arrow_schema(schema))

    def streamReader(self, schema: StructType) -> spark.DataSourceStreamReader:
        options = Options(self.options)
        options.refuse((*SNAPSHOT_OPTIONS, "where"), "is not for a streaming read")
        return StreamReader(options, arrow_schema(schema), self._loaded)

    def writer(self, schema: StructType, overwrite: bool) -> spark.DataSourceWriter:
        return Writer(Options(self.options), schema, overwrite, self.default_zone)

    def streamWriter(self, schema: StructType, overwrite: bool) -> spark.DataSourceStreamWriter:
        return StreamWriter(Options(self.options), schema, overwrite, self.default_zone)
