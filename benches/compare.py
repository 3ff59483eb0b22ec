"""Run Firn, Delta Lake, Lance, DuckLake, Vortex and the floors on the same data, and write tables and a chart.

The systems run one after another, each round in a new process. Only ratios from one run are comparable.
"""

import argparse
import json
import sys
from pathlib import Path

import datasets
import file_reads
import floors
import report
import workloads
from measure import Figures, in_new_process, pooled
from systems import READERS, SYSTEMS


def measure(system: str, file: Path, changed_column: str, arguments: argparse.Namespace) -> Figures:
    print(f"{file.stem}: {system}", file=sys.stderr)
    rounds = [workloads.whole, *[workloads.short] * (arguments.rounds - 1)]
    runs = [in_new_process(steps, arguments.folder, system, file, changed_column) for steps in rounds]
    if system == "Firn":
        runs.append(in_new_process(workloads.favouring_size, arguments.folder, file))
    return pooled(*runs)


def measure_reads(system: str, file: Path, arguments: argparse.Namespace) -> Figures:
    print(f"{file.stem}: {system}, reads alone", file=sys.stderr)
    rounds = range(arguments.rounds)
    return pooled(*(in_new_process(file_reads.run, arguments.folder, system, file) for _ in rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=datasets.DATASETS, default=list(datasets.DATASETS))
    names = [*SYSTEMS, "Vortex"]
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="the systems to run")
    parser.add_argument("--rows", type=int, help="cut each data set to this many rows")
    parser.add_argument("--rounds", type=int, default=3, help="how often to load, merge and append")
    parser.add_argument(
        "--folder", type=Path, default=Path("target/benches"), help="for data and results, on a disk"
    )
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)

    for name in arguments.data:
        file, column = (
            datasets.saved(name, arguments.folder, arguments.rows),
            datasets.DATASETS[name].changed_column,
        )
        systems = [system for system in arguments.only if system in SYSTEMS]
        results = {system: measure(system, file, column, arguments) for system in systems}
        text = f"## {file.stem}\n" + (f"\n{report.comparison(results)}" if results else "")
        if "Firn" in results:
            results["floors"] = in_new_process(floors.run, arguments.folder, file)
            text += f"\n{report.floors(results)}"
            title = "How many times faster Firn is than the best of Delta Lake, Lance and DuckLake"
            file.with_suffix(".svg").write_text(report.chart(results, title))
        if "Vortex" in arguments.only:
            reads = {system: measure_reads(system, file, arguments) for system in READERS}
            text += f"\n{report.file_reads(reads)}"
            results |= {f"{system}, reads alone": figures for system, figures in reads.items()}
        file.with_suffix(".json").write_text(json.dumps(results) + "\n")
        file.with_suffix(".md").write_text(text)
        print(text, flush=True)


if __name__ == "__main__":
    main()
