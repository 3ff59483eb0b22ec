"""What the tests share."""

import os
import subprocess
import sys
import textwrap
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
import s3

import firndb

# Child processes import the same package.
os.environ["PYTHONPATH"] = str(Path(firndb.__file__).parent.parent)

# Cloud clients look for endpoints and credentials by themselves. Nothing can listen on port 0.
for inherited in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[inherited]
os.environ.update(s3.settings(port=0))


@pytest.fixture
def db(tmp_path: Path) -> Iterator[firndb.Database]:
    with firndb.open(tmp_path / "db") as database:
        yield database


def require(program: str | Path | None, name: str) -> None:
    """`.ci/run` insists on the servers. Elsewhere, their tests are skipped on a machine that lacks them."""
    if program is None:
        (pytest.fail if os.environ.get("FIRN_NEED_SERVERS") else pytest.skip)(f"{name} is not installed")


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory: pytest.TempPathFactory) -> Iterator[int]:
    require(s3.find_minio(), "minio")
    with s3.server(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture
def proxy(s3_port: int, monkeypatch: pytest.MonkeyPatch) -> Iterator[s3.Proxy]:
    """Points this process and its children at the S3 server, through a proxy."""
    with s3.Proxy(s3_port) as between:
        for name, value in s3.settings(between.server_port).items():
            monkeypatch.setenv(name, value)
        yield between
        between.shutdown()


@pytest.fixture
def url(proxy: s3.Proxy) -> str:
    """An empty place in the bucket."""
    return f"s3://firn/{uuid.uuid4().hex}"


@pytest.fixture
def orders(db: firndb.Database) -> firndb.Table:
    return db.create_table("orders", [{"id": 1, "status": "open"}, {"id": 2, "status": "open"}])


@pytest.fixture
def run(tmp_path: Path) -> Callable[[str], list[str]]:
    """Runs a script in a process of its own, where `db` is open, and gives the lines that it prints."""

    def lines(script: str) -> list[str]:
        whole = "import firndb\ndb = firndb.open('db')\n" + textwrap.dedent(script)
        command = [sys.executable, "-c", whole]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return lines
