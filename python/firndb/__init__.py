"""An embedded storage engine whose tables know what changed.

import firndb

db = firndb.open("shop")
orders = db.create_table("orders", [{"id": 1, "status": "open"}])
stream = db.create_stream("orders_stream", "orders")
orders.merge([{"id": 1, "status": "paid"}], on=["id"])
with stream.consume() as changes:
    print(changes)
"""

import os as _os

from . import _fork, _native
from ._clock import Clock
from ._database import Commit, Database, Transaction, open, salvage, verify
from ._errors import (
    AlreadyExistsError,
    ColumnChangeWarning,
    ConflictError,
    DamageError,
    DuplicateKeyError,
    Error,
    InputError,
    MaintenanceWarning,
    MassDeleteWarning,
    NotFoundError,
    NotRetainedError,
    OutcomeUnknownError,
    StaleStreamError,
    StorageError,
    WriteTimeoutError,
)
from ._native import Batch
from ._rows import Changes, Result, Rows
from ._schema import Schema
from ._stream import Stream
from ._table import Counts, Table
from ._values import Json

__version__ = _native.VERSION

_os.register_at_fork(after_in_child=_fork.release_inherited_locks)

__all__ = [
    "AlreadyExistsError",
    "Batch",
    "Changes",
    "Clock",
    "ColumnChangeWarning",
    "Commit",
    "ConflictError",
    "Counts",
    "DamageError",
    "Database",
    "DuplicateKeyError",
    "Error",
    "InputError",
    "Json",
    "MaintenanceWarning",
    "MassDeleteWarning",
    "NotFoundError",
    "NotRetainedError",
    "OutcomeUnknownError",
    "Result",
    "Rows",
    "Schema",
    "StaleStreamError",
    "StorageError",
    "Stream",
    "Table",
    "Transaction",
    "WriteTimeoutError",
    "open",
    "salvage",
    "verify",
]
