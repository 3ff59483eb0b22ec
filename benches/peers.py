"""The workloads of src/workloads.rs, under the same labels, on Delta Lake, Lance and DuckLake.

Each peer has its default settings, plus whatever it needs to track changes.
"""

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

import deltalake
import duckdb
import duckdb_extensions
import lance
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

# Seconds by label, or megabytes where the label ends in "MB".
Figures = dict[str, float]

KEY = "o_orderkey"
READS = 3
SMALL_MERGES = 20
SINGLE_COMMITS = 200
MIN_ROWS = 1000


class Peer(ABC):
    """One table in another system. Reads bring whole Arrow tables into memory."""

    gives_old_images = True

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @abstractmethod
    def create(self, orders: pa.Table) -> None: ...

    @abstractmethod
    def reopen(self) -> None: ...

    @abstractmethod
    def version(self) -> int: ...

    @abstractmethod
    def append(self, orders: pa.Table) -> None: ...

    @abstractmethod
    def upsert(self, orders: pa.Table) -> None: ...

    @abstractmethod
    def scan(self) -> int:
        """Read the table and count its rows."""

    @abstractmethod
    def changes_after(self, version: int) -> int:
        """Read the changes and count their rows."""


class DeltaLake(Peer):
    def create(self, orders: pa.Table) -> None:
        deltalake.write_deltalake(self.folder, orders, configuration={"delta.enableChangeDataFeed": "true"})
        self.reopen()

    def reopen(self) -> None:
        self.delta = deltalake.DeltaTable(self.folder)

    def version(self) -> int:
        return self.delta.version()

    def append(self, orders: pa.Table) -> None:
        deltalake.write_deltalake(self.delta, orders, mode="append")

    def upsert(self, orders: pa.Table) -> None:
        merger = self.delta.merge(orders, f"old.{KEY} = new.{KEY}", source_alias="new", target_alias="old")
        merger.when_matched_update_all().when_not_matched_insert_all().execute()

    def scan(self) -> int:
        return len(self.delta.to_pyarrow_table(engine="datafusion"))

    def changes_after(self, version: int) -> int:
        return len(self.delta.load_cdf(starting_version=version + 1).read_all())


class Lance(Peer):
    gives_old_images = False

    def create(self, orders: pa.Table) -> None:
        self.dataset = lance.write_dataset(orders, self.folder, enable_stable_row_ids=True)

    def reopen(self) -> None:
        self.dataset = lance.dataset(self.folder)

    def version(self) -> int:
        return self.dataset.version

    def append(self, orders: pa.Table) -> None:
        self.dataset.insert(orders)

    def upsert(self, orders: pa.Table) -> None:
        self.dataset.merge_insert(KEY).when_matched_update_all().when_not_matched_insert_all().execute(orders)

    def scan(self) -> int:
        return len(self.dataset.to_table())

    def changes_after(self, version: int) -> int:
        delta = self.dataset.delta(begin_version=version, end_version=self.version())
        return sum(len(read().read_all()) for read in (delta.get_inserted_rows, delta.get_updated_rows))


class IndexedLance(Lance):
    def create(self, orders: pa.Table) -> None:
        super().create(orders)
        self.dataset.create_scalar_index(KEY, index_type="BTREE")


class DuckLake(Peer):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        # The extension comes from its pinned package, not from the network.
        duckdb_extensions.import_extension("ducklake")
        self.connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        self.connection.load_extension("ducklake")
        self.attach()

    def attach(self) -> None:
        folder = str(self.folder).replace("'", "''")
        self.connection.execute(f"ATTACH 'ducklake:{folder}/catalog.db' AS lake (DATA_PATH '{folder}/data')")

    def write(self, statement: str, orders: pa.Table) -> None:
        self.connection.register("incoming", orders).execute(statement)

    def read(self, source: str) -> int:
        return len(self.connection.sql(f"SELECT * FROM {source}").to_arrow_table())

    def create(self, orders: pa.Table) -> None:
        self.write("CREATE TABLE lake.orders AS SELECT * FROM incoming", orders)

    def reopen(self) -> None:
        self.connection.execute("DETACH lake")
        self.attach()

    def version(self) -> int:
        [(snapshot,)] = self.connection.execute("SELECT id FROM lake.current_snapshot()").fetchall()
        return int(snapshot)

    def append(self, orders: pa.Table) -> None:
        self.write("INSERT INTO lake.orders SELECT * FROM incoming", orders)

    def upsert(self, orders: pa.Table) -> None:
        actions = "WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"
        self.write(f"MERGE INTO lake.orders USING incoming USING ({KEY}) {actions}", orders)

    def scan(self) -> int:
        return self.read("lake.orders")

    def changes_after(self, version: int) -> int:
        return self.read(f"lake.table_changes('orders', {version + 1}, {self.version()})")


