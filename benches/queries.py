"""Time TPC-H, TPC-DS and three whole jobs in Firn's SQL and in DuckDB, and check that the answers agree."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

import duckdb
import firndb
import pyarrow.parquet as pq

import report
from query_answers import Row, difference
from query_jobs import Job, jobs
from query_suites import Suite, connect

PARTS = ["tpch", "tpcds", "jobs"]
WORST_SHOWN = 5


@dataclass
class Race:
    label: str
    own: list[float] = field(default_factory=list)
    other: list[float] = field(default_factory=list)
    fault: str | None = None

    def lead(self) -> float:
        return median(self.other) / median(self.own)


def timed(run: Callable[[str], list[Row]], statement: str, samples: list[float]) -> list[Row]:
    start = time.perf_counter()
    rows = run(statement)
    samples.append(time.perf_counter() - start)
    return rows


def race(job: Job, db: firndb.Database, duck: duckdb.DuckDBPyConnection) -> Race:
    """The systems take turns, so that a busy moment slows both. The first round only warms them."""

    def own(statement: str) -> list[Row]:
        return db.sql(statement).to_tuples()

    def other(statement: str) -> list[Row]:
        return duck.execute(statement).fetchall()

    result = Race(job.label)
    for own_text, other_text in job.rounds:
        answers = timed(own, own_text, result.own), timed(other, other_text, result.other)
        if job.check:
            answers = own(job.check), other(job.check)
        result.fault = result.fault or difference(*answers)
    del result.own[0], result.other[0]
    return result


@contextmanager
def systems(folder: Path) -> Iterator[tuple[firndb.Database, duckdb.DuckDBPyConnection]]:
    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=folder) as scratch,
        firndb.open(Path(scratch, "firn")) as db,
        connect() as duck,
    ):
        duck.execute(f"ATTACH '{Path(scratch, 'duck.db')}' AS stored; USE stored")
        yield db, duck


def run_suite(suite: Suite, folder: Path, rounds: int) -> list[Race]:
    with systems(folder) as (db, duck):
        for file in suite.files(folder):
            db.create_table(file.stem, pq.read_table(file))
            duck.execute(f"CREATE VIEW {file.stem} AS FROM '{file}'")
        queries = suite.queries().items()
        races = [race(Job(name, [(text, text)] * rounds), db, duck) for name, text in queries]
    print(table(f"{suite.title} at scale {suite.scale:g}, ms", races))
    own = geometric_mean(median(each.own) for each in races)
    other = geometric_mean(median(each.other) for each in races)
    print(f"Geometric mean: Firn {own * 1e3:.1f} ms, DuckDB {other * 1e3:.1f} ms, {other / own:.2f}×")
    worst = sorted(races, key=Race.lead)[:WORST_SHOWN]
    print("Worst:", ", ".join(f"{each.label} {each.lead():.2f}×" for each in worst), end="\n\n", flush=True)
    return races


def run_jobs(folder: Path, orders: int, rounds: int) -> list[Race]:
    with systems(folder) as (db, duck):
        races = [race(job, db, duck) for job in jobs(db, duck, folder, orders, rounds)]
    print(table("whole jobs, ms", races), flush=True)
    return races


def table(title: str, races: list[Race]) -> str:
    rows = [
        [each.label, report.cell("", each.own), report.cell("", each.other), f"{each.lead():.2f}×"]
        for each in races
    ]
    return report.table([title, "Firn", "DuckDB", "DuckDB / Firn"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS, help="the parts to run")
    parser.add_argument("--tpch-scale", type=float, default=1)
    parser.add_argument("--tpcds-scale", type=float, default=0.1)
    parser.add_argument("--orders", type=int, default=6_000_000, help="how many the whole jobs have")
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each query")
    parser.add_argument("--folder", type=Path, default=Path("target/benches"), help="for data, on a disk")
    arguments = parser.parse_args()
    folder, rounds = arguments.folder, arguments.rounds + 1
    folder.mkdir(parents=True, exist_ok=True)
    parts: dict[str, Callable[[], list[Race]]] = {
        "tpch": lambda: run_suite(Suite("TPC-H", "tpch", "dbgen", arguments.tpch_scale), folder, rounds),
        "tpcds": lambda: run_suite(Suite("TPC-DS", "tpcds", "dsdgen", arguments.tpcds_scale), folder, rounds),
        "jobs": lambda: run_jobs(folder, arguments.orders, rounds),
    }
    races = [(part, each) for part in arguments.only for each in parts[part]()]
    faults = [f"{part} {each.label}: Firn gave {each.fault}" for part, each in races if each.fault]
    if faults:
        sys.exit("\n".join(faults))
    print(f"All {len(races)} answers agree.")


if __name__ == "__main__":
    main()
