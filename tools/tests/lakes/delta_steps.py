"""Changes to a Delta table. What `deltalake` can't write is committed by hand, as the protocol lays down."""

import base64
import json
import struct
import uuid
import zlib
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from pyroaring import BitMap64

import samples

VECTOR_MAGIC = 1681511377
Z85 = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
BASE85 = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"


class Delta:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.log = folder / "_delta_log"

    def create(self, partitions: list[str], properties: dict[str, str] | None = None) -> None:
        DeltaTable.create(self.folder, samples.ORDERS, partition_by=partitions, configuration=properties)

    def append(self, ids: list[int]) -> None:
        write_deltalake(self.folder, samples.orders(ids), mode="append")

    def overwrite(self, ids: list[int]) -> None:
        write_deltalake(self.folder, samples.orders(ids), mode="overwrite")

    def delete(self, condition: str) -> None:
        DeltaTable(self.folder).delete(condition)

    def compact(self) -> None:
        DeltaTable(self.folder).optimize.compact()

    def checkpoint_and_drop_commits(self) -> None:
        DeltaTable(self.folder).create_checkpoint()
        for commit in sorted(self.log.glob("*.json"))[:-1]:
            commit.unlink()

    def create_partitioned_by_every_type(self) -> None:
        rows = samples.every_type()
        write_deltalake(self.folder, rows, partition_by=rows.column_names[1:])

    def create_nested(self, properties: dict[str, str]) -> None:
        write_deltalake(self.folder, samples.nested(), configuration=properties)

    def append_with_note(self, number: int, note: str) -> None:
        rows = samples.orders([number]).append_column("note", [[note]])
        write_deltalake(self.folder, rows, mode="append", schema_mode="merge")

    def create_with_value(self, name: str) -> None:
        write_deltalake(self.folder, pa.table({"id": [1], name: [7]}))

    def widen(self, types: dict[str, str]) -> None:
        features = ["timestampNtz", "typeWidening"]
        protocol = {"readerFeatures": features, "writerFeatures": features}
        metadata = self._last("metaData")
        schema = json.loads(metadata["schemaString"])
        for field in schema["fields"]:
            if field["name"] in types:
                change = {"fromType": field["type"], "toType": types[field["name"]]}
                field.update(type=change["toType"], metadata={"delta.typeChanges": [change]})
        self._commit(
            {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **protocol}},
            {"metaData": {**metadata, "schemaString": json.dumps(schema)}},
        )

    def create_with_int96(self) -> None:
        """The year 9999, as Spark stores it."""
        rows = pa.table({"moment": pa.array([253402214400_000000], pa.timestamp("us", "UTC"))})
        DeltaTable.create(self.folder, rows.schema)
        path = self.folder / "spark.parquet"
        pq.write_table(rows, path, use_deprecated_int96_timestamps=True)
        self.register(path.name, path.stat().st_size)

    def register(self, path: str, size: int) -> None:
        add = {"path": path, "size": size, "partitionValues": {}, "modificationTime": 0, "dataChange": True}
        self._commit({"add": add})

    def rename(self, path: list[str], name: str) -> None:
        metadata = self._last("metaData")
        schema = json.loads(metadata["schemaString"])
        field = {"type": schema}
        for part in path:
            field = next(it for it in field["type"]["fields"] if it["name"] == part)
        field["name"] = name
        metadata["schemaString"] = json.dumps(schema)
        metadata["partitionColumns"] = [name if [it] == path else it for it in metadata["partitionColumns"]]
        self._commit({"metaData": metadata})

    def require(self, feature: str) -> None:
        features = {"readerFeatures": [feature], "writerFeatures": [feature]}
        self._commit({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})

    def delete_positions(self, positions: list[int], elsewhere: str | None = None) -> None:
        """Gives the newest file a deletion vector, kept in the table's folder or else in the file named."""
        self.require("deletionVectors")
        vector, name = struct.pack("<I", VECTOR_MAGIC) + BitMap64(positions).serialize(), uuid.uuid4()
        path = self.folder / (elsewhere or f"deletion_vector_{name}.bin")
        path.write_bytes(struct.pack(">BI", 1, len(vector)) + vector + struct.pack(">I", zlib.crc32(vector)))
        encoded = base64.b85encode(name.bytes).translate(bytes.maketrans(BASE85, Z85)).decode()
        descriptor = {
            "storageType": "p" if elsewhere else "u",
            "pathOrInlineDv": path.resolve().as_uri() if elsewhere else encoded,
            "offset": 1,
            "sizeInBytes": len(vector),
            "cardinality": len(positions),
        }
        add = self._last("add")
        remove = {"path": add["path"], "dataChange": True, "deletionVector": add.get("deletionVector")}
        self._commit({"remove": remove}, {"add": {**add, "deletionVector": descriptor}})

    def ids(self) -> list[int]:
        """What the package itself reads."""
        rows = QueryBuilder().register("t", DeltaTable(self.folder)).execute("SELECT id FROM t").read_all()
        return sorted(pa.table(rows)["id"].to_pylist())

    def _last(self, kind: str) -> Any:
        lines = [line for path in sorted(self.log.glob("*.json")) for line in path.read_text().splitlines()]
        return [action[kind] for action in map(json.loads, lines) if kind in action][-1]

    def _commit(self, *actions: dict[str, Any]) -> None:
        version = max(int(path.stem) for path in self.log.glob("*.json")) + 1
        (self.log / f"{version:020}.json").write_text("".join(json.dumps(it) + "\n" for it in actions))
