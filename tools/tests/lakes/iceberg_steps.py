"""Changes to an Iceberg table. `pyiceberg` writes no delete files, so those are put together from its parts."""

import json
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import manifest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import Table
from pyiceberg.transforms import BucketTransform
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, StringType

import samples


class DeleteManifestWriter(manifest.ManifestWriterV2):
    def content(self) -> manifest.ManifestContent:
        return manifest.ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return {**super()._meta, "content": "deletes"}


class Iceberg:
    table: Table

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.catalog = SqlCatalog("tests", uri="sqlite:///:memory:")
        self.catalog.create_namespace("lake")

    def create(self, partitions: list[str], properties: dict[str, str] | None = None) -> None:
        self._create(samples.ORDERS, partitions, properties or {})

    def append(self, ids: list[int]) -> None:
        self.table.append(samples.orders(ids))

    def overwrite(self, ids: list[int]) -> None:
        self.table.overwrite(samples.orders(ids))

    def delete(self, condition: str) -> None:
        self.table.delete(condition)

    def compact(self) -> None:
        self.table.overwrite(self.table.scan().to_arrow().combine_chunks())

    def create_with_value(self, name: str) -> None:
        rows = pa.table({"id": [1], name: [7]})
        self._create(rows.schema, [], {})
        self.table.append(rows)

    def create_partitioned_by_every_type(self) -> None:
        self._create_as_from_hive(samples.every_type())

    def create_partitioned_by_odd_names(self) -> None:
        odd = {"ship-mode": ["air"], "order year": [2026], "1é": [Decimal("-0.05")], "a.b": [b"\x00\xff"]}
        self._create_as_from_hive(pa.table({"id": [1], **odd}))

    def drop_partition_field(self, name: str) -> None:
        self.table.update_spec().remove_field(name).commit()

    def drop_column(self, name: str) -> None:
        """By hand, since the package can't drop a column that a partition spec has ever named."""
        path = Path(self.table.metadata_location.removeprefix("file://"))
        metadata = json.loads(path.read_text())
        fields = [field for field in metadata["schemas"][-1]["fields"] if field["name"] != name]
        schema = {"type": "struct", "schema-id": len(metadata["schemas"]), "fields": fields}
        metadata["schemas"].append(schema)
        path.write_text(json.dumps({**metadata, "schema": schema, "current-schema-id": schema["schema-id"]}))

    def _create_as_from_hive(self, rows: pa.Table) -> None:
        """The files then lose their partition columns, as those of a table taken over from Hive lack them."""
        self._create(rows.schema, rows.column_names[1:], {})
        self.table.append(rows)
        for task in self.table.scan().plan_files():
            path = Path(task.file.file_path.removeprefix("file://"))
            ids = pq.ParquetFile(path).read(["id"])
            pq.write_table(ids, path)
            # Unused bytes before the footer keep the size that the manifest gives.
            content = path.read_bytes()
            footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
            padding = bytes(task.file.file_size_in_bytes - len(content))
            path.write_bytes(content[:footer] + padding + content[footer:])

    def create_nested(self, properties: dict[str, str]) -> None:
        self._create(samples.nested().schema, [], properties)
        self.table.append(samples.nested())

    def append_with_note(self, number: int, note: str) -> None:
        self.table.update_schema().add_column("note", StringType()).commit()
        self.table.append(samples.orders([number]).append_column("note", [[note]]))

    def rename(self, path: list[str], name: str) -> None:
        self.table.update_schema().rename_column(tuple(path), name).commit()

    def widen_id_and_append(self, number: int) -> None:
        self.table.update_schema().update_column("id", LongType()).commit()
        self.table.append(pa.table({"id": [number]}))

    def drop_and_add(self, column: str) -> None:
        self.table.update_schema().delete_column(column).commit()
        self.table.update_schema().add_column(column, StringType()).commit()

    def partition_by_bucket(self) -> None:
        self.table.update_spec().add_field("id", BucketTransform(2), "bucket").commit()

    def add_file_without_ids(self, path: str, ids: list[int]) -> None:
        target = (self.folder / path).resolve()
        pq.write_table(samples.orders(ids), target)
        self.table.add_files([f"file://{target}"])

    def delete_positions(self, positions: list[int]) -> None:
        """Deletes from the table's only data file."""
        [task] = self.table.scan().plan_files()
        rows = pa.table({"file_path": [task.file.file_path] * len(positions), "pos": positions})
        self._add_deletes(manifest.DataFileContent.POSITION_DELETES, rows, None)

    def delete_by_equality(self, ids: list[int]) -> None:
        self._add_deletes(manifest.DataFileContent.EQUALITY_DELETES, samples.orders(ids).select(["id"]), [1])

    def metadata_file(self) -> str:
        return Path(self.table.metadata_location).name

    def ids(self) -> list[int]:
        """What the package itself reads."""
        return sorted(self.table.scan().to_arrow()["id"].to_pylist())

    def _create(self, schema: pa.Schema, partitions: list[str], properties: dict[str, str]) -> None:
        self.table = self.catalog.create_table(
            "lake.t", schema, f"file://{self.folder}", properties=properties
        )
        with self.table.update_spec() as spec:
            for column in partitions:
                spec.add_identity(column)

    def _add_deletes(self, content: manifest.DataFileContent, rows: pa.Table, by: list[int] | None) -> None:
        """Commits an empty snapshot, and puts the delete file in its manifest list."""
        path = self.folder / "data" / f"deletes-{uuid.uuid4()}.parquet"
        pq.write_table(rows, path)
        file = manifest.DataFile.from_args(
            content=content,
            file_path=f"file://{path}",
            file_format=manifest.FileFormat.PARQUET,
            partition=Record(),
            record_count=len(rows),
            file_size_in_bytes=path.stat().st_size,
            equality_ids=by,
        )
        self.append([])
        io, snapshot = self.table.io, self.table.snapshots()[-1]
        number = snapshot.snapshot_id
        output = io.new_output(f"file://{self.folder}/metadata/{path.stem}.avro")
        with DeleteManifestWriter(self.table.spec(), self.table.schema(), output, number, "null") as writer:
            writer.add(manifest.ManifestEntry.from_args(snapshot_id=number, data_file=file))
        listed = [
            *manifest.read_manifest_list(io.new_input(snapshot.manifest_list)),
            writer.to_manifest_file(),
        ]
        output = io.new_output(snapshot.manifest_list)
        parent, sequence = snapshot.parent_snapshot_id, snapshot.sequence_number
        with manifest.write_manifest_list(2, output, number, parent, sequence, "null") as manifests:
            manifests.add_manifests(listed)
