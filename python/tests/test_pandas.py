"""pandas' frames: their index, their columns of objects, and the way out and back."""

from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from math import inf, nan

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import firndb
import firndb.dbapi

pytestmark = pytest.mark.filterwarnings("error")

LARGE = 2**53 + 1
SCALARS = [
    pa.array([1, 2], pa.int8()),
    pa.array([LARGE, -(2**63)]),
    pa.array([2**64 - 1, 0], pa.uint64()),
    pa.array([True, False]),
    pa.array([0.1, -inf]),
    pa.array([nan, -0.0]),
    pa.array([nan, 0.1], pa.float32()),
    pa.array([1.5, 2], pa.float16()),
    pa.array([Decimal("1.50"), Decimal("9" * 36 + ".01")], pa.decimal128(38, 2)),
    pa.array([Decimal("9" * 60), Decimal(0)], pa.decimal256(70, 3)),
    pa.array(["é", ""]),
    pa.array(["NaN", "x" * 20], pa.string_view()),
    pa.array([b"\0\xff", b""]),
    pa.array([b"a\0", b"cd"], pa.binary(2)),
    pa.array([date(1, 1, 2), date(9999, 12, 31)]),
    pa.array([3_000_000, -800_000], pa.date32()),
    pa.array([0, 86_400_000], pa.date64()),
    pa.array([61, 0], pa.time32("s")),
    pa.array([1, 1000], pa.time64("ns")),
    pa.array([1, -1], pa.timestamp("s")),
    pa.array([2**60, 0], pa.timestamp("us")),
    pa.array([1, -1], pa.timestamp("us", "UTC")),
    pa.array([1, 2**50], pa.timestamp("us", "Europe/Berlin")),
    pa.array([1, 2**62], pa.timestamp("ns")),
    pa.array([1, -(2**63)], pa.duration("ns")),
    pa.array([1, -5], pa.duration("ms")),
    pa.array([(1, 2, 3), (0, 0, 0)], pa.month_day_nano_interval()),
]
LAST_IS_NULL = pa.array([False, False, True])
SHAPES = {
    "plain": lambda values: values,
    "list": lambda values: pa.ListArray.from_arrays([0, 3, 3, 3], values, mask=LAST_IS_NULL),
    "struct": lambda values: pa.StructArray.from_arrays(
        [pa.concat_arrays([values[1:], values[:1]])], ["a"], mask=LAST_IS_NULL
    ),
    "map": lambda values: pa.MapArray.from_arrays(
        [0, 3, 3, 3], pa.array([7, 8, 9]), values, mask=LAST_IS_NULL
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("strict", [False, True])
def test_a_round_trip_changes_nothing(db, shape, strict):
    for number, values in enumerate(SCALARS):
        column = SHAPES[shape](pa.concat_arrays([values, pa.nulls(1, values.type)]))
        table = db.create_table(f"t{number}", pa.table({"id": [1, 2, 3], "v": column}), strict=strict)
        assert table.mirror(table.scan().to_pandas(), on="id") == (0, 0, 0), column.type
        assert table.version == 0


@pytest.mark.parametrize("way", ["to_pandas", "to_polars", "to_arrow", "to_list"])
def test_a_round_trip_of_sqls_own_types_changes_nothing(db, way):
    db.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, v VARIANT, o OBJECT, a ARRAY, z TIMESTAMP_TZ, n NUMBER(38,0))"
    )
    db.sql(
        """INSERT INTO t SELECT column1, PARSE_JSON(column2), PARSE_JSON(column3), PARSE_JSON(column4), column5, column6
        FROM VALUES (1, '"text"', '{"a":1.5}', '[1,null]', '2026-01-01 10:00 +0530', 9007199254740993),
            (2, 'null', '{}', '[]', '1901-01-01 00:00 -0800', NULL), (3, NULL, NULL, NULL, NULL, 1)"""
    )
    table = db.table("t")
    assert table.mirror(getattr(table.scan(), way)()) == (0, 0, 0)


