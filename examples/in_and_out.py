"""Takes changes from PostgreSQL through a dynamic table to three targets, while every process is killed at random.

    python examples/in_and_out.py --seconds 60

    pgbench → PostgreSQL → firn pull → firn run → firn push → Delta Lake, SQLite and a second PostgreSQL database

Each of pgbench's transactions adds one amount to an account, a teller, a branch and the history. So the four totals
agree wherever whole transactions arrive exactly once. They are compared all along, in Firn and in each target, and
at the end every table is compared with its source.

It starts a PostgreSQL server of its own, which must be installed, as must deltalake, Polars and pyarrow.
"""

import argparse
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import deltalake
import polars
import pyarrow
from local_postgres import Postgres

import firndb

FIRN = [os.environ["FIRN"]] if "FIRN" in os.environ else [sys.executable, "-m", "firndb"]
SERVER = "PostgreSQL"
# For each ledger: the columns to compare, the part of the ledger that a row is in, and its amount.
LEDGERS = {
    "accounts": ("aid, bid, abalance", "aid % 500", "abalance"),
    "tellers": ("tid, bid, tbalance", "tid", "tbalance"),
    "branches": ("bid, bbalance", "bid", "bbalance"),
    "history": ("tid, bid, aid, delta", "aid % 500", "delta"),
}
COLUMNS = ["ledger", "part", "balance", "entries"]
# PostgreSQL and Firn both take this query.
BALANCES = " UNION ALL ".join(
    f"""SELECT '{ledger}' AS "ledger", CAST({part} AS BIGINT) AS "part", CAST(SUM({amount}) AS BIGINT) AS "balance",
        COUNT(*) AS "entries" FROM pgbench_{ledger} GROUP BY 2"""
    for ledger, (_, part, amount) in LEDGERS.items()
)
# A deposit as in pgbench's own script, for any number of accounts. Now and then an account's history is folded into one row.
WORKLOAD = r"""
\set aid random(1, :accounts)
\set tid random(1, 10)
\set delta random(-5000, 5000)
BEGIN;
UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
UPDATE pgbench_tellers SET tbalance = tbalance + :delta WHERE tid = :tid;
UPDATE pgbench_branches SET bbalance = bbalance + :delta WHERE bid = 1;
INSERT INTO pgbench_history (tid, bid, aid, delta, mtime) VALUES (:tid, 1, :aid, :delta, CURRENT_TIMESTAMP);
\if :tid = 1
WITH old AS (DELETE FROM pgbench_history WHERE aid = :aid RETURNING delta)
INSERT INTO pgbench_history (tid, bid, aid, delta, mtime) SELECT :tid, 1, :aid, SUM(delta), CURRENT_TIMESTAMP FROM old;
\endif
END;
"""

Row = tuple[str, ...]


def texts(rows: Iterable[Sequence[Any]]) -> list[Row]:
    """Rows in a form that is the same from every reader."""
    return sorted(tuple(map(str, row)) for row in rows)


def of_arrow(rows: Any, columns: list[str] = COLUMNS) -> list[Row]:
    return [tuple(str(row[name]) for name in columns) for row in pyarrow.table(rows).to_pylist()]


class Worker:
    """A process that should run until it is killed."""

    def __init__(self, name: str, command: list[str], folder: Path, environment: dict[str, str]) -> None:
        self.name, self.command, self.environment = name, command, environment
        self.log = folder / f"{name}.log"
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, env=self.environment)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def keep_running(self) -> None:
        """pgbench ends when its server does. Firn's commands must outlast that."""
        if self.process.poll() is not None:
            assert self.name == "pgbench", f"{self.name} ended by itself:\n{self.log.read_text()[-2000:]}"
            self.start()


