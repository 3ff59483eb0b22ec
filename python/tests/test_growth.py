"""Statements within the limits run or are refused by name, with no panic, abort or exponential time."""

import json
from collections.abc import Callable
from typing import Any

import pytest

Check = Callable[..., None]

# The caps are far more than any of these needs: they are there to stop a runaway. Not every system can cap memory.
CHILD = """
import contextlib, json, resource
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
with contextlib.suppress(ValueError):
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
for statement in json.load(open("statements.json")):
    try:
        print(" ".join(str(value) for value in db.sql(statement).to_tuples()[0]))
    except firndb.Error as error:
        print("refused:", " ".join(str(error).split()))
"""


@pytest.fixture
def check(run: Callable[[str], list[str]], tmp_path: Any, monkeypatch: pytest.MonkeyPatch) -> Check:
    """Runs statements beside `t`, a table of one row. Each gives its first row, or after `!` a part of its error."""
    # Each thread's stack counts as memory.
    monkeypatch.setenv("TOKIO_WORKER_THREADS", "2")
    monkeypatch.setenv("RAYON_NUM_THREADS", "2")

    def checked(expected: dict[str, str], *setup: str) -> None:
        before = ["CREATE TABLE t AS SELECT 1 AS a", *setup]
        (tmp_path / "statements.json").write_text(json.dumps([*before, *expected]))
        for (statement, wanted), line in zip(expected.items(), run(CHILD)[len(before) :], strict=True):
            is_right = (
                line.startswith("refused:") and wanted[1:] in line if wanted[0] == "!" else line == wanted
            )
            assert is_right, f"{statement[:200]}: {line[:200]}"

    return checked


def nested(count: int, form: str, core: str = "SELECT 1") -> str:
    """Levels of `form`, each with the next in place of `@`. `#` is a level's number, and `^` that of the one around it."""
    for nth in range(1, count + 1):
        core = form.replace("#", str(nth)).replace("^", str(nth + 1)).replace("@", core)
    return core


def ctes(count: int, step: str) -> str:
    """A query of the last of some CTEs, each of which is `step` with the one before for `@`."""
    later = ", ".join(f"c{nth + 1} AS ({step.replace('@', f'c{nth}')})" for nth in range(count))
    return f"WITH c0 AS (SELECT a FROM t), {later} SELECT * FROM c{count}"


def rows(count: int) -> str:
    return f"SELECT SEQ8() AS k FROM TABLE(GENERATOR(ROWCOUNT => {count}))"


@pytest.mark.parametrize("huge", [2**31 - 1, 2**51, 2**63 - 1])
def test_huge_limits_and_offsets_allocate_nothing(check: Check, huge: int) -> None:
    expected = {}
    for query in [
        "SELECT DISTINCT a::TEXT FROM t ORDER BY 1",
        "SELECT MAX(a) FROM t GROUP BY a::TEXT ORDER BY 1 DESC",
        "SELECT DISTINCT a FROM t",
        "SELECT ROW_NUMBER() OVER (ORDER BY a) FROM t ORDER BY a",
        f"SELECT NTILE({huge}) OVER (ORDER BY a) FROM t QUALIFY RANK() OVER (PARTITION BY a ORDER BY a) <= {huge}",
        f"SELECT SUM(a) OVER (ORDER BY a ROWS BETWEEN {huge} PRECEDING AND {huge} FOLLOWING) FROM t",
    ]:
        skipping = f"LIMIT {huge} OFFSET {huge}"
        expected[f"{query} LIMIT {huge}"] = "1"
        expected[f"SELECT COUNT(*) FROM (SELECT * FROM ({query} {skipping}) {skipping})"] = "0"
    check(expected)


def test_every_maker_of_text_has_the_limit(check: Check) -> None:
    binary = "TO_BINARY(s, 'utf-8')"
    made = ["s || s", f"{binary} || {binary}", f"{binary}::TEXT"]
    queries = [f"SELECT LENGTH({text}) FROM (SELECT REPEAT('x', 70000000 * a) AS s FROM t)" for text in made]
    queries.append(f"SELECT LISTAGG('x', REPEAT('-', 1000000)) FROM ({rows(10_000)})")
    check(dict.fromkeys(queries, "!at most 128 MB"))


def test_a_long_text_for_each_of_many_rows(check: Check) -> None:
    long = "REPEAT('7', 300000)"
    repeated = [
        long,
        "(SELECT s FROM one)",
        f"IFF(k > 0, {long}, '')",
        f"MAX(IFF(k = 0, {long}, '')) OVER ()",
    ]
    expected = {f"CREATE TABLE u AS SELECT {text} AS s FROM many": "!exceed 2 GB" for text in repeated}
    expected[f"SELECT COUNT_IF(STARTSWITH({long}, k::TEXT)) FROM many"] = "4"
    expected["SELECT COUNT_IF(STARTSWITH(s, k::TEXT)) FROM one, many"] = "4"
    check(expected, f"CREATE TABLE one AS SELECT {long} AS s", f"CREATE TABLE many AS {rows(8000)}")


