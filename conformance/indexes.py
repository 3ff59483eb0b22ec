"""SPEC.md's "Sort keys", "The order index" and "Sorted partitions"."""

import math
import struct
from typing import Any

import xxhash

from forms import Cursor, Damage, Type, require
from partition import ALL_BITS, unseal
from state import Index, Partition

PAGE = 64
PREFIX = 12
SIGN = 2**63


def has_order(of: Type) -> bool:
    return not of.fields and of.name not in ("Struct", "Interval", "Decimal256")


def sort_key(value: Any) -> bytes:
    """The bytes of one value of a type that has an order."""
    if value is None:
        return b"\xfe"
    if isinstance(value, int):
        length = -(-(~value if value < 0 else value).bit_length() // 8)
        start = 0x7F - length if value < 0 else 0x80 + length
        return bytes([start]) + (value % (1 << 8 * length)).to_bytes(length, "big")
    if isinstance(value, float):
        bits = int.from_bytes(struct.pack(">d", value or 0.0), "big")
        bits = 0x7FF8 << 48 if math.isnan(value) else bits
        return b"\x02" + struct.pack(">Q", bits ^ (ALL_BITS if bits & SIGN else SIGN))
    data: bytes = value.encode() if isinstance(value, str) else value
    return b"\x01" + data.replace(b"\x01", b"\x01\x02").replace(b"\x00", b"\x01\x01") + b"\x00"


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def fingerprint(clustering: Index) -> int:
    parts = (varint(column.id) + varint(len(column.earlier_types)) for column in clustering.columns)
    return xxhash.xxh3_64_intdigest(b"".join(parts))


def read_order_index(data: bytes, partition: Partition, key: int) -> list[bytes]:
    """The sort key that an index gives each position, once its entries are found to be in order."""
    body, footer = unseal(data, b"FIRNORDR", partition.id)
    require((footer.u64(), footer.varint()) == (key, partition.rows), "it is of another key or other rows")
    pages = Cursor(body.take(footer.varint() - PREFIX))
    entries = []
    for start in range(0, partition.rows, PAGE):
        page, first, current = Cursor(pages.take(body.varint())), body.blob(), b""
        for _ in range(min(PAGE, partition.rows - start)):
            shared = page.varint()
            require(shared <= len(current), "an entry shares more than the key before it has")
            current = current[:shared] + page.blob()
            entries.append((current, page.varint()))
        require(entries[start][0] == first, "the directory gives a page another first key")
        page.finish()
    for cursor in (pages, body, footer):
        cursor.finish()
    keys = {position: each for each, position in entries}
    require(sorted(keys) == list(range(partition.rows)), "it doesn't have each position once")
    require(entries == sorted(entries), "its entries are out of order")
    return [keys[position] for position in range(partition.rows)]


def columns_of(keys: list[bytes], candidates: list[tuple[str, list[bytes]]]) -> list[str]:
    """The names of the columns whose values make up these sort keys, row for row.

    An index's fingerprint is its writer's own, so only the values tell which columns it is of."""
    names = []
    while any(keys):
        for name, values in candidates:
            if all(map(bytes.startswith, keys, values)):
                names.append(name)
                keys = [key[len(value) :] for key, value in zip(keys, values, strict=True)]
                break
        else:
            raise Damage("its keys are not those of its partition's rows")
    return names
