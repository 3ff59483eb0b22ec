"""The shell of `firn sql`, on a terminal of 40 columns and 12 lines."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import sys
import termios
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pytest

Shell = Callable[..., list[str]]

WIDE = "SELECT 12345678901234567 AS n, REPEAT('界', 30) AS a, 'b' AS b;"


def numbers(count: int) -> str:
    return f"SELECT SEQ4() + 1 AS n FROM TABLE(GENERATOR(ROWCOUNT => {count})) ORDER BY n;"


@pytest.fixture
def shell(tmp_path: Path) -> Shell:
    """Types entries, and gives the lines of the results and the notes."""

    def lines(*entries: str, pager: str = "", output: int | None = None) -> list[str]:
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 12, 40, 0, 0))
        modes = termios.tcgetattr(theirs)
        modes[3] &= ~termios.ECHO
        termios.tcsetattr(theirs, termios.TCSANOW, modes)
        os.write(ours, "\n".join([*entries, "exit\n"]).encode())
        env = {**os.environ, "XDG_STATE_HOME": str(tmp_path), "TERM": "dumb", "PAGER": pager}
        command = [sys.executable, "-m", "firndb", "sql", str(tmp_path / "db")]
        streams = {"stdin": theirs, "stdout": output or theirs, "stderr": theirs}
        shown = b""
        with subprocess.Popen(command, env=env, start_new_session=True, **streams), suppress(OSError):
            os.close(theirs)
            while more := os.read(ours, 4096):
                shown += more
        os.close(ours)
        every = shown.decode().replace("MAIN.PUBLIC> ", "").splitlines()
        return [line for line in every if line and not re.match(r"\(|Firn |note: made", line)]

    return lines


def test_a_wide_result_is_cut_or_shown_vertically(shell: Shell) -> None:
    assert shell(WIDE, "vertical", WIDE) == [
        "                N  A                   B",
        "-----------------  ------------------  -",
        "12345678901234567  界界界界界界界界…   b",
        "note: some values are cut; `vertical` shows everything",
        "`vertical` is on.",
        "-- row 1",
        "N  12345678901234567",
        "A  " + "界" * 30,
        "B  b",
    ]


def test_columns_that_cannot_fit_are_counted_and_a_lone_one_stays_whole(shell: Shell) -> None:
    many = ", ".join(f"REPEAT('x', 20) AS c{n}" for n in range(5))
    lines = shell(f"SELECT {many};", "SELECT REPEAT('y', 50) AS a;")
    assert lines[2:4] == [
        "  ".join(["x" * 11 + "…"] * 3),
        "note: 2 more columns don't fit; `vertical` shows everything",
    ]
    assert lines[-1] == "y" * 50


def test_a_long_result_is_capped(shell: Shell) -> None:
    assert shell(numbers(1001))[-2:] == [
        "1000",
        "note: the result has more than 1,000 rows; `rows all` shows them all",
    ]
    assert shell("rows 2", numbers(2))[-1] == "2"
    assert shell("rows all", numbers(1001))[-1] == "1001"


def test_only_a_long_result_goes_to_the_pager(shell: Shell) -> None:
    lines = shell(numbers(2), numbers(20), "pager off", numbers(20), pager="wc -l")
    assert [line.strip() for line in lines[:6]] == ["N", "-", "1", "2", "22", "`pager` is off."]
    assert lines[-1] == "20"
    *_, last, note = shell(numbers(20), pager="./absent")
    assert last == "20" and "can't be started" in note


def test_results_that_go_to_a_file_are_whole(shell: Shell, tmp_path: Path) -> None:
    with (tmp_path / "out").open("w") as file:
        shell(WIDE, numbers(1001), output=file.fileno())
    text = (tmp_path / "out").read_text()
    assert "界" * 30 in text and "\n1001\n" in text


def test_help_lists_the_words_and_a_bad_value_is_explained(shell: Shell) -> None:
    text = "\n".join(shell("help", "rows 0", "vertical maybe"))
    assert all(words in text for words in ("rows N|all", "a number above 0", "`on` or `off`"))
