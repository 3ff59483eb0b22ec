"""A time limit for statements."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from threading import TIMEOUT_MAX, Event, Thread

from ._errors import Error, ProgrammingError

_CANCELLED = 604
_REPEAT_SECONDS = 0.01


@contextmanager
def limited(seconds: float, cancel: Callable[[], None]) -> Generator[None]:
    """Cancels whatever the block runs once `seconds` have passed."""
    ended, expired = Event(), Event()

    def watch() -> None:
        wait = min(seconds, TIMEOUT_MAX)
        # A cancellation between two statements reaches neither, so it is repeated.
        while not ended.wait(wait):
            expired.set()
            cancel()
            wait = _REPEAT_SECONDS

    watcher = Thread(target=watch, name="firn-timeout", daemon=True)
    watcher.start()
    try:
        yield
    except Error as error:
        if expired.is_set() and error.errno == _CANCELLED:
            message = f"SQL execution canceled after the timeout of {seconds:g} s"
            raise ProgrammingError(message, error.errno, error.sqlstate) from error.__cause__
        raise
    finally:
        ended.set()
        watcher.join()
