"""Keeps a replica of a table in step through Spark, exactly once. It can be killed at any time.

    spark-submit examples/spark_replica.py shop orders shop-copy checkpoint --key id

Executors copy the table's feed to the table `changes` of the second database. The driver then merges each
key's last change into `replica`, in the transaction that consumes a stream on `changes`.
"""

import argparse

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import to_arrow_schema

import firndb
import firndb.spark


def merge_statement(columns: list[str], key: str) -> str:
    names = [f'"{name}"' for name in columns]
    is_gone = "_change_type IN ('delete', 'update_preimage')"
    return f"""
        MERGE INTO replica USING (
            SELECT *, {is_gone} AS is_gone FROM unmerged
            QUALIFY ROW_NUMBER() OVER (PARTITION BY "{key}" ORDER BY _commit_version DESC, {is_gone}) = 1
        ) latest ON replica."{key}" = latest."{key}"
        WHEN MATCHED AND latest.is_gone THEN DELETE
        WHEN MATCHED THEN UPDATE SET {", ".join(f"{name} = latest.{name}" for name in names)}
        WHEN NOT MATCHED AND NOT latest.is_gone
            THEN INSERT VALUES ({", ".join(f"latest.{name}" for name in names)})"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("source", "table", "target", "checkpoint"):
        parser.add_argument(name)
    parser.add_argument("--key", required=True)
    arguments = parser.parse_args()
    spark = SparkSession.builder.appName("Firn replica").getOrCreate()
    firndb.spark.register(spark)

    reader = spark.readStream.format("firn").options(table=arguments.table, readChangeFeed="true")
    feed = reader.load(arguments.source)
    with firndb.open(arguments.target) as target:
        if not target.streams():
            columns = to_arrow_schema(feed.schema, timezone="UTC")
            with target.transaction():
                target.create_table("replica", pa.schema(list(columns)[:-3]), key=arguments.key)
                target.create_table("changes", columns)
                target.create_stream("unmerged", "changes")
        writer = feed.writeStream.format("firn").options(
            table="changes", checkpointLocation=arguments.checkpoint
        )
        query = writer.start(arguments.target)
        merge = merge_statement(target.table("replica").scan().columns, arguments.key)
        while query.isActive:
            if target.stream("unmerged").wait(timeout=1):
                target.sql(merge)
        query.awaitTermination()


if __name__ == "__main__":
    main()
