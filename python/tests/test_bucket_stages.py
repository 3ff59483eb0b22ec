"""Stages, pipes and external tables in a real S3 server, with faults in between."""

import hashlib
import json
import os
import pty
import random
import subprocess
import sys

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3
from pyarrow import fs
from pyiceberg.catalog.sql import SqlCatalog

import firndb

CSV = "FILE_FORMAT = (TYPE = CSV)"


class Objects:
    """Another client's view of the stage's prefix, past the proxy."""

    def __init__(self, port, url):
        self.endpoint, self.root = f"http://127.0.0.1:{port}", url.removeprefix("s3://")
        self.store = fs.S3FileSystem(
            access_key=s3.KEY, secret_key=s3.SECRET, endpoint_override=self.endpoint, region="us-east-1"
        )

    def write(self, path, content):
        with self.store.open_output_stream(f"{self.root}/{path}", compression=None) as file:
            file.write(content.encode() if isinstance(content, str) else content)

    def write_parquet(self, path, table, **options):
        pq.write_table(table, f"{self.root}/{path}", filesystem=self.store, **options)

    def read(self, path):
        with self.store.open_input_file(f"{self.root}/{path}") as file:
            return file.read()

    def paths(self):
        found = self.store.get_file_info(fs.FileSelector(self.root, True, True))
        return sorted(file.path.removeprefix(f"{self.root}/") for file in found if file.is_file)


@pytest.fixture
def objects(s3_port, url):
    return Objects(s3_port, url)


@pytest.fixture
def sql(db, url, monkeypatch):
    """Gives a statement's rows as tuples. There is a stage `s` over the URL, and a table `t`."""

    def rows(text, *params):
        return [tuple(row.values()) for row in db.sql(text, params).to_list()]

    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "3")
    rows(f"CREATE STAGE s URL = '{url}'")
    rows("CREATE TABLE t (id INT, note TEXT)")
    return rows


def first(rows):
    return [row[0] for row in rows]


def ids(sql, source="t"):
    return first(sql(f"SELECT id FROM {source} ORDER BY id"))


def refusal(sql, *statement):
    with pytest.raises(firndb.Error) as caught:
        sql(*statement)
    return str(caught.value)


def before_request(proxy, method, nth, act):
    proxy.requests.clear()
    proxy.fault = lambda asked: act() if asked == method and proxy.requests.count(method) == nth else None


def noise(count):
    """Rows of a kibibyte that doesn't compress."""
    bits = random.Random(1)
    return pa.table({"id": range(count), "note": [bits.randbytes(512).hex() for _ in range(count)]})


def test_files_are_put_listed_fetched_and_removed(sql, url, objects, tmp_path):
    name = "a%20+é#x.csv"
    (tmp_path / name).write_text("1,one\n")
    put = f"PUT 'file://{tmp_path}/{name}' @s/in AUTO_COMPRESS = FALSE"
    assert sql(put)[0][6] == "UPLOADED"
    (tmp_path / name).write_text("2,two\n")
    assert sql(put)[0][6] == "SKIPPED"
    assert objects.read(f"in/{name}") == b"1,one\n"
    sql(f"{put} OVERWRITE = TRUE")
    assert [row[:3] for row in sql("LIST @s")] == [
        (f"{url}/in/{name}", 6, hashlib.md5(b"2,two\n").hexdigest())
    ]
    sql(f"GET @s/in 'file://{tmp_path}/out'")
    assert (tmp_path / "out" / name).read_text() == "2,two\n"
    objects.write("other.csv", "3")
    assert sql("REMOVE @s/in/") == [(f"{url}/in/{name}", "removed")]
    assert objects.paths() == ["other.csv"]


def test_a_listing_keeps_to_its_stage_and_its_prefix(sql, url, objects):
    inside = ["a/1.csv", "all.csv", "an/2.csv", "empty", "z.csv"]
    for path in [*(f"b/{path}" for path in inside), "b/.hidden", "b/.git/x", "bc/3.csv", "b.csv"]:
        objects.write(path, "" if path == "b/empty" else "1")
    objects.store.create_dir(f"{objects.root}/b/marked")
    sql(f"CREATE STAGE b URL = '{url}/b'")

    def listed(path):
        return [name.removeprefix(f"{url}/b/") for name in first(sql(f"LIST @b{path}"))]

    assert listed("") == inside
    assert listed("/a") == inside[:3]
    assert listed("/a/") == ["a/1.csv"]
    assert listed("/an") == listed("/an/2.csv") == listed(" PATTERN = '.*2.csv'") == ["an/2.csv"]
    for escape in ("LIST @b/../bc", "REMOVE @b/a/../..", "COPY INTO t FROM @b FILES = ('../b.csv')"):
        assert "leads out of the stage" in refusal(sql, escape)
    sql("CREATE STAGE whole URL = 's3://firn'")
    assert first(sql(f"LIST @whole/{url.rsplit('/', 1)[1]}/bc")) == [f"{url}/bc/3.csv"]


