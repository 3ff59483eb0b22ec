"""SPEC.md's "Definitions" and "The first release's forms": what views, tasks, functions and other objects store."""

import json
import re
from collections.abc import Callable
from typing import Any

from forms import Cursor, Damage, require
from state import Object

# A form is a name from `Fields.read`, a tuple of a code's values, or a dict of fields. A list of one form
# is a list of it. A field whose name ends in `?` is an option.
Form = str | tuple[str, ...] | list[Any] | dict[str, Any]

OPTION = {"name": "string", "is_list": "flag", "values": ["string"]}
FORMAT = {"name": ["string"], "options": [OPTION]}
CAUSES = ("User", "Failures", "BecameRoot")
CONSTRAINT_KINDS = ("Primary", "Unique", "Foreign")
# fmt: off
RUN = {
    "state": ("Scheduled", "Executing", "Succeeded", "Failed", "Suspended", "Skipped"),
    "source": ("Schedule", "Trigger", "Statement"), "root": "varint", "group": "varint", "body": "string",
    "condition?": "string", "scheduled": "time", "started?": "time", "completed?": "time",
    "statement_id?": "string", "error?": {"code": "string", "message": "string"},
}
PULLED_TABLE = {
    "schema": "string", "name": "string", "relation": "varint", "table": "reference", "copied_at": "varint",
    "columns": [{
        "number": "varint", "name": "string", "type_id": "varint", "modifier": "varint", "is_key": "flag",
        "column": "varint",
    }],
}
PARAMETER = {"name": "string", "data_type": "string", "default?": "string"}
ROUTINE = {
    "parameters": [PARAMETER], "returns?": "string", "columns": [PARAMETER], "body": "string", "is_strict": "flag",
    "is_as_caller": "flag", "comment?": "string",
}
KINDS: dict[int, tuple[str, dict[str, Any]]] = {
    1: ("view", {"query": "string", "statement?": "string", "columns": ["string"], "column_comments": "map"}),
    2: ("stage", {"url?": "string", "format?": FORMAT}),
    3: ("file format", {"options": [OPTION]}),
    4: ("external table", {
        "statement": "string", "stage": "reference", "path": "string", "pattern?": "string",
        "format?": FORMAT, "table_format?": ("Delta", "Iceberg"), "infers_columns": "flag",
    }),
    5: ("pipe", {"copy": "string", "auto_ingest?": "flag", "is_paused": "flag"}),
    6: ("task", {
        "body": "string", "schedule?": "string", "after": ["reference"], "condition?": "string",
        "warehouse?": "string", "most_failures?": "varint", "timeout_ms?": "varint",
        "trigger_seconds?": "varint", "resumed?": "time", "suspended?": {"time": "time", "cause": CAUSES},
    }),
    7: ("constraints", {"declared": [
        {"name": "string", "kind": CONSTRAINT_KINDS, "columns": ["varint"], "references?": "reference"},
    ]}),
    8: ("progress", {
        "running?": RUN, "ended": "varint", "failures": "varint", "served?": "time",
        "tried?": {"digest": "varint", "time": "time"},
    }),
    9: ("dynamic table", {
        "query": "string", "statement": "string", "columns": ["string"], "time_zone": "string", "lag?": "varint",
        "mode": ("Auto", "Incremental", "Full", "Adaptive"), "is_scheduled": "flag",
        "is_filled_on_schedule": "flag", "warehouse?": "string", "suspension?": {"time": "time", "cause": CAUSES},
    }),
    10: ("refresh progress", {
        "plan?": "varint", "data_time?": "time", "recorded": "varint", "ended?": "time", "failures": "varint",
        "error?": {"code": "string", "message": "string"},
    }),
    11: ("pull", {
        "url": "string", "slot": "string", "publication": "string", "has_all_tables": "flag", "server?": "string",
        "tables": [PULLED_TABLE],
    }),
    12: ("push", {
        "url": "string", "source": "reference", "stream": "reference", "key": ["string"], "is_plain": "flag",
    }),
    13: ("transfer progress", {
        "position": "varint", "data_time?": "time", "bytes_behind": "varint", "rows": "varint",
        "error?": {"code": "string", "message": "string"},
    }),
    14: ("procedure", {"overloads": [ROUTINE]}),
    15: ("function", {"overloads": [ROUTINE]}),
    16: ("sequence", {"next": "zigzag", "step": "zigzag", "is_ordered": "flag"}),
    17: ("task options", {"finalizes?": "reference", "retries": "varint", "config?": "string"}),
}
# fmt: on
(
    VIEW,
    STAGE,
    FILE_FORMAT,
    EXTERNAL_TABLE,
    PIPE,
    TASK,
    CONSTRAINTS,
    PROGRESS,
    DYNAMIC_TABLE,
    REFRESH_PROGRESS,
    PULL,
    PUSH,
    TRANSFER_PROGRESS,
    PROCEDURE,
    FUNCTION,
    SEQUENCE,
    TASK_OPTIONS,
) = KINDS


def reference(object_id: int) -> str:
    return f"{object_id:016x}"


