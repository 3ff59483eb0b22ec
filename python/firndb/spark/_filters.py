"""A scan's conditions, from Spark's filters and from the option `where`."""

import re
from decimal import Decimal
from typing import Any

from pyspark.sql import datasource as spark

from .._errors import InputError

Condition = tuple[str, str, Any]

# Each test's sign, and that of its negation.
_SIGNS: dict[type, tuple[str, str]] = {
    spark.EqualTo: ("=", "!="),
    spark.GreaterThan: (">", "<="),
    spark.GreaterThanOrEqual: (">=", "<"),
    spark.LessThan: ("<", ">="),
    spark.LessThanOrEqual: ("<=", ">"),
    spark.In: ("in", "not in"),
    spark.IsNull: ("is", "is not"),
    spark.IsNotNull: ("is not", "is"),
}

_LITERAL = r"'(?:[^']|'')*'|-?\d+(?:\.\d+)?|true\b|false\b"
_TEST = re.compile(
    rf"""\s*(?P<column>\w+\b|`[^`]+`)\s*
    (?: (?P<sign>[=!<>]=|<>|[=<>])\s*(?P<value>{_LITERAL})
      | (?P<among>(?:not\s+)?in)\s*\((?P<values>\s*(?:{_LITERAL})\s*(?:,\s*(?:{_LITERAL})\s*)*)\)
      | (?P<null>is(?:\s+not)?)\s+null\b
    )\s*(?:and\b(?!\s*\Z)|\Z)""",
    re.IGNORECASE | re.VERBOSE,
)


def of_filter(wanted: spark.Filter) -> Condition | None:
    test: Any = wanted.child if isinstance(wanted, spark.Not) else wanted
    if type(test) not in _SIGNS or len(test.attribute) != 1:
        return None
    value = getattr(test, "value", None)
    sign = _SIGNS[type(test)][test is not wanted]
    return test.attribute[0], sign, list(value) if isinstance(value, tuple) else value


def _value(literal: str) -> object:
    if literal.startswith("'"):
        return literal[1:-1].replace("''", "'")
    if literal.isalpha():
        return literal.lower() == "true"
    return Decimal(literal) if "." in literal else int(literal)


def of_text(text: str) -> list[Condition]:
    conditions: list[Condition] = []
    at = 0
    while at < len(text):
        test = _TEST.match(text, at)
        if test is None:
            raise InputError(
                "The option where takes tests of a column against literals, joined by AND, and not "
                f"{text[at:].strip()!r}"
            )
        sign = " ".join((test["sign"] or test["among"] or test["null"]).lower().split())
        values = [
            _value(it) for it in re.findall(_LITERAL, test["values"] or test["value"] or "", re.IGNORECASE)
        ]
        conditions.append(
            (test["column"].strip("`"), sign, values if test["among"] else next(iter(values), None))
        )
        at = test.end()
    return conditions
