"""The example applies each change exactly once, wherever it is killed."""

import random
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from firndb import Database

EXAMPLE = Path(__file__).parents[2] / "examples/sqlite_replica.py"

# Runs the example, and kills it once it has reached that many lines of the two functions that do the work.
KILLER = """
import os, runpy, signal, sys
left, sys.argv = int(sys.argv[1]), sys.argv[2:]
def trace(frame, event, _):
    global left
    if frame.f_code.co_filename != sys.argv[0] or frame.f_code.co_name not in ("replicate", "apply"):
        return None
    left -= event == "line"
    if left == 0:
        os.kill(os.getpid(), signal.SIGKILL)
    return trace
sys.settrace(trace)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_a_kill_at_any_line_loses_and_repeats_nothing(db: Database, tmp_path: Path) -> None:
    dice, file = random.Random(7), tmp_path / "copy.sqlite"
    table = db.create_table("t", [{"id": number, "n": 0} for number in range(10)])

    def replicate(lines: int) -> int:
        arguments = [str(EXAMPLE), str(db.path), "t", str(file), "--key", "id", "--timeout", "0"]
        return subprocess.run([sys.executable, "-c", KILLER, str(lines), *arguments], check=False).returncode

    for lines in range(1, 100):
        # An insert that came twice would break the copy's unique key.
        table.merge([{"id": dice.randrange(10), "n": lines}, {"id": 100 + lines, "n": lines}], on="id")
        table.delete([("id", "=", dice.randrange(10))])
        status = replicate(lines)
        assert status in (0, -signal.SIGKILL)
        if status == 0:
            break
    assert status == 0 and lines > 20
    with closing(sqlite3.connect(file)) as copy:
        assert sorted(copy.execute("SELECT * FROM t")) == sorted(table.scan().to_tuples())
    assert not db.stream("t_to_sqlite").has_data()