def test_a_stream_follows_the_directory_table(sql, url, objects):
    objects.write("gone.csv", "1")
    objects.write("changed.csv", "1")
    sql(f"CREATE STAGE d URL = '{url}' DIRECTORY = (ENABLE = TRUE)")
    sql("CREATE STREAM files ON STAGE d")
    sql("REMOVE @d/gone")
    objects.write("changed.csv", "2")
    objects.write("new one.csv", "3")
    sql("ALTER STAGE d REFRESH")
    assert sql("SELECT file_url, metadata$action FROM files ORDER BY 1, 2") == [
        (f"{url}/changed.csv", "DELETE"),
        (f"{url}/changed.csv", "INSERT"),
        (f"{url}/gone.csv", "DELETE"),
        (f"{url}/new%20one.csv", "INSERT"),
    ]
    assert sql("ALTER STAGE d REFRESH") == []


def test_copy_loads_a_file_once_and_purges(sql, url, objects):
    objects.write("a.csv", "1,one\n")
    objects.write("bad.csv", "x,y\n")
    assert sql("SELECT $1, metadata$filename FROM @s/a") == [("1", "a.csv")]
    copy = f"COPY INTO t FROM @s {CSV} ON_ERROR = SKIP_FILE"
    assert [row[:2] for row in sql(copy)] == [(f"{url}/a.csv", "LOADED"), (f"{url}/bad.csv", "LOAD_FAILED")]
    sql(f"COPY INTO t FROM @s FILES = ('a.csv') {CSV}")
    assert ids(sql) == [1]
    history = "INFORMATION_SCHEMA.COPY_HISTORY(TABLE_NAME => 't', START_TIME => '2000-01-01'::TIMESTAMP_LTZ)"
    assert sql(f"SELECT file_name, stage_location FROM TABLE({history}) WHERE row_count = 1") == [
        ("a.csv", f"{url}/")
    ]
    objects.write("a.csv", "2,two\n")
    sql(f"{copy} PURGE = TRUE")
    assert (ids(sql), objects.paths()) == ([1, 2], ["bad.csv"])


@pytest.mark.parametrize("kind", ["CSV", "JSON", "PARQUET"])
def test_what_is_unloaded_loads_again(sql, kind):
    sql("INSERT INTO t VALUES (1, 'one'), (2, NULL)")
    unload = f"COPY INTO @s/out/ FROM t FILE_FORMAT = (TYPE = {kind})"
    sql(unload)
    assert "already existing" in refusal(sql, unload)
    sql("CREATE TABLE back LIKE t")
    sql(f"COPY INTO back FROM @s/out/ FILE_FORMAT = (TYPE = {kind})")
    assert sql("SELECT * FROM back ORDER BY id") == [(1, "one"), (2, None)]


def test_a_large_file_goes_in_parts_and_comes_in_ranges(sql, db, proxy, objects, tmp_path):
    rows, local = noise(20_000), tmp_path / "big.parquet"
    pq.write_table(rows, local, compression="none", row_group_size=5000)
    put = f"PUT 'file://{local}' @s"
    proxy.fail("PUT", "deny", after=1)
    assert "big.parquet" in refusal(sql, put)
    assert "DELETE" in proxy.requests
    assert objects.paths() == []
    proxy.mend()
    proxy.requests.clear()
    sql(put)
    assert proxy.requests.count("PUT") == 3
    sql(f"GET @s 'file://{tmp_path}/out'")
    assert (tmp_path / "out/big.parquet").read_bytes() == local.read_bytes()

    proxy.requests.clear()
    sql("CREATE EXTERNAL TABLE e LOCATION = @s FILE_FORMAT = (TYPE = PARQUET) REFRESH_ON_CREATE = FALSE")
    # A listing, and the file's two ends.
    assert proxy.requests == ["GET"] * 3
    sql("COPY INTO t FROM @s")
    assert (
        pa.table(db.sql("SELECT note FROM t ORDER BY id")).column(0).to_pylist() == rows["note"].to_pylist()
    )


