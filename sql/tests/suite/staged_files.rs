//! What a database knows of staged files outlasts a backup, a salvage, a move and a copy.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use firndb::layer::hidden_tables::{self, DIRECTORY, FILES, LOADS, RELEASED_LOADS};
use firndb::layer::locks;
use firndb::{Database, ObjectKind};
use firndb_sql::Connection;
use tempfile::{TempDir, tempdir};

use crate::support::{copy_folder, open, prepared, run, set_time};

const REFRESH: &str = "COPY INTO copied FROM @s; ALTER PIPE p REFRESH; ALTER STAGE s REFRESH; \
                       ALTER EXTERNAL TABLE e REFRESH";

fn put(connection: &mut Connection, name: &str, text: &str) {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join(name), text).unwrap();
    let file = folder.path().join(name).display().to_string();
    run(connection, &format!("PUT file://{file} @s AUTO_COMPRESS = FALSE OVERWRITE = TRUE"));
}

/// A database in which a table, a pipe, a directory table and an external table all know the file `a.csv`.
fn loaded() -> (TempDir, Database, Connection) {
    let (folder, database, mut connection) = prepared(
        "CREATE STAGE s DIRECTORY = (ENABLE = TRUE) FILE_FORMAT = (TYPE = CSV); CREATE TABLE copied (n INT); \
         CREATE TABLE piped (n INT); CREATE PIPE p AS COPY INTO piped FROM @s; \
         CREATE EXTERNAL TABLE e (n INT) LOCATION = @s",
    );
    put(&mut connection, "a.csv", "1\n");
    run(&mut connection, REFRESH);
    (folder, database, connection)
}

fn follow(connection: &mut Connection) {
    run(
        connection,
        "CREATE STREAM files ON STAGE s; CREATE STREAM added ON EXTERNAL TABLE e INSERT_ONLY = TRUE",
    );
}

/// After all have looked at the stage: the sums of the three tables, and how many rows the two streams have.
fn totals(connection: &mut Connection) -> String {
    let sums = ["copied", "piped", "e"].map(|table| format!("(SELECT SUM(n) FROM {table})"));
    let counts = ["files", "added"].map(|stream| format!("(SELECT COUNT(*) FROM {stream})"));
    run(connection, &format!("{REFRESH}; SELECT {}, {}", sums.join(", "), counts.join(", ")))
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap()
}

/// The ways in which a database gets into another folder.
const MOVES: [fn(&Database, &Path, &Path); 5] = [
    |database, _, to| _ = database.backup(to).unwrap(),
    |_, from, to| _ = firndb::salvage(from, to).unwrap(),
    |_, from, to| copy_folder(from, to, |time| time),
    |_, from, to| {
        copy_folder(from, to, |time| {
            SystemTime::UNIX_EPOCH + Duration::from_secs(since_epoch(time).as_secs())
        })
    },
    |_, from, to| copy_folder(from, to, |_| SystemTime::now()),
];

fn check_every_move(folder: &TempDir, database: &Database) {
    for (nth, go) in MOVES.iter().enumerate() {
        let moved = tempdir().unwrap();
        go(database, folder.path(), moved.path());
        let connection = &mut Connection::new(&open(&moved)).unwrap();
        assert_eq!(run(connection, "SELECT n FROM e"), "1", "move {nth}");
        assert_eq!(totals(connection), "1 1 1 0 0", "move {nth}");
        let url = run(connection, "SELECT file_url FROM DIRECTORY(@s)");
        assert!(
            Path::new(&url["file://".len()..]).starts_with(moved.path().canonicalize().unwrap()),
            "{url}"
        );
        assert_eq!(fs::read_to_string(&url["file://".len()..]).unwrap(), "1\n");
        put(connection, "a.csv", "2\n");
        assert_eq!(totals(connection), "3 3 2 2 1", "move {nth}");
    }
}

#[test]
fn a_moved_database_knows_its_files() {
    let (folder, database, mut connection) = loaded();
    follow(&mut connection);
    check_every_move(&folder, &database);
}