PEERS: dict[str, type[Peer]] = {
    "delta": DeltaLake,
    "lance": Lance,
    "lance-indexed": IndexedLance,
    "ducklake": DuckLake,
}


def read_orders(file: Path) -> pa.Table:
    """The orders, with text as plain strings, which every system takes."""
    orders = pq.read_table(file)
    if len(orders) < MIN_ROWS:
        raise ValueError(f"the workloads need at least {MIN_ROWS} orders, not {len(orders)}")
    fields = [it.with_type(pa.string()) if it.type == pa.string_view() else it for it in orders.schema]
    return orders.cast(pa.schema(fields))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best_read(read: Callable[[], int], expected: int) -> float:
    def checked() -> None:
        if (found := read()) != expected:
            raise RuntimeError(f"a read gave {found}, not {expected}")

    return min(seconds(checked) for _ in range(READS))


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def step(peer: Peer, batches: list[pa.Table], *, updates: bool) -> tuple[float, float]:
    """Commit each batch. Return the mean seconds of a commit, and those of reading all the changes."""
    before, write = peer.version(), peer.upsert if updates else peer.append
    commit = seconds(lambda: list(map(write, batches))) / len(batches)
    images = sum(map(len, batches)) * (2 if updates and peer.gives_old_images else 1)
    return commit, best_read(lambda: peer.changes_after(before), images)


def run(peer: Peer, orders: pa.Table) -> Figures:
    def replaced(rows: pa.Table, name: str, values: pa.Array) -> pa.Table:
        return rows.set_column(rows.schema.get_field_index(name), rows.field(name), values)

    def updated(positions: list[int], clerk: str) -> pa.Table:
        return replaced(orders.take(positions), "o_clerk", pa.repeat(clerk, len(positions)))

    def under_later_keys(rows: pa.Table, shift: int) -> pa.Table:
        return replaced(rows, KEY, pc.add(rows[KEY], shift))

    # The amounts shrink only for a trial on a small table.
    rows = len(orders)
    large, small = min(rows // 4, 6000), min(rows // 80, 100)
    scattered = random.Random(1).sample(range(rows), large + SMALL_MERGES * small)
    merge = updated(scattered[:large], "merged")
    small_merges = [
        updated(scattered[at : at + small], "churned") for at in range(large, len(scattered), small)
    ]
    append = under_later_keys(orders.slice(0, 100_000), 1_000_000_000)
    leading = under_later_keys(orders.slice(0, SINGLE_COMMITS), 2_000_000_000)
    singles = [leading.take([row]) for row in range(SINGLE_COMMITS)]

    out = {"load": seconds(lambda: peer.create(orders)), "size, MB": megabytes(peer.folder)}
    out["scan"] = best_read(peer.scan, rows)
    commit, read = step(peer, [merge], updates=True)
    out["merge 6,000 scattered rows"] = commit
    out["growth from that merge, MB"] = megabytes(peer.folder) - out["size, MB"]
    out["read those changes"], out["that merge and that read"] = read, commit + read
    out["merge 100 rows"], out["read 20 such merges"] = step(peer, small_merges, updates=True)
    out["append 100,000 rows"], out["read that append"] = step(peer, [append], updates=False)
    out["commit one row"], out["read 200 such commits"] = step(peer, singles, updates=False)

    def reopened_version() -> int:
        peer.reopen()
        return peer.version()

    out["reopen"] = best_read(reopened_version, peer.version())
    out["scan after all that"] = best_read(peer.scan, rows + len(append) + SINGLE_COMMITS)
    return out
