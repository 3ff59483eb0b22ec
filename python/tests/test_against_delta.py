"""The same seeded writes to Firn and to `deltalake` give the same change feed."""

import os
import random
from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from firndb import Database

SEEDS = range(40 if os.environ.get("FIRN_LONG_TESTS") == "1" else 3)
SCHEMA = pa.schema({"id": pa.int64(), "n": pa.int64(), "name": pa.string()})
FEED = {"delta.enableChangeDataFeed": "true"}
COMPARED = [*SCHEMA.names, "_change_type", "_commit_version"]


class Pair:
    """One table in each."""

    def __init__(self, db: Database, folder: Path, rows: Any, has_images: bool = False) -> None:
        self.db = db
        self.firn = db.create_table("t", rows, properties=FEED if has_images else None)
        write_deltalake(folder, rows, configuration=FEED)
        self.delta = DeltaTable(folder)

    def append(self, rows: Any) -> None:
        self.firn.append(rows)
        write_deltalake(self.delta, rows, mode="append")

    def update(self, value: str, where: str) -> None:
        self.db.sql(f"UPDATE t SET n = {value} WHERE {where}")
        self.delta.update({"n": value}, predicate=where)

    def delete(self, low: int, high: int) -> None:
        self.firn.delete([("id", ">=", low), ("id", "<", high)])
        self.delta.delete(f"id >= {low} AND id < {high}")

    def merge(self, rows: Any) -> None:
        self.firn.merge(rows, on="id")
        merger = self.delta.merge(rows, "t.id = s.id", source_alias="s", target_alias="t")
        merger.when_matched_update_all().when_not_matched_insert_all().execute()

    def feeds(self, start: int, end: int | None = None) -> list[Counter[tuple[Any, ...]]]:
        feeds: list[Any] = [self.firn.changes(start, end), self.delta.load_cdf(start, end)]
        return [
            Counter(tuple(row.values()) for row in pa.table(it).select(COMPARED).to_pylist()) for it in feeds
        ]


def made_up(dice: random.Random, ids: Any) -> Any:
    rows = [{"id": it, "n": dice.choice([None, 0, 1, 2]), "name": dice.choice([None, "", "é"])} for it in ids]
    return pa.Table.from_pylist(rows, SCHEMA)


@pytest.mark.parametrize("has_images", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_feeds_agree_row_for_row(db: Database, tmp_path: Path, seed: int, has_images: bool) -> None:
    dice, next_id = random.Random(seed), 30
    pair = Pair(db, tmp_path / "delta", made_up(dice, range(next_id)), has_images)
    for step in range(24):
        low = dice.randrange(next_id)
        match dice.choice(["append", "update", "delete", "merge"]):
            case "append":
                pair.append(made_up(dice, range(next_id, next_id + dice.randint(1, 5))))
            case "update":
                # Each of these changes every row that it matches. The test below has the others.
                value = dice.choice(["COALESCE(n, 0) + 1", str(-1000 * (step + 1))])
                pair.update(value, f"id >= {low} AND id < {low + 8}")
            case "delete":
                pair.delete(low, low + dice.randint(1, 6))
            case _:
                pair.merge(made_up(dice, dice.sample(range(next_id + 5), 6)))
        next_id += 5
        assert pair.firn.version == pair.delta.version()
        if step % 10 == 9:
            db.maintain()
    ours, theirs = pair.feeds(0)
    assert ours == theirs
    assert {row[3] for row in ours} == {"insert", "delete", "update_preimage", "update_postimage"}
    ours, theirs = pair.feeds(*sorted(dice.sample(range(pair.firn.version + 1), 2)))
    assert ours == theirs


def test_they_differ_where_an_update_leaves_a_row_equal(db: Database, tmp_path: Path) -> None:
    pair = Pair(db, tmp_path / "delta", pa.table({"id": [1, 2], "n": [0, 1], "name": ["a", "b"]}))
    pair.update("0", "id < 9")
    pair.update("0", "id = 1")

    def kinds(version: int) -> list[list[tuple[int, str]]]:
        return [sorted((row[0], row[3]) for row in feed.elements()) for feed in pair.feeds(version, version)]

    first, second = ([(key, "update_postimage"), (key, "update_preimage")] for key in (1, 2))
    assert kinds(1) == [first + second, second]
    assert kinds(2) == [first, [(1, "delete"), (1, "insert"), (2, "delete"), (2, "insert")]]
