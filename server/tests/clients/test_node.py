"""Node's driver, which reads results as JSON."""

import subprocess
from pathlib import Path

from serving import ROOT


def test_the_driver_s_checks_pass(server, tmp_path):
    modules = str(ROOT / ".venv/clients/node/node_modules")
    script = Path(__file__).with_name("driver.js")
    environment = {**server.environment(), "NODE_PATH": modules}
    subprocess.run(["node", script], env=environment, cwd=tmp_path, check=True, timeout=60)
    with server.connect() as connection:
        assert connection.cursor().execute("SELECT id FROM t ORDER BY id").fetchall() == [(1,), (2,)]
