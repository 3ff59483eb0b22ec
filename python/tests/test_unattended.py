"""What a program hears when a lock is stuck or maintenance fails, and what a fork leaves behind."""

import fcntl
import os
import signal
import subprocess
import sys
import textwrap

import pytest

import firndb


@pytest.mark.parametrize("write", ['table.append([{"id": 2}])', 'db.sql("INSERT INTO t VALUES (2)")'])
def test_a_wait_for_the_lock_is_logged_and_ctrl_c_ends_it(run, write):
    script = f"""
        import fcntl, logging, os, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        table = db.create_table("t", [{{"id": 1}}])
        class Interrupter(logging.Handler):
            def emit(self, record):
                print(record.getMessage().split(",")[0])
                threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        import threading
        logging.getLogger("firndb").addHandler(Interrupter())
        with open("db/write.lock") as stuck:
            fcntl.flock(stuck, fcntl.LOCK_EX)
            try:
                {write}
            except KeyboardInterrupt:
                print("interrupted")
        table.append([{{"id": 3}}])
        print(sorted(table.scan().to_tuples()))
    """
    assert run(script) == ["Waiting for db/write.lock", "interrupted", "[(1,), (3,)]"]


def test_a_forked_child_keeps_no_lock_of_a_parent_that_dies(tmp_path):
    # The fork comes while a thread of the parent has the write lock's file open, and waits for it.
    script = """
        import firndb, os, sys, threading, time
        db = firndb.open("db")
        table, reading = db.table("t"), db.transaction()
        threading.Thread(target=table.append, args=([{"id": 2}],), daemon=True).start()
        while not any(os.path.realpath(f"/proc/self/fd/{fd}").endswith("write.lock") for fd in os.listdir("/proc/self/fd")):
            time.sleep(0.01)
        time.sleep(0.1)
        if os.fork() == 0:
            print(os.getpid(), flush=True)
        sys.stdin.read()
    """
    with firndb.open(tmp_path / "db") as db:
        db.create_table("t", [{"id": 1}])
    command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(script)]
    with open(tmp_path / "db/write.lock") as stuck:
        fcntl.flock(stuck, fcntl.LOCK_EX)
        with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
            child = int(parent.stdout.readline())
            held = [os.readlink(f"/proc/{child}/fd/{fd}") for fd in os.listdir(f"/proc/{child}/fd")]
            parent.kill()
            parent.wait()
            (lease,) = (tmp_path / "db/leases").iterdir()
            with open(lease) as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            assert not [name for name in held if name.endswith(".lock")]
            os.kill(child, signal.SIGKILL)


def test_failing_maintenance_is_seen_on_closing_and_by_other_handles(tmp_path):
    db = firndb.open(tmp_path)
    table = db.create_table("t", [{"id": 0}])
    # With a file in the place of their folder, no partition can be written.
    (tmp_path / "partitions").touch()
    for n in range(300):
        table.append([{"id": n}])
    with pytest.warns(firndb.MaintenanceWarning, match="partitions"):
        db.close()
    with firndb.open(tmp_path) as db:
        assert "could not" in db.maintenance_failure()["message"]
        (tmp_path / "partitions").unlink()
        db.maintain()
        assert db.maintenance_failure() is None
