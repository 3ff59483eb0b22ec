"""Run the workloads from Rust and from Python in turn, to show what Python adds."""

import argparse
import json
import subprocess
from pathlib import Path
from statistics import median

import datasets
import report
import workloads
from measure import Figures, in_new_process, pooled


def from_rust(folder: Path, file: Path) -> Figures:
    command = [datasets.RUST_BENCHMARKS, "workloads", "--json", "--orders", file, "--scratch", folder]
    return {
        label: [value]
        for label, value in json.loads(subprocess.check_output(list(map(str, command)))).items()
    }


def from_python(folder: Path, file: Path) -> Figures:
    figures = workloads.whole(folder, "Firn", file, datasets.DATASETS["orders"].changed_column)
    # Rust adds the median read to the merge, and not the first.
    del figures["that merge and that read"]
    return {label: [median(samples)] for label, samples in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="how many orders")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", type=Path, default=Path("target/benches"), help="for data, on a disk")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    file = datasets.saved("orders", arguments.folder, arguments.rows)
    rounds = [
        [in_new_process(side, arguments.folder, file) for side in (from_rust, from_python)]
        for _ in range(arguments.rounds)
    ]
    rust, python = (pooled(*runs) for runs in zip(*rounds, strict=True))
    rows = []
    for label in (label for label in rust if label in python and not label.endswith("MB")):
        base, added = median(rust[label]), median(python[label]) - median(rust[label])
        cells = [report.cell(label, side[label]) for side in (rust, python)]
        rows.append([label, *cells, f"{added / base:+.0%}", f"{added * 1e6:+,.0f}"])
    print(report.table(["ms", "Rust", "Python", "more", "more, µs"], rows))


if __name__ == "__main__":
    main()