def test_only_a_column_that_would_change_gets_another_dtype(db):
    columns = {
        "whole": [LARGE, 1],
        "small": [1, None],
        "large": [LARGE, None],
        "gap": [0.5, None],
        "nan": [nan, None],
    }
    rows = db.create_table("t", pa.table(columns)).scan()
    frame = rows.to_pandas()
    assert list(map(str, frame.dtypes)) == ["int64", "float64", "Int64", "float64", "double[pyarrow]"]
    assert frame["large"][0] == LARGE
    with firndb.dbapi.connect(db) as connection:
        assert connection.cursor().execute("SELECT large FROM t").fetch_pandas_all().iloc[0, 0] == LARGE


@pytest.mark.parametrize("ids", [[101, 102, 103], [9, 6, 3], [101, 102, 109], ["a", "b", "c"]])
@pytest.mark.parametrize(
    "convert", [lambda frame: frame, pa.table, lambda frame: pa.table(frame).to_reader()]
)
def test_a_named_index_is_a_column(db, ids, convert):
    frame = pd.DataFrame({"id": ids, "v": pd.array([1, None, 3], "Int8")}).set_index("id")
    table = db.create_table("t", convert(frame), key="id")
    assert [row["id"] for row in table.scan().to_list()] == ids
    pd.testing.assert_frame_equal(table.scan().to_pandas(), frame, check_index_type=False)
    assert table.mirror(convert(frame.iloc[1:])) == (0, 0, 1)
    for same in (table.scan().to_pandas(), table.scan().to_arrow()):
        assert table.mirror(same) == (0, 0, 0)


def test_only_the_named_levels_of_an_index_are_columns(db):
    frame = pd.DataFrame({"id": [1, 2], "v": [3, 4]})
    assert db.create_table("a", frame.set_index("id", append=True)).columns == ["id", "v"]
    assert db.create_table("b", frame.set_index("id", drop=False)).columns == ["id", "v"]


def test_a_frames_dtype_gives_way_when_its_column_changes(db):
    table = db.create_table("t", pd.DataFrame({"v": pd.array([1], "int8[pyarrow]")}))
    with pytest.warns(firndb.ColumnChangeWarning):
        table.append([{"v": "02", "more": 1}], evolve=True)
    assert sorted(table.scan().to_pandas()["v"]) == ["02", "1"]


def objects(values):
    return pd.DataFrame({"c": pd.Series(values, dtype=object)})


def dicts(values):
    return [{"c": value} for value in values]


BERLIN = pd.Timestamp("2026-01-01 10:00", tz="Europe/Berlin")
INDIA = datetime(2026, 1, 1, 10, tzinfo=timezone(timedelta(hours=5, minutes=30)))


@pytest.mark.parametrize("make", [objects, dicts])
@pytest.mark.parametrize(
    "kind, values, texts",
    [
        ("VARIANT", [{"b": 1, "a": [1, "x"]}, {"c": None}], ['{"a":[1,"x"],"b":1}', '{"c":null}']),
        ("VARIANT", [1, "1", firndb.Json("[ 1.0 ]"), nan], ["1", '"1"', "[1]", None]),
        ("VARIANT", [np.array([1, 2]), {"n": np.int8(1), "m": pd.NA}], ["[1,2]", '{"m":null,"n":1}']),
        ("VARIANT", [[Decimal("1.50"), date(2026, 1, 2), True, 0.5]], ['[1.5,"2026-01-02",true,0.5]']),
        ("OBJECT", [{}, {"a": {}}], ["{}", '{"a":{}}']),
        ("ARRAY", [[], (1, [2])], ["[]", "[1,[2]]"]),
        (
            "TIMESTAMP_TZ",
            [BERLIN, pd.NaT, INDIA],
            ["2026-01-01 10:00:00+01:00", None, "2026-01-01 10:00:00+05:30"],
        ),
        (
            "TIMESTAMP",
            [np.datetime64("2026-01-01T10:00", "ns"), np.datetime64("NaT")],
            ["2026-01-01 10:00:00", None],
        ),
        (
            "TIMESTAMP",
            [date(2026, 1, 1), BERLIN.tz_localize(None)],
            ["2026-01-01 00:00:00", "2026-01-01 10:00:00"],
        ),
        ("DATE", [np.datetime64("2026-01-02"), pd.NaT], ["2026-01-02", None]),
        ("INT", [np.uint8(1), pd.NA, nan, np.float32(2)], ["1", None, None, "2"]),
        ("TEXT", [np.str_("a"), nan, pd.NA], ["a", None, None]),
        ("BOOLEAN", [np.True_, pd.NA], ["True", None]),
    ],
)
def test_objects_go_where_a_user_would_put_them(db, make, kind, values, texts):
    db.sql(f"CREATE TABLE t (c {kind})")
    db.table("t").append(make(values))
    assert [value if value is None else str(value) for (value,) in db.table("t").scan().to_tuples()] == texts


