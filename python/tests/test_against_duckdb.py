"""Seeded queries of aggregates, windows, DISTINCT and ordering give the same rows in Firn and in DuckDB."""

import math
import os
import random
import struct
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa
import pytest

from firndb import Database, Error

IS_LONG = os.environ.get("FIRN_LONG_TESTS") == "1"
SEEDS = range(60 if IS_LONG else 2)
# A plain one, the negative one that 0/0 gives on x86, and one with a payload.
NANS = [
    struct.unpack(">d", bytes.fromhex(bits))[0] for bits in ["7ff8" + "0" * 12, "fff8" + "0" * 12, "7ff9" * 4]
]
# The huge values of a column have one sign, so that no sum depends on the order of its terms.
VALUES: dict[str, tuple[pa.DataType, list[Any]]] = {
    "g": (pa.int64(), [0, 1, 2]),
    "k": (pa.float64(), [0.0, -0.0, 1.0, *NANS]),
    "x": (pa.float64(), [0.0, -0.0, 0.0, -0.0, 1.0, -1.0, 2.5, 3.0, 1e17, 1e300, math.inf, -math.inf, *NANS]),
    "y": (pa.float64(), [0.0, -0.0, 0.1, 0.2, 0.3, 3.0, 3.0, -1e17, -1e100]),
    "z": (pa.float64(), [0.0, -0.0, 0.5, 2.0, -7.0, 1000.1]),
    "r": (pa.float32(), [0.0, -0.0, 1.5, -2.0, 2.0**100, *NANS]),
    "n": (pa.int64(), [0, 1, -1, 6, 7, 2**62, 2**63 - 1]),
    "d": (pa.decimal128(30, 2), [Decimal(it) for it in ["0", "0.01", "-1.5", "2", "9" * 27]]),
    "s": (pa.string(), ["", "a", "b", "a text too long to be inlined"]),
}
FLOATS = "kxyzr"
KEYS = "gkkkxxzrnds"


class Text(NamedTuple):
    firn: str
    duck: str


def same(text: str) -> Text:
    return Text(text, text)


def spell(template: str, *parts: Text) -> Text:
    return Text(*(template.format(*(part[side] for part in parts)) for side in (0, 1)))


def listed(parts: list[Text]) -> Text:
    return spell(", ".join(["{}"] * len(parts)), *parts)


