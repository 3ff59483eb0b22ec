"""Firn as a data source of Spark's.

firndb.spark.register(spark)
orders = spark.read.format("firn").option("table", "orders").load("shop")
"""

import warnings

from pyspark.sql import SparkSession

from . import _zones
from ._source import FirnSource

__all__ = ["register"]

_PUSHDOWN = "spark.sql.python.filterPushdown.enabled"


def register(spark: SparkSession) -> None:
    """Adds the format `firn` to a session."""
    if str(spark.conf.get(_PUSHDOWN, None)).lower() == "true":
        warnings.warn(
            f"With {_PUSHDOWN}, Spark applies a query's filters to other uses of the same load() too, and so "
            'loses rows. Call load() anew for each use, or leave the setting off and use .option("where", ...).',
            stacklevel=2,
        )

    class SessionSource(FirnSource):
        default_zone = str(spark.conf.get(_zones.SETTING))

    spark.dataSource.register(SessionSource)
