"""Time pulls from PostgreSQL beside pgbench and pg_recvlogical, and a push to Delta beside deltalake's merge.

Firn is run as a command, so its Python package isn't needed, and its times include its start.
"""

import argparse
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import datasets
from local_postgres import Postgres

KEY, CHANGED = "o_orderkey", "o_clerk"
# Each of pgbench's transactions updates three rows and inserts one.
ROWS_PER_TRANSACTION = 4
PARTS = ["lag", "drain", "delta"]


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def firn(arguments: argparse.Namespace, *words: str | Path) -> str:
    return subprocess.run([arguments.firn, *words], check=True, stdout=subprocess.PIPE, text=True).stdout


def table(title: str, figures: dict[str, str]) -> None:
    print(f"\n{title}\n\n| {' | '.join(figures)} |\n|{'--:|' * len(figures)}")
    print(f"| {' | '.join(figures.values())} |", flush=True)


class Bank:
    """pgbench's tables, and a database that has pulled them."""

    def __init__(self, server: Postgres, scratch: Path, arguments: argparse.Namespace) -> None:
        self.server, self.scratch, self.arguments, self.db = server, scratch, arguments, scratch / "bank"
        server.run("pgbench", "--initialize", f"--scale={arguments.scale}", server.url())
        server.sql("ALTER TABLE pgbench_history REPLICA IDENTITY FULL")
        seconds = timed(self.pull)
        rows = arguments.scale * 100_011
        table(
            "The first copy", {"rows": f"{rows:,}", "s": f"{seconds:.2f}", "rows/s": f"{rows / seconds:,.0f}"}
        )

    def pull(self) -> None:
        firn(self.arguments, "pull", self.db, self.server.url())

    def pgbench(self, *flags: str) -> float:
        """Runs at full speed, and gives the transactions a second."""
        clients = f"--client={self.arguments.clients}"
        output = self.server.run(
            "pgbench", "--no-vacuum", "--protocol=prepared", clients, *flags, self.server.url()
        )
        return float(re.findall(r"tps = ([\d.]+)", output)[-1])

    def check(self) -> None:
        """Each pulled table must have its source's count and total, and the same amounts under the same keys."""
        sums = [("accounts", "aid", "abalance"), ("tellers", "tid", "tbalance")]
        for name, key, amount in [*sums, ("branches", "bid", "bbalance"), ("history", "aid", "delta")]:
            query = (
                f"SELECT COUNT(*), SUM({amount}), SUM(CAST({key} AS BIGINT) * {amount}) FROM pgbench_{name}"
            )
            pulled = firn(self.arguments, "sql", self.db, "-c", query, "--format", "csv").splitlines()[1]
            assert [pulled.split(",")] == self.server.sql(query), f"the pulled {name} differ"