@pytest.mark.parametrize("request_number", [2, 3])
def test_a_file_that_changes_after_the_listing_is_not_loaded(sql, url, proxy, objects, request_number):
    objects.write("a.csv", f"1,{'x' * 1021}\n" * 3000)
    before_request(proxy, "GET", request_number, lambda: objects.write("a.csv", f"2,{'x' * 1021}\n" * 3000))
    copy = f"COPY INTO t FROM @s {CSV} ON_ERROR = CONTINUE"
    assert f"{url}/a.csv: it has changed since it was listed" in refusal(sql, copy)
    proxy.mend()
    sql(copy)
    assert ids(sql) == [2] * 3000


@pytest.mark.parametrize("fault", ["throttle", "error", "idle", "hang up", "cut"])
def test_a_passing_fault_is_retried(sql, proxy, objects, fault):
    objects.write("a.csv", "1,one\n2,two\n")
    proxy.fail("GET", fault, times=1, after=1)
    sql(f"COPY INTO t FROM @s {CSV}")
    assert (ids(sql), proxy.requests) == ([1, 2], ["GET"] * 3)


@pytest.mark.parametrize("fault", ["throttle", "deny"])
@pytest.mark.parametrize("after", [0, 2, 4])
def test_a_lasting_fault_fails_the_whole_load(sql, url, proxy, objects, fault, after):
    objects.write("a.csv", "-1,one\n")
    objects.write_parquet("b.parquet", noise(3000), compression="none")
    proxy.fail("GET", fault, after=after)
    message = refusal(sql, "COPY INTO t FROM @s ON_ERROR = CONTINUE")
    assert url in message
    assert "the server answered" in message
    assert s3.KEY not in message
    assert "damaged" not in message
    assert ids(sql) == []


def test_a_failed_unload_leaves_no_file_and_keeps_the_offset(sql, url, proxy, objects):
    sql("CREATE STREAM changes ON TABLE t")
    sql("INSERT INTO t VALUES (1, 'one'), (2, 'two'), (3, 'three')")
    proxy.fail("PUT", "error", after=1)
    assert url in refusal(
        sql, "COPY INTO @s FROM changes MAX_FILE_SIZE = 1 FILE_FORMAT = (COMPRESSION = NONE)"
    )
    assert (objects.paths(), ids(sql, "changes")) == ([], [1, 2, 3])


@pytest.mark.parametrize("replaced", [0, 1])
def test_a_failed_unload_keeps_the_objects_that_it_was_to_overwrite(sql, url, proxy, objects, replaced):
    names = [f"data_0_0_{at}.csv" for at in range(2)]
    for name in names:
        objects.write(name, f"old {name}")
    sql("INSERT INTO t VALUES (1, 'one'), (2, 'two')")
    proxy.fail("PUT", "deny", times=1, after=replaced)
    options = "OVERWRITE = TRUE MAX_FILE_SIZE = 1 FILE_FORMAT = (COMPRESSION = NONE)"
    assert url in refusal(sql, f"COPY INTO @s FROM t {options}")
    assert [objects.read(name).decode() for name in objects.paths()] == [f"old {name}" for name in names]


def test_an_upload_whose_answer_is_lost_counts(sql, proxy, objects):
    proxy.fail("PUT", "lose the answer", times=1)
    sql("COPY INTO @s/one.csv FROM (SELECT 1) SINGLE = TRUE FILE_FORMAT = (COMPRESSION = NONE)")
    assert objects.read("one.csv") == b"1\n"


@pytest.mark.parametrize("fault", ["conflict", "idle", "stall"])
def test_a_put_outlasts_a_passing_fault(sql, proxy, objects, tmp_path, monkeypatch, fault):
    monkeypatch.setenv("AWS_TIMEOUT", "2s")
    (tmp_path / "a.csv").write_text("1,one\n")
    proxy.fail("PUT", fault, times=1)
    assert sql(f"PUT 'file://{tmp_path}/a.csv' @s AUTO_COMPRESS = FALSE")[0][6] == "UPLOADED"
    assert objects.read("a.csv") == b"1,one\n"


@pytest.mark.parametrize(
    "fault, code, attempts",
    [("conflict", "ConditionalRequestConflict", 3), ("malformed", "InvalidArgument", 1)],
)
def test_a_put_that_stores_nothing_fails(sql, proxy, objects, tmp_path, fault, code, attempts):
    (tmp_path / "a.csv").write_text("1,one\n")
    proxy.fail("PUT", fault)
    assert code in refusal(sql, f"PUT 'file://{tmp_path}/a.csv' @s")
    assert (proxy.requests.count("PUT"), objects.paths()) == (attempts, [])


