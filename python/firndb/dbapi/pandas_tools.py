"""`write_pandas`, where Snowflake's connector has it."""

from __future__ import annotations

import uuid
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from ._connection import Connection
from ._errors import ProgrammingError

__all__ = ["write_pandas"]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _spelled(name: str, is_exact: bool) -> str:
    """The name in quotes, so that it can't be taken for SQL. One that isn't exact means what it would in SQL."""
    if is_exact:
        return _quoted(name)
    if len(name) > 2 and name[0] == name[-1] == '"':
        return _quoted(name[1:-1].replace('""', '"'))
    return _quoted(name.upper())


def write_pandas(
    conn: Connection,
    df: Any,
    table_name: str,
    database: str | None = None,
    schema: str | None = None,
    chunk_size: int | None = None,
    compression: str = "gzip",
    on_error: str = "abort_statement",
    parallel: int = 4,
    quote_identifiers: bool = True,
    infer_schema: bool = False,
    auto_create_table: bool = False,
    create_temp_table: bool = False,
    overwrite: bool = False,
    table_type: Literal["", "temp", "temporary", "transient"] = "",
    use_logical_type: bool | None = None,
    iceberg_config: dict[str, str] | None = None,
    bulk_upload_chunks: bool = False,
    use_vectorized_scanner: bool = False,
    **kwargs: Any,
) -> tuple[bool, int, int, Sequence[tuple[Any, ...]]]:
    """Loads a frame with COPY. Gives whether all was loaded, the counts of chunks and of rows, and COPY's rows.

    As with the connector, an open transaction is committed first, and `kwargs` go to `DataFrame.to_parquet`. A load
    that fails leaves the table as it was, also with `overwrite`. Nothing is uploaded and times always keep their
    meaning, so the arguments that tune those things make no difference.
    """
    if database is not None and schema is None:
        raise ProgrammingError("write_pandas needs a schema when it is given a database")
    if compression not in ("gzip", "snappy"):
        raise ProgrammingError(f"compression is 'gzip' or 'snappy', and can't be {compression!r}")
    if iceberg_config:
        raise ProgrammingError("write_pandas can't create Iceberg tables: leave out iceberg_config")
    if chunk_size is not None and chunk_size < 1:
        raise ProgrammingError(f"chunk_size is a number of rows, and can't be {chunk_size}")
    if not len(df.columns):
        raise ProgrammingError("The frame has no columns")
    form = "TEMP" if create_temp_table else table_type.upper()
    if form not in ("", "TEMP", "TEMPORARY", "TRANSIENT"):
        raise ValueError(f"table_type is 'temp', 'temporary' or 'transient', and can't be {table_type!r}")
    if any(name is not None for name in df.index.names):
        warnings.warn("The frame's index is not written: call reset_index() to keep it", stacklevel=2)

    within = "".join(f"{_spelled(it, quote_identifiers)}." for it in (database, schema) if it is not None)
    # Without quotes, the table's name may have its schema's in it.
    table = within + (_quoted(table_name) if quote_identifiers else table_name)
    columns = [_spelled(str(name), quote_identifiers) for name in df.columns]
    fields = [f"C{at}" for at in range(len(columns))]
    scratch = f"WRITE_PANDAS_{uuid.uuid4().hex.upper()}"

    with conn.cursor() as cursor, TemporaryDirectory() as folder, ExitStack() as cleanup:
        frame, size = df.set_axis(fields, axis="columns"), chunk_size or max(len(df), 1)
        for number, start in enumerate(range(0, max(len(frame), 1), size)):
            options = {"compression": "snappy", **kwargs, "index": False}
            frame.iloc[start : start + size].to_parquet(Path(folder, f"file{number:06}.parquet"), **options)
        cursor.execute(
            f"CREATE TEMPORARY STAGE {scratch} URL = %s FILE_FORMAT = (TYPE = PARQUET)",
            (f"file://{folder}/",),
        )
        cleanup.callback(conn.cursor().execute, f"DROP STAGE {scratch}")

        target, replaces = table, overwrite and auto_create_table
        if replaces:
            target = within + scratch
            cleanup.callback(conn.cursor().execute, "DROP TABLE IF EXISTS IDENTIFIER(?)", (target,))
        if auto_create_table:
            cursor.execute(f"CREATE TEMPORARY FILE FORMAT {scratch} TYPE = PARQUET")
            cleanup.callback(conn.cursor().execute, f"DROP FILE FORMAT {scratch}")
            inference = f"INFER_SCHEMA(LOCATION => '@{scratch}', FILE_FORMAT => '{scratch}')"
            types = dict(cursor.execute(f"SELECT COLUMN_NAME, TYPE FROM TABLE({inference})").fetchall())
            definitions = ", ".join(f"{column} {types[field]}" for column, field in zip(columns, fields))
            cursor.execute(f"CREATE {form} TABLE IF NOT EXISTS IDENTIFIER(?) ({definitions})", [target])

        values = ", ".join(f"$1:{field}" for field in fields)
        copy = f"COPY INTO IDENTIFIER(?) ({', '.join(columns)}) FROM (SELECT {values} FROM @{scratch})"
        cursor.execute("BEGIN")
        cleanup.callback(conn.rollback)
        if overwrite and not replaces:
            cursor.execute("TRUNCATE TABLE IDENTIFIER(?)", [target])
        files = cursor.execute(f"{copy} ON_ERROR = ?", [target, on_error]).fetchall()
        conn.commit()
        if replaces:
            cursor.execute(
                f"CREATE OR REPLACE {form} TABLE IDENTIFIER(?) CLONE IDENTIFIER(?)", [table, target]
            )
    return all(file[1] == "LOADED" for file in files), len(files), sum(file[3] for file in files), files
