"""Prints the rows of a table of a Firn database as JSON lines. It never writes to the folder."""

import argparse
import json
import struct
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import zstandard

from conversions import in_present_type
from definitions import definition
from forms import Cursor, Damage, checked, decompress, marker, require, seen
from indexes import columns_of, fingerprint, has_order, read_order_index, sort_key
from partition import read_partition
from state import Column, Index, Object, Partition, Payload, State
from values import Columns, inline_rows, printable

COMMIT, ROLL = 1, 2

# The kinds of definition that are stored under their owner.
ATTACHED = ("progress", "dynamic table", "refresh progress", "transfer progress", "task options")


@contextmanager
def reading(path: Path) -> Iterator[bytes]:
    """Gives a file's bytes, and blames it for whatever can't be decoded."""
    try:
        yield path.read_bytes()
    except (Damage, OSError, LookupError, ValueError, struct.error, zstandard.ZstdError) as error:
        raise Damage(f"{path}: {error}") from error


def payload(data: bytes, compressed: bool) -> Payload:
    seen.add(("compressed payload", int(compressed)))
    if not compressed:
        return Payload(data)
    cursor = Cursor(data)
    length = cursor.varint()
    require(length <= 2**30, "a payload is too long")
    return Payload(decompress(cursor.take(cursor.left()), length))


