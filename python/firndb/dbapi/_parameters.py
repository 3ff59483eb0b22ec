"""Parameters. `?` and `:1` are bound, while `%s` and `%(name)s` become literals, so they may stand anywhere."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from numbers import Integral
from typing import TypeAlias

from ._errors import ProgrammingError

Parameters: TypeAlias = Sequence[object] | Mapping[str, object]

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"[^"]*"|\$\$.*?\$\$|(?:--|//)[^\n]*|/\*.*?\*/""", re.DOTALL)
_MARK = re.compile(r"%(?:\((\w+)\))?s|%%")


def prepared(text: str, parameters: Parameters | None) -> tuple[str, Sequence[object]]:
    """The statement to run, and the values to bind to it."""
    if not parameters:
        return text, ()
    if isinstance(parameters, Mapping):
        return _filled(text, parameters, []), ()
    values = list(parameters) if isinstance(parameters, list | tuple) else [parameters]
    if "%s" in _QUOTED.sub(" ", text):
        return _filled(text, {}, values), ()
    return text, values


def _filled(text: str, named: Mapping[str, object], values: list[object]) -> str:
    quoted = [found.span() for found in _QUOTED.finditer(text)]
    values.reverse()

    def fill(mark: re.Match[str]) -> str:
        if mark[0] == "%%":
            return "%"
        # A literal within quotes or a comment could end them.
        if any(start <= mark.start() < end for start, end in quoted):
            return mark[0]
        if not (mark[1] in named if mark[1] else values):
            raise ProgrammingError(f"No parameter was given for {mark[0]}")
        return _literal(named[mark[1]] if mark[1] else values.pop())

    filled = _MARK.sub(fill, text)
    if values:
        raise ProgrammingError(f"The statement has no %s for {len(values)} of its parameters")
    return filled


def _literal(value: object) -> str:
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
    if isinstance(value, list | tuple):
        return ", ".join(map(_literal, value))
    raise ProgrammingError(f"A parameter can't be {value!r}")
