"""The example takes pgbench's changes to three targets exactly once, whatever is killed."""

import os
import subprocess
import sys
from pathlib import Path

from conftest import require
from local_postgres import find_programs

EXAMPLE = Path(__file__).parents[2] / "examples/in_and_out.py"


def test_the_balances_agree_all_along_and_every_end_equals_its_source() -> None:
    require(find_programs(), "PostgreSQL")
    short = ["--seconds=10", "--accounts=2000", "--rate=100", "--seed=1"]
    flags = ["--seconds=300"] if os.environ.get("FIRN_LONG_TESTS") else short
    done = subprocess.run([sys.executable, EXAMPLE, *flags], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    kills, _, ends = done.stdout.splitlines()
    assert kills.count("×") == 7 and ends.endswith("Polars, delta_kernel, Delta's feed")