class Pipeline:
    """The whole path, with a way to read each of its stops."""

    def __init__(self, folder: Path, server: Postgres, db: firndb.Database) -> None:
        self.folder, self.server, self.db = folder, server, db
        self.delta, self.sqlite = folder / "lake/balances", folder / "balances.sqlite"
        self.workers: dict[str, Worker] = {}
        push, key = [*FIRN, "push", str(db.path), "balances"], ["--key", "ledger,part"]
        into = ["--target-table", "balances"]
        self.pull = [*FIRN, "pull", str(db.path), server.url("bank")]
        self.run = [*FIRN, "run", str(db.path)]
        self.pushes = {
            "push to Delta": [*push, f"delta:{self.delta}", *key],
            "push to SQLite": [*push, f"sqlite:{self.sqlite}", *key, *into],
            "push to PostgreSQL": [*push, server.url("reports"), *key, *into],
        }
        self.readers: dict[str, Callable[[], list[Row]]] = {
            "the pulled tables": lambda: self.in_firn(BALANCES),
            "the dynamic table": lambda: self.in_firn("SELECT * FROM balances"),
            "Delta": self.in_delta,
            "SQLite": self.in_sqlite,
            "the second database": self.in_reports,
        }

    def start(self, name: str, *command: str) -> None:
        self.workers[name] = Worker(name, list(command), self.folder, self.server.environment)

    def start_writing(self, accounts: int, rate: int) -> None:
        for database in ("bank", "reports"):
            self.server.sql(f"CREATE DATABASE {database}")
        bank = self.server.url("bank")
        self.server.run("pgbench", "--initialize", "--init-steps=dtp", bank)
        # The history has no key, so its whole rows identify them.
        setup = f"""
            INSERT INTO pgbench_branches VALUES (1, 0);
            INSERT INTO pgbench_tellers SELECT generate_series(1, 10), 1, 0;
            INSERT INTO pgbench_accounts SELECT generate_series(1, {accounts}), 1, 0;
            ALTER TABLE pgbench_history REPLICA IDENTITY FULL"""
        self.server.sql(setup, "bank")
        script = self.folder / "workload.sql"
        script.write_text(WORKLOAD)
        flags = [
            "--no-vacuum",
            "--client=2",
            "--time=86400",
            f"--rate={rate}",
            f"--define=accounts={accounts}",
        ]
        self.start("pgbench", str(self.server.programs / "pgbench"), *flags, f"--file={script}", bank)
        self.start("pull", *self.pull, "--follow")

    def start_pushing(self) -> bool:
        """Starts the rest of the path if the first copy has arrived, and says whether it has."""
        if len(self.db.tables()) < len(LEDGERS):
            return False
        self.db.create_dynamic_table("balances", BALANCES, target_lag="0 seconds")
        self.start("run", *self.run)
        for name, command in self.pushes.items():
            self.start(name, *command, "--follow")
        return True

    def kill(self, name: str) -> None:
        victim = self.server if name == SERVER else self.workers[name]
        victim.kill()
        victim.start()

    def stop(self) -> None:
        for worker in self.workers.values():
            worker.kill()

    def catch_up(self) -> None:
        """Runs each command once more, as cron would."""
        # A transaction of the killed pgbench's may still be committing.
        while self.server.sql("SELECT 1 FROM pg_stat_activity WHERE application_name = 'pgbench'"):
            time.sleep(0.05)
        for command in [self.pull, [*self.run, "--once"], *self.pushes.values()]:
            subprocess.run(command, env=self.server.environment, stdout=subprocess.DEVNULL, check=True)

    def in_firn(self, query: str) -> list[Row]:
        return texts(self.db.sql(query).to_tuples())

    def in_delta(self) -> list[Row]:
        if not any(self.delta.glob("_delta_log/*.json")):
            return []
        query = deltalake.QueryBuilder().register("balances", deltalake.DeltaTable(self.delta))
        return sorted(of_arrow(query.execute("SELECT * FROM balances").read_all()))

    def in_sqlite(self) -> list[Row]:
        if not self.sqlite.exists():
            return []
        with closing(sqlite3.connect(self.sqlite, timeout=60)) as copy:
            if not copy.execute("SELECT 1 FROM sqlite_master WHERE name = 'balances'").fetchall():
                return []
            return texts(copy.execute(f"SELECT {', '.join(COLUMNS)} FROM balances"))

    def in_reports(self) -> list[Row]:
        if not self.server.sql("SELECT 1 FROM pg_tables WHERE tablename = 'balances'", "reports"):
            return []
        return texts(self.server.sql(f"SELECT {', '.join(COLUMNS)} FROM balances", "reports"))


def agreed_total(place: str, rows: Iterable[Row]) -> int:
    totals = dict.fromkeys(LEDGERS, 0)
    for ledger, _, balance, _ in rows:
        totals[ledger] += int(balance)
    assert len(set(totals.values())) == 1, f"the balances disagree in {place}: {totals}"
    return totals["accounts"]


