"""A `firn serve` process."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[3]
FIRN = os.environ.get("FIRN", ROOT / "target/debug/firn")
PASSWORD = "only for tests"


class Server:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(
            [FIRN, "serve", self.folder, "--port", "0"],
            env={**os.environ, "FIRN_PASSWORD": PASSWORD},
            stdout=subprocess.PIPE,
            text=True,
        )
        line = next(line for line in self.process.stdout if line.startswith("Listening on http://"))
        self.port = int(line.rsplit(":", 1)[1])

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()

    def settings(self) -> dict:
        return {
            "account": "firn",
            "user": "firn",
            "password": PASSWORD,
            "host": "127.0.0.1",
            "port": self.port,
            "protocol": "http",
            "database": "MAIN",
            "schema": "PUBLIC",
        }

    def connect(self, **settings):
        # Importing it at the top would come before the check of the network.
        import snowflake.connector

        return snowflake.connector.connect(**{**self.settings(), **settings})

    def environment(self) -> dict[str, str]:
        """What a client in another process needs."""
        return {**os.environ, "FIRN_PORT": str(self.port), "FIRN_PASSWORD": PASSWORD}