@pytest.mark.parametrize("make", [objects, dicts])
@pytest.mark.parametrize(
    "kind, values",
    [
        ("VARIANT", [firndb.Json("{")]),
        ("OBJECT", [[1]]),
        ("ARRAY", [{"a": 1}]),
        ("TIMESTAMP_LTZ", [INDIA, INDIA.replace(tzinfo=None)]),
        ("BINARY", ["a", b"b"]),
        ("DATE", [date(2026, 1, 1), BERLIN.tz_localize(None)]),
    ],
)
def test_objects_that_would_be_altered_are_refused(db, make, kind, values):
    db.sql(f"CREATE TABLE t (c {kind})")
    with pytest.raises(firndb.InputError, match=r"(?i)\bc\b"):
        db.table("t").append(make(values))


def test_a_zoned_column_keeps_its_offsets(db):
    db.sql("CREATE TABLE t (c TIMESTAMP_TZ)")
    db.table("t").append(pd.DataFrame({"c": [BERLIN, BERLIN + timedelta(days=180)]}))
    assert [time.utcoffset().seconds for (time,) in db.table("t").scan().to_tuples()] == [3600, 7200]


@pytest.mark.parametrize("make", [objects, dicts])
def test_a_map_takes_dicts_and_pairs(db, make):
    table = db.create_table("t", pa.schema({"c": pa.map_(pa.int8(), pa.string())}))
    table.append(make([{1: "a", 2: None}, [(3, "c")], {}, None]))
    assert table.scan().to_list() == dicts([[(1, "a"), (2, None)], [(3, "c")], [], None])


@pytest.mark.parametrize("mark", ["%s", "?"])
def test_missing_values_and_numpys_scalars_are_parameters(db, mark):
    values = [pd.NaT, pd.NA, np.datetime64("NaT"), np.float32(0.5), np.True_, np.int8(3)]
    with firndb.dbapi.connect(db) as connection:
        cursor = connection.cursor().execute("SELECT " + ", ".join([mark] * len(values)), values)
        assert cursor.fetchall() == [(None, None, None, 0.5, True, 3)]


def test_kinds_that_mix_within_a_list_keep_their_values(db):
    times = [date(2026, 1, 1), BERLIN.tz_localize(None)]
    table = db.create_table("t", objects([[times[0]], [times[1]]]))
    assert sorted(table.scan().to_tuples()) == [([pd.Timestamp(time)],) for time in times]


def test_an_unnamed_index_may_hold_anything(db):
    assert db.create_table("t", pd.DataFrame({"v": [1, 2]}, index=[1, "a"])).columns == ["v"]


def test_periods_of_another_frequency_are_refused(db):
    months = db.create_table("months", pd.DataFrame({"c": pd.period_range("2026-01", periods=1, freq="M")}))
    months.append(pd.DataFrame({"c": pd.period_range("2026-02", periods=1, freq="M")}))
    with pytest.raises(firndb.InputError, match=r'pandas.period.*"M".*"D"'):
        months.append(pd.DataFrame({"c": pd.period_range("2026-01-05", periods=1, freq="D")}))
    assert len(months) == 2
