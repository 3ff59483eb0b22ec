#!/usr/bin/env python3
"""Run Firn, Delta Lake, Lance, DuckLake and the floors on one file of orders, and print Markdown tables.

    pip install -r benches/requirements.txt
    cargo run --release -p firndb-benches -- generate orders.parquet
    python benches/compare.py orders.parquet

The systems run one after another, each in a new process. Only ratios from one run are comparable.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import floors
import peers
from peers import PEERS, Figures

SYSTEMS = [*PEERS, "floors", "firn"]
RELEASE_BUILD = Path(__file__).resolve().parent.parent / "target" / "release" / "firndb-benches"

# The figure of Firn's that each floor stands under.
COUNTERPARTS = {
    "fdatasync into a prefilled file": "commit one row",
    "fdatasync into a growing file": "commit one row",
    "SQLite, one durable row": "commit one row",
    "Parquet with zstd, write": "load",
    "Parquet with zstd, scan": "scan",
    "Parquet with zstd, MB": "size, MB",
    "Arrow, MB": "size, MB",
    "Arrow, one copy in memory": "scan",
}


def run_in_python(system: str, file: Path, folder: Path) -> Figures:
    orders = peers.read_orders(file)
    return floors.run(folder, orders) if system == "floors" else peers.run(PEERS[system](folder), orders)


def run(system: str, file: Path, scratch: Path, binary: Path) -> Figures:
    print(f"running {system}", file=sys.stderr)
    # Some peers don't sync, and what they left unwritten must not slow the next system.
    os.sync()
    with tempfile.TemporaryDirectory(prefix="bench-", dir=scratch.resolve()) as folder:
        if system == "firn":
            command = [str(binary), "workloads", "--json", "--orders", str(file), "--scratch", folder]
            return dict(json.loads(subprocess.check_output(command)))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(run_in_python, system, file, Path(folder)).result()


def cell(label: str, value: float | None) -> str:
    if value is None:
        return ""
    if label.endswith("MB"):
        return f"{value:.2f}"
    return f"{value:.2f} s" if value >= 1 else f"{value * 1e3:.{0 if value >= 0.1 else 2}f} ms"


def ratio(numerator: float | None, denominator: float | None) -> str:
    return f"{numerator / denominator:.2f}×" if numerator and denominator else ""


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for cells in [header, ["---", *["--:"] * (len(header) - 1)], *rows]:
        print("|", " | ".join(cells), "|")
    print()


def report(results: dict[str, Figures]) -> None:
    firn = results.get("firn", {})
    systems = [system for system in results if system != "floors"]
    rows = []
    for label in dict.fromkeys(label for system in systems for label in results[system]):
        best = min(
            (results[it][label] for it in systems if it in PEERS and label in results[it]), default=None
        )
        figures = [cell(label, results[system].get(label)) for system in systems]
        rows.append([label, *figures, ratio(best, firn.get(label))])
    if rows:
        print_table(["workload", *systems, "best peer / Firn"], rows)

    rows = []
    for label, value in results.get("floors", {}).items():
        counterpart = COUNTERPARTS[label]
        rows.append([label, cell(label, value), counterpart, ratio(firn.get(counterpart), value)])
    if rows:
        print_table(["floor", "figure", "Firn's workload", "Firn / floor"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("orders", type=Path, help="a Parquet file of TPC-H orders")
    parser.add_argument("--only", nargs="+", choices=SYSTEMS, default=SYSTEMS, help="the systems to run")
    parser.add_argument("--scratch", type=Path, default=Path(), help="a folder on the disk to measure")
    parser.add_argument("--binary", type=Path, default=RELEASE_BUILD, help="the built firndb-benches")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the figures, as they come")
    arguments = parser.parse_args()
    if not arguments.orders.is_file():
        parser.error(f"there is no file {arguments.orders}")
    if not arguments.scratch.is_dir():
        parser.error(f"there is no folder {arguments.scratch}")
    if "firn" in arguments.only and not arguments.binary.is_file():
        parser.error(f"there is no {arguments.binary}: run `cargo build --release -p firndb-benches`")

    results = {}
    for system in (system for system in SYSTEMS if system in arguments.only):
        results[system] = run(system, arguments.orders, arguments.scratch, arguments.binary.resolve())
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=2) + "\n")
    report(results)


if __name__ == "__main__":
    main()