/// The same as [`loaded`], with the file known as the first release knew it: by its inode, time and size, and its absolute URL.
fn loaded_by_the_first_release() -> (TempDir, Database, Connection) {
    let (folder, database, mut connection) = loaded();
    let url = run(&mut connection, "SELECT file_url FROM DIRECTORY(@s)");
    let file = fs::metadata(&url["file://".len()..]).unwrap();
    let etag =
        format!("{:x}-{:x}-{:x}", file.ino(), since_epoch(file.modified().unwrap()).as_micros(), file.len());
    let places = [
        (ObjectKind::Stage, "s", &DIRECTORY, "ETAG", &etag),
        (ObjectKind::Stage, "s", &DIRECTORY, "FILE_URL", &url),
        (ObjectKind::ExternalTable, "e", &FILES, "identity", &etag),
    ];
    for (kind, owner, declared, column, value) in places {
        let rewrite = |transaction: &mut firndb::Transaction| {
            let table = hidden_tables::find(transaction, &transaction.object(kind, owner)?, declared)?
                .unwrap()
                .name();
            let batch = transaction.scan(&table)?.into_iter().next().unwrap()?;
            let (schema, mut columns, _) = batch.into_parts();
            let values = &mut columns[schema.index_of(column).unwrap()];
            assert_eq!(values.as_string::<i32>().iter().count(), 1);
            *values = Arc::new(StringArray::from(vec![value.as_str()]));
            transaction.truncate(&table)?;
            transaction.append(&table, [RecordBatch::try_new(schema, columns).unwrap()])
        };
        database.write(rewrite).unwrap();
    }
    for (kind, owner) in [(ObjectKind::Table, "copied"), (ObjectKind::Pipe, "p")] {
        let rewrite = |transaction: &mut firndb::Transaction| {
            let owner = transaction.object(kind, owner)?;
            let load = hidden_tables::find(transaction, &owner, &LOADS)?
                .unwrap()
                .scan()
                .into_iter()
                .next()
                .unwrap()?;
            let text = |value: &str| Arc::new(StringArray::from(vec![value])) as ArrayRef;
            let same = |name| Arc::clone(&load[name]);
            let row = [
                ("file", same("file")),
                ("attempt", same("attempt")),
                ("etag", text(&etag)),
                ("STATUS", text("Loaded")),
            ];
            hidden_tables::remove(transaction, &owner, &LOADS)?;
            let table = hidden_tables::ensure(transaction, &owner, &RELEASED_LOADS)?;
            transaction.append(table, [RecordBatch::try_from_iter(row).unwrap()])
        };
        database.write(rewrite).unwrap();
    }
    fs::remove_dir_all(folder.path().join("digests")).unwrap();
    follow(&mut connection);
    (folder, database, connection)
}

#[test]
fn the_first_releases_records_hold_after_a_move() {
    let (folder, database, mut connection) = loaded_by_the_first_release();
    check_every_move(&folder, &database);
    assert_eq!(totals(&mut connection), "1 1 1 0 0");
    check_every_move(&folder, &database);
}

#[test]
fn a_file_of_the_same_size_is_new_to_the_first_releases_records() {
    let (folder, database, _connection) = loaded_by_the_first_release();
    for go in MOVES {
        let moved = tempdir().unwrap();
        go(&database, folder.path(), moved.path());
        let connection = &mut Connection::new(&open(&moved)).unwrap();
        put(connection, "a.csv", "2\n");
        assert_eq!(totals(connection), "3 3 2 2 1");
    }
}