def lag(bank: Bank) -> None:
    arguments, feed = bank.arguments, bank.scratch / "feed.parquet"
    alone = bank.pgbench(f"--time={max(1, arguments.seconds // 3)}")
    bank.pull()
    before = int(bank.server.sql("SELECT COUNT(*) FROM pgbench_history")[0][0])
    command = [arguments.firn, "pull", bank.db, bank.server.url(), "--follow"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as follower:
        try:
            while not bank.server.sql("SELECT 1 FROM pg_replication_slots WHERE active"):
                assert follower.poll() is None, "the pull ended by itself"
            beside = bank.pgbench(f"--time={arguments.seconds}")
            [[end]] = bank.server.sql("SELECT pg_current_wal_flush_lsn()")
            while bank.server.sql(f"SELECT 1 FROM pg_replication_slots WHERE confirmed_flush_lsn < '{end}'"):
                assert follower.poll() is None, "the pull ended by itself"
                time.sleep(0.1)
        finally:
            follower.terminate()
    bank.check()
    # A row of the history has the time at which its transaction began, and the feed that of Firn's commit.
    firn(arguments, "changes", bank.db, "pgbench_history", "0", "-o", feed)
    rows = pq.read_table(feed)
    rows = rows.rename_columns([name.lower() for name in rows.column_names]).sort_by("mtime").slice(before)
    began, arrived = (rows[name].to_numpy() for name in ("mtime", "_commit_timestamp"))
    lags = (arrived - began) / np.timedelta64(1, "ms")
    figures = {
        "pgbench alone, tx/s": alone,
        "beside the pull, tx/s": beside,
        "median lag, ms": np.median(lags),
    }
    figures |= {"99th percentile, ms": np.percentile(lags, 99), "most, ms": lags.max()}
    figures["median of the last tenth, ms"] = np.median(lags[len(lags) * 9 // 10 :])
    table("Following pgbench", {name: f"{value:,.0f}" for name, value in figures.items()})


def drain(bank: Bank) -> None:
    arguments, server = bank.arguments, bank.server
    [[slot]], [[publication]] = map(
        server.sql, ["SELECT slot_name FROM pg_replication_slots", "SELECT pubname FROM pg_publication"]
    )
    each = arguments.backlog // arguments.clients
    bank.pull()
    server.sql(f"SELECT pg_copy_logical_replication_slot('{slot}', 'twin')")
    # The backlog is the same without the waits for syncs, and is made sooner.
    server.sql("ALTER DATABASE postgres SET synchronous_commit = off")
    bank.pgbench(f"--transactions={each}")
    server.sql("ALTER DATABASE postgres RESET synchronous_commit")
    server.sql("CHECKPOINT")
    [[end]] = server.sql("SELECT pg_current_wal_flush_lsn()")
    flags = [
        "--slot=twin",
        "--start",
        f"--endpos={end}",
        f"--file={os.devnull}",
        "--fsync-interval=0",
        "--no-loop",
    ]
    flags += ["--option=proto_version=1", f"--option=publication_names={publication}"]
    other = timed(partial(server.run, "pg_recvlogical", "--dbname", server.url(), *flags))
    own = timed(bank.pull)
    server.sql("SELECT pg_drop_replication_slot('twin')")
    bank.check()
    rows = each * arguments.clients * ROWS_PER_TRANSACTION
    figures = {"changes": f"{rows:,}", "Firn, s": f"{own:.2f}", "pg_recvlogical, s": f"{other:.2f}"}
    figures |= {
        "Firn, changes/s": f"{rows / own:,.0f}",
        "share of pg_recvlogical's rate": f"{other / own:.0%}",
    }
    table("Draining a backlog", figures)


def check_delta(folder: Path, expected: pa.Table, changed: int) -> None:
    """The table must have the expected rows, and its feed both images of each change."""
    delta = deltalake.DeltaTable(folder)
    rows = pa.table(deltalake.QueryBuilder().register("t", delta).execute("SELECT * FROM t").read_all())
    order = pc.sort_indices(rows[KEY])
    for name in expected.column_names:
        assert rows[name].cast(expected[name].type).take(order).equals(expected[name]), (
            f"{name} differs in {folder}"
        )
    feed = pa.table(delta.load_cdf(starting_version=1).read_all())
    kinds = feed["_change_type"].cast(pa.string())
    for kind in ("update_preimage", "update_postimage"):
        assert pc.sum(pc.equal(kinds, kind)).as_py() == changed, f"the feed of {folder} lacks changes"


def delta(scratch: Path, arguments: argparse.Namespace) -> None:
    file = datasets.generated(arguments.folder, "orders", arguments.rows)
    orders, db, changes = pq.read_table(file), scratch / "orders", scratch / "changes.parquet"
    pushed, merged = scratch / "pushed", scratch / "merged"
    firn(arguments, "import", db, "orders", file, "--key", KEY)
    push = partial(firn, arguments, "push", db, "orders", f"delta:{pushed}", "--key", KEY)
    feed_on = {"delta.enableChangeDataFeed": "true"}
    first = timed(push), timed(partial(deltalake.write_deltalake, merged, orders, configuration=feed_on))

    def merge(rows: pa.Table) -> None:
        merger = deltalake.DeltaTable(merged).merge(
            rows, f"old.{KEY} = new.{KEY}", source_alias="new", target_alias="old"
        )
        merger.when_matched_update_all().when_not_matched_insert_all().execute()

    chosen, own, other = np.random.default_rng(3).permutation(len(orders)), [], []
    for number in range(arguments.rounds):
        is_changed = np.zeros(len(orders), bool)
        is_changed[chosen[number * arguments.changes :][: arguments.changes]] = True
        values = pc.if_else(is_changed, f"Changed in round {number}", orders[CHANGED])
        orders = orders.set_column(orders.column_names.index(CHANGED), orders.field(CHANGED), values)
        rows = orders.filter(is_changed).combine_chunks()
        pq.write_table(rows, changes)
        firn(arguments, "import", db, "orders", changes, "--key", KEY)
        os.sync()
        own.append(timed(push))
        other.append(timed(partial(merge, rows)))
    for folder in (pushed, merged):
        check_delta(folder, orders, arguments.rounds * arguments.changes)
    figures = {"orders": f"{len(orders):,}", "changes": f"{arguments.changes:,}"}
    figures |= {"Firn, s": f"{median(own):.3f}", "deltalake, s": f"{median(other):.3f}"}
    figures |= {
        "deltalake / Firn": f"{median(other) / median(own):.1f}×",
        "Firn's slowest, s": f"{max(own):.3f}",
    }
    figures |= {"first push, s": f"{first[0]:.2f}", "deltalake's first write, s": f"{first[1]:.2f}"}
    table("Pushing to Delta", figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    built = os.environ.get("FIRN", "target/release/firn")
    parser.add_argument("--firn", type=Path, default=Path(built), help="the built command; or set FIRN")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--scale", type=int, default=10, help="pgbench's, which has 100,000 accounts for each"
    )
    parser.add_argument("--clients", type=int, default=4, help="pgbench's")
    parser.add_argument("--seconds", type=int, default=15, help="how long to follow pgbench")
    parser.add_argument("--backlog", type=int, default=100_000, help="the transactions to drain")
    parser.add_argument("--rows", type=int, default=6_000_000, help="the orders to push")
    parser.add_argument("--changes", type=int, default=6_000, help="how many of them change in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=Path("target/benches"), help="for data, on a disk")
    arguments = parser.parse_args()
    if not 0 < arguments.rounds * arguments.changes <= arguments.rows:
        parser.error("the changes of all rounds must be from 1 to the number of rows")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    # The caller's own variables are for another server.
    for name in [name for name in os.environ if name.startswith("PG")]:
        del os.environ[name]

    with tempfile.TemporaryDirectory(prefix="bench-", dir=arguments.folder.resolve()) as scratch:
        if parts := [part for part in (lag, drain) if part.__name__ in arguments.only]:
            with Postgres(timezone="UTC", shared_buffers="512MB", max_wal_size="4GB") as server:
                bank = Bank(server, Path(scratch), arguments)
                for part in parts:
                    part(bank)
        if "delta" in arguments.only:
            delta(Path(scratch), arguments)


if __name__ == "__main__":
    main()