def test_deep_subqueries_run(check: Check) -> None:
    forms = [
        "SELECT a FROM t WHERE a IN (@)",
        "SELECT a FROM t WHERE a + 1 NOT IN (@)",
        "SELECT a FROM t WHERE a = 5 OR EXISTS (@)",
        "SELECT MAX(a) FROM t WHERE a = (@)",
        "SELECT (@)",
        "SELECT a FROM t WHERE a IN (SELECT (@))",
    ]
    expected = {nested(30, form): "1" for form in forms}
    correlated = nested(
        30, "SELECT 1 FROM t t# WHERE t#.a = t^.a AND EXISTS (@)", "SELECT 1 FROM t WHERE a = $value"
    )
    for value in (0, 1):
        expected[f"SELECT COUNT(*) FROM t t31 WHERE EXISTS ({correlated.replace('$value', str(value))})"] = (
            str(value)
        )
    expected[nested(30, "SELECT (@) + a FROM t")] = "31"
    expected[ctes(30, "SELECT a FROM t WHERE a IN (SELECT a FROM @)")] = "1"
    expected[nested(9, "SELECT (@)", f"{nested(3, 'SELECT (@)')} UNION ALL SELECT 2")] = "!more than one row"
    check(expected)


def test_subqueries_that_multiply(check: Check) -> None:
    forms = [
        "SELECT COALESCE((@), 0)",
        "SELECT a FROM t WHERE (@) BETWEEN 0 AND a",
        "SELECT a FROM t WHERE a >= ALL (@)",
        "SELECT IFF(a IN (@), 1, 0) FROM t",
    ]
    check(
        {nested(4, form): "1" for form in forms} | {nested(30, form): "!at most 256 copies" for form in forms}
    )


def test_the_parser_backtracks_in_polynomial_time(check: Check) -> None:
    expected = {
        "POSITION(@, '1')": "1",
        "CEIL(@, a - 1)": "1",
        "POSITION(@)": "!not enough arguments",
        "POSITION(@ +)": "!syntax error",
        "CONVERT(@, 1, 2)": "!Unknown function",
        "x.f(@ IN ((SELECT 1) 2))": "!syntax error",
    }
    check({f"SELECT {nested(40, form, 'a')} FROM t": result for form, result in expected.items()})


def test_nested_joins_fit_the_stack(check: Check) -> None:
    check(
        {
            nested(40, "SELECT x.* FROM ((@) x JOIN t ON TRUE)"): "1",
            "SELECT 1 FROM t" + " JOIN t" * 240: "1",
            "SELECT 1 FROM t" + " JOIN t" * 900: "!at most 250 joins",
            "SELECT 1 FROM t" + " JOIN t" * 9000: "!at most 250 joins",
        }
    )


def test_a_filter_over_ctes_that_each_use_a_column_twice(check: Check) -> None:
    expected = {
        "SELECT a + a AS a FROM @": str(2**40),
        "SELECT COALESCE(a, a + 1) AS a FROM @": "1",
        "SELECT a FROM t WHERE a < 0 UNION ALL SELECT COALESCE(a, a + 1) FROM @": "1",
    }
    check({f"{ctes(40, step)} WHERE a > 0": result for step, result in expected.items()})


def test_a_large_operand_for_each_of_many_branches(check: Check) -> None:
    doubled = ", ".join(f"a{nth} + a{nth} AS a{nth + 1}" for nth in range(14))
    copies = [
        f"CASE a14 {'WHEN 1 THEN 1 ' * 3000} END",
        f"(a14, 1) IN ({', '.join(f'({nth}, 1)' for nth in range(10_000))})",
        f"a14 LIKE ANY ({', '.join(repr(str(nth)) for nth in range(10_000))})",
    ]
    check({f"SELECT a AS a0, {doubled}, {it} FROM t": "!at most 2000000 expressions" for it in copies})


def test_a_star_of_joins_with_a_keyed_table(check: Check) -> None:
    counts = " + ".join(f"COUNT(d{nth}.k)" for nth in range(30))
    expected = {}
    for facts, kind in [
        ("facts", "LEFT"),
        ("(SELECT * FROM facts WHERE k >= 0)", "LEFT"),
        ("facts", "INNER"),
    ]:
        joins = " ".join(f"{kind} JOIN keyed d{nth} ON f.k = d{nth}.k" for nth in range(30))
        expected[f"SELECT {counts} FROM {facts} f {joins}"] = "90000"
    tables = [
        f"CREATE TABLE facts AS {rows(3000)}",
        f"CREATE TABLE keyed (k INT PRIMARY KEY) AS {rows(3000)}",
    ]
    check(expected, *tables)


def test_set_operators_on_many_equal_rows(check: Check) -> None:
    equal = f"SELECT k % 2 FROM ({rows(500_000)})"
    check(
        {
            f"SELECT COUNT(*) FROM ({equal} {operator} {equal})": n
            for operator, n in [("INTERSECT", "2"), ("EXCEPT", "0")]
        }
    )
