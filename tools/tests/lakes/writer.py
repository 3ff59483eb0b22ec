"""Writes a Delta or Iceberg table for the tests in ../suite/lakes.rs: `writer.py delta|iceberg FOLDER`.

Each line of standard input is a JSON array of a step's name and its arguments. It is answered when done.
"""

import json
import sys
from pathlib import Path


def open_table(kind: str, folder: Path) -> object:
    # Each package takes a while to import.
    if kind == "delta":
        from delta_steps import Delta

        return Delta(folder)
    from iceberg_steps import Iceberg

    return Iceberg(folder)


def main() -> None:
    table = open_table(sys.argv[1], Path(sys.argv[2]).resolve())
    for line in sys.stdin:
        step, *arguments = json.loads(line)
        print(json.dumps(getattr(table, step)(*arguments)), flush=True)


if __name__ == "__main__":
    main()
