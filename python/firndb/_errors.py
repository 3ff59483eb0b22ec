"""Exceptions, by what to do next."""


class Error(Exception):
    """Any failure of Firn's. `errno` is Snowflake's number and `sqlstate` its SQLSTATE, where it has them."""

    def __init__(self, msg: str, errno: int | None = None, sqlstate: str | None = None) -> None:
        super().__init__(msg)
        self.msg = msg
        self.errno = errno
        self.sqlstate = sqlstate


class InputError(Error):
    """The call, its rows or its SQL can't be accepted. It changed nothing."""


class NotFoundError(InputError):
    """There is no object of that name."""


class AlreadyExistsError(InputError):
    """The name is taken."""


class NotRetainedError(InputError):
    """That moment is outside the table's retained history."""


class DuplicateKeyError(InputError):
    """Two rows would have one value of an enforced key. `key` is that key's name."""

    def __init__(
        self, msg: str, errno: int | None = None, sqlstate: str | None = None, key: str | None = None
    ) -> None:
        super().__init__(msg, errno, sqlstate)
        self.key = key


class ConflictError(Error):
    """Another transaction got there first. Nothing was written: run this one again."""


class WriteTimeoutError(ConflictError):
    """`Database.write` could not commit within its timeout. Nothing was written."""


class StaleStreamError(Error):
    """The stream's changes are no longer kept. Create it again, and bring its consumer up to date."""


class DamageError(Error):
    """A file is not as it was written. See `verify` and `salvage`."""


class StorageError(Error):
    """The file system failed, or the folder needs a newer Firn."""


class OutcomeUnknownError(StorageError):
    """The commit could not be synced. Open the database again to see whether it stands."""


class MaintenanceWarning(RuntimeWarning):
    """A handle closed while its maintenance was failing. Every commit stands."""


class ColumnChangeWarning(UserWarning):
    """A write changed one of its table's columns, so that the rows would fit."""


class MassDeleteWarning(UserWarning):
    """A mirror deleted over half of its table, and no `max_delete` was set."""
