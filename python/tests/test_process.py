"""The GIL, Ctrl-C, fork and the command."""

import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

Run = Callable[[str], list[str]]

ENDLESS = """
        import itertools, os, signal, sys, threading, pyarrow as pa
        table = db.create_table("t", pa.table({"id": range(10_000)}))
        stream = db.create_stream("s", "t")
        JOIN = "FROM t a, t b, t c"
"""


@pytest.mark.parametrize(
    "work",
    [
        'db.sql(f"SELECT MAX(a.id + b.id + c.id) {JOIN}")',
        'db.sql(f"INSERT INTO t SELECT a.id {JOIN}")',
        'table.append(db.sql(f"SELECT a.id {JOIN}"))',
        "stream.wait()",
    ],
)
def test_other_threads_run_during_work_and_ctrl_c_ends_it(run: Run, work: str) -> None:
    # The timer's thread needs the GIL to send the signal, and the work ends in no other way.
    script = f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
            {work}
        except KeyboardInterrupt:
            print("interrupted", table.version, db.sql("SELECT COUNT(*) FROM t").to_tuples())
    """
    assert run(ENDLESS + script) == ["interrupted 0 [(10000,)]"]


def test_ctrl_c_reaches_through_another_librarys_read(run: Run) -> None:
    script = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        reader = pa.RecordBatchReader.from_stream(db.sql(f"SELECT a.id {JOIN}"))
        try:
            try:
                threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
                reader.read_all()
            except pa.ArrowException:
                threading.Event().wait(0.01)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run(ENDLESS + script) == ["interrupted"]


def test_threads_share_a_handle(run: Run) -> None:
    script = """
        from concurrent.futures import ThreadPoolExecutor
        table = db.create_table("t", [{"id": 0, "n": 0}])
        def work(number):
            table.merge([{"id": number % 3 + 1, "n": number}], on="id")
            db.sql("UPDATE t SET n = n + 1 WHERE id = 0")
        list(ThreadPoolExecutor(4).map(work, range(40)))
        print(table.num_rows, table.scan("n", [("id", "=", 0)]).to_tuples())
    """
    assert run(script) == ["4 [(40,)]"]


def test_a_forked_child_is_refused_old_handles_and_can_open_its_own(run: Run) -> None:
    script = """
        import os, sys
        table = db.create_table("t", [{"id": 1}])
        db.sql("CREATE TEMPORARY TABLE mine AS SELECT * FROM t")
        rows, transaction = table.scan(), db.transaction()
        transaction.table("t").append([{"id": 2}])
        if os.fork() == 0:
            for call in (table.scan, rows.to_list, transaction.commit, lambda: db.sql("SELECT 1")):
                try:
                    call()
                except firndb.InputError as error:
                    print("fork" in str(error))
            db.close()
            firndb.open("db").sql("INSERT INTO t SELECT id + 2 FROM t")
            sys.exit()
        print(os.wait()[1])
        transaction.commit()
        print(sorted(table.scan().to_tuples()), db.sql("SELECT * FROM mine").to_tuples())
    """
    assert run(script) == [*["True"] * 4, "0", "[(1,), (2,), (3,)] [(1,)]"]


def test_the_command_gives_its_output_and_status(tmp_path: Path) -> None:
    def firn(text: str) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-m", "firndb", "sql", str(tmp_path), "--format", "csv", "-c", text]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    good, bad = firn("SELECT 6 * 7 AS n"), firn("SELECT * FROM absent")
    assert (good.returncode, good.stdout.split()) == (0, ["N", "42"])
    assert bad.returncode == 1 and "ABSENT" in bad.stderr


def test_ctrl_c_ends_the_command(tmp_path: Path) -> None:
    # A process that a shell started in the background ignores the signal until told otherwise.
    start = "import signal, firndb.__main__ as it; signal.signal(2, signal.default_int_handler); it.main()"
    command = [sys.executable, "-c", start, "sql", str(tmp_path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as child:
        assert child.stdin and child.stdout
        child.stdin.write(b"SELECT 1;\n")
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert child.wait(60) == -signal.SIGINT
