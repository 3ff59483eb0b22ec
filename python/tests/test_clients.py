"""Snowflake's own clients against `firn serve`. The tests themselves are in server/tests/clients."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from conftest import require

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("environment", "client"),
    [
        ("dbt", "connector"),
        ("sqlalchemy", "connector"),
        ("sqlalchemy", "sqlalchemy"),
        ("dbt", "node"),
        ("dbt", "dbt"),
        ("dbt", "kill"),
    ],
)
def test_a_client(environment: str, client: str, tmp_path: Path) -> None:
    python = ROOT / ".venv/clients" / environment / "bin/python"
    require(python if python.exists() else None, "What server/tests/clients/install installs")
    # The clients get no network but loopback, and none of the user's settings or credentials.
    command = ["unshare", "-rn", str(python), "-m", "pytest", "--quiet", f"test_{client}.py"]
    variables = {name: os.environ[name] for name in ["PATH", "FIRN"] if name in os.environ}
    variables |= {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    tests = subprocess.Popen(
        command, cwd=ROOT / "server/tests/clients", env=variables, start_new_session=True
    )
    try:
        assert tests.wait(timeout=300) == 0
    finally:
        # A test that hangs would leave its server behind.
        with suppress(ProcessLookupError):
            os.killpg(tests.pid, signal.SIGKILL)
