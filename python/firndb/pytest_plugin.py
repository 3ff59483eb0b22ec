"""Fixtures for pytest, which finds them once the package is installed.

Where plugins aren't loaded by themselves, put `pytest_plugins = ["firndb.pytest_plugin"]` in a `conftest.py`.
"""

from collections.abc import Iterator

import pytest

from . import dbapi
from ._clock import Clock
from ._database import Database, open

__all__ = ["firn_clock", "firn_connection", "firn_db"]


@pytest.fixture
def firn_clock() -> Clock:
    """The clock of `firn_db`. It starts at the present, and stands still until the test moves it."""
    return Clock()


@pytest.fixture
def firn_db(tmp_path_factory: pytest.TempPathFactory, firn_clock: Clock) -> Iterator[Database]:
    """An empty database for one test, in a temporary folder. Only `maintain` compacts and vacuums it."""
    with open(tmp_path_factory.mktemp("firn"), clock=firn_clock, background_maintenance=False) as database:
        yield database


@pytest.fixture
def firn_connection(firn_db: Database) -> Iterator[dbapi.Connection]:
    """A connection to `firn_db` that behaves like one of Snowflake's connector."""
    with dbapi.connect(firn_db) as connection:
        yield connection