def json_line(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def present(stored: Columns, column: Column, position: int) -> Any:
    of, values = stored[column.id]
    return in_present_type(values[position], of, column)


class Database:
    """SPEC.md's "The log" and "Reading and recovery"."""

    def __init__(self, folder: Path, use_checkpoints: bool) -> None:
        self.folder = folder
        with reading(folder / "database") as data:
            cursor = checked(data)
            cursor.prefix(b"FIRNBASE")
            self.id, _created = cursor.u64(), cursor.u64()
            require(cursor.left() == 0, "its partitions are in a bucket: read a backup of it")
        self.state = self.last_checkpoint() if use_checkpoints else State()
        while self.replay_segment():
            seen.add(("roll", 1))

    def last_checkpoint(self) -> State:
        for path in sorted(self.folder.glob("checkpoints/*.checkpoint"), reverse=True):
            try:
                with reading(path) as data:
                    cursor, state = checked(data), State()
                    cursor.prefix(b"FIRNCKPT")
                    require(cursor.u64() == self.id, "it belongs to another database")
                    compressed = cursor.flag()
                    state.load(payload(cursor.take(cursor.left()), compressed))
                seen.add(("checkpoint", 1))
                return state
            except Damage as damage:
                print(f"passing over {damage}", file=sys.stderr)
        return State()

    def mark(self) -> int:
        try:
            database, mark = marker((self.folder / "head").read_bytes(), b"FIRNHEAD", 2)
        except (Damage, FileNotFoundError):
            return 0
        return mark if database == self.id else 0

    def segment_path(self, segment: int) -> Path:
        return self.folder / "log" / f"{segment:016x}.log"

    def header(self, data: bytes, segment: int, offset: int) -> tuple[int, ...] | None:
        """The length, sequence number, synced, CRC, kind and flag of a valid header."""
        header = data[offset : offset + 32]
        crc = zlib.crc32(struct.pack("<QQQ", self.id, segment, offset) + header[4:])
        if len(header) < 32 or header[:4] != crc.to_bytes(4, "little"):
            return None
        return struct.unpack("<4xIQQIBB2x", header)

    def headers(self, data: bytes, segment: int, start: int) -> list[tuple[int, ...]]:
        found = (self.header(data, segment, offset) for offset in range(start, len(data), 8))
        return [header for header in found if header]

    def next_is_vouched_for(self, data: bytes) -> bool:
        state = self.state
        later = self.headers(data, state.segment, state.offset)
        if max([self.mark(), *(synced for _, _, synced, *_ in later)]) > state.commit:
            return True
        path = self.segment_path(state.segment + 1)
        return path.exists() and bool(self.headers(path.read_bytes(), state.segment + 1, 32))

    def replay_segment(self) -> bool:
        """Applies the rest of one segment, and says whether the log goes on in the next."""
        state = self.state
        with reading(self.segment_path(state.segment)) as data:
            require(marker(data, b"FIRNLOGS", 2) == [self.id, state.segment], "it is misplaced")
            while header := self.header(data, state.segment, state.offset):
                length, sequence, _synced, crc, kind, compressed = header
                start = state.offset + 32
                end = start + length + -length % 8
                if sequence != state.commit + 1 or zlib.crc32(data[start:end]) != crc:
                    break
                if kind == ROLL:
                    state.segment, state.offset = state.segment + 1, 32
                    return True
                require(kind == COMMIT, f"no record has the kind {kind}")
                state.apply(payload(data[start : start + length], bool(compressed)))
                state.offset = end
            require(not self.next_is_vouched_for(data), f"damage at byte {state.offset}")
        return False

    def tables(self) -> dict[str, Object]:
        tables = (each for each in self.state.objects.values() if each.columns is not None)
        return {name: table for table in tables if (name := self.state.live_name(table))}

    def definitions(self) -> list[str]:
        """A line for each live definition: its owner's name, its kind, and its fields as JSON."""
        lines = []
        for found in self.state.objects.values():
            if (name := self.state.live_name(found)) and (held := definition(found)):
                kind, fields = held
                if kind in ATTACHED or (kind == "constraints" and found.envelope):
                    name = name.rpartition(".")[0]
                lines.append(f"{name} {kind} {json_line(fields)}")
        return sorted(lines)

    def stored(self, partition: Partition, columns: list[Column]) -> tuple[list[int], Columns]:
        """The row IDs and the values of all positions, with the fills of the columns that it lacks."""
        if partition.inline is not None:
            stored = inline_rows(partition.inline)
        else:
            lease, number = partition.id
            with reading(self.folder / f"partitions/{lease:016x}-{number:08x}.partition") as data:
                require(len(data) == partition.length, "the log gives it another length")
                stored = read_partition(data, partition.id, partition.checksum)
        if partition.base is None:
            ids = list(range(partition.first, partition.first + partition.rows))
        else:
            ids = [v if v < 2**63 else partition.base + v - 2**63 for v in stored[0][1]]
        require(ids == sorted(ids) or not partition.ids_rise, "a partition's row IDs don't rise")
        require(len(set(ids)) == len(ids), "two rows of a partition have the same row ID")
        require((min(ids), max(ids)) == (partition.first, partition.last), "the log has other row IDs")
        for column in columns:
            if column.id not in stored:
                seen.add(("fill", int(column.fill is not None)))
                of, fill = column.type, [None]
                if column.fill is not None:
                    [(of, fill)] = inline_rows(column.fill).values()
                stored[column.id] = of, fill * partition.rows
        return ids, stored

    def partition_rows(self, partition: Partition, columns: list[Column]) -> dict[int, Any]:
        """The rows that aren't deleted, in the table's present columns, by row ID."""
        ids, stored = self.stored(partition, columns)
        return {
            row_id: {each.name: printable(present(stored, each, position), each.type) for each in columns}
            for position, row_id in enumerate(ids)
            if position not in partition.deleted
        }

    def rows(self, table: Object) -> list[Any]:
        rows: dict[int, Any] = {}
        columns = table.columns or []
        if table.properties.get("firn.dynamic") == "true":
            columns = columns[:-1]
        for partition in self.state.tables[table.id].values():
            more = self.partition_rows(partition, columns)
            require(rows.keys().isdisjoint(more), "two rows have the same row ID")
            rows |= more
        return [rows[row_id] for row_id in sorted(rows)]

    def check_key(self, key: Index, partitions: list[tuple[Partition, Columns]]) -> None:
        taken: set[tuple[bytes | str, ...]] = set()
        for partition, stored in partitions:
            for position in set(range(partition.rows)) - partition.deleted:
                values = [present(stored, column, position) for column in key.columns]
                if None in values:
                    require(key.role == "unique", f"the primary key {key.name} has a NULL")
                    continue
                pairs = zip(values, key.columns, strict=True)
                row = tuple(sort_key(v) if has_order(column.type) else repr(v) for v, column in pairs)
                require(row not in taken, f"two rows have {values} in the key {key.name}")
                taken.add(row)

    def check_order_indexes(self, table: Object, partition: Partition, stored: Columns) -> Iterator[str]:
        """Gives the columns of each. A file may be from before a column was dropped or retyped."""
        candidates = []
        for column in table.columns or []:
            # A deleted row need not convert, and the column then has no index.
            with suppress(Damage, ValueError, ArithmeticError):
                if has_order(column.type):
                    values = (present(stored, column, position) for position in range(partition.rows))
                    candidates.append((column.name, [sort_key(value) for value in values]))
        for number, (of, as_stored) in stored.items():
            if has_order(of):
                candidates.append((f"column {number} as stored", [sort_key(value) for value in as_stored]))
        lease, number = partition.id
        for path in self.folder.glob(f"indexes/{lease:016x}-{number:08x}.*.order"):
            with reading(path) as data:
                keys = read_order_index(data, partition, int(path.name.split(".")[1], 16))
                names = columns_of(keys, candidates)
            yield ", ".join(names)

    def check_indexes(self, table: Object) -> Iterator[str]:
        """Checks a table's enforced keys, sorted partitions and order indexes, and says what it found."""
        held = self.state.tables[table.id].values()
        partitions = [(each, self.stored(each, table.columns or [])[1]) for each in held]
        for index in table.indexes:
            yield f"{index.role} {index.name} ({', '.join(column.name for column in index.columns)})"
            if index.role in ("primary", "unique"):
                self.check_key(index, partitions)
            for partition, stored in partitions:
                if index.role == "clustering" and partition.sorted_by == fingerprint(index):
                    keys = [
                        b"".join(sort_key(present(stored, column, position)) for column in index.columns)
                        for position in range(partition.rows)
                    ]
                    require(keys == sorted(keys), "a sorted partition is out of order")
                    yield "sorted partition" + ("" if partition.ids_rise else " whose row IDs don't rise")
        for partition, stored in partitions:
            for names in self.check_order_indexes(table, partition, stored):
                yield f"order index file ({names})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("table", nargs="?", help="as DATABASE.SCHEMA.TABLE; omit it to list them")
    parser.add_argument("--whole-log", action="store_true", help="use no checkpoint")
    parser.add_argument("--coverage", action="store_true", help="list the tags that all tables use")
    parser.add_argument("--definitions", action="store_true", help="print those of views, tasks and so on")
    parser.add_argument("--indexes", action="store_true", help="check keys, sorting and order indexes")
    arguments = parser.parse_args()
    database = Database(arguments.folder, not arguments.whole_log)
    tables = database.tables()
    if arguments.coverage:
        for table in tables.values():
            database.rows(table)
        lines = [f"{kind} {tag}" for kind, tag in sorted(seen)]
    elif arguments.definitions:
        lines = database.definitions()
    elif arguments.indexes:
        found = ((name, line) for name, table in tables.items() for line in database.check_indexes(table))
        lines = sorted({f"{name}: {line}" for name, line in found})
    elif arguments.table is None:
        lines = sorted(tables)
    elif arguments.table in tables:
        rows = database.rows(tables[arguments.table])
        lines = [json_line(row) for row in rows]
    else:
        sys.exit(f"there is no table {arguments.table}; there are: {', '.join(sorted(tables))}")
    sys.stdout.buffer.writelines(f"{line}\n".encode() for line in lines)


if __name__ == "__main__":
    try:
        main()
    except Damage as damage:
        sys.exit(str(damage))
