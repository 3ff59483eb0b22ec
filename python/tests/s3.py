"""A real S3 server on this machine, and a proxy in front of it that can misbehave."""

import http.client
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

KEY, SECRET = "firn-test-key", "firn-test-secret"


def find_minio() -> str | None:
    """`.ci/test` installs it beside the interpreter."""
    return shutil.which("minio", path=f"{Path(sys.prefix) / 's3/bin'}{os.pathsep}{os.environ['PATH']}")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_until(is_so: Callable[[], object], what: str, seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while not is_so():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up waiting for {what}")
        time.sleep(0.1)


def settings(port: int) -> dict[str, str]:
    """The variables by which a process reaches the server, and nothing else."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
        "DO_NOT_TRACK": "1",
    }


@contextmanager
def server(folder: Path) -> Iterator[int]:
    """Serves one bucket, `firn`, and gives its port."""
    (folder / "data/firn").mkdir(parents=True)
    port = free_port()
    quiet = {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "HOME": str(folder)}
    env = {**os.environ, **quiet, "MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
    command = [
        find_minio() or "minio",
        "server",
        "--quiet",
        f"--address=127.0.0.1:{port}",
        str(folder / "data"),
    ]

    def is_ready() -> bool:
        assert process.poll() is None, (folder / "log").read_text()
        try:
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=5)
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        except OSError:
            return False

    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, env=env, stdout=log, stderr=log) as process,
    ):
        try:
            wait_until(is_ready, "the S3 server")
            yield port
        finally:
            process.kill()


class Proxy(ThreadingHTTPServer):
    """Passes each request on, unless `fault` names something else to do with one of that method.

    The faults are the refusals `throttle`, `error`, `deny`, `conflict`, `idle` and `malformed`, and `stall`,
    `hang up` (before the server sees it), `lose the answer` (after the server has acted), `cut` (the answer's
    body) and `flip` (a bit of it). The objects whose names are in `denied` are listed, but can't be read.
    """

    def __init__(self, target: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target = target
        self.fault: Callable[[str], str | None] = lambda _: None
        self.requests: list[str] = []
        self.denied: set[str] = set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def fail(self, method: str, fault: str, times: int = 10**9, after: int = 0) -> None:
        plan = (None if nth < after else fault for nth in range(after + times))
        lock = threading.Lock()

        def next_fault(asked: str) -> str | None:
            with lock:
                return next(plan, None) if asked == method else None

        self.fault = next_fault

    def mend(self) -> None:
        self.fault = lambda _: None

    def handle_error(self, *_: object) -> None:
        """A client that has given up leaves a broken pipe."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Proxy

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self.command)
        is_denied = self.path.rsplit("/", 1)[-1] in self.server.denied
        fault = "deny" if is_denied else self.server.fault(self.command)
        refusals = {
            "throttle": (503, "SlowDown"),
            "error": (500, "InternalError"),
            "deny": (403, "AccessDenied"),
            "conflict": (409, "ConditionalRequestConflict"),
            "idle": (400, "RequestTimeout"),
            "malformed": (400, "InvalidArgument"),
        }
        if fault in refusals:
            status, code = refusals[fault]
            # As S3 does for a bad signature, it quotes the request.
            text = f"<Error><Code>{code}</Code><Message>No, {KEY}</Message><Request>{self.headers}</Request></Error>"
            return self.answer(status, [("Content-Length", str(len(text)))], text.encode())
        self.close_connection = fault is not None
        if fault in ("stall", "hang up"):
            return time.sleep(3 if fault == "stall" else 0)
        connection = http.client.HTTPConnection("127.0.0.1", self.server.target)
        connection.request(self.command, self.path, body, dict(self.headers))
        response = connection.getresponse()
        body = response.read()
        connection.close()
        headers = [pair for pair in response.getheaders() if pair[0].lower() != "transfer-encoding"]
        if response.getheader("Content-Length") is None:
            headers.append(("Content-Length", str(len(body))))
        half = len(body) // 2
        if fault == "cut":
            body = body[:half]
        elif fault == "flip":
            body = body[:half] + bytes([body[half] ^ 1]) + body[half + 1 :]
        if fault != "lose the answer":
            self.answer(response.status, headers, body)

    def answer(self, status: int, headers: list[tuple[str, str]], body: bytes) -> None:
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_: object) -> None:
        pass
