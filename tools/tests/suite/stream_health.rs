//! `stream list` and `stream check`, on folders whose commits are days old.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow::array::{Int64Array, RecordBatch};
use firndb::{Database, ManualClock, Options};
use serde_json::{Value, json};

use crate::harness::Folder;

const HOUR: u64 = 60 * 60;
const DAY: u64 = 24 * HOUR;

/// The database, as a program would have opened it that many seconds ago.
fn ago(folder: &Folder, seconds: u64) -> Database {
    let clock = Arc::new(ManualClock::new(SystemTime::now() - Duration::from_secs(seconds)));
    Database::open_with(folder.path("db"), Options::default().clock(clock)).unwrap()
}

fn numbers(count: i64) -> RecordBatch {
    RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from_iter_values(0..count)) as _)]).unwrap()
}

/// Each stream has a table of its own. That of `late` was emptied 13 days and 12 hours ago.
fn neglected() -> Folder {
    let folder = Folder::new();
    let db = ago(&folder, 30 * DAY);
    for stream in ["broken", "idle", "late", "stale"] {
        let (table, rows) = (format!("{stream}_table"), numbers(100_000));
        db.write(|tx| {
            tx.create_table(table.as_str(), &rows.schema())?;
            tx.append(table.as_str(), [&rows])
        })
        .unwrap();
        db.write(|tx| tx.create_stream(stream, table.as_str())).unwrap();
    }
    drop(db);
    ago(&folder, 15 * DAY).write(|tx| tx.append("stale_table", [numbers(1)])).unwrap();
    ago(&folder, 13 * DAY + 12 * HOUR).write(|tx| tx.truncate("late_table")).unwrap();
    ago(&folder, HOUR).write(|tx| tx.drop_table("broken_table")).unwrap();
    folder
}

/// The streams that a check names. Its status must agree.
fn named(folder: &Folder, options: &str) -> Vec<String> {
    let output = folder.run(&format!("stream check db {options}"), "");
    let lines = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some((!lines.is_empty()).into()), "{lines}");
    lines.lines().map(|line| line.split_once(':').unwrap().0.replace("MAIN.PUBLIC.", "")).collect()
}

#[test]
fn the_list_shows_lag_and_the_bytes_that_a_stream_alone_keeps() {
    let folder = neglected();
    let list = || -> Vec<Value> {
        let lines = folder.ok("stream list db --format json");
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let brief = |row: &Value| {
        json!([row["pending_rows"], row["lag_seconds"], row["bytes_kept"], row["problem"].is_string()])
    };
    let [broken, idle, late, stale] = list().try_into().unwrap();
    assert_eq!(brief(&broken), json!([0, null, 0, true]));
    assert_eq!(brief(&idle), json!([0, 0, 0, false]));
    assert_eq!(brief(&stale), json!([0, null, 0, true]));
    assert_eq!(late["pending_rows"], 100_000);
    assert_eq!(late["lag_seconds"].as_u64().unwrap() / DAY, 13);
    let same_rows = ago(&folder, 0).snapshot().unwrap().table("idle_table").unwrap().bytes();
    assert_eq!(late["bytes_kept"], same_rows);

    folder.ok("stream read db late --consume -o late.parquet");
    assert_eq!(brief(&list()[2]), json!([0, 0, 0, false]));
}

#[test]
fn a_check_names_the_streams_that_are_broken_stale_or_about_to_be() {
    let folder = neglected();
    for within in ["0s", "90s", "30m", "11h"] {
        assert_eq!(named(&folder, &format!("--within {within}")), ["broken", "stale"], "{within}");
    }
    for options in ["", "--within 13h", "--within 7d", "--within 1000d"] {
        assert_eq!(named(&folder, options), ["broken", "late", "stale"], "{options}");
    }
    folder.refuses("stream check db", "", "3 of 4");

    folder.ok("stream drop db broken");
    folder.ok("stream drop db stale");
    folder.ok("stream read db late --consume -o late.parquet");
    assert_eq!(named(&folder, "--within 1000d"), [""; 0]);
}

#[test]
fn a_check_refuses_a_bad_time_and_a_missing_folder() {
    let folder = Folder::new();
    for within in ["24", "soon", "99999999999999999999d"] {
        folder.refuses(&format!("stream check db --within {within}"), "", "--within");
    }
    folder.refuses("stream check db", "", "db");
    assert_eq!(folder.list(), [""; 0]);
}
