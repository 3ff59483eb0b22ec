"""A scan's conditions, from Spark's filters and from the option `where`."""

from typing import Any

from pyspark.sql import datasource as spark

from ._predicates import Condition, Grammar, Predicate, parsed

_WHERE = Grammar("where", "tests of a column against literals, joined by AND", has_escapes=False)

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


def of_filter(wanted: spark.Filter) -> Condition | None:
    test: Any = wanted.child if isinstance(wanted, spark.Not) else wanted
    if type(test) not in _SIGNS or len(test.attribute) != 1:
        return None
    value = getattr(test, "value", None)
    sign = _SIGNS[type(test)][test is not wanted]
    return test.attribute[0], sign, list(value) if isinstance(value, tuple) else value


def of_text(text: str) -> list[Condition]:
    def conditions(predicate: Predicate) -> list[Condition]:
        if len(predicate) == 3:
            return [predicate]
        if predicate[0] != "and":
            _WHERE.refuse(text)
        return [condition for operand in predicate[1] for condition in conditions(operand)]

    return conditions(parsed(text, _WHERE)) if text else []