class Fields(Cursor):
    """Reads the fields of an envelope."""

    def __init__(self, data: bytes, references: list[int]) -> None:
        super().__init__(data)
        self.references = references

    def field_of(self, name: str, form: Form) -> Any:
        return self.option(lambda: self.read(form)) if name.endswith("?") else self.read(form)

    def read(self, form: Form) -> Any:
        if isinstance(form, dict):
            return {name.rstrip("?"): self.field_of(name, inner) for name, inner in form.items()}
        if isinstance(form, list):
            return self.list_of(lambda: self.read(form[0]))
        if isinstance(form, tuple):
            return form[self.byte()]
        readers: dict[str, Callable[[], Any]] = {
            "string": self.string,
            "flag": self.flag,
            "varint": self.varint,
            "time": self.zigzag,
            "zigzag": self.zigzag,
            "map": self.string_map,
            "reference": lambda: reference(self.references[self.varint()]),
        }
        return readers[form]()


def dotted(text: str) -> list[str]:
    parts = re.findall(r'(?:^|\.)("(?:[^"]|"")*"|[^.]*)', text)
    return [part[1:-1].replace('""', '"') if part.startswith('"') else part for part in parts]


VALUE = r"""'(?:[^'\\]|''|\\.)*'|"(?:[^"]|"")*"|[^ ,()='"]+"""


def unquoted(value: str) -> str:
    if value.startswith("'"):
        return re.sub(r"[\\'](.)", r"\1", value[1:-1], flags=re.DOTALL)
    return dotted(value)[0] if value.startswith('"') else value


def released_format(text: str) -> dict[str, Any]:
    found: dict[str, Any] = {"name": [], "options": []}
    for name, given in re.findall(rf"(\w+) = ({VALUE}|\((?:{VALUE}|[ ,])*\))", text, flags=re.DOTALL):
        values = [unquoted(value) for value in re.findall(VALUE, given, flags=re.DOTALL)]
        if name == "FORMAT_NAME":
            found["name"] = dotted(values[0])
        else:
            found["options"].append({"name": name, "is_list": given.startswith("("), "values": values})
    return found


def from_json(value: Any, form: Form) -> Any:
    if isinstance(form, dict):
        if isinstance(value, list):
            value = dict(zip(form, value, strict=True))
        given = {name: value.get(name.rstrip("?")) for name in form}
        return {
            name.rstrip("?"): None if name.endswith("?") and part is None else from_json(part, form[name])
            for name, part in given.items()
        }
    if isinstance(form, list):
        return [from_json(item, form[0]) for item in value or []]
    if form == CAUSES:
        return CAUSES[["USER_SUSPENDED", "SUSPENDED_DUE_TO_ERRORS", "CHILD_BECAME_ROOT"].index(value)]
    if form == "time":
        return value["secs_since_epoch"] * 10**6 + value["nanos_since_epoch"] // 1000
    if form == "reference":
        return reference(value)
    if form == "varint":
        return int(value, 16) if isinstance(value, str) else value or 0
    return bool(value) if form == "flag" else value or ""


def with_prefix(properties: dict[str, str], start: str) -> dict[str, str]:
    return {key.removeprefix(start): value for key, value in properties.items() if key.startswith(start)}


def released_fields(kind: int, text: str, properties: dict[str, str]) -> Any:
    file_format = released_format(properties["file_format"]) if "file_format" in properties else None
    if kind == VIEW:
        return {
            "query": text,
            "statement": properties.get("statement"),
            "columns": dotted(properties["columns"]) if "columns" in properties else [],
            "column_comments": with_prefix(properties, "comment."),
        }
    if kind == STAGE:
        return {"url": text or None, "format": file_format}
    if kind == FILE_FORMAT:
        return {"options": released_format(text)["options"]}
    if kind == EXTERNAL_TABLE:
        return {
            "statement": text,
            "stage": reference(int(properties["stage"])),
            "path": properties["location"],
            "pattern": properties.get("pattern"),
            "format": file_format,
            "table_format": properties.get("table_format", "").capitalize() or None,
            "infers_columns": "inferred_columns" in properties,
        }
    return from_json(json.loads(text), KINDS[kind][1])


def released_constraint(table: Object, name: str, value: str) -> dict[str, Any]:
    kind, references, *columns = dotted(value)
    ids = {column.name: column.id for column in table.columns or []}
    return {
        "name": name,
        "kind": CONSTRAINT_KINDS[["PRIMARY KEY", "UNIQUE", "FOREIGN KEY"].index(kind)],
        "columns": [ids[column] for column in columns],
        "references": reference(int(references)) if references else None,
    }


def definition(found: Object) -> tuple[str, Any] | None:
    """The name of the kind, and the fields, of the definition that an object holds in either form.

    In the first release's form, a table holds its constraints, and a table of runs its task's progress.
    """
    if found.envelope is not None:
        kind, version, references, data = found.envelope
        require(kind in KINDS and version == 1, f"version {version} of kind {kind} is a later Firn's")
        cursor = Fields(data, references)
        fields = cursor.read(KINDS[kind][1])
        cursor.finish()
    elif found.text is not None:
        kind = found.tag - 4
        try:
            fields = released_fields(kind, found.text, found.properties)
        except (LookupError, ValueError) as error:
            raise Damage(f"{found.name} is in no form of a {KINDS[kind][0]}") from error
    elif declared := with_prefix(found.properties, "constraint."):
        kind = CONSTRAINTS
        fields = {"declared": [released_constraint(found, *each) for each in declared.items()]}
    elif found.name == "runs" and "progress" in found.properties:
        kind = PROGRESS
        fields = released_fields(kind, found.properties["progress"], {})
    else:
        return None
    return KINDS[kind][0], fields