class Queries:
    """Each query orders its rows fully, or so that rows which tie are equal."""

    def __init__(self, seed: str) -> None:
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def maybe(self, text: str, chance: float = 0.5) -> str:
        return text if self.random.random() < chance else ""

    def keys(self, most: int = 2) -> list[str]:
        return list(dict.fromkeys(self.pick(KEYS) for _ in range(self.random.randint(1, most))))

    def order(self, keys: list[str]) -> str:
        return ", ".join(
            f"{key} {self.pick(['ASC', 'DESC'])} NULLS {self.pick(['FIRST', 'LAST'])}" for key in keys
        )

    def limit(self) -> str:
        return self.maybe(f"LIMIT {self.pick([1, 3, 10, 2**31])} OFFSET {self.pick([0, 0, 2])}", 0.4)

    def constant(self) -> str:
        return f"'{self.pick(['0', '-0.0', '-0.0', 'NaN', 'inf', '1'])}'::DOUBLE"

    def condition(self) -> str:
        a, b, c = self.pick(FLOATS), self.pick([*FLOATS, self.constant()]), self.constant()
        many = ", ".join(self.constant() for _ in range(self.pick([1, 2, 12])))
        return self.pick(
            [
                f"{a} {self.pick(['=', '<>', '<', '<=', '>', '>=', 'IS DISTINCT FROM'])} {b}",
                f"{a} {self.maybe('NOT')} IN ({many}{self.maybe(', ' + b)})",
                f"{a} BETWEEN {b} AND {c}",
                f"({a} = {c} AND {a} = {self.constant()})",
                f"NULLIF({a}, {b}) IS NULL",
                f"CASE {a} WHEN {c} THEN g = 1 WHEN {b} THEN TRUE END",
                f"-{a} >= {b}",
            ]
        )

    def where(self) -> str:
        return self.maybe(f"WHERE {self.condition()}", 0.3)

    def aggregate(self, over: str = "", may_be_distinct: bool = True) -> Text:
        distinct = self.maybe("DISTINCT ", 0.3) if may_be_distinct else ""
        number, anything = self.pick("kxxyyrnd"), self.pick(list(VALUES))
        statistic = self.pick(["STDDEV_SAMP", "STDDEV_POP", "VAR_SAMP", "VAR_POP"])
        # DuckDB refuses the deviation of what isn't finite, and gives NaN for the correlation of a constant.
        finite = f"{statistic}({distinct}CASE WHEN isfinite(k) THEN k WHEN isnan(k) THEN 9 END) {over}"
        spoiled = f"{finite} + CASE WHEN BOOL_OR(isnan(k)) {over} THEN 'NaN'::DOUBLE ELSE 0 END"
        bits, logic = self.pick(["AND", "OR", "XOR"]), self.pick(["AND", "OR"])
        return self.pick(
            [
                same(f"COUNT({distinct}{anything}) {over}"),
                same(f"COUNT({distinct}{self.pick(FLOATS)}) {over}"),
                same(f"SUM({distinct}{number}) {over}"),
                same(f"SUM({distinct}{self.pick('xy')}) {over}"),
                same(f"AVG({distinct}{number}) {over}"),
                same(f"{self.pick(['MIN', 'MAX'])}({distinct}{anything}) {over}"),
                same(f"{self.pick(['MIN', 'MAX'])}({self.pick('kxr')}) {over}"),
                same(f"MEDIAN({distinct}{self.pick('gkxxyzr')}) {over}"),
                same(f"{statistic}({distinct}{self.pick('yz')}) {over}"),
                Text(f"{statistic}({distinct}k) {over}", spoiled),
                same(f"{self.pick(['COVAR_POP', 'COVAR_SAMP'])}(z, g) {over}"),
                Text(f"CORR(z, g) {over}", f"NULLIF(CORR(z, g) {over}, 'NaN'::DOUBLE)"),
                Text(f"BIT{bits}_AGG(n) {over}", f"BIT_{bits}(n) {over}"),
                Text(f"BOOL{logic}_AGG(x > 0) {over}", f"BOOL_{logic}(x > 0) {over}"),
                Text(f"MAX_BY(x, id) {over}", f"ARG_MAX_NULL(x, id) {over}"),
                Text(
                    f"COALESCE(ARRAY_SIZE(ARRAY_AGG({distinct}{number}) {over}), 0)",
                    f"COUNT({distinct}{number}) {over}",
                ),
            ]
        )

    def frame(self, unit: str, distances: list[Any]) -> str:
        near, far = sorted(self.pick(distances) for _ in range(2))
        start, end = self.pick(
            [
                (f"{far} PRECEDING", "CURRENT ROW"),
                (f"{far} PRECEDING", f"{near} FOLLOWING"),
                (f"{far} PRECEDING", f"{near} PRECEDING"),
                (f"{near} FOLLOWING", f"{far} FOLLOWING"),
                ("UNBOUNDED PRECEDING", self.pick(["CURRENT ROW", f"{near} PRECEDING", f"{near} FOLLOWING"])),
                (self.pick(["CURRENT ROW", f"{near} PRECEDING", f"{near} FOLLOWING"]), "UNBOUNDED FOLLOWING"),
                ("CURRENT ROW", "CURRENT ROW"),
            ]
        )
        return f"{unit} BETWEEN {start} AND {end}"

    def window(self) -> Text:
        part = self.maybe(f"PARTITION BY {', '.join(self.keys())}")
        tied = f"{part} ORDER BY {self.order(self.keys())}"
        total = f"{part} ORDER BY {self.order([*self.keys()[: self.pick([0, 1])], 'id'])}"
        rows = f"{total} {self.frame('ROWS', [0, 1, 2, 5])}"
        ranged = f"{part} ORDER BY {self.order([self.pick('kxzg')])} {self.frame('RANGE', [0, 1, 2])}"
        value, nulls = self.pick("xs"), self.maybe(" IGNORE NULLS", 0.3)
        return self.pick(
            [
                self.aggregate(f"OVER ({part})"),
                self.aggregate(f"OVER ({tied})", may_be_distinct=False),
                self.aggregate(f"OVER ({rows})", may_be_distinct=False),
                self.aggregate(f"OVER ({rows})", may_be_distinct=False),
                self.aggregate(f"OVER ({ranged})", may_be_distinct=False),
                same(
                    f"{self.pick(['COUNT', 'MEDIAN'])}(DISTINCT {self.pick(FLOATS)}) OVER ({self.pick([tied, rows])})"
                ),
                same(f"VAR_POP(DISTINCT {self.pick('yz')}) OVER ({self.pick([tied, rows])})"),
                same(f"{self.pick(['RANK', 'DENSE_RANK', 'PERCENT_RANK', 'CUME_DIST'])}() OVER ({tied})"),
                same(f"{self.pick(['ROW_NUMBER()', 'NTILE(3)'])} OVER ({total})"),
                same(f"{self.pick(['LAG', 'LEAD'])}({value}, {self.pick([1, 2])}{nulls}) OVER ({total})"),
                same(f"{self.pick(['FIRST', 'LAST'])}_VALUE({value}{nulls}) OVER ({rows})"),
                same(f"NTH_VALUE({value}, 2{nulls}) OVER ({rows})"),
            ]
        )

    def several(self, make: Callable[[], Text]) -> Text:
        return listed([spell(f"{{}} AS c{nth}", make()) for nth in range(self.pick([1, 1, 2, 3]))])

    def groups(self) -> Text:
        keys, calls = self.keys(), self.several(self.aggregate)
        by = ", ".join(keys)
        query = self.pick(
            [
                f"SELECT {{}} FROM t {self.where()}",
                f"SELECT {by}, {{}} FROM t {self.where()} GROUP BY {by} ORDER BY {self.order(keys)} {self.limit()}",
                (
                    f"SELECT {by}, GROUPING({by}) AS level, {{}} FROM t GROUP BY {self.pick(['ROLLUP', 'CUBE'])} ({by}) "
                    f"ORDER BY {self.order([*keys, 'level'])}"
                ),
            ]
        )
        return spell(query, calls)

    def windows(self) -> Text:
        return spell(
            f"SELECT id, {{}} FROM t {self.where()} ORDER BY id {self.limit()}", self.several(self.window)
        )

    def orderings(self) -> Text:
        keys = self.keys(3)
        by, order = ", ".join(keys), f"ORDER BY {self.order(keys)} {self.limit()}"
        ranked = f"{self.pick(['RANK', 'DENSE_RANK'])}() OVER (PARTITION BY {self.pick(KEYS)} ORDER BY {self.order(keys)})"
        a, b = self.pick("kxyz"), self.pick("kxyz")
        extreme = f"{self.pick(['MIN', 'MAX'])}({a})"
        queries = [
            f"SELECT id FROM t {self.where()} ORDER BY {self.order([*keys, 'id'])} {self.limit()}",
            f"SELECT DISTINCT {by} FROM t {self.where()} {order}",
            f"SELECT DISTINCT {ranked} AS v FROM t ORDER BY v {self.limit()}",
            f"SELECT id FROM t QUALIFY {ranked} <= 2 ORDER BY id",
            f"SELECT {extreme} AS v FROM t GROUP BY {by} ORDER BY {self.order(['v'])} {self.limit()}",
            f"SELECT {by}, RANK() OVER (ORDER BY {self.order([extreme])}) FROM t GROUP BY {by} {order}",
            f"SELECT {by}, SUM(COUNT(DISTINCT {a})) OVER (PARTITION BY {keys[0]}) FROM t GROUP BY {by} {order}",
            (
                f"SELECT {a} AS v FROM t {self.where()} {self.pick(['UNION', 'INTERSECT', 'EXCEPT'])} "
                f"SELECT -{b} FROM t {self.where()} ORDER BY {self.order(['v'])}"
            ),
            f"SELECT COUNT(*) FROM t JOIN (SELECT DISTINCT -{b} AS v FROM t) ON {a} {self.pick(['=', '<', '>='])} v",
            f"SELECT COUNT(*) FROM t WHERE {a} {self.maybe('NOT')} IN (SELECT -{b} FROM t WHERE {b} < 2)",
        ]
        return same(self.pick(queries))


