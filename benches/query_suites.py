"""TPC-H and TPC-DS: their data as Parquet files, and their queries. Both come from DuckDB's extensions."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import duckdb
import duckdb_extensions


def connect() -> duckdb.DuckDBPyConnection:
    """A DuckDB in memory, which never looks for an extension on the network."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    return connection


@dataclass(frozen=True)
class Suite:
    title: str
    extension: str
    generator: str
    scale: float

    def with_extension(self) -> duckdb.DuckDBPyConnection:
        duckdb_extensions.import_extension(self.extension)
        connection = connect()
        connection.load_extension(self.extension)
        return connection

    def queries(self) -> dict[str, str]:
        with self.with_extension() as connection:
            rows = connection.sql(f"SELECT query_nr, query FROM {self.extension}_queries()").fetchall()
        return {f"Q{number}": text for number, text in rows}

    def files(self, folder: Path) -> list[Path]:
        """A Parquet file for each table, which is kept in `folder`."""
        kept = folder / f"{self.extension}-{self.scale:g}"
        if not kept.exists():
            draft = kept.with_name(f"{kept.name}.new")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            with self.with_extension() as connection:
                connection.execute(f"CALL {self.generator}(sf = {self.scale})")
                for (table,) in connection.sql("SHOW TABLES").fetchall():
                    connection.table(table).write_parquet(str(draft / f"{table}.parquet"))
            draft.rename(kept)
        return sorted(kept.glob("*.parquet"))
