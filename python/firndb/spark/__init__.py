"""Firn as a data source of Spark's.

firndb.spark.register(spark)
orders = spark.read.format("firn").option("table", "orders").load("shop")
"""

from pyspark.sql import SparkSession

from ._source import FirnSource

__all__ = ["register"]

_PUSHDOWN = "spark.sql.python.filterPushdown.enabled"


def register(spark: SparkSession) -> None:
    """Adds the format `firn` to a session, and turns on pushdown to Python data sources unless it was set."""
    if spark.conf.get(_PUSHDOWN, None) is None:
        spark.conf.set(_PUSHDOWN, "true")
    spark.dataSource.register(FirnSource)
