"""A PostgreSQL server of one's own, on loopback, that is set up for logical replication."""

from __future__ import annotations

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

USER = "firn"
START_SECONDS = 60


def find_programs() -> Path | None:
    """The folder that has the server and its tools. The variable FIRN_POSTGRES_BIN may name it."""
    if named := os.environ.get("FIRN_POSTGRES_BIN"):
        return Path(named)
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda it: float(it.parent.name))
    on_path = [Path(found).resolve().parent] if (found := shutil.which("postgres")) else []
    folders = [*reversed(debian), *on_path, Path(__file__).resolve().parents[1] / ".venv/postgres/bin"]
    return next((it for it in folders if (it / "postgres").exists() and (it / "pgbench").exists()), None)


def children_of(parent: int) -> list[int]:
    found = []
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(file.read_text().rpartition(")")[2].split()[1]) == parent:
                found.append(int(file.parent.name))
    return found


class Postgres:
    """A new server in a temporary folder. A `with` block starts it, and removes it afterwards."""

    def __init__(self, **settings: str) -> None:
        programs = find_programs()
        if programs is None:
            raise SystemExit("PostgreSQL is not installed: install its server and pgbench")
        self.programs = programs
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port: int = probe.getsockname()[1]
        own = {"listen_addresses": "127.0.0.1", "port": str(self.port), "unix_socket_directories": ""}
        # A killed server would leave shared memory of the default kind behind, and these files go with its folder.
        self._settings = {**own, "wal_level": "logical", "dynamic_shared_memory_type": "mmap", **settings}
        self._process: subprocess.Popen[bytes] | None = None
        # The caller's own variables could send a client to another server.
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}

    def __enter__(self) -> Postgres:  # noqa: PYI034, since Python 3.10 lacks Self.
        self.folder = Path(tempfile.mkdtemp(prefix="firn-postgres-"))
        self._how: dict[str, Any] = {"cwd": self.folder, "env": self.environment}
        try:
            if os.geteuid() == 0:  # The server refuses to run as root.
                owner = pwd.getpwnam("nobody")
                os.chown(self.folder, owner.pw_uid, owner.pw_gid)
                self._how.update(user=owner.pw_uid, group=owner.pw_gid, extra_groups=[])
            flags = ["--username", USER, "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
            subprocess.run(
                [self.programs / "initdb", *flags, "data"], check=True, stdout=subprocess.DEVNULL, **self._how
            )
            with (self.folder / "data/postgresql.conf").open("a") as file:
                file.writelines(f"{name} = '{value}'\n" for name, value in self._settings.items())
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
        shutil.rmtree(self.folder)

    def start(self) -> None:
        """Starts the server, and waits until it has recovered."""
        deadline, log = time.monotonic() + START_SECONDS, self.folder / "log"
        is_ready = [str(self.programs / "pg_isready"), "--quiet", "--dbname", self.url()]
        while time.monotonic() < deadline:
            # It refuses to start while a process of the killed server is still on its way out.
            if self._process is None or self._process.poll() is not None:
                with log.open("ab") as output:
                    command = [str(self.programs / "postgres"), "-D", "data"]
                    self._process = subprocess.Popen(command, stdout=output, stderr=output, **self._how)
            time.sleep(0.05)
            if subprocess.run(is_ready, env=self.environment, check=False).returncode == 0:
                return
        raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()[-2000:]}")

    def kill(self) -> None:
        """Ends the server and all of its processes with SIGKILL."""
        assert self._process is not None
        # A stopped server neither starts children nor waits for any, so their IDs can't pass to other processes.
        self._process.send_signal(signal.SIGSTOP)
        os.waitpid(self._process.pid, os.WUNTRACED)
        for child in children_of(self._process.pid):
            os.kill(child, signal.SIGKILL)
        self._process.kill()
        self._process.wait()

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://{USER}@127.0.0.1:{self.port}/{database}"

    def run(self, program: str, *arguments: str) -> str:
        """Runs one of PostgreSQL's tools, and gives its output."""
        command = [str(self.programs / program), *arguments]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stderr}")
        return done.stdout

    def sql(self, text: str, database: str = "postgres") -> list[list[str]]:
        """Runs statements, and gives the rows as text."""
        flags = ["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--field-separator=\t"]
        output = self.run("psql", *flags, "--dbname", self.url(database), "--command", text)
        return [line.split("\t") for line in output.splitlines()]
