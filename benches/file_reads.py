"""A table that is written once and only read, in Firn and in Vortex, a file format that has no updates."""

import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from measure import Figures, evict, megabytes, repeated, seconds
from systems import READERS, Result

SCATTERED_ROWS = 6000


def check(label: str, result: Result, expected: pa.Table) -> None:
    """Compare every value. The order of the rows and the layout of text may differ."""
    found = pa.concat_tables(pa.table(part).cast(expected.schema) for part in result)
    key = expected.column_names[0]
    if not found.equals(expected) and not found.sort_by(key).equals(expected.sort_by(key)):
        raise RuntimeError(f"'{label}' gave the wrong rows")


def run(folder: Path, name: str, file: Path) -> Figures:
    rows = pq.read_table(file)
    positions = sorted(random.Random(1).sample(range(len(rows)), min(len(rows) // 4, SCATTERED_ROWS)))
    scattered = rows.take(positions)
    system = READERS[name](folder, rows.column_names[0])
    system.create(rows)
    figures = {"size, MB": [megabytes(folder)]}
    reads: list[tuple[str, Callable[[], Result], pa.Table]] = [
        ("scan", system.scan, rows),
        (
            "read 6,000 scattered rows",
            partial(system.take, positions, scattered[system.key].to_pylist()),
            scattered,
        ),
    ]
    for label, read, expected in reads:
        figures[label] = repeated(read)
        check(f"{name}: {label}", read(), expected)
        system.close()
        evict(folder)
        system.open()
        figures[f"{label}, cold"] = [seconds(read)]
    system.close()
    return figures
