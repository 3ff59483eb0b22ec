"""SPEC.md's "Commits" and "Checkpoints": the catalog, and each table's partitions."""

from dataclasses import dataclass, field

from forms import Cursor, Damage, Type, require, seen

ROLES = ("primary", "unique", "secondary", "clustering")
SORTED = b"\x02"
PARTIAL = b"\x03"


@dataclass
class Column:
    id: int
    name: str
    type: Type
    fill: bytes | None
    earlier_types: list[Type] = field(default_factory=list)


@dataclass
class Index:
    name: str
    role: str
    columns: list[Column]


@dataclass
class Object:
    id: int
    parent: int
    name: str
    dropped: bool = False
    properties: dict[str, str] = field(default_factory=dict)
    tag: int = 0
    columns: list[Column] | None = None  # only a table has them
    indexes: list[Index] = field(default_factory=list)
    text: str | None = None  # a definition in the first release's form
    envelope: tuple[int, int, list[int], bytes] | None = None


@dataclass
class Partition:
    id: tuple[int, int]
    rows: int
    first: int
    last: int
    base: int | None  # None if it is fresh
    sorted_by: int | None = None  # the fingerprint of a clustering key
    ids_rise: bool = True
    rest: "Partition | None" = None  # the file that completes partial old images
    inline: bytes | None = None
    length: int = 0
    checksum: int = 0
    deleted: set[int] = field(default_factory=set)


class Payload(Cursor):
    """The structures of commits and checkpoints. Those about the past are only passed over."""

    def column(self) -> Column:
        column = Column(self.varint(), *self.field(), fill=self.option(self.blob))
        self.option(self.blob)  # default
        self.flag()  # once allowed NULL
        return column

    def column_history(self, columns: list[Column]) -> None:
        for column in columns:
            self.flag()  # guessed
            column.earlier_types = self.list_of(self.data_type)

    def index(self, columns: list[Column]) -> Index:
        name, role, ids = self.string(), self.byte(), self.list_of(self.varint)
        by_id = {column.id: column for column in columns}
        require(role < len(ROLES), f"no index has the role {role}")
        require(bool(ids) and by_id.keys() >= set(ids), "an index has no columns, or unknown ones")
        return Index(name, ROLES[role], [by_id[each] for each in ids])

    def catalog_object(self) -> Object:
        found = Object(self.u64(), self.u64(), self.string())
        self.zigzag()  # created
        found.dropped = self.option(self.zigzag) is not None
        found.properties, found.tag = self.string_map(), self.tag("object")
        match found.tag:
            case 0 | 1 | 2:
                pass
            case 3 | 12 | 13:
                columns = found.columns = self.list_of(self.column)
                self.varint()  # the first unused column ID
                self.list_of(self.varint)  # key
                self.string_map()
                if found.tag >= 12:
                    self.column_history(columns)
                if found.tag == 13:
                    found.indexes = self.list_of(lambda: self.index(columns))
            case 4:
                _stream = self.u64(), self.varint(), self.flag(), self.flag()
            case 5 | 6 | 7 | 8 | 9 | 10:
                found.text = self.string()
            case 11:
                found.envelope = self.varint(), self.varint(), self.list_of(self.u64), self.blob()
            case tag:
                raise Damage(f"no kind of object has the tag {tag}")
        return found

    def partition_id(self) -> tuple[int, int]:
        return self.u64(), self.varint()

    def partition(self) -> Partition:
        identity, rows, _bytes = self.partition_id(), self.varint(), self.varint()
        rest, sorted_by, ids_rise = None, None, True
        if self.data.startswith(PARTIAL, self.at):
            _, rest = self.byte(), self.partition()
        if self.data.startswith(SORTED, self.at):
            _, sorted_by, ids_rise = self.byte(), self.u64(), self.flag()
        stores_ids, first = self.flag(), self.varint()
        last, base = self.varints(2) if stores_ids else (first + rows - 1, None)
        partition = Partition(identity, rows, first, last, base, sorted_by, ids_rise, rest)
        if self.flag():
            partition.inline = self.blob()
        else:
            partition.length, partition.checksum = self.varint(), self.fixed(4)
            self.blob()  # summary
        seen.add(("origin", int(self.option(self.u64) is not None)))
        return partition

    def link(self) -> list[int]:
        return self.varints(3)

    def version(self) -> list[Partition]:
        """Gives its old images."""
        self.varint()  # number
        self.list_of(self.link)
        self.varints(1 + 3 + 4)  # kinds, counts and totals
        images = self.list_of(self.partition)
        seen.add(("old images", int(bool(images))))
        return images

    def retirement(self) -> None:
        self.list_of(lambda: (self.partition_id(), self.varint()))
        self.option(self.link)

    def stamp(self) -> None:
        _stamp = self.varints(2), self.zigzag(), self.varints(4)

    def horizon(self) -> None:
        self.option(self.stamp)
        self.option(self.stamp)

    def head(self) -> None:
        self.stamp()
        self.list_of(self.link)
        self.varints(2)
        self.option(self.link)
        self.horizon()
        self.list_of(lambda: self.varints(2))