#[test]
fn a_file_is_known_by_its_content_and_not_by_its_size_and_time() {
    let landing = tempdir().unwrap();
    let (_folder, _database, mut connection) = prepared(&format!(
        "CREATE STAGE s URL = '{}' FILE_FORMAT = (TYPE = CSV); CREATE TABLE t (n INT)",
        landing.path().display()
    ));
    let mut deliver = |text: &str, seconds| {
        let draft = landing.path().join(".draft");
        fs::write(&draft, text).unwrap();
        set_time(&draft, SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
        fs::rename(draft, landing.path().join("a.csv")).unwrap();
        // A file's digest is noted only once the clock has moved on from its last change.
        std::thread::sleep(Duration::from_millis(30));
        run(&mut connection, "COPY INTO t FROM @s; SELECT SUM(n) FROM t")
    };
    assert_eq!([deliver("1\n", 9), deliver("2\n", 9), deliver("2\n", 10)], ["1", "3", "3"]);
}

#[cfg(target_os = "linux")]
#[test]
fn an_unchanged_file_is_not_read_again() {
    const SIZE: usize = 4 << 20;
    let bytes_read = || {
        let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
        counts.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()
    };
    let (folder, _database, mut connection) =
        prepared("CREATE STAGE s FILE_FORMAT = (TYPE = CSV); CREATE TABLE t (v TEXT)");
    put(&mut connection, "a.csv", &"x".repeat(SIZE));
    run(&mut connection, "COPY INTO t FROM @s");
    let moved = tempdir().unwrap();
    copy_folder(folder.path(), moved.path(), |_| SystemTime::now());
    std::thread::sleep(Duration::from_millis(30));
    let readings_of_a_new_handle = || {
        let connection = &mut Connection::new(&open(&moved)).unwrap();
        let before = bytes_read();
        assert_eq!(run(connection, "COPY INTO t FROM @s"), "Copy executed with 0 files processed.");
        (bytes_read() - before) / SIZE
    };
    assert_eq!([(); 3].map(|()| readings_of_a_new_handle()), [1, 0, 0]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_fits_is_read_once_although_its_table_could_change() {
    let bytes_read = || {
        let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
        counts.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()
    };
    let (_folder, _database, mut connection) = prepared("CREATE STAGE s FILE_FORMAT = (TYPE = JSON)");
    let text = format!("{{\"n\": 1, \"empty\": null, \"pad\": \"{}\"}}\n", "x".repeat(10_000)).repeat(600);
    put(&mut connection, "a.json", &text);
    run(
        &mut connection,
        "CREATE TABLE declared (n INT, empty TEXT, pad TEXT); CREATE TABLE guessed USING TEMPLATE ( \
         SELECT ARRAY_AGG(OBJECT_CONSTRUCT(*)) FROM TABLE(INFER_SCHEMA(LOCATION => '@s', MAX_RECORDS_PER_FILE => 1))) \
         ENABLE_SCHEMA_EVOLUTION = TRUE",
    );
    let [declared, guessed] = ["declared", "guessed"].map(|table| {
        let before = bytes_read();
        run(&mut connection, &format!("COPY INTO {table} FROM @s MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE"));
        bytes_read() - before
    });
    assert!(guessed >= text.len() && guessed < declared + text.len() / 2, "{guessed} against {declared}");
}

#[test]
fn notes_of_digests_stay_few_and_may_be_damaged() {
    let landing = tempdir().unwrap();
    // Long names make long notes.
    let files: Vec<_> = (0..40).map(|n| landing.path().join(format!("{n:0200}.csv"))).collect();
    let (folder, _database, mut connection) = prepared(&format!(
        "CREATE STAGE s URL = '{}' FILE_FORMAT = (TYPE = CSV); CREATE TABLE t (n INT)",
        landing.path().display()
    ));
    let notes = || fs::read_dir(folder.path().join("digests")).unwrap().next().unwrap().unwrap().path();
    for _ in 0..12 {
        files.iter().for_each(|file| fs::write(file, "1\n").unwrap());
        std::thread::sleep(Duration::from_millis(30));
        assert_eq!(run(&mut connection, "COPY INTO t FROM @s; SELECT COUNT(*) FROM t"), "40");
        assert!(fs::metadata(notes()).unwrap().len() < 64 << 10);
    }
    let mut bytes = fs::read(notes()).unwrap();
    let last_digit = bytes.len() - 3;
    bytes[last_digit] ^= 1;
    fs::write(notes(), bytes).unwrap();
    assert_eq!(run(&mut connection, "COPY INTO t FROM @s; SELECT COUNT(*) FROM t"), "40");
}

#[test]
fn a_file_that_is_replaced_after_a_pipe_listed_it_loads_once() {
    let landing = tempdir().unwrap();
    // A pipe commits a hundred files at a time.
    let file = |n: u32| landing.path().join(format!("{n:03}.csv"));
    (0..=100).for_each(|n| fs::write(file(n), "1\n").unwrap());
    let (folder, _database, mut connection) = prepared(&format!(
        "CREATE STAGE s URL = '{}' FILE_FORMAT = (TYPE = CSV); CREATE TABLE t (n INT); \
         CREATE PIPE p AS COPY INTO t FROM @s",
        landing.path().display()
    ));
    std::thread::sleep(Duration::from_millis(30));
    let commits = fs::File::open(folder.path().join("write.lock")).unwrap();
    commits.lock().unwrap();
    std::thread::scope(|scope| {
        let refresh = scope.spawn(|| run(&mut connection, "ALTER PIPE p REFRESH"));
        while !folder.path().join("digests").exists() && !refresh.is_finished() {
            std::thread::yield_now();
        }
        fs::write(file(100), "1000\n").unwrap();
        commits.unlock().unwrap();
    });
    assert_eq!(run(&mut connection, "ALTER PIPE p REFRESH; SELECT SUM(n) FROM t"), "1100");
}

/// Every number that was staged before a backup began is in it once: in the table, or in a file that is yet to load.
#[test]
fn a_backup_beside_loads_has_the_files_of_its_snapshot() {
    let (_folder, database, mut connection) =
        prepared("CREATE STAGE s FILE_FORMAT = (TYPE = CSV); CREATE TABLE t (n INT)");
    let (is_over, staged) = (AtomicBool::new(false), AtomicU64::new(0));
    std::thread::scope(|scope| {
        let backups = scope.spawn(|| {
            let mut backups = Vec::new();
            while !is_over.load(Ordering::SeqCst) {
                let (out, least) = (tempdir().unwrap(), staged.load(Ordering::SeqCst));
                database.backup(out.path()).unwrap();
                backups.push((out, least));
            }
            backups
        });
        for n in 1..=40 {
            // One name is used over and over, and is overwritten where it wasn't purged.
            put(&mut connection, &format!("{}.csv", n % 2 * n), &format!("{n}\n"));
            staged.store(n, Ordering::SeqCst);
            run(&mut connection, &format!("COPY INTO t FROM @s PURGE = {}", n % 4 != 0));
        }
        is_over.store(true, Ordering::SeqCst);
        let backups = backups.join().unwrap();
        for (out, least) in backups.iter().step_by(backups.len().div_ceil(60)) {
            let connection = &mut Connection::new(&open(out)).unwrap();
            let check =
                format!("COUNT(*) = COUNT(DISTINCT n), COUNT(*) = NVL(MAX(n), 0), COUNT(*) >= {least}");
            assert_eq!(
                run(connection, &format!("COPY INTO t FROM @s; SELECT {check} FROM t")),
                "true true true"
            );
        }
    });
}

/// The statement that changes a stage holds the lock that the backup waits for.
#[test]
fn a_backup_takes_its_snapshot_once_no_staged_file_is_changing() {
    let (folder, database, mut connection) =
        prepared("CREATE STAGE s FILE_FORMAT = (TYPE = CSV); CREATE TABLE t (n INT)");
    put(&mut connection, "a.csv", "1\n");
    let (out, changing) = (tempdir().unwrap(), fs::File::open(folder.path().join("stages")).unwrap());
    changing.lock_shared().unwrap();
    std::thread::scope(|scope| {
        let backup = scope.spawn(|| database.backup(out.path()).unwrap());
        while !out.path().join("stages.new").exists() && !backup.is_finished() {
            std::thread::yield_now();
        }
        run(&mut connection, "COPY INTO t FROM @s PURGE = TRUE");
        put(&mut connection, "b.csv", "2\n");
        changing.unlock().unwrap();
    });
    let restored = &mut Connection::new(&open(&out)).unwrap();
    assert_eq!(run(restored, "SELECT (SELECT SUM(n) FROM t), (SELECT SUM($1::INT) FROM @s)"), "1 2");
}

#[test]
fn a_lock_file_goes_with_its_task_even_while_it_is_held() {
    let (folder, database, mut connection) = prepared("CREATE TASK kept AS SELECT 1; EXECUTE TASK kept");
    let locks = || fs::read_dir(folder.path().join("locks")).unwrap().count();
    let lock = |kind, name| {
        locks::try_lock(&database, &database.snapshot().unwrap().object(kind, name).unwrap()).unwrap()
    };
    run(&mut connection, "CREATE STAGE s; CREATE TABLE t (n INT)");
    let mut held = vec![lock(ObjectKind::Task, "kept")];
    for _ in 0..3 {
        run(&mut connection, "CREATE OR REPLACE TASK k AS SELECT 1; EXECUTE TASK k");
        run(&mut connection, "CREATE OR REPLACE PIPE p AS COPY INTO t FROM @s");
        held.extend([lock(ObjectKind::Task, "k"), lock(ObjectKind::Pipe, "p")]);
        assert_eq!(locks(), 3);
    }
    run(&mut connection, "DROP TASK k");
    assert_eq!(locks(), 2);
    database.write(|transaction| transaction.drop_object(ObjectKind::Pipe, "p")).unwrap();
    database.vacuum().unwrap();
    assert_eq!(locks(), 1);
    run(&mut connection, "DROP SCHEMA public; VACUUM; UNDROP SCHEMA public");
    assert!(held.iter().all(Option::is_some) && lock(ObjectKind::Task, "kept").is_none());
}
