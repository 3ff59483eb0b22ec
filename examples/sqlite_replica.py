"""Keeps a SQLite copy of a table in step, exactly once, however often it is killed.

    python examples/sqlite_replica.py shop orders copy.sqlite --key id

Each read's token is saved in the same SQLite transaction as its rows, and is acknowledged after that. A kill
before the commit leaves neither. A kill after it leaves the token, which the next start acknowledges.
The table's columns must be of types that `sqlite3` takes: integers, floats, text and bytes.
"""

import argparse
import sqlite3
from contextlib import closing

import firndb

STEP_ROWS = 100_000


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def apply(copy: sqlite3.Connection, table: str, key: str, changes: firndb.Changes) -> None:
    """Writes the changes and their token, together."""
    columns = [name for name in changes.columns if not name.startswith("METADATA$")]
    with copy:
        # An update is a delete and an insert. Deletes go first, since a key may pass to another row.
        deleted = ([row[key]] for row in changes if row["METADATA$ACTION"] == "DELETE")
        copy.executemany(f"DELETE FROM {quoted(table)} WHERE {quoted(key)} IS ?", deleted)
        inserted = ([row[name] for name in columns] for row in changes if row["METADATA$ACTION"] == "INSERT")
        copy.executemany(f"INSERT INTO {quoted(table)} VALUES ({', '.join('?' * len(columns))})", inserted)
        copy.execute("REPLACE INTO firn_tokens VALUES (?, ?)", (table, changes.token))


def replicate(db: firndb.Database, table: str, key: str, file: str, timeout: float | None) -> None:
    """Follows the table until nothing has changed for `timeout` seconds."""
    try:
        stream = db.create_stream(f"{table}_to_sqlite", table, initial_rows=True)
    except firndb.AlreadyExistsError:
        stream = db.stream(f"{table}_to_sqlite")

    with closing(sqlite3.connect(file)) as copy:
        columns = ", ".join(map(quoted, db.table(table).scan().columns))
        copy.execute(f"CREATE TABLE IF NOT EXISTS {quoted(table)} ({columns}, UNIQUE ({quoted(key)}))")
        copy.execute("CREATE TABLE IF NOT EXISTS firn_tokens (name PRIMARY KEY, token)")
        for (token,) in copy.execute("SELECT token FROM firn_tokens WHERE name = ?", (table,)).fetchall():
            db.acknowledge(token)

        while stream.wait(timeout):
            changes = stream.read(max_rows=STEP_ROWS)
            apply(copy, table, key, changes)
            db.acknowledge(changes.token)
            changes.close()


def main() -> None:
    parser = argparse.ArgumentParser(description="Keep a SQLite copy of a table in step.")
    parser.add_argument("folder")
    parser.add_argument("table")
    parser.add_argument("file")
    parser.add_argument("--key", required=True, help="a column whose values are unique")
    parser.add_argument("--timeout", type=float, help="stop after this many seconds with no change")
    arguments = parser.parse_args()
    with firndb.open(arguments.folder, create=False) as db:
        replicate(db, arguments.table, arguments.key, arguments.file, arguments.timeout)


if __name__ == "__main__":
    main()