class State:
    """A database after one commit. A new one is the state before commit 1."""

    def __init__(self) -> None:
        self.commit = 0
        self.segment, self.offset = 1, 32
        self.objects = {0: Object(0, 0, ""), 1: Object(1, 0, "MAIN"), 2: Object(2, 1, "PUBLIC")}
        self.tables: dict[int, dict[tuple[int, int], Partition]] = {}

    def load(self, checkpoint: Payload) -> None:
        self.commit, _time = checkpoint.varint(), checkpoint.zigzag()
        self.segment, self.offset, _unused_row_id = checkpoint.varints(3)
        self.objects = {each.id: each for each in checkpoint.list_of(checkpoint.catalog_object)}
        for _ in range(checkpoint.varint()):
            table = self.tables[checkpoint.u64()] = {}
            checkpoint.head()
            for _ in range(checkpoint.varint()):
                partition = checkpoint.partition()
                partition.deleted = checkpoint.option(checkpoint.positions) or set()
                seen.add(("deleted in checkpoint", int(bool(partition.deleted))))
                table[partition.id] = partition
        checkpoint.finish()

    def apply(self, commit: Payload) -> None:
        _time, _transaction, _unused_row_id = commit.zigzag(), commit.u64(), commit.varint()
        for _ in range(commit.varint()):
            match commit.tag("edit"):
                case 1:
                    put = commit.catalog_object()
                    self.objects[put.id] = put
                case 2:
                    purged = commit.u64()
                    del self.objects[purged]
                    self.tables.pop(purged, None)
                case 3:
                    self.change(commit)
                case 4:
                    commit.u64()
                    commit.horizon()
                case 5:
                    commit.u64()
                    commit.varints(2)
                case tag:
                    raise Damage(f"no edit has the tag {tag}")
        commit.finish()
        self.commit += 1

    def change(self, commit: Payload) -> None:
        table = self.tables.setdefault(commit.u64(), {})
        images = commit.option(commit.version)
        if images is None:
            seen.add(("maintenance", 1))
        added = {each.id: each for each in commit.list_of(commit.partition)}
        table.update(added)
        for partial in images or []:
            if rest := partial.rest:
                require(added.get(rest.id) == rest, "partial old images name no file of their change")
                same_rows = (partial.rows, partial.first, partial.last) == (rest.rows, rest.first, rest.last)
                require(same_rows, "partial old images have other rows than their rest")
                seen.add(("partial old images", 1))
        for _ in range(commit.varint()):
            first, partition = commit.varint(), table[commit.partition_id()]
            positions = commit.positions()
            commit.option(commit.partition)  # source
            require(first == partition.first, "a removal names another partition")
            require(partition.deleted.isdisjoint(positions), "a row is deleted twice")
            partition.deleted |= positions
            if len(partition.deleted) == partition.rows:
                del table[partition.id]
        commit.option(commit.retirement)

    def live_name(self, found: Object) -> str | None:
        """The object's name with those above it, unless one of them is dropped."""
        names = []
        while found.id != 0:
            if found.dropped:
                return None
            names.append(found.name)
            found = self.objects[found.parent]
        return ".".join(reversed(names))
