"""The example on a standalone cluster of two workers, with partitions in S3, while its processes are killed."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyspark
import pytest
from conftest import require
from s3 import free_port, wait_until

import firndb

SPARK = Path(pyspark.__file__).parent
EXAMPLE = Path(__file__).parents[2] / "examples/spark_replica.py"
ROUNDS, ROWS = (5, 1_500_000) if os.environ.get("FIRN_LONG_TESTS") == "1" else (1, 20_000)


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.port, self.page = free_port(), free_port()
        self.url = f"spark://127.0.0.1:{self.port}"

    def start(self, program, *arguments):
        """In a session of its own, which its executors and their Python processes share."""
        env = {**os.environ, "SPARK_HOME": str(SPARK), "SPARK_LOCAL_IP": "127.0.0.1"}
        env |= {
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_LOCAL_DIRS": str(self.folder),
            "SPARK_SCALA_VERSION": "2.13",
        }
        env["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
        # These JVMs live too briefly for the optimising compiler to pay.
        env["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1"
        with (self.folder / f"{len(self.processes)}.log").open("w") as log:
            command = [SPARK / "bin" / program, *map(str, arguments)]
            process = subprocess.Popen(
                command, env=env, cwd=self.folder, stdout=log, stderr=log, start_new_session=True
            )
        self.processes.append(process)
        return process

    def daemon(self, name, *arguments):
        return self.start("spark-class", f"org.apache.spark.deploy.{name}", "--host", "127.0.0.1", *arguments)

    def worker(self):
        work = self.folder / f"work{len(self.processes)}"
        return self.daemon(
            "worker.Worker", "--cores", 1, "--webui-port", free_port(), "--work-dir", work, self.url
        )

    def busy_workers(self):
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{self.page}/json/") as page:
            return sum(it["state"] == "ALIVE" and it["coresused"] > 0 for it in json.load(page)["workers"])

    def kill(self, process):
        subprocess.run(["pkill", "-KILL", "--session", str(process.pid)], check=False)
        assert process.wait() == -signal.SIGKILL


@pytest.fixture
def cluster(tmp_path, proxy):
    require(shutil.which("java"), "Java")
    made = Cluster(tmp_path)
    try:
        made.daemon("master.Master", "--port", made.port, "--webui-port", made.page)
        yield made
    finally:
        for process in made.processes:
            with suppress(AssertionError):
                made.kill(process)


def test_a_replica_ends_equal_to_its_source(cluster, tmp_path, url, proxy):
    dice = random.Random(1)
    source, target = (firndb.open(tmp_path / name, bucket=url) for name in ("source", "target"))
    orders = source.create_table("orders", pa.table({"id": range(ROWS), "n": range(ROWS)}))

    def submit():
        options = "--master", cluster.url, "--conf", "spark.ui.enabled=false"
        arguments = source.path, "orders", target.path, tmp_path / "checkpoint", "--key", "id"
        return cluster.start("spark-submit", *options, EXAMPLE, *arguments)

    def change():
        ids = dice.sample(range(2 * ROWS), ROWS // 2)
        orders.merge(pa.table({"id": ids, "n": pa.repeat(orders.version, len(ids))}), on="id")
        orders.delete([("id", "in", dice.sample(range(ROWS), 50))])
        orders.update({"id": -orders.version}, [("id", "=", ids[0])])

    def is_in_step():
        assert driver.poll() is None, f"The driver ended: see the logs in {tmp_path}"
        tables = orders, *(target.table("replica") for _ in target.streams())
        return len(tables) == 2 and tables[0].scan().to_arrow().sort_by("id") == tables[
            1
        ].scan().to_arrow().sort_by("id")

    def kill_in_mid_batch(process):
        """At an executor's upload, which goes through, and which no commit has named yet."""
        change()
        victims = [process]

        def kill(method):
            if method == "PUT":
                with suppress(IndexError):
                    cluster.kill(victims.pop())

        proxy.fault = kill
        wait_until(lambda: process.poll() is not None, "an upload")
        proxy.mend()
        change()

    workers, driver = [cluster.worker(), cluster.worker()], submit()
    wait_until(is_in_step, "the first rows")
    for _ in range(ROUNDS):
        wait_until(lambda: cluster.busy_workers() == 2, "two executors")
        kill_in_mid_batch(workers.pop(0))
        wait_until(is_in_step, "the other worker to catch up")
        workers.append(cluster.worker())
        kill_in_mid_batch(driver)
        driver = submit()
        wait_until(is_in_step, "the next driver to catch up")

    order = [(name, "ascending") for name in ("_commit_version", "id", "_change_type")]
    copied, feed = (
        it.to_arrow().sort_by(order) for it in (target.table("changes").scan(), orders.changes(0))
    )
    assert copied == feed.cast(copied.schema)
    assert len(source.streams()) == 1
    assert firndb.verify(target.path)["damage"] == []
    assert not any((db.path / "partitions").exists() for db in (source, target))