def random_table(seed: int, rows: int) -> pa.Table:
    chance = random.Random(seed)
    columns = {
        name: pa.array(chance.choices([*values, None], k=rows), ty) for name, (ty, values) in VALUES.items()
    }
    return pa.table({"id": range(rows), **columns})


def agree(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, float) or isinstance(theirs, float):
        if ours is None or theirs is None:
            return False
        # Firn's mean of exact numbers has six more decimals than they have.
        slack = 1e-9 if isinstance(ours, float) else 1e-6
        return (math.isnan(ours) and math.isnan(theirs)) or math.isclose(
            ours, theirs, rel_tol=1e-9, abs_tol=slack
        )
    return bool(ours == theirs)


def differences(db: Database, rows: pa.Table, queries: list[Text]) -> list[str]:
    db.create_table("t", rows)
    duck = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    duck.from_arrow(rows).create("t")
    found = []
    for query in queries:
        expected = duck.sql(query.duck).fetchall()
        try:
            given = db.sql(query.firn).to_tuples()
        except Error as error:
            found.append(f"{query.firn}\n  {error}")
            continue
        if len(given) != len(expected):
            found.append(f"{query.firn}\n  {len(given)} rows, not {len(expected)}")
            continue
        for ours, theirs in zip(given, expected, strict=True):
            if not all(agree(*pair) for pair in zip(ours, theirs, strict=True)):
                found.append(f"{query.firn}\n  {ours}, not {theirs}")
                break
    return found


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["groups", "windows", "orderings"])
def test_a_small_table(db: Database, kind: str, seed: int) -> None:
    make = getattr(Queries(f"{kind} {seed}"), kind)
    found = differences(db, random_table(seed, 40), [make() for _ in range(100)])
    assert not found, "\n".join(found)


@pytest.mark.parametrize("seed", SEEDS[::10])
@pytest.mark.parametrize(("kind", "rows"), [("groups", 70_000), ("windows", 9000), ("orderings", 70_000)])
def test_several_batches_and_threads(db: Database, kind: str, rows: int, seed: int) -> None:
    make = getattr(Queries(f"large {kind} {seed}"), kind)
    # The arrays of a large frame, one for each row, would fill the memory.
    queries = [
        query for query in (make() for _ in range(8)) if kind != "windows" or "ARRAY_AGG" not in query.firn
    ]
    found = differences(db, random_table(seed, rows), queries)
    assert not found, "\n".join(found)
