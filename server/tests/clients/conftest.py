"""Keeps the clients off the network, and gives each test a server."""

import fcntl
import os
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

import pytest
from serving import Server

SWITCHES = {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:0",
    "AWS_EC2_METADATA_DISABLED": "true",
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    "DO_NOT_TRACK": "1",
}
SET_INTERFACE_FLAGS, UP = 0x8914, 1

# The clients probe cloud addresses as they are imported. This runs before any test's module is.
if [name for _, name in socket.if_nameindex()] != ["lo"]:
    raise RuntimeError("These tests need a network namespace with only loopback: use `unshare -rn`.")
os.environ.update(SWITCHES)
with socket.socket() as control:
    fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))


@pytest.fixture
def server(tmp_path: Path) -> Iterator[Server]:
    running = Server(tmp_path / "db")
    yield running
    running.kill()


@pytest.fixture
def connection(server: Server):
    with server.connect() as opened:
        yield opened


@pytest.fixture
def cursor(connection):
    return connection.cursor()
