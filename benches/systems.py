"""One table in each system, behind the same few calls.

Each has its default settings, plus whatever it needs to track changes.
"""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import deltalake
import duckdb
import duckdb_extensions
import firndb
import lance
import pyarrow as pa
import vortex

# Tables of any Arrow library, which together are a result that is whole in memory.
Result = list[Any]


class System(ABC):
    gives_old_images = True

    def __init__(self, folder: Path, key: str) -> None:
        self.folder = folder
        self.key = key

    @abstractmethod
    def create(self, rows: pa.Table) -> None: ...

    @abstractmethod
    def open(self) -> None:
        """Open the table, as far as knowing its version."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def append(self, rows: pa.Table) -> None: ...

    @abstractmethod
    def upsert(self, rows: pa.Table) -> None: ...

    @abstractmethod
    def scan(self) -> Result: ...

    @abstractmethod
    def mark(self) -> None:
        """Make the present the point that `changes` starts from."""

    @abstractmethod
    def changes(self) -> Result: ...


class DeltaLake(System):
    def create(self, rows: pa.Table) -> None:
        deltalake.write_deltalake(self.folder, rows, configuration={"delta.enableChangeDataFeed": "true"})
        self.open()

    def open(self) -> None:
        self.delta = deltalake.DeltaTable(self.folder)
        self.delta.version()

    def close(self) -> None:
        del self.delta

    def append(self, rows: pa.Table) -> None:
        deltalake.write_deltalake(self.delta, rows, mode="append")

    def upsert(self, rows: pa.Table) -> None:
        merger = self.delta.merge(
            rows, f"old.{self.key} = new.{self.key}", source_alias="new", target_alias="old"
        )
        merger.when_matched_update_all().when_not_matched_insert_all().execute()

    def scan(self) -> Result:
        return [self.delta.to_pyarrow_table(engine="datafusion")]

    def mark(self) -> None:
        self.marked = self.delta.version()

    def changes(self) -> Result:
        return [self.delta.load_cdf(starting_version=self.marked + 1).read_all()]


class Lance(System):
    gives_old_images = False

    def create(self, rows: pa.Table) -> None:
        self.dataset = lance.write_dataset(rows, self.folder, enable_stable_row_ids=True)

    def open(self) -> None:
        self.dataset = lance.dataset(self.folder)

    def close(self) -> None:
        del self.dataset

    def append(self, rows: pa.Table) -> None:
        self.dataset.insert(rows)

    def upsert(self, rows: pa.Table) -> None:
        self.dataset.merge_insert(self.key).when_matched_update_all().when_not_matched_insert_all().execute(
            rows
        )

    def scan(self) -> Result:
        return [self.dataset.to_table()]

    def mark(self) -> None:
        self.marked = self.dataset.version

    def changes(self) -> Result:
        delta = self.dataset.delta(begin_version=self.marked, end_version=self.dataset.version)
        return [read().read_all() for read in (delta.get_inserted_rows, delta.get_updated_rows)]


class IndexedLance(Lance):
    def create(self, rows: pa.Table) -> None:
        super().create(rows)
        self.dataset.create_scalar_index(self.key, index_type="BTREE")


class DuckLake(System):
    def __init__(self, folder: Path, key: str) -> None:
        super().__init__(folder, key)
        # The extension comes from its pinned package, not from the network.
        duckdb_extensions.import_extension("ducklake")
        self.connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        self.connection.execute("SET enable_progress_bar = false")
        self.connection.load_extension("ducklake")
        self.open()

    def open(self) -> None:
        folder = str(self.folder).replace("'", "''")
        self.connection.execute(f"ATTACH 'ducklake:{folder}/catalog.db' AS lake (DATA_PATH '{folder}/data')")
        self.version()

    def close(self) -> None:
        self.connection.execute("DETACH lake")

    def version(self) -> int:
        [(snapshot,)] = self.connection.execute("SELECT id FROM lake.current_snapshot()").fetchall()
        return int(snapshot)

    def write(self, statement: str, rows: pa.Table) -> None:
        self.connection.register("incoming", rows).execute(statement)

    def read(self, source: str) -> Result:
        return [self.connection.sql(f"SELECT * FROM {source}").to_arrow_table()]

    def create(self, rows: pa.Table) -> None:
        self.write("CREATE TABLE lake.t AS SELECT * FROM incoming", rows)

    def append(self, rows: pa.Table) -> None:
        self.write("INSERT INTO lake.t SELECT * FROM incoming", rows)

    def upsert(self, rows: pa.Table) -> None:
        actions = "WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"
        self.write(f"MERGE INTO lake.t USING incoming USING ({self.key}) {actions}", rows)

    def scan(self) -> Result:
        return self.read("lake.t")

    def mark(self) -> None:
        self.marked = self.version()

    def changes(self) -> Result:
        return self.read(f"lake.table_changes('t', {self.marked + 1}, {self.version()})")


class Firn(System):
    properties: ClassVar[dict[str, str]] = {}

    def create(self, rows: pa.Table, *, favour_size: bool = False) -> None:
        self.db = firndb.open(self.folder)
        self.db.create_table("t", rows, favour_size=favour_size, properties=self.properties)
        self.table = self.db.table("t")

    def open(self) -> None:
        self.db = firndb.open(self.folder)
        self.table = self.db.table("t")

    def close(self) -> None:
        self.db.close()

    def append(self, rows: pa.Table) -> None:
        self.table.append(rows)

    def upsert(self, rows: pa.Table) -> None:
        self.table.merge(rows, on=[self.key])

    def scan(self) -> Result:
        return [self.table.scan().to_arrow()]

    def take(self, positions: list[int], keys: list[Any]) -> Result:
        """Firn finds the rows by their keys."""
        return [self.table.scan(where=[(self.key, "in", keys)]).to_arrow()]

    def mark(self) -> None:
        if self.db.streams():
            self.db.acknowledge(self.db.stream("changes").read().token)
        else:
            self.db.create_stream("changes", "t")

    def changes(self) -> Result:
        return [self.db.stream("changes").read().to_arrow()]


class WriteTimeFirn(Firn):
    properties: ClassVar[dict[str, str]] = {"delta.enableChangeDataFeed": "true"}


class Vortex:
    """One file, which can't be changed. It has only the calls that `file_reads.py` makes."""

    def __init__(self, folder: Path, key: str) -> None:
        self.path = str(folder / "t.vortex")
        self.key = key

    def create(self, rows: pa.Table) -> None:
        vortex.io.write(rows, self.path)
        self.open()

    def open(self) -> None:
        self.file = vortex.open(self.path)

    def close(self) -> None:
        del self.file

    def scan(self) -> Result:
        return [self.file.to_arrow().read_all()]

    def take(self, positions: list[int], keys: list[Any]) -> Result:
        """Vortex is told where the rows are."""
        return [self.file.to_arrow(indices=vortex.array(pa.array(positions, pa.uint64()))).read_all()]


PEERS: dict[str, type[System]] = {
    "Delta Lake": DeltaLake,
    "Lance": Lance,
    "Lance, indexed": IndexedLance,
    "DuckLake": DuckLake,
}
SYSTEMS: dict[str, type[System]] = {**PEERS, "Firn": Firn, "Firn, write-time feed": WriteTimeFirn}
READERS: dict[str, type[Vortex] | type[Firn]] = {"Vortex": Vortex, "Firn": Firn}