def kill_at_random(pipeline: Pipeline, arguments: argparse.Namespace) -> None:
    """Goes on until the time is up, every process has been killed, and every stop has been seen to change."""
    dice, start, is_pushing = random.Random(arguments.seed), time.monotonic(), False
    kills: Counter[str] = Counter()
    seen: dict[str, set[int]] = {place: set() for place in pipeline.readers}
    victims: list[str] = []
    while True:
        time.sleep(dice.uniform(0, 2 * arguments.pause))
        for worker in pipeline.workers.values():
            worker.keep_running()
        is_pushing = is_pushing or pipeline.start_pushing()
        if is_pushing:
            for place, read in pipeline.readers.items():
                if rows := read():
                    seen[place].add(agreed_total(place, rows))
        # Each round takes every process once, in a random order.
        names = [SERVER, *pipeline.workers]
        victims = victims or dice.sample(names, len(names))
        kills[victims[-1]] += 1
        pipeline.kill(victims.pop())
        elapsed = time.monotonic() - start
        if elapsed >= arguments.seconds and len(kills) == len(names) and min(map(len, seen.values())) > 1:
            break
        assert elapsed < arguments.seconds + 120, f"changes don't get through: {seen}"
    print("killed:", ", ".join(f"{name} {count}×" for name, count in kills.items()))
    print("balanced snapshots:", ", ".join(f"{len(totals)} of {place}" for place, totals in seen.items()))


def replay_feed(delta: Path) -> list[Row]:
    """The table that its change feed adds up to. The balances must agree after each version."""
    feed = deltalake.DeltaTable(delta).load_cdf(starting_version=0).read_all()
    versions: dict[int, list[Row]] = {}
    for version, *change in of_arrow(feed, ["_commit_version", "_change_type", *COLUMNS]):
        versions.setdefault(int(version), []).append(tuple(change))
    table: Counter[Row] = Counter()
    for number, changes in sorted(versions.items()):
        for row in changes:
            table[row[1:]] += 1 if row[0] in ("insert", "update_postimage") else -1
        assert set(table.values()) <= {0, 1}, f"version {number} of the feed repeats a change"
        table = +table
        agreed_total(f"version {number} of the feed", table)
    return sorted(table)


def compare_ends(pipeline: Pipeline) -> None:
    server, db = pipeline.server, pipeline.db
    for ledger, (columns, _, _) in LEDGERS.items():
        query = f"SELECT {columns} FROM pgbench_{ledger}"
        assert pipeline.in_firn(query) == texts(server.sql(query, "bank")), f"the pulled {ledger} differ"
    db.sql(f"CREATE STAGE lake URL = 'file://{pipeline.delta.parent}'")
    db.sql("CREATE EXTERNAL TABLE pushed LOCATION = @lake/balances TABLE_FORMAT = DELTA")
    readers: dict[str, Callable[[], list[Row]]] = {
        **pipeline.readers,
        "Polars": lambda: texts(polars.read_delta(str(pipeline.delta)).select(COLUMNS).rows()),
        "delta_kernel": lambda: pipeline.in_firn(f"SELECT {', '.join(COLUMNS)} FROM pushed"),
        "Delta's feed": lambda: replay_feed(pipeline.delta),
    }
    expected = texts(server.sql(BALANCES, "bank"))
    for place, read in readers.items():
        assert read() == expected, f"{place} and the source differ"
    print("equal to the source:", ", ".join(readers))
    subprocess.run([*FIRN, "check", str(db.path)], check=True)
    assert not firndb.verify(db.path)["damage"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seconds", type=float, default=60, help="how long to go on killing")
    parser.add_argument("--pause", type=float, default=0.5, help="the mean time between kills, in seconds")
    parser.add_argument("--accounts", type=int, default=100_000)
    parser.add_argument("--rate", type=int, default=200, help="pgbench's transactions a second")
    parser.add_argument("--seed", type=int, help="for the order and the pauses of the kills")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="firn-in-and-out-")))
        # Only a power cut loses what isn't synced, and syncing every file would take most of each restart.
        server = stack.enter_context(Postgres(fsync="off"))
        pipeline = Pipeline(folder, server, stack.enter_context(firndb.open(folder / "db")))
        try:
            pipeline.start_writing(arguments.accounts, arguments.rate)
            kill_at_random(pipeline, arguments)
        finally:
            pipeline.stop()
        pipeline.catch_up()
        compare_ends(pipeline)


if __name__ == "__main__":
    main()
