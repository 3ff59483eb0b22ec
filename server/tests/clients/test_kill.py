"""Many sessions commit while the server is killed."""

import itertools
import multiprocessing
import os
import threading
import traceback

from snowflake.connector import Error

SESSIONS, COMMITS = 32, 5


def write(server, session: int, acknowledgements: int) -> None:
    """Commits pairs of rows until it fails, and tells of each pair that was acknowledged."""
    try:
        cursor = server.connect().cursor()
        for number in itertools.count():
            cursor.execute("BEGIN")
            cursor.execute("INSERT INTO debits VALUES (%s, %s)", (session, number))
            cursor.execute("INSERT INTO credits VALUES (%s, %s)", (session, number))
            cursor.execute("COMMIT")
            os.write(acknowledgements, f"{session} {number}\n".encode())
    except Error:
        traceback.print_exc()
        os._exit(1)


def write_in_all_sessions(server, acknowledgements: int) -> None:
    for session in range(SESSIONS):
        threading.Thread(target=write, args=(server, session, acknowledgements)).start()


def test_no_acknowledged_commit_is_lost(server):
    with server.connect() as connection:
        for table in ["debits", "credits"]:
            connection.cursor().execute(f"CREATE TABLE {table} (session INT, number INT)")
    # The connector retries a dead server for minutes, so the writers have a process that can be ended.
    reading, writing = os.pipe()
    writers = multiprocessing.get_context("fork").Process(
        target=write_in_all_sessions, args=(server, writing)
    )
    writers.start()
    os.close(writing)
    acknowledged, behind = set(), set(range(SESSIONS))
    with open(reading) as lines:
        for line in lines:
            session, number = map(int, line.split())
            acknowledged.add((session, number))
            if number + 1 == COMMITS:
                behind.remove(session)
                if not behind:
                    server.kill()
                    writers.kill()
    writers.join()
    assert not behind

    server.start()
    with server.connect() as connection:
        debits, credits = (
            connection.cursor().execute(f"SELECT * FROM {table} ORDER BY 1, 2").fetchall()
            for table in ["debits", "credits"]
        )
    assert debits == credits
    assert len(set(debits)) == len(debits)
    assert acknowledged <= set(debits)
