"""DB-API's exceptions. Each has the package's own, which says more, as its `__cause__`."""

from collections.abc import Generator
from contextlib import contextmanager

from .. import _errors

NULL_IN_COLUMN = 100072


class Warning(Exception):
    """Never raised. A statement's notices are in `Cursor.messages`."""


class Error(_errors.Error):
    """Any failure, with `errno`, `sqlstate` and `msg`."""

    def __str__(self) -> str:
        return self.msg if self.errno is None else f"{self.errno:06}: {self.msg}"


class InterfaceError(Error):
    """The connection or the cursor is closed."""


class DatabaseError(Error):
    """A statement failed."""


class ProgrammingError(DatabaseError):
    """The statement's text, its values or an object that it reads is at fault, such as a stale stream."""


class IntegrityError(DatabaseError):
    """A statement put NULL in a column that forbids it, or gave two rows one value of an enforced key."""


class OperationalError(DatabaseError):
    """Another transaction got there first, or the file system failed."""


class InternalError(DatabaseError):
    """A file is damaged."""


class DataError(DatabaseError):
    """Never raised: a bad value is a `ProgrammingError`."""


class NotSupportedError(DatabaseError):
    """Never raised: an unsupported feature is a `ProgrammingError`."""


def _class_for(error: _errors.Error) -> type[Error]:
    if isinstance(error, _errors.ConflictError | _errors.StorageError):
        return OperationalError
    if isinstance(error, _errors.DamageError):
        return InternalError
    if isinstance(error, _errors.DuplicateKeyError) or error.errno == NULL_IN_COLUMN:
        return IntegrityError
    return ProgrammingError


@contextmanager
def translated() -> Generator[None]:
    try:
        yield
    except Error:
        raise
    except _errors.Error as error:
        raise _class_for(error)(error.msg, error.errno, error.sqlstate) from error
