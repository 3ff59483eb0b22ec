"""Three whole jobs in SQL, for which DuckDB has tables of its own."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb
import firndb
import pyarrow.parquet as pq

import datasets

MERGED_ROWS = 6_000
ORDERS_PER_DOCUMENT = 6

JOIN = """
    SELECT c_nationkey, c_mktsegment, COUNT(*), SUM(o_totalprice)
    FROM orders JOIN customers ON o_custkey = c_custkey GROUP BY c_nationkey, c_mktsegment"""

MERGE = """
    MERGE INTO orders t USING changes{round} s ON t.o_orderkey = s.o_orderkey
    WHEN MATCHED THEN UPDATE SET o_clerk = s.o_clerk, o_totalprice = s.o_totalprice"""

MERGED = "SELECT COUNT(*), SUM(o_totalprice), SUM(o_orderkey) FROM orders WHERE o_clerk = 'merged'"

DOCUMENTS = """
    SELECT json_object(
        'id', o_orderkey, 'status', o_orderstatus, 'comment', o_comment,
        'customer', json_object('id', o_custkey, 'clerk', o_clerk),
        'payment', json_object('cents', (o_totalprice * 100)::BIGINT, 'priority', o_orderpriority)
    ) AS doc FROM orders LIMIT {rows}"""

OWN_PATHS = """
    SELECT doc:status::STRING, doc:payment.priority::STRING, SUM(doc:payment.cents::BIGINT),
        MAX(doc:customer.id::BIGINT) FROM documents GROUP BY 1, 2"""

OTHER_PATHS = """
    SELECT doc->>'$.status', doc->>'$.payment.priority', SUM((doc->>'$.payment.cents')::BIGINT),
        MAX((doc->>'$.customer.id')::BIGINT) FROM documents GROUP BY 1, 2"""


@dataclass(frozen=True)
class Job:
    label: str
    # Firn's statement and DuckDB's, for each round.
    rounds: list[tuple[str, str]]
    # A query whose answer shows that the statements did the same. Without one, their own answers do.
    check: str | None = None


def jobs(
    db: firndb.Database, duck: duckdb.DuckDBPyConnection, folder: Path, orders: int, rounds: int
) -> Iterator[Job]:
    """Loads both systems with what each job needs, just before it."""
    for table, flags in [("orders", []), ("customers", ["--customers"])]:
        file = datasets.generated(folder, table, orders, *flags)
        db.create_table(table, pq.read_table(file))
        duck.read_parquet(str(file)).create(table)
    duck.execute("CHECKPOINT")
    yield Job("a join and GROUP BY over both tables", [(JOIN, JOIN)] * rounds)

    documents = orders // ORDERS_PER_DOCUMENT
    duck.execute(f"CREATE TABLE documents AS {DOCUMENTS.format(rows=documents)}; CHECKPOINT")
    db.create_table("texts", duck.sql("SELECT doc::VARCHAR AS doc FROM documents").to_arrow_table())
    db.sql("CREATE TABLE documents AS SELECT PARSE_JSON(doc) AS doc FROM texts")
    yield Job(f"four paths of {documents:,} JSON documents", [(OWN_PATHS, OTHER_PATHS)] * rounds)

    step = max(orders // MERGED_ROWS, rounds)
    for number in range(rounds):
        duck.execute(f"""
            CREATE TABLE changes{number} AS
            SELECT o_orderkey, 'merged' AS o_clerk, (o_totalprice + 1)::DECIMAL(15, 2) AS o_totalprice
            FROM orders WHERE rowid % {step} = {number}""")
        db.create_table(f"changes{number}", duck.table(f"changes{number}").to_arrow_table())
    merges = [MERGE.format(round=number) for number in range(rounds)]
    yield Job(f"SQL MERGE of {orders // step:,} rows", [(merge, merge) for merge in merges], MERGED)