def test_an_unload_leaves_a_rival_file_alone(sql, proxy, objects):
    before_request(proxy, "PUT", 1, lambda: objects.write("one.csv", "theirs"))
    assert "already exists" in refusal(sql, "COPY INTO @s/one.csv FROM (SELECT 1) SINGLE = TRUE")
    assert objects.read("one.csv") == b"theirs"


def test_a_pipe_polls_and_outlasts_a_fault(sql, proxy, objects, tmp_path):
    objects.write("a.csv", "1,one\n")
    sql(f"CREATE PIPE p AS COPY INTO t FROM @s {CSV}")
    proxy.fail("GET", "deny", times=1, after=1)
    command = [sys.executable, "-m", "firndb", "run", str(tmp_path / "db"), "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as runner:
        try:
            assert "AccessDenied" in runner.stdout.readline()
            objects.write("b.csv", "2,two\n")
            s3.wait_until(lambda: ids(sql) == [1, 2], "the pipe", 60)
        finally:
            runner.kill()
    assert json.loads(sql("SELECT SYSTEM$PIPE_STATUS('p')")[0][0])["pendingFileCount"] == 0


def test_a_pipe_goes_past_objects_that_it_cannot_read_and_comes_back_to_them(sql, proxy, objects):
    for number in range(1, 6):
        objects.write(f"{number}.csv", f"{number},note\n")
    sql(f"CREATE PIPE p AS COPY INTO t FROM @s {CSV}")
    proxy.denied = {"1.csv", "3.csv"}
    failed = [file for file, status in sql("ALTER PIPE p REFRESH") if status == "LOAD_FAILED"]
    assert (failed, ids(sql)) == (["1.csv", "3.csv"], [2, 4, 5])
    assert json.loads(sql("SELECT SYSTEM$PIPE_STATUS('p')")[0][0])["pendingFileCount"] == 2
    proxy.denied = set()
    sql("ALTER PIPE p REFRESH")
    assert ids(sql) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("kind", ["CSV", "JSON", "PARQUET"])
def test_an_external_table_and_its_stream(sql, objects, kind):
    def write(path, number):
        if kind == "PARQUET":
            objects.write_parquet(path, pa.table({"id": [number]}))
        else:
            objects.write(path, f"{number}\n" if kind == "CSV" else json.dumps({"id": number}))

    write("e/a", 1)
    sql(f"CREATE EXTERNAL TABLE e (id INT) LOCATION = @s/e/ FILE_FORMAT = (TYPE = {kind})")
    sql("CREATE STREAM added ON EXTERNAL TABLE e INSERT_ONLY = TRUE")
    write("e/b", 2)
    assert ids(sql, "e") == [1]
    sql("ALTER EXTERNAL TABLE e REFRESH")
    assert (ids(sql, "e"), ids(sql, "added")) == ([1, 2], [2])
    write("e/a", 3)
    assert "has changed since the last refresh" in refusal(sql, "SELECT * FROM e")
    assert ids(sql, "e WHERE metadata$filename = 'e/b'") == [2]


def test_a_delta_table(sql, url, proxy, objects):
    options = {"AWS_ENDPOINT_URL": objects.endpoint, "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1"}

    def append(numbers):
        rows = pa.table({"id": numbers, "part": ["a b%/c"] * len(numbers)})
        deltalake.write_deltalake(
            f"{url}/d", rows, mode="append", partition_by="part", storage_options=options
        )

    create = "CREATE EXTERNAL TABLE e LOCATION = @s/d TABLE_FORMAT = DELTA"
    assert "no _delta_log" in refusal(sql, create)
    append([1, 2])
    deltalake.DeltaTable(f"{url}/d", storage_options=options).create_checkpoint()
    sql(create)
    sql("CREATE STREAM added ON EXTERNAL TABLE e INSERT_ONLY = TRUE")
    append([3])
    proxy.fail("GET", "deny", after=2)
    message = refusal(sql, "ALTER EXTERNAL TABLE e REFRESH")
    assert f"{url}/d" in message
    assert s3.KEY not in message
    proxy.mend()
    sql("ALTER EXTERNAL TABLE e REFRESH")
    assert sql("SELECT id, part FROM e ORDER BY id") == [(number, "a b%/c") for number in (1, 2, 3)]
    assert ids(sql, "added") == [3]

    for outside in (f"{url}/dd/x.parquet", "../x.parquet", url.replace("//firn", "//other") + "/d/x.parquet"):
        add = {"path": outside, "size": 1, "modificationTime": 0, "dataChange": True, "partitionValues": {}}
        objects.write(f"d/_delta_log/{2:020}.json", json.dumps({"add": add}))
        assert "outside the table's folder" in refusal(sql, "ALTER EXTERNAL TABLE e REFRESH")


@pytest.mark.parametrize("scheme", ["s3:", "s3a:"])
def test_an_iceberg_table(sql, url, objects, scheme):
    url = url.replace("s3:", scheme)
    access = {"s3.endpoint": objects.endpoint, "s3.region": "us-east-1"}
    access |= {"s3.access-key-id": s3.KEY, "s3.secret-access-key": s3.SECRET}
    catalog = SqlCatalog("tests", uri="sqlite:///:memory:", **access)
    catalog.create_namespace("lake")
    table = catalog.create_table("lake.i", pa.schema({"id": pa.int64()}), location=f"{url}/i")
    table.append(pa.table({"id": [1, 2]}))
    pinned = table.metadata_location.removeprefix(url)
    sql("CREATE EXTERNAL TABLE e LOCATION = @s/i TABLE_FORMAT = ICEBERG")
    sql("CREATE STREAM added ON EXTERNAL TABLE e INSERT_ONLY = TRUE")
    table.append(pa.table({"id": [3]}))
    sql("ALTER EXTERNAL TABLE e REFRESH")
    sql(f"CREATE EXTERNAL TABLE pinned LOCATION = @s{pinned} TABLE_FORMAT = ICEBERG")
    assert (ids(sql, "e"), ids(sql, "added"), ids(sql, "pinned")) == ([1, 2, 3], [3], [1, 2])

    objects.write_parquet("ii/x.parquet", pa.table({"id": [4]}))
    table.add_files([f"{url}/ii/x.parquet"])
    assert "outside the table's folder" in refusal(sql, "ALTER EXTERNAL TABLE e REFRESH")
    catalog.close()


KEYS = "CREDENTIALS = (AWS_KEY_ID = 'id' AWS_SECRET_KEY = 'hunter2')"
WITH_SECRETS = [
    f"CREATE STAGE x URL = 's3://firn/x' {KEYS}",
    f"ALTER STAGE s SET {KEYS}",
    f"COPY INTO t FROM @s {KEYS}",
    f"COPY INTO @s FROM t {KEYS}",
    f"CREATE PIPE p AS COPY INTO t FROM @s {KEYS}",
    "CREATE STAGE x CREDENTIALS = (AWS_SECRET_KEY 'hunter2')",
    "CREATE STAGE x URL = 's3://id:hunter2@firn/x'",
    "ALTER STAGE s SET URL = 'S3://firn/x?secret=hunter2'",
    "COPY INTO t FROM 's3://id:hunter2@firn/x'",
    "CREATE TASK k AS CREATE STAGE x URL = 's3://id:hun/hunter2@firn'",
]


def test_credentials_are_refused_and_not_repeated(sql):
    for statement in WITH_SECRETS:
        message = refusal(sql, statement)
        assert "AWS_SECRET_ACCESS_KEY" in message, statement
        assert "hunter2" not in message
    secret = "s3://id:hunter2@firn"
    for mistyped in (
        f"URL '{secret}'",
        f"URL = ('{secret}')",
        f"URL = 's3://firn' '{secret}'",
        f'URL = "{secret}"',
    ):
        assert "hunter2" not in refusal(sql, f"CREATE STAGE x {mistyped}")
    assert "hunter2" not in refusal(sql, "CREATE STAGE x URL = ?", secret)


def test_the_shell_keeps_no_credentials_in_its_history(tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "firndb", "sql", str(tmp_path / "db")]
    env = {**os.environ, "XDG_STATE_HOME": str(tmp_path), "TERM": "dumb"}
    os.write(ours, f"{WITH_SECRETS[0]};\n{WITH_SECRETS[6]};\nSELECT 1;\nexit\n".encode())
    subprocess.run(
        command,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=env,
        timeout=60,
        check=False,
        start_new_session=True,
    )
    os.close(ours)
    os.close(theirs)
    history = (tmp_path / "firn/history").read_text()
    assert "SELECT 1" in history
    assert "hunter2" not in history


def test_a_stage_needs_credentials_and_a_bucket_only_when_it_is_used(sql, url, monkeypatch):
    sql("CREATE STAGE missing URL = 's3://no-such-bucket/x'")
    assert "NoSuchBucket" in refusal(sql, "LIST @missing")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    sql(f"CREATE STAGE later URL = '{url}'")
    message = refusal(sql, "LIST @later")
    assert url in message
    assert "there are no credentials" in message
