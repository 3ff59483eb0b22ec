"""SPEC.md's "Sealed files" and "Partitions": from a file's bytes to its columns."""

import struct
import zlib
from bisect import bisect_right
from itertools import pairwise
from typing import Any

from forms import LISTS, Cursor, Damage, Type, decompress, require, seen
from values import Columns, scalar

SECTOR = 512
BLOCK = 1024
ALL_BITS = 2**64 - 1


def unseal(data: bytes, magic: bytes, identity: tuple[int, int]) -> tuple[Cursor, Cursor]:
    """The body and the footer of a sealed file, once all of its checksums hold."""
    require(len(data) >= 48, "the file is too short")
    trailer = data[-36:]
    lease, number, end, footer_length, table_crc, file_crc = struct.unpack("<QQQIII", trailer)
    cursor = Cursor(data[:-36])
    cursor.prefix(magic)
    body = cursor.take(end - 12)
    table = cursor.take(4 * -(-end // SECTOR))
    footer = cursor.take(footer_length)
    cursor.finish()
    require(zlib.crc32(footer + trailer[:32]) == file_crc, "the file's checksum is wrong")
    require(zlib.crc32(table) == table_crc, "the checksum of the table of checksums is wrong")
    require((lease, number) == identity, "it belongs to another partition")
    seed = zlib.crc32(trailer[:16])
    for index, (entry,) in enumerate(struct.iter_unpack("<I", table)):
        sector = data[index * SECTOR : min((index + 1) * SECTOR, end)]
        require(zlib.crc32(sector, seed ^ index) == entry, f"sector {index}'s checksum is wrong")
    return Cursor(body), Cursor(footer)


def statistics(cursor: Cursor) -> int:
    """Passes over statistics, and gives the number of rows that they cover."""
    rows, _nulls = cursor.varints(2)
    forms = [cursor.zigzag, lambda: cursor.take(16), lambda: cursor.take(8), cursor.blob]
    for _ in ("min", "max"):
        if cursor.flag():
            tag = cursor.tag("bound")
            require(tag < len(forms), f"no bound has the tag {tag}")
            forms[tag]()
    return rows


def wrap(number: int) -> int:
    return ((number + 2**63) & ALL_BITS) - 2**63


def bit_fields(data: bytes, width: int, count: int) -> list[int]:
    require(width <= 56 or width == 64, f"a field has {width} bits")
    require(count * width <= 8 * len(data), "the fields end too soon")
    starts = (index * width for index in range(count))
    mask = (1 << width) - 1
    return [int.from_bytes(data[b // 8 : b // 8 + 8], "little") >> b % 8 & mask for b in starts]


def expand(codes: bytes, symbols: list[bytes]) -> bytes:
    text = bytearray()
    cursor = Cursor(codes)
    while cursor.left():
        code = cursor.byte()
        if code == 255:
            seen.add(("FSST escape", 1))
            text += cursor.take(1)
        elif code < len(symbols):
            text += symbols[code]
    return bytes(text)


class Layout(Cursor):
    """Decodes one column, taking extents from its bytes as its layout names them."""

    def __init__(self, layout: bytes, body: bytes) -> None:
        super().__init__(layout)
        self.body = Cursor(body)

    def extent(self) -> bytes:
        return self.body.take(self.varint())

    def heap(self, length: int) -> bytes:
        frame_size = self.varint()
        seen.add(("compressed heap", int(frame_size > 0)))
        if frame_size == 0:
            data = self.extent()
        else:
            starts = [start for (start,) in struct.iter_unpack("<Q", self.extent())]
            frames = self.extent()
            data = b"".join(
                decompress(frames[start:end], min(frame_size, length - index * frame_size))
                for index, (start, end) in enumerate(pairwise(starts))
            )
        require(len(data) == length, "a heap has the wrong length")
        return data

    def integers(self, n: int) -> list[int]:
        match self.tag("integers"):
            case 0:
                return [self.zigzag()] * n
            case 1:
                base, width = self.zigzag(), self.byte()
                fields = bit_fields(self.heap(-(-n * width // 8)), width, n)
                return [wrap(base + field) for field in fields]
            case 2:
                return self.blocks(n)
            case 3:
                entries = self.integers(self.varint())
                return [entries[code] for code in self.integers(n)]
            case 4:
                return self.runs(n)
            case 5:
                factor = self.zigzag()
                return [wrap(factor * quotient) for quotient in self.integers(n)]
            case 6:
                return self.alp(n)
            case tag:
                raise Damage(f"no encoding of integers has the tag {tag}")

    def blocks(self, n: int) -> list[int]:
        directory = self.extent()
        heap = self.heap(self.varint())
        values: list[int] = []
        for base, slope, start, width in struct.iter_unpack("<qqIB", directory):
            fields = bit_fields(heap[128 * start :], width, min(BLOCK, n - len(values)))
            for j, field in enumerate(fields):
                values.append(wrap(base + ((slope * (j + 1) & ALL_BITS) >> 10) + field))
        require(len(values) == n, "a directory has too few blocks")
        return values

    def runs(self, n: int) -> list[int]:
        count = self.varint()
        firsts = self.integers(-(-n // BLOCK) + 1)
        ends, values = self.integers(count), self.integers(count)
        runs = [bisect_right(ends, index) for index in range(n)]
        require(firsts == [*runs[::BLOCK], count - 1], "the first runs of blocks are wrong")
        return [values[run] for run in runs]

    def alp(self, n: int) -> list[int]:
        form, power = "<d" if self.tag("double ALP") else "<f", float(10 ** self.varint())
        digits, corrections = self.integers(n), self.integers(n)
        bits = (int.from_bytes(struct.pack(form, float(d) / power), "little") for d in digits)
        return [wrap(near + correction) for near, correction in zip(bits, corrections, strict=True)]

    def offsets(self, n: int) -> tuple[int, list[slice]]:
        end = self.varint()
        ranges = list(pairwise(self.integers(n + 1)))
        require(all(0 <= start <= stop <= end for start, stop in ranges), "offsets fall")
        return end, [slice(start, stop) for start, stop in ranges]

    def plain_strings(self, n: int) -> list[bytes]:
        end, ranges = self.offsets(n)
        heap = self.heap(end)
        return [heap[part] for part in ranges]

    def strings(self, n: int) -> list[bytes]:
        total = self.varint()
        match self.tag("strings"):
            case 0:
                strings = self.plain_strings(n)
            case 1:
                symbols = [text[:size] for size, text in struct.iter_unpack("B8s", self.extent())]
                strings = [expand(codes, symbols) for codes in self.plain_strings(n)]
            case 2:
                entries = self.strings(self.varint())
                strings = [entries[code] for code in self.integers(n)]
            case tag:
                raise Damage(f"no encoding of strings has the tag {tag}")
        require(sum(map(len, strings)) == total, "strings have the wrong total length")
        return strings

    def fixed_width(self, width: int, n: int) -> list[bytes]:
        limbs = [self.integers(n) for _ in range(-(-width // 8))]
        values = []
        for lowest, *others in zip(*limbs, strict=True):
            words = [lowest, *(~limb if lowest < 0 else limb for limb in others)]
            values.append(struct.pack(f"<{len(words)}q", *words)[:width])
        return values

    def node(self, of: Type, n: int) -> list[Any]:
        seen.add(("partition type", of.tag))
        if of.name == "Null":
            return [None] * n
        match self.tag("validity"):
            case 0:
                return self.values(of, n)
            case 1:
                marks = self.integers(n)
                return [
                    value if mark else None for mark, value in zip(marks, self.values(of, n), strict=True)
                ]
            case 2:
                return self.sparse(of, n)
            case tag:
                raise Damage(f"no validity has the tag {tag}")

    def sparse(self, of: Type, n: int) -> list[Any]:
        count, groups = self.varint(), self.extent()
        values = self.values(of, count)
        rows: list[Any] = []
        for place, bits in struct.iter_unpack("<I32s", groups):
            for bit in bit_fields(bits, 1, min(256, n - len(rows))):
                rows.append(values[place] if bit else None)
                place += bit
        require(len(rows) == n, "a validity has too few groups")
        return rows

    def values(self, of: Type, n: int) -> list[Any]:
        values: list[Any]
        if of.name == "Boolean":
            values = [value != 0 for value in self.integers(n)]
        elif "Utf8" in of.name or "Binary" in of.name:
            values = [scalar(of, data) for data in self.strings(n)]
        elif of.name in LISTS:
            end, ranges = self.offsets(n)
            items = self.node(of.item, end)
            values = [items[part] for part in ranges]
        elif of.name == "FixedSizeList":
            items = self.node(of.item, n * of.size)
            values = [items[row * of.size : (row + 1) * of.size] for row in range(n)]
        elif of.name == "Struct":
            children = [self.node(child, n) for _, child in of.fields]
            values = [[child[row] for child in children] for row in range(n)]
        else:
            values = [scalar(of, data) for data in self.fixed_width(of.width, n)]
        return values


def read_partition(data: bytes, identity: tuple[int, int], checksum: int) -> Columns:
    body, footer = unseal(data, b"FIRNPART", identity)
    require(data[-4:] == checksum.to_bytes(4, "little"), "the log names another file")
    rows = footer.varint()
    require(1 <= rows <= 2**24, f"a partition has {rows} rows")
    columns: Columns = {}
    for _ in range(footer.varint()):
        column, details = footer.varint(), Cursor(footer.blob())
        of = details.data_type()
        require(statistics(details) == rows, "a column's statistics are of other rows")
        details.flag()  # strictly increasing
        own_bytes = body.take(footer.varint())
        layout = Layout(footer.blob(), own_bytes)
        blocks = Cursor(layout.extent())
        for start in range(0, rows if rows > BLOCK else 0, BLOCK):
            require(statistics(blocks) == min(BLOCK, rows - start), "a block has other rows")
        columns[column] = of, layout.node(of, rows)
        for cursor in (details, blocks, layout, layout.body):
            cursor.finish()
    body.finish()
    footer.finish()
    return columns
