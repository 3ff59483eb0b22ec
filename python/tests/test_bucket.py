"""Partitions in a real S3 server, with faults in between."""

import os
import subprocess
import sys

import pyarrow as pa
import pytest
import s3
from pyarrow import fs

import firndb


def rows(start, count):
    ids = range(start, start + count)
    return pa.table({"id": ids, "note": [f"{id * 2654435761 % 2**61:x} and {id**3:x}" for id in ids]})


def contents(table):
    return pa.table(table.scan()).sort_by("id")


def firn(*arguments):
    command = [sys.executable, "-m", "firndb", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture
def store(s3_port):
    """Another client's view of the server."""
    endpoint = f"http://127.0.0.1:{s3_port}"
    return fs.S3FileSystem(
        access_key=s3.KEY, secret_key=s3.SECRET, endpoint_override=endpoint, region="us-east-1"
    )


@pytest.fixture
def objects(store, url):
    def listed():
        found = store.get_file_info(fs.FileSelector(url.removeprefix("s3://"), True, True))
        return sorted(file.path for file in found if file.is_file)

    return listed


@pytest.fixture
def path(tmp_path, url):
    with firndb.open(tmp_path / "db", bucket=url) as db:
        db.create_table("t", rows(0, 20_000), key="id", properties={"data_retention_time_in_days": 0})
    return tmp_path / "db"


def test_the_main_job_keeps_no_partition_in_the_folder(path, objects):
    with firndb.open(path) as db:
        replica, stream = db.create_table("replica", db.table("t")), db.create_stream("s", "t")
        db.table("t").merge(rows(15_000, 10_000).set_column(1, "note", pa.repeat("new", 10_000)), on="id")
        db.table("t").delete([("id", "<", 7)])
        with stream.consume() as changes:
            assert replica.apply_changes(changes, on="id") == (5000, 5000, 7)
        assert contents(replica) == contents(db.table("t"))
        assert db.sql("select count(*) n from t where note = 'new'").to_list() == [{"N": 10_000}]
    assert len(objects()) >= 3
    assert not (path / "partitions").exists()


def test_the_command_makes_one_and_names_its_bucket(tmp_path, url, objects):
    assert url in firn("create", tmp_path / "db", "--bucket", url).stdout
    firn(
        "sql",
        tmp_path / "db",
        "-c",
        "create table t as select seq4() n from table(generator(rowcount => 50000))",
    )
    assert len(objects()) == 1
    assert url in firn("inspect", tmp_path / "db").stdout
    assert "can't be changed" in firn("create", tmp_path / "db", "--bucket", url + "/other").stderr


def test_a_server_lends_no_client_the_partitions_bucket(path, url):
    for place in [url, url + "/within", url.rpartition("/")[0]]:
        assert "keeps its partitions" in firn("serve", path, "--port", "0", "--allow", place).stderr


def test_collection_takes_only_its_own_unneeded_files(path, tmp_path, url, store, objects):
    with firndb.open(tmp_path / "other", bucket=url) as other:
        other.create_table("t", rows(0, 20_000))
    both = objects()
    with firndb.open(path, background_maintenance=False) as db:
        db.table("t").overwrite(rows(0, 30_000))
        foreign = [name + ".mine" for name in both]
        for name in foreign:
            store.open_output_stream(name).close()
        assert db.vacuum(dry_run=True)["bytes_freed"] > 100_000
        assert len(objects()) == 5
        # The other file is the log's first segment, which ended when guessed types needed format version 2.
        assert db.vacuum()["files_removed"] == 2
        assert len(objects()) == 4 and set(foreign) < set(objects())
    assert firndb.verify(path)["damage"] == firndb.verify(tmp_path / "other")["damage"] == []


def test_a_rollback_removes_its_uploads(path, objects):
    before = objects()
    with firndb.open(path) as db:
        tx = db.transaction()
        tx.table("t").append(rows(20_000, 20_000))
        assert len(objects()) == 2
        tx.rollback()
    assert objects() == before


@pytest.mark.parametrize(
    "fault", ["throttle", "error", "conflict", "idle", "stall", "hang up", "lose the answer", "cut"]
)
def test_a_passing_fault_is_retried(path, proxy, monkeypatch, fault):
    monkeypatch.setenv("AWS_TIMEOUT", "2s")
    with firndb.open(path) as db:
        proxy.fail("PUT", fault, times=2)
        db.table("t").append(rows(20_000, 20_000))
    with firndb.open(path) as db:
        proxy.requests.clear()
        proxy.fail("GET", fault, times=2)
        assert contents(db.table("t")) == rows(0, 40_000)
        assert len(proxy.requests) == db.io_stats()["bucket_requests"] + 2


@pytest.mark.parametrize("fault", ["throttle", "deny", "conflict", "stall", "hang up", "lose the answer"])
def test_a_lasting_fault_fails_the_commit_whole(path, proxy, objects, monkeypatch, fault):
    monkeypatch.setenv("AWS_TIMEOUT", "2s")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    before = objects()
    with firndb.open(path) as db:
        proxy.fail("PUT", fault, after=1)
        with pytest.raises(firndb.StorageError, match="Can't upload s3://firn/"), db.transaction():
            db.table("t").append(rows(20_000, 20_000))
            db.table("t").append(rows(40_000, 20_000))
        proxy.mend()
        assert (db.table("t").version, contents(db.table("t"))) == (0, rows(0, 20_000))
        db.vacuum()
        assert objects() == before
        db.table("t").append(rows(20_000, 20_000))


def test_a_failed_read_is_not_remembered_and_is_no_damage(path, proxy, tmp_path):
    with firndb.open(path) as db:
        proxy.fail("GET", "deny")
        for read in (
            lambda: db.table("t").scan().to_list(),
            lambda: firndb.verify(path),
            lambda: firndb.salvage(path, tmp_path / "out"),
        ):
            with pytest.raises(firndb.StorageError, match="AccessDenied"):
                read()
        proxy.mend()
        assert contents(db.table("t")) == rows(0, 20_000)


def test_a_bit_flipped_on_the_way_is_caught(path, proxy):
    with firndb.open(path) as db:
        proxy.fail("GET", "flip", times=1)
        with pytest.raises(firndb.DamageError, match="s3://firn/.*checksum"):
            db.table("t").scan().to_list()


@pytest.mark.parametrize("harm", ["remove", "cut", "flip"])
def test_verify_names_a_damaged_object(path, store, objects, harm):
    assert firndb.verify(path)["damage"] == []
    [name] = objects()
    data = store.open_input_stream(name).readall()
    store.delete_file(name)
    if harm != "remove":
        with store.open_output_stream(name) as out:
            out.write(data[:1000] + (bytes([data[1000] ^ 1]) + data[1001:] if harm == "flip" else b""))
    [damage] = firndb.verify(path)["damage"]
    assert f"s3://{name}" in damage["message"]
    assert damage["affected"][0]["table"].lower().endswith(".t")


def test_a_backup_needs_no_bucket(path, tmp_path, proxy):
    with firndb.open(path) as db:
        db.backup(tmp_path / "copy")
        db.table("t").append(rows(20_000, 20_000))
        proxy.requests.clear()
        db.backup(tmp_path / "copy")
        assert proxy.requests == ["GET"]
    proxy.requests.clear()
    with firndb.open(tmp_path / "copy") as copy:
        assert contents(copy.table("t")) == rows(0, 40_000)
    assert proxy.requests == []


def test_reads_are_merged_and_cached_within_a_bound(tmp_path, url):
    def cost(db, **where):
        before = db.io_stats()
        pa.table(db.table("t").scan(**where))
        return [db.io_stats()[count] - before[count] for count in ("bucket_requests", "bucket_bytes_read")]

    with firndb.open(tmp_path / "db", bucket=url) as db:
        db.create_table("t", rows(0, 400_000))
        size = db.io_stats()["bytes_written"]
        requests, fetched = cost(db, where=[("id", "=", 123_456)])
        assert requests <= 6 and fetched < size / 4
        requests, fetched = cost(db)
        assert requests <= 20 and size / 2 < fetched < 1.2 * size
        assert cost(db) == [0, 0]
    with firndb.open(tmp_path / "db", bucket_cache_bytes=1 << 20) as db:
        cost(db)
        assert cost(db)[1] > size / 2


@pytest.mark.parametrize("properties", [{}, {"delta.enableChangeDataFeed": True}])
def test_scattered_changes_take_few_requests(tmp_path, url, proxy, properties):
    with firndb.open(tmp_path / "db", bucket=url) as db:
        table = db.create_table("t", rows(0, 300_000), properties=properties)
        table.merge(rows(0, 300_000).take(list(range(0, 300_000, 50))), on="id")
    proxy.requests.clear()
    with firndb.open(tmp_path / "db") as db:
        assert pa.table(db.table("t").changes(1)).num_rows == 12_000
    # The new images are one file. The old ones lack the unchanged columns, and so fit in the log.
    assert proxy.requests == ["GET"]


def test_credentials_come_from_a_profile_and_are_never_shown(path, tmp_path, proxy, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert "there are no credentials" in firn("export", path, "t").stderr
    assert firn("log", path).returncode == 0
    keys = f"aws_access_key_id = {s3.KEY}\r\naws_secret_access_key={s3.SECRET}\r\n"
    (tmp_path / "keys").write_text(f"[default]\naws_access_key_id = no\n# Ours.\n[shop]\n{keys}")
    config = "[profile shop]\nregion = us-east-1\ns3 =\n  region = a b\n"
    (tmp_path / "config").write_text(config)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "shop")
    assert firn("verify", path).returncode == 0
    proxy.fail("GET", "deny")
    refusal = firn("export", path, "t").stderr
    assert "AccessDenied" in refusal
    stored = b"".join(file.read_bytes() for file in path.rglob("*") if file.is_file())
    assert not any(secret in refusal or secret.encode() in stored for secret in (s3.KEY, s3.SECRET))


def test_an_open_handle_sees_rotated_keys(path, tmp_path, monkeypatch):
    def rotate(secret):
        (tmp_path / "keys").write_text(
            f"[default]\naws_access_key_id={s3.KEY}\naws_secret_access_key={secret}"
        )

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    rotate("revoked")
    with firndb.open(path) as db:
        with pytest.raises(firndb.StorageError, match="SignatureDoesNotMatch"):
            db.table("t").append(rows(20_000, 20_000))
        rotate(s3.SECRET)
        db.table("t").append(rows(20_000, 20_000))
        # As it is for a moment while another program rewrites it.
        (tmp_path / "keys").write_text("")
        assert contents(db.table("t")) == rows(0, 40_000)


def test_an_empty_variable_counts_as_not_set(path, monkeypatch):
    for name in ("ENDPOINT_URL_S3", "REGION", "SESSION_TOKEN", "PROFILE", "MAX_ATTEMPTS", "TIMEOUT"):
        monkeypatch.setenv(f"AWS_{name}", "")
    with firndb.open(path) as db:
        assert contents(db.table("t")) == rows(0, 20_000)


def test_no_instance_role_is_asked_for_while_that_is_disabled(path, proxy, monkeypatch):
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", os.environ["AWS_ENDPOINT_URL"])
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "")
    proxy.requests.clear()
    assert "there are no credentials" in firn("export", path, "t").stderr
    assert proxy.requests == []


@pytest.mark.parametrize(
    "bucket, cause",
    [
        ("s3://no-such-bucket/x", "NoSuchBucket"),
        ("gs://firn/x", "s3://BUCKET/PREFIX"),
        ("s3://key:hidden@firn/x", "takes no credentials"),
        ("s3://firn/x?secret=hidden", "takes no credentials"),
        ("s3://firn/a/../b", "no empty part"),
        ("s3://a b/x", "bucket's name"),
    ],
)
def test_a_bucket_that_cannot_be_used_makes_no_database(tmp_path, proxy, bucket, cause):
    with pytest.raises(firndb.Error, match=cause) as refusal:
        firndb.open(tmp_path / "db", bucket=bucket)
    assert "hidden" not in str(refusal.value)
    assert os.listdir(tmp_path) == []
