"""Time TPC-H's queries 1 and 6 in Firn's SQL, beside DuckDB on a Parquet file of the same line items."""

import argparse
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import duckdb
import firndb
import pyarrow.parquet as pq

import datasets
import report
from measure import repeated

QUERIES = {
    "Q1": """
        SELECT l_returnflag, l_linestatus, SUM(l_quantity), SUM(l_extendedprice),
            SUM(l_extendedprice * (1 - l_discount)), SUM(l_extendedprice * (1 - l_discount) * (1 + l_tax)),
            AVG(l_quantity), AVG(l_extendedprice), AVG(l_discount), COUNT(*)
        FROM lineitem WHERE l_shipdate <= DATE '1998-09-02'
        GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus""",
    "Q6": """
        SELECT SUM(l_extendedprice * l_discount) FROM lineitem
        WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'
            AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24""",
}


def agree(own: Any, other: Any) -> bool:
    """DuckDB's averages are floats, where Firn's are decimals. All else must be equal."""
    return bool(abs(float(own) - other) < 1e-6 if isinstance(other, float) else own == other)


def race(name: str, db: firndb.Database, duck: duckdb.DuckDBPyConnection) -> list[str]:
    runs = [lambda: db.sql(QUERIES[name]).to_tuples(), lambda: duck.sql(QUERIES[name]).fetchall()]
    for rows in zip(*(run() for run in runs), strict=True):
        if not all(agree(*values) for values in zip(*rows, strict=True)):
            raise RuntimeError(f"{name} gave {rows[0]}, and DuckDB {rows[1]}")
    own, other = (repeated(run, 9) for run in runs)
    return [name, report.cell(name, own), report.cell(name, other), f"{median(other) / median(own):.2f}×"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=1_500_000, help="how many orders' line items")
    parser.add_argument("--folder", type=Path, default=Path("target/benches"), help="for data, on a disk")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    file = datasets.generated(arguments.folder, "lineitem", arguments.orders, "--line-items")
    duck = duckdb.connect()
    duck.read_parquet(str(file)).create_view("lineitem")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder, firndb.open(folder) as db:
        db.create_table("lineitem", pq.read_table(file))
        print(
            report.table(
                ["ms", "Firn", "DuckDB", "DuckDB / Firn"], [race(name, db, duck) for name in QUERIES]
            )
        )


if __name__ == "__main__":
    main()
