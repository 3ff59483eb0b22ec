"""Parameters. `?` and `:1` are bound, while `%s` and `%(name)s` become literals, so they may stand anywhere."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral
from time import struct_time
from typing import TypeAlias

from .. import _native, _values
from ._errors import ProgrammingError

# A sequence, a mapping by name, or one value by itself.
Parameters: TypeAlias = object

_COMMENT_STARTS = ("--", "//", "/*")
_MARK = re.compile(r"%(?:\(([\w .-]+)\))?s|%%")
# A colon that follows a name, a bracket or another colon belongs to a path, an object's key or a cast.
_BOUND_MARK = re.compile(r"\?|(?<![\w:\])]):\d")
# Characters that can't end quotes.
_HARMLESS = re.compile(r"[\w.,+ -]*")
_INSERT_OF_VALUES = re.compile(r"[\s_]*INSERT\s+INTO\b[^%]*\bVALUES\s*\(", re.IGNORECASE)
_BOUND_AS_WRITTEN = frozenset({type(None), bool, int, float, str, bytes})


def prepared(text: str, parameters: Parameters) -> tuple[str, Sequence[object]]:
    """The statement to run, and the values to bind to it."""
    if parameters is None:
        return text, ()
    if isinstance(parameters, Mapping):
        return _filled(text, parameters, []) if parameters else text, ()
    values = list(_sequence(parameters))
    if values and "%s" in text:
        code = _without_enclosures(text)
        if "%s" in code or not _BOUND_MARK.search(code):
            return _filled(text, {}, values), ()
    return text, values


def split(text: str, values: Sequence[object]) -> list[tuple[str, Sequence[object]]]:
    """Each statement of a script, with its values. Its `?` marks take the next ones, and `:1` counts from the first."""
    statements, taken = [], 0
    for statement in _native.Session.split(text):
        marks = _without_enclosures(statement).count("?")
        statements.append((statement, values[taken : taken + marks] if marks else values))
        taken += marks
    return statements


def bound_sets(text: str, sets: Sequence[Parameters]) -> tuple[str, list[Sequence[object]]] | None:
    """One statement and the values to bind for each set, unless that would differ from filling each set in."""
    marks = [mark for mark in _MARK.finditer(text) if mark[0] != "%%"]
    if not marks:
        is_plain = not any(each is None or isinstance(each, Mapping) for each in sets)
        return (text, [_sequence(each) for each in sets]) if is_plain else None
    code = _without_enclosures(text)
    is_bare = len(marks) == sum(mark[0] != "%%" for mark in _MARK.finditer(code))
    if not is_bare or _BOUND_MARK.search(code) or not _INSERT_OF_VALUES.match(code):
        return None
    names = [mark[1] for mark in marks]
    is_named, is_positional = all(names), not any(names)
    rows: list[Sequence[object]] = []
    for each in sets:
        if isinstance(each, Mapping):
            if not is_named or not all(name in each for name in names):
                return None
            values: Sequence[object] = [each[name] for name in names]
        else:
            values = _sequence(each)
            if each is None or not is_positional or len(values) != len(names):
                return None
        if not _BOUND_AS_WRITTEN.issuperset(map(type, values)):
            values = [_as_written(value) for value in values]
            if any(isinstance(value, list | tuple) for value in values):
                return None
        rows.append(values)
    return _MARK.sub(lambda mark: "%" if mark[0] == "%%" else "?", text), rows


def _sequence(parameters: Parameters) -> Sequence[object]:
    return parameters if isinstance(parameters, list | tuple) else [parameters]


def _as_written(value: object) -> object:
    """The value that a parameter's literal stands for: a date, for one, is written as text."""
    value = _values.plain(value)
    if isinstance(value, date | time | timedelta | struct_time):
        return _literal(value).strip("'")
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if not isinstance(value, list | tuple):
        # This refuses a value that has no literal.
        _literal(value)
    return value


def _without_enclosures(text: str) -> str:
    """The text with an underscore in place of each quoted text, comment and URL."""
    parts, done = [], 0
    for start, end in _native.Session.enclosures(text):
        parts.append(text[done:start])
        done = end
    return "_".join([*parts, text[done:]])


def _filled(text: str, named: Mapping[str, object], values: list[object]) -> str:
    """As in Snowflake's connector, a mark is filled wherever it stands, also within quotes."""
    enclosures = {
        mark.start(): text[start:end]
        for start, end in _native.Session.enclosures(text)
        for mark in _MARK.finditer(text, start, end)
    }

    def around(mark: re.Match[str]) -> str:
        """The quoted text or the comment that holds the mark, if any."""
        return enclosures.get(mark.start(), "")

    # Marks in comments, and then those in quotes, are plain text if no parameters are meant for them.
    marks = [mark for mark in _MARK.finditer(text) if mark[0] == "%s"]
    if len(marks) > len(values):
        marks = [mark for mark in marks if not around(mark).startswith(_COMMENT_STARTS)]
    if len(marks) > len(values):
        marks = [mark for mark in marks if not around(mark)]
    if len(marks) != len(values):
        raise ProgrammingError(f"The statement has {len(marks)} of %s for its {len(values)} parameters")
    by_place = {mark.start(): value for mark, value in zip(marks, values)}

    def fill(mark: re.Match[str]) -> str:
        if mark[0] == "%%":
            return "%"
        enclosure = around(mark)
        is_comment = enclosure.startswith(_COMMENT_STARTS)
        if mark.start() in by_place:
            value = by_place[mark.start()]
        elif mark[1] in named:
            value = named[mark[1]]
        elif is_comment or (enclosure and not (named and mark[1])):
            return mark[0]
        else:
            raise ProgrammingError(f"No parameter was given for {mark[0]}")
        if is_comment:
            return mark[0]
        return _enclosed(value, mark[0], enclosure) if enclosure else _literal(value)

    return _MARK.sub(fill, text)


def _enclosed(value: object, mark: str, enclosure: str) -> str:
    """A value within quotes. The connector would let a text end them and run as SQL, so that is refused."""
    if isinstance(value, float):
        return repr(float(value))
    literal = _literal(value).strip()
    if _HARMLESS.fullmatch(literal) or (enclosure.startswith("$$") and "$$" not in literal):
        return literal
    raise ProgrammingError(
        f"{mark} stands within quotes, which its value would end: leave the quotes out, or join with ||"
    )


def _literal(value: object) -> str:
    value = _values.plain(value)
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"'{float(value)!r}'::FLOAT"
    if isinstance(value, Integral) or (isinstance(value, Decimal) and math.isfinite(value)):
        digits = f"{value:f}" if isinstance(value, Decimal) else str(int(value))
        # After another minus sign, this one would start a comment.
        return f" {digits}" if digits.startswith("-") else digits
    if isinstance(value, str):
        return "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"
    if isinstance(value, bytes | bytearray | memoryview):
        return f"X'{value.hex()}'"
    if isinstance(value, date | time):
        return _literal(value.isoformat(" ") if isinstance(value, datetime) else value.isoformat())
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.seconds, 60)
        fraction = f".{value.microseconds:06}" if value.microseconds else ""
        return f"'{value.days * 24 + minutes // 60:02}:{minutes % 60:02}:{seconds:02}{fraction}'"
    if isinstance(value, struct_time):
        return "'{}-{:02}-{:02} {:02}:{:02}:{:02}'".format(*value[:6])
    if isinstance(value, list | tuple):
        return ", ".join(map(_literal, value))
    raise ProgrammingError(f"A parameter can't be {value!r}")
