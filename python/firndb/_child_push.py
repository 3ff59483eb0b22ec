"""A push in a process of its own.

Firn and the module `sqlite3` have a copy of SQLite each. Two copies in one process don't see each other's locks, so
the one that closes the file may delete the log that the other is writing. Between processes the locks work.

The two processes send each other pickles, over the child's standard input and output.
"""

from __future__ import annotations

import logging
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from queue import Empty, SimpleQueue
from threading import Event, Lock, Thread
from typing import IO, Any, NamedTuple

from . import _native
from ._errors import Error, InputError, StorageError
from ._watch import Watch
from .reports import Transferred

_CHECK_SECONDS = 0.05
# The folder of this package takes the place of the working directory, whose files might hide modules.
_PROGRAM = """
import sys
sys.path[:] = [sys.argv[1], *filter(None, sys.path)]
from firndb._child_push import serve
serve()
"""


class Opening(NamedTuple):
    """How a database was opened, so that another process can open it alike."""

    folder: str
    read_only: bool
    plain_reads: bool
    background_maintenance: bool
    clock: _native.Clock | None
    bucket_cache_bytes: int | None
    exact_names: bool


class Push(NamedTuple):
    """The native call's arguments."""

    source: str
    url: str
    key: list[str]
    name: str | None
    target_table: str | None
    is_plain: bool
    resync: bool


def _received(pipe: IO[bytes]) -> Iterator[Any]:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)


def _send(pipe: IO[bytes], message: object) -> None:
    # If the other process has gone, the pipe from it ends, and that is where it is noticed.
    with suppress(OSError):
        pipe.write(pickle.dumps(message))
        pipe.flush()


def run(opening: Opening, push: Push, watch: Watch, check_open: Callable[[], object]) -> Transferred:
    """Runs the push as the native call would. `check_open` raises once the caller's database is closed."""
    check_open()
    if not sys.executable or getattr(sys, "frozen", False):
        raise InputError("A push to SQLite starts a Python, and this program has none: run `firn push`")
    command = [sys.executable, "-c", _PROGRAM, os.path.dirname(os.path.dirname(os.path.abspath(__file__)))]
    # In a session of its own the child doesn't get the terminal's Ctrl-C, which is for the caller to handle.
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
    orders, answers = child.stdin, child.stdout
    assert orders is not None and answers is not None
    messages: SimpleQueue[tuple[str, Any]] = SimpleQueue()

    def collect() -> None:
        with answers:
            for message in _received(answers):
                messages.put(message)
        messages.put(("ended", None))

    def now() -> datetime | None:
        return None if opening.clock is None else opening.clock.now()

    try:
        Thread(target=collect, name="firn-push", daemon=True).start()
        state = now(), watch.is_stopped()
        _send(orders, (opening._replace(clock=None), push, watch.follow, watch.patience, state))
        while True:
            try:
                kind, content = messages.get(timeout=_CHECK_SECONDS)
            except Empty:
                kind, content = "nothing", None
            if kind == "done":
                done: Transferred = content
                return done
            if kind == "failed":
                raise content
            if kind == "ended":
                raise StorageError(
                    f"The push's process ended with status {child.wait()}. What it committed stays: push again"
                )
            check_open()
            if kind == "log":
                logging.getLogger("firndb").warning("%s", content)
            elif kind == "step":
                watch.hear(content)
            latest = now(), watch.is_stopped()
            if kind == "step" or latest != state:
                state = latest
                _send(orders, (*state, kind == "step"))
    finally:
        # Closing isn't enough, since a fork of this process may hold the pipe open.
        _send(orders, (now(), True, True))
        with suppress(OSError):
            orders.close()
        try:
            child.wait()
        except BaseException:
            child.kill()
            raise


def serve() -> None:
    """The child's side. It stops when it is told to, and when its parent dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Python aborts at its exit if a thread is still reading through the buffer of `sys.stdin`.
    orders = _received(os.fdopen(os.dup(sys.stdin.fileno()), "rb"))
    first = next(orders, None)
    if first is None:
        return
    opening, arguments, follow, patience, (start, is_stopped) = first
    push = Push(*arguments)
    clock = None if start is None else _native.Clock(start)
    stop, heard, sending = Event(), Event(), Lock()
    if is_stopped:
        stop.set()

    def tell(kind: str, content: object) -> None:
        with sending:
            _send(sys.stdout.buffer, (kind, content))

    def obey() -> None:
        for time, is_stopped, has_heard in orders:
            if clock is not None:
                clock.set(time)
            if is_stopped:
                stop.set()
            if has_heard:
                heard.set()
        stop.set()
        heard.set()

    def hear(step: object) -> None:
        """Waits for the caller's `progress`, so that the run doesn't get ahead of it."""
        heard.clear()
        tell("step", step)
        if not stop.is_set():
            heard.wait()

    class Forwarding(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            tell("log", record.getMessage())

    logging.getLogger("firndb").addHandler(Forwarding())
    Thread(target=obey, daemon=True).start()
    watch = Watch(follow, None if patience is None else patience.total_seconds(), hear, stop)
    try:
        flags = opening.read_only, opening.plain_reads, opening.background_maintenance
        handle = _native.Handle(
            opening.folder, False, *flags, clock, None, opening.bucket_cache_bytes, opening.exact_names
        )
        try:
            done = _native.Transfers(handle).push(*push, watch)
        finally:
            handle.close()
    except Error as error:
        tell("failed", error)
    else:
        tell("done", done)
