"""Count the requests, bytes and time that reading 6,000 changes from a bucket takes.

The bucket is at the s3:// URL that is given, or else in a MinIO server that this starts.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import firndb
import pyarrow as pa
import pyarrow.parquet as pq

import datasets
import report
from measure import READS, seconds
from workloads import replaced

sys.path.append(str(Path(__file__).resolve().parent.parent / "python/tests"))
import s3

CHANGES = 6000


def measure(folder: Path, url: str, rows: pa.Table) -> list[list[str]]:
    old = rows.take(sorted(random.Random(1).sample(range(len(rows)), CHANGES)))
    new = replaced(old, "o_clerk", pa.repeat("merged", CHANGES))
    with firndb.open(folder, bucket=url) as db:
        db.create_table("t", rows)
        size = db.io_stats()["bytes_written"]
    with firndb.open(folder) as db:
        merging = seconds(lambda: db.table("t").merge(new, on="o_orderkey"))
        merge_cost = db.io_stats()
    times, costs = [], []
    for _ in range(READS):
        with firndb.open(folder) as db:
            start = time.perf_counter()
            changes = db.table("t").changes(1).to_arrow()
            times.append(time.perf_counter() - start)
            costs.append(db.io_stats())
            again = seconds(lambda: db.table("t").changes(1).to_arrow())
        images = changes.select(rows.column_names)
        if [images.take(list(range(side, 2 * CHANGES, 2))) for side in (0, 1)] != [old, new]:
            raise RuntimeError("the feed gave the wrong rows")
    print(f"The table takes {report.rounded(size / 1e6)} MB.\n")
    steps = [("the merge", [merge_cost], [merging]), ("the read", costs, times)]
    return [
        [
            step,
            str(median(it["bucket_requests"] for it in counts)),
            report.rounded(median(it["bucket_bytes_read"] for it in counts) / 1e6),
            report.cell("", samples),
        ]
        for step, counts, samples in steps
    ] + [["the read again, from the cache", "", "", report.cell("", [again])]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?", help="a place to leave about 170 MB in")
    parser.add_argument("--rows", type=int, help="how many orders")
    parser.add_argument("--folder", type=Path, default=Path("target/benches"), help="for data, on a disk")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    rows = pq.read_table(datasets.saved("orders", arguments.folder, arguments.rows))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=arguments.folder))).resolve()
        if arguments.url is None:
            for name in [name for name in os.environ if name.startswith("AWS_")]:
                del os.environ[name]
            os.environ.update(s3.settings(stack.enter_context(s3.server(folder / "s3"))))
        results = measure(folder / "db", arguments.url or "s3://firn/bench", rows)
    print(report.table(["with a new handle", "requests", "fetched, MB", "ms"], results))


if __name__ == "__main__":
    main()
